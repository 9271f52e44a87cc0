/* Matrix products. */
#include "node/family.h"

/* clang-format off */
static const ggscope_params product_params = {
    [0] = { "prec", .is_optional = true, .names = ggscope_precisions }, [1] = NAMED_OPTION("hint"),
    [3] = { "src1_prec", .is_optional = true, .names = ggscope_precisions },
};
/* clang-format on */

/* A setting that this build lacks stays unset, and ggscope_node_build then reports the difference. */
static struct ggml_tensor *set_product_params(const struct ggscope_op_call *call, struct ggml_tensor *result)
{
    const struct ggscope_ggml *ggml = call->ggml;
    (void)ggscope_ggml_set_precision(ggml, result, call->params[0]);
    if (call->params[1] && ggml->mul_mat_set_hint)
        ggml->mul_mat_set_hint(result, call->params[1]);
    if (call->params[3] && ggml->prec_set_src)
        (void)ggml->prec_set_src(result, call->params[3], 1);
    return result;
}

BUILD_BY(build_mul_mat, set_product_params(call, ggscope_op_build_2(call)))
BUILD_BY(build_mul_mat_id, set_product_params(call, ggscope_op_build_3(call)))
COST(product_cost, ELEMENTS(*dst) * src[0].ne[0])
COST(outer_product_cost, ELEMENTS(*dst) * src[0].ne[1])
COST(unpicked_experts, ggscope_layout_bytes_after(&src[0], ELEMENTS(src[2]), src[0].ne[2]))

/* clang-format off */
const struct ggscope_op ggscope_ops_matrix_product[] = {
    { "MUL_MAT", build_mul_mat, BUILDER(mul_mat), .required = 2, .params = product_params,
      .types = { KEPT, TYPE_A, TYPE_B },
      .shapes = { { M, N, NE2, NE3 }, { K, M, DIVIDES(NE2), DIVIDES(NE3) }, { K, N, NE2, NE3 } },
      .multiply_adds = product_cost },
    { "MUL_MAT_ID", build_mul_mat_id, BUILDER(mul_mat_id), .required = 3, .roles = { "experts", "input", "ids" },
      .params = product_params, .types = { KEPT, TYPE_A, TYPE_B },
      .shapes = { { M, FIXED, N }, { K, M }, { K, FIXED, N }, { FIXED, N } }, .multiply_adds = product_cost,
      .bytes_skipped = unpicked_experts },
    { "OUT_PROD", ggscope_op_build_2, BUILDER(out_prod), .required = 2, .types = { KEPT, TYPE_A, TYPE_B },
      .shapes = { { M, N, NE2, NE3 }, { M, K, DIVIDES(NE2), DIVIDES(NE3) }, { N, K, NE2, NE3 } },
      .multiply_adds = outer_product_cost },
    { 0 },
};
