/* Ops that map each element of one tensor by itself, and the gated units that multiply the result by another. */
#include "catalog/family.h"
#include "ggml/variants.h"

/* What upstream's v=1 takes a corner of. */
static struct ggscope_shape growth(struct ggscope_recipe *recipe)
{
    return number(recipe, "v") ? SHAPE(3, 2, 5, 4) : ONES;
}

/* Vector tails, a row of one, and more than one workgroup. */
#define ODD_SHAPES "[5,7,11,13]/[1,1,1,1]/[1,33,2,1]/[1025,3,1,1]"

static const struct ggscope_key unary_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne_a", SHAPE, "[128,2,2,2]"),
    KEY("v", FLAG, "0"),
    INPUT_KEYS,
    IGNORED("neg"),
    VALUES_KEY,
    END,
};

static const char *const unary_rows[] = {
    "type=" FLOATS,
    "type=f32/f16 ne_a=" ODD_SHAPES,
    "type=f32/f16 ne_a=[128,2,2,2]/[5,7,11,13] layout=offset/rows",
    /* Older builders assert that all rows are evenly spaced. */
    "needs=gated_delta_net type=f32/f16 ne_a=[128,2,2,2]/[5,7,11,13] v=1",
    "needs=gated_delta_net type=f32/f16 ne_a=[36,5,4,3] layout=planes",
    "needs=gated_delta_net type=f32/f16 ne_a=[36,5,4,3] permute=" ROW_PERMUTATIONS,
    "ne_a=" LONG_SHAPES,
    "type=f32/f16 values=large",
    OVERWRITING "type=f32/f16 ne=[128,2,2,2]/[1025,33,1,1]",
    NULL,
};

static struct ggml_tensor *build_math(struct ggscope_recipe *recipe)
{
    return ggscope_apply(recipe, ggscope_make_input(recipe, growth(recipe)));
}

/* Until February 2026 these builders asserted evenly spaced rows, and upstream's v=1 only made the rows longer. */
static struct ggml_tensor *build_unary(struct ggscope_recipe *recipe)
{
    if (number(recipe, "v") && !ggscope_ggml_unary_takes_uneven_rows(recipe->ggml))
        return ggscope_apply(recipe, ggscope_make_input(recipe, SHAPE(3, 1, 1, 1)));
    return build_math(recipe);
}

#define MATH_KEYS KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[10,5,4,3]")
#define MATH_EXTRAS EXTRA("v", FLAG, "0"), INPUT_KEYS, END

static const struct ggscope_key math_keys[] = { MATH_KEYS, MATH_EXTRAS };

/* These builders take any layout. */
/* clang-format off */
#define MATH_ROWS \
    "type=" FLOATS, \
    "type=f32/f16 ne=[128,2,2,2]/" ODD_SHAPES, \
    "type=f32/f16 ne=[36,5,4,3] layout=offset/rows/planes", \
    "type=f32/f16 ne=[36,5,4,3] permute=" ALL_PERMUTATIONS, \
    "ne=" LONG_SHAPES
/* clang-format on */

static const char *const math_rows[] = { MATH_ROWS, NULL };
static const char *const in_place_rows[] = { MATH_ROWS, OVERWRITING "type=f32/f16 ne=[128,2,2,2]/[1025,33,1,1]", NULL };
static const char *const clamp_rows[] = { MATH_ROWS, "needs=clamp_inplace " OVERWRITING "type=f32/f16", NULL };

static const struct ggscope_key xielu_keys[] = {
    MATH_KEYS,
    EXTRA("alpha_n", REAL, "4"),
    EXTRA("alpha_p", REAL, "20"),
    EXTRA("beta", REAL, "0.5"),
    EXTRA("eps", REAL, "0.0000001"),
    MATH_EXTRAS,
};

static struct ggml_tensor *build_xielu(struct ggscope_recipe *recipe)
{
    return recipe->ggml->xielu(recipe->context, ggscope_make_input(recipe, growth(recipe)), real(recipe, "alpha_n"),
                               real(recipe, "alpha_p"), real(recipe, "beta"), real(recipe, "eps"));
}

static const struct ggscope_key clamp_keys[] = {
    MATH_KEYS,
    KEY("min", REAL, "-0.5"),
    KEY("max", REAL, "0.5"),
    MATH_EXTRAS,
};

static struct ggml_tensor *build_clamp(struct ggscope_recipe *recipe)
{
    return recipe->ggml->clamp(recipe->context, ggscope_make_input(recipe, growth(recipe)), real(recipe, "min"),
                               real(recipe, "max"));
}

static const struct ggscope_key leaky_relu_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne_a", SHAPE, "[10,5,4,3]"),
    KEY("negative_slope", REAL, "0.1"),
    EXTRA("inplace", FLAG, "1"),
    MATH_EXTRAS,
};

static const char *const leaky_relu_rows[] = {
    "type=" FLOATS " inplace=1/0",
    "type=f32/f16 ne_a=" ODD_SHAPES,
    "type=f32/f16 ne_a=[36,5,4,3] layout=" ALL_LAYOUTS " inplace=1/0",
    "ne_a=" LONG_SHAPES,
    NULL,
};

static struct ggml_tensor *build_leaky_relu(struct ggscope_recipe *recipe)
{
    return recipe->ggml->leaky_relu(recipe->context, ggscope_make_input(recipe, growth(recipe)),
                                    real(recipe, "negative_slope"), number(recipe, "inplace"));
}

static const struct ggscope_key scale_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[64,5,4,3]"), KEY("scale", REAL, "2"),
    KEY("bias", REAL, "0"),   KEY("inplace", FLAG, "0"),      MATH_EXTRAS,
};

static const char *const scale_rows[] = {
    "type=" FLOATS " inplace=0/1",
    "needs=scale_bias type=f32/f16 ne=[64,5,4,3]/[5,7,11,13] scale=-0.5 bias=1 inplace=0/1",
    "ne=" ODD_SHAPES "/" LONG_SHAPES,
    "type=f32/f16 layout=offset/rows inplace=0/1", /* the builder takes no other */
    OVERWRITING "ne=[64,5,4,3]/[1025,33,1,1]",
    NULL,
};

static struct ggml_tensor *build_scale(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    struct ggml_tensor *input = ggscope_make_input(recipe, growth(recipe));
    bool in_place = number(recipe, "inplace");
    if (real(recipe, "bias") == 0)
        return (in_place ? ggml->scale_inplace : ggml->scale)(recipe->context, input, real(recipe, "scale"));
    NEED(recipe, scale_bias);
    return (in_place ? ggml->scale_bias_inplace : ggml->scale_bias)(recipe->context, input, real(recipe, "scale"),
                                                                    real(recipe, "bias"));
}

static const struct ggscope_key fill_keys[] = {
    MATH_KEYS, KEY("c", REAL, "2"), EXTRA("offset", COUNT, "0"), EXTRA("inplace", FLAG, "0"), INPUT_KEYS, END,
};

static const char *const fill_rows[] = {
    "c=2/0/-3.5 inplace=0/1",
    "ne=" ODD_SHAPES "/" LONG_SHAPES,
    "ne=[303,7,1,1] layout=offset inplace=0/1",
    "needs=col2im_1d type=f16 ne=[10,5,4,3]/[303,7,1,1] layout=dense/offset inplace=0/1", /* f32 alone before */
    OVERWRITING "ne=[303,7,1,1]",
    NULL,
};

static struct ggml_tensor *build_fill(struct ggscope_recipe *recipe)
{
    int offset = number(recipe, "offset");
    struct ggml_tensor *input = offset
                                    ? ggscope_make_shifted(recipe, number(recipe, "type"), list(recipe, "ne"), offset)
                                    : ggscope_make_input(recipe, ONES);
    bool in_place = offset || number(recipe, "inplace");
    return (in_place ? recipe->ggml->fill_inplace : recipe->ggml->fill)(recipe->context, input, real(recipe, "c"));
}

#define UNARY(name, function) OP(name, function, unary_keys, build_unary, unary_rows)
#define MATH(name, function, rows) OP(name, function, math_keys, build_math, rows)

/* Gated linear units: the gate is half of each row, or with `split` a second tensor. */

#define GLU_KEYS KEY("type", TYPE, "f32"), KEY("ne_a", SHAPE, "[128,2,2,2]"), KEY("v", FLAG, "0")

static struct ggml_tensor *make_half(struct ggscope_recipe *recipe)
{
    return ggscope_make_input(recipe, number(recipe, "v") ? SHAPE(3, 1, 1, 1) : ONES);
}

static const struct ggscope_key glu_keys[] = {
    GLU_KEYS, EXTRA("swapped", FLAG, NULL), EXTRA("split", WORD, "0"), INPUT_KEYS, AFTER_KEYS, VALUES_KEY, END,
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
    "values=large",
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

static const struct ggscope_key swiglu_clamp_keys[] = { GLU_KEYS, KEY("limit", REAL, "7"), INPUT_KEYS, END };

static struct ggml_tensor *build_swiglu_clamp(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = make_half(recipe);
    return recipe->ggml->swiglu_clamp(recipe->context, input, make_half(recipe), real(recipe, "limit"));
}

const struct ggscope_case_op ggscope_unary_family[] = {
    UNARY("ABS", abs),
    UNARY("CEIL", ceil),
    UNARY("ELU", elu),
    UNARY("EXP", exp),
    UNARY("EXPM1", expm1),
    UNARY("FLOOR", floor),
    UNARY("GELU", gelu),
    UNARY("GELU_ERF", gelu_erf),
    UNARY("GELU_QUICK", gelu_quick),
    UNARY("HARDSIGMOID", hardsigmoid),
    UNARY("HARDSWISH", hardswish),
    UNARY("NEG", neg),
    UNARY("RELU", relu),
    UNARY("ROUND", round),
    UNARY("SGN", sgn),
    UNARY("SIGMOID", sigmoid),
    UNARY("SILU", silu),
    UNARY("SOFTPLUS", softplus),
    UNARY("STEP", step),
    UNARY("TANH", tanh),
    UNARY("TRUNC", trunc),
    MATH("COS", cos, math_rows),
    MATH("LOG", log, in_place_rows),
    MATH("SIN", sin, math_rows),
    MATH("SQR", sqr, in_place_rows),
    MATH("SQRT", sqrt, in_place_rows),
    OP("XIELU", xielu, xielu_keys, build_xielu, in_place_rows),
    OP("CLAMP", clamp, clamp_keys, build_clamp, clamp_rows),
    OP("LEAKY_RELU", leaky_relu, leaky_relu_keys, build_leaky_relu, leaky_relu_rows),
    OP("SCALE", scale, scale_keys, build_scale, scale_rows),
    OP("FILL", fill, fill_keys, build_fill, fill_rows),
    OP("GEGLU", geglu, glu_keys, build_glu, glu_rows),
    OP("GEGLU_ERF", geglu_erf, glu_keys, build_glu, glu_rows),
    OP("GEGLU_QUICK", geglu_quick, glu_keys, build_glu, glu_rows),
    OP("REGLU", reglu, glu_keys, build_glu, glu_rows),
    OP("SWIGLU", swiglu, glu_keys, build_glu, glu_rows),
    OP("SWIGLU_CLAMP", swiglu_clamp, swiglu_clamp_keys, build_swiglu_clamp, limited_rows),
    OP("SWIGLU_OAI", swiglu_oai, oai_keys, build_oai, limited_rows),
    END,
};
