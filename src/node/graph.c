#include "node/graph.h"

#include <string.h>

#include "base/array.h"

enum {
    INPUT = 1 << 22,
    ROOT = 1 << 23,
    OVERWRITTEN_SHIFT = 24, /* four bits: one more than the source's number */
    RESIDENCE_SHIFT = 28    /* two bits */
};

int32_t ggscope_tensor_ggml_flags(const struct ggml_tensor *tensor)
{
    return tensor->flags & (INPUT - 1);
}

struct ggml_tensor *ggscope_graph_add_root(struct ggml_tensor *tensor)
{
    tensor->flags |= ROOT;
    return tensor;
}

void ggscope_graph_add_input(struct ggml_tensor *tensor)
{
    tensor->flags |= INPUT;
}

void ggscope_graph_expand(const struct ggscope_ggml *ggml, struct ggml_context *context, struct ggml_cgraph *graph,
                          struct ggml_tensor *result)
{
    for (int32_t mark = INPUT; mark <= ROOT; mark <<= 1)
        for (struct ggml_tensor *at = ggml->get_first_tensor(context); at; at = ggml->get_next_tensor(context, at))
            if (at->flags & mark)
                ggml->build_forward_expand(graph, at);
    ggml->build_forward_expand(graph, result);
}

/* Any build's list is a part of this one, which tests compare with each build's allocator. */
static bool runs_in_place(const char *op)
{
    static const char *const ops[] = {
        "ADD",           "ADD1",      "ADD_ID", "CLAMP",        "DIAG_MASK_INF", "DIAG_MASK_ZERO",
        "DIV",           "FILL",      "LOG",    "MUL",          "RMS_NORM",      "RMS_NORM_BACK",
        "ROPE",          "ROPE_BACK", "SCALE",  "SIGMOID_BACK", "SILU_BACK",     "SOFT_MAX",
        "SOFT_MAX_BACK", "SQR",       "SQRT",   "SUB",          "UNARY",
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(ops); i++)
        if (strcmp(op, ops[i]) == 0)
            return true;
    return false;
}

bool ggscope_tensor_can_overwrite(const struct ggscope_ggml *ggml, const struct ggml_tensor *node, int source)
{
    const struct ggml_tensor *input = node->src[source];
    return input && !node->view_src && !(input->view_src && input->view_offs) && input->type == node->type &&
           memcmp(input->ne, node->ne, sizeof node->ne) == 0 && memcmp(input->nb, node->nb, sizeof node->nb) == 0 &&
           runs_in_place(ggml->op_name(node->op));
}

void ggscope_tensor_overwrite(struct ggml_tensor *node, int source)
{
    node->flags |= (source + 1) << OVERWRITTEN_SHIFT;
}

/* Counts the uses as a source, which every view of the tensor is too. */
static size_t count_readers(const struct ggscope_ggml *ggml, struct ggml_context *context,
                            const struct ggml_tensor *tensor)
{
    size_t count = 0;
    for (struct ggml_tensor *at = ggml->get_first_tensor(context); at; at = ggml->get_next_tensor(context, at))
        for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
            count += at->src[i] == tensor;
    return count;
}

static bool has_one_reader(const struct ggscope_ggml *ggml, struct ggml_context *context,
                           const struct ggml_tensor *tensor)
{
    while (count_readers(ggml, context, tensor) == 1) {
        if (!tensor->view_src)
            return true;
        /* A view of a view names the owner at once, so a longer chain is left alone. */
        if (tensor->src[0] != tensor->view_src)
            return false;
        tensor = tensor->view_src;
    }
    return false;
}

size_t ggscope_graph_overwrite(const struct ggscope_ggml *ggml, struct ggml_context *context, int source)
{
    size_t count = 0;
    for (struct ggml_tensor *at = ggml->get_first_tensor(context); at; at = ggml->get_next_tensor(context, at)) {
        if (!ggscope_tensor_can_overwrite(ggml, at, source) ||
            ggscope_tensor_residence(at->src[source]) != GGSCOPE_RESIDENCE_COMPUTE ||
            !has_one_reader(ggml, context, at->src[source]))
            continue;
        ggscope_tensor_overwrite(at, source);
        count++;
    }
    return count;
}

const struct ggml_tensor *ggscope_tensor_owner(const struct ggml_tensor *tensor)
{
    for (;;) {
        int overwritten = (tensor->flags >> OVERWRITTEN_SHIFT) & 0xf;
        if (!tensor->view_src && !overwritten)
            return tensor;
        tensor = tensor->view_src ? tensor->view_src : tensor->src[overwritten - 1];
    }
}

struct ggml_tensor *ggscope_tensor_set_residence(struct ggml_tensor *tensor, enum ggscope_residence residence)
{
    (tensor->view_src ? tensor->view_src : tensor)->flags |= (int32_t)residence << RESIDENCE_SHIFT;
    return tensor;
}

enum ggscope_residence ggscope_tensor_residence(const struct ggml_tensor *tensor)
{
    return (enum ggscope_residence)((ggscope_tensor_owner(tensor)->flags >> RESIDENCE_SHIFT) & 3);
}
