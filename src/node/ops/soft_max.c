/* Softmax and its gradient. */
#include "node/family.h"

/* clang-format off */
static const ggscope_params soft_max_params = {
    NAMED_REAL("scale"), { "max_bias", .is_real = true, .is_optional = true },
};
/* clang-format on */

static struct ggml_tensor *build_soft_max(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    float scale = ggscope_word_to_real(call->params[0]);
    float max_bias = ggscope_word_to_real(call->params[1]);
    __typeof__(ggml->soft_max_ext) build = call->node->dst.is_view ? ggml->soft_max_ext_inplace : ggml->soft_max_ext;
    struct ggml_tensor *result = NULL;
    if (build)
        result = build(call->context, call->src[0], call->src[1], scale, max_bias);
    else if (ggml->soft_max_inplace) /* the only in-place form until September 2025 */
        result = ggml->soft_max_inplace(call->context, call->src[0]);
    if (result && call->src[2] && ggml->soft_max_add_sinks)
        ggml->soft_max_add_sinks(result, call->src[2]);
    return result;
}

BUILD(build_soft_max_back, soft_max_ext, src[0], src[1], REAL_PARAM(0), REAL_PARAM(1))

/* clang-format off */
const struct ggscope_op ggscope_ops_soft_max[] = {
    { "SOFT_MAX", build_soft_max, BUILDER(soft_max_ext), .required = 1, .droppable = 1 << 1 | 1 << 2,
      .roles = { "input", "mask", "sinks" }, .params = soft_max_params, .types = { TYPE_A, TYPE_A, F32_OR_F16 },
      .shapes = { ALL_AXES, ALL_AXES, { COLUMNS, ROWS, DIVIDES(NE2), DIVIDES(NE3) }, { NE2 } } },
    { "SOFT_MAX_BACK", build_soft_max_back, BUILDER(soft_max_ext_back), BUILDER(soft_max_ext_back_inplace), 2,
      .roles = { "gradient", "output" }, .params = soft_max_params, .types = { TYPE_A, TYPE_A, TYPE_B },
      .shapes = { ALL_AXES, ALL_AXES, ALL_AXES } },
    { 0 },
};
