/* Maximum and average pooling, and the gradient of the two-dimensional kind. */
#include "reference/op.h"

/* The integers are the kind, then the size, stride and padding of each axis. */
#define POOL_MAX 0

/* What a window holds, apart from padding. */
struct contents {
    struct ggscope_sum sum;
    int64_t count;
    double largest;
    int64_t largest_at[2]; /* the first of equals */
};

static bool plan_axes(struct ggscope_job *job, int axes)
{
    job->window[1] = (struct ggscope_window){ 1, 1, 0, 1 };
    for (int axis = 0; axis < axes; axis++) {
        const int64_t *given = job->integer + 1 + 3 * axis;
        job->window[axis] = (struct ggscope_window){ given[0], given[1], given[2], 1 };
    }
    job->terms = job->window[0].size * job->window[1].size;
    job->cost = 8 * job->terms + 10;
    return job->terms > 0;
}

static bool plan_1d(struct ggscope_job *job)
{
    return plan_axes(job, 1);
}

static bool plan_2d(struct ggscope_job *job)
{
    return plan_axes(job, 2);
}

static struct contents look_through(const struct ggscope_window *window, struct ggscope_tensor *input,
                                    const int64_t *at)
{
    struct contents contents = { .largest = NAN };
    for (int64_t row = 0; row < window[1].size; row++) {
        int64_t y = ggscope_window_input(&window[1], at[1], row);
        for (int64_t tap = 0; ggscope_within(y, input->ne[1]) && tap < window[0].size; tap++) {
            int64_t x = ggscope_window_input(&window[0], at[0], tap);
            if (!ggscope_within(x, input->ne[0]))
                continue;
            double value = GGSCOPE_AT(input, x, y, at[2], at[3]);
            ggscope_sum_add(&contents.sum, value);
            if (contents.count++ == 0 || value > contents.largest) {
                contents.largest = value;
                contents.largest_at[0] = x;
                contents.largest_at[1] = y;
            }
        }
    }
    return contents;
}

/* ggml counts the padding in a two-dimensional average, and not in a one-dimensional one. */
static struct ggscope_term pool(struct ggscope_job *job, const int64_t *at, bool counts_padding)
{
    struct contents contents = look_through(job->window, &job->src[0], at);
    if (job->integer[0] == POOL_MAX)
        return ggscope_exact(contents.largest);
    return ggscope_sum_times(&contents.sum, 1 / (double)(counts_padding ? job->terms : ggscope_max(contents.count, 1)));
}

static struct ggscope_term pool_1d(struct ggscope_job *job, const int64_t *at)
{
    return pool(job, at, false);
}

static struct ggscope_term pool_2d(struct ggscope_job *job, const int64_t *at)
{
    return pool(job, at, true);
}

static bool plan_back(struct ggscope_job *job)
{
    bool is_valid = plan_axes(job, 2);
    job->cost *= job->integer[0] == POOL_MAX ? job->terms : 2;
    return is_valid;
}

static bool is_largest(struct ggscope_job *job, const int64_t *output, const int64_t *input)
{
    struct contents contents = look_through(job->window, &job->src[1], output);
    return contents.largest_at[0] == input[0] && contents.largest_at[1] == input[1];
}

static struct ggscope_term pool_2d_back(struct ggscope_job *job, const int64_t *at)
{
    struct ggscope_tensor *gradients = &job->src[0];
    bool is_max = job->integer[0] == POOL_MAX;
    struct ggscope_sum sum = { 0 };
    int64_t output[4] = { 0, 0, at[2], at[3] };
    for (int64_t row = 0; row < job->window[1].size; row++) {
        output[1] = ggscope_window_output(&job->window[1], at[1], row, gradients->ne[1]);
        for (int64_t tap = 0; output[1] >= 0 && tap < job->window[0].size; tap++) {
            output[0] = ggscope_window_output(&job->window[0], at[0], tap, gradients->ne[0]);
            if (output[0] >= 0 && (!is_max || is_largest(job, output, at)))
                ggscope_sum_add(&sum, ggscope_tensor_get(gradients, output));
        }
    }
    return ggscope_sum_times(&sum, is_max ? 1 : 1 / (double)job->terms);
}

const struct ggscope_definition ggscope_reference_pool_ops[] = {
    { "POOL_1D", .integers = "pool k0 s0 p0", .plan = plan_1d, .element = pool_1d },
    { "POOL_2D", .integers = "pool k0 s0 p0 k1 s1 p1", .plan = plan_2d, .element = pool_2d },
    { "POOL_2D_BACK", .integers = "pool k0 s0 p0 k1 s1 p1", .plan = plan_back, .element = pool_2d_back },
    { 0 },
};
