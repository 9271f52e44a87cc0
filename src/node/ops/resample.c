/* Pooling and upscaling. */
#include "node/family.h"

/* clang-format off */
static const struct ggscope_named_value pools[] = { { "max", 0 }, { "avg", 1 }, { 0 } };
static const struct ggscope_named_value scale_modes[] = {
    { "nearest", 0 }, { "bilinear", 1 }, { "bicubic", 2 }, { "bilinear|align_corners", 1 | 256 },
    { "bicubic|align_corners", 2 | 256 }, { "bilinear|antialias", 1 | 512 }, { 0 },
};
static const ggscope_params pool_1d_params = {
    { "pool", .is_optional = true, .names = pools }, NAMED("k0"), NAMED("s0"), NAMED("p0"),
};
static const ggscope_params pool_2d_params = {
    { "pool", .is_optional = true, .names = pools }, NAMED("k0"), NAMED("k1"), NAMED("s0"), NAMED("s1"), NAMED("p0"),
    NAMED("p1"),
};
static const ggscope_params upscale_params = { { "mode", .is_optional = true, .names = scale_modes } };
/* clang-format on */

/* The builder takes a real padding, sizes the result by it and stores it truncated. A fraction that was cut off is
 * recovered from the result's size. */
static float pool_padding(const struct ggscope_op_call *call, int axis)
{
    const int32_t *p = call->params;
    int64_t kernel = p[1 + axis], stride = p[3 + axis], padding = p[5 + axis];
    bool is_whole =
        stride < 1 || call->node->dst.ne[axis] <= (call->src[0]->ne[axis] + 2 * padding - kernel) / stride + 1;
    return (float)padding + (is_whole ? 0.0F : 0.5F);
}

BUILD_VARIANT(build_upscale, ggscope_ggml_interpolate, src[0], dst->ne, (uint32_t)p[0])
BUILD(build_pool_1d, pool_1d, src[0], p[0], p[1], p[2], p[3])
BUILD(build_pool_2d, pool_2d, src[0], p[0], p[1], p[2], p[3], p[4], pool_padding(call, 0), pool_padding(call, 1))
BUILD(build_pool_2d_back, pool_2d_back, src[0], src[1], p[0], p[1], p[2], p[3], p[4], (float)p[5], (float)p[6])

/* clang-format off */
const struct ggscope_op ggscope_ops_resample[] = {
    { "POOL_1D", build_pool_1d, ONE_INPUT(pool_1d), .params = pool_1d_params, .types = { KEPT, TYPE_A },
      .shapes = { { FIXED, ROWS, NE2, NE3 }, { FIXED, ROWS, NE2, NE3 } } },
    { "POOL_2D", build_pool_2d, ONE_INPUT(pool_2d), .params = pool_2d_params, .types = { KEPT, TYPE_A },
      .shapes = { { FIXED, FIXED, NE2, NE3 }, { FIXED, FIXED, NE2, NE3 } } },
    { "POOL_2D_BACK", build_pool_2d_back, BUILDER(pool_2d_back), .required = 2, .roles = { "gradient", "input" },
      .params = pool_2d_params, .types = { KEPT, TYPE_A, TYPE_B } },
    { "UPSCALE", build_upscale, ONE_INPUT(upscale), .params = upscale_params, .types = { TO_F32, TO_F32 },
      .shapes = { { FIXED, FIXED, NE2, NE3 }, { FIXED, FIXED, NE2, NE3 } } },
    { 0 },
};
