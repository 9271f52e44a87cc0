/* The arithmetic and the memory traffic that a node needs, for rates such as GFLOP/s. */
#include <string.h>

#include "base/array.h"
#include "node/layout.h"

static bool is_op(const struct ggscope_node *node, const char *name)
{
    return strcmp(node->op, name) == 0;
}

static uint64_t elements(const struct ggscope_layout *layout)
{
    return (uint64_t)ggscope_layout_elements(layout);
}

static bool only_moves_data(const struct ggscope_node *node)
{
    static const char *const movers[] = {
        "CONCAT",      "CONT",     "CPY",    "DIAG",      "DIAG_MASK_INF", "DIAG_MASK_ZERO", "DUP",    "FILL",
        "GET_REL_POS", "GET_ROWS", "IM2COL", "IM2COL_3D", "PAD",           "PAD_REFLECT_1D", "REPEAT", "ROLL",
        "SET",         "SET_ROWS", "SLEEP",  "TRI",       "WIN_PART",      "WIN_UNPART",
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(movers); i++)
        if (is_op(node, movers[i]))
            return true;
    return false;
}

/* 0 for an op that is not made of dot products. */
static uint64_t multiply_adds(const struct ggscope_node *node)
{
    const uint64_t *first = (const uint64_t *)node->src[0].ne, *second = (const uint64_t *)node->src[1].ne;
    uint64_t outputs = elements(&node->dst);
    if (is_op(node, "MUL_MAT") || is_op(node, "MUL_MAT_ID"))
        return outputs * first[0];
    if (is_op(node, "OUT_PROD"))
        return outputs * first[1];
    if (is_op(node, "CONV_2D") || is_op(node, "CONV_2D_DW"))
        return outputs * first[0] * first[1] * first[2];
    if (is_op(node, "CONV_3D"))
        return outputs * first[0] * first[1] * first[2] * (uint64_t)ggscope_node_integer(node, "ic");
    if (is_op(node, "CONV_TRANSPOSE_1D"))
        return elements(&node->src[1]) * first[0] * first[1];
    if (is_op(node, "CONV_TRANSPOSE_2D"))
        return elements(&node->src[1]) * first[0] * first[1] * first[2];
    if (is_op(node, "SSM_CONV"))
        return outputs * second[0];
    if (is_op(node, "FLASH_ATTN_EXT")) {
        uint64_t keys = node->src[5].type[0] ? (uint64_t)node->src[5].ne[0] : second[1];
        return (elements(&node->src[0]) + outputs) * keys;
    }
    return 0;
}

uint64_t ggscope_node_flops(const struct ggscope_node *node)
{
    if (ggscope_node_is_no_work(node) || only_moves_data(node))
        return 0;
    uint64_t products = multiply_adds(node);
    if (products)
        return 2 * products;
    uint64_t inputs = elements(&node->src[0]), outputs = elements(&node->dst);
    return inputs > outputs ? inputs : outputs;
}

/* The bytes of `count` of the `total` equal parts of a tensor. */
static uint64_t part_bytes(const struct ggscope_layout *layout, uint64_t count, uint64_t total)
{
    return count < total ? ggscope_layout_bytes(layout) / total * count : ggscope_layout_bytes(layout);
}

static uint64_t rows(const struct ggscope_layout *layout)
{
    return layout->ne[0] ? elements(layout) / (uint64_t)layout->ne[0] : 0;
}

static uint64_t source_bytes(const struct ggscope_node *node, int index)
{
    const struct ggscope_layout *source = &node->src[index];
    if (index == 0 && is_op(node, "GET_ROWS"))
        return part_bytes(source, rows(&node->dst), rows(source));
    if (index == 0 && is_op(node, "MUL_MAT_ID"))
        return part_bytes(source, elements(&node->src[2]), (uint64_t)source->ne[2]);
    /* These are there for their place or their shape, and are never read. */
    if ((index == 1 && is_op(node, "CPY")) || (index == 2 && is_op(node, "SET_ROWS")) ||
        (index == 0 && (is_op(node, "IM2COL") || is_op(node, "IM2COL_3D") || is_op(node, "FILL"))))
        return 0;
    return ggscope_layout_bytes(source);
}

uint64_t ggscope_node_bytes(const struct ggscope_node *node)
{
    if (ggscope_node_is_no_work(node))
        return 0;
    uint64_t bytes = is_op(node, "SET_ROWS") ? part_bytes(&node->dst, rows(&node->src[0]), rows(&node->dst))
                                             : ggscope_layout_bytes(&node->dst);
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (node->src[i].type[0])
            bytes += source_bytes(node, i);
    return bytes;
}
