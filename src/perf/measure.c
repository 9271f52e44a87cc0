#include "perf/measure.h"

#include "base/clock.h"

#define LEAST_SAMPLES 3
#define USUAL_SAMPLES 7
/* A case whose spread is a larger share of its median gets this many times as long. */
#define NOISY_SPREAD 0.05
#define NOISY_PATIENCE 4

#define MOST_ROUNDS 6
/* Threads that wait for each other on too few processors can be slow for a whole round, so such a round counts half. */
#define QUIET_VOTES 2
#define VOTES_FOR_CHANGE 4
#define BOUND_CHANCE 0.01
#define LEAST_PAIRS 7 /* with fewer, even winning them all is likelier than that */
/* A change needs both bounds beyond the first factor, and "same" needs both within the second. */
#define CHANGE_BOUND 1.025
#define SAME_BOUND 1.06
#define ROUND_PATIENCE 40 /* a round's time, as a multiple of the setting */
#define TURN_STEP_S 0.004 /* each round's samples are this much longer than the last one's, to get past more noise */

struct series {
    struct ggscope_times wall, chosen;
};

static double seconds_since(uint64_t start_ns)
{
    return (double)(ggscope_now_ns() - start_ns) / 1e9;
}

static bool prepare(struct ggscope_perf_runner *runner, const struct ggscope_case *item, int repeats,
                    struct ggscope_perf_measurement *out)
{
    bool passed = ggscope_perf_runner_prepare(runner, item, repeats);
    *out = (struct ggscope_perf_measurement){ .outcome = runner->reply.outcome,
                                              .work = runner->reply.work,
                                              .is_by_device = runner->reply.sample.device_us > 0 };
    return passed;
}

static bool add_sample(struct ggscope_perf_runner *runner, double seconds, struct series *series,
                       struct ggscope_perf_measurement *out)
{
    if (!ggscope_perf_runner_sample(runner, seconds)) {
        *out = (struct ggscope_perf_measurement){ .outcome = runner->reply.outcome };
        return false;
    }
    const struct ggscope_perf_sample *sample = &runner->reply.sample;
    series->wall.us[series->wall.count++] = sample->wall_us;
    series->chosen.us[series->chosen.count++] = sample->device_us;
    out->disturbed_count += sample->is_disturbed;
    out->is_by_device &= sample->device_us > 0;
    return true;
}

static void sum_up(struct series *series, struct ggscope_perf_measurement *out)
{
    if (!out->is_by_device)
        series->chosen = series->wall;
    out->sample_count = series->wall.count;
    out->times = ggscope_times_summarize(&series->chosen);
    out->wall_us = ggscope_times_summarize(&series->wall).median_us;
}

static bool has_enough(const struct ggscope_perf_measurement *measurement, double share_of_time)
{
    bool is_noisy = measurement->times.spread_us > NOISY_SPREAD * measurement->times.median_us;
    bool wants_more = is_noisy || measurement->sample_count < USUAL_SAMPLES;
    return measurement->sample_count == GGSCOPE_MAX_SAMPLES ||
           (measurement->sample_count >= LEAST_SAMPLES && share_of_time >= (wants_more ? NOISY_PATIENCE : 1));
}

bool ggscope_perf_measure(struct ggscope_perf_runner *runner, const struct ggscope_case *item,
                          struct ggscope_perf_measurement *out)
{
    const double seconds = runner->settings.seconds;
    struct series series = { 0 };
    if (!prepare(runner, item, 0, out))
        return false;
    for (uint64_t start_ns = ggscope_now_ns(); !has_enough(out, seconds_since(start_ns) / seconds);
         sum_up(&series, out))
        if (!add_sample(runner, seconds / GGSCOPE_MAX_SAMPLES, &series, out))
            return false;
    return true;
}

/* GGSCOPE_PERF_UNCOMPARED if the pairs show nothing yet. */
static enum ggscope_perf_change judge_pairs(const struct ggscope_times *own, const struct ggscope_times *other)
{
    const struct ggscope_ratio_bounds bounds = ggscope_times_ratio_bounds(own, other, BOUND_CHANCE);
    const double ratio = ggscope_times_summarize(own).median_us / ggscope_times_summarize(other).median_us;
    if (ratio > GGSCOPE_PERF_LEAST_CHANGE)
        return bounds.low > CHANGE_BOUND ? GGSCOPE_PERF_SLOWER : GGSCOPE_PERF_UNCOMPARED;
    if (ratio < 1 / GGSCOPE_PERF_LEAST_CHANGE)
        return bounds.high < 1 / CHANGE_BOUND ? GGSCOPE_PERF_FASTER : GGSCOPE_PERF_UNCOMPARED;
    return bounds.high < SAME_BOUND && bounds.low > 1 / SAME_BOUND ? GGSCOPE_PERF_SAME : GGSCOPE_PERF_UNCOMPARED;
}

/* The sides take turns as AB BA AB..., so that neither always comes first. False if one of them failed. */
static bool take_turns(struct ggscope_perf_runner runners[2], int round, struct ggscope_perf_measurement sides[2],
                       enum ggscope_perf_change *vote)
{
    struct series series[2] = { 0 };
    const double seconds = runners[0].settings.seconds;
    const uint64_t start_ns = ggscope_now_ns();
    *vote = GGSCOPE_PERF_UNCOMPARED;
    for (int pair = 0; pair < GGSCOPE_MAX_SAMPLES && *vote == GGSCOPE_PERF_UNCOMPARED; pair++) {
        if (pair >= LEAST_PAIRS && seconds_since(start_ns) > ROUND_PATIENCE * seconds)
            break;
        for (int turn = 0; turn < 2; turn++) {
            int side = (pair + turn) % 2;
            if (!add_sample(&runners[side], seconds / GGSCOPE_MAX_SAMPLES + round * TURN_STEP_S, &series[side],
                            &sides[side]))
                return false;
            ggscope_perf_runner_pause(&runners[side]);
        }
        sides[0].is_by_device = sides[1].is_by_device = sides[0].is_by_device && sides[1].is_by_device;
        sum_up(&series[0], &sides[0]);
        sum_up(&series[1], &sides[1]);
        *vote = judge_pairs(&series[0].chosen, &series[1].chosen);
    }
    return true;
}

/* With nothing to compare, a side that works is still timed. */
static void finish_alone(struct ggscope_perf_runner runners[2], const struct ggscope_case *item,
                         struct ggscope_perf_measurement sides[2], struct ggscope_perf_comparison *comparison)
{
    for (int side = 0; side < 2; side++) {
        if (sides[side].outcome.result == GGSCOPE_ROW_PASS)
            ggscope_perf_measure(&runners[side], item, &sides[side]);
        ggscope_perf_runner_pause(&runners[side]);
    }
    *comparison = (struct ggscope_perf_comparison){ .sides = { sides[0], sides[1] }, .is_done = true };
}

/* Whether the rounds so far settle on this vote. A real change shows in the best samples too. */
static bool count_vote(struct ggscope_perf_comparison *comparison, const struct ggscope_perf_measurement sides[2],
                       enum ggscope_perf_change vote)
{
    bool is_quiet = true;
    for (int side = 0; side < 2; side++) {
        double *least_us = &comparison->least_us[side];
        *least_us = *least_us > 0 ? fmin(*least_us, sides[side].times.least_us) : sides[side].times.least_us;
        is_quiet &= 2 * sides[side].disturbed_count < sides[side].sample_count;
    }
    int *votes = comparison->votes;
    votes[vote] += is_quiet ? QUIET_VOTES : 1;
    int lead = 2 * votes[vote] - votes[GGSCOPE_PERF_SAME] - votes[GGSCOPE_PERF_FASTER] - votes[GGSCOPE_PERF_SLOWER];
    double ratio = comparison->least_us[0] / comparison->least_us[1];
    if (vote == GGSCOPE_PERF_SLOWER || vote == GGSCOPE_PERF_FASTER)
        return lead >= VOTES_FOR_CHANGE && (vote == GGSCOPE_PERF_SLOWER ? ratio : 1 / ratio) > CHANGE_BOUND;
    return vote == GGSCOPE_PERF_SAME && lead > 0;
}

void ggscope_perf_compare(struct ggscope_perf_runner runners[2], const struct ggscope_case *item,
                          struct ggscope_perf_comparison *comparison)
{
    struct ggscope_perf_measurement sides[2];
    const int round = comparison->round_count++;
    enum ggscope_perf_change vote;
    bool passed = true;
    for (int turn = 0, repeats = 0; turn < 2; turn++) {
        int side = (round + turn) % 2;
        passed &= prepare(&runners[side], item, repeats, &sides[side]);
        repeats = passed ? runners[side].reply.repeats : 0;
        ggscope_perf_runner_pause(&runners[side]);
    }
    if (!passed || !take_turns(runners, round, sides, &vote)) {
        finish_alone(runners, item, sides, comparison);
        return;
    }

    bool is_settled = count_vote(comparison, sides, vote);
    comparison->is_done = is_settled || comparison->round_count == MOST_ROUNDS;
    comparison->is_noisy = !is_settled;
    comparison->change = is_settled ? vote : GGSCOPE_PERF_SAME;
    comparison->sides[0] = sides[0];
    comparison->sides[1] = sides[1];
}
