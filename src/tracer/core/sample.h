/* Timing a launch costs a GPU a few microseconds, which is much when its kernels take no longer. So most runs of a
 * split measure only how long the device was busy, and that time is divided among the nodes as in a sample: the last
 * run of about the same sizes whose launches were timed one by one. */
#ifndef GGSCOPE_TRACER_CORE_SAMPLE_H
#define GGSCOPE_TRACER_CORE_SAMPLE_H

#include "tracer/observe/run.h"

/* One split's, the most recently used first. Start from { 0 }. */
struct ggscope_samples {
    struct ggscope_sample *newest;
};

/* Whether to time each launch of the run that is about to begin. `timing_cost_ns` tells what that would cost, and
 * `spent_ns` is what it has cost on this backend so far. */
bool ggscope_samples_are_due(struct ggscope_samples *samples, uint64_t size_class,
                             uint64_t (*timing_cost_ns)(size_t launch_count), uint64_t *spent_ns);

/* Such a run has its times. */
void ggscope_samples_keep(struct ggscope_samples *samples, const struct ggscope_run *run);

/* For any other run: replaces its launches by the sample's, which start at 0 and add up to its busy time. It is left
 * with none if there is no sample, or `samples` is NULL. */
void ggscope_samples_divide(struct ggscope_samples *samples, struct ggscope_run *run);

void ggscope_samples_free(struct ggscope_samples *samples);

#endif
