/* Covering a large product by checksums. The op's own definition is run on random sums of its filters, and compared
 * with the same sums of the result. That only says where to look: what is called wrong has been compared by itself. */
#include "reference/projection.h"
#include "reference/review.h"

#include "base/array.h"
#include "base/hash.h"

#include <stdlib.h>

/* A mistaken suspicion costs only time, so it takes less than proof. */
#define SUSPICION_SIGMAS 4
/* A checksum is also suspect if it is this many times further off than the others are. */
#define STANDING_OUT 8
/* Outputs that are compared one by one to test the scale and the error energy. */
#define SAMPLED_OUTPUTS 4096
#define MOST_CELLS (SAMPLED_OUTPUTS / GGSCOPE_CHECKSUM_WIDTH)
/* Where filters do not lie along the rows, neighbouring checksums are looked into together. */
#define CELL_WIDTH 16

/* The job on the projected tensors, and what it found. */
struct screening {
    struct ggscope_job job;
    float *weights;
    float *result;
    struct ggscope_suspects suspects;
    struct ggscope_deviation deviation;
    double squares; /* of all checksums' errors, as shares of their limits */
    double count;
};

static bool is_kept(const struct ggscope_reference_options *options, uint64_t constant_key)
{
    return options->checksums && constant_key;
}

static int64_t elements_below(const struct ggscope_tensor *tensor, int axis)
{
    int64_t elements = 1;
    for (int i = 0; i < axis; i++)
        elements *= tensor->ne[i];
    return elements;
}

bool ggscope_checksum_suits(const struct ggscope_job *job, const struct ggscope_reference_options *options,
                            uint64_t constant_key)
{
    const struct ggscope_filters *filters = &job->filters;
    double cost = ggscope_job_total_cost(job);
    if (filters->count < 4 || !options->checksum_above || cost <= (double)options->checksum_above || job->terms == 0 ||
        job->dst.type.encoding > GGSCOPE_BF16 || job->src[0].ne[filters->weights_axis] % filters->count != 0 ||
        job->dst.ne[filters->result_axis] % filters->count != 0)
        return false;
    double left = cost * (double)ggscope_projection_groups(filters->count) / (double)filters->count;
    if (options->sample_above && left > (double)options->sample_above)
        return false;
    /* Projecting costs a pass over the weights, as much as a few columns of the product. */
    double outputs = (double)ggscope_tensor_elements(&job->dst);
    return is_kept(options, constant_key) ||
           (outputs > 2 * SAMPLED_OUTPUTS &&
            outputs * (double)job->terms >= 4 * (double)ggscope_tensor_elements(&job->src[0]));
}

static void shrink_to_sums(struct ggscope_tensor *tensor, int axis, int64_t count, enum ggscope_encoding encoding,
                           const void *data)
{
    tensor->type = (struct ggscope_type){ .encoding = encoding, .block = 1, .size = encoding == GGSCOPE_F16 ? 2 : 4 };
    tensor->ne[axis] = tensor->ne[axis] / count * ggscope_projection_groups(count);
    tensor->data = (char *)data;
    ggscope_tensor_pack(tensor);
}

static bool project(struct ggscope_review *review, struct screening *screening)
{
    struct ggscope_job *job = review->job;
    const struct ggscope_filters filters = job->filters;
    struct ggscope_tensor *weights = &job->src[0];
    struct ggscope_projection projection = { elements_below(weights, filters.weights_axis + 1) / filters.count,
                                             filters.count, .seed = review->options->seed,
                                             .thread_count = review->options->thread_count };
    projection.outer = ggscope_tensor_elements(weights) / (projection.inner * filters.count);
    bool keeps = is_kept(review->options, review->constant_key);
    const void *sums = keeps ? ggscope_project_constant(review->options->checksums, review->constant_key,
                                                        &job->node->src[0], weights, &projection)
                             : (screening->weights = ggscope_project(weights, &projection));

    projection.inner = elements_below(&job->dst, filters.result_axis);
    projection.outer = ggscope_tensor_elements(&job->dst) / (projection.inner * filters.count);
    if (!sums || !(screening->result = ggscope_project(&job->dst, &projection)))
        return false;

    struct ggscope_job *small = &screening->job;
    *small = *job;
    shrink_to_sums(&small->src[0], filters.weights_axis, filters.count, keeps ? GGSCOPE_F16 : GGSCOPE_F32, sums);
    shrink_to_sums(&small->dst, filters.result_axis, filters.count, GGSCOPE_F32, screening->result);
    if (filters.count_param)
        small->integer[filters.count_param] = ggscope_projection_groups(filters.count);
    small->op->plan(small);
    /* The device worked with the real types. */
    small->rounding = job->rounding;
    small->is_thorough = false;
    return true;
}

static enum ggscope_status screen(struct ggscope_review *review, struct screening *screening, struct ggscope_error *err)
{
    if (!project(review, screening))
        return ggscope_fail_memory(err);
    struct ggscope_reference_verdict unused;
    struct ggscope_review small = { review->reference, review->options, .job = &screening->job };
    ggscope_tally_start(&small.tally, &small.job->dst, review->tally.tolerance, review->tally.statistics.is_seeded,
                        &unused);
    small.tally.suspects = &screening->suspects;
    small.tally.statistics.sigmas = SUSPICION_SIGMAS;
    enum ggscope_status status = ggscope_job_start(small.job, review->reference, &small.terms, err);
    if (status != GGSCOPE_OK)
        return status;
    ggscope_review_all(&small);
    ggscope_statistics_finish(&small.tally.statistics);
    screening->deviation = small.tally.statistics.deviation;
    screening->squares = small.tally.statistics.whole.error_error;
    screening->count = small.tally.statistics.whole.count;
    review->job->peak = small.job->peak;
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        review->job->src[i].read_outside |= small.job->src[i].read_outside;
    return GGSCOPE_OK;
}

/* A cell is a checksum, or a few neighbours in a row. Cells are numbered in logical order. */
struct cells {
    int64_t width;
    int64_t per_row;
    int64_t list[MOST_CELLS + GGSCOPE_MOST_SUSPECTS];
    size_t count;
    size_t sampled; /* the first so many were chosen whatever their errors */
};

static int64_t cell_at(const struct cells *cells, const struct ggscope_tensor *sums, const int64_t *at)
{
    return ggscope_tensor_place(sums, at) / sums->ne[0] * cells->per_row + at[0] / cells->width;
}

/* The first, the last, and one from each equal share of the rest. */
static void sample_cells(struct cells *cells, int64_t first, int64_t count, uint64_t seed)
{
    int64_t wanted = ggscope_min(MOST_CELLS / cells->width, count);
    for (int64_t i = 0; i < wanted; i++) {
        int64_t start = count * i / wanted;
        int64_t size = count * (i + 1) / wanted - start;
        int64_t chosen = i == 0 ? 0 : i == wanted - 1 ? size - 1 : (int64_t)(ggscope_random(&seed) % (uint64_t)size);
        cells->list[cells->count++] = first + start + chosen;
    }
    cells->sampled = cells->count;
}

static bool is_suspect(const struct screening *screening, double share)
{
    double others =
        sqrt(ggscope_larger(screening->squares - share * share, 0) / ggscope_larger(screening->count - 1, 1));
    double sigmas = share * GGSCOPE_NOISE_SIGMAS;
    return sigmas > SUSPICION_SIGMAS || (sigmas > 1 && share > STANDING_OUT * others);
}

static void choose_cells(const struct ggscope_review *review, const struct screening *screening, struct cells *cells)
{
    const struct ggscope_tensor *sums = &screening->job.dst;
    cells->width = review->job->filters.result_axis == 0 ? 1 : CELL_WIDTH;
    cells->per_row = (sums->ne[0] + cells->width - 1) / cells->width;
    const struct ggscope_deviation *deviation = &screening->deviation;
    if (deviation->symptom && deviation->is_row)
        sample_cells(cells, cell_at(cells, sums, deviation->row), cells->per_row, review->options->seed);
    else if (deviation->symptom || !is_kept(review->options, review->constant_key))
        sample_cells(cells, 0, cells->per_row * ggscope_tensor_rows(sums), review->options->seed);

    for (size_t i = 0; i < screening->suspects.count; i++) {
        int64_t cell = cell_at(cells, sums, screening->suspects.list[i].at);
        size_t place = 0;
        while (place < cells->count && cells->list[place] != cell)
            place++;
        if (place == cells->count && is_suspect(screening, screening->suspects.list[i].share))
            cells->list[cells->count++] = cell;
    }
}

/* The first output behind a cell, and the number of filters in it. */
static struct ggscope_piece locate_cell(const struct ggscope_filters *filters, const struct ggscope_tensor *sums,
                                        const struct cells *cells, int64_t cell)
{
    struct ggscope_piece piece;
    ggscope_tensor_locate(sums, cell / cells->per_row * sums->ne[0] + cell % cells->per_row * cells->width, piece.at);
    int64_t groups = ggscope_projection_groups(filters->count);
    int64_t *index = &piece.at[filters->result_axis];
    int64_t first = *index % groups * GGSCOPE_CHECKSUM_WIDTH;
    piece.count = ggscope_min(filters->count - first, GGSCOPE_CHECKSUM_WIDTH);
    *index = *index / groups * filters->count + first;
    return piece;
}

static void compare_run_of_cells(struct ggscope_review *review, const struct ggscope_tensor *sums,
                                 const struct cells *cells, size_t first, size_t end)
{
    const struct ggscope_filters *filters = &review->job->filters;
    struct ggscope_piece pieces[GGSCOPE_COUNT(cells->list)];
    for (size_t i = first; i < end; i++) {
        struct ggscope_piece piece = pieces[i] = locate_cell(filters, sums, cells, cells->list[i]);
        for (int64_t j = 0; filters->result_axis != 0 && j < piece.count; j++, piece.at[filters->result_axis]++)
            ggscope_review_piece(review, piece.at, cells->width);
    }
    if (filters->result_axis == 0)
        ggscope_review_pieces(review, pieces + first, end - first, GGSCOPE_CHECKSUM_WIDTH);
}

static enum ggscope_status compare_cells(struct ggscope_review *review, const struct screening *screening,
                                         struct ggscope_error *err)
{
    struct cells cells = { 0 };
    choose_cells(review, screening, &cells);
    if (cells.count == 0)
        return GGSCOPE_OK;
    struct ggscope_job *job = review->job;
    const struct ggscope_rounding rounding = job->rounding;
    job->is_sampled = true;
    job->op->plan(job);
    job->rounding = rounding;
    enum ggscope_status status = ggscope_job_start(job, review->reference, &review->terms, err);
    if (status != GGSCOPE_OK)
        return status;
    if (screening->suspects.count > 0 && isinf(screening->suspects.list[0].share))
        ggscope_review_blanks(review);
    compare_run_of_cells(review, &screening->job.dst, &cells, 0, cells.sampled);
    /* Those that were picked for their errors would bias the statistics. */
    review->tally.weighs = false;
    compare_run_of_cells(review, &screening->job.dst, &cells, cells.sampled, cells.count);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_checksum_review(struct ggscope_review *review, struct ggscope_error *err)
{
    struct screening screening;
    screening.weights = screening.result = NULL;
    screening.suspects.count = 0;
    enum ggscope_status status = screen(review, &screening, err);
    if (status == GGSCOPE_OK)
        status = compare_cells(review, &screening, err);
    struct ggscope_reference_verdict *verdict = review->tally.verdict;
    /* A checksum that is not finite vouches for nothing. */
    if (status == GGSCOPE_OK && !review->tally.undefined && !review->tally.too_large)
        verdict->checksummed = verdict->total - verdict->checked;
    if (status == GGSCOPE_OK && verdict->checked == 0 && screening.suspects.count > 0)
        verdict->error = ggscope_smaller(screening.suspects.list[0].share, 1) * verdict->tolerance;
    free(screening.weights);
    free(screening.result);
    return status;
}
