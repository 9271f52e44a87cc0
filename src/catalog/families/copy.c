/* Copies, which may change the type and the layout, or write over part of a tensor. */
#include "catalog/family.h"

#define PLAIN_TYPES FLOATS "/i32/i16/i8"

static const struct ggscope_key dup_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[10,5,4,3]"),
    INPUT_KEYS,
    END,
};

static const char *const dup_rows[] = {
    "type=" PLAIN_TYPES " permute=0/" ALL_PERMUTATIONS,
    "type=*any ne=[256,3,2,1]",
    "type=f32/f16/q8_0/q4_0 ne=[64,5,4,3] layout=" ROW_LAYOUTS,
    "ne=" LONG_SHAPES,
    NULL,
};

static const struct ggscope_key cont_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[10,5,4,3]"), KEY("use_view_slice", FLAG, "0"), INPUT_KEYS, END,
};

static const char *const cont_rows[] = {
    "type=" PLAIN_TYPES " ne=[10,5,4,3]/[2,1,3,5]/[1,8,17,1]/[65,33,2,1] use_view_slice=0/1",
    "type=" FLOATS "/i32 ne=[10,5,4,3]/[33,17,5,2] permute=[0,1,2,3]/" ALL_PERMUTATIONS "/[2,1,0,3]/[3,2,1,0]",
    "type=*any ne=[256,3,2,1] permute=[0,2,1,3]",
    "type=f32/f16/q8_0/q4_0 ne=[64,5,4,3] layout=offset/rows/planes",
    "ne=[65537,2,1,1]/[2,65537,1,1]/[2,2,65537,1]/[2,2,1,65537]",
    NULL,
};

/* As upstream does, it transposes a source for which no other layout is given. */
static struct ggml_tensor *build_cont(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = ggscope_make_input(recipe, ONES);
    struct ggscope_shape axes = list(recipe, "permute");
    if (axes.ne[0] != axes.ne[1] || number(recipe, "layout") != GGSCOPE_DENSE)
        return ggscope_apply(recipe, input);
    if (!number(recipe, "use_view_slice"))
        return ggscope_apply(recipe, ggscope_permute(recipe, input, SHAPE(1, 0, 2, 3)));
    struct ggscope_shape first_rows = SHAPE(input->ne[0], 1, input->ne[2], input->ne[3]);
    return ggscope_apply(recipe, ggscope_view(recipe, input, first_rows, input->nb[0] * (size_t)(input->ne[1] - 1)));
}

static const struct ggscope_key cpy_keys[] = {
    KEY("type_src", TYPE, "f32"),
    KEY("type_dst", TYPE, "f32"),
    KEY("ne", SHAPE, "[256,4,3,2]"),
    KEY("permute_src", AXES, "[0,0,0,0]"),
    KEY("permute_dst", AXES, "[0,0,0,0]"),
    KEY("_src_transpose", FLAG, "0"),
    EXTRA("ne_dst", SHAPE, NULL),
    EXTRA("dst_alloc", SHAPE, NULL),
    LAYOUT("layout"),
    LAYOUT("layout_dst"),
    VALUES_KEY,
    END,
};

#define FLOAT_PAIRS "type_src=" FLOATS " type_dst=" FLOATS

static const char *const cpy_rows[] = {
    "type_src=" FLOATS " type_dst=*weight permute_src=[0,0,0,0]/[0,2,1,3]",
    "type_src=*weight type_dst=f32 permute_src=[0,0,0,0]/[0,2,1,3]",
    "type_src=*quant type_dst=f16",
    "type_src=type_dst=*any permute_src=[0,0,0,0]/[0,2,1,3]",
    "type_src=type_dst=*small layout_dst=rows/swapped",
    "type_src=f32 type_dst=*small ne=[64,3,1,1]/[192,5,2,1] layout_dst=dense/offset/rows/planes", /* into a KV cache */
    "type_src=*small type_dst=f32 ne=[64,3,1,1]/[192,5,2,1] layout=dense/offset/rows/planes",
    "type_src=f32/i32 type_dst=f32/i32 ne=[33,5,4,3] permute_src=[0,0,0,0]/[1,0,2,3]",
    FLOAT_PAIRS " ne=[1,1,1,1]/[5,7,11,13]/[1025,3,1,1]",
    FLOAT_PAIRS " ne=[33,5,4,3] permute_src=[1,0,2,3]/[1,2,0,3]/[0,3,1,2] permute_dst=[0,0,0,0]/[0,2,1,3]",
    FLOAT_PAIRS " ne=[33,5,4,3] layout=offset/rows/planes",
    FLOAT_PAIRS " ne=[33,5,4,3] layout_dst=" ALL_LAYOUTS,
    FLOAT_PAIRS " ne=[65,33,1,1]/[64,64,3,1]/[40,36,2,2] _src_transpose=1", /* tiled kernels */
    FLOAT_PAIRS " ne=[32,7,5,3] ne_dst=[3,5,7,32]/[3360,1,1,1] layout=dense/rows",
    "type_dst=f32/f16 ne=" LONG_SHAPES " layout=dense/rows",
    "type_dst=q8_0 ne=[32,65537,1,1]",
    "type_src=f32 type_dst=f16/bf16/q8_0/q4_0 values=outliers/large",
    NULL,
};

static struct ggml_tensor *make_destination(struct ggscope_recipe *recipe, const struct ggml_tensor *source)
{
    struct ggscope_shape shape = given(recipe, "ne_dst") ? list(recipe, "ne_dst") : SHAPE_OF(source);
    struct ggscope_shape stored = given(recipe, "dst_alloc") ? list(recipe, "dst_alloc") : shape;
    struct ggml_tensor *whole = ggscope_make_keyed(recipe, "type_dst", stored, "layout_dst");
    return ggscope_permute(recipe, ggscope_corner(recipe, whole, shape), list(recipe, "permute_dst"));
}

static struct ggml_tensor *build_cpy(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *source = ggscope_make_keyed(recipe, "type_src", list(recipe, "ne"), "layout");
    source = ggscope_permute(recipe, source, list(recipe, "permute_src"));
    if (number(recipe, "_src_transpose"))
        source = ggscope_permute(recipe, source, SHAPE(1, 0, 2, 3));
    return ggscope_apply_pair(recipe, source, make_destination(recipe, source));
}

static const struct ggscope_key set_keys[] = {
    KEY("type_src", TYPE, "f32"),
    KEY("type_dst", TYPE, "=type_src"),
    KEY("ne", SHAPE, "[6,5,4,3]"),
    KEY("dim", COUNT, "1"),
    KEY("inplace", FLAG, "0"),
    LAYOUT("layout"),
    END,
};

static const char *const set_rows[] = {
    "type_src=f32/i32 ne=[6,5,4,3]/[33,1,2,1] dim=1/2/3 inplace=0/1",
    "type_src=f16/bf16",
    "type_src=f32 type_dst=f16",
    "layout=" ALL_LAYOUTS,
    "ne=" LONG_SHAPES,
    NULL,
};

/* The destination is twice as large in its first `dim` dimensions. Upstream writes the source densely, from the
 * middle of those. */
static struct ggml_tensor *build_set(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    struct ggscope_shape shape = list(recipe, "ne");
    struct ggscope_shape outer = shape;
    int doubled = number(recipe, "dim");
    REQUIRE(recipe, doubled <= 4, "dim must be from 0 to 4");
    for (int i = 0; i < doubled; i++)
        outer.ne[i] *= 2;
    struct ggml_tensor *source = ggscope_make_keyed(recipe, "type_src", shape, "layout");
    struct ggml_tensor *destination = ggscope_make(recipe, number(recipe, "type_dst"), outer);
    REQUIRE(recipe, ggml->nbytes(destination) <= INT32_MAX,
            "ne must be under 2 GiB, as ggml keeps its strides in ints");

    size_t offset = 0;
    for (int i = 0; i < doubled; i++)
        offset += (size_t)(shape.ne[i] / 2 / (i == 0 ? ggml->blck_size(destination->type) : 1)) * destination->nb[i];
    size_t row = ggml->row_size(destination->type, shape.ne[0]);
    size_t plane = row * (size_t)shape.ne[1];
    return (number(recipe, "inplace") ? ggml->set_inplace : ggml->set)(recipe->context, destination, source, row, plane,
                                                                       plane * (size_t)shape.ne[2], offset);
}

static const struct ggscope_key acc_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne_a", SHAPE, "[32,9,2,3]"),
    KEY("ne_b", SHAPE, "[32,8,2,3]"),
    KEY("stride_dim", INTEGER, "-1"),
    EXTRA("offset", COUNT, "0"),
    EXTRA("inplace", FLAG, "0"),
    LAYOUT("layout"),
    LAYOUT("layout_b"),
    END,
};

/* The builder takes only f32, and a contiguous first operand. */
static const char *const acc_rows[] = {
    "ne_b=[32,8,2,3]/[32,9,2,3]/[17,4,1,1]/[17,4,2,2] inplace=0/1",
    "ne_b=[32,8,2,3]/[16,8,2,3] stride_dim=1/2/3",
    "ne_b=[17,4,1,1]/[17,4,2,2] offset=3/64 inplace=0/1",
    "layout=offset",
    "layout_b=" ALL_LAYOUTS,
    "ne_a=ne_b=" LONG_SHAPES,
    NULL,
};

static struct ggml_tensor *make_addend(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne_b");
    for (int i = 0; i < 4 && !given(recipe, "ne_b"); i++)
        if (shape.ne[i] > list(recipe, "ne_a").ne[i])
            shape.ne[i] = list(recipe, "ne_a").ne[i];
    int dimension = number(recipe, "stride_dim");
    if (dimension < 1 || dimension > 3)
        return ggscope_make_keyed(recipe, "type", shape, "layout_b");
    struct ggscope_shape stored = shape;
    stored.ne[dimension]++;
    struct ggml_tensor *whole = ggscope_make(recipe, number(recipe, "type"), stored);
    return ggscope_view(recipe, whole, shape, whole->nb[1]);
}

static struct ggml_tensor *build_acc(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *a = ggscope_make_keyed(recipe, "type", list(recipe, "ne_a"), "layout");
    struct ggml_tensor *b = make_addend(recipe);
    size_t offset = (size_t)number(recipe, "offset") * a->nb[0];
    size_t last = offset;
    for (int i = 0; i < 4; i++) {
        REQUIRE(recipe, b->ne[i] <= a->ne[i], "ne_b must not exceed ne_a");
        last += (size_t)(b->ne[i] - 1) * a->nb[i];
    }
    REQUIRE(recipe, last < recipe->ggml->nbytes(a), "at this offset the addend does not fit");
    REQUIRE(recipe, recipe->ggml->nbytes(a) <= INT32_MAX,
            "ne_a must be under 2 GiB, as ggml keeps its strides in ints");
    return (number(recipe, "inplace") ? recipe->ggml->acc_inplace : recipe->ggml->acc)(recipe->context, a, b, a->nb[1],
                                                                                       a->nb[2], a->nb[3], offset);
}

static const struct ggscope_key sleep_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[10,5,4,3]"), KEY("us", COUNT, "10"), INPUT_KEYS, END,
};

static const char *const sleep_rows[] = {
    "type=" FLOATS " us=10/0",
    "layout=rows/transposed",
    "ne=[65537,1,1,1]",
    NULL,
};

static struct ggml_tensor *build_sleep(struct ggscope_recipe *recipe)
{
    return recipe->ggml->sleep(recipe->context, ggscope_make_input(recipe, ONES), number(recipe, "us"));
}

const struct ggscope_case_op ggscope_copy_family[] = {
    OP("DUP", dup, dup_keys, ggscope_build_plain, dup_rows),
    OP("CONT", cont, cont_keys, build_cont, cont_rows),
    OP("CPY", cpy, cpy_keys, build_cpy, cpy_rows),
    OP("SET", set, set_keys, build_set, set_rows),
    OP("ACC", acc, acc_keys, build_acc, acc_rows),
    OP("SLEEP", sleep, sleep_keys, build_sleep, sleep_rows),
    END,
};
