#include "tracer/core/sample.h"

/* A short program is timed in full. */
#define FULLY_TIMED_RUNS 32
/* The first run after a change may find cold caches. */
#define TIMED_AFTER_CHANGE 2
#define BRIEF_LAUNCH_NS 30000

bool ggscope_sample_may_skip(struct ggscope_plan *plan, unsigned period)
{
    struct ggscope_sample *sample = &plan->sample;

    /* The count goes on through changes, so that the splits of one graph are timed in the same runs. */
    return ++sample->run_count > FULLY_TIMED_RUNS && period > 0 && sample->run_count % period != 0 &&
           sample->timed_count >= TIMED_AFTER_CHANGE && sample->is_brief;
}

void ggscope_sample_keep(struct ggscope_plan *plan, const struct ggscope_run *run, uint64_t untied_ns)
{
    uint64_t tied_ns = 0;

    for (uint32_t i = 0; i < plan->key.node_count; i++)
        plan->nodes[i].sample_ns = 0;
    for (size_t i = 0; i < run->launch_count; i++) {
        const struct ggscope_launch *launch = &run->launches[i];

        if (launch->node != GGSCOPE_NO_NODE) {
            plan->nodes[launch->node].sample_ns += launch->end_ns - launch->start_ns;
            tied_ns += launch->end_ns - launch->start_ns;
        }
    }
    plan->sample.untied_ns = untied_ns;
    plan->sample.is_brief = tied_ns > 0 && tied_ns < run->launch_count * BRIEF_LAUNCH_NS;
    plan->sample.timed_count += plan->sample.timed_count < TIMED_AFTER_CHANGE;
}
