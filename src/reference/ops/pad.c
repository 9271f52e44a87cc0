/* Padding and rolling. */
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

const struct ggscope_definition ggscope_reference_pad_ops[] = {
    { "PAD", .integers = "lp0 lp1 lp2 lp3 circular", .element = pad },
    { "ROLL", .integers = "shift0 shift1 shift2 shift3", .element = roll },
    { "PAD_REFLECT_1D", .integers = "p0", .element = reflect },
    { 0 },
};
