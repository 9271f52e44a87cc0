/* Ops that copy a tensor, or write over part of one. */
#include "reference/op.h"

/* Source and result may differ in shape: elements keep their logical order. */
static void copy(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    double values[GGSCOPE_SPAN];
    ggscope_tensor_flat(&job->src[0], ggscope_tensor_place(&job->dst, at), count, values);
    ggscope_exact_all(values, count, out);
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
            job->src[0].read_outside = true;
            return;
        }
        for (at[0] = 0; at[0] < part->ne[0]; at[0]++) {
            const double pair[] = { out[start + at[0]].value, ggscope_tensor_get(part, at) };
            job->op->function(&pair[0], &pair[1], NULL, 1, &out[start + at[0]]);
        }
    }
}

GGSCOPE_FUNCTION(replace, y, 0)
GGSCOPE_FUNCTION(accumulate, x + y, fabs(x) + fabs(y))

static const ggscope_domains cpy_domains = { [0] = { -1, 1, .unit = ggscope_unit_of_cast } };

const struct ggscope_definition ggscope_reference_copy_ops[] = {
    { "CPY", GGSCOPE_TOLERANCE_CONVERSION, cpy_domains, .span = copy, .unread = 1U << 1 },
    { "CONT", GGSCOPE_TOLERANCE_EXACT, .span = copy },
    { "DUP", GGSCOPE_TOLERANCE_EXACT, .span = copy },
    { "SLEEP", GGSCOPE_TOLERANCE_EXACT, .span = copy },
    { "SET", GGSCOPE_TOLERANCE_EXACT, .integers = "nb1 nb2 nb3 offset", .plan = plan_patch, .whole = patch,
      .function = replace, .takes_empty_source = true },
    { "ACC", GGSCOPE_TOLERANCE_ARITHMETIC, .integers = "nb1 nb2 nb3 offset", .plan = plan_patch, .whole = patch,
      .function = accumulate, .takes_empty_source = true },
    { 0 },
};
