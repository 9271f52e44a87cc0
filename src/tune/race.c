/* Warming up, and taking interleaved samples until the statistics are clear. */
#include "tune/race.h"

#include <math.h>

/* Submitting a graph to a GPU and waiting for it costs tens of microseconds, which an application pays once for a whole
 * graph. So a short candidate is repeated within a sample, up to this length. */
#define SAMPLE_US 1000.0
/* A run this long is not worth repeating to warm up further. */
#define SLOW_RUN_US 5000.0
/* ggml's CUDA backend captures a graph on its second run, and only then replays it. */
#define WARM_UP_RUNS 2
/* Past both of these, a close race is not worth more of the user's time. */
#define PATIENT_PAIRS 20
#define PATIENT_S 2.0
#define SAMPLES_ALONE 3

static double time_one(struct ggscope_race *race, int side)
{
    uint64_t elapsed_ns = 0;

    if (!race->has_failed && !race->run(race->user, side, race->repeats[side], &elapsed_ns))
        race->has_failed = true;
    race->spent_s += (double)elapsed_ns / 1e9;
    return (double)elapsed_ns / 1e3 / race->repeats[side];
}

/* Finds roughly how long a run takes. A slow one is kept as the first sample. */
static double calibrate(struct ggscope_race *race, int side)
{
    race->repeats[side] = 1;
    double least_us = time_one(race, side);
    if (least_us >= SLOW_RUN_US) {
        race->series[side].us[race->series[side].count++] = least_us;
        return least_us;
    }
    return fmin(least_us, time_one(race, side));
}

static void set_repeats(struct ggscope_race *race, int side, double run_us)
{
    race->repeats[side] = (int)fmax(1, fmin(GGSCOPE_MAX_REPEATS, SAMPLE_US / fmax(run_us, 1)));
    for (int i = 0; i < WARM_UP_RUNS && race->repeats[side] > 1; i++)
        time_one(race, side);
}

static void fill_to(struct ggscope_race *race, int side, size_t count)
{
    struct ggscope_times *series = &race->series[side];

    if (series->count < count)
        series->us[series->count++] = time_one(race, side);
}

static bool has_time_for_more(const struct ggscope_race *race)
{
    double next_us = 0;

    for (int side = 0; side < 2; side++) {
        if (race->series[side].count)
            next_us += race->series[side].us[race->series[side].count - 1] * race->repeats[side];
    }
    return race->spent_s + next_us / 1e6 <= race->time_limit_s;
}

enum ggscope_comparison ggscope_race_run(struct ggscope_race *race)
{
    double off_us = calibrate(race, 0);
    double on_us = calibrate(race, 1);

    /* Close rivals get the same repeats, so that they carry the same share of that cost. */
    if (fmax(off_us, on_us) < 3 * fmin(off_us, on_us))
        off_us = on_us = fmin(off_us, on_us);
    set_repeats(race, 0, off_us);
    set_repeats(race, 1, on_us);

    for (size_t pairs = 1;; pairs++) {
        /* The Thue-Morse order is balanced against drift, and falls in step with no periodic disturbance. */
        int first = __builtin_parityl(pairs);
        fill_to(race, first, pairs);
        fill_to(race, !first, pairs);
        if (race->has_failed)
            return GGSCOPE_UNCLEAR;

        bool must_stop = !has_time_for_more(race) || pairs == GGSCOPE_MAX_SAMPLES ||
                         (pairs >= PATIENT_PAIRS && race->spent_s >= PATIENT_S);
        enum ggscope_comparison comparison = ggscope_times_compare(&race->series[0], &race->series[1], race->min_gain,
                                                                   must_stop && pairs >= GGSCOPE_CONVINCING_PAIRS);
        if (comparison != GGSCOPE_UNCLEAR || must_stop)
            return comparison;
    }
}

void ggscope_race_run_alone(struct ggscope_race *race, int side)
{
    set_repeats(race, side, calibrate(race, side));
    fill_to(race, side, 1);
    while (race->series[side].count < SAMPLES_ALONE && !race->has_failed && has_time_for_more(race))
        fill_to(race, side, SAMPLES_ALONE);
}
