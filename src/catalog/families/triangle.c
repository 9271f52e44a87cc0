/* Diagonal and triangular matrices. */
#include "catalog/family.h"

static const struct ggscope_key diag_keys[] = { KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[10,1,4,3]"), INPUT_KEYS,
                                                END };

static const char *const diag_rows[] = {
    "type=" FLOATS,
    "ne=[1,1,1,1]/[33,1,1,1]/[257,1,2,1]/[2,1,65537,1]/[2,1,1,65537]",
    "type=f32/f16 layout=offset/rows/planes",
    "permute=[0,1,3,2]/[2,1,0,3]",
    NULL,
};

static const struct ggscope_key mask_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[10,10,3,2]"),
    KEY("n_past", COUNT, "5"),
    EXTRA("inplace", FLAG, "0"),
    INPUT_KEYS,
    END,
};

static const char *const mask_rows[] = {
    "ne=[10,10,3,2]/[10,10,1,1]/[33,7,2,1]/[1025,3,1,1] n_past=5/0 inplace=0/1",
    "type=f16/bf16",
    "layout=" ALL_LAYOUTS " inplace=0/1",
    "ne=" LONG_SHAPES " n_past=0",
    OVERWRITING "ne=[10,10,3,2]/[1025,33,1,1]",
    NULL,
};

static struct ggml_tensor *build_mask_inf(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    return (number(recipe, "inplace") ? ggml->diag_mask_inf_inplace : ggml->diag_mask_inf)(
        recipe->context, ggscope_make_input(recipe, ONES), number(recipe, "n_past"));
}

static struct ggml_tensor *build_mask_zero(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    return (number(recipe, "inplace") ? ggml->diag_mask_zero_inplace : ggml->diag_mask_zero)(
        recipe->context, ggscope_make_input(recipe, ONES), number(recipe, "n_past"));
}

/* tri_type keeps the upper part with its diagonal (0) or without (1), or the lower with (2) or without (3). */
static const struct ggscope_key tri_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[10,10,4,3]"),
    KEY_OF("tri_type", CHOICE, "0", "0/1/2/3"),
    INPUT_KEYS,
    END,
};

/* The builder takes only contiguous tensors, and older ones only f32. */
static const char *const tri_rows[] = {
    "ne=[10,10,4,3]/[1,1,1,1]/[33,33,1,1]/[257,257,1,1] tri_type=0/1/2/3",
    "needs=sigmoid_back type=f16 tri_type=0/3",
    "layout=offset",
    "ne=[2,2,65537,1]/[2,2,1,65537]",
    NULL,
};

static struct ggml_tensor *build_tri(struct ggscope_recipe *recipe)
{
    return recipe->ggml->tri(recipe->context, ggscope_make_input(recipe, ONES), number(recipe, "tri_type"));
}

static const struct ggscope_key solve_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne_lhs", SHAPE, "[10,10,4,3]"),
    KEY("ne_rhs", SHAPE, "[3,10,4,3]"),
    LAYOUT("layout"),
    IGNORED("nan_out"),
    END,
};

/* The builder takes only contiguous f32. Backends limit the order and the number of right-hand sides. */
static const char *const solve_rows[] = {
    "ne_rhs=[3,10,4,3]/[1,10,4,3]/[33,10,4,3]",
    "ne_lhs=[1,1,1,1] ne_rhs=[1,1,1,1]/[65537,1,1,1]",
    "ne_lhs=[64,64,2,1] ne_rhs=[1,64,2,1]/[32,64,2,1]/[64,64,2,1]/[65,64,2,1]/[300,64,2,1]",
    "ne_lhs=[65,65,1,1] ne_rhs=[8,65,1,1]/[65,65,1,1]",
    "ne_lhs=[129,129,1,1] ne_rhs=[8,129,1,1]/[129,129,1,1]",
    "ne_lhs=[8,8,1,1] ne_rhs=[1025,8,1,1]",
    "layout=offset",
    "ne_lhs=ne_rhs=[2,2,65537,1]/[2,2,1,65537]",
    NULL,
};

static struct ggml_tensor *build_solve(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *matrix = ggscope_make_keyed(recipe, "type", list(recipe, "ne_lhs"), "layout");
    struct ggscope_shape shape = list(recipe, "ne_rhs");
    if (!given(recipe, "ne_rhs"))
        shape = SHAPE(shape.ne[0], matrix->ne[1], matrix->ne[2], matrix->ne[3]);
    struct ggml_tensor *sides = ggscope_make_keyed(recipe, "type", shape, "layout");
    /* On the left, lower, and not with a unit diagonal: all that ggml implements. */
    return recipe->ggml->solve_tri(recipe->context, matrix, sides, true, true, false);
}

const struct ggscope_case_op ggscope_triangle_family[] = {
    OP("DIAG", diag, diag_keys, ggscope_build_plain, diag_rows),
    OP("DIAG_MASK_INF", diag_mask_inf, mask_keys, build_mask_inf, mask_rows),
    OP("DIAG_MASK_ZERO", diag_mask_zero, mask_keys, build_mask_zero, mask_rows),
    OP("TRI", tri, tri_keys, build_tri, tri_rows),
    OP("SOLVE_TRI", solve_tri, solve_keys, build_solve, solve_rows),
    END,
};
