/* Repeating, joining, padding and rotating tensors. */
#include "catalog/family.h"
#include "ggml/variants.h"

#define REPEATS "[2,2,2,2]/[1,1,1,1]/[2,1,1,1]/[1,2,1,1]/[1,1,2,1]/[1,1,1,2]"

static const struct ggscope_key repeat_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[10,5,4,3]"), KEY("nr", SHAPE, "[2,2,2,2]"), INPUT_KEYS, END,
};

static const char *const repeat_rows[] = {
    "type=" FLOATS "/i32/i16 nr=" REPEATS,
    "type=i8/i64/q8_0 ne=[32,5,4,3] nr=[1,2,1,1]",
    "type=f32/f16 ne=[1,1,1,1]/[1,7,1,1]/[1025,1,1,1] nr=[33,3,2,1]",
    "type=f32/f16 layout=" ALL_LAYOUTS,
    "ne=[2,1,1,1] nr=[32769,1,1,1]/[1,65537,1,1]/[1,1,65537,1]/[1,1,1,65537]",
    NULL,
};

static struct ggml_tensor *build_repeat(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = ggscope_make_input(recipe, ONES);
    return ggscope_apply_pair(recipe, input,
                              ggscope_make(recipe, input->type, scaled(SHAPE_OF(input), list(recipe, "nr"))));
}

static const struct ggscope_key repeat_back_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[8,6,4,2]"),
    KEY("nr", SHAPE, "[2,2,2,2]"),
    KEY("v", FLAG, "0"),
    INPUT_KEYS,
    END,
};

static const char *const repeat_back_rows[] = {
    "nr=" REPEATS " v=0/1",
    "type=f16/bf16/i32",
    "ne=[1,1,1,1]/[33,1,3,1] nr=[5,7,1,2]",
    "layout=" ALL_LAYOUTS,
    "ne=" LONG_SHAPES " nr=[2,1,1,1]",
    NULL,
};

/* `ne` is the result's shape. With v=1 the source is half as many repeats, as a view. */
static struct ggml_tensor *build_repeat_back(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    struct ggscope_shape repeats = list(recipe, "nr");
    struct ggscope_shape axes = list(recipe, "permute");
    struct ggml_tensor *input = ggscope_make_keyed(recipe, "type", scaled(shape, repeats), "layout");
    for (int i = 0; i < 4 && number(recipe, "v"); i++)
        repeats.ne[i] = (repeats.ne[i] + 1) / 2;
    input = ggscope_permute(recipe, ggscope_corner(recipe, input, scaled(shape, repeats)), axes);
    return ggscope_apply_pair(recipe, input, ggscope_permute(recipe, ggscope_make(recipe, input->type, shape), axes));
}

static const struct ggscope_key concat_keys[] = {
    KEY("type", TYPE, "f32"),  KEY("ne_a", EXTENT, "[11,6,5,4]"),
    KEY("ne_b_d", COUNT, "7"), KEY("dim", COUNT, "2"),
    KEY("v", COUNT, "0"),      LAYOUT("layout"),
    LAYOUT("layout_b"),        END,
};

static const char *const concat_rows[] = {
    "type=" FLOATS "/i32 dim=2/0/1/3 v=0/1/2/3",
    "type=i16/i8/i64 dim=0/1/2/3",
    "type=*quant ne_a=[256,3,2,2] ne_b_d=2 dim=1",
    "type=q8_0/q4_0 ne_a=[64,3,2,2] ne_b_d=32 dim=0/2/3 v=0/12",
    "type=f32/f16 dim=0/2 layout=offset/swapped/transposed",
    "type=f32/f16 dim=0/2 layout_b=offset/swapped/transposed",
    "ne_a=[3,1536,2,1] ne_b_d=1/5 dim=0 layout_b=transposed", /* the state of a recurrent model's convolution */
    "ne_a=" LONG_SHAPES " ne_b_d=1 dim=0/3",
    NULL,
};

/* Upstream's `v` is a set of bits: 1 and 4 make the first source a view, 2 and 8 the second, and 16 transposes it. */
static struct ggml_tensor *build_concat(struct ggscope_recipe *recipe)
{
    int dimension = number(recipe, "dim");
    int views = number(recipe, "v");
    REQUIRE(recipe, dimension < 4, "dim must be from 0 to 3");
    REQUIRE(recipe, views < 32, "v must be from 0 to 31");

    struct ggscope_shape shape = list(recipe, "ne_a");
    struct ggscope_shape growth = views & 1 ? SHAPE(2, 4, 3, 1) : views & 4 ? SHAPE(1, 1, 2, 4) : ONES;
    struct ggml_tensor *a =
        ggscope_corner(recipe, ggscope_make_keyed(recipe, "type", scaled(shape, growth), "layout"), shape);

    shape.ne[dimension] = number(recipe, "ne_b_d");
    growth = views & 2 ? SHAPE(3, 2, 4, 1) : views & 8 ? SHAPE(1, 1, 3, 2) : ONES;
    enum ggscope_arrangement arrangement = views & 16 ? GGSCOPE_TRANSPOSED : number(recipe, "layout_b");
    struct ggml_tensor *b = ggscope_make_arranged(recipe, a->type, scaled(shape, growth), arrangement);
    return recipe->ggml->concat(recipe->context, a, ggscope_corner(recipe, b, shape), dimension);
}

/* Upstream has two forms: pad_0 and pad_1 after the first two dimensions, or a left and a right width for each. */
static const struct ggscope_key pad_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne_a", SHAPE, "[33,17,2,1]"),
    KEY("pad_0", COUNT, NULL),
    KEY("pad_1", COUNT, NULL),
    KEY("lp0", COUNT, NULL),
    KEY("rp0", COUNT, NULL),
    KEY("lp1", COUNT, NULL),
    KEY("rp1", COUNT, NULL),
    KEY("lp2", COUNT, NULL),
    KEY("rp2", COUNT, NULL),
    KEY("lp3", COUNT, NULL),
    KEY("rp3", COUNT, NULL),
    KEY("tfrm", COUNT, NULL),
    KEY("circular", FLAG, "0"),
    EXTRA("v", FLAG, "0"),
    INPUT_KEYS,
    END,
};

#define ALL_SIDES "ne_a=[11,6,5,4] lp0=lp1=lp2=lp3=1/0 rp0=rp1=rp2=rp3=2/0 tfrm=0/1/2"

static const char *const pad_rows[] = {
    "ne_a=[33,17,2,1]/[64,4,3,2]/[1025,2,1,1] pad_0=4/0 pad_1=3/0",
    "type=f16/bf16/i32 pad_0=4 pad_1=3",
    "ne_a=[11,6,5,4] pad_0=4 pad_1=3 layout=" ALL_LAYOUTS,
    "ne_a=" LONG_SHAPES " pad_0=1 pad_1=0",
    "needs=pad_ext " ALL_SIDES,
    "needs=pad_ext_circular " ALL_SIDES " circular=1",
    "needs=pad_ext_circular pad_0=4 pad_1=3 circular=1 layout=dense/rows",
    NULL,
};

static struct ggml_tensor *build_pad(struct ggscope_recipe *recipe)
{
    static const char *const sides[8] = { "lp0", "rp0", "lp1", "rp1", "lp2", "rp2", "lp3", "rp3" };
    int widths[8];
    bool has_sides = false;
    for (int i = 0; i < 8; i++) {
        widths[i] = number(recipe, sides[i]);
        has_sides |= given(recipe, sides[i]);
    }
    if (!has_sides) {
        widths[1] = given(recipe, "pad_0") ? number(recipe, "pad_0") : 1;
        widths[3] = given(recipe, "pad_1") ? number(recipe, "pad_1") : 1;
    }
    REQUIRE(recipe, !has_sides || !(given(recipe, "pad_0") || given(recipe, "pad_1")),
            "give either pad_0 and pad_1, or lp0 to rp3");

    int transform = number(recipe, "v") ? 1 : number(recipe, "tfrm");
    REQUIRE(recipe, transform <= 2, "tfrm must be 0, 1 (a view) or 2 (a permutation)");
    struct ggml_tensor *input = ggscope_make_input(recipe, ONES);
    const int64_t *ne = input->ne;
    if (transform == 1)
        input =
            ggscope_view(recipe, input, SHAPE((ne[0] + 1) / 2, (ne[1] + 1) / 2, (ne[2] + 1) / 2, (ne[3] + 1) / 2), 0);
    else if (transform == 2)
        input = ggscope_permute(recipe, input, SHAPE(2, 1, 0, 3));
    return ggscope_ggml_pad(recipe->ggml, recipe->context, input, widths, number(recipe, "circular"));
}

static const struct ggscope_key reflect_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne_a", SHAPE, "[33,5,1,1]"),
    KEY("pad_0", COUNT, "10"),
    KEY("pad_1", COUNT, "9"),
    EXTRA("view", FLAG, "0"),
    INPUT_KEYS,
    END,
};

/* The builder takes only contiguous f32. */
static const char *const reflect_rows[] = {
    "ne_a=[33,5,1,1]/[33,5,4,3]/[3000,4,1,1] pad_0=10/0/32 pad_1=9/0",
    "layout=offset",
    "ne_a=" LONG_SHAPES " pad_0=1 pad_1=1",
    NULL,
};

static struct ggml_tensor *build_reflect(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = number(recipe, "view")
                                    ? ggscope_make_shifted(recipe, number(recipe, "type"), list(recipe, "ne_a"), 1)
                                    : ggscope_make_input(recipe, ONES);
    return recipe->ggml->pad_reflect_1d(recipe->context, input, capped(recipe, "pad_0", input->ne[0] - 1),
                                        capped(recipe, "pad_1", input->ne[0] - 1));
}

/* Upstream numbers the shifts 0, 1, 3 and 4. */
static const struct ggscope_key roll_keys[] = {
    KEY("shift0", INTEGER, "3"),
    KEY("shift1", INTEGER, "-2"),
    KEY("shift3", INTEGER, "1"),
    KEY("shift4", INTEGER, "-1"),
    EXTRA_OF("permute", AXES, "0", "[0,2,1,3]"),
    EXTRA("ne_a", SHAPE, "[10,5,4,3]"),
    EXTRA("type", TYPE, "f32"),
    LAYOUT("layout"),
    END,
};

static const char *const roll_rows[] = {
    "shift0=3/0/-9 shift1=-2/0 shift3=shift4=1/0/-1",
    "type=f16/bf16/i32",
    "layout=" ROW_LAYOUTS,
    "permute=" ROW_PERMUTATIONS,
    "ne_a=[1025,3,1,1]/" LONG_SHAPES " shift0=1 shift1=shift3=shift4=0",
    NULL,
};

static struct ggml_tensor *build_roll(struct ggscope_recipe *recipe)
{
    static const char *const keys[4] = { "shift0", "shift1", "shift3", "shift4" };
    struct ggml_tensor *input = ggscope_make_input(recipe, ONES);
    int shifts[4];
    /* A shift that was left out must not fail on a small shape. */
    for (int i = 0; i < 4; i++)
        shifts[i] = given(recipe, keys[i]) ? number(recipe, keys[i]) : (int)(number(recipe, keys[i]) % input->ne[i]);
    return recipe->ggml->roll(recipe->context, input, shifts[0], shifts[1], shifts[2], shifts[3]);
}

const struct ggscope_case_op ggscope_resize_family[] = {
    OP("REPEAT", repeat, repeat_keys, build_repeat, repeat_rows),
    OP("REPEAT_BACK", repeat_back, repeat_back_keys, build_repeat_back, repeat_back_rows),
    OP("CONCAT", concat, concat_keys, build_concat, concat_rows),
    OP("PAD", pad, pad_keys, build_pad, pad_rows),
    OP("PAD_REFLECT_1D", pad_reflect_1d, reflect_keys, build_reflect, reflect_rows),
    OP("ROLL", roll, roll_keys, build_roll, roll_rows),
    END,
};
