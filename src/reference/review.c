#include "reference/review.h"

#include "base/hash.h"

#include <stdio.h>

/* Checked however small the budget. */
#define LEAST_PIECES 10
/* A sampled piece costs about this much, so that costly outputs are taken from many places. */
#define PIECE_COST 4096
/* What any piece costs besides its elements. */
#define PIECE_OVERHEAD 60
#define BLANK_PIECE 64
#define PIECE_BATCH 64

void ggscope_verdict_none(struct ggscope_reference_verdict *verdict, const char *reason)
{
    *verdict = (struct ggscope_reference_verdict){ .judgement = GGSCOPE_JUDGED_NO_REFERENCE };
    snprintf(verdict->detail, sizeof verdict->detail, "%.*s", (int)sizeof verdict->detail - 1, reason);
}

void ggscope_review_piece(struct ggscope_review *review, const int64_t *at, int64_t width)
{
    struct ggscope_job *job = review->job;
    /* A second look only decides whether the first one stands. */
    if (job->is_thorough && ggscope_tally_has_failed(&review->tally))
        return;
    int64_t count = ggscope_min(width, job->dst.ne[0] - at[0]);
    const struct ggscope_term *terms = ggscope_job_piece(job, at, count, review->terms);
    ggscope_tally_piece(&review->tally, at, count, terms, ggscope_row_noise_merge(job->row_noise, review->inherited));
}

void ggscope_review_all(struct ggscope_review *review)
{
    const struct ggscope_job *job = review->job;
    struct ggscope_piece pieces[PIECE_BATCH];
    size_t count = 0,
           batch = ggscope_review_suits_threads(review, ggscope_tensor_elements(&job->dst)) ? PIECE_BATCH : 1;
    int64_t width = ggscope_job_width(job);
    int64_t at[4] = { 0 };
    do {
        for (at[0] = 0; at[0] < job->dst.ne[0]; at[0] += width) {
            pieces[count++] =
                (struct ggscope_piece){ { at[0], at[1], at[2], at[3] }, ggscope_min(width, job->dst.ne[0] - at[0]) };
            if (count < batch)
                continue;
            ggscope_review_pieces(review, pieces, count, width);
            count = 0;
        }
    } while (ggscope_job_next_row(job, at));
    ggscope_review_pieces(review, pieces, count, width);
}

/* Some ops give infinities or -1 by right, so a suspect piece is computed until one has proved wrong. */
static void find_blanks(struct ggscope_review *review, int64_t width)
{
    struct ggscope_tensor *output = &review->job->dst;
    int64_t at[4] = { 0 };
    do {
        for (at[0] = 0; at[0] < output->ne[0]; at[0] += width) {
            int64_t count = ggscope_min(width, output->ne[0] - at[0]);
            if (!ggscope_may_have_blanks(output, at, count))
                continue;
            /* Where NaN is inherited it is everywhere, and a few pieces tell that. */
            if (ggscope_tally_has_failed(&review->tally))
                ggscope_tally_blanks(&review->tally, at, count);
            else if (review->tally.undefined < LEAST_PIECES * GGSCOPE_SPAN)
                ggscope_review_piece(review, at, width);
        }
    } while (ggscope_job_next_row(review->job, at));
}

void ggscope_review_blanks(struct ggscope_review *review)
{
    struct ggscope_job *job = review->job;
    review->tally.counts_values = false;
    if (ggscope_may_have_blanks(&job->dst, NULL, 0))
        find_blanks(review,
                    ggscope_job_splits_rows(job) ? ggscope_max(job->dst.type.block, BLANK_PIECE) : job->dst.ne[0]);
    review->tally.counts_values = true;
    review->tally.counts_blanks = false;
}

/* A piece in [first, end). Faults gather at edges, so half of the picks move to an end of their row or plane. */
static int64_t pick_piece(int64_t first, int64_t end, const int64_t *strides, uint64_t *random)
{
    int64_t piece = first + (int64_t)(ggscope_random(random) % (uint64_t)(end - first));
    uint64_t choice = ggscope_random(random);
    for (int axis = 0; axis < 2; axis++, choice >>= 3) {
        int64_t within = piece % strides[axis + 1] / strides[axis];
        int64_t last = strides[axis + 1] / strides[axis] - 1;
        int64_t wanted = (choice & 7) == 0 ? 0 : (choice & 7) == 1 ? last : within;
        int64_t moved = piece + (wanted - within) * strides[axis];
        if (moved >= first && moved < end)
            piece = moved;
    }
    return piece;
}

/* Takes the first piece, the last, and one from each of `samples` equal shares of the rest. */
static void check_sample(struct ggscope_review *review, int64_t width, int64_t per_row, int64_t samples, uint64_t seed)
{
    struct ggscope_tensor *output = &review->job->dst;
    const int64_t strides[3] = { 1, per_row, per_row * output->ne[1] };
    int64_t inner = per_row * ggscope_tensor_rows(output) - 2;
    int64_t first = 1;
    for (int64_t i = -1; i <= samples; i++) {
        int64_t piece = i < 0 ? 0 : inner + 1;
        if (ggscope_within(i, samples)) {
            int64_t end = first + (inner + 1 - first) / (samples - i);
            piece = pick_piece(first, end, strides, &seed);
            first = end;
        }
        int64_t at[4];
        ggscope_tensor_locate(output, piece / per_row * output->ne[0] + piece % per_row * width, at);
        ggscope_review_piece(review, at, width);
    }
}

static void check_within(struct ggscope_review *review, uint64_t budget)
{
    struct ggscope_job *job = review->job;
    int64_t width = ggscope_job_width(job);
    while (ggscope_job_splits_rows(job) && width > ggscope_max(job->dst.type.block, 4) &&
           width * job->cost > PIECE_COST)
        width /= 2;
    int64_t per_row = (job->dst.ne[0] + width - 1) / width;
    int64_t piece_cost = (job->dst.ne[0] + per_row - 1) / per_row * job->cost + PIECE_OVERHEAD;
    uint64_t affordable = budget / (uint64_t)piece_cost;
    if (affordable < LEAST_PIECES)
        affordable = LEAST_PIECES;

    if (budget == 0 || job->op->whole || ggscope_job_total_cost(job) <= (double)budget ||
        affordable >= (uint64_t)(per_row * ggscope_tensor_rows(&job->dst))) {
        ggscope_review_all(review);
        return;
    }
    ggscope_review_blanks(review);
    check_sample(review, width, per_row, (int64_t)affordable - 2, review->options->seed);
}

enum ggscope_status ggscope_review_run(struct ggscope_review *review, struct ggscope_error *err)
{
    struct ggscope_job *job = review->job;
    enum ggscope_status status = GGSCOPE_OK;
    if (review->tally.verdict->total > 0) {
        if (job->dst.pages)
            ggscope_pages_need(job->dst.pages, job->dst.data, ggscope_tensor_span(&job->dst));
        if (!review->tally.carried && ggscope_checksum_suits(job, review->options, review->constant_key))
            status = ggscope_checksum_review(review, err);
        else if ((status = ggscope_job_start(job, review->reference, &review->terms, err)) == GGSCOPE_OK)
            check_within(review, review->options->sample_above);
    }
    ggscope_tally_finish(&review->tally);
    struct ggscope_error why;
    if (ggscope_job_finish(job, &why) != GGSCOPE_OK)
        ggscope_verdict_none(review->tally.verdict, why.message);
    return status;
}
