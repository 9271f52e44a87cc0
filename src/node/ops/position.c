/* Rotary and sinusoidal position embeddings, and ranges. */
#include "node/family.h"

#include <string.h>

#define ROPE_MULTIPLE_POSITIONS 8 /* a bit of the mode */

/* clang-format off */
static const struct ggscope_named_value rope_modes[] = {
    { "normal", 0 }, { "neox", 2 }, { "mrope", 8 }, { "vision", 24 }, { "imrope", 40 }, { 0 },
};
static const ggscope_params rope_params = {
    [1] = NAMED("n_dims"), { "mode", .names = rope_modes }, NAMED_OPTION("no_truncate"), NAMED("n_ctx_orig"),
    NAMED_REAL("freq_base"), NAMED_REAL("freq_scale"), { "ext_factor", .is_real = true, .is_optional = true },
    NAMED_REAL("attn_factor"), NAMED_REAL("beta_fast"), NAMED_REAL("beta_slow"), NAMED("section0"), NAMED("section1"),
    NAMED("section2"), NAMED("section3"), NAMED_OPTION("n_offs"),
};
static const ggscope_params arange_params = { NAMED_REAL("start"), NAMED_REAL("stop"), NAMED_REAL("step") };
static const ggscope_params timestep_params = { NAMED("dim"), NAMED("max_period") };
/* clang-format on */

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

BUILD_BY(build_rope, build_rope_with(call, dst->is_view ? call->ggml->rope_multi_inplace : call->ggml->rope_multi))
BUILD_BY(build_rope_back, build_rope_with(call, call->ggml->rope_multi_back))
BUILD(build_arange, arange, REAL_PARAM(0), REAL_PARAM(1), REAL_PARAM(2))
BUILD(build_timestep, timestep_embedding, src[0], p[0], p[1])

/* clang-format off */
#define ROPE .required = 2, .droppable = 1 << 2, .roles = { "input", "positions", "frequency factors" }, \
    .params = rope_params, .types = { TYPE_A, TYPE_A }, \
    .shapes = { { FIXED, HEADS, FIXED, NE3 }, { FIXED, HEADS, FIXED, NE3 } }

const struct ggscope_op ggscope_ops_position[] = {
    { "ROPE", build_rope, BUILDER(rope_ext), BUILDER(rope_ext_inplace), ROPE },
    { "ROPE_BACK", build_rope_back, BUILDER(rope_ext_back), ROPE },
    { "ARANGE", build_arange, BUILDER(arange), .params = arange_params },
    { "TIMESTEP_EMBEDDING", build_timestep, ONE_INPUT(timestep_embedding), .params = timestep_params,
      .types = { KEPT, TYPE_A } },
    { 0 },
};
