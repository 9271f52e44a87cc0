/* Attention in one op, and the ops that choose which keys it looks at. */
#include "node/family.h"

#include <string.h>

/* clang-format off */
static const ggscope_params flash_params = {
    NAMED_REAL("scale"), { "max_bias", .is_real = true, .is_optional = true },
    { "logit_softcap", .is_real = true, .is_optional = true },
    { "prec", .is_optional = true, .names = ggscope_precisions }, NAMED_OPTION("n_kv_max"), NAMED("indexed_bias"),
};
/* clang-format on */

/* A setting that this build lacks stays unset, and ggscope_node_build then reports the difference. */
static struct ggml_tensor *build_flash(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    struct ggml_tensor *const *src = call->src;
    float real[3];
    memcpy(real, call->params, sizeof real);

    struct ggml_tensor *result;
    if (!src[5])
        result = ggml->flash_attn_ext(call->context, src[0], src[1], src[2], src[3], real[0], real[1], real[2]);
    else if (ggml->flash_attn_ext_rows && src[3])
        result =
            ggml->flash_attn_ext_rows(call->context, src[0], src[1], src[2], src[3], src[5], real[0], real[1], real[2]);
    else
        return NULL;
    (void)ggscope_ggml_set_precision(ggml, result, call->params[3]);
    if (call->params[4] && ggml->flash_attn_ext_set_n_kv_max)
        ggml->flash_attn_ext_set_n_kv_max(result, call->params[4]);
    if (src[4] && ggml->flash_attn_ext_add_sinks)
        ggml->flash_attn_ext_add_sinks(result, src[4]);
    if (src[6] && src[7] && ggml->flash_attn_ext_add_indexed_bias)
        ggml->flash_attn_ext_add_indexed_bias(result, src[6], src[7]);
    return result;
}

BUILD(build_indexer, lightning_indexer, src[0], src[1], src[2], src[3])
BUILD(build_top_k_mask, top_k_mask, src[0], src[1], src[2], src[3], src[4])
/* With KV rows, only the keys that they list count. */
COST(attention_cost, (ELEMENTS(src[0]) + ELEMENTS(*dst)) * (src[5].type[0] ? src[5].ne[0] : src[1].ne[1]))

/* clang-format off */
const struct ggscope_op ggscope_ops_attention[] = {
    /* A bias table folds the batches into its queries. Its NE3, which is always 1, keeps them from being varied. */
    { "FLASH_ATTN_EXT", build_flash, BUILDER(flash_attn_ext), .required = 3, .droppable = 1 << 3 | 1 << 4,
      .roles = { "Q", "K", "V", "mask", "sinks", "KV rows", "bias table", "bias indices" }, .params = flash_params,
      .types = { KEPT, TO_F32, TYPE_A, TYPE_B },
      .shapes = { { V_HEAD_SIZE, HEADS, FIXED, NE3 }, { HEAD_SIZE, FIXED, HEADS, NE3 },
                  { HEAD_SIZE, KV_LENGTH, DIVIDES(HEADS), NE3 }, { V_HEAD_SIZE, KV_LENGTH, DIVIDES(HEADS), NE3 },
                  { KV_LENGTH, FIXED, DIVIDES(HEADS), DIVIDES(NE3) }, { HEADS }, { KV_LENGTH },
                  { FIXED, HEADS, FIXED, NE3 }, { KV_LENGTH } }, .multiply_adds = attention_cost },
    { "LIGHTNING_INDEXER", build_indexer, BUILDER(lightning_indexer), .required = 4,
      .roles = { "Q", "K", "weights", "mask" }, .types = { KEPT, KEPT, TYPE_A },
      .shapes = { { KV_LENGTH, TOKENS, FIXED, NE3 }, { HEAD_SIZE, HEADS, TOKENS, NE3 },
                  { HEAD_SIZE, FIXED, KV_LENGTH, NE3 }, { HEADS, TOKENS, FIXED, NE3 },
                  { KV_LENGTH, TOKENS, FIXED, DIVIDES(NE3) } } },
    { "TOP_K_MASK", build_top_k_mask, BUILDER(top_k_mask), .required = 2, .droppable = 1 << 2 | 1 << 3 | 1 << 4,
      .roles = { "mask", "picks", "scores", "blocks", "extra cells" }, .types = { F32_OR_F16, F32_OR_F16 },
      .shapes = { { KV_LENGTH }, { KV_LENGTH } } },
    { 0 },
};
