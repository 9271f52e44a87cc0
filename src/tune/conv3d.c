/* 3D convolution: IM2COL_3D and a matrix product, or the one op CONV_3D. */
#include "tune/convolution.h"

#include <string.h>

#include "ggml/variants.h"

static const struct ggscope_shape_key keys[] = {
    { "w", GGSCOPE_CONV_SIZE, 1, 1, GGSCOPE_SHAPE_MAX_SIZE, false, NULL },
    { "h", GGSCOPE_CONV_SIZE + 1, 1, 1, GGSCOPE_SHAPE_MAX_SIZE, false, NULL },
    { "d", GGSCOPE_CONV_SIZE + 2, 1, 1, GGSCOPE_SHAPE_MAX_SIZE, false, NULL },
    GGSCOPE_CONV_KEYS(3),
    { 0 },
};

/* As of ggml 0.21. */
static const struct ggscope_kernel_rule rules[] = {
    { "Vulkan", true, "is an implicit GEMM (conv3d_mm.comp)" },
    { "CPU", true, "unfolds patches in blocks and multiplies them as matrices (ops.cpp)" },
    { "SYCL", false, "unfolds the whole input first, as im2col does (conv3d.cpp)" },
    { "MTL", false, "is a scalar loop for each output (kernel_conv_3d)" },
    { 0 },
};

/* The sizes of a video VAE's decoder, which pads time by itself and works on a few frames at once. */
static const char *const real_set[] = {
    "w=32,h=32,d=3,ic=384,oc=384,k=3,pad=1x1x0",
    "w=64,h=64,d=4,ic=384,oc=384,k=3,pad=1x1x0",
    "w=128,h=128,d=6,ic=192,oc=192,k=3,pad=1x1x0",
    "w=128,h=128,d=6,ic=96,oc=3,k=3,pad=1x1x0",
    NULL,
};

static const char *const small_set[] = {
    "w=8,h=8,d=3,ic=48,oc=48,k=3,pad=1x1x0",
    "w=16,h=16,d=4,ic=24,oc=24,k=3,pad=1x1x0",
    "w=32,h=32,d=4,ic=12,oc=3,k=3,pad=1x1x0",
    NULL,
};

static struct ggscope_built build(const struct ggscope_problem *problem, struct ggml_context *context,
                                  enum ggscope_side side)
{
    const struct ggscope_ggml *ggml = problem->ggml;
    const int64_t *value = problem->shape->value;
    struct ggscope_conv_3d conv = { .input_channels = (int)value[GGSCOPE_CONV_IC] };

    for (int axis = 0; axis < 3; axis++) {
        conv.stride[axis] = (int)value[GGSCOPE_CONV_STRIDE + axis];
        conv.pad[axis] = (int)value[GGSCOPE_CONV_PAD + axis];
        conv.dilation[axis] = (int)value[GGSCOPE_CONV_DILATION + axis];
    }
    struct ggml_tensor *kernel = ggscope_contiguous(ggml, context, problem->inputs[0]);
    struct ggml_tensor *input = ggscope_contiguous(ggml, context, problem->inputs[1]);
    if (side == GGSCOPE_ON)
        return (struct ggscope_built){ .result = ggscope_ggml_conv_3d_direct(ggml, context, kernel, input, &conv) };
    return (struct ggscope_built){ .result = ggscope_ggml_conv_3d_im2col(ggml, context, kernel, input, &conv) };
}

static bool recognise(const struct ggscope_seen *seen, const struct ggscope_seen *all, size_t count,
                      struct ggscope_family_use *out)
{
    const struct ggscope_node *node = seen->node;
    int64_t channels = node->params[GGSCOPE_CONV_3D_PARAM_IC];

    if (strcmp(node->op, "CONV_3D") == 0)
        out->side = GGSCOPE_ON;
    else if (strcmp(node->op, "IM2COL_3D") == 0)
        out->side = GGSCOPE_OFF;
    else
        return false;
    if (out->side == GGSCOPE_OFF && channels > 0)
        ggscope_conv_find_parts(node->src[0].ne[3] / channels, all, count, out);
    return ggscope_conv_describe(&out->shape, 3, node->src[0].type, node->src[0].ne, node->src[1].ne, channels,
                                 node->params);
}

const struct ggscope_family ggscope_family_conv3d = {
    .name = "conv3d",
    .candidates = { "im2col", "direct" },
    .op = "CONV_3D",
    .keys = keys,
    .rules = rules,
    .real_set = real_set,
    .small_set = small_set,
    .usual = ggscope_conv_usual,
    .check = ggscope_conv_check,
    .make_inputs = ggscope_conv_make_inputs,
    .build = build,
    .recognise = recognise,
};
