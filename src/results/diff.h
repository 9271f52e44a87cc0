/* What changed between two sets of results. */
#ifndef GGSCOPE_RESULTS_DIFF_H
#define GGSCOPE_RESULTS_DIFF_H

#include "results/matrix.h"

enum ggscope_diff_kind {
    GGSCOPE_CHANGE_ANSWER,
    GGSCOPE_CHANGE_ADDED,
    GGSCOPE_CHANGE_REMOVED,
    GGSCOPE_CHANGE_KINDS
};

/* It points into the two matrices. */
struct ggscope_diff_change {
    const char *backend, *device, *op;
    const struct ggscope_matrix_case *before, *after; /* one is NULL for an added or removed case */
    const struct ggscope_matrix_case *latest;         /* `after`, or `before` for a removed case */
};

/* Start from { 0 }. */
struct ggscope_diff {
    struct {
        struct ggscope_diff_change *items; /* by backend, device, op and parameters */
        size_t count, capacity;
    } lists[GGSCOPE_CHANGE_KINDS];
    size_t unchanged_count;
    size_t regression_count;
};

/* Both matrices need `keep_cases`. `backend` is the only one to compare, or NULL. False if memory ran out. */
bool ggscope_diff_matrices(const struct ggscope_matrix *before, const struct ggscope_matrix *after, const char *backend,
                           struct ggscope_diff *out);
void ggscope_diff_free(struct ggscope_diff *diff);

/* "yes", "no" or "both"; or verify's word if the case was judged. "unverified" is given only where that is all that
 * differs from the `other` side, which may be NULL. */
const char *ggscope_answer_name(const struct ggscope_matrix_case *answer, const struct ggscope_matrix_case *other);
/* A case that worked, as far as was known, is now refused or fails. */
bool ggscope_diff_is_regression(const struct ggscope_diff_change *change);

/* The changes to one op on one device. */
struct ggscope_diff_group {
    int64_t count, bad_count; /* bad: a regression, or an added or removed case that is refused */
    const char *example;      /* the plainest parameters, of a bad change if there is one */
};

/* The group that starts at `first`, in a list that stops at `end`. */
struct ggscope_diff_group ggscope_diff_group(const struct ggscope_diff_change *first,
                                             const struct ggscope_diff_change *end);

#endif
