/* Direct and transposed convolutions. An image is [W, H, C, N]. */
#include "catalog/family.h"
#include "ggml/variants.h"

#define OPERAND_EXTRAS EXTRA("type_input", TYPE, "f32"), LAYOUT("layout"), LAYOUT("layout_kernel")

/* With cwhn=1 the channels are innermost in memory. `channels` is the kernel's dimension that counts them. */
static struct ggml_tensor *make_image(struct ggscope_recipe *recipe, int channels)
{
    struct ggscope_shape shape = fitted(recipe, "ne_input", 2, "ne_kernel", channels);
    if (number(recipe, "cwhn"))
        return ggscope_make_permuted(recipe, number(recipe, "type_input"), shape, SHAPE(2, 0, 1, 3));
    return ggscope_make_keyed(recipe, "type_input", shape, "layout");
}

/* `kernel_offset` is in elements. */
static struct ggml_tensor *make_kernel(struct ggscope_recipe *recipe, struct ggscope_shape shape)
{
    if (number(recipe, "kernel_offset"))
        return ggscope_make_shifted(recipe, number(recipe, "type_kernel"), shape, number(recipe, "kernel_offset"));
    return ggscope_make_keyed(recipe, "type_kernel", shape, "layout_kernel");
}

static struct ggml_tensor *make_kernel_2d(struct ggscope_recipe *recipe, int channels)
{
    struct ggscope_shape shape = fitted(recipe, "ne_kernel", channels, "ne_input", 2);
    if (number(recipe, "cwhn"))
        return ggscope_make_permuted(recipe, number(recipe, "type_kernel"), shape, SHAPE(3, 2, 0, 1));
    return make_kernel(recipe, shape);
}

/* The kernel is [KW, KH, C, OC]. */
static const struct ggscope_key conv_2d_keys[] = {
    KEY("ne_input", SHAPE, "[16,16,8,1]"),
    KEY("ne_kernel", SHAPE, "[3,3,8,12]"),
    KEY("type_kernel", TYPE, "f32"),
    KEY("stride0", SIZE, "1"),
    KEY("stride1", SIZE, "1"),
    KEY("padding0", COUNT, "0"),
    KEY("padding1", COUNT, "0"),
    KEY("dilation0", SIZE, "1"),
    KEY("dilation1", SIZE, "1"),
    KEY("cwhn", FLAG, "0"),
    EXTRA("kernel_offset", COUNT, "0"),
    OPERAND_EXTRAS,
    END,
};

#define KERNEL_TYPES "type_kernel=f32/f16 "

static const char *const conv_2d_rows[] = {
    KERNEL_TYPES "ne_input=[16,16,8,1]/[19,13,8,2] ne_kernel=[3,3,8,12]/[1,1,8,12]/[5,2,8,1] stride0=stride1=1/2 "
                 "padding0=padding1=0/1 dilation0=dilation1=1/2",
    KERNEL_TYPES "ne_input=[19,13,8,2] stride0=1/3 stride1=2 padding0=0/5 padding1=2 dilation0=1/2 dilation1=3",
    /* Tiles are chosen by the number of output channels and pixels. */
    KERNEL_TYPES "ne_input=[8,8,32,1]/[20,20,32,1] ne_kernel=[3,3,32,3]/[3,3,32,32]/[3,3,32,65]/[1,1,32,129] "
                 "padding0=padding1=1",
    KERNEL_TYPES "ne_input=[28,28,3,1] ne_kernel=[14,14,3,16] stride0=stride1=14", /* an image's patches */
    KERNEL_TYPES "ne_input=[1,1,1,1]/[33,1,1,2] ne_kernel=[1,1,1,1]/[1,1,1,5]",
    KERNEL_TYPES "ne_input=[16,16,8,1]/[19,13,8,2] padding0=padding1=0/1 cwhn=1",
    KERNEL_TYPES "layout=" ALL_LAYOUTS,
    KERNEL_TYPES "layout_kernel=offset/rows/transposed",
    KERNEL_TYPES "type_input=f16",
    "type_kernel=bf16",
    "ne_input=[65539,1,1,1]/[3,65537,1,1]/[3,1,1,65537] ne_kernel=[3,1,1,1]",
    "ne_input=[2,1,1,1] ne_kernel=[1,1,1,65537]",
    "ne_input=[2,1,65537,1] ne_kernel=[1,1,65537,1]",
    NULL,
};

static struct ggml_tensor *build_conv_2d(struct ggscope_recipe *recipe)
{
    int stride[2] = { number(recipe, "stride0"), number(recipe, "stride1") };
    int padding[2] = { number(recipe, "padding0"), number(recipe, "padding1") };
    int dilation[2] = { number(recipe, "dilation0"), number(recipe, "dilation1") };
    struct ggml_tensor *kernel = make_kernel_2d(recipe, 2);
    struct ggml_tensor *image = make_image(recipe, 2);
    for (int i = 0; i < 2; i++)
        ggscope_window_count(recipe, image->ne[i], kernel->ne[i], stride[i], padding[i], dilation[i]);
    return recipe->ggml->conv_2d_direct(recipe->context, kernel, image, stride[0], stride[1], padding[0], padding[1],
                                        dilation[0], dilation[1]);
}

/* The kernel is [KW, KH, 1, C]. */
static const struct ggscope_key depthwise_keys[] = {
    KEY("ne_input", SHAPE, "[17,12,8,1]"),
    KEY("ne_kernel", SHAPE, "[3,3,1,8]"),
    KEY("stride", SIZE, "1"),
    KEY("padding", COUNT, "0"),
    KEY("dilation", SIZE, "1"),
    KEY("cwhn", FLAG, "0"),
    EXTRA("type_kernel", TYPE, "f32"),
    EXTRA("kernel_offset", COUNT, "0"),
    OPERAND_EXTRAS,
    END,
};

static const char *const depthwise_rows[] = {
    KERNEL_TYPES "stride=1/2 padding=0/1 dilation=1/2 cwhn=0/1",
    "ne_input=[9,7,33,2] ne_kernel=[3,3,1,33]/[1,1,1,33]/[7,5,1,33] padding=0/3 cwhn=0/1",
    "layout=" ALL_LAYOUTS,
    "layout_kernel=offset/rows",
    "type_kernel=bf16",
    "type_kernel=type_input=f16",
    "ne_input=[65539,1,1,1]/[3,65537,1,1]/[3,1,1,65537] ne_kernel=[3,1,1,1]",
    "ne_input=[2,1,65537,1] ne_kernel=[1,1,1,65537]",
    NULL,
};

static struct ggml_tensor *build_depthwise(struct ggscope_recipe *recipe)
{
    int stride = number(recipe, "stride");
    int padding = number(recipe, "padding");
    int dilation = number(recipe, "dilation");
    struct ggml_tensor *kernel = make_kernel_2d(recipe, 3);
    struct ggml_tensor *image = make_image(recipe, 3);
    for (int i = 0; i < 2; i++)
        ggscope_window_count(recipe, image->ne[i], kernel->ne[i], stride, padding, dilation);
    return recipe->ggml->conv_2d_dw_direct(recipe->context, kernel, image, stride, stride, padding, padding, dilation,
                                           dilation);
}

static const struct ggscope_key conv_3d_keys[] = {
    KEY("N", SIZE, "1"),
    KEY("IC", SIZE, "3"),
    KEY("ID", SIZE, "6"),
    KEY("IH", SIZE, "7"),
    KEY("IW", SIZE, "9"),
    KEY("OC", SIZE, "4"),
    KEY("KD", COUNT, "3"),
    KEY("KH", COUNT, "3"),
    KEY("KW", COUNT, "3"),
    KEY("s0", SIZE, "1"),
    KEY("s1", SIZE, "1"),
    KEY("s2", SIZE, "1"),
    KEY("p0", COUNT, "0"),
    KEY("p1", COUNT, "0"),
    KEY("p2", COUNT, "0"),
    KEY("d0", SIZE, "1"),
    KEY("d1", SIZE, "1"),
    KEY("d2", SIZE, "1"),
    KEY("type_kernel", TYPE, "f32"),
    EXTRA("kernel_offset", COUNT, "0"),
    OPERAND_EXTRAS,
    END,
};

static const char *const conv_3d_rows[] = {
    KERNEL_TYPES "N=1/2 s0=s1=s2=1/2 p0=p1=p2=0/1 d0=d1=d2=1/2",
    KERNEL_TYPES "KD=1/3 KH=1/2 KW=1/5 s0=2 s2=1/3 p1=2 d1=2",
    KERNEL_TYPES "IC=1/16 OC=1/33/65 p0=p1=p2=1",
    KERNEL_TYPES "layout=" ALL_LAYOUTS,
    KERNEL_TYPES "layout_kernel=offset/rows",
    KERNEL_TYPES "type_input=f16",
    "type_kernel=bf16",
    "IC=OC=ID=IH=KD=KH=1 IW=65539",
    "IC=OC=IH=IW=KH=KW=1 ID=65539",
    "IC=OC=ID=IH=KD=KH=1 IW=3 N=65537",
    NULL,
};

static struct ggml_tensor *build_conv_3d(struct ggscope_recipe *recipe)
{
    const struct ggscope_conv_3d conv = {
        .stride = { number(recipe, "s0"), number(recipe, "s1"), number(recipe, "s2") },
        .pad = { number(recipe, "p0"), number(recipe, "p1"), number(recipe, "p2") },
        .dilation = { number(recipe, "d0"), number(recipe, "d1"), number(recipe, "d2") },
        .input_channels = number(recipe, "IC"),
    };
    struct ggml_tensor *kernel =
        make_kernel(recipe, SHAPE(number(recipe, "KW"), number(recipe, "KH"), number(recipe, "KD"),
                                  times(conv.input_channels, number(recipe, "OC"))));
    struct ggscope_shape shape = SHAPE(number(recipe, "IW"), number(recipe, "IH"), number(recipe, "ID"),
                                       times(conv.input_channels, number(recipe, "N")));
    for (int i = 0; i < 3; i++)
        ggscope_window_count(recipe, shape.ne[i], kernel->ne[i], conv.stride[i], conv.pad[i], conv.dilation[i]);
    return ggscope_ggml_conv_3d_direct(recipe->ggml, recipe->context, kernel,
                                       ggscope_make_keyed(recipe, "type_input", shape, "layout"), &conv);
}

/* The input is [L, C], and the kernel [K, OC, C]. The builder takes no padding and no dilation. */
static const struct ggscope_key transpose_1d_keys[] = {
    KEY("ne_input", SHAPE, "[13,7,1,1]"),
    KEY("ne_kernel", SHAPE, "[3,4,7,1]"),
    KEY("s0", SIZE, "1"),
    KEY("p0", COUNT, "0"),
    KEY("d0", SIZE, "1"),
    EXTRA("type_kernel", TYPE, "f32"),
    OPERAND_EXTRAS,
    END,
};

static const char *const transpose_1d_rows[] = {
    KERNEL_TYPES "ne_input=[13,7,1,1]/[1,7,1,1]/[197,7,1,1] ne_kernel=[3,4,7,1]/[1,1,7,1]/[16,9,7,1] s0=1/2/8",
    "ne_input=[3,1,1,1] ne_kernel=[1337,2,1,1] s0=1/3",
    "layout=offset/rows/transposed",
    "layout_kernel=" ALL_LAYOUTS,
    KERNEL_TYPES "type_input=f16",
    "type_kernel=bf16",
    "ne_input=[65537,1,1,1] ne_kernel=[2,1,1,1]",
    "ne_input=[2,1,1,1] ne_kernel=[1,65537,1,1]",
    NULL,
};

static struct ggml_tensor *build_transpose_1d(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *kernel =
        ggscope_make_keyed(recipe, "type_kernel", fitted(recipe, "ne_kernel", 2, "ne_input", 1), "layout_kernel");
    struct ggml_tensor *input =
        ggscope_make_keyed(recipe, "type_input", fitted(recipe, "ne_input", 1, "ne_kernel", 2), "layout");
    return recipe->ggml->conv_transpose_1d(recipe->context, kernel, input, number(recipe, "s0"), number(recipe, "p0"),
                                           number(recipe, "d0"));
}

/* The kernel is [KW, KH, OC, C]. */
static const struct ggscope_key transpose_2d_keys[] = {
    KEY("kernel_type", TYPE, "f16"),
    KEY("ne_input", SHAPE, "[10,7,3,1]"),
    KEY("ne_kernel", SHAPE, "[3,3,4,3]"),
    KEY("stride", SIZE, "1"),
    OPERAND_EXTRAS,
    END,
};

static const char *const transpose_2d_rows[] = {
    "kernel_type=f16/f32 ne_input=[10,7,3,1]/[1,1,3,1]/[10,7,3,2] ne_kernel=[3,3,4,3]/[2,2,33,3]/[1,4,1,3] "
    "stride=1/2/3",
    "kernel_type=f16/f32 ne_input=[9,9,35,1] ne_kernel=[3,3,48,35]",
    "layout=" ALL_LAYOUTS,
    "layout_kernel=offset/rows/transposed",
    "type_input=f16",
    "kernel_type=bf16",
    "ne_input=[65537,1,1,1]/[1,65537,1,1] ne_kernel=[2,1,1,1]",
    NULL,
};

static struct ggml_tensor *build_transpose_2d(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *kernel =
        ggscope_make_keyed(recipe, "kernel_type", fitted(recipe, "ne_kernel", 3, "ne_input", 2), "layout_kernel");
    struct ggml_tensor *image =
        ggscope_make_keyed(recipe, "type_input", fitted(recipe, "ne_input", 2, "ne_kernel", 3), "layout");
    return recipe->ggml->conv_transpose_2d_p0(recipe->context, kernel, image, number(recipe, "stride"));
}

const struct ggscope_case_op ggscope_convolution_family[] = {
    OP("CONV_2D", conv_2d_direct, conv_2d_keys, build_conv_2d, conv_2d_rows),
    OP("CONV_2D_DW", conv_2d_dw_direct, depthwise_keys, build_depthwise, depthwise_rows),
    OP_IF("CONV_3D", ggscope_ggml_has_conv_3d_direct, conv_3d_keys, build_conv_3d, conv_3d_rows),
    OP("CONV_TRANSPOSE_1D", conv_transpose_1d, transpose_1d_keys, build_transpose_1d, transpose_1d_rows),
    OP("CONV_TRANSPOSE_2D", conv_transpose_2d_p0, transpose_2d_keys, build_transpose_2d, transpose_2d_rows),
    END,
};
