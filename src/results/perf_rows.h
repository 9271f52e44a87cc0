/* The rows of `perf`: as it makes them, as they are read back from its files, and as two files compare. */
#ifndef GGSCOPE_RESULTS_PERF_ROWS_H
#define GGSCOPE_RESULTS_PERF_ROWS_H

#include "results/peaks.h"
#include "results/reader.h"

/* Two times that are nearer than this factor count as the same, however little noise there is. */
#define GGSCOPE_PERF_LEAST_CHANGE 1.05
/* The detail of a row that counts as the same only because noise hid the answer. */
#define GGSCOPE_PERF_INTERRUPTED "other work interrupted every sample"
#define GGSCOPE_PERF_TOO_NOISY "too noisy to rule out a change"

enum ggscope_perf_change {
    GGSCOPE_PERF_UNCOMPARED, /* a side has no time */
    GGSCOPE_PERF_SAME,
    GGSCOPE_PERF_FASTER,
    GGSCOPE_PERF_SLOWER
};

/* One build's part of a row. */
struct ggscope_perf_side {
    enum ggscope_row_verdict result;
    double median_us, spread_us; /* NaN if it was not timed */
    double wall_us;              /* the median by the host's clock */
    const char *commit, *version;
};

/* Strings are never NULL, and a real that is unknown is NaN. */
struct ggscope_perf_row {
    const char *device, *backend, *description, *driver;
    const char *op, *params;
    const char *model;   /* whose shape it is, or "" */
    const char *clock;   /* "device" or "host" */
    const char *weights; /* "cold", "cached", or "" if it has none */
    const char *bound;   /* the peak that `share` is of: "compute", "memory" or "cache" */
    const char *detail;
    const char *time;
    struct ggscope_perf_side own, other;
    enum ggscope_perf_change change;
    double gflop_per_s, gb_per_s, share;
    struct ggscope_peaks peaks;
    int64_t thread_count, sample_count, run_count; /* 0 where they do not apply */
};

/* Start from { 0 }. It owns its strings. */
struct ggscope_perf_rows {
    struct ggscope_perf_row *items;
    size_t count, capacity;
    bool are_compared;  /* the rows have an `other` side */
    size_t other_count; /* of rows that were read and are not perf's */
    struct ggscope_intern strings;
};

/* With no result, no figure and empty strings. */
struct ggscope_perf_row ggscope_perf_row_empty(void);
/* Copies the strings. False if memory ran out. */
bool ggscope_perf_rows_add(struct ggscope_perf_rows *rows, const struct ggscope_perf_row *row);
/* Whether `perf` wrote it. */
bool ggscope_perf_is_row(const struct ggscope_result_row *row);
/* A result reader's callback, whose context is a struct ggscope_perf_rows. */
enum ggscope_status ggscope_perf_rows_take(void *rows, const struct ggscope_result_row *row, struct ggscope_error *err);
void ggscope_perf_rows_free(struct ggscope_perf_rows *rows);

/* Gives each row of `newer` the matching one of `older` as its other side, and then the rows that only `older` has. Of
 * several rows for one case, the fastest counts. `backend` is the only one to compare, or NULL. False if memory ran
 * out. */
bool ggscope_perf_rows_compare(const struct ggscope_perf_rows *older, const struct ggscope_perf_rows *newer,
                               const char *backend, struct ggscope_perf_rows *out);

/* "same", "faster", "slower", or NULL. */
const char *ggscope_perf_change_name(enum ggscope_perf_change change);
/* It is slower, or the other side computed it and this one refuses it or fails. */
bool ggscope_perf_row_is_regression(const struct ggscope_perf_row *row);

#endif
