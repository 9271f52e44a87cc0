#include "reference/op.h"

struct ggscope_sum ggscope_sum_of(struct ggscope_tensor *tensor, int64_t first, int64_t count)
{
    struct ggscope_sum sum = { 0 };
    for (int64_t done = 0; done < count; done += GGSCOPE_SPAN) {
        double values[GGSCOPE_SPAN];
        int64_t taken = ggscope_min(count - done, GGSCOPE_SPAN);
        ggscope_tensor_flat(tensor, first + done, taken, values);
        for (int64_t i = 0; i < taken; i++)
            ggscope_sum_add(&sum, values[i]);
    }
    return sum;
}

double ggscope_dot(const double *a, const double *b, int64_t count)
{
    /* Separate sums, so that no addition waits for the one before. */
    double sums[4] = { 0 };
    int64_t i = 0;
    for (; i + 4 <= count; i += 4) {
        sums[0] += a[i] * b[i];
        sums[1] += a[i + 1] * b[i + 1];
        sums[2] += a[i + 2] * b[i + 2];
        sums[3] += a[i + 3] * b[i + 3];
    }
    for (; i < count; i++)
        sums[0] += a[i] * b[i];
    return sums[0] + sums[1] + sums[2] + sums[3];
}

void ggscope_add_scaled(double *restrict sums, const double *restrict values, double factor, int64_t count)
{
    int64_t i = 0;
    for (; i + 4 <= count; i += 4)
        for (int64_t lane = 0; lane < 4; lane++)
            sums[i + lane] += factor * values[i + lane];
    for (; i < count; i++)
        sums[i] += factor * values[i];
}

struct ggscope_term ggscope_product_term(double value, double a_squares, double b_squares, int64_t count)
{
    return (struct ggscope_term){ value, count > 0 ? sqrt(a_squares * b_squares / (double)count) : 0 };
}

void ggscope_exact_all(const double *values, int64_t count, struct ggscope_term *out)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = ggscope_exact(values[i]);
}

double ggscope_soft_max(double *logits, int64_t count, double sink)
{
    double top = sink;
    for (int64_t i = 0; i < count; i++)
        top = logits[i] > top ? logits[i] : top;
    double total = exp(sink - top);
    for (int64_t i = 0; i < count; i++) {
        logits[i] = exp(logits[i] - top);
        total += logits[i];
    }
    double share = 1 / total;
    for (int64_t i = 0; i < count; i++)
        logits[i] *= share;
    return top + log(total);
}

/* The exponents fall evenly to -max_bias over a power of two of heads; further heads take the steps in between. */
double ggscope_mask_slope(double max_bias, int64_t head, int64_t head_count)
{
    if (max_bias <= 0)
        return 1;
    int64_t regular = 1;
    while (regular * 2 <= head_count)
        regular *= 2;
    double steps = head < regular ? (double)head + 1 : (double)(head - regular) + 0.5;
    return exp2(-max_bias * steps / (double)regular);
}

bool ggscope_plan_rows(struct ggscope_job *job)
{
    job->terms = job->src[0].ne[0];
    job->cost = 6 + 4 * job->terms / job->dst.ne[0];
    job->scratch_size = 2 * job->terms;
    return !job->op->row || job->dst.ne[0] == job->terms;
}

double *ggscope_read_row(struct ggscope_job *job, int source, const int64_t *at, int half)
{
    double *row = job->scratch + half * job->terms;
    ggscope_tensor_line(&job->src[source], GGSCOPE_INDEX(0, at[1], at[2], at[3]), 0, job->terms, row);
    return row;
}

bool ggscope_plan_window(struct ggscope_job *job, const struct ggscope_tensor *kernel, int axes)
{
    for (int axis = 0; axis < axes; axis++) {
        const int64_t *given = job->integer + axis;
        job->window[axis] = (struct ggscope_window){ kernel->ne[axis], given[0], given[axes], given[2 * axes] };
    }
    return job->window[0].stride > 0 && job->window[0].dilation >= 0;
}

int64_t ggscope_window_output(const struct ggscope_window *window, int64_t input, int64_t tap, int64_t count)
{
    int64_t distance = input + window->pad - tap * window->dilation;
    if (distance < 0 || window->stride <= 0 || distance % window->stride != 0)
        return -1;
    return distance / window->stride < count ? distance / window->stride : -1;
}
