/* The timing decision, on simulated clocks whose truth is known. */
#include "harness.h"

#include <math.h>

#include "base/hash.h"
#include "tune/decision.h"
#include "tune/timing.h"

#define TRIALS 2000

struct machine {
    double run_us[2];
    double jitter;       /* each run takes up to this share longer */
    double stall_chance; /* of losing the processor for 4 ms */
    double drift;        /* each run makes the machine this share slower */
    int fails_at;        /* the call that fails, from 1 */
    uint64_t random;
    int calls[2];
};

static double uniform(struct machine *machine)
{
    return (double)(ggscope_random(&machine->random) >> 11) * 0x1p-53;
}

static bool run(void *user, int side, int repeats, uint64_t *elapsed_ns)
{
    struct machine *machine = user;
    int call = ++machine->calls[side] + machine->calls[!side];
    double us = machine->run_us[side] * repeats * (1 + machine->jitter * uniform(machine));

    us *= pow(1 + machine->drift, call);
    us += uniform(machine) < machine->stall_chance ? 4000 : 0;
    *elapsed_ns = (uint64_t)(1000 * (us + 45));
    return call != machine->fails_at;
}

static enum ggscope_comparison compare_on(struct machine *machine, double min_gain, double time_limit_s)
{
    struct ggscope_tune_timing timing = {
        .run = run, .user = machine, .min_gain = min_gain, .time_limit_s = time_limit_s
    };

    machine->calls[0] = machine->calls[1] = 0;
    return ggscope_timing_compare(&timing);
}

static int count_switches(struct machine machine, double min_gain)
{
    int switches = 0;

    for (int trial = 0; trial < TRIALS; trial++)
        switches += compare_on(&machine, min_gain, 30) == GGSCOPE_FASTER;
    return switches;
}

static void identical_candidates_rarely_switch(void **state)
{
    static const struct machine machines[] = {
        { .run_us = { 100, 100 }, .jitter = 0.02 },
        { .run_us = { 900, 900 }, .jitter = 0.3, .stall_chance = 0.4 },
        { .run_us = { 9000, 9000 }, .jitter = 2 },
        { .run_us = { 200000, 200000 }, .jitter = 1 },
        { .run_us = { 2000, 2000 }, .jitter = 0.05, .drift = 0.1 },
        { .run_us = { 2000, 2000 }, .jitter = 0.05, .drift = -0.05 },
    };

    (void)state;
    for (size_t i = 0; i < sizeof machines / sizeof machines[0]; i++)
        assert_in_range(count_switches(machines[i], 0.05), 0, TRIALS / 100);
}

static void a_real_gain_is_found(void **state)
{
    (void)state;
    assert_in_range(count_switches((struct machine){ .run_us = { 50, 40 }, .jitter = 0.1 }, 0.05), 0.99 * TRIALS,
                    TRIALS);
    assert_in_range(
        count_switches((struct machine){ .run_us = { 2000, 1600 }, .jitter = 0.2, .stall_chance = 0.1 }, 0.05),
        0.95 * TRIALS, TRIALS);
}

static void the_gain_must_pass_the_threshold(void **state)
{
    const struct machine machine = { .run_us = { 3000, 2880 }, .jitter = 0.005 };

    (void)state;
    assert_int_equal(count_switches(machine, 0.05), 0);
    assert_int_equal(count_switches(machine, 0.02), TRIALS);
}

static void a_clear_answer_ends_the_timing_early(void **state)
{
    struct machine hopeless = { .run_us = { 2000, 60000 } };
    struct machine slow_but_clear = { .run_us = { 4e6, 2e6 }, .jitter = 0.02 };

    (void)state;
    assert_int_equal(compare_on(&hopeless, 0.05, 30), GGSCOPE_NOT_FASTER);
    assert_int_equal(hopeless.calls[GGSCOPE_ON], 2);
    assert_int_equal(compare_on(&slow_but_clear, 0.05, 30), GGSCOPE_FASTER);
    assert_int_equal(slow_but_clear.calls[GGSCOPE_ON], 3);
}

static void a_timing_cut_short_has_no_winner(void **state)
{
    struct machine slow = { .run_us = { 4e6, 2e6 } };
    struct machine failing = { .run_us = { 2000, 1000 }, .fails_at = 7 };

    (void)state;
    assert_int_equal(compare_on(&slow, 0.05, 10), GGSCOPE_UNCLEAR);
    assert_int_equal(slow.calls[GGSCOPE_OFF], 1);
    assert_int_equal(compare_on(&failing, 0.05, 30), GGSCOPE_UNCLEAR);
}

static void noise_that_hides_a_gain_is_no_answer(void **state)
{
    struct machine busy = { .run_us = { 9000, 7000 }, .jitter = 3 };
    struct machine close = { .run_us = { 3000, 2850 }, .jitter = 0.03 };
    int counts[2][GGSCOPE_TOO_NOISY + 1] = { 0 };

    (void)state;
    for (int trial = 0; trial < TRIALS; trial++) {
        counts[0][compare_on(&busy, 0.05, 30)]++;
        counts[1][compare_on(&close, 0.05, 30)]++;
    }
    assert_in_range(counts[0][GGSCOPE_NOT_FASTER], 0, TRIALS / 50);
    assert_in_range(counts[0][GGSCOPE_TOO_NOISY], TRIALS / 2, TRIALS);
    assert_int_equal(counts[1][GGSCOPE_TOO_NOISY], 0);

    struct ggscope_decision decision = { .findings = { { .outcome = GGSCOPE_OUTCOME_VALID },
                                                       { .outcome = GGSCOPE_OUTCOME_VALID } } };
    ggscope_decide_measured(&decision, GGSCOPE_TOO_NOISY, 0.05);
    assert_true(decision.choice == GGSCOPE_OFF && !ggscope_decision_is_lasting(&decision));
}

static void summaries_are_robust(void **state)
{
    struct ggscope_times_summary summary =
        ggscope_times_summarize(&(struct ggscope_times){ { 12, 900, 10, 11, 13 }, 5 });

    (void)state;
    assert_true(summary.least_us == 10 && summary.median_us == 12 && summary.most_us == 900);
    assert_true(fabs(summary.spread_us - 1.4826) < 1e-9);
}

static struct ggscope_decision timed(const char *shape, double off_us, double on_us)
{
    struct ggscope_decision decision = { .findings = { { GGSCOPE_OUTCOME_VALID, 6, off_us, 1, 0, 1, 100, "", 0 },
                                                       { GGSCOPE_OUTCOME_VALID, 6, on_us, 1, 0, 1, 10, "", 0 } } };

    assert_int_equal(ggscope_shape_parse(&ggscope_family_conv2d, shape, &decision.shape, NULL), GGSCOPE_OK);
    ggscope_decide_measured(&decision, on_us < 0.95 * off_us ? GGSCOPE_FASTER : GGSCOPE_NOT_FASTER, 0.05);
    return decision;
}

static void one_switch_follows_the_weighted_sums(void **state)
{
    struct ggscope_decision wins = timed("w=8,h=8,ic=4,oc=4,k=3", 400, 200);
    struct ggscope_decision loses = timed("w=9,h=9,ic=4,oc=4,k=3", 100, 500);
    const struct ggscope_decision *both[] = { &wins, &loses };
    struct ggscope_decision overall;

    (void)state;
    ggscope_decide_overall(both, NULL, 2, GGSCOPE_MODE_AUTO, 0.05, &overall);
    assert_int_equal(overall.choice, GGSCOPE_OFF);
    assert_string_equal(overall.why, "direct takes 40% more time");

    ggscope_decide_overall(both, (const uint64_t[]){ 10, 1 }, 2, GGSCOPE_MODE_AUTO, 0.05, &overall);
    assert_int_equal(overall.choice, GGSCOPE_ON);
    assert_true(overall.findings[GGSCOPE_OFF].median_us == 4100 && overall.findings[GGSCOPE_ON].median_us == 2500);

    /* One wrong shape outweighs any speed, in either direction. */
    ggscope_finding_set(&loses.findings[GGSCOPE_ON], GGSCOPE_OUTCOME_WRONG, "NaN");
    ggscope_decide_overall(both, (const uint64_t[]){ 1000, 1 }, 2, GGSCOPE_MODE_AUTO, 0.05, &overall);
    assert_string_equal(overall.why, "direct is wrong at w=9,h=9,ic=4,oc=4,k=3");
    assert_int_equal(overall.choice, GGSCOPE_OFF);
    ggscope_finding_set(&wins.findings[GGSCOPE_OFF], GGSCOPE_OUTCOME_WRONG, "NaN");
    ggscope_decide_overall(both, NULL, 2, GGSCOPE_MODE_AUTO, 0.05, &overall);
    assert_int_equal(overall.basis, GGSCOPE_BASIS_NONE_RIGHT);
    loses = timed("w=9,h=9,ic=4,oc=4,k=3", 100, 500);
    ggscope_decide_overall(both, NULL, 2, GGSCOPE_MODE_AUTO, 0.05, &overall);
    assert_int_equal(overall.choice, GGSCOPE_ON);
}

/* Off is bound by memory and on by arithmetic, whose clock is low until the device has worked for 0.2 s. */
static bool run_on_idle_gpu(void *user, int side, int repeats, uint64_t *elapsed_ns)
{
    uint64_t *busy_ns = user;
    bool is_slow = *busy_ns < 200000000;

    *elapsed_ns = (uint64_t)repeats * (side ? (is_slow ? 1200000 : 200000) : (is_slow ? 600000 : 400000));
    *busy_ns += *elapsed_ns;
    return true;
}

static void a_warm_up_lets_the_clock_rise(void **state)
{
    (void)state;
    for (int warms = 0; warms < 2; warms++) {
        uint64_t busy_ns = 0;
        struct ggscope_tune_timing timing = {
            .run = run_on_idle_gpu, .user = &busy_ns, .min_gain = 0.05, .time_limit_s = 0.3
        };
        if (warms)
            ggscope_timing_warm_up(&timing, 0, 0.4);
        assert_int_equal(ggscope_timing_compare(&timing), warms ? GGSCOPE_FASTER : GGSCOPE_NOT_FASTER);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(identical_candidates_rarely_switch),   cmocka_unit_test(a_real_gain_is_found),
        cmocka_unit_test(the_gain_must_pass_the_threshold),     cmocka_unit_test(a_clear_answer_ends_the_timing_early),
        cmocka_unit_test(a_timing_cut_short_has_no_winner),     cmocka_unit_test(summaries_are_robust),
        cmocka_unit_test(one_switch_follows_the_weighted_sums), cmocka_unit_test(noise_that_hides_a_gain_is_no_answer),
        cmocka_unit_test(a_warm_up_lets_the_clock_rise),
    };
    return HARNESS_RUN(tests);
}
