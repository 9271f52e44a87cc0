/* Convolutions, direct and transposed. */
#include "node/family.h"

/* clang-format off */
static const ggscope_params conv_1d_params = { NAMED("s0"), NAMED("p0"), NAMED("d0") };
static const ggscope_params conv_2d_params = {
    NAMED("s0"), NAMED("s1"), NAMED("p0"), NAMED("p1"), NAMED("d0"), NAMED("d1"),
};
const ggscope_params ggscope_conv_3d_params = {
    NAMED("s0"), NAMED("s1"), NAMED("s2"), NAMED("p0"), NAMED("p1"), NAMED("p2"), NAMED("d0"), NAMED("d1"), NAMED("d2"),
    NAMED("ic"), NAMED("n"), NAMED("oc"),
};
static const ggscope_params transpose_2d_params = { NAMED("stride") };
/* clang-format on */

BUILD_VARIANT(build_conv_3d, ggscope_ggml_conv_3d_direct, src[0], src[1],
              &(struct ggscope_conv_3d){ { p[0], p[1], p[2] }, { p[3], p[4], p[5] }, { p[6], p[7], p[8] }, p[9] })
BUILD(build_conv_2d, conv_2d_direct, src[0], src[1], p[0], p[1], p[2], p[3], p[4], p[5])
BUILD(build_transpose_1d, conv_transpose_1d, src[0], src[1], p[0], p[1], p[2])
BUILD(build_transpose_2d, conv_transpose_2d_p0, src[0], src[1], p[0])
COST(conv_2d_cost, ELEMENTS(*dst) * src[0].ne[0] * src[0].ne[1] * src[0].ne[2])
COST(conv_3d_cost, conv_2d_cost(node) * ggscope_node_integer(node, "ic"))
COST(transpose_1d_cost, ELEMENTS(src[1]) * src[0].ne[0] * src[0].ne[1])
COST(transpose_2d_cost, transpose_1d_cost(node) * src[0].ne[2])

/* clang-format off */
const struct ggscope_op ggscope_ops_convolution[] = {
    { "CONV_2D", build_conv_2d, KERNEL_AND_INPUT(conv_2d_direct), .params = conv_2d_params,
      .types = { TYPE_B, TYPE_A, TYPE_B },
      .shapes = { { FIXED, FIXED, OUT_CHANNELS, NE3 }, { FIXED, FIXED, CHANNELS, OUT_CHANNELS },
                  { FIXED, FIXED, CHANNELS, NE3 } }, .multiply_adds = conv_2d_cost },
    { "CONV_2D_DW", build_conv_2d, KERNEL_AND_INPUT(conv_2d_dw_direct), .params = conv_2d_params,
      .types = { F32_OR_F16, TYPE_A, F32_OR_F16 }, .multiply_adds = conv_2d_cost },
    { "CONV_3D", build_conv_3d, KERNEL_AND_INPUT(conv_3d), .params = ggscope_conv_3d_params,
      .types = { KEPT, TYPE_A, TYPE_B }, .multiply_adds = conv_3d_cost },
    { "CONV_TRANSPOSE_1D", build_transpose_1d, KERNEL_AND_INPUT(conv_transpose_1d), .params = conv_1d_params,
      .types = { KEPT, TYPE_A, TYPE_B },
      .shapes = { { FIXED, OUT_CHANNELS }, { FIXED, OUT_CHANNELS, CHANNELS }, { FIXED, CHANNELS } },
      .multiply_adds = transpose_1d_cost },
    { "CONV_TRANSPOSE_2D", build_transpose_2d, KERNEL_AND_INPUT(conv_transpose_2d_p0), .params = transpose_2d_params,
      .types = { KEPT, TYPE_A, TYPE_B },
      .shapes = { { FIXED, FIXED, OUT_CHANNELS, NE3 }, { FIXED, FIXED, OUT_CHANNELS, CHANNELS },
                  { FIXED, FIXED, CHANNELS, NE3 } }, .multiply_adds = transpose_2d_cost },
    { 0 },
};
