/* Comparing pieces of an output with their true values, and summing up. */
#ifndef GGSCOPE_REFERENCE_TALLY_H
#define GGSCOPE_REFERENCE_TALLY_H

#include "reference/op.h"
#include "reference/quantised.h"
#include "reference/statistics.h"

#define GGSCOPE_MOST_SUSPECTS 8
#define GGSCOPE_SEEN_BYTES (1U << 17)

/* The checksums that are furthest off, the worst first. */
struct ggscope_suspects {
    size_t count;
    struct ggscope_suspect {
        double share; /* of its limit */
        int64_t at[4];
    } list[GGSCOPE_MOST_SUSPECTS];
};

struct ggscope_reference_tally {
    struct ggscope_tensor *output;
    struct ggscope_tolerance tolerance;
    struct ggscope_reference_verdict *verdict;
    struct ggscope_statistics statistics;
    struct ggscope_block_tally blocks;

    /* Optional, and for the caller to set after starting. */
    const char *previous;              /* the output's bytes before the node ran, laid out alike */
    const float *carried;              /* what to add to each element's limit, in logical order */
    struct ggscope_suspects *suspects; /* collects them, and nothing is called wrong */
    uint8_t *seen;                     /* GGSCOPE_SEEN_BYTES of zeros, to weigh equal outputs only once */

    /* When outputs are sampled, one pass compares values and another looks everywhere for NaN. Each counts its own. */
    bool counts_values;
    bool counts_blanks;
    bool weighs; /* the statistics take part */

    double worst_share; /* of its limit; negative before the first element */
    uint64_t seen_count;
    uint64_t unchanged; /* wrong, and equal to `previous` but not poison */
    uint64_t undefined; /* NaN or infinite, as the true value is */
    uint64_t too_large; /* infinite, since the true value does not fit the type */
};

void ggscope_tally_start(struct ggscope_reference_tally *tally, struct ggscope_tensor *output,
                         struct ggscope_tolerance tolerance, bool is_seeded, struct ggscope_reference_verdict *verdict);
/* `count` elements of one row, in whole blocks. */
void ggscope_tally_piece(struct ggscope_reference_tally *tally, const int64_t *at, int64_t count,
                         const struct ggscope_term *expected, struct ggscope_row_noise noise);
bool ggscope_tally_has_failed(const struct ggscope_reference_tally *tally);
void ggscope_tally_finish(struct ggscope_reference_tally *tally);

/* Splits terms into their values and how far each may be off. */
void ggscope_tally_limits(const struct ggscope_tolerance *tolerance, const struct ggscope_term *terms, int64_t count,
                          double *values, double *limits);
/* Writes the detail of a verdict in which single elements are wrong. */
void ggscope_tally_describe(struct ggscope_reference_verdict *verdict);

/* A quick look at a piece, or with a NULL `at` at the whole tensor. False only if it has no NaN, infinity or poison. */
bool ggscope_may_have_blanks(struct ggscope_tensor *tensor, const int64_t *at, int64_t count);
/* Counts the NaN and poison of a piece without knowing its true values. */
void ggscope_tally_blanks(struct ggscope_reference_tally *tally, const int64_t *at, int64_t count);

#endif
