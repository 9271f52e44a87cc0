/* A model's layers are alike, so a check that is short of time can leave out the later ones. */
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"
#include "tracer/clients/check/pieces.h"

#define SLOT_COUNT 4096

/* A process checks one split at a time. */
static struct {
    uint64_t graph, order, start_ns;
    uint64_t kinds[SLOT_COUNT]; /* a collision only has a piece judged again */
} seen;

static uint64_t hash_layout(const struct ggml_tensor *tensor, uint64_t hash)
{
    if (!tensor)
        return hash;
    hash = ggscope_hash(&tensor->type, sizeof tensor->type, hash);
    return ggscope_hash(tensor->nb, sizeof tensor->nb, ggscope_hash(tensor->ne, sizeof tensor->ne, hash));
}

bool ggscope_check_skips_repeat(const struct ggscope_check_split *split, int32_t piece, int32_t end)
{
    uint64_t limit_ns = ggscope_checker.log->settings.repeats_ns;
    uint64_t order = split->moment.order + (uint64_t)(split->first + piece);
    uint64_t kind = (uint64_t)(split->device - ggscope_checker.devices);

    if (!limit_ns)
        return false;
    /* Where a split is judged anew, its earlier verdicts may have been taken back. */
    if (split->moment.graph != seen.graph || order <= seen.order) {
        memset(seen.kinds, 0, sizeof seen.kinds);
        seen.graph = split->moment.graph;
        seen.start_ns = ggscope_now_ns();
    }
    seen.order = order;
    for (int32_t i = piece; i < end; i++) {
        const struct ggml_tensor *node = split->nodes[i].tensor;

        kind = ggscope_hash(&node->op, sizeof node->op, hash_layout(node, kind));
        kind = split->nodes[i].has_work ? ggscope_hash(node->op_params, sizeof node->op_params, kind) : kind;
        for (size_t source = 0; source < GGSCOPE_MAX_SRC; source++)
            kind = hash_layout(node->src[source], kind);
    }

    bool is_repeat = seen.kinds[kind % SLOT_COUNT] == kind;
    seen.kinds[kind % SLOT_COUNT] = kind;
    return is_repeat && ggscope_now_ns() - seen.start_ns > limit_ns;
}
