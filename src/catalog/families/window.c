/* Segment Anything's windowed attention. Upstream tests none of these, so the keys are ggml's argument names. */
#include "catalog/family.h"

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
static const struct ggscope_key get_keys[] = { KEY("type", TYPE, "f16"), KEY("ne", SHAPE, "[8,7,1,1]"), INPUT_KEYS,
                                               END };

static const char *const get_rows[] = {
    "type=f16/f32/bf16",
    "ne=[1,1,1,1]/[33,3,1,1]/[64,27,1,1]/[2,513,1,1]/[65537,1,1,1]",
    "layout=offset/rows/transposed",
    NULL,
};

static struct ggml_tensor *build_get(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *table = ggscope_make_input(recipe, ONES);
    REQUIRE(recipe, table->ne[1] % 2 == 1, "the table must have an odd number of rows");
    int side = (int)(table->ne[1] / 2 + 1);
    return recipe->ggml->get_rel_pos(recipe->context, table, side, side);
}

/* `ne` is the shape of each bias, [key side, query width, query height, heads]. */
static const struct ggscope_key add_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[4,4,4,2]"), KEY("inplace", FLAG, "0"), LAYOUT("layout"), END,
};

/* The builder takes only contiguous tensors. */
static const char *const add_rows[] = {
    "ne=[4,4,4,2]/[1,1,1,1]/[7,3,5,3]/[14,14,14,1] inplace=0/1",
    "type=f16/bf16",
    "layout=offset",
    "ne=[257,1,1,1]/[2,65537,1,1]/[2,1,1,65537]",
    NULL,
};

static struct ggml_tensor *build_add(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *widths = ggscope_make_f32(recipe, list(recipe, "ne"));
    struct ggml_tensor *heights = ggscope_make_f32(recipe, list(recipe, "ne"));
    const int64_t *ne = widths->ne;
    struct ggml_tensor *scores =
        ggscope_make_keyed(recipe, "type", SHAPE(ne[0] * ne[0], ne[1] * ne[2], ne[3], 1), "layout");
    return (number(recipe, "inplace") ? recipe->ggml->add_rel_pos_inplace
                                      : recipe->ggml->add_rel_pos)(recipe->context, scores, widths, heights);
}

const struct ggscope_case_op ggscope_window_family[] = {
    OP("WIN_PART", win_part, part_keys, build_part, part_rows),
    OP("WIN_UNPART", win_unpart, part_keys, build_unpart, part_rows),
    OP("GET_REL_POS", get_rel_pos, get_keys, build_get, get_rows),
    OP("ADD_REL_POS", add_rel_pos, add_keys, build_add, add_rows),
    END,
};
