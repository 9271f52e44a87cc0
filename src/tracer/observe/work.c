#include "tracer/observe/work.h"

#include <stdatomic.h>
#include <string.h>

#include "base/array.h"

enum op_class {
    NOT_LOOKED_UP,
    COMPUTES,
    ONLY_VIEWS
};

static const struct ggscope_ggml *bound;

/* Filled as ops turn up, because ggml's name table has no end marker. */
static _Atomic unsigned char classes[256];

void ggscope_work_bind(const struct ggscope_ggml *ggml)
{
    bound = ggml;
}

static enum op_class look_up(int op)
{
    static const char *const views[] = { "NONE", "VIEW", "RESHAPE", "PERMUTE", "TRANSPOSE" };
    const char *name = bound->op_name(op);

    for (size_t i = 0; i < GGSCOPE_COUNT(views); i++) {
        if (strcmp(name, views[i]) == 0)
            return ONLY_VIEWS;
    }
    return COMPUTES;
}

static enum op_class classify(int op)
{
    if ((size_t)op >= GGSCOPE_COUNT(classes))
        return look_up(op);

    enum op_class class = atomic_load_explicit(&classes[op], memory_order_relaxed);
    if (class == NOT_LOOKED_UP) {
        class = look_up(op);
        atomic_store_explicit(&classes[op], (unsigned char)class, memory_order_relaxed);
    }
    return class;
}

static bool is_empty(const struct ggml_tensor *tensor)
{
    return tensor->ne[0] == 0 || tensor->ne[1] == 0 || tensor->ne[2] == 0 || tensor->ne[3] == 0;
}

bool ggscope_has_work(const struct ggml_tensor *node)
{
    if (classify(node->op) == ONLY_VIEWS || is_empty(node))
        return false;
    if (bound->has_compute_flag && !(node->flags & GGSCOPE_FLAG_COMPUTE))
        return false;
    /* The result of SET_ROWS is a view of the whole table, even when no rows are set. */
    return !(node->view_src && node->src[0] && is_empty(node->src[0]));
}
