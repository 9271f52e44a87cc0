/* Padding, rolling, joining and repeating. */
#include "node/family.h"

/* clang-format off */
static const ggscope_params concat_params = { NAMED("dim") };
static const ggscope_params pad_params = {
    NAMED("lp0"), NAMED("rp0"), NAMED("lp1"), NAMED("rp1"), NAMED("lp2"), NAMED("rp2"), NAMED("lp3"), NAMED("rp3"),
    NAMED_OPTION("circular"),
};
static const ggscope_params reflect_params = { NAMED("p0"), NAMED("p1") };
static const ggscope_params roll_params = {
    NAMED_OPTION("shift0"), NAMED_OPTION("shift1"), NAMED_OPTION("shift2"), NAMED_OPTION("shift3"),
};
/* clang-format on */

/* Until September 2025 padding came only after the data, and its widths were not stored. */
static void decode_pad(struct ggscope_node *node)
{
    for (int i = 0; i < 4; i++)
        if (!node->params[2 * i] && !node->params[2 * i + 1])
            node->params[2 * i + 1] = (int32_t)((uint64_t)node->dst.ne[i] - (uint64_t)node->src[0].ne[i]);
}

BUILD_VARIANT(build_pad, ggscope_ggml_pad, src[0], p, p[8] != 0)
BUILD(build_repeat_back, repeat_back, src[0], ggscope_op_result_shape(call))
BUILD(build_concat, concat, src[0], src[1], p[0])
BUILD(build_pad_reflect, pad_reflect_1d, src[0], p[0], p[1])
BUILD(build_roll, roll, src[0], p[0], p[1], p[2], p[3])

/* clang-format off */
const struct ggscope_op ggscope_ops_resize[] = {
    { "REPEAT", ggscope_op_build_to_shape, ONE_INPUT(repeat_4d), .types = { TYPE_A, TYPE_A }, .only_moves_data = true },
    { "REPEAT_BACK", build_repeat_back, ONE_INPUT(repeat_back), .types = { TYPE_A, TYPE_A },
      .shapes = { { DIVIDES(COLUMNS), DIVIDES(ROWS), DIVIDES(NE2), DIVIDES(NE3) }, ALL_AXES } },
    { "CONCAT", build_concat, BUILDER(concat), .required = 2, .params = concat_params,
      .types = { TYPE_A, TYPE_A, TYPE_A }, .shapes = { ALL_AXES, ALL_AXES, ALL_AXES }, .only_moves_data = true },
    { "PAD", build_pad, ONE_INPUT(pad), .params = pad_params, .types = { TYPE_A, TYPE_A }, .decode = decode_pad,
      .only_moves_data = true },
    { "PAD_REFLECT_1D", build_pad_reflect, ONE_INPUT(pad_reflect_1d), .params = reflect_params,
      .shapes = { { FIXED, ROWS, NE2, NE3 }, { FIXED, ROWS, NE2, NE3 } }, .only_moves_data = true },
    { "ROLL", build_roll, ONE_INPUT(roll), .params = roll_params, .types = { TYPE_A, TYPE_A },
      .only_moves_data = true },
    { 0 },
};
