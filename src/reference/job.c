#include "reference/job.h"

#include "base/array.h"
#include "node/op_list.h"
#include "reference/grid.h"

#include <stdio.h>
#include <string.h>

static const struct ggscope_definition *const families[] = {
#define FAMILY(name) ggscope_reference_##name##_ops,
#include "node/families.def"
#undef FAMILY
};

const struct ggscope_definition *ggscope_reference_definition(size_t index)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(families); i++)
        for (const struct ggscope_definition *op = families[i]; op->name; op++)
            if (index-- == 0)
                return op;
    return NULL;
}

const struct ggscope_definition *ggscope_reference_find(const char *name)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(families); i++)
        for (const struct ggscope_definition *op = families[i]; op->name; op++)
            if (op->name[0] == name[0] && strcmp(op->name, name) == 0)
                return op;
    return NULL;
}

static void read_params(struct ggscope_job *job)
{
    char name[GGSCOPE_LISTED_OP_SIZE];
    const char *words = job->op->integers;
    for (size_t i = 0; words && ggscope_op_list_next(&words, name); i++)
        job->integer[i] = ggscope_node_integer(job->node, name);
    words = job->op->reals;
    for (size_t i = 0; words && ggscope_op_list_next(&words, name); i++)
        job->real[i] = ggscope_node_real(job->node, name);
}

static enum ggscope_status describe_tensor(struct ggscope_tensor *tensor, const struct ggscope_ggml *ggml,
                                           const struct ggscope_layout *layout, struct ggscope_error *err)
{
    memset(tensor, 0, offsetof(struct ggscope_tensor, decoded));
    if (!layout->type[0])
        return GGSCOPE_OK;
    if (!ggscope_tensor_init(tensor, ggml, layout, NULL) || !ggscope_type_can_read(&tensor->type))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "ggml cannot convert %s to numbers", layout->type);
    return GGSCOPE_OK;
}

static bool has_empty_source(const struct ggscope_job *job)
{
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (job->node->src[i].type[0] && ggscope_tensor_elements(&job->src[i]) == 0)
            return true;
    return false;
}

enum ggscope_status ggscope_job_plan(struct ggscope_job *job, const struct ggscope_ggml *ggml,
                                     const struct ggscope_node *node, struct ggscope_error *err)
{
    job->node = node;
    job->op = ggscope_reference_find(node->op);
    if (!job->op)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "there is no reference for %s", node->op);

    enum ggscope_status status = describe_tensor(&job->dst, ggml, &node->dst, err);
    for (size_t i = 0; status == GGSCOPE_OK && i < GGSCOPE_MAX_SRC; i++)
        status = describe_tensor(&job->src[i], ggml, &node->src[i], err);
    if (status != GGSCOPE_OK)
        return status;

    if (ggscope_tensor_elements(&job->dst) > 0 && !job->op->takes_empty_source && has_empty_source(job))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "%s has no defined result here: a source is empty", node->op);

    read_params(job);
    job->cost = job->op->element ? 15 : 6;
    job->terms = 1;
    job->tolerance = job->op->tolerance;
    job->scratch_size = job->cache_size = 0;
    job->scratch = NULL;
    job->cache = NULL;
    job->slack = NULL;
    job->is_seeded = job->is_sampled = job->is_thorough = false;
    job->rounding = (struct ggscope_rounding){ 0 };
    job->filters = (struct ggscope_filters){ 0 };
    job->row_noise = (struct ggscope_row_noise){ 0 };
    job->peak = 0;
    memset(job->window, 0, sizeof job->window);
    if (ggscope_tensor_elements(&job->dst) > 0 && job->op->plan && !job->op->plan(job))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "there is no reference for this form of %s", node->op);
    return GGSCOPE_OK;
}

bool ggscope_job_splits_rows(const struct ggscope_job *job)
{
    return job->op->element || job->op->span;
}

int64_t ggscope_job_width(const struct ggscope_job *job)
{
    return ggscope_job_splits_rows(job) ? GGSCOPE_SPAN : job->dst.ne[0];
}

bool ggscope_job_next_row(const struct ggscope_job *job, int64_t *at)
{
    if (!job->op->walks_planes_first)
        return ggscope_tensor_next_row(&job->dst, at);
    static const int axes[] = { 2, 1, 3 };
    for (size_t i = 0; i < GGSCOPE_COUNT(axes); i++) {
        if (++at[axes[i]] < job->dst.ne[axes[i]])
            return true;
        at[axes[i]] = 0;
    }
    return false;
}

enum ggscope_status ggscope_job_bind(struct ggscope_job *job, const struct ggscope_operands *operands,
                                     struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;
    for (size_t i = 0; status == GGSCOPE_OK && i < GGSCOPE_MAX_SRC; i++)
        if (job->node->src[i].type[0])
            status = ggscope_reference_place(operands, &job->node->src[i], &job->src[i], err);
    return status;
}

enum ggscope_status ggscope_job_start(struct ggscope_job *job, struct ggscope_reference *reference,
                                      struct ggscope_term **terms, struct ggscope_error *err)
{
    int64_t elements = ggscope_tensor_elements(&job->dst);
    size_t term_count = (size_t)(job->op->whole ? elements : ggscope_job_width(job));
    size_t scratch_bytes = (size_t)job->scratch_size * sizeof(double);
    *terms = ggscope_reference_workspace(reference, term_count * sizeof **terms + scratch_bytes +
                                                        (size_t)job->cache_size * sizeof(float));
    if (!*terms)
        return ggscope_fail_memory(err);
    job->scratch = memset(*terms + term_count, 0, scratch_bytes);
    job->cache = (float *)(job->scratch + job->scratch_size);

    if (job->op->whole && elements > 0) {
        for (size_t i = 0; i < term_count; i++)
            (*terms)[i] = GGSCOPE_UNPROMISED;
        job->op->whole(job, *terms);
    }
    return GGSCOPE_OK;
}

struct ggscope_tolerance ggscope_job_tolerance(struct ggscope_job *job, const struct ggscope_ggml *ggml)
{
    job->rounding.is_exact = job->is_seeded && ggscope_grid_holds(job);
    return ggscope_tolerance_for(ggml, job->node, job->tolerance, &job->dst.type,
                                 job->rounding.is_exact ? 0 : job->terms);
}

const struct ggscope_term *ggscope_job_piece(struct ggscope_job *job, const int64_t *at, int64_t count,
                                             struct ggscope_term *terms)
{
    const struct ggscope_definition *op = job->op;
    if (op->whole)
        return terms + ggscope_tensor_place(&job->dst, at);
    if (op->row) {
        op->row(job, at, terms);
    } else if (op->span) {
        op->span(job, at, count, terms);
    } else {
        int64_t next[4] = { at[0], at[1], at[2], at[3] };
        for (int64_t i = 0; i < count; i++, next[0]++)
            terms[i] = op->element(job, next);
    }
    /* ggml's casts drop the fraction. */
    if (ggscope_type_is_integer(&job->dst.type))
        for (int64_t i = 0; i < count; i++)
            terms[i].value = trunc(terms[i].value);
    return terms;
}

enum ggscope_status ggscope_job_finish(const struct ggscope_job *job, struct ggscope_error *err)
{
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (job->src[i].read_outside)
            return ggscope_fail(err, GGSCOPE_ERR_MISSING, "%s has no defined result here: it would read outside %s",
                                job->node->op, ggscope_node_role(job->node, i));
    return GGSCOPE_OK;
}

static void write_piece(struct ggscope_tensor *output, const int64_t *at, int64_t count,
                        const struct ggscope_term *terms)
{
    for (int64_t first = 0; first < count; first += GGSCOPE_SPAN) {
        double values[GGSCOPE_SPAN];
        int64_t taken = ggscope_min(count - first, GGSCOPE_SPAN);
        for (int64_t i = 0; i < taken; i++)
            values[i] = terms[first + i].value;
        ggscope_tensor_write(output, GGSCOPE_INDEX(at[0] + first, at[1], at[2], at[3]), taken, values);
    }
}

enum ggscope_status ggscope_reference_compute(struct ggscope_reference *reference,
                                              const struct ggscope_operands *operands, void *output,
                                              struct ggscope_error *err)
{
    struct ggscope_job job;
    struct ggscope_term *terms = NULL;
    enum ggscope_status status = ggscope_job_plan(&job, reference->ggml, operands->node, err);
    if (status == GGSCOPE_OK && !ggscope_type_can_write(&job.dst.type))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "cannot convert numbers to %s", operands->node->dst.type);
    if (status == GGSCOPE_OK)
        status = ggscope_job_bind(&job, operands, err);
    if (status == GGSCOPE_OK)
        status = ggscope_job_start(&job, reference, &terms, err);
    if (status != GGSCOPE_OK || ggscope_tensor_elements(&job.dst) == 0)
        return status;

    struct ggscope_tensor target = job.dst;
    target.data = output;
    int64_t width = ggscope_job_width(&job);
    int64_t at[4] = { 0 };
    do {
        for (at[0] = 0; at[0] < target.ne[0]; at[0] += width) {
            int64_t count = ggscope_min(width, target.ne[0] - at[0]);
            write_piece(&target, at, count, ggscope_job_piece(&job, at, count, terms));
        }
    } while (ggscope_job_next_row(&job, at));
    return ggscope_job_finish(&job, err);
}
