/* Arithmetic on two tensors, of which the second repeats to fit the first. */
#include "reference/op.h"

void ggscope_read_repeated(struct ggscope_tensor *tensor, const int64_t *at, int64_t count, double *out)
{
    const int64_t *ne = tensor->ne;
    int64_t from[4];
    for (int axis = 0; axis < 4; axis++)
        from[axis] = at[axis] < ne[axis] || ne[axis] == 0 ? at[axis] : at[axis] % ne[axis];
    int64_t period = ne[0] > 0 ? ggscope_min(ne[0], count) : count;
    int64_t head = ne[0] > 0 ? ggscope_min(period, ne[0] - from[0]) : count;
    ggscope_tensor_line(tensor, from, 0, head, out);
    from[0] = 0;
    ggscope_tensor_line(tensor, from, 0, period - head, out + head);
    for (int64_t i = period; i < count; i++)
        out[i] = out[i - period];
}

static void combine(struct ggscope_job *job, const int64_t *at, int64_t count, const double *second,
                    struct ggscope_term *out)
{
    double first[GGSCOPE_SPAN];
    ggscope_tensor_line(&job->src[0], at, 0, count, first);
    job->op->function(first, second, job->real, count, out);
}

void ggscope_span_binary(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    double second[GGSCOPE_SPAN];
    ggscope_read_repeated(&job->src[1], at, count, second);
    combine(job, at, count, second, out);
}

/* An id of -1 adds nothing. */
static void add_chosen_row(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    double second[GGSCOPE_SPAN] = { 0 };
    int64_t id = (int64_t)GGSCOPE_AT(&job->src[2], at[1], at[2]);
    if (id != -1)
        ggscope_tensor_line(&job->src[1], GGSCOPE_INDEX(at[0], id), 0, count, second);
    combine(job, at, count, second, out);
}

GGSCOPE_FUNCTION(add, x + y, fabs(x) + fabs(y))
GGSCOPE_FUNCTION(subtract, x - y, fabs(x) + fabs(y))
GGSCOPE_FUNCTION(multiply, x *y, 0)
GGSCOPE_FUNCTION(divide, x / y, 0)

GGSCOPE_UNIT(src1_rows, src[1], 1)

static const ggscope_domains add_id_domains = { [2] = { 0, 1, .unit = src1_rows } };
static const ggscope_domains div_domains = { [1] = { .low = 0.25, .high = 4 } };

const struct ggscope_definition ggscope_reference_binary_ops[] = {
    { "ADD", GGSCOPE_TOLERANCE_ARITHMETIC, .span = ggscope_span_binary, .function = add },
    { "ADD1", GGSCOPE_TOLERANCE_ARITHMETIC, .span = ggscope_span_binary, .function = add },
    { "ADD_ID", GGSCOPE_TOLERANCE_ARITHMETIC, add_id_domains, .span = add_chosen_row, .function = add },
    { "SUB", GGSCOPE_TOLERANCE_ARITHMETIC, .span = ggscope_span_binary, .function = subtract },
    { "MUL", GGSCOPE_TOLERANCE_ARITHMETIC, .span = ggscope_span_binary, .function = multiply },
    { "DIV", GGSCOPE_TOLERANCE_ARITHMETIC, div_domains, .span = ggscope_span_binary, .function = divide },
    { 0 },
};
