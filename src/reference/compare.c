/* Judging an output against another backend's. */
#include "reference/review.h"

static enum ggscope_status none(const char *reason, struct ggscope_reference_verdict *out)
{
    ggscope_verdict_none(out, reason);
    return GGSCOPE_OK;
}

/* The root mean square of the finite elements, or NaN if any element is NaN. */
static double typical_size(struct ggscope_tensor *tensor)
{
    int64_t elements = ggscope_tensor_elements(tensor);
    double squares = 0;
    for (int64_t first = 0; first < elements; first += GGSCOPE_SPAN) {
        double values[GGSCOPE_SPAN];
        int64_t count = ggscope_min(elements - first, GGSCOPE_SPAN);
        ggscope_tensor_flat(tensor, first, count, values);
        for (int64_t i = 0; i < count; i++)
            squares += isinf(values[i]) ? 0 : values[i] * values[i];
    }
    return sqrt(squares / (double)ggscope_max(elements, 1));
}

static void compare_all(struct ggscope_reference_tally *tally, struct ggscope_tensor *expected, double size)
{
    int64_t at[4] = { 0 };
    do {
        for (at[0] = 0; at[0] < expected->ne[0]; at[0] += GGSCOPE_SPAN) {
            double values[GGSCOPE_SPAN];
            struct ggscope_term terms[GGSCOPE_SPAN];
            int64_t count = ggscope_min(expected->ne[0] - at[0], GGSCOPE_SPAN);
            ggscope_tensor_line(expected, at, 0, count, values);
            for (int64_t i = 0; i < count; i++)
                terms[i] = (struct ggscope_term){ values[i], size };
            ggscope_tally_piece(tally, at, count, terms, (struct ggscope_row_noise){ 0 });
        }
    } while (ggscope_tensor_next_row(expected, at));
}

enum ggscope_status ggscope_reference_compare(struct ggscope_reference *reference, const struct ggscope_node *node,
                                              const void *output, const void *expected,
                                              struct ggscope_reference_verdict *out, struct ggscope_error *err)
{
    struct ggscope_tensor actual;
    if (!ggscope_tensor_init(&actual, reference->ggml, &node->dst, output))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "this ggml has no %s tensor of that shape", node->dst.type);
    if (!ggscope_type_can_read(&actual.type))
        return none("ggml cannot convert the output's type to numbers", out);

    struct ggscope_tensor other = actual;
    other.data = (char *)expected;
    ggscope_tensor_pack(&other);

    /* The terms behind each element are unknown, so the output's typical size stands in for theirs. */
    double size = typical_size(&other);
    if (isnan(size))
        return none("the other backend's output has NaN or unwritten elements", out);

    struct ggscope_job job;
    int64_t terms = ggscope_job_plan(&job, reference->ggml, node, NULL) == GGSCOPE_OK ? job.terms : node->src[0].ne[0];
    enum ggscope_tolerance_class kind = job.op ? job.op->tolerance : GGSCOPE_TOLERANCE_DEFAULT;
    /* Nor is their noise known, so products and attention are held to the rule for convolutions. */
    if (kind == GGSCOPE_TOLERANCE_MATRIX || kind == GGSCOPE_TOLERANCE_ATTENTION)
        kind = GGSCOPE_TOLERANCE_PRODUCT;
    struct ggscope_tolerance tolerance = ggscope_tolerance_for(reference->ggml, node, kind, &actual.type, terms);
    struct ggscope_reference_tally tally;
    ggscope_tally_start(&tally, &actual, tolerance, false, out);
    if (out->total > 0)
        compare_all(&tally, &other, size);
    ggscope_tally_finish(&tally);
    return GGSCOPE_OK;
}
