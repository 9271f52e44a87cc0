/* The matrix while rows arrive: ops and devices are numbered in order of arrival. For the matrix's own files. */
#ifndef GGSCOPE_RESULTS_MATRIX_ROWS_H
#define GGSCOPE_RESULTS_MATRIX_ROWS_H

#include "results/matrix.h"
#include "results/matrix_seen.h"

struct ggscope_device_rows {
    const char *backend; /* of the spellings seen, the bytewise first */
    struct ggscope_matrix_device device;
    size_t entry_capacity;
    const char **builds;
    size_t build_count, build_capacity;
    struct ggscope_case_flags seen;
    struct ggscope_matrix_case *cases; /* one for each row */
    size_t case_count, case_capacity;
};

/* The key of `reason_keys`. */
struct ggscope_reason_key {
    uint32_t text; /* in `strings` */
    uint16_t device, op;
};

struct ggscope_matrix_rows {
    struct ggscope_matrix_options options;
    struct ggscope_intern strings, ops, device_keys, reason_keys;
    struct ggscope_device_rows *devices;
    size_t device_capacity;
    struct ggscope_case_numbers case_numbers;
    uint64_t *reason_counts;
    size_t reason_capacity;
    size_t contradiction_count;
    size_t fused_count, failed_fused_count; /* rows that `ops_only` left out */
    struct ggscope_text scratch;

    /* Rows come in runs, so most need no look-up. */
    struct {
        const char *backend, *name, *description, *version, *commit, *op;
        char time[32];
        uint32_t device_id, op_id;
    } latest;
};

/* A copy that lasts as long as the matrix; NULL if memory ran out. */
const char *ggscope_rows_keep(struct ggscope_matrix_rows *rows, const char *text, size_t size);
/* Warns of the contradictions that were too many to name, and of the rows that were left out. */
void ggscope_rows_conclude(const struct ggscope_matrix_rows *rows);
void ggscope_rows_free(struct ggscope_matrix_rows *rows);

#endif
