/* Judging one node's stored result, by whichever of three ways suits its cost. */
#ifndef GGSCOPE_REFERENCE_REVIEW_H
#define GGSCOPE_REFERENCE_REVIEW_H

#include "reference/job.h"
#include "reference/tally.h"

struct ggscope_review {
    struct ggscope_reference *reference;
    const struct ggscope_reference_options *options;
    struct ggscope_job *job; /* bound, with the result as its `dst` */
    struct ggscope_reference_tally tally;
    struct ggscope_row_noise inherited; /* from steps that were not stored */
    uint64_t constant_key;              /* of the first source */
    struct ggscope_term *terms;
};

/* Compares the result, and finishes the tally, which the caller has started. */
enum ggscope_status ggscope_review_run(struct ggscope_review *review, struct ggscope_error *err);

/* For a started job: up to `width` elements of a row, or every element. */
void ggscope_review_piece(struct ggscope_review *review, const int64_t *at, int64_t width);
void ggscope_review_all(struct ggscope_review *review);

struct ggscope_piece {
    int64_t at[4];
    int64_t count;
};

/* Pieces of up to `width` elements that lie within their rows, in threads if that suits the job. */
void ggscope_review_pieces(struct ggscope_review *review, const struct ggscope_piece *pieces, size_t count,
                           int64_t width);
bool ggscope_review_suits_threads(const struct ggscope_review *review, int64_t outputs);

/* Counts NaN and poison over the whole output, where no other pass does. */
void ggscope_review_blanks(struct ggscope_review *review);

/* Whether checksums would save work on this planned job, and the options allow them. */
bool ggscope_checksum_suits(const struct ggscope_job *job, const struct ggscope_reference_options *options,
                            uint64_t constant_key);
enum ggscope_status ggscope_checksum_review(struct ggscope_review *review, struct ggscope_error *err);

/* Says that there is no reference, and why. */
void ggscope_verdict_none(struct ggscope_reference_verdict *verdict, const char *reason);

static inline double ggscope_job_total_cost(const struct ggscope_job *job)
{
    return (double)job->cost * (double)ggscope_tensor_elements(&job->dst);
}

static inline struct ggscope_row_noise ggscope_row_noise_merge(struct ggscope_row_noise a, struct ggscope_row_noise b)
{
    bool is_a_freer = a.freedom == 0 || (b.freedom > 0 && b.freedom < a.freedom);
    return (struct ggscope_row_noise){ ggscope_larger(a.scale, b.scale), is_a_freer ? b.freedom : a.freedom };
}

#endif
