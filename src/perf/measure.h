/* Timing one case: on one build, or on two in turn. */
#ifndef GGSCOPE_PERF_MEASURE_H
#define GGSCOPE_PERF_MEASURE_H

#include "perf/runner.h"
#include "results/perf_rows.h"
#include "tune/statistics.h"

struct ggscope_perf_measurement {
    struct ggscope_verify_outcome outcome;
    struct ggscope_perf_work work;
    bool is_by_device; /* whose clock gave `times` */
    size_t sample_count, disturbed_count;
    struct ggscope_times_summary times;
    double wall_us;
};

/* False if it has no times; its outcome says why. */
bool ggscope_perf_measure(struct ggscope_perf_runner *runner, const struct ggscope_case *item,
                          struct ggscope_perf_measurement *out);

/* Two processes of one build can differ for as long as they live, through the memory that each was given. So a
 * comparison has rounds, each in fresh processes, and a change must show in two of them. Start from { 0 }. */
struct ggscope_perf_comparison {
    struct ggscope_perf_measurement sides[2]; /* this build and the other, in the latest round */
    enum ggscope_perf_change change;
    bool is_done;
    bool is_noisy; /* `change` is "same" only because no change could be shown */
    int round_count;
    int votes[GGSCOPE_PERF_SLOWER + 1];
    double least_us[2]; /* of each side, over all rounds */
};

/* One more round. The caller closes both runners before the same case's next. */
void ggscope_perf_compare(struct ggscope_perf_runner runners[2], const struct ggscope_case *item,
                          struct ggscope_perf_comparison *comparison);

#endif
