/* Convolutions that ggml's builder makes of other ops. */
#include "catalog/fused/parts.h"

/* The input is [length, channels], and the kernel [taps, 1, channels]. */
static const struct ggscope_key keys[] = {
    KEY("ne_input", SHAPE, "[64,16,1,1]"),
    KEY("ne_kernel", SHAPE, "[3,1,16,1]"),
    KEY("type_kernel", TYPE, "f16"),
    KEY("stride", SIZE, "1"),
    KEY("padding", COUNT, "0"),
    KEY("dilation", SIZE, "1"),
    END,
};

static const char *const rows[] = {
    "padding=0/3",
    "ne_input=[97,33,1,1] ne_kernel=[5,1,33,1] stride=2 padding=2 dilation=2",
    NULL,
};

/* Until August 2025 the builder aborted on more than one channel. */
static bool exists(const struct ggscope_ggml *ggml)
{
    return ggml->conv_1d_dw && ggml->conv_3d;
}

static struct ggml_tensor *build(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = ggscope_make_f32(recipe, fitted(recipe, "ne_input", 1, "ne_kernel", 2));
    struct ggml_tensor *kernel =
        ggscope_make(recipe, number(recipe, "type_kernel"), fitted(recipe, "ne_kernel", 2, "ne_input", 1));
    int stride = number(recipe, "stride");
    int padding = number(recipe, "padding");
    int dilation = number(recipe, "dilation");
    int64_t length = ggscope_window_count(recipe, input->ne[0], kernel->ne[0], stride, padding, dilation);
    ggscope_check_shape(recipe, GGSCOPE_TYPE_F32, SHAPE(kernel->ne[0], length, input->ne[1], input->ne[2]));
    return recipe->ggml->conv_1d_dw(recipe->context, kernel, input, stride, padding, dilation);
}

const struct ggscope_case_op ggscope_fused_convolution_family[] = {
    FUSED_IF("CONV_1D_DW", exists, keys, build, rows),
    END,
};
