/* Reading and writing rows by index. With v=1 the indices are the first half of each row of a larger tensor. */
#include "catalog/family.h"

static struct ggml_tensor *make_indices(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape)
{
    struct ggml_tensor *indices = ggscope_make(recipe, type, shape);
    shape.ne[0] /= number(recipe, "v") ? 2 : 1;
    return ggscope_corner(recipe, indices, shape);
}

#define TABLE_KEYS KEY("type", TYPE, "f32"), KEY("n", SIZE, "256"), KEY("m", SIZE, "5"), KEY("r", SIZE, "4")

static const struct ggscope_key get_rows_keys[] = {
    TABLE_KEYS,
    KEY("be1", SIZE, "1"),
    KEY("be2", SIZE, "1"),
    KEY("v", FLAG, "0"),
    EXTRA("vs0", FLAG, "0"),
    EXTRA("offset_cols", COUNT, "0"),
    LAYOUT("layout"),
    END,
};

static const char *const get_rows_rows[] = {
    "type=*weight/i32 be1=1/7 v=0/1",
    "type=*weight/i32 be1=3 be2=2 layout=dense/planes",
    "type=*small n=64/192", /* whole blocks, but not whole groups of 256 */
    "type=" FLOATS "/i32 n=1/33/4097 r=1/9",
    "type=" FLOATS "/q8_0/q4_K be1=3 layout=offset/rows/swapped",
    "type=f32/f16 n=33 layout=transposed",
    "type=i16/i8",
    "type=f32/f16 n=65537 m=2 r=2",
    "type=f32/f16 n=2 m=65537 r=65537",
    "n=2 m=2 r=1 be1=65537",
    "n=2 m=2 r=1 be2=65537",
    "type=q4_0 n=32 r=65537",
    NULL,
};

/* Upstream's vs0=1 skips three rows of each matrix, and `offset_cols` elements of each row. */
static struct ggml_tensor *make_table(struct ggscope_recipe *recipe, struct ggscope_shape shape)
{
    if (!number(recipe, "vs0"))
        return ggscope_make_keyed(recipe, "type", shape, "layout");
    int columns = number(recipe, "offset_cols");
    struct ggscope_shape stored = SHAPE(shape.ne[0] + columns, shape.ne[1] + 3, shape.ne[2], shape.ne[3]);
    struct ggml_tensor *whole = ggscope_make(recipe, number(recipe, "type"), stored);
    ggscope_check_shape(recipe, whole->type, shape);
    return ggscope_view(recipe, whole, shape, 3 * whole->nb[1] + recipe->ggml->row_size(whole->type, columns));
}

static struct ggml_tensor *build_get_rows(struct ggscope_recipe *recipe)
{
    int planes = number(recipe, "be1");
    int batches = number(recipe, "be2");
    struct ggml_tensor *table = make_table(recipe, SHAPE(number(recipe, "n"), number(recipe, "m"), planes, batches));
    return ggscope_apply_pair(recipe, table,
                              make_indices(recipe, GGSCOPE_TYPE_I32, SHAPE(number(recipe, "r"), planes, batches, 1)));
}

static const struct ggscope_key get_rows_back_keys[] = {
    TABLE_KEYS, KEY("b", SIZE, "1"), KEY("v", FLAG, "0"), LAYOUT("layout"), END,
};

static const char *const get_rows_back_rows[] = {
    "type=" FLOATS " n=256/1/33 r=4/9",
    "type=q8_0/q4_0/i32",
    "layout=offset/rows/transposed",
    "n=65537 m=2 r=2",
    "n=2 m=65537",
    "n=2 r=65537",
    NULL,
};

static struct ggml_tensor *build_get_rows_back(struct ggscope_recipe *recipe)
{
    int width = number(recipe, "n");
    int rows = number(recipe, "r");
    int batches = number(recipe, "b");
    struct ggml_tensor *gradient = ggscope_make_keyed(recipe, "type", SHAPE(width, rows, batches, 1), "layout");
    struct ggml_tensor *indices = make_indices(recipe, GGSCOPE_TYPE_I32, SHAPE(rows, batches, 1, 1));
    struct ggml_tensor *table = ggscope_make(recipe, gradient->type, SHAPE(width, number(recipe, "m"), batches, 1));
    return recipe->ggml->get_rows_back(recipe->context, gradient, indices, table);
}

/* `type` is the destination's; later testers call it type_dst. */
static const struct ggscope_key set_rows_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("type_idx", TYPE, "i64"),
    KEY("ne", SHAPE, "[256,5,1,1]"),
    KEY("nr23", PAIR, "[1,1]"),
    KEY("r", SIZE, "2"),
    KEY("v", FLAG, "0"),
    EXTRA("type_src", TYPE, "f32"),
    LAYOUT("layout"),
    LAYOUT("layout_dst"),
    END,
};

/* Older builders take only i64 indices, and only f32 rows. */
#define I32_INDICES "needs=cumsum type_idx=i32 "
#define F16_ROWS "needs=col2im_1d type_src=f16 "

static const char *const set_rows_rows[] = {
    "type=*weight ne=[256,5,1,1]/[256,11,3,2] nr23=[1,1]/[2,3] r=4 v=0/1",
    "type=" FLOATS " ne=[1,8,1,3]/[33,5,2,1]/[4097,3,1,1] r=1/3",
    "type=*small ne=[64,5,1,1]/[192,5,2,1]",
    "type=f32/f16/q8_0 ne=[64,5,2,3] layout=" ROW_LAYOUTS,
    "type=f32/f16/q8_0 ne=[64,5,2,3] layout_dst=" ROW_LAYOUTS,
    I32_INDICES "type=*weight ne=[256,5,1,1]/[256,11,3,2] r=4",
    I32_INDICES "type=" CACHE_TYPES " ne=[64,5,2,1] nr23=[2,3] r=4 v=1",
    F16_ROWS "type=*weight type_idx=i64/i32",
    F16_ROWS "type=f16/f32 ne=[33,5,2,1] nr23=[2,3] r=4 v=0/1",
    "type=f32/f16 ne=[65537,2,1,1]/[2,2,65537,1]/[2,2,1,65537] r=1",
    "type=f32/f16 ne=[1,65537,1,1] r=65537", /* a transposed V cache */
    NULL,
};

static struct ggml_tensor *build_set_rows(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    struct ggscope_shape repeats = list(recipe, "nr23");
    int rows = capped(recipe, "r", shape.ne[1]);
    struct ggml_tensor *indices =
        make_indices(recipe, number(recipe, "type_idx"), SHAPE(rows, shape.ne[2], shape.ne[3], 1));
    REQUIRE(recipe, indices->ne[0] <= shape.ne[1], "r must not exceed the number of rows in ne");

    shape = scaled(shape, SHAPE(1, 1, repeats.ne[0], repeats.ne[1]));
    struct ggml_tensor *destination = ggscope_make_keyed(recipe, "type", shape, "layout_dst");
    shape.ne[1] = rows;
    struct ggml_tensor *source = ggscope_make_keyed(recipe, "type_src", shape, "layout");
    shape.ne[1] = indices->ne[0];
    return recipe->ggml->set_rows(recipe->context, destination, ggscope_corner(recipe, source, shape), indices);
}

/* Segment Anything's windowed attention. Upstream tests none of these, so the keys are ggml's argument names. */

/* An image is [C, W, H]. */
static const struct ggscope_key part_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[8,12,8,1]"), KEY("w", SIZE, "4"), INPUT_KEYS, END,
};

/* The builders take only f32. */
static const char *const part_rows[] = {
    "ne=[8,12,8,1]/[33,7,10,1]/[1,1,1,1] w=4/1/14",
    "layout=" ALL_LAYOUTS,
    "ne=[65537,1,1,1]/[2,65537,1,1]/[2,1,65537,1] w=1",
    NULL,
};

static int64_t count_windows(struct ggscope_recipe *recipe, struct ggscope_shape image)
{
    int64_t side = number(recipe, "w");
    int64_t count = (image.ne[1] + side - 1) / side * ((image.ne[2] + side - 1) / side);
    REQUIRE(recipe, image.ne[3] == 1, "ne must be one image, [C,W,H,1]");
    REQUIRE(recipe, count <= GGSCOPE_MAX_NUMBER, "these sizes make more than %d windows", GGSCOPE_MAX_NUMBER);
    return count;
}

static struct ggml_tensor *build_part(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *image = ggscope_make_input(recipe, ONES);
    count_windows(recipe, SHAPE_OF(image));
    return recipe->ggml->win_part(recipe->context, image, number(recipe, "w"));
}

/* `ne` is the image that the windows are joined into. */
static struct ggml_tensor *build_unpart(struct ggscope_recipe *recipe)
{
    struct ggscope_shape image = list(recipe, "ne");
    struct ggscope_shape axes = list(recipe, "permute");
    int side = number(recipe, "w");
    struct ggscope_shape shape = SHAPE(image.ne[0], side, side, count_windows(recipe, image));
    struct ggml_tensor *windows = number(recipe, "layout") == GGSCOPE_DENSE
                                      ? ggscope_make_permuted(recipe, number(recipe, "type"), shape, axes)
                                      : ggscope_make_keyed(recipe, "type", shape, "layout");
    return recipe->ggml->win_unpart(recipe->context, windows, (int)image.ne[1], (int)image.ne[2], side);
}

/* A table of [C, 2 * w - 1] relative positions gives those of w queries and w keys. */
static const struct ggscope_key get_rel_pos_keys[] = { KEY("type", TYPE, "f16"), KEY("ne", SHAPE, "[8,7,1,1]"),
                                                       INPUT_KEYS, END };

static const char *const get_rel_pos_rows[] = {
    "type=f16/f32/bf16",
    "ne=[1,1,1,1]/[33,3,1,1]/[64,27,1,1]/[2,513,1,1]/[65537,1,1,1]",
    "layout=offset/rows/transposed",
    NULL,
};

static struct ggml_tensor *build_get_rel_pos(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *table = ggscope_make_input(recipe, ONES);
    REQUIRE(recipe, table->ne[1] % 2 == 1, "the table must have an odd number of rows");
    int side = (int)(table->ne[1] / 2 + 1);
    return recipe->ggml->get_rel_pos(recipe->context, table, side, side);
}

/* `ne` is the shape of each bias, [key side, query width, query height, heads]. */
static const struct ggscope_key add_rel_pos_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[4,4,4,2]"), KEY("inplace", FLAG, "0"), LAYOUT("layout"), END,
};

/* The builder takes only contiguous tensors. */
static const char *const add_rel_pos_rows[] = {
    "ne=[4,4,4,2]/[1,1,1,1]/[7,3,5,3]/[14,14,14,1] inplace=0/1",
    "type=f16/bf16",
    "layout=offset",
    "ne=[257,1,1,1]/[2,65537,1,1]/[2,1,1,65537]",
    NULL,
};

static struct ggml_tensor *build_add_rel_pos(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *widths = ggscope_make_f32(recipe, list(recipe, "ne"));
    struct ggml_tensor *heights = ggscope_make_f32(recipe, list(recipe, "ne"));
    const int64_t *ne = widths->ne;
    struct ggml_tensor *scores =
        ggscope_make_keyed(recipe, "type", SHAPE(ne[0] * ne[0], ne[1] * ne[2], ne[3], 1), "layout");
    return (number(recipe, "inplace") ? recipe->ggml->add_rel_pos_inplace
                                      : recipe->ggml->add_rel_pos)(recipe->context, scores, widths, heights);
}

const struct ggscope_case_op ggscope_gather_family[] = {
    OP("GET_ROWS", get_rows, get_rows_keys, build_get_rows, get_rows_rows),
    OP("GET_ROWS_BACK", get_rows_back, get_rows_back_keys, build_get_rows_back, get_rows_back_rows),
    OP("SET_ROWS", set_rows, set_rows_keys, build_set_rows, set_rows_rows),
    OP("WIN_PART", win_part, part_keys, build_part, part_rows),
    OP("WIN_UNPART", win_unpart, part_keys, build_unpart, part_rows),
    OP("GET_REL_POS", get_rel_pos, get_rel_pos_keys, build_get_rel_pos, get_rel_pos_rows),
    OP("ADD_REL_POS", add_rel_pos, add_rel_pos_keys, build_add_rel_pos, add_rel_pos_rows),
    END,
};
