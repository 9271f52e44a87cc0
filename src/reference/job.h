/* Setting a node up for its op's definition, and running that definition on pieces of the output. */
#ifndef GGSCOPE_REFERENCE_JOB_H
#define GGSCOPE_REFERENCE_JOB_H

#include "reference/op.h"
#include "reference/state.h"

/* The op at this place in the list of all, or NULL past the end. */
const struct ggscope_definition *ggscope_reference_definition(size_t index);
/* NULL if there is none. */
const struct ggscope_definition *ggscope_reference_find(const char *name);

/* Looks at shapes, types and parameters alone. GGSCOPE_ERR_MISSING, with the reason, if the node is not covered. */
enum ggscope_status ggscope_job_plan(struct ggscope_job *job, const struct ggscope_ggml *ggml,
                                     const struct ggscope_node *node, struct ggscope_error *err);

/* Points a planned job's sources at their storages. */
enum ggscope_status ggscope_job_bind(struct ggscope_job *job, const struct ggscope_operands *operands,
                                     struct ggscope_error *err);
/* For a bound job, which it also tells whether its factors are on the grid. */
struct ggscope_tolerance ggscope_job_tolerance(struct ggscope_job *job, const struct ggscope_ggml *ggml);
/* Gives a bound job its memory, which lasts until the next job starts. `*terms` then has room for the largest piece. */
enum ggscope_status ggscope_job_start(struct ggscope_job *job, struct ggscope_reference *reference,
                                      struct ggscope_term **terms, struct ggscope_error *err);

/* Moves to the result's next row, in the order that suits the op; false after the last. */
bool ggscope_job_next_row(const struct ggscope_job *job, int64_t *at);

/* The most elements in a piece. A piece starts at a multiple of this, unless the op can compute any part of a row. */
int64_t ggscope_job_width(const struct ggscope_job *job);
bool ggscope_job_splits_rows(const struct ggscope_job *job);

/* The true values of a piece of one row. `terms` is what ggscope_job_start gave. */
const struct ggscope_term *ggscope_job_piece(struct ggscope_job *job, const int64_t *at, int64_t count,
                                             struct ggscope_term *terms);

/* GGSCOPE_ERR_MISSING if the definition has had to read outside a source. */
enum ggscope_status ggscope_job_finish(const struct ggscope_job *job, struct ggscope_error *err);

#endif
