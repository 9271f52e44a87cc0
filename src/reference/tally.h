/* Comparing pieces of an output with their true values, and summing up. */
#ifndef GGSCOPE_REFERENCE_TALLY_H
#define GGSCOPE_REFERENCE_TALLY_H

#include "reference/op.h"

struct ggscope_reference_tally {
    struct ggscope_tensor *output;
    struct ggscope_tolerance tolerance;
    struct ggscope_reference_verdict *verdict;
    /* When outputs are sampled, one pass compares values and another looks everywhere for NaN. Each counts its own. */
    bool counts_values;
    bool counts_blanks;
    bool has_worst;
};

void ggscope_tally_start(struct ggscope_reference_tally *tally, struct ggscope_tensor *output,
                         struct ggscope_tolerance tolerance, struct ggscope_reference_verdict *verdict);
/* `count` elements of one row, in whole blocks. */
void ggscope_tally_piece(struct ggscope_reference_tally *tally, const int64_t *at, int64_t count,
                         const struct ggscope_term *expected);
bool ggscope_tally_has_failed(const struct ggscope_reference_tally *tally);
void ggscope_tally_finish(struct ggscope_reference_tally *tally);

/* A quick look at a piece, or with a NULL `at` at the whole tensor. False only if it has no NaN, infinity or poison. */
bool ggscope_may_have_blanks(struct ggscope_tensor *tensor, const int64_t *at, int64_t count);
/* Counts the NaN and poison of a piece without knowing its true values. */
void ggscope_tally_blanks(struct ggscope_reference_tally *tally, const int64_t *at, int64_t count);

#endif
