/* Reductions, sorting, normalisation and losses. */
#include "node/ops.h"

#include "ggml/variants.h"

static const struct ggscope_named_value orders[] = { { "ascending", 0 }, { "descending", 1 }, { 0 } };

static const ggscope_params norm_params = { { "eps", .is_real = true } };
static const ggscope_params group_norm_params = { { .name = "n_groups" }, { "eps", .is_real = true } };
static const ggscope_params argsort_params = { { "order", .is_optional = true, .names = orders } };

static struct ggml_tensor *build_group_norm(const struct ggscope_op_call *call)
{
    return GGSCOPE_AS(call, group_norm)(call->context, call->src[0], call->params[0],
                                        ggscope_word_to_real(call->params[1]));
}

static struct ggml_tensor *build_rms_norm_back(const struct ggscope_op_call *call)
{
    return call->ggml->rms_norm_back(call->context, call->src[0], call->src[1], ggscope_word_to_real(call->params[0]));
}

static struct ggml_tensor *build_top_k(const struct ggscope_op_call *call)
{
    return ggscope_ggml_top_k(call->ggml, call->context, call->src[0], (int)call->node->dst.ne[0]);
}

/* A row is never shorter than the k that are taken from it. */
static bool derive_top_k(int64_t *const ne[GGSCOPE_NODE_TENSORS], const int32_t *params)
{
    (void)params;
    return ne[0][0] <= ne[1][0];
}

static struct ggml_tensor *build_top_k_mask(const struct ggscope_op_call *call)
{
    struct ggml_tensor *const *src = call->src;
    return call->ggml->top_k_mask(call->context, src[0], src[1], src[2], src[3], src[4]);
}

/* clang-format off */
#define ONE(builder) GGSCOPE_BUILDER(builder), .required = 1, .roles = { "input" }
#define NORM(builder) ONE(builder), .in_place = GGSCOPE_BUILDER(builder##_inplace), .types = "aa", .shapes = "rsxy rsxy"

const struct ggscope_op ggscope_ops_reduction[] = {
    { "RMS_NORM", ggscope_op_build_real, NORM(rms_norm), .params = norm_params },
    { "NORM", ggscope_op_build_real, NORM(norm), .params = norm_params },
    { "L2_NORM", ggscope_op_build_real, NORM(l2_norm), .params = norm_params },
    { "GROUP_NORM", build_group_norm, NORM(group_norm), .params = group_norm_params },
    { "RMS_NORM_BACK", build_rms_norm_back, GGSCOPE_BUILDER(rms_norm_back), .required = 2,
      .roles = { "gradient", "input" }, .params = norm_params, .types = "aab", .shapes = "rsxy rsxy rsxy" },

    { "SUM", ggscope_op_build_1, ONE(sum), .types = "aa", .shapes = ".... rsxy" },
    { "SUM_ROWS", ggscope_op_build_1, ONE(sum_rows), .types = "aa", .shapes = ".sxy rsxy" },
    { "CUMSUM", ggscope_op_build_1, ONE(cumsum), .shapes = "rsxy rsxy" },
    { "MEAN", ggscope_op_build_1, ONE(mean), .types = "-a", .shapes = ".sxy rsxy" },
    { "ARGMAX", ggscope_op_build_1, ONE(argmax), .types = "-a", .shapes = "s... rs.." },
    { "COUNT_EQUAL", ggscope_op_build_2, GGSCOPE_BUILDER(count_equal), .required = 2, .types = "-nn", .shapes = ".... rsxy rsxy" },

    { "ARGSORT", ggscope_op_build_integer, ONE(argsort), .params = argsort_params, .types = "-a", .shapes = "rsxy rsxy" },
    { "TOP_K", build_top_k, ONE(top_k), .types = "-a", .shapes = "ksxy rsxy", .derive = derive_top_k },
    { "TOP_K_MASK", build_top_k_mask, GGSCOPE_BUILDER(top_k_mask), .required = 2, .droppable = 1 << 2 | 1 << 3 | 1 << 4,
      .roles = { "mask", "picks", "scores", "blocks", "extra cells" }, .types = "ff", .shapes = "l... l..." },

    { "CROSS_ENTROPY_LOSS", ggscope_op_build_2, GGSCOPE_BUILDER(cross_entropy_loss), .required = 2,
      .roles = { "logits", "labels" }, .types = "aab", .shapes = ".... rsxy rsxy" },
    { "CROSS_ENTROPY_LOSS_BACK", ggscope_op_build_3, GGSCOPE_BUILDER(cross_entropy_loss_back), .required = 3,
      .roles = { "gradient", "logits", "labels" }, .types = "aFab", .shapes = "rsxy .... rsxy rsxy" },
    { 0 },
};
/* clang-format on */
