/* Timing two candidates against each other, for no longer than it takes to be sure. */
#ifndef GGSCOPE_TUNE_TIMING_H
#define GGSCOPE_TUNE_TIMING_H

#include <stdint.h>

#include "tune/statistics.h"

#define GGSCOPE_MAX_REPEATS 32

struct ggscope_tune_timing {
    /* Runs candidate 0 (off) or 1 (on) `repeats` times back to back. False if that failed. Each has run once before. */
    bool (*run)(void *user, int side, int repeats, uint64_t *elapsed_ns);
    void *user;
    double min_gain;
    double time_limit_s;

    /* The rest starts as 0. */
    struct ggscope_times series[2]; /* the time of one run */
    int repeats[2];
    double spent_s;
    bool has_failed;
};

/* Keeps the device busy with one candidate for so long, and leaves no sample. */
void ggscope_timing_warm_up(struct ggscope_tune_timing *timing, int side, double seconds);

/* Unclear if a run failed, or if time ran out too soon to tell. */
enum ggscope_comparison ggscope_timing_compare(struct ggscope_tune_timing *timing);

/* A few samples of a candidate that is the only valid one. */
void ggscope_timing_alone(struct ggscope_tune_timing *timing, int side);

#endif
