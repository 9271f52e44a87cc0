/* Unfolding an input into patches, and folding back. */
#include "node/family.h"

/* clang-format off */
static const ggscope_params im2col_params = {
    NAMED("s0"), NAMED("s1"), NAMED("p0"), NAMED("p1"), NAMED("d0"), NAMED("d1"), NAMED("is_2D"),
};
static const ggscope_params col2im_params = { NAMED("s0"), NAMED("oc"), NAMED("p0") };
/* clang-format on */

static int result_type(const struct ggscope_op_call *call)
{
    return ggscope_ggml_find_type(call->ggml, call->node->dst.type);
}

static struct ggml_tensor *build_im2col_back(const struct ggscope_op_call *call)
{
    const int32_t *p = call->params;
    struct ggscope_layout dst = call->node->dst;
    return call->ggml->im2col_back(call->context, call->src[0], call->src[1], dst.ne, p[0], p[1], p[2], p[3], p[4],
                                   p[5], p[6] != 0);
}

BUILD(build_im2col, im2col, src[0], src[1], p[0], p[1], p[2], p[3], p[4], p[5], p[6] != 0, result_type(call))
BUILD(build_im2col_3d, im2col_3d, src[0], src[1], p[9], p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8],
      result_type(call))
BUILD(build_col2im, col2im_1d, src[0], p[0], p[1], p[2])

/* clang-format off */
const struct ggscope_op ggscope_ops_im2col[] = {
    { "IM2COL", build_im2col, KERNEL_AND_INPUT(im2col), .params = im2col_params, .types = { TYPE_C, TYPE_A, TYPE_B },
      .shapes = { { FIXED, FIXED, FIXED, NE3 }, { FIXED }, { FIXED, FIXED, FIXED, NE3 } }, .only_moves_data = true,
      .unread = 1 << 0 },
    { "IM2COL_3D", build_im2col_3d, KERNEL_AND_INPUT(im2col_3d), .params = ggscope_conv_3d_params,
      .types = { TYPE_C, TYPE_A, TYPE_B }, .only_moves_data = true, .unread = 1 << 0 },
    { "IM2COL_BACK", build_im2col_back, BUILDER(im2col_back), .required = 2, .roles = { "gradient", "kernel" },
      .params = im2col_params, .types = { KEPT, TYPE_A, TYPE_B } },
    { "COL2IM_1D", build_col2im, ONE_INPUT(col2im_1d), .params = col2im_params, .types = { F32_OR_F16, F32_OR_F16 } },
    { 0 },
};
