/* Matrix products. */
#include "node/layout.h"
#include "reference/grid.h"

#include <string.h>

/* Rows of weights are kept as floats, up to this many values, if later columns meet them again. */
#define KEPT_WEIGHTS (16 << 20)
#define ROW_BATCH 8
/* The running sum is noted at the ends of a few segments, since its size decides what rounding it to f16 costs. */
#define MOST_SEGMENTS 8
#define SHORTEST_SEGMENT 256
/* A kernel for one column, or at f32 precision, splits its sum at least so many ways if it keeps it in f16 at all. */
#define LEAST_LANES 16
/* Smaller factors count for nothing, and their squares would be subnormal and slow. */
#define LEAST_FACTOR 1e-18F
#define FEWEST_OUTPUTS 16
#define FEW_OUTPUTS 64
#define MANY_OUTPUTS 1024
#define FEW_TERMS 8

/* The scratch: which row of the second source is in the cache, and then which row of weights is in each slot. A tag is
 * the row's place plus one. */
enum {
    COLUMN_TAG,
    ROW_TAGS
};

/* The cache, in rows as long as the sum. */
enum {
    FACTORS,
    VARIANCES,
    CONVERTED,
    KEPT_ROWS = CONVERTED + GGSCOPE_CONVERSIONS
};

static float *cached(const struct ggscope_job *job, int64_t row)
{
    return job->cache + row * job->terms;
}

static bool has_experts(const struct ggscope_job *job)
{
    return job->node->src[2].type[0];
}

static bool plan_product(struct ggscope_job *job)
{
    const struct ggscope_tensor *weights = &job->src[0];
    job->terms = weights->ne[0];
    job->rounding = ggscope_rounding_for(&weights->type, &job->src[1].type);
    job->filters = (struct ggscope_filters){ job->dst.ne[0], .weights_axis = 1, .result_axis = 0 };

    int64_t rows = has_experts(job) ? ggscope_tensor_rows(weights) : weights->ne[1];
    int64_t uses =
        job->is_sampled ? 1 : ggscope_tensor_elements(&job->dst) / ggscope_max(ggscope_tensor_rows(weights), 1);
    int64_t slots = ggscope_max(uses > 1 ? ggscope_min(rows, KEPT_WEIGHTS / (job->terms + 1)) : 0, ROW_BATCH);
    job->cost = job->terms / (uses > 2 && slots >= rows ? 6 : 2) + 10;
    job->scratch_size = ROW_TAGS + slots;
    job->cache_size = (KEPT_ROWS + slots) * job->terms;
    return true;
}

static int64_t segment_length(const struct ggscope_job *job)
{
    int64_t segments = ggscope_min(ggscope_max(job->terms / SHORTEST_SEGMENT, 1), MOST_SEGMENTS);
    return ggscope_min((job->terms + 16 * segments - 1) / (16 * segments) * 16, job->terms);
}

static double lanes_of(const struct ggscope_job *job)
{
    bool is_split = has_experts(job) ? job->dst.ne[2] == 1 : job->dst.ne[1] == 1 || job->integer[0] == GGSCOPE_PREC_F32;
    return job->rounding.is_exact ? INFINITY : is_split ? LEAST_LANES : 1;
}

/* What each squared running sum at either end of a segment, and each squared term, adds to the variance. */
static double summing_variance(const struct ggscope_job *job)
{
    return GGSCOPE_F16_NOISE * GGSCOPE_F16_NOISE * (double)segment_length(job) / 2 / lanes_of(job);
}

/* A small result has too few errors to show how precise the device is. Its seeded factors were made to survive
 * conversion, so that is allowed no noise. */
static struct ggscope_rounding rounding_of_column(const struct ggscope_job *job, const float *factors)
{
    struct ggscope_rounding rounding = job->rounding;
    int64_t outputs = ggscope_layout_elements(&job->node->dst);
    rounding.trusts_steps = job->is_seeded && outputs < FEWEST_OUTPUTS;
    if (job->is_seeded && outputs < MANY_OUTPUTS && job->src[0].type.encoding == GGSCOPE_BF16)
        rounding.is_bf16 = !ggscope_noise_fits_bf16(factors, job->terms);
    return rounding;
}

GGSCOPE_VECTORISED static void read_column(struct ggscope_job *job, const int64_t *column)
{
    double tag = (double)ggscope_tensor_place(&job->src[1], column) + 1;
    if (job->scratch[COLUMN_TAG] == tag)
        return;
    job->scratch[COLUMN_TAG] = tag;
    const int64_t length = job->terms;
    float *factors = cached(job, FACTORS);
    ggscope_tensor_floats(&job->src[1], column, length, factors);
    for (int64_t i = 0; i < length; i++)
        factors[i] = fabsf(factors[i]) < LEAST_FACTOR ? 0 : factors[i];
    struct ggscope_factor_noise noise = ggscope_noise_of_factors(
        rounding_of_column(job, factors), summing_variance(job), factors, length, cached(job, VARIANCES));
    job->row_noise = noise.row;
    job->peak = ggscope_larger(noise.peak, job->peak);
    for (int way = 0; job->is_thorough && way < GGSCOPE_CONVERSIONS; way++)
        ggscope_noise_convert(job->rounding, way, factors, length, cached(job, CONVERTED + way));
}

/* Sets where in the cache each of `count` rows of weights now is. */
static void read_weights(struct ggscope_job *job, const int64_t *first, int64_t count, int32_t *places)
{
    struct ggscope_tensor *weights = &job->src[0];
    int64_t slots = job->scratch_size - ROW_TAGS;
    int64_t number = first[1] + weights->ne[1] * (first[2] + weights->ne[2] * first[3]);
    int64_t slot = (int64_t)((uint64_t)number % (uint64_t)slots);
    for (int64_t i = 0; i < count; i++, slot = slot + 1 < slots ? slot + 1 : 0) {
        double tag = (double)(number + i + 1);
        if (job->scratch[ROW_TAGS + slot] != tag || tag <= 0)
            ggscope_tensor_floats(weights, GGSCOPE_INDEX(0, first[1] + i, first[2], first[3]), job->terms,
                                  cached(job, KEPT_ROWS + slot));
        job->scratch[ROW_TAGS + slot] = tag;
        places[i] = (int32_t)(KEPT_ROWS + slot);
    }
}

static void sum_rows(struct ggscope_job *job, const int32_t *places, int64_t count, int64_t segment, double per_square,
                     struct ggscope_term *out)
{
    double totals[ROW_BATCH] = { 0 };
    double variances[ROW_BATCH] = { 0 };
    double peak = job->peak;
    for (int64_t first = 0; first < job->terms; first += segment) {
        struct ggscope_noisy_sum sums[ROW_BATCH];
        ggscope_noisy_dots(job->cache + first, job->terms, places, count, cached(job, FACTORS) + first,
                           cached(job, VARIANCES) + first, ggscope_min(segment, job->terms - first), sums);
        for (int64_t i = 0; i < count; i++) {
            double total = totals[i] + sums[i].value;
            variances[i] += sums[i].variance + per_square * (totals[i] * totals[i] + total * total);
            totals[i] = total;
            peak = ggscope_larger(fabs(total), peak);
        }
    }
    job->peak = peak;
    for (int64_t i = 0; i < count; i++)
        out[i] = (struct ggscope_term){ totals[i], sqrt(variances[i]) };
}

/* On real inputs, errors are not always like noise. This follows each way of converting the factors exactly, and the
 * drift of a sum in f16. */
static struct ggscope_term look_closer(struct ggscope_job *job, const int64_t *at, const float *weights,
                                       struct ggscope_term term)
{
    double low = term.value;
    double high = term.value;
    for (int way = 0; way < GGSCOPE_CONVERSIONS; way++) {
        double value = ggscope_dot_floats(weights, cached(job, CONVERTED + way), job->terms);
        low = fmin(low, value);
        high = fmax(high, value);
    }
    struct ggscope_drift drift = { .unit = 0x1p-10 / lanes_of(job) };
    for (int64_t i = 0; i < job->terms; i++)
        ggscope_drift_add(&drift, (double)weights[i] * cached(job, FACTORS)[i]);
    return ggscope_nearest_correct(job, at, term, low - fabs(drift.lost), high + fabs(drift.lost));
}

/* Where in the sources the result's row at `at` comes from. */
struct origin {
    int64_t weights[4];
    int64_t column[4];
};

static void multiply(struct ggscope_job *job, struct origin origin, const int64_t *at, int64_t count,
                     struct ggscope_term *out)
{
    read_column(job, origin.column);
    int64_t segment = segment_length(job);
    double per_square = summing_variance(job);
    for (int64_t done = 0; done < count; done += ROW_BATCH) {
        int32_t places[ROW_BATCH];
        int64_t taken = ggscope_min(count - done, ROW_BATCH);
        origin.weights[1] = at[0] + done;
        read_weights(job, origin.weights, taken, places);
        sum_rows(job, places, taken, segment, per_square, out + done);
        for (int64_t i = done; job->is_thorough && i < done + taken; i++)
            out[i] =
                look_closer(job, GGSCOPE_INDEX(at[0] + i, at[1], at[2], at[3]), cached(job, places[i - done]), out[i]);
    }
}

static int64_t shared_matrix(const struct ggscope_job *job, const int64_t *at, int axis)
{
    return ggscope_shared_index(at[axis], job->dst.ne[axis], job->src[0].ne[axis]);
}

static struct origin origin_of(struct ggscope_job *job, const int64_t *at)
{
    if (has_experts(job))
        return (struct origin){ { 0, 0, (int64_t)GGSCOPE_AT(&job->src[2], at[1], at[2]) },
                                { 0, at[1] % job->src[1].ne[1], at[2] } };
    return (struct origin){ { 0, 0, shared_matrix(job, at, 2), shared_matrix(job, at, 3) },
                            { 0, at[1], at[2], at[3] } };
}

/* An expert of -1 gives zeros. */
static void mul_mat(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    struct origin origin = origin_of(job, at);
    if (origin.weights[2] == -1)
        memset(out, 0, (size_t)count * sizeof *out);
    else
        multiply(job, origin, at, count, out);
}

static bool plan_outer(struct ggscope_job *job)
{
    job->terms = job->src[0].ne[1];
    job->filters = (struct ggscope_filters){ job->dst.ne[0], .weights_axis = 0, .result_axis = 0 };
    job->cost = 2 * job->terms + 6;
    return true;
}

GGSCOPE_VECTORISED static void out_prod(struct ggscope_job *job, const int64_t *at, int64_t count,
                                        struct ggscope_term *out)
{
    struct ggscope_sum sums[GGSCOPE_SPAN];
    memset(sums, 0, (size_t)count * sizeof *sums);
    int64_t from[4] = { at[0], 0, shared_matrix(job, at, 2), shared_matrix(job, at, 3) };
    for (; from[1] < job->terms; from[1]++) {
        double values[GGSCOPE_SPAN];
        ggscope_tensor_line(&job->src[0], from, 0, count, values);
        double factor = GGSCOPE_AT(&job->src[1], at[1], from[1], at[2], at[3]);
        for (int64_t i = 0; i < count; i++)
            ggscope_sum_add(&sums[i], values[i] * factor);
    }
    for (int64_t i = 0; i < count; i++)
        out[i] = ggscope_sum_times(&sums[i], 1);
}

static float move_from_zero(float value)
{
    return (value + copysignf(1, value)) / 2;
}

/* A few short sums might all be so near zero that f16 could flush them. */
static void arrange_factors(struct ggscope_draw *draw)
{
    if (draw->tensor->ne[0] < FEW_TERMS && ggscope_layout_elements(&draw->node->dst) < FEW_OUTPUTS)
        ggscope_draw_change_all(draw, move_from_zero);
}

/* With this hint a backend may ignore the weights and do a fast transform. */
static void arrange_weights(struct ggscope_draw *draw)
{
    if (ggscope_node_integer(draw->node, "hint") != 1) {
        arrange_factors(draw);
        return;
    }
    double size = 1 / sqrt((double)draw->tensor->ne[0]);
    int64_t row[4] = { 0 };
    do {
        for (int64_t i = 0; i < draw->tensor->ne[0]; i++)
            ggscope_draw_set(draw, i, row, __builtin_parityll((uint64_t)(i & row[1])) ? -size : size);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

static int64_t weights_block(const struct ggscope_node *node)
{
    const struct ggscope_layout_block *block = ggscope_layout_block_find(node->src[0].type);
    return block ? block->elements : 1;
}

/* With few outputs, the noise of quantising the activations would hide a small fault, so they are made to have none. */
static enum ggscope_steps activation_steps(const struct ggscope_node *node)
{
    return weights_block(node) == 1                             ? GGSCOPE_NO_STEPS
           : ggscope_layout_elements(&node->dst) < MANY_OUTPUTS ? GGSCOPE_WHOLE_STEPS
                                                                : GGSCOPE_BALANCED_STEPS;
}

/* With quantised weights a long sum cannot be made exact, so its last block is made larger. A kernel that drops
 * it is then out of tolerance. With bf16 weights and few outputs, the activations are made to need no rounding. */
static void arrange_activations(struct ggscope_draw *draw)
{
    int64_t length = draw->tensor->ne[0];
    int64_t block = weights_block(draw->node);
    arrange_factors(draw);
    if (strcmp(draw->node->src[0].type, "bf16") == 0 && ggscope_layout_elements(&draw->node->dst) < MANY_OUTPUTS)
        ggscope_draw_change_all(draw, ggscope_noise_cut_to_bf16);
    if (length < 2048 || block == 1)
        return;
    int64_t row[4] = { 0 };
    do {
        ggscope_draw_amplify(draw, length - ggscope_max(block, 32), row, block > 32 ? 2 : 4);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

/* Gives the last activations the signs that make one output of their row large. */
static void align_column(struct ggscope_job *job, const struct origin *origin, int64_t first)
{
    const int64_t *w = origin->weights;
    const int64_t *x = origin->column;
    double sum = 0;
    for (int64_t i = 0; i < job->terms; i += GGSCOPE_SPAN) {
        double weights[GGSCOPE_SPAN];
        double factors[GGSCOPE_SPAN];
        int64_t count = ggscope_min(job->terms - i, GGSCOPE_SPAN);
        ggscope_tensor_line(&job->src[0], GGSCOPE_INDEX(i, w[1], w[2], w[3]), 0, count, weights);
        ggscope_tensor_line(&job->src[1], GGSCOPE_INDEX(i, x[1], x[2], x[3]), 0, count, factors);
        int64_t kept = ggscope_min(ggscope_max(first - i, 0), count);
        sum += ggscope_dot(weights, factors, kept);
        for (int64_t j = kept; j < count; j++)
            factors[j] = copysign(factors[j], sum < 0 ? -weights[j] : weights[j]);
        if (kept < count && !job->src[1].read_outside)
            ggscope_tensor_write(&job->src[1], GGSCOPE_INDEX(i, x[1], x[2], x[3]), count, factors);
    }
}

/* A wrong scale does not show in a sum that happens to cancel, and a result of a few elements may have no other. */
static void fit_product(struct ggscope_job *job)
{
    const struct ggscope_node *node = job->node;
    if (ggscope_tensor_elements(&job->dst) >= FEW_OUTPUTS || job->src[1].type.block > 1 ||
        node->src[0].storage == node->src[1].storage)
        return;
    /* On the grid, the sum must stay small enough to be exact. */
    int64_t aligned = job->rounding.block ? GGSCOPE_MAX_BLOCK : ggscope_grid_levels(job) ? 32 : 128;
    int64_t at[4] = { 0 };
    do {
        struct origin origin = origin_of(job, at);
        origin.weights[1] = (at[1] + at[2] + at[3]) % job->dst.ne[0];
        align_column(job, &origin, job->terms - aligned);
    } while (ggscope_tensor_next_row(&job->dst, at));
}

GGSCOPE_UNIT(src0_planes, src[0], 2)

static const ggscope_domains mul_mat_domains = { [0] = { -1, 1, .arrange = arrange_weights },
                                                 [1] = { -1, 1, .arrange = arrange_activations,
                                                         .steps = activation_steps } };
static const ggscope_domains mul_mat_id_domains = {
    [0] = { -1, 1, .arrange = arrange_factors },
    [1] = { -1, 1, .arrange = arrange_activations, .steps = activation_steps },
    [2] = { 0, 1, .unit = src0_planes, .arrange = ggscope_arrange_distinct }
};

const struct ggscope_definition ggscope_reference_matrix_product_ops[] = {
    { "MUL_MAT", GGSCOPE_TOLERANCE_MATRIX, mul_mat_domains, .integers = "prec", .plan = plan_product, .span = mul_mat,
      .fit_inputs = fit_product, .is_product = true, .takes_empty_source = true },
    { "MUL_MAT_ID", GGSCOPE_TOLERANCE_MATRIX, mul_mat_id_domains, .plan = plan_product, .span = mul_mat,
      .fit_inputs = fit_product, .is_product = true },
    { "OUT_PROD", GGSCOPE_TOLERANCE_PRODUCT, .plan = plan_outer, .span = out_prod, .is_product = true,
      .takes_empty_source = true },
    { 0 },
};
