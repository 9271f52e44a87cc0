/* DeepSeek V4's hyper-connections, which mix several residual streams. */
#include "reference/op.h"

/* Streams into one, with a weight for each stream or, if gated, a gate for each element. */
static struct ggscope_term merge_streams(struct ggscope_job *job, const int64_t *at)
{
    bool is_gated = job->integer[0];
    struct ggscope_sum sum = { 0 };
    for (int64_t stream = 0; stream < job->src[0].ne[1]; stream++) {
        double weight = is_gated ? ggscope_sigmoid(GGSCOPE_AT(&job->src[1], at[0], stream, at[1]))
                                 : GGSCOPE_AT(&job->src[1], stream, at[1]);
        ggscope_sum_add(&sum, weight * GGSCOPE_AT(&job->src[0], at[0], stream, at[1]));
    }
    return ggscope_sum_times(&sum, is_gated ? job->real[0] : 1);
}

/* A layer's output into each stream, plus the streams mixed by a matrix, which may be left out as the identity. */
static struct ggscope_term spread_streams(struct ggscope_job *job, const int64_t *at)
{
    struct ggscope_sum sum = { 0 };
    ggscope_sum_add(&sum, GGSCOPE_AT(&job->src[0], at[0], at[2]) * GGSCOPE_AT(&job->src[2], at[1], at[2]));
    for (int64_t stream = 0; stream < job->dst.ne[1]; stream++) {
        double weight = job->src[3].data ? GGSCOPE_AT(&job->src[3], at[1], stream, at[2]) : stream == at[1];
        ggscope_sum_add(&sum, weight * GGSCOPE_AT(&job->src[1], at[0], stream, at[2]));
    }
    return ggscope_sum_times(&sum, 1);
}

static void normalise_lines(double *matrix, int64_t side, int64_t along, int64_t across, double eps)
{
    for (int64_t line = 0; line < side; line++) {
        double total = eps;
        for (int64_t i = 0; i < side; i++)
            total += matrix[line * across + i * along];
        for (int64_t i = 0; i < side; i++)
            matrix[line * across + i * along] /= total;
    }
}

static bool plan_mixing_matrix(struct ggscope_job *job)
{
    job->scratch_size = job->dst.ne[0] * job->dst.ne[0];
    return job->dst.ne[0] == job->dst.ne[1] && job->dst.ne[3] == 1;
}

/* Sinkhorn's iteration from a softmax of each row. A token's logits follow two other values for each stream. */
static void mixing_matrix(struct ggscope_job *job, struct ggscope_term *out)
{
    int64_t side = job->dst.ne[0];
    double eps = job->real[0];
    double *matrix = job->scratch;
    for (int64_t token = 0; token < job->dst.ne[2]; token++, out += side * side) {
        for (int64_t i = 0; i < side * side; i++)
            matrix[i] = GGSCOPE_AT(&job->src[0], 2 * side + i, token) * GGSCOPE_AT(&job->src[1], 2) +
                        GGSCOPE_AT(&job->src[2], 2 * side + i);
        for (int64_t row = 0; row < side; row++)
            ggscope_soft_max(matrix + row * side, side, -INFINITY);
        for (int64_t i = 0; i < side * side; i++)
            matrix[i] += eps;
        for (int64_t round = 0; round < job->integer[0]; round++) {
            if (round > 0)
                normalise_lines(matrix, side, 1, side, eps);
            normalise_lines(matrix, side, side, 1, eps);
        }
        ggscope_exact_all(matrix, side * side, out);
    }
}

const struct ggscope_definition ggscope_reference_hyper_connection_ops[] = {
    { "DSV4_HC_PRE", GGSCOPE_TOLERANCE_SUM, .integers = "gated", .reals = "scale", .element = merge_streams },
    { "DSV4_HC_POST", GGSCOPE_TOLERANCE_SUM, .element = spread_streams },
    { "DSV4_HC_COMB", GGSCOPE_TOLERANCE_EXPONENTIAL_SUM, .integers = "n_iter", .reals = "eps",
      .plan = plan_mixing_matrix, .whole = mixing_matrix },
    { 0 },
};
