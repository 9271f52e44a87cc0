/* Sums, and searches and sorts along rows. */
#include "catalog/family.h"
#include "ggml/variants.h"

#define SHAPE_KEYS KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[10,5,4,3]")

/* Either side of a warp and of a workgroup, and rows that take several passes. */
#define ROW_LENGTHS "[1,3,1,1]/[31,3,1,1]/[33,256,1,1]/[128,3,2,1]/[1023,3,1,1]/[1025,3,1,1]/[8193,2,1,1]"

static const struct ggscope_key sum_keys[] = { SHAPE_KEYS, INPUT_KEYS, EXTRA("slice", FLAG, "0"), END };

static const struct ggscope_key sum_rows_keys[] = {
    SHAPE_KEYS, KEY_OF("permute", AXES, "0", "[0,2,3,1]"), KEY("slice", FLAG, "0"), LAYOUT("layout"), END,
};

static const struct ggscope_key mean_keys[] = {
    SHAPE_KEYS, EXTRA_OF("permute", AXES, "0", "[0,2,3,1]"), EXTRA("slice", FLAG, "0"), LAYOUT("layout"), END,
};

static const char *const sum_rows[] = {
    "type=" FLOATS,
    "ne=" ROW_LENGTHS,
    "ne=[33,256,1,1] permute=[1,0,2,3]",
    "type=f32/f16 ne=[11,5,6,3] permute=" ALL_PERMUTATIONS,
    "type=f32/f16 ne=[11,5,6,3] layout=offset/rows/planes",
    "ne=[11,5,6,3] permute=0/[0,2,3,1] slice=1",
    "ne=" LONG_SHAPES,
    NULL,
};

static struct ggml_tensor *build_sum(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    struct ggml_tensor *input = ggscope_make_keyed(recipe, "type", shape, "layout");
    if (number(recipe, "slice")) {
        /* Every other matrix, from the second batch on. */
        REQUIRE(recipe, shape.ne[2] > 1 && shape.ne[3] > 1, "slice needs 2 or more in the last two dimensions of ne");
        input = ggscope_view(recipe, input, SHAPE(shape.ne[0], shape.ne[1], shape.ne[2] / 2, shape.ne[3] - 1),
                             input->nb[3]);
        input->nb[2] *= 2;
    }
    return ggscope_apply(recipe, ggscope_permute(recipe, input, list(recipe, "permute")));
}

static const struct ggscope_key cumsum_keys[] = { SHAPE_KEYS, INPUT_KEYS, END };

/* The builder takes only f32. */
static const char *const cumsum_rows[] = {
    "ne=[10,5,4,3]/" ROW_LENGTHS "/" LONG_SHAPES,
    "ne=[11,5,6,3] permute=" ALL_PERMUTATIONS,
    "ne=[11,5,6,3]/[1025,2,2,1] layout=offset/rows/planes",
    NULL,
};

static const struct ggscope_key argmax_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[32,10,1,1]"),
    INPUT_KEYS,
    END,
};

static const char *const argmax_rows[] = {
    "type=" FLOATS,
    "ne=[1,3,1,1]/[31,3,1,1]/[100,513,1,1]/[1025,3,1,1]/[32000,2,1,1]/[65537,1,1,1]/[2,65537,1,1]",
    "ne=[32,10,1,1]/[1025,3,1,1] layout=offset/rows/transposed",
    NULL,
};

static const struct ggscope_key count_equal_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[4,500,1,1]"), EXTRA("same_src", FLAG, "0"), LAYOUT("layout"), END,
};

static const char *const count_equal_rows[] = {
    "ne=[4,500,1,1]/[4,1,1,1]/[4,5000,1,1]/[4,65537,1,1]", "same_src=1", "type=i32/i16 ne=[33,5,1,1]/[33,5,4,3]",
    "type=i32 ne=[33,5,4,3] layout=" ALL_LAYOUTS,          NULL,
};

/* Upstream compares the ARGMAX of two float matrices, so for floats the sources are one index for each row. */
static struct ggml_tensor *build_count_equal(struct ggscope_recipe *recipe)
{
    int type = number(recipe, "type");
    struct ggscope_shape shape = list(recipe, "ne");
    if (recipe->ggml->type_name(type)[0] != 'i' || recipe->ggml->is_quantized(type)) {
        type = GGSCOPE_TYPE_I32;
        shape = SHAPE(shape.ne[1], 1, 1, 1);
    }
    struct ggml_tensor *a = ggscope_make_arranged(recipe, type, shape, number(recipe, "layout"));
    return ggscope_apply_pair(recipe, a, number(recipe, "same_src") ? a : ggscope_make(recipe, type, shape));
}

static const struct ggscope_key argsort_keys[] = { SHAPE_KEYS, KEY("order", FLAG, "0"), INPUT_KEYS, END };

/* Many backends sort only what fits one workgroup, or its shared memory. */
#define SORT_LENGTHS "[60,10,1,1]/[1023,2,1,1]/[1024,2,1,1]/[1025,2,1,1]/[2049,2,1,3]/[16385,1,1,1]/[65537,1,1,1]"

static const char *const argsort_rows[] = {
    "ne=[10,5,4,3]/[1,3,1,1]/[8,1,1,1]/" SORT_LENGTHS " order=0/1",
    "type=f16/bf16/i32",
    "ne=[16,5,4,3] layout=" ALL_LAYOUTS,
    "ne=[2,65537,1,1]/[2,1,65537,1]/[2,1,1,65537]",
    NULL,
};

static struct ggml_tensor *build_argsort(struct ggscope_recipe *recipe)
{
    return recipe->ggml->argsort(recipe->context, ggscope_make_input(recipe, ONES), number(recipe, "order"));
}

static const struct ggscope_key top_k_keys[] = {
    SHAPE_KEYS, KEY("k", SIZE, "4"), KEY("ties", FLAG, "0"), INPUT_KEYS, IGNORED("inf"), END,
};

static const char *const top_k_rows[] = {
    "k=4/1/10",
    "ne=" SORT_LENGTHS " k=1/7/32/33",
    "ne=[2049,2,1,3]/[16385,1,1,1] k=500/1024/2048",
    "type=f16/bf16",
    "ne=[16,5,4,3] layout=" ALL_LAYOUTS,
    "ne=[2,65537,1,1]/[2,1,65537,1]/[2,1,1,65537] k=1",
    NULL,
};

static struct ggml_tensor *build_top_k(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = ggscope_make_input(recipe, ONES);
    int k = capped(recipe, "k", input->ne[0]);
    REQUIRE(recipe, k <= input->ne[0], "k must not exceed the length of a row");
    return ggscope_ggml_top_k(recipe->ggml, recipe->context, input, k);
}

const struct ggscope_case_op ggscope_reduction_family[] = {
    OP("SUM", sum, sum_keys, build_sum, sum_rows),
    OP("SUM_ROWS", sum_rows, sum_rows_keys, build_sum, sum_rows),
    OP("MEAN", mean, mean_keys, build_sum, sum_rows),
    OP("CUMSUM", cumsum, cumsum_keys, ggscope_build_plain, cumsum_rows),
    OP("ARGMAX", argmax, argmax_keys, ggscope_build_plain, argmax_rows),
    OP("COUNT_EQUAL", count_equal, count_equal_keys, build_count_equal, count_equal_rows),
    OP("ARGSORT", argsort, argsort_keys, build_argsort, argsort_rows),
    OP_IF("TOP_K", ggscope_ggml_has_top_k, top_k_keys, build_top_k, top_k_rows),
    END,
};
