/* Choosing which outputs to check, and the two kinds of judgement. */
#include "reference/grid.h"
#include "reference/job.h"
#include "reference/tally.h"

#include "base/hash.h"

#include <stdio.h>
#include <string.h>

/* Checked however small the budget. */
#define LEAST_PIECES 10
/* A sampled piece costs about this much, so that costly outputs are taken from many places. */
#define PIECE_COST 4096
/* What any piece costs besides its elements. */
#define PIECE_OVERHEAD 60

struct check {
    struct ggscope_job job;
    struct ggscope_reference_tally tally;
    struct ggscope_term *terms;
};

static void check_piece(struct check *check, const int64_t *at, int64_t width)
{
    int64_t count = ggscope_min(width, check->job.dst.ne[0] - at[0]);
    ggscope_tally_piece(&check->tally, at, count, ggscope_job_piece(&check->job, at, count, check->terms));
}

static void check_all(struct check *check)
{
    int64_t width = ggscope_job_width(&check->job);
    int64_t at[4] = { 0 };
    do {
        for (at[0] = 0; at[0] < check->job.dst.ne[0]; at[0] += width)
            check_piece(check, at, width);
    } while (ggscope_tensor_next_row(&check->job.dst, at));
}

/* An infinity or -1 can be correct, so pieces that hold one are computed, until a wrong one is found. */
static void find_blanks(struct check *check, int64_t width)
{
    struct ggscope_tensor *output = &check->job.dst;
    if (!ggscope_may_have_blanks(output, NULL, 0))
        return;
    int64_t at[4] = { 0 };
    do {
        for (at[0] = 0; at[0] < output->ne[0]; at[0] += width) {
            int64_t count = ggscope_min(width, output->ne[0] - at[0]);
            if (!ggscope_may_have_blanks(output, at, count))
                continue;
            if (ggscope_tally_has_failed(&check->tally))
                ggscope_tally_blanks(&check->tally, at, count);
            else
                check_piece(check, at, width);
        }
    } while (ggscope_tensor_next_row(output, at));
}

/* A piece in [first, end). Faults gather at edges, so half of the picks move to an end of their row or plane. */
static int64_t pick_piece(int64_t first, int64_t end, const int64_t *strides, uint64_t *random)
{
    int64_t piece = first + (int64_t)(ggscope_random(random) % (uint64_t)(end - first));
    uint64_t choice = ggscope_random(random);
    for (int axis = 0; axis < 2; axis++, choice >>= 3) {
        int64_t within = piece % strides[axis + 1] / strides[axis];
        int64_t last = strides[axis + 1] / strides[axis] - 1;
        int64_t wanted = (choice & 7) == 0 ? 0 : (choice & 7) == 1 ? last : within;
        int64_t moved = piece + (wanted - within) * strides[axis];
        if (moved >= first && moved < end)
            piece = moved;
    }
    return piece;
}

/* Takes the first piece, the last, and one from each of `samples` equal shares of the rest. */
static void check_sample(struct check *check, int64_t width, int64_t per_row, int64_t samples, uint64_t seed)
{
    struct ggscope_tensor *output = &check->job.dst;
    const int64_t strides[3] = { 1, per_row, per_row * output->ne[1] };
    int64_t inner = per_row * ggscope_tensor_rows(output) - 2;
    int64_t first = 1;
    for (int64_t i = -1; i <= samples; i++) {
        int64_t piece = i < 0 ? 0 : inner + 1;
        if (ggscope_within(i, samples)) {
            int64_t end = first + (inner + 1 - first) / (samples - i);
            piece = pick_piece(first, end, strides, &seed);
            first = end;
        }
        int64_t at[4];
        ggscope_tensor_locate(output, piece / per_row * output->ne[0] + piece % per_row * width, at);
        check_piece(check, at, width);
    }
}

static void check_within(struct check *check, uint64_t budget, uint64_t seed)
{
    struct ggscope_job *job = &check->job;
    int64_t width = ggscope_job_width(job);
    while (ggscope_job_splits_rows(job) && width > ggscope_max(job->dst.type.block, 4) &&
           width * job->cost > PIECE_COST)
        width /= 2;
    int64_t per_row = (job->dst.ne[0] + width - 1) / width;
    int64_t piece_cost = (job->dst.ne[0] + per_row - 1) / per_row * job->cost + PIECE_OVERHEAD;
    uint64_t affordable = budget / (uint64_t)piece_cost;
    if (affordable < LEAST_PIECES)
        affordable = LEAST_PIECES;

    if (budget == 0 || job->op->whole || affordable >= (uint64_t)(per_row * ggscope_tensor_rows(&job->dst))) {
        check_all(check);
        return;
    }
    check->tally.counts_values = false;
    find_blanks(check, ggscope_job_splits_rows(job) ? ggscope_max(width, 64) : width);
    check->tally.counts_values = true;
    check->tally.counts_blanks = false;
    check_sample(check, width, per_row, (int64_t)affordable - 2, seed);
}

static enum ggscope_status no_reference(const char *reason, struct ggscope_reference_verdict *out)
{
    *out = (struct ggscope_reference_verdict){ .judgement = GGSCOPE_JUDGED_NO_REFERENCE };
    snprintf(out->detail, sizeof out->detail, "%.*s", (int)sizeof out->detail - 1, reason);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_reference_judge(struct ggscope_reference *reference,
                                            const struct ggscope_operands *operands, const void *output,
                                            uint64_t budget, uint64_t seed, struct ggscope_reference_verdict *out,
                                            struct ggscope_error *err)
{
    struct check check;
    struct ggscope_job *job = &check.job;
    struct ggscope_error why;
    if (ggscope_job_plan(job, reference->ggml, operands->node, &why) != GGSCOPE_OK)
        return no_reference(why.message, out);
    job->dst.data = (char *)output;
    enum ggscope_status status = ggscope_job_start(job, reference, operands, &check.terms, err);
    if (status != GGSCOPE_OK)
        return status;

    int64_t rounded_terms = ggscope_grid_holds(job) ? 0 : job->terms;
    ggscope_tally_start(&check.tally, &job->dst,
                        ggscope_tolerance_for(reference->ggml, job->node, &job->dst.type, rounded_terms), out);
    if (out->total > 0)
        check_within(&check, budget, seed);
    ggscope_tally_finish(&check.tally);
    return ggscope_job_finish(job, &why) == GGSCOPE_OK ? GGSCOPE_OK : no_reference(why.message, out);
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
            ggscope_tally_piece(tally, at, count, terms);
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
        return no_reference("ggml cannot convert the output's type to numbers", out);

    struct ggscope_tensor other = actual;
    other.data = (char *)expected;
    other.packed = true;
    other.nb[0] = other.type.size;
    for (int axis = 1; axis < 4; axis++)
        other.nb[axis] = other.nb[axis - 1] * (size_t)(other.ne[axis - 1] / (axis == 1 ? other.type.block : 1));

    /* The terms behind each element are unknown, so the output's typical size stands in for theirs. */
    double size = typical_size(&other);
    if (isnan(size))
        return no_reference("the other backend's output has NaN or unwritten elements", out);

    struct ggscope_job job;
    int64_t terms = ggscope_job_plan(&job, reference->ggml, node, NULL) == GGSCOPE_OK ? job.terms : node->src[0].ne[0];
    struct ggscope_reference_tally tally;
    ggscope_tally_start(&tally, &actual, ggscope_tolerance_for(reference->ggml, node, &actual.type, terms), out);
    if (out->total > 0)
        compare_all(&tally, &other, size);
    ggscope_tally_finish(&tally);
    return GGSCOPE_OK;
}
