/* Unfolding an input into patches, and folding back. */
#include "node/family.h"

/* clang-format off */
static const ggscope_params im2col_params = {
    NAMED("s0"), NAMED("s1"), NAMED("p0"), NAMED("p1"), NAMED("d0"), NAMED("d1"), NAMED("is_2D"),
};
static const ggscope_params col2im_params = { NAMED("s0"), NAMED("oc"), NAMED("p0") };
/* clang-format on */

BUILD(build_im2col_back, im2col_back, src[0], src[1], (int64_t[]){ dst->ne[0], dst->ne[1], dst->ne[2], dst->ne[3] },
      p[0], p[1], p[2], p[3], p[4], p[5], p[6] != 0)
BUILD(build_im2col, im2col, src[0], src[1], p[0], p[1], p[2], p[3], p[4], p[5], p[6] != 0, RESULT_TYPE(call))
BUILD(build_im2col_3d, im2col_3d, src[0], src[1], p[9], p[0], p[1], p[2], p[3], p[4], p[5], p[6], p[7], p[8],
      RESULT_TYPE(call))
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
