#include "node/node.h"

#include <string.h>

static void copy_name(char *destination, size_t capacity, const char *name)
{
    if (name)
        memcpy(destination, name, strnlen(name, capacity - 1));
}

/* The tensors that own the storages seen so far. */
struct owners {
    const struct ggml_tensor *tensors[1 + GGSCOPE_MAX_SRC];
    uint32_t count;
};

static void capture_layout(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor, struct owners *owners,
                           struct ggscope_layout *out)
{
    copy_name(out->type, sizeof out->type, ggml->type_name(tensor->type));
    for (int i = 0; i < 4; i++) {
        out->ne[i] = tensor->ne[i];
        out->nb[i] = tensor->nb[i];
    }
    out->is_view = tensor->view_src != NULL;
    out->offset = out->is_view ? tensor->view_offs : 0;

    /* ggml points a view of a view straight at the owner. */
    const struct ggml_tensor *owner = out->is_view ? tensor->view_src : tensor;
    while (out->storage < owners->count && owners->tensors[out->storage] != owner)
        out->storage++;
    if (out->storage == owners->count)
        owners->tensors[owners->count++] = owner;
}

void ggscope_node_capture(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor, struct ggscope_node *out)
{
    struct owners owners = { 0 };
    memset(out, 0, sizeof *out);
    copy_name(out->op, sizeof out->op, ggml->op_desc(tensor));
    memcpy(out->params, tensor->op_params, sizeof out->params);
    capture_layout(ggml, tensor, &owners, &out->dst);
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (tensor->src[i])
            capture_layout(ggml, tensor->src[i], &owners, &out->src[i]);
}
