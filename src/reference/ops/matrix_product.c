/* Matrix products. */
#include "node/layout.h"
#include "reference/op.h"

#include <string.h>

/* Rows of weights are kept as doubles, up to this many values, since every column meets them again. */
#define KEPT_WEIGHTS 32768

/* A kept row is followed by these. */
enum {
    ROW_TAG, /* its number among all rows, plus one */
    ROW_SQUARES,
    ROW_EXTRAS
};

static int64_t kept_rows(const struct ggscope_job *job)
{
    return ggscope_max(ggscope_min(job->src[0].ne[1], KEPT_WEIGHTS / (job->terms + ROW_EXTRAS)), 1);
}

static bool plan_product(struct ggscope_job *job)
{
    job->terms = job->src[0].ne[0];
    bool keeps_all = kept_rows(job) == job->src[0].ne[1] && job->dst.ne[1] > 2;
    job->cost = (keeps_all ? job->terms / 2 : 2 * job->terms) + 10;
    job->scratch_size = job->terms + kept_rows(job) * (job->terms + ROW_EXTRAS);
    return true;
}

/* The products of `count` rows of weights from `first` on with one row of the second source. */
static void multiply(struct ggscope_job *job, const int64_t *first, const int64_t *column, int64_t count,
                     struct ggscope_term *out)
{
    struct ggscope_tensor *weights = &job->src[0];
    int64_t length = job->terms;
    double *vector = job->scratch;
    ggscope_tensor_line(&job->src[1], column, 0, length, vector);
    double squares = ggscope_dot(vector, vector, length);

    int64_t slots = kept_rows(job);
    int64_t slot = first[1] % slots;
    int64_t number = first[1] + weights->ne[1] * (first[2] + weights->ne[2] * first[3]);
    for (int64_t i = 0; i < count; i++, slot = slot + 1 < slots ? slot + 1 : 0) {
        double *row = vector + length + slot * (length + ROW_EXTRAS);
        double *extras = row + length;
        double tag = (double)(number + i + 1);
        if (extras[ROW_TAG] != tag || tag <= 0) {
            ggscope_tensor_line(weights, GGSCOPE_INDEX(0, first[1] + i, first[2], first[3]), 0, length, row);
            extras[ROW_TAG] = tag;
            extras[ROW_SQUARES] = ggscope_dot(row, row, length);
        }
        out[i] = ggscope_product_term(ggscope_dot(row, vector, length), extras[ROW_SQUARES], squares, length);
    }
}

static int64_t shared_matrix(const struct ggscope_job *job, const int64_t *at, int axis)
{
    return ggscope_shared_index(at[axis], job->dst.ne[axis], job->src[0].ne[axis]);
}

static void mul_mat(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    multiply(job, GGSCOPE_INDEX(0, at[0], shared_matrix(job, at, 2), shared_matrix(job, at, 3)),
             GGSCOPE_INDEX(0, at[1], at[2], at[3]), count, out);
}

static bool plan_experts(struct ggscope_job *job)
{
    plan_product(job);
    job->cost = 2 * job->terms + 10;
    return true;
}

/* An id of -1 gives zeros. */
static void mul_mat_id(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    int64_t expert = (int64_t)GGSCOPE_AT(&job->src[2], at[1], at[2]);
    if (expert == -1)
        memset(out, 0, (size_t)count * sizeof *out);
    else
        multiply(job, GGSCOPE_INDEX(0, at[0], expert), GGSCOPE_INDEX(0, at[1] % job->src[1].ne[1], at[2]), count, out);
}

static bool plan_outer(struct ggscope_job *job)
{
    job->terms = job->src[0].ne[1];
    job->cost = 3 * job->terms + 6;
    return true;
}

static void out_prod(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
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

/* With this hint a backend may ignore the weights and do a fast transform. */
static void arrange_weights(struct ggscope_draw *draw)
{
    if (ggscope_node_integer(draw->node, "hint") != 1)
        return;
    double size = 1 / sqrt((double)draw->tensor->ne[0]);
    int64_t row[4] = { 0 };
    do {
        for (int64_t i = 0; i < draw->tensor->ne[0]; i++)
            ggscope_draw_set(draw, i, row, __builtin_parityll((uint64_t)(i & row[1])) ? -size : size);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

/* With quantised weights a long sum cannot be made exact, so its last block is made larger. A kernel that drops
 * it is then out of tolerance. */
static void arrange_activations(struct ggscope_draw *draw)
{
    int64_t length = draw->tensor->ne[0];
    const struct ggscope_layout_block *block = ggscope_layout_block_find(draw->node->src[0].type);
    if (length < 2048 || !block || block->elements == 1)
        return;
    int64_t row[4] = { 0 };
    do {
        ggscope_draw_amplify(draw, length - 32, row, 4);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

GGSCOPE_UNIT(src0_planes, src[0], 2)

static const ggscope_domains mul_mat_domains = {
    [0] = { -1, 1, .arrange = arrange_weights }, [1] = { -1, 1, .arrange = arrange_activations }
};
static const ggscope_domains mul_mat_id_domains = { [1] = { -1, 1, .arrange = arrange_activations },
                                                    [2] = { 0, 1, .unit = src0_planes,
                                                            .arrange = ggscope_arrange_distinct } };

const struct ggscope_definition ggscope_reference_matrix_product_ops[] = {
    { "MUL_MAT", GGSCOPE_TOLERANCE_PRODUCT, mul_mat_domains, .plan = plan_product, .span = mul_mat, .is_product = true,
      .takes_empty_source = true },
    { "MUL_MAT_ID", GGSCOPE_TOLERANCE_PRODUCT, mul_mat_id_domains, .plan = plan_experts, .span = mul_mat_id,
      .is_product = true },
    { "OUT_PROD", GGSCOPE_TOLERANCE_PRODUCT, .plan = plan_outer, .span = out_prod, .is_product = true,
      .takes_empty_source = true },
    { 0 },
};
