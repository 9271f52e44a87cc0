/* Timing one sample on a device, apart from what the system does to the process meanwhile. */
#ifndef GGSCOPE_TUNE_SAMPLER_H
#define GGSCOPE_TUNE_SAMPLER_H

#include "os/suspension.h"
#include "run/graph.h"
#include "tune/statistics.h"

/* It must not be moved once it is started. */
struct ggscope_sampler {
    struct ggscope_os_suspension_watch suspension;
    /* The CPU backend's threads; 0 on another device, and where they are so many that they wait for each other. */
    int threads;
    int retakes;
    struct ggscope_times unhindered[2]; /* by side: the latest times of a run, less the waiting for a processor */
    size_t taken[2];
};

void ggscope_sampler_start(struct ggscope_sampler *sampler, const struct ggscope_run_graph *run);
void ggscope_sampler_stop(struct ggscope_sampler *sampler);

/* As ggscope_run_repeat. A sample during which the process was suspended is taken again. */
bool ggscope_sampler_take(struct ggscope_sampler *sampler, struct ggscope_run_graph *run, int side, int repeats,
                          uint64_t *elapsed_ns);

/* Whether suspensions, or the time that other programs took, could be the cause of this outcome of `series`. */
bool ggscope_sampler_doubts(const struct ggscope_sampler *sampler, const struct ggscope_times series[2],
                            enum ggscope_comparison comparison, double min_gain);

#endif
