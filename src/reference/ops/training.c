/* The loss, optimiser steps, and the gradients of the loss, of activations and of norms. */
#include "reference/op.h"

/* The mean over rows of minus the labels times the logarithm of the softmax. */
static struct ggscope_term cross_entropy(struct ggscope_job *job, const int64_t *at)
{
    (void)at;
    int64_t rows = ggscope_tensor_rows(&job->src[0]);
    int64_t row[4] = { 0 };
    struct ggscope_sum sum = { 0 };
    for (int64_t done = 0; done < rows; done++, ggscope_tensor_next_row(&job->src[0], row)) {
        double log_total = ggscope_soft_max(ggscope_read_row(job, 0, row, 0), job->terms, -INFINITY);
        const double *logits = ggscope_read_row(job, 0, row, 0);
        const double *labels = ggscope_read_row(job, 1, row, 1);
        for (int64_t i = 0; i < job->terms; i++)
            ggscope_sum_add(&sum, labels[i] * (log_total - logits[i]));
    }
    /* The tolerance counts the terms of one row, but very many rows add errors of their own. */
    double loss = sum.total / (double)rows;
    return (struct ggscope_term){ loss, 1 + fabs(loss) * sqrt((double)rows) / 100 };
}

static bool plan_cross_entropy_back(struct ggscope_job *job)
{
    job->terms = job->dst.ne[0];
    job->scratch_size = 2 * job->terms;
    job->cost = 16;
    return true;
}

static void cross_entropy_back(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    double *probabilities = ggscope_read_row(job, 1, at, 0);
    const double *labels = ggscope_read_row(job, 2, at, 1);
    ggscope_soft_max(probabilities, job->terms, -INFINITY);
    double factor = GGSCOPE_AT(&job->src[0], 0) / (double)ggscope_tensor_rows(&job->dst);
    for (int64_t i = 0; i < job->terms; i++)
        out[i] = (struct ggscope_term){ factor * (probabilities[i] - labels[i]),
                                        fabs(factor) * (probabilities[i] + fabs(labels[i])) };
}

static struct ggscope_term descend(double weight, double rate, double decay, double direction, double direction_size)
{
    return (struct ggscope_term){ weight - rate * (decay * weight + direction),
                                  fabs(weight) + fabs(rate) * direction_size };
}

/* ADAMW's sources after the weights, and the numbers in the last of them. */
enum {
    GRADIENT = 1,
    MEAN,
    MEAN_SQUARE,
    SETTINGS
};

enum {
    RATE,
    BETA1,
    BETA2,
    EPS,
    DECAY,
    FIRST_CORRECTION,
    SECOND_CORRECTION,
    SETTING_COUNT
};

static struct ggscope_term adamw_moment(struct ggscope_job *job, int source, const int64_t *at)
{
    double beta;
    ggscope_tensor_flat(&job->src[SETTINGS], source == MEAN ? BETA1 : BETA2, 1, &beta);
    double gradient = ggscope_tensor_get(&job->src[GRADIENT], at);
    double sample = source == MEAN ? gradient : gradient * gradient;
    double old = ggscope_tensor_get(&job->src[source], at);
    return (struct ggscope_term){ sample + beta * (old - sample), fabs(sample) + fabs(old) };
}

static struct ggscope_term adamw(struct ggscope_job *job, const int64_t *at)
{
    double settings[SETTING_COUNT];
    ggscope_tensor_flat(&job->src[SETTINGS], 0, SETTING_COUNT, settings);
    struct ggscope_term mean = adamw_moment(job, MEAN, at);
    double square = adamw_moment(job, MEAN_SQUARE, at).value;
    double gain = settings[FIRST_CORRECTION] / (sqrt(square * settings[SECOND_CORRECTION]) + settings[EPS]);
    return descend(ggscope_tensor_get(&job->src[0], at), settings[RATE], settings[DECAY], gain * mean.value,
                   fabs(gain) * mean.size);
}

static struct ggscope_term sgd(struct ggscope_job *job, const int64_t *at)
{
    double settings[2];
    ggscope_tensor_flat(&job->src[2], 0, 2, settings);
    double gradient = ggscope_tensor_get(&job->src[1], at);
    return descend(ggscope_tensor_get(&job->src[0], at), settings[0], settings[1], gradient, fabs(gradient));
}

static void rms_norm_back(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    const double *gradients = ggscope_read_row(job, 0, at, 0);
    const double *inputs = ggscope_read_row(job, 1, at, 1);
    double mean_square = ggscope_dot(inputs, inputs, job->terms) / (double)job->terms + job->real[0];
    struct ggscope_sum sum = { 0 };
    for (int64_t i = 0; i < job->terms; i++)
        ggscope_sum_add(&sum, gradients[i] * inputs[i]);
    struct ggscope_term along = ggscope_sum_times(&sum, 1 / (mean_square * (double)job->terms));
    double factor = 1 / sqrt(mean_square);
    for (int64_t i = 0; i < job->terms; i++)
        out[i] = (struct ggscope_term){ (gradients[i] - inputs[i] * along.value) * factor,
                                        (fabs(gradients[i]) + fabs(inputs[i]) * along.size) * factor };
}

/* x is the gradient of the activation's output, and y was its input. */
GGSCOPE_FUNCTION(sigmoid_back, x *ggscope_sigmoid(y) * ggscope_sigmoid(-y), fabs(x))
GGSCOPE_FUNCTION(silu_back, x *ggscope_sigmoid(y) * (1 + y * ggscope_sigmoid(-y)), fabs(x))

static const ggscope_domains cross_entropy_loss_domains = {
    [0] = { .low = -4, .high = 4 }, [1] = { 0.1, 1, .arrange = ggscope_arrange_probabilities }
};
static const ggscope_domains cross_entropy_loss_back_domains = {
    [1] = { .low = -4, .high = 4 }, [2] = { 0.1, 1, .arrange = ggscope_arrange_probabilities }
};
static const ggscope_domains opt_step_adamw_domains = {
    [0] = { -1, 1, .has_outliers = true }, [3] = { .low = 0.1, .high = 0.9 }, [4] = { .low = 0.1, .high = 0.9 }
};
static const ggscope_domains opt_step_sgd_domains = {
    [0] = { -1, 1, .has_outliers = true }, [2] = { .low = 0.1, .high = 0.9 }
};
static const ggscope_domains backward_domains = { [1] = { .low = -4, .high = 4 } };

const struct ggscope_definition ggscope_reference_training_ops[] = {
    { "CROSS_ENTROPY_LOSS", GGSCOPE_TOLERANCE_EXPONENTIAL_SUM, cross_entropy_loss_domains, .plan = ggscope_plan_rows,
      .element = cross_entropy },
    { "CROSS_ENTROPY_LOSS_BACK", GGSCOPE_TOLERANCE_EXPONENTIAL_SUM, cross_entropy_loss_back_domains,
      .plan = plan_cross_entropy_back, .row = cross_entropy_back },
    { "OPT_STEP_ADAMW", GGSCOPE_TOLERANCE_EXPONENTIAL, opt_step_adamw_domains, .element = adamw,
      .updates = 1 << MEAN | 1 << MEAN_SQUARE, .update = adamw_moment },
    { "OPT_STEP_SGD", GGSCOPE_TOLERANCE_EXPONENTIAL, opt_step_sgd_domains, .element = sgd },
    { "RMS_NORM_BACK", GGSCOPE_TOLERANCE_SUM, .reals = "eps", .plan = ggscope_plan_rows, .row = rms_norm_back },
    { "SIGMOID_BACK", GGSCOPE_TOLERANCE_EXPONENTIAL, backward_domains, .span = ggscope_span_binary,
      .function = sigmoid_back },
    { "SILU_BACK", GGSCOPE_TOLERANCE_EXPONENTIAL, backward_domains, .span = ggscope_span_binary,
      .function = silu_back },
    { 0 },
};
