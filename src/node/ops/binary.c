/* Arithmetic on two tensors. */
#include "node/family.h"

#include <string.h>

static struct ggml_tensor *build_add(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    if (strcmp(call->node->dst.type, call->node->src[0].type) == 0)
        return ggscope_op_build_2(call);
    return ggml->add_cast ? ggml->add_cast(call->context, call->src[0], call->src[1], RESULT_TYPE(call)) : NULL;
}

/* clang-format off */
#define BINARY(builder) BUILDER(builder), BUILDER(builder##_inplace), 2, .types = { TYPE_A, TYPE_A, TYPE_B }, \
    .shapes = { ALL_AXES, ALL_AXES, { DIVIDES(COLUMNS), DIVIDES(ROWS), DIVIDES(NE2), DIVIDES(NE3) } }

const struct ggscope_op ggscope_ops_binary[] = {
    { "ADD", build_add, BINARY(add) },
    { "MUL", ggscope_op_build_2, BINARY(mul) },
    { "SUB", ggscope_op_build_2, BINARY(sub) },
    { "DIV", ggscope_op_build_2, BINARY(div) },
    { "ADD1", ggscope_op_build_2, BUILDER(add1), BUILDER(add1_inplace), 2, .types = { TYPE_A, TYPE_A, TYPE_B },
      .shapes = { ALL_AXES, ALL_AXES } },
    { "ADD_ID", ggscope_op_build_3, BUILDER(add_id), .required = 3, .roles = { "input", "biases", "ids" },
      .types = { TYPE_A, TYPE_A, TYPE_B },
      .shapes = { { COLUMNS, FIXED, TOKENS }, { COLUMNS, FIXED, TOKENS }, { COLUMNS }, { FIXED, TOKENS } } },
    { 0 },
};
