#include "tracer/clients/check/pieces.h"

#include <stdlib.h>
#include <string.h>

#include "node/op_list.h"

static const struct ggscope_ggml *const ggml = &ggscope_checker.ggml;

struct ggscope_check_target *ggscope_check_target_of(const struct ggscope_check_split *split,
                                                     const struct ggml_tensor *owner)
{
    uint32_t id = ggscope_intern_find(&split->owners, (const void *)&owner, sizeof(void *));

    return id == GGSCOPE_NO_ID ? NULL : &split->targets[id];
}

/* ggml has no list of its types that can be had in silence. */
static void meet(struct ggscope_check_split *split, const struct ggml_tensor *tensor)
{
    size_t size = ggml->nbytes(tensor);

    if (tensor->type < GGSCOPE_MAX_TYPES && !ggml->type_names[tensor->type])
        ggscope_checker.ggml.type_names[tensor->type] = ggml->type_name(tensor->type);
    split->largest_bytes = size > split->largest_bytes ? size : split->largest_bytes;
}

static void add_writes(struct ggscope_check_split *split, struct ggscope_check_node *node)
{
    const struct ggml_tensor *tensor = node->tensor;
    const struct ggml_tensor *indices = ggscope_check_is_op(tensor, "SET_ROWS") ? tensor->src[1] : NULL;

    if (indices && ggscope_check_target_of(split, ggscope_check_owner(indices)))
        indices = NULL;
    node->first_write = split->writes.count;
    ggscope_check_ranges_add_writes(&split->writes, tensor, indices, &split->inputs);
    node->write_count = split->writes.count - node->first_write;
    for (size_t i = node->first_write; i < split->writes.count; i++)
        ggscope_check_ranges_add(&split->written, split->writes.items[i]);
    if (node->range.owner->buffer &&
        ggml->backend_buffer_get_usage(node->range.owner->buffer) == GGSCOPE_BUFFER_USAGE_WEIGHTS)
        ggscope_checker.has_new_weights = true;
    if (!tensor->view_src)
        return;

    /* An optimiser's step also changes its moments. */
    struct ggscope_node description;
    ggscope_node_capture(ggml, tensor, &description);
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
        if (tensor->src[i] && ggscope_reference_may_change(&description, i)) {
            ggscope_check_ranges_add(&split->written, ggscope_check_range_of(tensor->src[i]));
            node->changes_sources = true;
        }
    }
}

static bool add_node(struct ggscope_check_split *split, int32_t position)
{
    struct ggscope_check_node *node = &split->nodes[position];
    const struct ggml_tensor *tensor = node->tensor;
    bool is_new = false;

    node->range = ggscope_check_range_of(tensor);
    uint32_t id = ggscope_intern_add(&split->owners, (const void *)&node->range.owner, sizeof(void *), &is_new);
    if (id == GGSCOPE_NO_ID)
        return false;
    node->target = &split->targets[id];
    if (is_new)
        *node->target = (struct ggscope_check_target){ tensor->view_src ? -1 : position, -1, -1, 0 };
    meet(split, tensor);
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
        if (!tensor->src[i])
            continue;

        struct ggscope_check_target *read = ggscope_check_target_of(split, ggscope_check_owner(tensor->src[i]));
        meet(split, tensor->src[i]);
        if (read)
            read->last_reader = position;
    }
    add_writes(split, node);
    return true;
}

static void find_place(const struct ggscope_check_split *split, struct ggscope_check_range *range)
{
    const struct ggscope_check_range *holder = ggscope_check_ranges_find(&split->written, range);

    range->place = holder ? holder->place + (range->start - holder->start) : 0;
}

bool ggscope_check_split_read(struct ggscope_check_split *split)
{
    split->nodes = calloc((size_t)split->count + 1, sizeof *split->nodes);
    split->targets = calloc((size_t)split->count + 1, sizeof *split->targets);
    if (!split->nodes || !split->targets)
        return false;
    for (int32_t i = 0; i < split->count; i++) {
        struct ggscope_check_node *node = &split->nodes[i];
        node->tensor = split->call->split->nodes[split->first + i];
        node->has_work = ggscope_check_has_work(node->tensor);
        split->work_count += node->has_work;
        if (node->has_work && !add_node(split, i))
            return false;
    }
    if (split->writes.failed || split->written.failed)
        return false;
    ggscope_check_ranges_merge(&split->written);
    for (size_t i = 0; i < split->writes.count; i++)
        find_place(split, &split->writes.items[i]);
    return true;
}

void ggscope_check_split_refresh(struct ggscope_check_split *split)
{
    for (struct ggscope_check_node *node = split->nodes; node < split->nodes + split->count; node++) {
        if (!node->has_work || node->tensor->view_src || node->range.start == (uintptr_t)node->tensor->data)
            continue;
        split->writes.items[node->first_write] = node->range = ggscope_check_range_of(node->tensor);
        find_place(split, &split->writes.items[node->first_write]);
    }
}

void ggscope_check_split_free(struct ggscope_check_split *split)
{
    for (size_t i = 0; i < GGSCOPE_IMAGE_COUNT; i++)
        free(split->images[i]);
    ggscope_check_cache_clear(&split->inputs);
    free(split->written.items);
    free(split->writes.items);
    free(split->targets);
    free(split->nodes);
    ggscope_intern_free(&split->owners);
}

bool ggscope_check_is_written(const struct ggscope_check_split *split, const struct ggscope_check_range *range,
                              int32_t first, int32_t end)
{
    if (!ggscope_check_ranges_find(&split->written, range))
        return false;
    for (const struct ggscope_check_node *node = split->nodes + first; node < split->nodes + end; node++) {
        if (ggscope_check_overlap(&node->range, range))
            return true;
        for (int i = 0; node->changes_sources && i < GGSCOPE_MAX_SRC; i++) {
            if (node->tensor->src[i] && ggscope_check_owner(node->tensor->src[i]) == range->owner)
                return true;
        }
    }
    return false;
}

bool ggscope_check_is_live(const struct ggscope_check_split *split, int32_t position, int32_t end)
{
    const struct ggscope_check_node *node = &split->nodes[position];

    if (!node->has_work)
        return false;

    /* What no later node reads here is for a later split, or for the program. */
    int32_t last_reader = node->target->last_reader;
    if (last_reader > position && last_reader < end && node->target->producer >= 0 &&
        !((node->tensor->flags | node->range.owner->flags) & GGSCOPE_FLAG_OUTPUT))
        return false;
    return !ggscope_check_is_written(split, &node->range, position + 1, end);
}

int32_t ggscope_check_next_piece(const struct ggscope_check_split *split, int32_t node)
{
    do
        node++;
    while (node < split->count && (!split->nodes[node].has_work || split->nodes[node].is_joined));
    return node;
}

int32_t ggscope_check_previous_piece(const struct ggscope_check_split *split, int32_t end)
{
    do
        end--;
    while (end >= 0 && (!split->nodes[end].has_work || split->nodes[end].is_joined));
    return end;
}

bool ggscope_check_is_selected(const struct ggscope_check_split *split, int32_t piece)
{
    const char *ops = ggscope_checker.log->settings.ops;

    for (int32_t i = piece, end = ggscope_check_next_piece(split, piece); *ops && i < end; i++) {
        if (split->nodes[i].has_work && ggscope_op_list_has(ops, ggml->op_desc(split->nodes[i].tensor)))
            return true;
    }
    return !*ops;
}

static int32_t last_work(const struct ggscope_check_split *split, int32_t end)
{
    while (!split->nodes[end - 1].has_work)
        end--;
    return end - 1;
}

struct ggscope_check_finding ggscope_check_finding_of(const struct ggscope_check_split *split, int32_t piece)
{
    int32_t end = ggscope_check_next_piece(split, piece), last = last_work(split, end), after = last + 1;
    struct ggscope_check_finding finding = { .nodes = split->call->split->nodes + split->first + piece,
                                             .subject = split->nodes[last].tensor,
                                             .device = split->device,
                                             .moment = split->moment,
                                             .is_fused = last > piece,
                                             .detail = "" };

    /* Some fusions end in a view of their result. */
    while (last > piece && after < end && split->nodes[after].tensor->src[0] == split->nodes[after - 1].tensor)
        after++;
    for (int32_t i = piece + 1, before = piece; i <= last; i++) {
        if (!split->nodes[i].has_work)
            continue;
        finding.is_fused &= split->nodes[i].is_fused;
        if (split->nodes[i].is_fused)
            finding.fused_count += split->nodes[before].is_fused ? 1 : 2;
        before = i;
    }
    finding.node_count = (size_t)(after - piece);
    finding.moment.order += (uint64_t)(split->first + piece);
    return finding;
}
