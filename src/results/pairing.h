/* Finding the same case in two lists, although ggml's tester gains, loses and renames parameters over time. */
#ifndef GGSCOPE_RESULTS_PAIRING_H
#define GGSCOPE_RESULTS_PAIRING_H

#include "results/matrix.h"

#define GGSCOPE_UNPAIRED SIZE_MAX

/* Cases of one op, sorted and distinct. */
struct ggscope_pairing_side {
    const struct ggscope_matrix_case *cases;
    size_t count;
    size_t *partners; /* set by pairing, and freed by the caller: for each case an index on the other side */
};

/* Pairs equal texts, then cases that agree in every key that both sides use. Of several that do, the one whose other
 * keys look like defaults is taken. False if memory ran out. */
bool ggscope_pair_cases(struct ggscope_pairing_side sides[2]);

#endif
