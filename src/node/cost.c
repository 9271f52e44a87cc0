/* The arithmetic and the memory traffic that a node needs, for rates such as GFLOP/s. */
#include "node/layout.h"
#include "node/ops.h"

uint64_t ggscope_node_flops(const struct ggscope_node *node)
{
    const struct ggscope_op *op = ggscope_op_find(node->op);
    if (!ggscope_node_has_work(node) || (op && op->only_moves_data))
        return 0;
    uint64_t products = op && op->multiply_adds ? op->multiply_adds(node) : 0;
    if (products)
        return 2 * products;
    uint64_t inputs = ggscope_layout_elements(&node->src[0]), outputs = ggscope_layout_elements(&node->dst);
    return inputs > outputs ? inputs : outputs;
}

uint64_t ggscope_node_bytes(const struct ggscope_node *node)
{
    if (!ggscope_node_has_work(node))
        return 0;
    const struct ggscope_op *op = ggscope_op_find(node->op);
    uint64_t bytes = ggscope_layout_bytes(&node->dst);
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (node->src[i].type[0] && !(op && op->unread >> i & 1))
            bytes += ggscope_layout_bytes(&node->src[i]);
    return bytes - (op && op->bytes_skipped ? op->bytes_skipped(node) : 0);
}
