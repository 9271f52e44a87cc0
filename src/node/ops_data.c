/* Ops that view, copy, gather or make data. */
#include "node/ops.h"

#include <string.h>

#include "ggml/variants.h"

static const struct ggscope_named_value triangles[] = {
    { "upper_diag", 0 }, { "upper", 1 }, { "lower_diag", 2 }, { "lower", 3 }, { 0 },
};

/* clang-format off */
static const ggscope_params view_params = { { .name = "offset" }, { .name = "offset_high" } };
static const ggscope_params permute_params = { { .name = "axis0" }, { .name = "axis1" }, { .name = "axis2" }, { .name = "axis3" } };
static const ggscope_params set_params = {
    { .name = "nb1" }, { .name = "nb2" }, { .name = "nb3" }, { .name = "offset" }, { .name = "inplace" },
};
static const ggscope_params concat_params = { { .name = "dim" } };
static const ggscope_params pad_params = {
    { .name = "lp0" }, { .name = "rp0" }, { .name = "lp1" }, { .name = "rp1" },
    { .name = "lp2" }, { .name = "rp2" }, { .name = "lp3" }, { .name = "rp3" }, { "circular", .is_optional = true },
};
static const ggscope_params reflect_params = { { .name = "p0" }, { .name = "p1" } };
static const ggscope_params roll_params = {
    { "shift0", .is_optional = true }, { "shift1", .is_optional = true },
    { "shift2", .is_optional = true }, { "shift3", .is_optional = true },
};
static const ggscope_params diag_mask_params = { { "n_past", .is_optional = true } };
static const ggscope_params tri_params = { { "tri_type", .is_optional = true, .names = triangles } };
static const ggscope_params arange_params = {
    { "start", .is_real = true }, { "stop", .is_real = true }, { "step", .is_real = true },
};
static const ggscope_params sleep_params = { { .name = "us" } };
/* clang-format on */

/* Some builders take the result's shape from a tensor that does not become a source. */
static struct ggml_tensor *new_shape(const struct ggscope_op_call *call)
{
    return call->ggml->new_tensor(call->context, call->src[0]->type, 4, call->node->dst.ne);
}

static struct ggml_tensor *build_view(const struct ggscope_op_call *call)
{
    const struct ggscope_layout *dst = &call->node->dst;
    return call->ggml->view_4d(call->context, call->src[0], dst->ne[0], dst->ne[1], dst->ne[2], dst->ne[3], dst->nb[1],
                               dst->nb[2], dst->nb[3], dst->offset - call->node->src[0].offset);
}

static struct ggml_tensor *build_permute(const struct ggscope_op_call *call)
{
    const int32_t *axes = call->params;
    return call->ggml->permute(call->context, call->src[0], axes[0], axes[1], axes[2], axes[3]);
}

static struct ggml_tensor *build_to_shape(const struct ggscope_op_call *call)
{
    const int64_t *ne = call->node->dst.ne;
    return GGSCOPE_AS(call, cont_4d)(call->context, call->src[0], ne[0], ne[1], ne[2], ne[3]);
}

static struct ggml_tensor *build_repeat_back(const struct ggscope_op_call *call)
{
    return call->ggml->repeat_back(call->context, call->src[0], new_shape(call));
}

static struct ggml_tensor *build_cpy(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    if (call->src[1])
        return ggml->cpy(call->context, call->src[0], call->src[1]);
    return ggml->cast(call->context, call->src[0], ggscope_ggml_find_type(ggml, call->node->dst.type));
}

static struct ggml_tensor *build_set(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    return GGSCOPE_AS(call, set)(call->context, call->src[0], call->src[1], (uint32_t)p[0], (uint32_t)p[1],
                                 (uint32_t)p[2], (uint32_t)p[3]);
}

static struct ggml_tensor *build_get_rows_back(const struct ggscope_op_call *call)
{
    return call->ggml->get_rows_back(call->context, call->src[0], call->src[1], new_shape(call));
}

static struct ggml_tensor *build_set_rows(const struct ggscope_op_call *call)
{
    return call->ggml->set_rows(call->context, call->src[2], call->src[0], call->src[1]);
}

/* Until September 2025 the destination was only what the result views. Now it is a source too. */
static void decode_set_rows(struct ggscope_node *node)
{
    if (!node->src[2].type[0])
        node->src[2] = node->dst;
}

static struct ggml_tensor *build_concat(const struct ggscope_op_call *call)
{
    return call->ggml->concat(call->context, call->src[0], call->src[1], call->params[0]);
}

static struct ggml_tensor *build_pad(const struct ggscope_op_call *call)
{
    return ggscope_ggml_pad(call->ggml, call->context, call->src[0], call->params, call->params[8] != 0);
}

/* Until September 2025 padding came only after the data, and its widths were not stored. */
static void decode_pad(struct ggscope_node *node)
{
    for (int i = 0; i < 4; i++)
        if (!node->params[2 * i] && !node->params[2 * i + 1])
            node->params[2 * i + 1] = (int32_t)((uint64_t)node->dst.ne[i] - (uint64_t)node->src[0].ne[i]);
}

static struct ggml_tensor *build_pad_reflect(const struct ggscope_op_call *call)
{
    return call->ggml->pad_reflect_1d(call->context, call->src[0], call->params[0], call->params[1]);
}

static struct ggml_tensor *build_roll(const struct ggscope_op_call *call)
{
    const int32_t *shifts = call->params;
    return call->ggml->roll(call->context, call->src[0], shifts[0], shifts[1], shifts[2], shifts[3]);
}

static struct ggml_tensor *build_arange(const struct ggscope_op_call *call)
{
    return call->ggml->arange(call->context, ggscope_word_to_real(call->params[0]),
                              ggscope_word_to_real(call->params[1]), ggscope_word_to_real(call->params[2]));
}

/* The parameters of a program's own op are addresses, which mean nothing outside that run. */
static void forget_addresses(struct ggscope_node *node)
{
    memset(node->params, 0, sizeof node->params);
}

/* clang-format off */
#define ONE(builder) GGSCOPE_BUILDER(builder), .required = 1, .roles = { "input" }
#define SET(builder) build_set, GGSCOPE_BUILDER(builder), GGSCOPE_BUILDER(builder##_inplace), 2, \
    .roles = { "base", "patch" }, .params = set_params
#define DIAG_MASK(builder) ggscope_op_build_integer, ONE(builder), .in_place = GGSCOPE_BUILDER(builder##_inplace), \
    .params = diag_mask_params, .types = "aa", .shapes = "rsxy rsxy"

const struct ggscope_op ggscope_ops_data[] = {
    { "CPY", build_cpy, GGSCOPE_BUILDER(cpy), .required = 1, .roles = { "source", "destination" }, .types = "bab",
      .shapes = "rsxy rsxy rsxy" },
    { "CONT", build_to_shape, ONE(cont_4d), .types = "aa", .shapes = "rsxy rsxy" },
    { "DUP", ggscope_op_build_1, ONE(dup), .in_place = GGSCOPE_BUILDER(dup_inplace), .types = "aa", .shapes = "rsxy rsxy" },
    { "GET_ROWS", ggscope_op_build_2, GGSCOPE_BUILDER(get_rows), .required = 2, .roles = { "table", "ids" },
      .types = "?a", .shapes = "roxy rsxy oxy." },
    { "GET_ROWS_BACK", build_get_rows_back, GGSCOPE_BUILDER(get_rows_back), .required = 2,
      .roles = { "gradient", "ids" }, .types = "-a", .shapes = "rs.. r..." },
    { "SET_ROWS", build_set_rows, GGSCOPE_BUILDER(set_rows), .required = 3, .roles = { "rows", "ids", "destination" },
      .types = "aFIa", .shapes = "r.xy r.xy .XY. r.xy", .decode = decode_set_rows },
    { "SET", SET(set), .types = "FFF" },
    { "ACC", SET(acc) },

    { "REPEAT", build_to_shape, ONE(repeat_4d), .types = "aa" },
    { "REPEAT_BACK", build_repeat_back, ONE(repeat_back), .types = "aa", .shapes = "RSXY rsxy" },
    { "CONCAT", build_concat, GGSCOPE_BUILDER(concat), .required = 2, .params = concat_params, .types = "aaa",
      .shapes = "rsxy rsxy rsxy" },
    { "PAD", build_pad, ONE(pad), .params = pad_params, .types = "aa", .decode = decode_pad },
    { "PAD_REFLECT_1D", build_pad_reflect, ONE(pad_reflect_1d), .params = reflect_params, .shapes = ".sxy .sxy" },
    { "ROLL", build_roll, ONE(roll), .params = roll_params, .types = "aa" },
    { "DIAG", ggscope_op_build_1, ONE(diag), .types = "aa", .shapes = "rrxy r.xy" },
    { "DIAG_MASK_INF", DIAG_MASK(diag_mask_inf) },
    { "DIAG_MASK_ZERO", DIAG_MASK(diag_mask_zero) },
    { "TRI", ggscope_op_build_integer, ONE(tri), .params = tri_params, .shapes = "rrxy rrxy" },
    { "ARANGE", build_arange, GGSCOPE_BUILDER(arange), .params = arange_params },
    { "SLEEP", ggscope_op_build_integer, ONE(sleep), .params = sleep_params },

    { "VIEW", build_view, ONE(view_4d), .params = view_params },
    { "RESHAPE", build_to_shape, ONE(reshape_4d) },
    { "PERMUTE", build_permute, ONE(permute), .params = permute_params },
    { "TRANSPOSE", ggscope_op_build_1, ONE(transpose) },

    { "CUSTOM", .decode = forget_addresses },
    { "MAP_CUSTOM1", .decode = forget_addresses },
    { "MAP_CUSTOM2", .decode = forget_addresses },
    { "MAP_CUSTOM3", .decode = forget_addresses },
    { 0 },
};
/* clang-format on */
