/* DeepSeek V4's hyper-connections, which mix several residual streams. */
#include "node/family.h"

static const ggscope_params comb_params = { NAMED_REAL("eps"), NAMED("n_iter") };
static const ggscope_params pre_params = { NAMED_REAL("scale"), NAMED("gated") };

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
    /* An older builder would dereference a NULL `comb`. It became optional with the gated form of DSV4_HC_PRE. */
    if (!call->src[3] && !call->ggml->dsv4_hc_pre_gated)
        return NULL;
    return call->ggml->dsv4_hc_post(call->context, call->src[0], call->src[1], call->src[2], call->src[3]);
}

BUILD(build_comb, dsv4_hc_comb, src[0], src[1], src[2], REAL_PARAM(0), p[1])

/* clang-format off */
const struct ggscope_op ggscope_ops_hyper_connection[] = {
    { "DSV4_HC_COMB", build_comb, BUILDER(dsv4_hc_comb), .required = 3, .roles = { "mixes", "scale", "base" },
      .params = comb_params, .shapes = { { FIXED, FIXED, TOKENS }, { FIXED, TOKENS } } },
    { "DSV4_HC_PRE", build_pre, BUILDER(dsv4_hc_pre), .required = 2, .roles = { "input", "weights" },
      .params = pre_params },
    { "DSV4_HC_POST", build_post, BUILDER(dsv4_hc_post), .required = 3,
      .roles = { "input", "residual", "post", "comb" },
      .shapes = { { COLUMNS, FIXED, TOKENS }, { COLUMNS, TOKENS }, { COLUMNS, FIXED, TOKENS }, { FIXED, TOKENS },
                  { FIXED, FIXED, TOKENS } } },
    { 0 },
};
