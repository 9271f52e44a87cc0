/* Timing a launch costs a GPU a few microseconds, which is much when its kernels take no longer. So of a split that
 * repeats unchanged only some runs are timed, and the others are given the times of the last one that was. */
#ifndef GGSCOPE_TRACER_CORE_SAMPLE_H
#define GGSCOPE_TRACER_CORE_SAMPLE_H

#include "tracer/core/plan.h"
#include "tracer/observe/run.h"

/* Counts a run, and tells whether it may go untimed, provided that the plan turns out to be unchanged. */
bool ggscope_sample_may_skip(struct ggscope_plan *plan, unsigned period);

/* A timed run of the plan's present version has its times. */
void ggscope_sample_keep(struct ggscope_plan *plan, const struct ggscope_run *run, uint64_t untied_ns);

#endif
