/* SET_ROWS into a cache that the caller has no earlier copy of. Only the rows that it wrote are read and judged. */
#include "reference/group.h"

#include <stdlib.h>

/* The row of the result that a row of the source goes to. */
static int64_t target_row(struct ggscope_tensor *indices, const int64_t *at)
{
    return (int64_t)GGSCOPE_AT(indices, at[1], at[2] % indices->ne[1], at[3] % indices->ne[2]);
}

/* The SET_ROWS as the caller gave it, with its indices and its result. */
static enum ggscope_status plan(struct ggscope_reference_group *group, const struct ggscope_reference_member *member,
                                struct ggscope_job *job, struct ggscope_error *err)
{
    struct ggscope_operands operands = member->operands;
    const struct ggscope_node *node = operands.node = group->steps[member - group->members].operands.node;
    operands.storage[node->dst.storage] = member->result;
    enum ggscope_status status = ggscope_job_plan(job, group->reference->ggml, node, err);
    if (status == GGSCOPE_OK)
        status = ggscope_reference_place(&operands, &node->src[1], &job->src[1], err);
    return status == GGSCOPE_OK ? ggscope_reference_place(&operands, &node->dst, &job->dst, err) : status;
}

enum ggscope_status ggscope_scatter_gather(struct ggscope_reference_group *group,
                                           struct ggscope_reference_member *member)
{
    struct ggscope_job job;
    enum ggscope_status status = plan(group, member, &job, group->err);
    if (status != GGSCOPE_OK)
        return status;
    const struct ggscope_tensor *rows = &job.src[0];
    struct ggscope_tensor *cache = &job.dst;
    int64_t elements = ggscope_tensor_elements(rows);
    if (rows->ne[0] != cache->ne[0] || rows->ne[2] > cache->ne[2] || rows->ne[3] > cache->ne[3] ||
        ggscope_tensor_elements(cache) == 0 || cache->nb[0] != cache->type.size)
        return ggscope_fail(group->err, GGSCOPE_ERR_MISSING, "there is no reference for this form of SET_ROWS");

    size_t row_size = (size_t)(cache->ne[0] / cache->type.block) * cache->type.size;
    size_t size = row_size * (size_t)ggscope_tensor_rows(rows);
    char *to = member->scattered = malloc(size + 1);
    if (!to)
        return ggscope_fail_memory(group->err);
    int64_t at[4] = { 0 };
    for (; to < member->scattered + size; to += row_size, ggscope_tensor_next_row(rows, at)) {
        int64_t row = target_row(&job.src[1], at);
        if (!ggscope_within(row, cache->ne[1]) || job.src[1].read_outside)
            return ggscope_fail(group->err, GGSCOPE_ERR_MISSING,
                                "SET_ROWS has no defined result here: an index is out of range");
        const char *from = ggscope_tensor_address(cache, GGSCOPE_INDEX(0, row, at[2], at[3]));
        if (cache->pages)
            ggscope_pages_need(cache->pages, from, row_size);
        memcpy(to, from, row_size);
    }

    /* One long row, since a transposed cache is written in rows of one element. */
    struct ggscope_node *node = &member->node;
    ggscope_copy_string(node->op, sizeof node->op, "CPY");
    memset(&node->src[1], 0, (GGSCOPE_MAX_SRC - 1) * sizeof *node->src);
    node->dst.offset = 0;
    for (int axis = 0; axis < 4; axis++) {
        node->dst.ne[axis] = axis == 0 ? elements : 1;
        node->dst.nb[axis] = axis == 0 ? cache->type.size : size;
    }
    return GGSCOPE_OK;
}

void ggscope_scatter_translate(struct ggscope_reference_group *group, size_t index,
                               struct ggscope_reference_verdict *verdict)
{
    struct ggscope_job job;
    if (verdict->total == 0 || plan(group, &group->members[index], &job, NULL) != GGSCOPE_OK)
        return;
    int64_t *at = verdict->worst;
    ggscope_tensor_locate(&job.src[0], at[0], at);
    int64_t row = target_row(&job.src[1], at);
    int64_t writers = 0;
    for (int64_t i = 0; verdict->wrong && i < job.src[0].ne[1]; i++)
        writers += target_row(&job.src[1], GGSCOPE_INDEX(0, i, at[2], at[3])) == row;
    at[1] = row;
    if (writers > 1)
        ggscope_verdict_none(verdict, "SET_ROWS has no defined result here: several rows go to one place");
    else if (verdict->wrong)
        ggscope_tally_describe(verdict);
}
