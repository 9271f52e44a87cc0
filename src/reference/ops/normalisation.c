/* Normalisation of rows and of groups of channels. */
#include "reference/op.h"

/* The first two moments of what is normalised together. */
struct moments {
    double mean;
    double mean_square;
};

static struct moments moments_of(const struct ggscope_sum *sum, int64_t count)
{
    return (struct moments){ sum->total / (double)count, sum->squares / (double)count };
}

/* A kernel may take the variance as the difference of the moments, which loses digits when the mean is large. */
GGSCOPE_VECTORISED static void standardise(const double *values, int64_t count, struct moments moments, double eps,
                                           struct ggscope_term *out)
{
    double variance = fmax(moments.mean_square - moments.mean * moments.mean, 0) + eps;
    double factor = 1 / sqrt(variance);
    double ratio = moments.mean_square / variance;
    for (int64_t i = 0; i < count; i++) {
        double value = (values[i] - moments.mean) * factor;
        out[i] = (struct ggscope_term){ value, sqrt(ratio) + fabs(value) * ratio };
    }
}

static void norm(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    const double *values = ggscope_read_row(job, 0, at, 0);
    struct ggscope_sum sum = ggscope_sum_of_values(values, job->terms);
    standardise(values, job->terms, moments_of(&sum, job->terms), job->real[0], out);
}

GGSCOPE_VECTORISED static void scale_row(const double *values, int64_t count, double factor, struct ggscope_term *out)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = ggscope_exact(values[i] * factor);
}

static void rms_norm(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    const double *values = ggscope_read_row(job, 0, at, 0);
    double mean_square = ggscope_dot(values, values, job->terms) / (double)job->terms;
    scale_row(values, job->terms, 1 / sqrt(mean_square + job->real[0]), out);
}

/* Here eps bounds the length from below; it is not added. */
static void l2_norm(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    const double *values = ggscope_read_row(job, 0, at, 0);
    scale_row(values, job->terms, 1 / fmax(sqrt(ggscope_dot(values, values, job->terms)), job->real[0]), out);
}

/* The scratch keeps the latest group, since its rows are asked for one after another. */
enum {
    GROUP_TAG,
    GROUP_MEAN,
    GROUP_MEAN_SQUARE,
    GROUP_FIELDS
};

/* Rounded up, so the last group may be smaller. */
static int64_t group_channels(const struct ggscope_job *job)
{
    return (job->dst.ne[2] + job->integer[0] - 1) / job->integer[0];
}

static bool plan_groups(struct ggscope_job *job)
{
    if (job->integer[0] <= 0)
        return false;
    job->terms = job->dst.ne[0] * job->dst.ne[1] * group_channels(job);
    job->scratch_size = GROUP_FIELDS;
    return true;
}

static struct moments group_moments(struct ggscope_job *job, const int64_t *at)
{
    int64_t channel = at[2] - at[2] % group_channels(job);
    int64_t first = ggscope_tensor_place(&job->dst, GGSCOPE_INDEX(0, 0, channel, at[3]));
    if (job->scratch[GROUP_TAG] != (double)(first + 1)) {
        int64_t count = ggscope_min(job->terms, job->dst.ne[0] * job->dst.ne[1] * (job->dst.ne[2] - channel));
        struct ggscope_sum sum = ggscope_sum_of(&job->src[0], first, count);
        job->scratch[GROUP_TAG] = (double)(first + 1);
        job->scratch[GROUP_MEAN] = moments_of(&sum, count).mean;
        job->scratch[GROUP_MEAN_SQUARE] = moments_of(&sum, count).mean_square;
    }
    return (struct moments){ job->scratch[GROUP_MEAN], job->scratch[GROUP_MEAN_SQUARE] };
}

static void group_norm(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    double values[GGSCOPE_SPAN];
    ggscope_tensor_line(&job->src[0], at, 0, count, values);
    standardise(values, count, group_moments(job, at), job->real[0], out);
}

/* Off centre, so that the mean matters. */
static const ggscope_domains off_centre_domains = { [0] = { .low = -1, .high = 2 } };
static const ggscope_domains uneven_domains = { [0] = { -1, 1, .has_outliers = true } };

const struct ggscope_definition ggscope_reference_normalisation_ops[] = {
    { "NORM", GGSCOPE_TOLERANCE_SUM, off_centre_domains, .reals = "eps", .plan = ggscope_plan_rows, .row = norm },
    { "RMS_NORM", GGSCOPE_TOLERANCE_SUM, off_centre_domains, .reals = "eps", .plan = ggscope_plan_rows,
      .row = rms_norm },
    { "L2_NORM", GGSCOPE_TOLERANCE_SUM, uneven_domains, .reals = "eps", .plan = ggscope_plan_rows, .row = l2_norm },
    { "GROUP_NORM", GGSCOPE_TOLERANCE_SUM, off_centre_domains, .integers = "n_groups", .reals = "eps",
      .plan = plan_groups, .span = group_norm },
    { 0 },
};
