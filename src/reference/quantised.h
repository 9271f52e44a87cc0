/* Judging a quantised output, whose values lie far from the true ones by right, against ggml's own quantiser. */
#ifndef GGSCOPE_REFERENCE_QUANTISED_H
#define GGSCOPE_REFERENCE_QUANTISED_H

#include "reference/tensor.h"

/* The share of blocks that may differ from the quantiser's. A few do by chance: two values tie for the largest, or a
 * search for the scale ends elsewhere. */
#define GGSCOPE_MOST_DIFFERING_BLOCKS 0.75

/* Sums over the blocks that quantising changes. */
struct ggscope_block_counts {
    uint64_t count;
    uint64_t differing;       /* from the quantiser's, by more than rounding explains */
    double error_squares;     /* of the output */
    double quantiser_squares; /* the same for what the quantiser gives */
    int64_t example[4];       /* an element of a block that differs */
    double actual, quantised; /* its values */
};

/* Start from the first three fields. */
struct ggscope_block_tally {
    const struct ggscope_type *type;
    double tolerance; /* of an element, as a multiple of the quantiser's worst error in its block */
    bool is_seeded;

    int64_t at[4];
    struct ggscope_block_counts row, whole;
    struct ggscope_block_counts failed; /* the whole if that failed, or else the first row that did; or all zeros */
    bool is_row;
};

/* Takes whole blocks of one row, with pieces of a row one after another. `carried` bounds the errors of `expected`, and
 * may be NULL. Gives how far each element may be off, before its own bound is added. */
void ggscope_block_tally_add(struct ggscope_block_tally *tally, const int64_t *at, int64_t count,
                             const double *expected, const double *actual, const float *carried, double *limits);
void ggscope_block_tally_finish(struct ggscope_block_tally *tally);

#endif
