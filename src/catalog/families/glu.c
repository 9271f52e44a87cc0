/* Gated linear units: the gate is half of each row, or with `split` a second tensor. */
#include "catalog/family.h"

#define GLU_KEYS KEY("type", TYPE, "f32"), KEY("ne_a", SHAPE, "[128,2,2,2]"), KEY("v", FLAG, "0")

static struct ggml_tensor *make_half(struct ggscope_recipe *recipe)
{
    return ggscope_make_input(recipe, number(recipe, "v") ? SHAPE(3, 1, 1, 1) : ONES);
}

static const struct ggscope_key glu_keys[] = {
    GLU_KEYS, EXTRA("swapped", FLAG, NULL), EXTRA("split", WORD, "0"), INPUT_KEYS, AFTER_KEYS, END,
};

/* The builders take only evenly spaced rows. */
static const char *const glu_rows[] = {
    "type=" FLOATS " ne_a=[128,2,2,2]/[10,7,11,13] v=0/1 swapped=0/1",
    "type=" FLOATS " ne_a=[128,2,2,2]/[5,7,11,13] v=0/1 split=1",
    "type=f32/f16 ne_a=[2,1,1,1]/[5,7,11,13]/[2050,3,1,1] swapped=0",
    "type=f32/f16 layout=offset swapped=0",
    "type=f32/f16 layout=offset split=1",
    "ne_a=[131074,1,1,1]/[2,65537,1,1] swapped=0",
    "ne_a=" LONG_SHAPES " split=1",
    "ne_a=[33,1,1,1]/[64,4,1,1] split=1 after=mul_mat type_a=f16/q4_0/q4_K",
    NULL,
};

static struct ggml_tensor *make_operand(struct ggscope_recipe *recipe, const struct ggml_tensor *sibling)
{
    if (!number(recipe, "after"))
        return make_half(recipe);
    REQUIRE(recipe, !number(recipe, "v") && !given(recipe, "permute"), "after excludes v and permute");
    return ggscope_make_after(recipe, list(recipe, "ne_a"), sibling);
}

/* The op's number is not stable across builds, so it comes from a node that the op's own function made. */
static struct ggml_tensor *build_glu(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = make_operand(recipe, NULL);
    struct ggml_tensor *plain = ggscope_apply(recipe, input);
    bool swapped = number(recipe, "swapped");
    if (!number(recipe, "split"))
        return swapped ? recipe->ggml->glu(recipe->context, input, plain->op_params[0], true) : plain;
    REQUIRE(recipe, !swapped, "split and swapped exclude each other");
    return recipe->ggml->glu_split(recipe->context, input, make_operand(recipe, input), plain->op_params[0]);
}

static const struct ggscope_key oai_keys[] = {
    GLU_KEYS, KEY("alpha", REAL, "1.702"), KEY("limit", REAL, "7"), INPUT_KEYS, END,
};

static const char *const limited_rows[] = {
    "type=" FLOATS " ne_a=[128,2,2,2]/[5,7,11,13] v=0/1 limit=7/0.5",
    "type=f32/f16 layout=offset",
    "ne_a=[1,1,1,1]/[1025,3,1,1]/" LONG_SHAPES,
    NULL,
};

static struct ggml_tensor *build_oai(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = make_half(recipe);
    return recipe->ggml->swiglu_oai(recipe->context, input, make_half(recipe), real(recipe, "alpha"),
                                    real(recipe, "limit"));
}

static const struct ggscope_key clamp_keys[] = { GLU_KEYS, KEY("limit", REAL, "7"), INPUT_KEYS, END };

static struct ggml_tensor *build_clamp(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = make_half(recipe);
    return recipe->ggml->swiglu_clamp(recipe->context, input, make_half(recipe), real(recipe, "limit"));
}

const struct ggscope_case_op ggscope_glu_family[] = {
    OP("GEGLU", geglu, glu_keys, build_glu, glu_rows),
    OP("GEGLU_ERF", geglu_erf, glu_keys, build_glu, glu_rows),
    OP("GEGLU_QUICK", geglu_quick, glu_keys, build_glu, glu_rows),
    OP("REGLU", reglu, glu_keys, build_glu, glu_rows),
    OP("SWIGLU", swiglu, glu_keys, build_glu, glu_rows),
    OP("SWIGLU_CLAMP", swiglu_clamp, clamp_keys, build_clamp, limited_rows),
    OP("SWIGLU_OAI", swiglu_oai, oai_keys, build_oai, limited_rows),
    END,
};
