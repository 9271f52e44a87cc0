/* Ops that copy a tensor, or write over part of one. */
#include "node/family.h"

/* clang-format off */
static const ggscope_params set_params = {
    NAMED("nb1"), NAMED("nb2"), NAMED("nb3"), NAMED("offset"), NAMED("inplace"),
};
static const ggscope_params sleep_params = { NAMED("us") };
/* clang-format on */

static struct ggml_tensor *build_cpy(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    if (call->src[1])
        return ggml->cpy(call->context, call->src[0], call->src[1]);
    return ggml->cast(call->context, call->src[0], RESULT_TYPE(call));
}

BUILD(build_set, set, src[0], src[1], (uint32_t)p[0], (uint32_t)p[1], (uint32_t)p[2], (uint32_t)p[3])

/* clang-format off */
#define SET(builder) build_set, BUILDER(builder), BUILDER(builder##_inplace), 2, .roles = { "base", "patch" }, \
    .params = set_params

const struct ggscope_op ggscope_ops_copy[] = {
    { "CPY", build_cpy, BUILDER(cpy), .required = 1, .roles = { "source", "destination" },
      .types = { TYPE_B, TYPE_A, TYPE_B }, .shapes = { ALL_AXES, ALL_AXES, ALL_AXES }, .only_moves_data = true,
      .unread = 1 << 1 },
    { "CONT", ggscope_op_build_to_shape, ONE_INPUT(cont_4d), ELEMENTWISE, .only_moves_data = true },
    { "DUP", ggscope_op_build_1, ONE_INPUT(dup), .in_place = BUILDER(dup_inplace), ELEMENTWISE,
      .only_moves_data = true },
    { "SET", SET(set), .types = { TO_F32, TO_F32, TO_F32 }, .only_moves_data = true },
    { "ACC", SET(acc) },
    { "SLEEP", ggscope_op_build_integer, ONE_INPUT(sleep), .params = sleep_params, .only_moves_data = true },
    { 0 },
};
