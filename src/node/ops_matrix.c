/* Matrix products, and the mixing of hyper-connections. */
#include "node/ops.h"

#include "ggml/variants.h"

static const ggscope_params product_params = {
    [0] = { "prec", .is_optional = true, .names = ggscope_precisions },
    [1] = { "hint", .is_optional = true },
    [3] = { "src1_prec", .is_optional = true, .names = ggscope_precisions },
};
static const ggscope_params comb_params = { { "eps", .is_real = true }, { .name = "n_iter" } };
static const ggscope_params pre_params = { { "scale", .is_real = true }, { .name = "gated" } };

/* A setting that this build lacks stays unset, which the caller's comparison then finds. */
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

static struct ggml_tensor *build_mul_mat(const struct ggscope_op_call *call)
{
    return set_product_params(call, ggscope_op_build_2(call));
}

static struct ggml_tensor *build_mul_mat_id(const struct ggscope_op_call *call)
{
    return set_product_params(call, ggscope_op_build_3(call));
}

static struct ggml_tensor *build_solve_tri(const struct ggscope_op_call *call)
{
    return call->ggml->solve_tri(call->context, call->src[0], call->src[1], true, true, false);
}

static struct ggml_tensor *build_comb(const struct ggscope_op_call *call)
{
    return call->ggml->dsv4_hc_comb(call->context, call->src[0], call->src[1], call->src[2],
                                    ggscope_word_to_real(call->params[0]), call->params[1]);
}

static struct ggml_tensor *build_pre(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    if (!call->params[1])
        return ggscope_op_build_2(call);
    if (!ggml->dsv4_hc_pre_gated)
        return NULL;
    return ggml->dsv4_hc_pre_gated(call->context, call->src[0], call->src[1], ggscope_word_to_real(call->params[0]));
}

static struct ggml_tensor *build_post(const struct ggscope_op_call *call)
{
    /* An older builder would follow a NULL `comb`. It became optional with the gated form of DSV4_HC_PRE. */
    if (!call->src[3] && !call->ggml->dsv4_hc_pre_gated)
        return NULL;
    return call->ggml->dsv4_hc_post(call->context, call->src[0], call->src[1], call->src[2], call->src[3]);
}

/* clang-format off */
const struct ggscope_op ggscope_ops_matrix[] = {
    { "MUL_MAT", build_mul_mat, GGSCOPE_BUILDER(mul_mat), .required = 2, .params = product_params,
      .types = "-ab", .shapes = "mnxy kmXY knxy" },
    { "MUL_MAT_ID", build_mul_mat_id, GGSCOPE_BUILDER(mul_mat_id), .required = 3, .roles = { "experts", "input", "ids" },
      .params = product_params, .types = "-ab", .shapes = "m.n. km.. k.n. .n.." },
    { "OUT_PROD", ggscope_op_build_2, GGSCOPE_BUILDER(out_prod), .required = 2, .types = "-ab", .shapes = "mnxy mkXY nkxy" },
    { "SOLVE_TRI", build_solve_tri, GGSCOPE_BUILDER(solve_tri), .required = 2, .roles = { "A", "B" }, .shapes = "knxy nnxy knxy" },

    { "DSV4_HC_COMB", build_comb, GGSCOPE_BUILDER(dsv4_hc_comb), .required = 3, .roles = { "mixes", "scale", "base" },
      .params = comb_params, .shapes = "..t. .t.." },
    { "DSV4_HC_PRE", build_pre, GGSCOPE_BUILDER(dsv4_hc_pre), .required = 2, .roles = { "input", "weights" }, .params = pre_params },
    { "DSV4_HC_POST", build_post, GGSCOPE_BUILDER(dsv4_hc_post), .required = 3, .roles = { "input", "residual", "post", "comb" },
      .shapes = "r.t. rt.. r.t. .t.. ..t." },
    { 0 },
};
/* clang-format on */
