/* 2D convolution: IM2COL and a matrix product, or the one op CONV_2D. */
#include "tune/convolution.h"

#include <string.h>

static const struct ggscope_shape_key keys[] = {
    { "w", GGSCOPE_CONV_SIZE, 1, 1, GGSCOPE_SHAPE_MAX_SIZE, false, NULL },
    { "h", GGSCOPE_CONV_SIZE + 1, 1, 1, GGSCOPE_SHAPE_MAX_SIZE, false, NULL },
    GGSCOPE_CONV_KEYS(2),
    { 0 },
};

/* As of ggml 0.21. */
static const struct ggscope_kernel_rule rules[] = {
    { "Vulkan", true, "is an implicit GEMM (conv2d_mm.comp)" },
    { "OpenCL", true, "is an implicit GEMM (conv2d.cl)" },
    { "CPU", true, "unfolds patches in blocks and multiplies them as matrices (ops.cpp)" },
    { "CUDA", false, "is a scalar loop for each output (conv2d.cu)" },
    { "ROCm", false, "is a scalar loop for each output (conv2d.cu)" },
    { "MUSA", false, "is a scalar loop for each output (conv2d.cu)" },
    { "SYCL", false, "is a scalar loop for each output (conv2d.cpp)" },
    { "WebGPU", false, "is a scalar loop for each output (conv2d.wgsl)" },
    { "MTL", false, "is a scalar loop for each output (kernel_conv_2d)" },
    { "Metal", false, "is a scalar loop for each output (kernel_conv_2d)" },
    { 0 },
};

/* Stable Diffusion 1.5 at 512 x 512. */
static const char *const real_set[] = {
    /* The UNet */
    "w=64,h=64,ic=320,oc=320,k=3",
    "w=64,h=64,ic=320,oc=320,k=3,stride=2",
    "w=64,h=64,ic=640,oc=320,k=1",
    "w=32,h=32,ic=640,oc=640,k=3",
    "w=32,h=32,ic=1280,oc=640,k=3",
    "w=16,h=16,ic=1280,oc=1280,k=3",
    "w=8,h=8,ic=1280,oc=1280,k=3",
    /* The VAE's decoder */
    "w=64,h=64,ic=4,oc=512,k=3",
    "w=64,h=64,ic=512,oc=512,k=3",
    "w=128,h=128,ic=512,oc=512,k=3",
    "w=256,h=256,ic=256,oc=256,k=3",
    "w=512,h=512,ic=128,oc=128,k=3",
    "w=512,h=512,ic=128,oc=3,k=3",
    NULL,
};

static const char *const small_set[] = {
    "w=16,h=16,ic=40,oc=40,k=3", "w=16,h=16,ic=80,oc=40,k=1", "w=8,h=8,ic=80,oc=80,k=3",
    "w=32,h=32,ic=32,oc=32,k=3", "w=64,h=64,ic=16,oc=3,k=3",  NULL,
};

static struct ggscope_built build(const struct ggscope_problem *problem, struct ggml_context *context,
                                  enum ggscope_side side)
{
    const struct ggscope_ggml *ggml = problem->ggml;
    __typeof__(ggml->conv_2d) convolve = side == GGSCOPE_ON ? ggml->conv_2d_direct : ggml->conv_2d;
    int32_t p[6];

    if (!convolve)
        return (struct ggscope_built){ 0 };
    ggscope_conv_params(problem->shape, 2, p);
    struct ggml_tensor *kernel = ggscope_contiguous(ggml, context, problem->inputs[0]);
    struct ggml_tensor *input = ggscope_contiguous(ggml, context, problem->inputs[1]);
    return (struct ggscope_built){ .result = convolve(context, kernel, input, p[0], p[1], p[2], p[3], p[4], p[5]) };
}

static bool recognise(const struct ggscope_seen *seen, const struct ggscope_seen *all, size_t count,
                      struct ggscope_family_use *out)
{
    const struct ggscope_node *node = seen->node;
    bool is_2d = node->params[6] == 1;

    if (strcmp(node->op, "CONV_2D") == 0)
        out->side = GGSCOPE_ON;
    else if (strcmp(node->op, "IM2COL") == 0 && is_2d && ggscope_conv_find_parts(node->src[0].ne[3], all, count, out))
        out->side = GGSCOPE_OFF;
    else
        return false;
    return ggscope_conv_describe(&out->shape, 2, node->src[0].type, node->src[0].ne, node->src[1].ne,
                                 node->src[1].ne[2], node->params);
}

const struct ggscope_family ggscope_family_conv2d = {
    .name = "conv2d",
    .candidates = { "im2col", "direct" },
    .op = "CONV_2D",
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
