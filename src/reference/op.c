#include "reference/op.h"

struct ggscope_sum ggscope_sum_of_values(const double *values, int64_t count)
{
    double total = 0;
    double squares = 0;
    GGSCOPE_SIMD(reduction(+ : total, squares))
    for (int64_t i = 0; i < count; i++) {
        total += values[i];
        squares += values[i] * values[i];
    }
    return (struct ggscope_sum){ total, squares };
}

struct ggscope_sum ggscope_sum_of(struct ggscope_tensor *tensor, int64_t first, int64_t count)
{
    struct ggscope_sum sum = { 0 };
    for (int64_t done = 0; done < count; done += GGSCOPE_SPAN) {
        double values[GGSCOPE_SPAN];
        int64_t taken = ggscope_min(count - done, GGSCOPE_SPAN);
        ggscope_tensor_flat(tensor, first + done, taken, values);
        struct ggscope_sum part = ggscope_sum_of_values(values, taken);
        sum = (struct ggscope_sum){ sum.total + part.total, sum.squares + part.squares };
    }
    return sum;
}

struct ggscope_term ggscope_product_term(double value, double a_squares, double b_squares, int64_t count)
{
    return (struct ggscope_term){ value, count > 0 ? sqrt(a_squares * b_squares / (double)count) : 0 };
}

void ggscope_exact_all(const double *restrict values, int64_t count, struct ggscope_term *restrict out)
{
    for (int64_t i = 0; i < count; i++)
        out[i] = ggscope_exact(values[i]);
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

struct ggscope_term ggscope_nearest_correct(struct ggscope_job *job, const int64_t *at, struct ggscope_term term,
                                            double low, double high)
{
    if (!job->dst.data)
        term.size += fmax(high - term.value, term.value - low) / GGSCOPE_NOISE_SIGMAS;
    else if (isfinite(term.value))
        term.value = fmin(fmax(ggscope_tensor_get(&job->dst, at), low), high);
    return term;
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
