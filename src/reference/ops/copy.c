/* Ops that copy, join or overwrite, and the ones that make values from their position. */
#include "reference/op.h"

/* Source and result may differ in shape: elements keep their logical order. */
static void copy(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    double values[GGSCOPE_SPAN];
    ggscope_tensor_flat(&job->src[0], ggscope_tensor_place(&job->dst, at), count, values);
    ggscope_exact_all(values, count, out);
}

static bool plan_concat(struct ggscope_job *job)
{
    return ggscope_within(job->integer[0], 4);
}

static struct ggscope_term concat(struct ggscope_job *job, const int64_t *at)
{
    int64_t axis = job->integer[0];
    int64_t from[4] = { at[0], at[1], at[2], at[3] };
    bool is_second = at[axis] >= job->src[0].ne[axis];
    from[axis] -= is_second ? job->src[0].ne[axis] : 0;
    return ggscope_exact(ggscope_tensor_get(&job->src[is_second], from));
}

/* SET and ACC put the second source into a view of the result, given by three strides and an offset in bytes. */
static bool plan_patch(struct ggscope_job *job)
{
    for (int i = 0; i < 4; i++)
        if (job->integer[i] % (int64_t)job->dst.type.size != 0)
            return false;
    return job->dst.packed && job->dst.type.block == 1;
}

static void patch(struct ggscope_job *job, struct ggscope_term *out)
{
    int64_t elements = ggscope_tensor_elements(&job->dst);
    for (int64_t first = 0; first < elements; first += GGSCOPE_SPAN) {
        double values[GGSCOPE_SPAN];
        int64_t count = ggscope_min(elements - first, GGSCOPE_SPAN);
        ggscope_tensor_flat(&job->src[0], first, count, values);
        ggscope_exact_all(values, count, out + first);
    }

    struct ggscope_tensor *part = &job->src[1];
    const int64_t *view = job->integer;
    int64_t at[4] = { 0 };
    for (int64_t row = 0; row < ggscope_tensor_rows(part); row++, ggscope_tensor_next_row(part, at)) {
        int64_t start = (at[1] * view[0] + at[2] * view[1] + at[3] * view[2] + view[3]) / (int64_t)job->dst.type.size;
        if (start < 0 || start + part->ne[0] > elements) {
            job->src[0].strayed = true;
            return;
        }
        for (at[0] = 0; at[0] < part->ne[0]; at[0]++)
            out[start + at[0]] = job->op->function(out[start + at[0]].value, ggscope_tensor_get(part, at), NULL);
    }
}

GGSCOPE_FUNCTION(replace, y, 0)
GGSCOPE_FUNCTION(accumulate, x + y, fabs(x) + fabs(y))

static struct ggscope_term kept_if(struct ggscope_job *job, const int64_t *at, bool is_kept, double otherwise)
{
    return ggscope_exact(is_kept ? ggscope_tensor_get(&job->src[0], at) : otherwise);
}

static struct ggscope_term diagonal(struct ggscope_job *job, const int64_t *at)
{
    return kept_if(job, GGSCOPE_INDEX(at[0], 0, at[2], at[3]), at[0] == at[1], 0);
}

static struct ggscope_term future_to_infinity(struct ggscope_job *job, const int64_t *at)
{
    return kept_if(job, at, at[0] <= at[1] + job->integer[0], -INFINITY);
}

static struct ggscope_term future_to_zero(struct ggscope_job *job, const int64_t *at)
{
    return kept_if(job, at, at[0] <= at[1] + job->integer[0], 0);
}

/* The types are: upper with the diagonal, upper, lower with the diagonal, lower. */
static struct ggscope_term triangle(struct ggscope_job *job, const int64_t *at)
{
    int64_t type = job->integer[0];
    return kept_if(job, at, at[0] == at[1] ? type % 2 == 0 : (at[0] > at[1]) == (type < 2), 0);
}

static struct ggscope_term fill(struct ggscope_job *job, const int64_t *at)
{
    (void)at;
    return ggscope_exact(job->real[0]);
}

static struct ggscope_term arange(struct ggscope_job *job, const int64_t *at)
{
    return (struct ggscope_term){ job->real[0] + job->real[1] * (double)at[0], fabs(job->real[0]) };
}

const struct ggscope_definition ggscope_reference_copy_ops[] = {
    { "CPY", .span = copy },
    { "CONT", .span = copy },
    { "DUP", .span = copy },
    { "SLEEP", .span = copy },
    { "CONCAT", .integers = "dim", .plan = plan_concat, .element = concat },
    { "SET", .integers = "nb1 nb2 nb3 offset", .plan = plan_patch, .whole = patch, .function = replace },
    { "ACC", .integers = "nb1 nb2 nb3 offset", .plan = plan_patch, .whole = patch, .function = accumulate },
    { "DIAG", .element = diagonal },
    { "DIAG_MASK_INF", .integers = "n_past", .element = future_to_infinity },
    { "DIAG_MASK_ZERO", .integers = "n_past", .element = future_to_zero },
    { "TRI", .integers = "tri_type", .element = triangle },
    { "FILL", .reals = "value", .element = fill },
    { "ARANGE", .reals = "start step", .element = arange },
    { 0 },
};
