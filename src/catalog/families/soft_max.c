/* Softmax along rows. `ne` is the mask's shape, and the input is `nr23` times as large in the last two dimensions. */
#include "catalog/family.h"

static const struct ggscope_key soft_max_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[10,5,4,3]"),
    KEY("mask", FLAG, "0"),
    KEY("sinks", FLAG, "0"),
    KEY("m_prec", TYPE, "f32"),
    KEY("nr23", PAIR, "[1,1]"),
    KEY("scale", REAL, "1"),
    KEY("max_bias", REAL, "0"),
    KEY("inplace", FLAG, "0"),
    EXTRA("mask_pad", COUNT, "0"),
    INPUT_KEYS,
    VALUES_KEY,
    END,
};

/* Kernels are chosen by the row's length: a warp, a workgroup, what fits shared memory, and more. */
#define ROW_LENGTHS \
    "[1,3,1,1]/[15,7,1,1]/[32,2,1,1]/[33,8,1,1]/[128,4,1,1]/[1023,3,1,1]/[1024,3,1,1]/[4096,2,1,1]/[16385,2,1,1]"

/* The builder takes only contiguous tensors. */
static const char *const soft_max_rows[] = {
    "type=" FLOATS,
    "ne=" ROW_LENGTHS " scale=1/0.1",
    "ne=" ROW_LENGTHS " mask=1 m_prec=f32/f16 nr23=[1,1]/[6,1] scale=0.1 max_bias=0/8",
    "ne=[64,5,1,1] mask=1 m_prec=f32/f16 nr23=[4,1]/[3,2] mask_pad=0/59",
    "type=f16 ne=[64,5,1,1] mask=1 m_prec=f16",
    "ne=[64,5,4,3]/[33,5,4,3] layout=offset",
    BATCHED_MASKS "ne=[16,5,4,3]/[33,3,1,3]/[1025,2,2,1] mask=1 m_prec=f32/f16 nr23=[1,1]/[3,1]/[2,3] max_bias=0/8",
    "needs=soft_max_add_sinks ne=[16,5,1,1]/[1025,2,1,1]/[16385,2,1,1] mask=0/1 sinks=1 m_prec=f16 nr23=[4,1]/[3,2]",
    "needs=soft_max_ext_inplace ne=[33,8,1,1]/[1025,2,1,1] mask=0/1 nr23=[2,1] inplace=1",
    "ne=[200001,2,1,1]/" LONG_SHAPES,
    "ne=[65537,1,1,1]/[2,65537,1,1] mask=1 m_prec=f16",
    "ne=[1025,5,2,2] values=outliers/large",
    OVERWRITING "ne=[33,8,1,1]/[1025,2,1,1]/[16385,2,1,1] mask=0/1",
    NULL,
};

static struct ggml_tensor *build_soft_max(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    struct ggscope_shape shape = list(recipe, "ne");
    struct ggscope_shape repeats = list(recipe, "nr23");
    struct ggml_tensor *input =
        ggscope_make_keyed(recipe, "type", scaled(shape, SHAPE(1, 1, repeats.ne[0], repeats.ne[1])), "layout");
    input = ggscope_permute(recipe, input, list(recipe, "permute"));

    shape.ne[1] += number(recipe, "mask_pad");
    struct ggml_tensor *mask = number(recipe, "mask") ? ggscope_make(recipe, number(recipe, "m_prec"), shape) : NULL;
    bool in_place = number(recipe, "inplace");
    if (in_place)
        NEED(recipe, soft_max_ext_inplace);
    struct ggml_tensor *result = (in_place ? ggml->soft_max_ext_inplace : ggml->soft_max_ext)(
        recipe->context, input, mask, real(recipe, "scale"), real(recipe, "max_bias"));
    if (number(recipe, "sinks")) {
        NEED(recipe, soft_max_add_sinks);
        ggml->soft_max_add_sinks(result, ggscope_make_f32(recipe, SHAPE(input->ne[2], 1, 1, 1)));
    }
    return result;
}

static const struct ggscope_key back_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[10,5,4,3]"),
    KEY("scale", REAL, "1"),
    KEY("max_bias", REAL, "0"),
    LAYOUT("layout"),
    LAYOUT("layout_b"),
    END,
};

static const char *const back_rows[] = {
    "type=" FLOATS " max_bias=0/8",
    "ne=" ROW_LENGTHS " scale=1/0.1",
    "layout=" ALL_LAYOUTS,
    "layout_b=" ALL_LAYOUTS,
    "ne=" LONG_SHAPES,
    OVERWRITING_EITHER "ne=[33,8,1,1]/[1025,3,1,1]",
    NULL,
};

static struct ggml_tensor *build_back(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *gradient = ggscope_make_keyed(recipe, "type", list(recipe, "ne"), "layout");
    struct ggml_tensor *output = ggscope_make_keyed(recipe, "type", list(recipe, "ne"), "layout_b");
    return recipe->ggml->soft_max_ext_back(recipe->context, gradient, output, real(recipe, "scale"),
                                           real(recipe, "max_bias"));
}

const struct ggscope_case_op ggscope_soft_max_family[] = {
    OP("SOFT_MAX", soft_max_ext, soft_max_keys, build_soft_max, soft_max_rows),
    OP("SOFT_MAX_BACK", soft_max_ext_back, back_keys, build_back, back_rows),
    END,
};
