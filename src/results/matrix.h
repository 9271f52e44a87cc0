/* Result rows merged into ops by backends. Everything is sorted, so the order of files and rows does not matter. */
#ifndef GGSCOPE_RESULTS_MATRIX_H
#define GGSCOPE_RESULTS_MATRIX_H

#include "reason/rules.h"
#include "results/perf_rows.h"

#define GGSCOPE_MATRIX_MAX_DEVICES 1024
#define GGSCOPE_MATRIX_MAX_OPS 2048
#define GGSCOPE_MATRIX_MAX_RULES 4

enum ggscope_matrix_support {
    GGSCOPE_SUPPORT_UNPROBED,
    GGSCOPE_SUPPORT_NONE,
    GGSCOPE_SUPPORT_PARTIAL,
    GGSCOPE_SUPPORT_FULL
};

/* Counts of rows. A row of verify's adds to `probed` only if no other row gave that answer for its case. */
struct ggscope_matrix_tally {
    uint64_t supported, probed;
    uint64_t passed, wrong, crashed, timed_out; /* these count cases */
};

/* What one device's rows say of one case. */
struct ggscope_matrix_case {
    const char *params;
    const char *reason; /* "" if none is known */
    uint16_t op;
    uint8_t claim;   /* enum ggscope_claim */
    uint8_t verdict; /* enum ggscope_row_verdict: the worst */
};

/* One op on one device. */
struct ggscope_matrix_entry {
    struct ggscope_matrix_tally tally;
    const char *failed_params;               /* the plainest case whose claim proved false, or NULL */
    const struct ggscope_matrix_case *cases; /* sorted by `params`; only with `keep_cases` */
    size_t case_count;
};

struct ggscope_matrix_device {
    const char *name;
    const char *description;
    const char *build;                    /* "0.12.0 (0ce7ad3)", several such with commas between, or "" */
    const char *first_date, *last_date;   /* "2026-01-31", or "" */
    struct ggscope_matrix_entry *entries; /* by op */
};

struct ggscope_matrix_reason {
    const char *text;
    uint64_t count;
    uint16_t backend, op;
};

/* One op on all of a backend's devices. */
struct ggscope_matrix_cell {
    struct ggscope_matrix_tally tally;
    const char *failed_params;
    const struct ggscope_matrix_reason *reasons; /* of its refusals */
    size_t reason_count;
};

struct ggscope_matrix_backend {
    const char *name;
    const struct ggscope_matrix_device *devices;
    size_t device_count;
    struct ggscope_matrix_cell *cells; /* by op */
};

struct ggscope_matrix {
    /* Filled in by ggscope_matrix_finish: */
    const char **ops;
    size_t op_count;
    struct ggscope_matrix_backend *backends;
    size_t backend_count;
    struct ggscope_matrix_device *devices; /* those of one backend after another */
    size_t device_count;

    struct ggscope_matrix_reason *reasons;
    struct ggscope_matrix_rows *rows; /* owns the strings and cases */
};

struct ggscope_matrix_options {
    bool keep_cases;   /* without it a case costs a few bytes, however long its text */
    bool keep_crashes; /* keep a case, with its claim unknown, if asking about it crashed */
    bool rows_only;    /* leave out the ops that only `unprobed_ops` names, as upstream's script does */
    bool ops_only;     /* leave out fused cases, but for those that upstream's own tables have as rows */
    bool by_build;     /* a backend's rows from each build, or from each file that names none, count as a backend */
    struct ggscope_perf_rows *perf_rows; /* if not NULL, it also gets each row that is loaded from a file */
    void (*warn)(void *context, const char *message);
    void *context;
};

/* NULL if memory ran out. Add rows, then finish. */
struct ggscope_matrix *ggscope_matrix_new(const struct ggscope_matrix_options *options);
enum ggscope_status ggscope_matrix_add(struct ggscope_matrix *matrix, const struct ggscope_result_row *row,
                                       struct ggscope_error *err);
enum ggscope_status ggscope_matrix_finish(struct ggscope_matrix *matrix, struct ggscope_error *err);
void ggscope_matrix_free(struct ggscope_matrix *matrix);

/* All three steps, on files and folders. */
enum ggscope_status ggscope_matrix_load(const char *const *paths, size_t path_count,
                                        const struct ggscope_matrix_options *options, struct ggscope_matrix **out,
                                        struct ggscope_error *err);

/* By its own name or a device's, in any letter case. NULL if there is none such. */
const struct ggscope_matrix_backend *ggscope_matrix_find_backend(const struct ggscope_matrix *matrix, const char *name);
/* Likewise, in `newer` and then in `older`, which may be NULL. Finding none is an error that lists those there are. */
enum ggscope_status ggscope_matrix_choose_backend(const struct ggscope_matrix *older,
                                                  const struct ggscope_matrix *newer, const char *name,
                                                  const struct ggscope_matrix_backend **out, struct ggscope_error *err);
/* An op's cases on all of a backend's devices, merged and sorted. The caller frees them. NULL if memory ran out. */
struct ggscope_matrix_case *ggscope_matrix_cases(const struct ggscope_matrix_backend *backend, size_t op,
                                                 size_t *count);
/* A cell's reasons, summed up. False if memory ran out. */
bool ggscope_matrix_rules(const struct ggscope_matrix_cell *cell, struct ggscope_rule out[GGSCOPE_MATRIX_MAX_RULES],
                          size_t *count);

enum ggscope_matrix_support ggscope_tally_support(const struct ggscope_matrix_tally *tally);
/* How many claims proved false. */
uint64_t ggscope_tally_failed(const struct ggscope_matrix_tally *tally);
/* Of a partial op: from 1 to 99, since rounding must not make it look full or empty. */
unsigned ggscope_tally_percent(const struct ggscope_matrix_tally *tally);
/* "full", "partial", "none" or "unprobed". */
const char *ggscope_support_name(enum ggscope_matrix_support support);

bool ggscope_row_verdict_is_failure(enum ggscope_row_verdict verdict);
bool ggscope_row_verdict_is_worse(enum ggscope_row_verdict a, enum ggscope_row_verdict b);
/* Of two cases, either of which may be NULL, the shorter, and so likely the plainer. */
const char *ggscope_plainer_params(const char *a, const char *b);

#endif
