/* Normalising rows, and groups of channels. */
#include "catalog/family.h"

#define SHAPE_KEYS KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[64,5,4,3]")
#define EPS_KEY KEY("eps", REAL, "0.000001")
#define VIEW_KEY KEY("v", FLAG, "0")
#define NORM_EXTRAS VALUES_KEY, EXTRA("noncontig_rows", FLAG, "0"), INPUT_KEYS, AFTER_KEYS, END

static const struct ggscope_key norm_keys[] = {
    SHAPE_KEYS, VIEW_KEY, EPS_KEY, EXTRA("inplace", FLAG, "0"), NORM_EXTRAS,
};

static const struct ggscope_key rms_norm_keys[] = {
    SHAPE_KEYS, VIEW_KEY, EPS_KEY, KEY("inplace", FLAG, "0"), NORM_EXTRAS,
};

static const struct ggscope_key l2_norm_keys[] = {
    SHAPE_KEYS, EPS_KEY, VIEW_KEY, EXTRA("inplace", FLAG, "0"), NORM_EXTRAS,
};

/* clang-format off */
#define NORM_ROWS \
    "type=" FLOATS " v=0/1", \
    "ne=[64,5,4,3]/[1025,5,2,2] v=0/1 eps=0/0.0001/0.1/10", \
    "ne=[3,3,1,1]/[31,3,1,1]/[33,2,3,1]/[128,32,2,1]/[1023,3,1,1]/[1024,3,1,1]/[4096,1,1,1]/[4096,7,1,1]/[16385,2,1,1]", \
    "ne=[64,5,4,3]/[1025,3,2,2] layout=" ALL_LAYOUTS, \
    "permute=" ALL_PERMUTATIONS, \
    "layout=dense/rows inplace=1", \
    "ne=[64,5,4,3]/[4096,1,1,1] after=add", \
    "ne=" LONG_SHAPES, \
    "ne=[1025,5,2,2] values=outliers/large"
/* clang-format on */

static const char *const norm_rows[] = { NORM_ROWS, NULL };
static const char *const rms_norm_rows[] = { NORM_ROWS, OVERWRITING "ne=[64,5,4,3]/[4096,7,1,1]/[16385,2,1,1]", NULL };

static struct ggml_tensor *make_rows(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    struct ggml_tensor *input = number(recipe, "noncontig_rows")
                                    ? ggscope_make_arranged(recipe, number(recipe, "type"), shape, GGSCOPE_TRANSPOSED)
                                    : ggscope_make_after(recipe, shape, NULL);
    if (number(recipe, "v"))
        input =
            ggscope_view(recipe, input, SHAPE(shape.ne[0] / 2, shape.ne[1] / 2, shape.ne[2] / 2, shape.ne[3] / 2), 0);
    REQUIRE(recipe, !recipe->ggml->is_empty(input), "v=1 halves every dimension, so each must be 2 or more");
    return ggscope_permute(recipe, input, list(recipe, "permute"));
}

typedef struct ggml_tensor *(*norm_function)(struct ggml_context *, struct ggml_tensor *, float);

static struct ggml_tensor *normalise(struct ggscope_recipe *recipe, norm_function copying, norm_function in_place)
{
    REQUIRE(recipe, real(recipe, "eps") >= 0, "eps must not be negative");
    return (number(recipe, "inplace") ? in_place : copying)(recipe->context, make_rows(recipe), real(recipe, "eps"));
}

static struct ggml_tensor *build_norm(struct ggscope_recipe *recipe)
{
    return normalise(recipe, recipe->ggml->norm, recipe->ggml->norm_inplace);
}

static struct ggml_tensor *build_rms_norm(struct ggscope_recipe *recipe)
{
    return normalise(recipe, recipe->ggml->rms_norm, recipe->ggml->rms_norm_inplace);
}

static struct ggml_tensor *build_l2_norm(struct ggscope_recipe *recipe)
{
    return normalise(recipe, recipe->ggml->l2_norm, recipe->ggml->l2_norm_inplace);
}

static const struct ggscope_key group_norm_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[8,8,64,1]"), KEY("num_groups", SIZE, "32"), EPS_KEY, INPUT_KEYS, END,
};

static const char *const group_norm_rows[] = {
    "type=" FLOATS,
    "ne=[9,9,320,1]/[33,31,64,1]/[8,8,64,3] eps=0.000001/0.1",
    "ne=[5,7,11,2]/[5,7,11,1] num_groups=1/4/11", /* with 4, the last group is short */
    "ne=[8,6,8,2] num_groups=4 layout=" ALL_LAYOUTS,
    "ne=[65537,1,2,1]/[2,65537,1,1]/[2,1,65537,1]/[2,1,1,65537] num_groups=1",
    NULL,
};

static struct ggml_tensor *build_group_norm(struct ggscope_recipe *recipe)
{
    return recipe->ggml->group_norm(recipe->context, ggscope_make_input(recipe, ONES), number(recipe, "num_groups"),
                                    real(recipe, "eps"));
}

const struct ggscope_case_op ggscope_normalisation_family[] = {
    OP("NORM", norm, norm_keys, build_norm, norm_rows),
    OP("RMS_NORM", rms_norm, rms_norm_keys, build_rms_norm, rms_norm_rows),
    OP("L2_NORM", l2_norm, l2_norm_keys, build_l2_norm, norm_rows),
    OP("GROUP_NORM", group_norm, group_norm_keys, build_group_norm, group_norm_rows),
    END,
};
