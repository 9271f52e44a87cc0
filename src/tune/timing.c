/* Warming up, and taking interleaved samples until the statistics are clear. */
#include "tune/timing.h"

#include <math.h>

/* Submitting a graph to a GPU and waiting for it costs tens of microseconds, which an application pays once for a whole
 * graph. So a short candidate is repeated within a sample, up to this length. */
#define SAMPLE_US 1000.0
/* A run this long is not worth repeating to warm up further. */
#define SLOW_RUN_US 5000.0
/* ggml's CUDA backend captures a graph on its second run, and only then replays it. */
#define WARM_UP_RUNS 2
/* Past both of these, a close comparison is not worth more of the user's time. */
#define PATIENT_PAIRS 20
#define PATIENT_S 2.0
#define SAMPLES_ALONE 3

static double time_one(struct ggscope_tune_timing *timing, int side)
{
    uint64_t elapsed_ns = 0;

    if (!timing->has_failed && !timing->run(timing->user, side, timing->repeats[side], &elapsed_ns))
        timing->has_failed = true;
    timing->spent_s += (double)elapsed_ns / 1e9;
    return (double)elapsed_ns / 1e3 / timing->repeats[side];
}

/* Finds roughly how long a run takes. A slow one is kept as the first sample. */
static double calibrate(struct ggscope_tune_timing *timing, int side)
{
    timing->repeats[side] = 1;
    double least_us = time_one(timing, side);
    if (least_us >= SLOW_RUN_US) {
        timing->series[side].us[timing->series[side].count++] = least_us;
        return least_us;
    }
    return fmin(least_us, time_one(timing, side));
}

static void set_repeats(struct ggscope_tune_timing *timing, int side, double run_us)
{
    timing->repeats[side] = (int)fmax(1, fmin(GGSCOPE_MAX_REPEATS, SAMPLE_US / fmax(run_us, 1)));
    for (int i = 0; i < WARM_UP_RUNS && timing->repeats[side] > 1; i++)
        time_one(timing, side);
}

void ggscope_timing_warm_up(struct ggscope_tune_timing *timing, int side, double seconds)
{
    set_repeats(timing, side, calibrate(timing, side));
    while (timing->spent_s < seconds && !timing->has_failed)
        time_one(timing, side);
    timing->series[side].count = 0;
    timing->spent_s = 0;
}

static void fill_to(struct ggscope_tune_timing *timing, int side, size_t count)
{
    struct ggscope_times *series = &timing->series[side];

    if (series->count < count)
        series->us[series->count++] = time_one(timing, side);
}

static bool has_time_for_more(const struct ggscope_tune_timing *timing)
{
    double next_us = 0;

    for (int side = 0; side < 2; side++) {
        if (timing->series[side].count)
            next_us += timing->series[side].us[timing->series[side].count - 1] * timing->repeats[side];
    }
    return timing->spent_s + next_us / 1e6 <= timing->time_limit_s;
}

enum ggscope_comparison ggscope_timing_compare(struct ggscope_tune_timing *timing)
{
    double off_us = calibrate(timing, 0);
    double on_us = calibrate(timing, 1);

    /* Close candidates get the same repeats, so that they carry the same share of that cost. */
    if (fmax(off_us, on_us) < 3 * fmin(off_us, on_us))
        off_us = on_us = fmin(off_us, on_us);
    set_repeats(timing, 0, off_us);
    set_repeats(timing, 1, on_us);

    for (size_t pairs = 1;; pairs++) {
        /* The Thue-Morse order is balanced against drift, and falls in step with no periodic disturbance. */
        int first = __builtin_parityl(pairs);
        fill_to(timing, first, pairs);
        fill_to(timing, !first, pairs);
        if (timing->has_failed)
            return GGSCOPE_UNCLEAR;

        bool must_stop = !has_time_for_more(timing) || pairs == GGSCOPE_MAX_SAMPLES ||
                         (pairs >= PATIENT_PAIRS && timing->spent_s >= PATIENT_S);
        enum ggscope_comparison comparison = ggscope_times_compare(
            &timing->series[0], &timing->series[1], timing->min_gain, must_stop && pairs >= GGSCOPE_CONVINCING_PAIRS);
        if (comparison == GGSCOPE_NOT_FASTER &&
            ggscope_times_hide_gain(&timing->series[0], &timing->series[1], timing->min_gain))
            return GGSCOPE_TOO_NOISY;
        if (comparison != GGSCOPE_UNCLEAR || must_stop)
            return comparison;
    }
}

void ggscope_timing_alone(struct ggscope_tune_timing *timing, int side)
{
    set_repeats(timing, side, calibrate(timing, side));
    fill_to(timing, side, 1);
    while (timing->series[side].count < SAMPLES_ALONE && !timing->has_failed && has_time_for_more(timing))
        fill_to(timing, side, SAMPLES_ALONE);
}
