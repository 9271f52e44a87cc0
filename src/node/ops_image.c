/* Convolutions, pooling, resizing and windows. */
#include "node/ops.h"

#include "ggml/variants.h"

static const struct ggscope_named_value pools[] = { { "max", 0 }, { "avg", 1 }, { 0 } };
static const struct ggscope_named_value scale_modes[] = {
    { "nearest", 0 },
    { "bilinear", 1 },
    { "bicubic", 2 },
    { "bilinear|align_corners", 1 | 256 },
    { "bicubic|align_corners", 2 | 256 },
    { "bilinear|antialias", 1 | 512 },
    { 0 },
};

/* clang-format off */
#define NAMED(text) { .name = (text) }
static const ggscope_params conv_1d_params = { NAMED("s0"), NAMED("p0"), NAMED("d0") };
static const ggscope_params conv_2d_params = { NAMED("s0"), NAMED("s1"), NAMED("p0"), NAMED("p1"), NAMED("d0"), NAMED("d1") };
static const ggscope_params im2col_params = {
    NAMED("s0"), NAMED("s1"), NAMED("p0"), NAMED("p1"), NAMED("d0"), NAMED("d1"), NAMED("is_2D"),
};
static const ggscope_params conv_3d_params = {
    NAMED("s0"), NAMED("s1"), NAMED("s2"), NAMED("p0"), NAMED("p1"), NAMED("p2"), NAMED("d0"), NAMED("d1"), NAMED("d2"),
    NAMED("ic"), NAMED("n"), NAMED("oc"),
};
static const ggscope_params col2im_params = { NAMED("s0"), NAMED("oc"), NAMED("p0") };
static const ggscope_params transpose_2d_params = { NAMED("stride") };
static const ggscope_params pool_1d_params = {
    { "pool", .is_optional = true, .names = pools }, NAMED("k0"), NAMED("s0"), NAMED("p0"),
};
static const ggscope_params pool_2d_params = {
    { "pool", .is_optional = true, .names = pools }, NAMED("k0"), NAMED("k1"), NAMED("s0"), NAMED("s1"), NAMED("p0"), NAMED("p1"),
};
static const ggscope_params upscale_params = { { "mode", .is_optional = true, .names = scale_modes } };
static const ggscope_params timestep_params = { NAMED("dim"), NAMED("max_period") };
static const ggscope_params win_part_params = { NAMED("npx"), NAMED("npy"), NAMED("w") };
static const ggscope_params win_unpart_params = { NAMED("w") };
static const ggscope_params add_rel_pos_params = { NAMED("inplace") };
/* clang-format on */

static int result_type(const struct ggscope_op_call *call)
{
    return ggscope_ggml_find_type(call->ggml, call->node->dst.type);
}

static struct ggml_tensor *build_im2col(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    return call->ggml->im2col(call->context, call->src[0], call->src[1], p[0], p[1], p[2], p[3], p[4], p[5], p[6] != 0,
                              result_type(call));
}

static struct ggml_tensor *build_im2col_back(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    struct ggscope_layout dst = call->node->dst;
    return call->ggml->im2col_back(call->context, call->src[0], call->src[1], dst.ne, p[0], p[1], p[2], p[3], p[4],
                                   p[5], p[6] != 0);
}

static struct ggml_tensor *build_im2col_3d(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    return call->ggml->im2col_3d(call->context, call->src[0], call->src[1], p[9], p[0], p[1], p[2], p[3], p[4], p[5],
                                 p[6], p[7], p[8], result_type(call));
}

static struct ggml_tensor *build_col2im(const struct ggscope_op_call *call)
{
    return call->ggml->col2im_1d(call->context, call->src[0], call->params[0], call->params[1], call->params[2]);
}

static struct ggml_tensor *build_conv_2d(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    return GGSCOPE_AS(call, conv_2d_direct)(call->context, call->src[0], call->src[1], p[0], p[1], p[2], p[3], p[4],
                                            p[5]);
}

static struct ggml_tensor *build_conv_3d(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    const struct ggscope_conv_3d conv = { { p[0], p[1], p[2] }, { p[3], p[4], p[5] }, { p[6], p[7], p[8] }, p[9] };
    return ggscope_ggml_conv_3d_direct(call->ggml, call->context, call->src[0], call->src[1], &conv);
}

static struct ggml_tensor *build_transpose_1d(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    return call->ggml->conv_transpose_1d(call->context, call->src[0], call->src[1], p[0], p[1], p[2]);
}

static struct ggml_tensor *build_transpose_2d(const struct ggscope_op_call *call)
{
    return call->ggml->conv_transpose_2d_p0(call->context, call->src[0], call->src[1], call->params[0]);
}

static struct ggml_tensor *build_pool_1d(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    return call->ggml->pool_1d(call->context, call->src[0], p[0], p[1], p[2], p[3]);
}

/* The builder takes a real padding, sizes the result by it and stores it truncated. Half a pixel shows in the size. */
static float pool_padding(const struct ggscope_op_call *call, int axis)
{
    const int32_t *p = call->params;
    int64_t kernel = p[1 + axis], stride = p[3 + axis], padding = p[5 + axis];
    bool is_whole =
        stride < 1 || call->node->dst.ne[axis] <= (call->src[0]->ne[axis] + 2 * padding - kernel) / stride + 1;
    return (float)padding + (is_whole ? 0.0F : 0.5F);
}

static struct ggml_tensor *build_pool_2d(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    return call->ggml->pool_2d(call->context, call->src[0], p[0], p[1], p[2], p[3], p[4], pool_padding(call, 0),
                               pool_padding(call, 1));
}

static struct ggml_tensor *build_pool_2d_back(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    return call->ggml->pool_2d_back(call->context, call->src[0], call->src[1], p[0], p[1], p[2], p[3], p[4],
                                    (float)p[5], (float)p[6]);
}

static struct ggml_tensor *build_upscale(const struct ggscope_op_call *call)
{
    return ggscope_ggml_interpolate(call->ggml, call->context, call->src[0], call->node->dst.ne,
                                    (uint32_t)call->params[0]);
}

static struct ggml_tensor *build_timestep(const struct ggscope_op_call *call)
{
    return call->ggml->timestep_embedding(call->context, call->src[0], call->params[0], call->params[1]);
}

static struct ggml_tensor *build_win_part(const struct ggscope_op_call *call)
{
    return call->ggml->win_part(call->context, call->src[0], call->params[2]);
}

static struct ggml_tensor *build_win_unpart(const struct ggscope_op_call *call)
{
    const int64_t *ne = call->node->dst.ne;
    return call->ggml->win_unpart(call->context, call->src[0], (int)ne[1], (int)ne[2], call->params[0]);
}

static struct ggml_tensor *build_get_rel_pos(const struct ggscope_op_call *call)
{
    const int64_t *ne = call->node->dst.ne;
    return call->ggml->get_rel_pos(call->context, call->src[0], (int)ne[2], (int)ne[1]);
}

/* clang-format off */
#define ONE(builder) GGSCOPE_BUILDER(builder), .required = 1, .roles = { "input" }
#define CONV(builder) GGSCOPE_BUILDER(builder), .required = 2, .roles = { "kernel", "input" }

const struct ggscope_op ggscope_ops_image[] = {
    { "IM2COL", build_im2col, CONV(im2col), .params = im2col_params, .types = "cab", .shapes = "...y .... ...y" },
    { "IM2COL_3D", build_im2col_3d, CONV(im2col_3d), .params = conv_3d_params, .types = "cab" },
    { "IM2COL_BACK", build_im2col_back, GGSCOPE_BUILDER(im2col_back), .required = 2, .roles = { "gradient", "kernel" },
      .params = im2col_params, .types = "-ab" },
    { "COL2IM_1D", build_col2im, ONE(col2im_1d), .params = col2im_params, .types = "ff" },
    { "CONV_2D", build_conv_2d, CONV(conv_2d_direct), .params = conv_2d_params, .types = "bab", .shapes = "..uy ..cu ..cy" },
    { "CONV_2D_DW", build_conv_2d, CONV(conv_2d_dw_direct), .params = conv_2d_params, .types = "faf" },
    { "CONV_3D", build_conv_3d, CONV(conv_3d), .params = conv_3d_params, .types = "-ab" },
    { "CONV_TRANSPOSE_1D", build_transpose_1d, CONV(conv_transpose_1d), .params = conv_1d_params, .types = "-ab",
      .shapes = ".u.. .uc. .c.." },
    { "CONV_TRANSPOSE_2D", build_transpose_2d, CONV(conv_transpose_2d_p0), .params = transpose_2d_params, .types = "-ab",
      .shapes = "..uy ..uc ..cy" },

    { "POOL_1D", build_pool_1d, ONE(pool_1d), .params = pool_1d_params, .types = "-a", .shapes = ".sxy .sxy" },
    { "POOL_2D", build_pool_2d, ONE(pool_2d), .params = pool_2d_params, .types = "-a", .shapes = "..xy ..xy" },
    { "POOL_2D_BACK", build_pool_2d_back, GGSCOPE_BUILDER(pool_2d_back), .required = 2, .roles = { "gradient", "input" },
      .params = pool_2d_params, .types = "-ab" },
    { "UPSCALE", build_upscale, ONE(upscale), .params = upscale_params, .types = "FF", .shapes = "..xy ..xy" },
    { "TIMESTEP_EMBEDDING", build_timestep, ONE(timestep_embedding), .params = timestep_params, .types = "-a" },

    { "WIN_PART", build_win_part, ONE(win_part), .params = win_part_params },
    { "WIN_UNPART", build_win_unpart, ONE(win_unpart), .params = win_unpart_params },
    { "GET_REL_POS", build_get_rel_pos, ONE(get_rel_pos), .types = "-a" },
    { "ADD_REL_POS", ggscope_op_build_3, GGSCOPE_BUILDER(add_rel_pos), GGSCOPE_BUILDER(add_rel_pos_inplace), 3,
      .roles = { "input", "widths", "heights" }, .params = add_rel_pos_params, .types = "aa" },
    { 0 },
};
/* clang-format on */
