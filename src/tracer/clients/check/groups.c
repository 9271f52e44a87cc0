/* Which nodes are one piece: those that the backend was seen to fuse, and those that were found to give other bits
 * together than apart. */
#include "tracer/clients/check/pieces.h"

#include <stdlib.h>

#include "base/array.h"
#include "base/hash.h"

/* What fusions depend on: ops, types, which node feeds which, and whether there is only one row. */
static uint64_t hash_series(const struct ggscope_check_node *nodes, int32_t count)
{
    uint64_t hash = 0;

    for (int32_t i = 0; i < count; i++) {
        const struct ggml_tensor *tensor = nodes[i].tensor;
        int32_t facts[] = { tensor->op, tensor->type, tensor->ne[1] == 1, tensor->ne[2] == 1, nodes[i].has_work, 0, 0 };
        for (int32_t earlier = 0; earlier < i; earlier++) {
            facts[5] += tensor->src[0] == nodes[earlier].tensor ? earlier + 1 : 0;
            facts[6] += tensor->src[1] == nodes[earlier].tensor ? earlier + 1 : 0;
        }
        hash = ggscope_hash(facts, sizeof facts, hash);
    }
    return hash;
}

static void join_learnt(struct ggscope_check_split *split)
{
    for (size_t i = 0; i < split->device->pattern_count; i++) {
        const struct ggscope_check_pattern *pattern = &split->device->patterns[i];
        for (int32_t first = 0; first + pattern->node_count <= split->count; first++) {
            struct ggscope_check_node *nodes = split->nodes + first;
            if (!nodes->has_work || hash_series(nodes, pattern->node_count) != pattern->hash)
                continue;
            for (int32_t member = 1; member < pattern->node_count; member++)
                nodes[member].is_joined = nodes[member].has_work;
        }
    }
}

bool ggscope_check_learn(struct ggscope_check_split *split, int32_t first, int32_t end)
{
    struct ggscope_checked_device *device = split->device;
    int32_t count = end - first;

    while (!split->nodes[first + count - 1].has_work)
        count--;
    if (device->pattern_count == GGSCOPE_CHECK_PATTERNS)
        return false;
    device->patterns[device->pattern_count++] =
        (struct ggscope_check_pattern){ hash_series(split->nodes + first, count), count };
    join_learnt(split);
    return true;
}

static struct ggscope_check_known_split *place_of(const struct ggscope_check_split *split)
{
    return &split->device->known[split->hash % GGSCOPE_COUNT(split->device->known)];
}

bool ggscope_check_join_known(struct ggscope_check_split *split)
{
    split->hash = (uint64_t)split->count;
    for (int32_t i = 0; i < split->count; i++) {
        const struct ggml_tensor *tensor = split->nodes[i].tensor;
        split->hash = ggscope_hash(tensor->ne, sizeof tensor->ne, split->hash + (uint64_t)tensor->op);
    }
    join_learnt(split);

    const struct ggscope_check_known_split *known = place_of(split);
    if (!known->is_fused || known->hash != split->hash)
        return false;
    for (int32_t i = ggscope_check_next_piece(split, -1) + 1; i < split->count; i++) {
        split->nodes[i].is_fused = split->nodes[i].has_work && known->is_fused[i];
        split->nodes[i].is_joined |= split->nodes[i].is_fused;
    }
    return true;
}

bool ggscope_check_join_fused(struct ggscope_check_split *split, const struct ggscope_node_outcome *outcomes)
{
    struct ggscope_check_known_split *known = place_of(split);
    bool is_changed = false;

    free(known->is_fused);
    *known = (struct ggscope_check_known_split){ split->hash, calloc((size_t)split->count, sizeof(bool)) };
    for (int32_t i = ggscope_check_next_piece(split, -1) + 1; i < split->count; i++) {
        struct ggscope_check_node *node = &split->nodes[i];
        node->is_fused |= node->has_work && outcomes && outcomes[i].execution == GGSCOPE_EXECUTION_FUSED;
        is_changed |= node->is_fused && !node->is_joined;
        node->is_joined |= node->is_fused;
        if (known->is_fused)
            known->is_fused[i] = node->is_fused;
    }
    return is_changed;
}
