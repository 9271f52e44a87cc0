/* Padding, rolling, joining and repeating. */
#include "reference/op.h"

static int64_t wrapped(int64_t index, int64_t count)
{
    return ggscope_within(index, count) || count == 0 ? index : (index % count + count) % count;
}

/* The source moved by the first four integers, wrapping round or leaving zeros. */
static struct ggscope_term shifted(struct ggscope_job *job, const int64_t *at, bool wraps)
{
    int64_t from[4];
    for (int axis = 0; axis < 4; axis++) {
        int64_t index = at[axis] - job->integer[axis];
        if (!wraps && !ggscope_within(index, job->src[0].ne[axis]))
            return ggscope_exact(0);
        from[axis] = wrapped(index, job->src[0].ne[axis]);
    }
    return ggscope_exact(ggscope_tensor_get(&job->src[0], from));
}

static struct ggscope_term pad(struct ggscope_job *job, const int64_t *at)
{
    return shifted(job, at, job->integer[4] != 0);
}

static struct ggscope_term roll(struct ggscope_job *job, const int64_t *at)
{
    return shifted(job, at, true);
}

/* Mirrors about the first and last elements, which are not repeated. */
static struct ggscope_term reflect(struct ggscope_job *job, const int64_t *at)
{
    int64_t last = job->src[0].ne[0] - 1;
    int64_t x = ggscope_max(at[0] - job->integer[0], job->integer[0] - at[0]);
    return ggscope_exact(GGSCOPE_AT(&job->src[0], ggscope_min(x, 2 * last - x), at[1], at[2], at[3]));
}

static bool plan_concat(struct ggscope_job *job)
{
    return ggscope_within(job->integer[0], 4);
}

static void concat(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    int64_t axis = job->integer[0];
    int64_t left = job->src[0].ne[axis] - at[axis];
    int64_t from_first = left <= 0 ? 0 : axis == 0 ? ggscope_min(left, count) : count;
    int64_t from[4] = { at[0] + from_first, at[1], at[2], at[3] };
    from[axis] -= job->src[0].ne[axis];
    double values[GGSCOPE_SPAN];
    ggscope_tensor_line(&job->src[0], at, 0, from_first, values);
    ggscope_tensor_line(&job->src[1], from, 0, count - from_first, values + from_first);
    ggscope_exact_all(values, count, out);
}

static void repeat(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    double values[GGSCOPE_SPAN];
    ggscope_read_repeated(&job->src[0], at, count, values);
    ggscope_exact_all(values, count, out);
}

static bool plan_repeat_back(struct ggscope_job *job)
{
    job->terms = ggscope_tensor_elements(&job->src[0]) / ggscope_tensor_elements(&job->dst);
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

const struct ggscope_definition ggscope_reference_resize_ops[] = {
    { "PAD", GGSCOPE_TOLERANCE_EXACT, .integers = "lp0 lp1 lp2 lp3 circular", .element = pad },
    { "ROLL", GGSCOPE_TOLERANCE_EXACT, .integers = "shift0 shift1 shift2 shift3", .element = roll },
    { "PAD_REFLECT_1D", GGSCOPE_TOLERANCE_EXACT, .integers = "p0", .element = reflect },
    { "CONCAT", GGSCOPE_TOLERANCE_EXACT, .integers = "dim", .plan = plan_concat, .span = concat,
      .takes_empty_source = true },
    { "REPEAT", GGSCOPE_TOLERANCE_EXACT, .span = repeat },
    { "REPEAT_BACK", GGSCOPE_TOLERANCE_SUM, .plan = plan_repeat_back, .element = repeat_back },
    { 0 },
};
