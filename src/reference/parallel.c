/* Working out pieces of a deep matrix product in several threads. They are compared in order afterwards, so the verdict
 * is the one that a single thread gives. */
#include "reference/review.h"
#include "reference/threads.h"

#include <stdlib.h>

/* In rough nanoseconds. Less is not worth starting threads for. */
#define LEAST_COST 4e6
/* In floats. A job that keeps more reads its weights many times, and each thread would have to keep them. */
#define LARGEST_CACHE (1 << 20)

struct parallel_review {
    const struct ggscope_job *job;
    const struct ggscope_piece *pieces;
    int64_t width;
    struct ggscope_term *terms;       /* `width` for each piece */
    struct ggscope_row_noise *noises; /* one for each piece */
    struct {
        double peak;
        bool has_failed; /* for lack of memory, or by reading outside a source */
    } shares[GGSCOPE_MOST_SHARES];
};

bool ggscope_review_suits_threads(const struct ggscope_review *review, int64_t outputs)
{
    const struct ggscope_job *job = review->job;
    bool suits = review->options->thread_count > 1 && job->op->is_product && review->tally.tolerance.gives_noise &&
                 !job->is_thorough && job->cache_size <= LARGEST_CACHE &&
                 (double)job->cost * (double)outputs >= LEAST_COST;
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        suits &= !job->src[i].pages;
    return suits;
}

static void compute_share(void *context, int share, size_t first, size_t end)
{
    struct parallel_review *all = context;
    struct ggscope_job job = *all->job;
    job.scratch = calloc((size_t)job.scratch_size, sizeof *job.scratch);
    job.cache = malloc((size_t)job.cache_size * sizeof *job.cache);
    bool is_fine = job.scratch && job.cache;
    for (size_t i = first; is_fine && i < end; i++) {
        ggscope_job_piece(&job, all->pieces[i].at, all->pieces[i].count, all->terms + (int64_t)i * all->width);
        all->noises[i] = job.row_noise;
    }
    all->shares[share].peak = job.peak;
    all->shares[share].has_failed = !is_fine || ggscope_job_finish(&job, NULL) != GGSCOPE_OK;
    free(job.scratch);
    free(job.cache);
}

static bool review_in_threads(struct ggscope_review *review, const struct ggscope_piece *pieces, size_t count,
                              int64_t width)
{
    struct parallel_review all = { review->job, pieces, width,
                                   .terms = malloc(count * (size_t)width * sizeof *all.terms),
                                   .noises = malloc(count * sizeof *all.noises) };
    bool is_done = all.terms && all.noises;
    if (is_done)
        ggscope_share_work(review->options->thread_count, count, compute_share, &all);
    for (size_t i = 0; i < GGSCOPE_MOST_SHARES; i++) {
        is_done &= !all.shares[i].has_failed;
        review->job->peak = ggscope_larger(all.shares[i].peak, review->job->peak);
    }
    for (size_t i = 0; is_done && i < count; i++)
        ggscope_tally_piece(&review->tally, pieces[i].at, pieces[i].count, all.terms + (int64_t)i * width,
                            ggscope_row_noise_merge(all.noises[i], review->inherited));
    free(all.terms);
    free(all.noises);
    return is_done;
}

void ggscope_review_pieces(struct ggscope_review *review, const struct ggscope_piece *pieces, size_t count,
                           int64_t width)
{
    if (count > 1 && ggscope_review_suits_threads(review, (int64_t)count * width) &&
        review_in_threads(review, pieces, count, width))
        return;
    for (size_t i = 0; i < count; i++)
        ggscope_review_piece(review, pieces[i].at, pieces[i].count);
}
