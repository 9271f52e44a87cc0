/* Sums, means and counts. */
#include "reference/op.h"

/* Each output takes an equal run of the source in logical order: a row, or all of it. */
static bool plan_runs(struct ggscope_job *job)
{
    job->terms = ggscope_tensor_elements(&job->src[0]) / ggscope_tensor_elements(&job->dst);
    job->cost = 2 * job->terms + 30;
    return true;
}

static struct ggscope_term sum_times(struct ggscope_job *job, const int64_t *at, double factor)
{
    struct ggscope_sum sum = ggscope_sum_of(&job->src[0], ggscope_tensor_place(&job->dst, at) * job->terms, job->terms);
    return ggscope_sum_times(&sum, factor);
}

static struct ggscope_term sum(struct ggscope_job *job, const int64_t *at)
{
    return sum_times(job, at, 1);
}

static struct ggscope_term mean(struct ggscope_job *job, const int64_t *at)
{
    return sum_times(job, at, 1 / (double)job->terms);
}

static void cumulative_sum(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    const double *values = ggscope_read_row(job, 0, at, 0);
    struct ggscope_sum running = { 0 };
    double largest = 0;
    for (int64_t i = 0; i < job->terms; i++) {
        ggscope_sum_add(&running, values[i]);
        largest = fmax(largest, fabs(running.total));
        /* A parallel scan may reach an early sum by subtracting from a later one, of a few dozen more terms. */
        out[i] = (struct ggscope_term){ running.total, fmax(largest, sqrt(running.squares + 1)) };
    }
}

static struct ggscope_term count_equal(struct ggscope_job *job, const int64_t *at)
{
    (void)at;
    int64_t equal = 0;
    for (int64_t first = 0; first < job->terms; first += GGSCOPE_SPAN) {
        double left[GGSCOPE_SPAN];
        double right[GGSCOPE_SPAN];
        int64_t count = ggscope_min(job->terms - first, GGSCOPE_SPAN);
        ggscope_tensor_flat(&job->src[0], first, count, left);
        ggscope_tensor_flat(&job->src[1], first, count, right);
        for (int64_t i = 0; i < count; i++)
            equal += left[i] == right[i];
    }
    return ggscope_exact((double)equal);
}

static bool plan_repeat_back(struct ggscope_job *job)
{
    plan_runs(job);
    job->cost = 8 * job->terms + 10;
    return true;
}

/* The sum of every element that a REPEAT would have copied this one to. */
static struct ggscope_term repeat_back(struct ggscope_job *job, const int64_t *at)
{
    int64_t from[4] = { at[0], at[1], at[2], at[3] };
    struct ggscope_sum total = { 0 };
    for (int64_t i = 0; i < job->terms; i++) {
        ggscope_sum_add(&total, ggscope_tensor_get(&job->src[0], from));
        for (int axis = 0; axis < 4 && (from[axis] += job->dst.ne[axis]) >= job->src[0].ne[axis]; axis++)
            from[axis] = at[axis];
    }
    return ggscope_sum_times(&total, 1);
}

const struct ggscope_definition ggscope_reference_reduce_ops[] = {
    { "SUM", .plan = plan_runs, .element = sum },
    { "SUM_ROWS", .plan = plan_runs, .element = sum },
    { "MEAN", .plan = plan_runs, .element = mean },
    { "CUMSUM", .plan = ggscope_plan_rows, .row = cumulative_sum },
    { "COUNT_EQUAL", .plan = plan_runs, .element = count_equal },
    { "REPEAT_BACK", .plan = plan_repeat_back, .element = repeat_back },
    { 0 },
};
