#include "tracer/observe/work.h"

static struct ggscope_node_work_cache cache;

void ggscope_work_bind(const struct ggscope_ggml *ggml)
{
    cache.ggml = ggml;
}

bool ggscope_has_work(const struct ggml_tensor *node)
{
    return ggscope_node_tensor_has_work(&cache, node);
}

const char *ggscope_op_of(const struct ggml_tensor *node)
{
    return cache.ggml->op_name(node->op);
}

static bool is_empty(const struct ggml_tensor *tensor)
{
    return tensor && (!tensor->ne[0] || !tensor->ne[1] || !tensor->ne[2] || !tensor->ne[3]);
}

bool ggscope_is_empty_op(const struct ggml_tensor *node)
{
    return (is_empty(node) || (node->view_src && is_empty(node->src[0]))) && !ggscope_op_is_view(ggscope_op_of(node));
}
