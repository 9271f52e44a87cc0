/* Two runs, A and B, side by side. Arrays of two are indexed by run. */
#ifndef GGSCOPE_REPORT_COMPARE_H
#define GGSCOPE_REPORT_COMPARE_H

#include "report/speedup.h"

/* A row of either run, or of both. */
struct ggscope_report_pair {
    const struct ggscope_row *rows[2]; /* NULL in a run that lacks it */
    const struct ggscope_row *either;  /* B's, or else A's */
    int64_t runs[2];
    double total_us[2], estimated_us[2], average_ratio; /* NaN if not known; the ratio is B over A */
    double change;                                      /* its size: in time, or in runs if a run was not timed */
    size_t order;                                       /* breaks ties: A's rows first, then those new in B */
};

struct ggscope_report_pairs {
    struct ggscope_summary summaries[2];
    struct ggscope_report_pair *items; /* largest change first */
    size_t count;
};

/* Start from { 0 }, and free it whatever the result. */
struct ggscope_report_comparison {
    struct ggscope_speedups speedups;
    struct ggscope_report_pairs rows, fallbacks;
    struct ggscope_report_notes notes; /* why the two may not be comparable */
};

/* `by` and `ops` choose the rows, as for ggscope_summarize. */
enum ggscope_status ggscope_report_compare(const struct ggscope_report reports[2], enum ggscope_grouping by,
                                           const char *ops, struct ggscope_report_comparison *out,
                                           struct ggscope_error *err);
void ggscope_report_comparison_free(struct ggscope_report_comparison *comparison);

#endif
