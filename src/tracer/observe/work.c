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
