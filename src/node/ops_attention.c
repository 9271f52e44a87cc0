/* Softmax, rotary embeddings and attention. */
#include "node/ops.h"

#include <string.h>

#include "ggml/variants.h"

enum {
    ROPE_MULTIPLE_POSITIONS = 8 /* a bit of the mode */
};

static const struct ggscope_named_value rope_modes[] = {
    { "normal", 0 }, { "neox", 2 }, { "mrope", 8 }, { "vision", 24 }, { "imrope", 40 }, { 0 },
};

/* clang-format off */
static const ggscope_params soft_max_params = {
    { "scale", .is_real = true }, { "max_bias", .is_real = true, .is_optional = true },
};
static const ggscope_params rope_params = {
    [1] = { .name = "n_dims" }, { "mode", .names = rope_modes }, { "no_truncate", .is_optional = true }, { .name = "n_ctx_orig" },
    { "freq_base", .is_real = true }, { "freq_scale", .is_real = true }, { "ext_factor", .is_real = true, .is_optional = true },
    { "attn_factor", .is_real = true }, { "beta_fast", .is_real = true }, { "beta_slow", .is_real = true },
    { .name = "section0" }, { .name = "section1" }, { .name = "section2" }, { .name = "section3" },
    { "n_offs", .is_optional = true },
};
static const ggscope_params flash_params = {
    { "scale", .is_real = true }, { "max_bias", .is_real = true, .is_optional = true },
    { "logit_softcap", .is_real = true, .is_optional = true }, { "prec", .is_optional = true, .names = ggscope_precisions },
    { "n_kv_max", .is_optional = true }, { .name = "indexed_bias" },
};
/* clang-format on */

static struct ggml_tensor *build_soft_max_back(const struct ggscope_op_call *call)
{
    return GGSCOPE_AS(call, soft_max_ext)(call->context, call->src[0], call->src[1],
                                          ggscope_word_to_real(call->params[0]), ggscope_word_to_real(call->params[1]));
}

static struct ggml_tensor *build_soft_max(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    float scale = ggscope_word_to_real(call->params[0]);
    float max_bias = ggscope_word_to_real(call->params[1]);
    __typeof__(ggml->soft_max_ext) build = call->node->dst.is_view ? ggml->soft_max_ext_inplace : ggml->soft_max_ext;
    struct ggml_tensor *result = NULL;
    if (build)
        result = build(call->context, call->src[0], call->src[1], scale, max_bias);
    else if (ggml->soft_max_inplace) /* all that there was until September 2025 */
        result = ggml->soft_max_inplace(call->context, call->src[0]);
    if (result && call->src[2] && ggml->soft_max_add_sinks)
        ggml->soft_max_add_sinks(result, call->src[2]);
    return result;
}

static struct ggml_tensor *build_rope_with(const struct ggscope_op_call *call, __typeof__(call->ggml->rope_multi) multi)
{
    const struct ggscope_ggml *ggml = call->ggml;
    const int32_t *p = call->params;
    struct ggml_tensor *const *src = call->src;
    float real[6];
    int sections[4];
    memcpy(real, &p[5], sizeof real);
    memcpy(sections, &p[11], sizeof sections);

    struct ggml_tensor *result;
    if (!(p[2] & ROPE_MULTIPLE_POSITIONS))
        result = GGSCOPE_AS(call, rope_ext)(call->context, src[0], src[1], src[2], p[1], p[2], p[4], real[0], real[1],
                                            real[2], real[3], real[4], real[5]);
    else if (multi)
        result = multi(call->context, src[0], src[1], src[2], p[1], sections, p[2], p[4], real[0], real[1], real[2],
                       real[3], real[4], real[5]);
    else
        return NULL;
    if (p[3] && ggml->rope_set_truncate)
        ggml->rope_set_truncate(result, false);
    if (p[15] && ggml->rope_set_offset)
        ggml->rope_set_offset(result, p[15]);
    return result;
}

static struct ggml_tensor *build_rope(const struct ggscope_op_call *call)
{
    return build_rope_with(call, call->node->dst.is_view ? call->ggml->rope_multi_inplace : call->ggml->rope_multi);
}

static struct ggml_tensor *build_rope_back(const struct ggscope_op_call *call)
{
    return build_rope_with(call, call->ggml->rope_multi_back);
}

/* A setting that this build lacks stays unset, which the caller's comparison then finds. */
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

static struct ggml_tensor *build_indexer(const struct ggscope_op_call *call)
{
    return call->ggml->lightning_indexer(call->context, call->src[0], call->src[1], call->src[2], call->src[3]);
}

/* clang-format off */
#define ROPE .required = 2, .droppable = 1 << 2, .roles = { "input", "positions", "frequency factors" }, \
    .params = rope_params, .types = "aa", .shapes = ".e.y .e.y"

const struct ggscope_op ggscope_ops_attention[] = {
    /* A bias table folds the batches into its queries. Its `y`, which is always 1, keeps them from being varied. */
    { "FLASH_ATTN_EXT", build_flash, GGSCOPE_BUILDER(flash_attn_ext), .required = 3, .droppable = 1 << 3 | 1 << 4,
      .roles = { "Q", "K", "V", "mask", "sinks", "KV rows", "bias table", "bias indices" }, .params = flash_params,
      .types = "-Fab", .shapes = "ge.y h.ey hlEy glEy l.EY e... l... .e.y l..." },
    { "SOFT_MAX", build_soft_max, GGSCOPE_BUILDER(soft_max_ext), .required = 1, .droppable = 1 << 1 | 1 << 2,
      .roles = { "input", "mask", "sinks" }, .params = soft_max_params, .types = "aaf", .shapes = "rsxy rsxy rsXY x..." },
    { "SOFT_MAX_BACK", build_soft_max_back, GGSCOPE_BUILDER(soft_max_ext_back), GGSCOPE_BUILDER(soft_max_ext_back_inplace), 2,
      .roles = { "gradient", "output" }, .params = soft_max_params, .types = "aab", .shapes = "rsxy rsxy rsxy" },
    { "ROPE", build_rope, GGSCOPE_BUILDER(rope_ext), GGSCOPE_BUILDER(rope_ext_inplace), ROPE },
    { "ROPE_BACK", build_rope_back, GGSCOPE_BUILDER(rope_ext_back), ROPE },
    { "LIGHTNING_INDEXER", build_indexer, GGSCOPE_BUILDER(lightning_indexer), .required = 4,
      .roles = { "Q", "K", "weights", "mask" }, .types = "--a", .shapes = "lt.y hety h.ly et.y lt.Y" },
    { 0 },
};
/* clang-format on */
