/* Softmax with its mask, slopes and sinks, and its gradient. */
#include "reference/op.h"

static bool plan_soft_max(struct ggscope_job *job)
{
    bool is_valid = ggscope_plan_rows(job);
    job->cost = 6;
    return is_valid;
}

GGSCOPE_VECTORISED static void soft_max(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    double *logits = ggscope_read_row(job, 0, at, 0);
    const int64_t count = job->terms;
    const double scale = job->real[0];
    for (int64_t i = 0; i < count; i++)
        logits[i] *= scale;

    const struct ggscope_tensor *mask = &job->src[1];
    if (mask->data) {
        const double *biases =
            ggscope_read_row(job, 1, GGSCOPE_INDEX(0, at[1], at[2] % mask->ne[2], at[3] % mask->ne[3]), 1);
        double slope = ggscope_mask_slope(job->real[1], at[2], job->dst.ne[2]);
        for (int64_t i = 0; i < count; i++)
            logits[i] += slope * biases[i];
    }

    double top = ggscope_soft_max(logits, count, job->src[2].data ? GGSCOPE_AT(&job->src[2], at[2]) : -INFINITY);
    /* Far below an even share, a probability is compared in absolute terms. Large logits lose digits in f32. */
    double least_size = 1e-3 / (double)count;
    double uncertainty = 1 + fabs(top) / 100;
    for (int64_t i = 0; i < count; i++)
        out[i] = (struct ggscope_term){ logits[i], ggscope_larger(logits[i], least_size) * uncertainty };
}

/* The slopes touch only the mask, so they have no part in this gradient. */
static void soft_max_back(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    const double *gradients = ggscope_read_row(job, 0, at, 0);
    const double *probabilities = ggscope_read_row(job, 1, at, 1);
    struct ggscope_sum sum = { 0 };
    for (int64_t i = 0; i < job->terms; i++)
        ggscope_sum_add(&sum, gradients[i] * probabilities[i]);
    struct ggscope_term expectation = ggscope_sum_times(&sum, 1);
    for (int64_t i = 0; i < job->terms; i++) {
        double weight = job->real[0] * probabilities[i];
        out[i] = (struct ggscope_term){ weight * (gradients[i] - expectation.value),
                                        fabs(weight) * (fabs(gradients[i]) + expectation.size) };
    }
}

static const ggscope_domains soft_max_domains = {
    [0] = { .low = -4, .high = 4 },
    [1] = { -2, 1, .arrange = ggscope_arrange_mask },
    [2] = { .low = 0, .high = 6 },
};
static const ggscope_domains soft_max_back_domains = { [1] = { 0.1, 1, .arrange = ggscope_arrange_probabilities } };

const struct ggscope_definition ggscope_reference_soft_max_ops[] = {
    { "SOFT_MAX", GGSCOPE_TOLERANCE_EXPONENTIAL_SUM, soft_max_domains, .reals = "scale max_bias", .plan = plan_soft_max,
      .row = soft_max },
    { "SOFT_MAX_BACK", GGSCOPE_TOLERANCE_EXPONENTIAL_SUM, soft_max_back_domains, .reals = "scale",
      .plan = ggscope_plan_rows, .row = soft_max_back },
    { 0 },
};
