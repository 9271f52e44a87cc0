/* Unfolding images into columns, which makes a convolution a matrix product, and folding them back. */
#include "catalog/family.h"

#define TYPE_KEYS KEY("type_input", TYPE, "f32"), KEY("type_kernel", TYPE, "f16"), KEY("dst_type", TYPE, "f32")

/* With is_2D=0 the input is [L, C, N] and the kernel [K, C, OC]; s1, p1 and d1 go unused, and upstream gives 0. */
static const struct ggscope_key im2col_keys[] = {
    TYPE_KEYS,
    KEY("ne_input", SHAPE, "[10,10,3,1]"),
    KEY("ne_kernel", SHAPE, "[3,3,3,1]"),
    KEY("s0", SIZE, "1"),
    KEY("s1", COUNT, "1"),
    KEY("p0", COUNT, "1"),
    KEY("p1", COUNT, "1"),
    KEY("d0", SIZE, "1"),
    KEY("d1", COUNT, "1"),
    KEY("is_2D", FLAG, "1"),
    LAYOUT("layout"),
    END,
};

#define ONE_D "is_2D=0 s1=p1=d1=0 "
#define LONG_IMAGES "ne_input=[65539,1,1,1]/[3,65537,1,1]/[3,1,1,65537] ne_kernel=[3,1,1,1] p0=p1=0"

static const char *const im2col_rows[] = {
    "dst_type=f32/f16 ne_input=[10,10,3,1]/[19,13,3,2] s0=s1=1/2 p0=p1=1/0 d0=d1=1/2",
    "type_input=f32/f16 type_kernel=" FLOATS " dst_type=f32/f16",
    "type_input=bf16",
    "dst_type=bf16",
    "dst_type=f32/f16 ne_input=[19,13,3,2] ne_kernel=[1,1,3,2]/[5,2,3,2] s0=1/3 s1=2 p0=0/3 p1=2 d0=1/2 d1=3",
    "dst_type=f32/f16 ne_input=[6,6,257,1] ne_kernel=[3,3,257,1]",
    "dst_type=f32/f16 ne_input=[28,28,3,1] ne_kernel=[14,14,3,4] s0=s1=14 p0=p1=0", /* an image's patches */
    "dst_type=f32/f16 ne_input=[10,9,3,2] layout=" ALL_LAYOUTS,
    ONE_D "dst_type=f32/f16 ne_input=[20,4,1,1]/[301,4,2,1] ne_kernel=[3,4,2,1] s0=1/2 p0=0/1 d0=1/3",
    ONE_D "dst_type=f32/f16 ne_input=[20,4,2,1] ne_kernel=[3,4,2,1] layout=" ALL_LAYOUTS,
    "dst_type=f32/f16 " LONG_IMAGES,
    "ne_input=[2,1,65537,1] ne_kernel=[1,1,65537,1] p0=p1=0",
    NULL,
};

struct unfolding {
    int stride[2], padding[2], dilation[2];
    bool is_2d;
    struct ggml_tensor *kernel;
    struct ggscope_shape image, columns;
};

static struct unfolding read_unfolding(struct ggscope_recipe *recipe)
{
    struct unfolding u = {
        .stride = { number(recipe, "s0"), number(recipe, "s1") },
        .padding = { number(recipe, "p0"), number(recipe, "p1") },
        .dilation = { number(recipe, "d0"), number(recipe, "d1") },
        .is_2d = number(recipe, "is_2D"),
    };
    int channels = u.is_2d ? 2 : 1;
    struct ggscope_shape kernel = fitted(recipe, "ne_kernel", channels, "ne_input", channels);
    u.image = given(recipe, "ne_kernel") ? fitted(recipe, "ne_input", channels, "ne_kernel", channels)
                                         : list(recipe, "ne_input");
    REQUIRE(recipe, u.image.ne[channels] == kernel.ne[channels], "ne_input and ne_kernel must have equal channels");
    u.kernel = ggscope_make(recipe, number(recipe, "type_kernel"), kernel);
    u.columns = SHAPE(kernel.ne[channels], 1, u.image.ne[2], u.is_2d ? u.image.ne[3] : 1);
    for (int i = 0; i < channels; i++) {
        u.columns.ne[0] *= kernel.ne[i];
        u.columns.ne[i + 1] =
            ggscope_window_count(recipe, u.image.ne[i], kernel.ne[i], u.stride[i], u.padding[i], u.dilation[i]);
    }
    ggscope_check_shape(recipe, number(recipe, "dst_type"), u.columns);
    return u;
}

static struct ggml_tensor *build_im2col(struct ggscope_recipe *recipe)
{
    struct unfolding u = read_unfolding(recipe);
    struct ggml_tensor *image = ggscope_make_keyed(recipe, "type_input", u.image, "layout");
    return recipe->ggml->im2col(recipe->context, u.kernel, image, u.stride[0], u.stride[1], u.padding[0], u.padding[1],
                                u.dilation[0], u.dilation[1], u.is_2d, number(recipe, "dst_type"));
}

/* The keys describe the IM2COL whose gradient this is: `dst_type` and `layout` are the columns'. */
static const char *const back_rows[] = {
    "type_kernel=f32 ne_input=[10,10,3,1]/[19,13,3,2] s0=s1=1/2 p0=p1=1/0 d0=d1=1/2",
    "type_kernel=f32/f16 dst_type=f32/f16",
    "type_kernel=f32 ne_input=[19,13,3,2] ne_kernel=[1,1,3,2]/[5,2,3,2] s0=3 s1=2 p0=0 p1=2 d1=3",
    "type_kernel=f32 ne_input=[10,9,3,2] layout=" ALL_LAYOUTS,
    ONE_D "type_kernel=f32 ne_input=[20,4,2,1] ne_kernel=[3,4,2,1] s0=1/2 p0=0/1",
    "type_kernel=f32 " LONG_IMAGES,
    NULL,
};

static struct ggml_tensor *build_back(struct ggscope_recipe *recipe)
{
    REQUIRE(recipe, number(recipe, "type_input") == GGSCOPE_TYPE_F32, "ggml makes this gradient in f32 only");
    struct unfolding u = read_unfolding(recipe);
    struct ggml_tensor *gradient = ggscope_make_keyed(recipe, "dst_type", u.columns, "layout");
    return recipe->ggml->im2col_back(recipe->context, gradient, u.kernel, u.image.ne, u.stride[0], u.stride[1],
                                     u.padding[0], u.padding[1], u.dilation[0], u.dilation[1], u.is_2d);
}

/* The input is [W, H, D, IC * N], and the kernel [KW, KH, KD, IC * OC]. With v=1 the input loses 2 in each. */
static const struct ggscope_key volume_keys[] = {
    TYPE_KEYS,
    KEY("ne_input", SHAPE, "[9,7,6,3]"),
    KEY("ne_kernel", SHAPE, "[3,3,3,3]"),
    KEY("IC", SIZE, "3"),
    KEY("s0", SIZE, "1"),
    KEY("s1", SIZE, "1"),
    KEY("s2", SIZE, "1"),
    KEY("p0", COUNT, "1"),
    KEY("p1", COUNT, "1"),
    KEY("p2", COUNT, "1"),
    KEY("d0", SIZE, "1"),
    KEY("d1", SIZE, "1"),
    KEY("d2", SIZE, "1"),
    KEY("v", FLAG, "0"),
    LAYOUT("layout"),
    END,
};

static const char *const volume_rows[] = {
    "dst_type=f32/f16 IC=3/1 s0=s1=s2=1/2 p0=p1=p2=1/0 d0=d1=d2=1/2",
    "type_input=f32/f16 type_kernel=f32/f16 dst_type=f32/f16",
    "dst_type=bf16",
    "dst_type=f32/f16 ne_kernel=[1,1,1,3]/[5,2,1,3] s0=2 s2=1/3 p0=0 p1=2 d1=1/2",
    "dst_type=f32/f16 ne_input=[9,7,6,8] v=1",
    "dst_type=f32/f16 layout=" ALL_LAYOUTS,
    "ne_input=[65539,1,1,1]/[3,65537,1,1]/[3,1,65537,1]/[3,1,1,65537] ne_kernel=[3,1,1,1] IC=1 p0=p1=p2=0",
    NULL,
};

static struct ggml_tensor *build_volume(struct ggscope_recipe *recipe)
{
    int stride[3] = { number(recipe, "s0"), number(recipe, "s1"), number(recipe, "s2") };
    int padding[3] = { number(recipe, "p0"), number(recipe, "p1"), number(recipe, "p2") };
    int dilation[3] = { number(recipe, "d0"), number(recipe, "d1"), number(recipe, "d2") };
    struct ggml_tensor *kernel = ggscope_make(recipe, number(recipe, "type_kernel"), list(recipe, "ne_kernel"));
    struct ggml_tensor *input = ggscope_make_keyed(recipe, "type_input", list(recipe, "ne_input"), "layout");
    if (number(recipe, "v"))
        input = ggscope_view(recipe, input,
                             SHAPE(input->ne[0] - 2, input->ne[1] - 2, input->ne[2] - 2, input->ne[3] - 2), 0);
    for (int i = 0; i < 3; i++)
        ggscope_window_count(recipe, input->ne[i], kernel->ne[i], stride[i], padding[i], dilation[i]);
    return recipe->ggml->im2col_3d(recipe->context, kernel, input, number(recipe, "IC"), stride[0], stride[1],
                                   stride[2], padding[0], padding[1], padding[2], dilation[0], dilation[1], dilation[2],
                                   number(recipe, "dst_type"));
}

static const struct ggscope_key col2im_keys[] = {
    KEY("type", TYPE, "f32"),    KEY("K", SIZE, "4"),
    KEY("OC", SIZE, "3"),        KEY("T_in", SIZE, "7"),
    KEY("s0", SIZE, "2"),        KEY("p0", COUNT, "0"),
    EXTRA("view", FLAG, "0"),    EXTRA("ne", SHAPE, NULL),
    EXTRA("permute", AXES, "0"), END,
};

/* The builder takes only contiguous floats. */
static const char *const col2im_rows[] = {
    "type=" FLOATS " K=4/1/16 OC=3/32 s0=2/1/8",
    "type=" FLOATS " K=5 T_in=7/197 p0=1/3",
    "type=f32/f16 view=1",
    "K=2 OC=1 T_in=65537",
    "K=1 OC=65537 T_in=2",
    NULL,
};

static struct ggml_tensor *build_col2im(struct ggscope_recipe *recipe)
{
    int channels = number(recipe, "OC");
    struct ggscope_shape shape = given(recipe, "ne")
                                     ? list(recipe, "ne")
                                     : SHAPE(times(number(recipe, "K"), channels), number(recipe, "T_in"), 1, 1);
    struct ggml_tensor *columns = ggscope_make_shifted(recipe, number(recipe, "type"), shape, number(recipe, "view"));
    return recipe->ggml->col2im_1d(recipe->context, ggscope_permute(recipe, columns, list(recipe, "permute")),
                                   number(recipe, "s0"), channels, number(recipe, "p0"));
}

const struct ggscope_case_op ggscope_im2col_family[] = {
    OP("IM2COL", im2col, im2col_keys, build_im2col, im2col_rows),
    OP("IM2COL_BACK", im2col_back, im2col_keys, build_back, back_rows),
    OP("IM2COL_3D", im2col_3d, volume_keys, build_volume, volume_rows),
    OP("COL2IM_1D", col2im_1d, col2im_keys, build_col2im, col2im_rows),
    END,
};
