/* A trace's work, added up by op, shape, layer, split, target or fallback. */
#ifndef GGSCOPE_REPORT_SUMMARY_H
#define GGSCOPE_REPORT_SUMMARY_H

#include "base/intern.h"
#include "report/work.h"

#define GGSCOPE_ROW_NAMES 3

/* What tells rows apart, and their order. */
enum ggscope_grouping {
    GGSCOPE_BY_OP,      /* op, target and assigned device; costliest first */
    GGSCOPE_BY_SHAPE,   /* those and the shape; costliest first */
    GGSCOPE_BY_LAYER,   /* layer and target; by layer */
    GGSCOPE_BY_SPLIT,   /* split; as the program ran them */
    GGSCOPE_BY_TARGET,  /* target; costliest first */
    GGSCOPE_BY_CAUSE,   /* a fallback's op and cause; costliest first */
    GGSCOPE_BY_FALLBACK /* op, cause, assigned device and reason; costliest first, but placements last */
};

/* Fields that the grouping does not go by are those of the row's first work. */
struct ggscope_row {
    uint32_t key; /* in the summary's `keys`, where equal rows of two traces have equal bytes */
    const char *op, *target, *assigned;
    const char *shape; /* only by shape; NULL if it was not kept */
    int layer;
    const struct ggscope_trace_split *split;
    enum ggscope_cause cause; /* the most severe among its work */

    uint64_t runs, fused, idle; /* `fused` and `idle` (no work) are among the runs */
    uint64_t launches, transfers, elapsed_ns;
    uint64_t estimated_ns;   /* the part of elapsed_ns that was taken over from sampled runs */
    uint64_t calls, call_ns; /* by split: its own runs, and the time that the program's thread spent in them */
    bool observed;           /* otherwise launches and transfers are unknown */
    bool timed;              /* otherwise elapsed_ns is unknown */
    double flops, bytes;
    uint64_t rated_ns; /* the time of the work that `flops` and `bytes` cover */

    const struct ggscope_trace_site *costliest, *first, *last; /* of those that worked; the last two by position */
    uint64_t costliest_ns;
    const char *names[GGSCOPE_ROW_NAMES]; /* patterns of its tensors' names, or by split its ops; then NULL */
    bool has_more_names;
};

/* Start from { 0 }. Rows point into the trace. */
struct ggscope_summary {
    struct ggscope_row *rows;
    size_t count, capacity;
    uint64_t trace_ns, trace_runs; /* of all the trace's work, in a row or not; runs with no work are left out */
    struct ggscope_intern keys, strings;
};

/* `ops` is a comma-separated list of the ops to keep, or NULL for all. */
enum ggscope_status ggscope_summarize(const struct ggscope_trace *trace, enum ggscope_grouping by, const char *ops,
                                      struct ggscope_summary *out, struct ggscope_error *err);
void ggscope_summary_free(struct ggscope_summary *summary);
/* The first row with that target, or NULL. */
const struct ggscope_row *ggscope_summary_find_target(const struct ggscope_summary *summary, const char *target);

/* Its part of the trace's time, from 0 to 1; NaN if not known. */
double ggscope_row_share(const struct ggscope_summary *summary, const struct ggscope_row *row);
/* Microseconds; NaN if not known. */
double ggscope_row_total_us(const struct ggscope_row *row);
double ggscope_row_estimated_us(const struct ggscope_row *row);
double ggscope_row_average_us(const struct ggscope_row *row);

/* Appends its `names`, with commas. */
void ggscope_row_names(const struct ggscope_row *row, struct ggscope_text *out);

#endif
