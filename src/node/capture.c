#include "node/node.h"

#include <string.h>

#include "node/graph.h"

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
    out->is_repacked = ggscope_tensor_residence(tensor) == GGSCOPE_RESIDENCE_REPACKED;

    const struct ggml_tensor *owner = ggscope_tensor_owner(tensor);
    while (out->storage < owners->count && owners->tensors[out->storage] != owner)
        out->storage++;
    if (out->storage == owners->count)
        owners->tensors[owners->count++] = owner;
}

/* `overwritten` is a source whose memory the result has taken, or NULL. */
static void capture(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor,
                    const struct ggml_tensor *overwritten, struct ggscope_node *out)
{
    struct owners owners = { 0 };
    memset(out, 0, sizeof *out);
    copy_name(out->op, sizeof out->op, ggml->op_desc(tensor));
    memcpy(out->params, tensor->op_params, sizeof out->params);
    capture_layout(ggml, tensor, &owners, &out->dst);
    if (overwritten)
        owners.tensors[0] = ggscope_tensor_owner(overwritten);
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (tensor->src[i])
            capture_layout(ggml, tensor->src[i], &owners, &out->src[i]);
}

void ggscope_node_capture(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor, struct ggscope_node *out)
{
    capture(ggml, tensor, NULL, out);
}

/* The CPU device's extra buffer types are the only ones of its own that it does not call host memory. */
static bool is_repacked(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor)
{
    return tensor->buffer && ggscope_ggml_has(ggml, GGSCOPE_FEATURE_BUFFERS) &&
           !ggml->backend_buffer_is_host(tensor->buffer) && ggscope_ggml_is_host_memory(ggml, tensor->buffer);
}

void ggscope_node_capture_placed(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor,
                                 struct ggscope_node *out)
{
    const struct ggml_tensor *overwritten = NULL;
    for (int i = 0; i < GGSCOPE_MAX_SRC && tensor->data && !overwritten; i++) {
        const struct ggml_tensor *source = tensor->src[i];
        /* Two buffers of a GPU may have the same addresses. */
        if (source && source->data == tensor->data && source->buffer == tensor->buffer &&
            ggscope_tensor_can_overwrite(ggml, tensor, i))
            overwritten = source;
    }
    capture(ggml, tensor, overwritten, out);
    if (tensor->src[0] && !tensor->view_src && is_repacked(ggml, tensor->src[0]))
        out->src[0].is_repacked = true;
}
