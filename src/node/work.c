/* Whether a node asks anything of a backend. */
#include <stdatomic.h>
#include <string.h>

#include "node/ops.h"

enum op_kind {
    NOT_LOOKED_UP,
    COMPUTES,
    VIEWS
};

bool ggscope_op_is_view(const char *op)
{
    const struct ggscope_op *view = ggscope_ops_view;
    while (view->name && strcmp(view->name, op) != 0)
        view++;
    return view->name;
}

static bool is_empty(const int64_t ne[4])
{
    return !ne[0] || !ne[1] || !ne[2] || !ne[3];
}

/* `update` is the shape of src0 if the result is written in place, or NULL. The result of SET_ROWS is the whole table,
 * so it is not empty even when no rows are set. */
static bool has_work(bool is_view_op, const int64_t *result, const int64_t *update)
{
    return !is_view_op && !is_empty(result) && !(update && is_empty(update));
}

bool ggscope_node_has_work(const struct ggscope_node *node)
{
    return has_work(ggscope_op_is_view(node->op), node->dst.ne,
                    node->dst.is_view && node->src[0].type[0] ? node->src[0].ne : NULL);
}

bool ggscope_node_tensor_has_work(struct ggscope_node_work_cache *cache, const struct ggml_tensor *tensor)
{
    bool is_cached = (size_t)tensor->op < sizeof cache->kinds;
    enum op_kind kind =
        is_cached ? atomic_load_explicit(&cache->kinds[tensor->op], memory_order_relaxed) : NOT_LOOKED_UP;
    if (kind == NOT_LOOKED_UP) {
        kind = ggscope_op_is_view(cache->ggml->op_name(tensor->op)) ? VIEWS : COMPUTES;
        if (is_cached)
            atomic_store_explicit(&cache->kinds[tensor->op], kind, memory_order_relaxed);
    }
    return has_work(kind == VIEWS, tensor->ne, tensor->view_src && tensor->src[0] ? tensor->src[0]->ne : NULL) &&
           (!cache->ggml->has_compute_flag || (tensor->flags & GGSCOPE_FLAG_COMPUTE));
}
