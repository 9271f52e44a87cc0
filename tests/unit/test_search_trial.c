/* How two commands' runs compare, on made-up times. */
#include "harness.h"

#include "search/trial.h"

#define TIMES(...) ((const double[]){ __VA_ARGS__, 0 })

static struct ggscope_search_trial own, other;

/* Milliseconds for each run of a phase. */
static void give(struct ggscope_search_trial *trial, size_t phase, uint64_t tokens, const double *times)
{
    for (trial->sample_count = 0; times[trial->sample_count] > 0; trial->sample_count++) {
        trial->samples[trial->sample_count].phases[phase].count = tokens;
        trial->samples[trial->sample_count].phases[phase].elapsed_ns = (uint64_t)(times[trial->sample_count] * 1e6);
    }
}

static void start(const double *own_times, const double *other_times)
{
    own = (struct ggscope_search_trial){ 0 };
    other = (struct ggscope_search_trial){ .parent = &own };
    give(&own, GGSCOPE_SEARCH_GENERATION, 100, own_times);
    give(&other, GGSCOPE_SEARCH_GENERATION, 100, other_times);
}

static void test_a_gain_inside_the_noise_is_none(void **state)
{
    (void)state;
    start(TIMES(1000, 1200, 900), TIMES(950, 880, 1100));
    assert_int_equal(ggscope_trial_confirm(&other, &own, 0.02, false), GGSCOPE_UNCLEAR);
    assert_int_equal(ggscope_trial_confirm(&other, &own, 0.02, true), GGSCOPE_NOT_FASTER);
    start(TIMES(1000, 4000), TIMES(300, 100));
    assert_int_equal(ggscope_trial_confirm(&other, &own, 0.02, false), GGSCOPE_FASTER);
    start(TIMES(1000, 4000), TIMES(400, 100));
    assert_int_equal(ggscope_trial_confirm(&other, &own, 0.02, true), GGSCOPE_NOT_FASTER);
    start(TIMES(1000, 1002, 999), TIMES(950, 951, 949));
    assert_int_equal(ggscope_trial_confirm(&other, &own, 0.02, false), GGSCOPE_FASTER);
    assert_int_equal(ggscope_trial_confirm(&other, &own, 0.1, false), GGSCOPE_NOT_FASTER);
}

static void test_screening_asks_for_more_runs_in_noise(void **state)
{
    (void)state;
    start(TIMES(1000), TIMES(1030));
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0.01), GGSCOPE_NOT_FASTER);
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0.08), GGSCOPE_UNCLEAR);
    start(TIMES(1000, 1010), TIMES(960, 965));
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0.01), GGSCOPE_FASTER);
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0.08), GGSCOPE_UNCLEAR);
}

static void test_the_grounds_for_a_change_set_what_it_must_show(void **state)
{
    (void)state;
    start(TIMES(1000), TIMES(800));
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0), GGSCOPE_UNCLEAR);
    other.grounds = GGSCOPE_TRIAL_CAUSE;
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0), GGSCOPE_FASTER);

    start(TIMES(1000), TIMES(1030));
    other.grounds = GGSCOPE_TRIAL_LIST;
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0), GGSCOPE_FASTER);
    give(&other, GGSCOPE_SEARCH_GENERATION, 100, TIMES(1100));
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0), GGSCOPE_NOT_FASTER);

    start(TIMES(1000, 1040, 990, 1020, 1000, 960), TIMES(960, 950, 1010, 970, 940, 1000));
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0.05), GGSCOPE_FASTER);
    other.grounds = GGSCOPE_TRIAL_LONG_SHOT;
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0.05), GGSCOPE_NOT_FASTER);
    give(&own, GGSCOPE_SEARCH_GENERATION, 100, TIMES(1000, 1010, 1005));
    give(&other, GGSCOPE_SEARCH_GENERATION, 100, TIMES(900));
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0), GGSCOPE_UNCLEAR);
    give(&other, GGSCOPE_SEARCH_GENERATION, 100, TIMES(900, 910, 905));
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0), GGSCOPE_FASTER);
}

static void test_noise_in_generation_does_not_hide_a_faster_prompt(void **state)
{
    (void)state;
    start(TIMES(1000, 1010), TIMES(1090, 1080));
    give(&own, GGSCOPE_SEARCH_PROMPT, 512, TIMES(500, 501));
    give(&other, GGSCOPE_SEARCH_PROMPT, 512, TIMES(450, 451));
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0.01), GGSCOPE_NOT_FASTER);
    other.is_for_prompts = true;
    assert_int_equal(ggscope_trial_screen(&other, &own, 0.02, 0.01), GGSCOPE_FASTER);
}

static void test_a_shorter_answer_is_no_gain(void **state)
{
    (void)state;
    start(TIMES(1000, 1001, 1002), TIMES(1));
    give(&other, GGSCOPE_SEARCH_GENERATION, 50, TIMES(500, 501, 502));
    assert_int_equal(ggscope_trial_confirm(&other, &own, 0.02, false), GGSCOPE_NOT_FASTER);
}

static void test_one_phase_wins_only_if_the_total_holds(void **state)
{
    (void)state;
    for (int is_slower = 0; is_slower < 2; is_slower++) {
        start(TIMES(5000, 5001, 5002), is_slower ? TIMES(5100, 5101, 5102) : TIMES(5000, 5001, 5002));
        give(&own, GGSCOPE_SEARCH_PROMPT, 512, TIMES(100, 100, 100));
        give(&other, GGSCOPE_SEARCH_PROMPT, 512, TIMES(70, 70, 70));
        assert_int_equal(ggscope_trial_confirm(&other, &own, 0.02, false),
                         is_slower ? GGSCOPE_NOT_FASTER : GGSCOPE_FASTER);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_gain_inside_the_noise_is_none),
        cmocka_unit_test(test_screening_asks_for_more_runs_in_noise),
        cmocka_unit_test(test_the_grounds_for_a_change_set_what_it_must_show),
        cmocka_unit_test(test_noise_in_generation_does_not_hide_a_faster_prompt),
        cmocka_unit_test(test_a_shorter_answer_is_no_gain),
        cmocka_unit_test(test_one_phase_wins_only_if_the_total_holds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
