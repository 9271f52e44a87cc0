/* What a backend lacks and others have, ranked for someone who wants to add to it. */
#ifndef GGSCOPE_RESULTS_GAPS_H
#define GGSCOPE_RESULTS_GAPS_H

#include "results/matrix.h"

/* Its strings, but for `missing`, belong to the matrix. */
struct ggscope_gap {
    size_t op;
    struct ggscope_text missing;
    const char **others; /* the backends that accept some of what is missing */
    size_t other_count;
    size_t missing_cases, probed_cases;
    const char *example; /* the plainest missing case */
    /* The share of the op that each other backend accepts and this one refuses, summed over them: 3 for a whole op
     * that three others have in full, 1.5 for half of one. */
    double score;
};

/* Start from { 0 }. */
struct ggscope_gaps {
    struct ggscope_gap *items; /* best first */
    size_t count;
    size_t *refused_by_all; /* ops whose refused cases every other backend that was asked refuses too */
    size_t refused_by_all_count;
};

/* The matrix needs `keep_cases`. An op that was not probed is no gap. False if memory ran out. */
bool ggscope_gaps_find(const struct ggscope_matrix *matrix, const struct ggscope_matrix_backend *backend,
                       struct ggscope_gaps *out);
void ggscope_gaps_free(struct ggscope_gaps *gaps);

#endif
