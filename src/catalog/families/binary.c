/* Arithmetic on two tensors, element by element. */
#include "catalog/family.h"

#define MAX_CHAIN 16

/* `ne` is the second operand's shape, and the first is `nr` times as large. `nf` such nodes make a chain. */
static const struct ggscope_key broadcast_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[10,5,4,3]"),
    KEY("nr", SHAPE, "[1,1,1,1]"),
    KEY("nf", SIZE, "1"),
    KEY("perm1", FLAG, "0"),
    KEY("src_overlap", FLAG, "0"),
    EXTRA("type_b", TYPE, "=type"),
    EXTRA("type_dst", TYPE, "=type"),
    EXTRA("inplace", FLAG, "0"),
    LAYOUT("layout"),
    LAYOUT("layout_b"),
    AFTER_KEYS,
    IGNORED("weights"),
    END,
};

#define REPEATS "[2,1,1,1]/[1,2,1,1]/[1,1,2,1]/[1,1,1,2]/[1,2,2,2]/[2,2,2,2]"

/* clang-format off */
#define BROADCAST_ROWS \
    "type=" FLOATS " type_b=" FLOATS " nr=[1,1,1,1]/[1,2,2,2]", \
    "type=f32/f16 ne=[10,5,4,3]/[64,1,3,1] nr=" REPEATS, \
    "type=f32/f16 ne=[1,1,1,1] nr=[1,1,1,1]/[33,5,4,3]", /* a scalar */ \
    "type=f32/f16 ne=[1280,1,1,1]/[4099,1,1,1] nr=[1,1,1,1]/[1,7,1,1]/[1,3,2,2]", /* a bias */ \
    "type=f32/f16 ne=[1,1,40,1]/[1,7,1,1] nr=[16,16,1,1]/[33,1,1,2]", /* one value for each channel or row */ \
    "type=f32/f16 ne=[36,5,4,3] nr=[1,1,1,1]/[1,2,1,2] layout=" ALL_LAYOUTS, \
    "type=f32/f16 ne=[36,5,4,3] nr=[1,1,1,1]/[2,1,2,1] layout_b=" ALL_LAYOUTS, \
    "type=f32/f16 ne=[36,5,4,3] layout=layout_b=rows/swapped", \
    "type=f32/f16 nr=[1,1,1,1]/" REPEATS " perm1=1", \
    "type=f32/f16 ne=[10,5,4,6]/[128,1,1,3] src_overlap=1", \
    "type=f32/f16 nr=[1,1,1,1]/[1,2,2,2] layout=dense/rows inplace=1", \
    "type=q8_0 ne=[64,5,4,3] type_b=f32", \
    "type=i32", \
    OVERWRITING_EITHER "type=f32/f16 ne=[10,5,4,3]/[4099,7,1,1]", \
    OVERWRITING "ne=[1280,1,1,1] nr=[1,33,1,1]", \
    "ne=" LONG_SHAPES, \
    "ne=[2,1,1,1] nr=[32769,1,1,1]/[1,65537,1,1]/[1,1,65537,1]/[1,1,1,65537]"
/* clang-format on */

static const char *const broadcast_rows[] = { BROADCAST_ROWS, NULL };

static const char *const add_rows[] = {
    BROADCAST_ROWS,
    "type=*quant ne=[256,5,2,1] type_b=f32", /* merging an adapter into weights */
    "type=f16/bf16/q8_0/q4_0 ne=[64,5,2,1] type_b=f32 type_dst=f32",
    "ne=[64,5,4,3]/[1025,1,1,1] nf=2/3/5/9",
    "ne=[64,1,1,1]/[4096,1,1,1] nr=[1,1,1,1]/[1,5,2,1] after=rms_norm_mul/norm_mul",
    "ne=[33,1,1,1] nr=[1,1,1,1]/[1,4,1,1]/[1,33,1,1] after=mul_mat type_a=f32/f16/q4_0/q4_K",
    NULL,
};

static const char *const mul_rows[] = {
    BROADCAST_ROWS,
    "after=rms_norm/norm/silu",
    "ne=[64,1,1,1]/[1025,1,1,1]/[4096,1,1,1] nr=[1,1,1,1]/[1,5,2,1] after=rms_norm/norm",
    "ne=[64,1,1,1] nr=[1,5,2,1] after=rms_norm layout=offset/rows/swapped",
    "nf=2/4",
    NULL,
};

static struct ggml_tensor *combine(struct ggscope_recipe *recipe, struct ggml_tensor *a, struct ggml_tensor *b)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    size_t function = recipe->op->function;
    if (number(recipe, "type_dst") != a->type) {
        REQUIRE(recipe, function == FUNCTION(add) && !number(recipe, "inplace"),
                "type_dst can differ from type only in an ADD that is not in place");
        NEED(recipe, add_cast);
        return ggml->add_cast(recipe->context, a, b, number(recipe, "type_dst"));
    }
    if (!number(recipe, "inplace"))
        return ggscope_apply_pair(recipe, a, b);
    if (function == FUNCTION(add) || function == FUNCTION(sub))
        return (function == FUNCTION(add) ? ggml->add_inplace : ggml->sub_inplace)(recipe->context, a, b);
    return (function == FUNCTION(mul) ? ggml->mul_inplace : ggml->div_inplace)(recipe->context, a, b);
}

static struct ggml_tensor *make_second(struct ggscope_recipe *recipe)
{
    if (number(recipe, "perm1"))
        return ggscope_make_permuted(recipe, number(recipe, "type_b"), list(recipe, "ne"), SHAPE(1, 2, 0, 3));
    return ggscope_make_keyed(recipe, "type_b", list(recipe, "ne"), "layout_b");
}

static struct ggml_tensor *build_broadcast(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    struct ggml_tensor *result = ggscope_make_after(recipe, scaled(shape, list(recipe, "nr")), NULL);
    struct ggml_tensor *overlapping = NULL;
    if (number(recipe, "src_overlap")) {
        /* The first two thirds of one tensor, and its last two. */
        int64_t third = shape.ne[3] / 3;
        REQUIRE(recipe, third > 0, "src_overlap needs 3 or more in the last dimension of ne");
        shape.ne[3] = 2 * third;
        overlapping = ggscope_view(recipe, result, shape, (size_t)third * result->nb[3]);
        result = ggscope_view(recipe, result, shape, 0);
    }
    int length = number(recipe, "nf");
    REQUIRE(recipe, length <= MAX_CHAIN, "nf must be at most %d", MAX_CHAIN);
    for (int i = 0; i < length; i++)
        result = combine(recipe, result, overlapping ? overlapping : make_second(recipe));
    return result;
}

static const struct ggscope_key add1_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[10,5,4,3]"), EXTRA("type_b", TYPE, "=type"), INPUT_KEYS, END,
};

static const char *const add1_rows[] = {
    "type=" FLOATS " type_b=" FLOATS,
    "type=q8_0/q4_0 ne=[64,5,4,3] type_b=f32",
    "type=f32/f16 layout=offset/rows", /* the builder takes no other */
    "ne=[1,1,1,1]/[1025,3,1,1]/" LONG_SHAPES,
    OVERWRITING "type=f32/f16 ne=[1025,3,1,1]",
    NULL,
};

static struct ggml_tensor *build_add1(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = ggscope_make_input(recipe, ONES);
    return ggscope_apply_pair(recipe, input, ggscope_make(recipe, number(recipe, "type_b"), ONES));
}

static const struct ggscope_key add_id_keys[] = {
    KEY("type_a", TYPE, "f32"),
    KEY("type_b", TYPE, "f32"),
    KEY("n_embd", SIZE, "32"),
    KEY("n_experts", SIZE, "8"),
    KEY("n_experts_used", SIZE, "2"),
    KEY("n_token", SIZE, "5"),
    LAYOUT("layout"),
    LAYOUT("layout_b"),
    IGNORED("skip"),
    END,
};

static const char *const add_id_rows[] = {
    "n_embd=32/129/1025 n_experts_used=2/1/8 n_token=5/1/33",
    "type_a=f32/f16 type_b=f32/f16",
    "layout=" ALL_LAYOUTS,
    "layout_b=offset/rows/transposed",
    "n_embd=65537 n_experts=2 n_token=1",
    "n_embd=2 n_experts=2 n_experts_used=1 n_token=65537",
    OVERWRITING "n_embd=32/1025 n_token=1/33",
    NULL,
};

static struct ggml_tensor *build_add_id(struct ggscope_recipe *recipe)
{
    int width = number(recipe, "n_embd");
    int experts = number(recipe, "n_experts");
    int used = capped(recipe, "n_experts_used", experts);
    int tokens = number(recipe, "n_token");
    REQUIRE(recipe, used <= experts, "n_experts_used must not exceed n_experts");
    struct ggml_tensor *a = ggscope_make_keyed(recipe, "type_a", SHAPE(width, used, tokens, 1), "layout");
    struct ggml_tensor *b = ggscope_make_keyed(recipe, "type_b", SHAPE(width, experts, 1, 1), "layout_b");
    struct ggml_tensor *ranking = ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(experts, tokens, 1, 1));
    return recipe->ggml->add_id(recipe->context, a, b, ggscope_corner(recipe, ranking, SHAPE(used, tokens, 1, 1)));
}

const struct ggscope_case_op ggscope_binary_family[] = {
    OP("ADD", add, broadcast_keys, build_broadcast, add_rows),
    OP("SUB", sub, broadcast_keys, build_broadcast, broadcast_rows),
    OP("MUL", mul, broadcast_keys, build_broadcast, mul_rows),
    OP("DIV", div, broadcast_keys, build_broadcast, broadcast_rows),
    OP("ADD1", add1, add1_keys, build_add1, add1_rows),
    OP("ADD_ID", add_id, add_id_keys, build_add_id, add_id_rows),
    END,
};
