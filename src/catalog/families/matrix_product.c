/* Matrix products. The weights `a` have m rows of k, and `b` has n rows of k. */
#include <string.h>

#include "catalog/family.h"
#include "ggml/variants.h"
#include "node/graph.h"

enum {
    HINT_HADAMARD = 1,
    PRECISION_BF16 = 15,
    PRECISION_Q8 = 30
};

/* What llama.cpp's common models are made of. */
#define COMMON_WEIGHTS FLOATS "/q4_0/q8_0/q4_K/q6_K/mxfp4"

#define PRECISION_KEYS EXTRA_OF("prec", CHOICE, "def", PRECISIONS), EXTRA_OF("prec_b", CHOICE, "def", PRECISIONS)

/* What the CPU rearranges on some processor. */
#define REPACKED_WEIGHTS "repack=1 type_a=q4_0/q4_1/q8_0/q2_K/q4_K/q5_K/q6_K/iq4_nl/iq4_xs/mxfp4/f16 "

/* `o` such products are summed. With `repack` the weights lie where llama.cpp would put them for the CPU. */
static const struct ggscope_key mul_mat_keys[] = {
    KEY("type_a", TYPE, "f32"),
    KEY("type_b", TYPE, "f32"),
    KEY("m", SIZE, "32"),
    KEY("n", SIZE, "32"),
    KEY("k", SIZE, "256"),
    KEY("bs", PAIR, "[1,1]"),
    KEY("nr", PAIR, "[1,1]"),
    KEY("per", AXES, "[0,1,2,3]"),
    KEY("k_v", COUNT, "0"),
    KEY("o", SIZE, "1"),
    EXTRA("v", FLAG, "0"),
    EXTRA("src_overlap", FLAG, "0"),
    EXTRA("m_v", COUNT, "0"),
    EXTRA("pad", COUNT, "0"),
    EXTRA("offset_a", COUNT, "0"),
    EXTRA("repack", FLAG, "0"),
    PRECISION_KEYS,
    LAYOUT("layout"),
    LAYOUT("layout_b"),
    IGNORED("src1"),
    IGNORED("weights"),
    VALUES_KEY,
    END,
};

static const char *const mul_mat_rows[] = {
    /* Backends have kernels for one column, for a few, and for many; BLAS starts at 32 in every dimension. */
    "type_a=*weight type_b=f32/f16",
    "type_a=*weight m=16 n=1/2/3/4/5/8/9/16",
    "type_a=*weight m=16 n=1/9 type_b=f16",
    "type_a=*weight m=1/33/67 n=1/7/35 k=768",
    "type_a=*weight m=129 n=65 k=512",
    "type_a=*weight m=16 n=1/12 k=4096",
    "type_a=*weight m=16 n=1/9 bs=[3,1]/[3,2] nr=[1,1]/[2,1]/[1,2]/[2,2]",
    "type_a=*weight bs=[2,1] nr=[2,1]",
    "type_a=*weight m=16 n=1/9 bs=[2,3] per=[0,2,1,3]",
    "type_a=*weight m=16 n=1/9 k_v=512",
    "type_a=*small m=17/33 n=1/9/33 k=64/192",
    "type_a=q8_1/q8_K m=16 n=1/9",
    /* The CPU takes activations that are already in its dot product's type. */
    "type_a=" FLOATS " type_b=bf16 m=16 n=1/9",
    "type_a=q4_0/q8_0 type_b=q8_0 m=16 n=1/9",
    "type_a=" FLOATS " type_b=f32/f16 m=1/17/64 n=1/6/33 k=1/3/31/33/130/1057",
    "type_a=" COMMON_WEIGHTS " m=16 n=1/8/17 bs=[2,3] nr=[1,1]/[4,1] per=[0,2,1,3]/[0,1,3,2]/[0,3,2,1]",
    "type_a=" COMMON_WEIGHTS " m=33 n=1/33 bs=[2,1] layout=" ROW_LAYOUTS,
    "type_a=" COMMON_WEIGHTS " m=33 n=1/33 bs=[2,1] layout_b=" ALL_LAYOUTS,
    /* Attention without FLASH_ATTN_EXT, over a view of the KV cache. */
    "type_a=" FLOATS " m=67/128 n=1/7 k=64/80/129 bs=[1,1]/[2,1] nr=[1,1]/[4,1] per=[0,2,1,3]",
    "type_a=" FLOATS " m=64 n=1/7 k=96/257 bs=[2,1] nr=[1,1]/[4,1] k_v=512",
    "type_a=" COMMON_WEIGHTS " m=33 n=1/33 prec=f32",
    "type_a=f32/f16 type_b=f32/f16 m=16 n=1/9 k=64 bs=[2,1] k_v=65",
    "type_a=type_b=f32/f16 m=16 n=1/9 k=64 bs=[2,1] src_overlap=1",
    "needs=prec_set_src type_a=" COMMON_WEIGHTS "/nvfp4 n=1/32 prec_b=f32/bf16/q8",
    "type_a=f32/f16 m=65537 n=1/9 k=4",
    "type_a=f32/f16 m=2 n=65537 k=4",
    "type_a=f32/f16 m=2 n=1/9 k=65537",
    "type_a=f32/f16 m=2 n=1 k=4 bs=[65537,1]/[1,65537]",
    "type_a=f32/f16 m=2 n=1 k=4 nr=[65537,1]/[1,65537]",
    "type_a=q4_0/q8_0 m=65537 n=1 k=32",
    /* The depth of a large model, and activations as real ones are. Only f32 precision promises sums past 65504. */
    "type_a=" COMMON_WEIGHTS " m=64 n=1/32 k=14336",
    "type_a=*weight m=64 n=1/32 k=1024 values=outliers",
    "type_a=" COMMON_WEIGHTS "/q4_1 n=1/32 prec=f32 values=large",
    /* Repacked kernels take four columns at a time, and then the rest one by one. */
    REPACKED_WEIGHTS "m=32/96 n=1/4/7/33 k=512",
    REPACKED_WEIGHTS "m=32 n=1/16 k=4096",
    REPACKED_WEIGHTS "m=32 n=1/5 nr=[3,1]",
    NULL,
};

static struct ggml_tensor *set_precisions(struct ggscope_recipe *recipe, struct ggml_tensor *product, int of_b)
{
    if (!ggscope_ggml_set_precision(recipe->ggml, product, number(recipe, "prec")))
        return NULL;
    if (of_b == 0)
        return product;
    NEED(recipe, prec_set_src);
    return recipe->ggml->prec_set_src(product, of_b, 1) ? product : NULL;
}

/* Upstream names some products after the precision that they ask for `b`. */
static int precision_of_b(struct ggscope_recipe *recipe)
{
    const char *name = recipe->op->name;
    if (recipe->op->variant_of && strstr(name, "SRC1_F32"))
        return GGSCOPE_PREC_F32;
    if (recipe->op->variant_of && strstr(name, "SRC1_BF16"))
        return PRECISION_BF16;
    if (recipe->op->variant_of && strstr(name, "W4A8"))
        return PRECISION_Q8;
    return number(recipe, "prec_b");
}

/* Finishes a product, and adds it to those before unless `sum` is NULL. */
static struct ggml_tensor *add_product(struct ggscope_recipe *recipe, struct ggml_tensor *sum,
                                       struct ggml_tensor *product)
{
    if (!set_precisions(recipe, product, precision_of_b(recipe)))
        ggscope_refuse(recipe, GGSCOPE_ERR_MISSING, "this ggml has only an older form of the op");
    if (number(recipe, "repack")) {
        REQUIRE(recipe, !product->src[0]->view_src, "only whole weights are repacked, and no view of them");
        ggscope_tensor_set_residence(product->src[0], GGSCOPE_RESIDENCE_REPACKED);
    }
    recipe->is_fused |= sum != NULL;
    return sum ? recipe->ggml->add(recipe->context, sum, product) : product;
}

/* The length of the rows that both sources are views of. Older testers had a flag, first `v` and then k_v=1. */
static int64_t stored_row(struct ggscope_recipe *recipe)
{
    int64_t k = number(recipe, "k");
    int64_t length = number(recipe, "k_v");
    if (length == 1 || number(recipe, "v"))
        return 2 * k;
    REQUIRE(recipe, length == 0 || length >= k, "k_v must be 0, or at least k");
    return length ? length : k;
}

static struct ggml_tensor *make_factor(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape,
                                       const char *layout_key)
{
    struct ggscope_shape stored = shape;
    stored.ne[0] = stored_row(recipe);
    enum ggscope_arrangement arrangement = number(recipe, layout_key);
    struct ggml_tensor *whole = arrangement == GGSCOPE_DENSE
                                    ? ggscope_make_permuted(recipe, type, stored, list(recipe, "per"))
                                    : ggscope_make_arranged(recipe, type, stored, arrangement);
    return ggscope_corner(recipe, whole, shape);
}

/* Matrices that are `m_v` rows and `pad` bytes apart, the first `offset_a` bytes into their storage. */
static struct ggml_tensor *make_weights(struct ggscope_recipe *recipe, struct ggscope_shape shape)
{
    int type = number(recipe, "type_a");
    size_t pad = (size_t)number(recipe, "pad");
    size_t offset = (size_t)number(recipe, "offset_a");
    if (!number(recipe, "m_v") && !pad && !offset)
        return make_factor(recipe, type, shape, "layout");

    struct ggscope_shape stored = shape;
    stored.ne[0] = stored_row(recipe);
    if (number(recipe, "m_v"))
        stored.ne[1] = number(recipe, "m_v");
    REQUIRE(recipe, stored.ne[1] >= shape.ne[1], "m_v must be 0, or at least m");
    ggscope_check_shape(recipe, type, stored);
    size_t row = recipe->ggml->row_size(type, stored.ne[0]);
    size_t plane = row * (size_t)stored.ne[1] + pad;
    stored.ne[1] += (int64_t)((pad + offset + row - 1) / row);
    struct ggml_tensor *weights = ggscope_view(recipe, ggscope_make(recipe, type, stored), shape, offset);
    weights->nb[2] = plane;
    return weights;
}

static struct ggml_tensor *build_mul_mat(struct ggscope_recipe *recipe)
{
    struct ggscope_shape batches = list(recipe, "bs");
    struct ggscope_shape copies = list(recipe, "nr");
    int k = number(recipe, "k");
    struct ggscope_shape shape_a = SHAPE(k, number(recipe, "m"), batches.ne[0], batches.ne[1]);
    struct ggscope_shape shape_b =
        SHAPE(k, number(recipe, "n"), batches.ne[0] * copies.ne[0], batches.ne[1] * copies.ne[1]);
    struct ggml_tensor *a;
    struct ggml_tensor *b;
    if (number(recipe, "src_overlap")) {
        /* The two halves of one tensor's rows. */
        REQUIRE(recipe, number(recipe, "type_a") == number(recipe, "type_b"), "src_overlap needs equal types");
        int64_t rows = shape_a.ne[1] > shape_b.ne[1] ? shape_a.ne[1] : shape_b.ne[1];
        struct ggml_tensor *both =
            ggscope_make(recipe, number(recipe, "type_a"), SHAPE(2 * k, rows, shape_b.ne[2], shape_b.ne[3]));
        a = ggscope_view(recipe, both, shape_a, 0);
        b = ggscope_view(recipe, both, shape_b, both->nb[1] / 2);
    } else {
        a = make_weights(recipe, shape_a);
        b = make_factor(recipe, number(recipe, "type_b"), shape_b, "layout_b");
    }
    struct ggml_tensor *sum = NULL;
    for (int i = repeats(recipe, "o"); i > 0; i--)
        sum = add_product(recipe, sum, recipe->ggml->mul_mat(recipe->context, a, b));
    return sum;
}

static struct ggml_tensor *build_hadamard(struct ggscope_recipe *recipe)
{
    REQUIRE(recipe, number(recipe, "o") == 1, "o must be 1");
    struct ggml_tensor *product = build_mul_mat(recipe);
    recipe->ggml->mul_mat_set_hint(product, HINT_HADAMARD);
    return product;
}

/* With b=1 all the experts of a token share one row of `b`. */
static const struct ggscope_key mul_mat_id_keys[] = {
    KEY("type_a", TYPE, "f32"),
    KEY("type_b", TYPE, "f32"),
    KEY("n_mats", SIZE, "4"),
    KEY("n_used", SIZE, "2"),
    KEY("b", FLAG, "0"),
    KEY("m", SIZE, "32"),
    KEY("n", SIZE, "5"),
    KEY("k", SIZE, "256"),
    EXTRA("m_v", COUNT, "0"),
    EXTRA("ids_offset", COUNT, "0"),
    EXTRA("o", SIZE, "1"),
    EXTRA("id", COUNT, NULL), /* until May 2024 each token had one expert, from this place of its ranking */
    EXTRA("repack", FLAG, "0"),
    PRECISION_KEYS,
    LAYOUT("layout"),
    LAYOUT("layout_b"),
    IGNORED("amax"),
    IGNORED("skip"),
    IGNORED("dup"),
    VALUES_KEY,
    IGNORED("v"),
    END,
};

static const char *const mul_mat_id_rows[] = {
    "type_a=*weight n=5/1/33 b=0/1",
    "type_a=*weight n_mats=8 n_used=1/8 m=67 n=1/17 k=512",
    "type_a=*small m=33 n=1/17 k=64/192",
    "type_a=" COMMON_WEIGHTS " type_b=f16 n=1/17",
    "type_a=" COMMON_WEIGHTS " n_mats=32/128 n_used=4/8 b=0/1 m=16 n=1/9/129",
    "type_a=" FLOATS " m=1/50 n=1/17 k=1/33/130",
    "type_a=f32/f16/q4_0/q4_K n=1/17 layout=" ROW_LAYOUTS,
    "type_a=f32/f16/q4_0/q4_K n=1/17 layout_b=" ALL_LAYOUTS,
    "type_a=f16/q4_0 n=1/17 ids_offset=1",
    "type_a=f16/q8_0 n_mats=1025 n_used=10 m=4 n=1/33 k=32",
    "type_a=f32/f16 n_mats=2 n_used=1 m=65537 n=1 k=4",
    "type_a=f32/f16 n_mats=2 n_used=1 m=2 n=65537 k=4",
    "type_a=" COMMON_WEIGHTS " m=64 n=1/17 k=1024 values=outliers",
    REPACKED_WEIGHTS "n=1/17 b=0/1",
    NULL,
};

static struct ggml_tensor *build_mul_mat_id(struct ggscope_recipe *recipe)
{
    int experts = number(recipe, "n_mats");
    int used = given(recipe, "id") ? 1 : capped(recipe, "n_used", experts);
    int tokens = number(recipe, "n");
    int skipped = number(recipe, given(recipe, "id") ? "id" : "ids_offset");
    int k = number(recipe, "k");
    int m = number(recipe, "m");
    REQUIRE(recipe, used <= experts, "n_used must not exceed n_mats");

    int stored_rows = number(recipe, "m_v") ? number(recipe, "m_v") : m;
    struct ggml_tensor *b =
        ggscope_make_keyed(recipe, "type_b", SHAPE(k, number(recipe, "b") ? 1 : used, tokens, 1), "layout_b");
    struct ggml_tensor *ids = ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(experts + skipped, tokens, 1, 1));
    if (used < ids->ne[0])
        ids = ggscope_view(recipe, ids, SHAPE(used, tokens, 1, 1), (size_t)skipped * ids->nb[0]);
    struct ggml_tensor *sum = NULL;
    for (int i = repeats(recipe, "o"); i > 0; i--) {
        struct ggml_tensor *weights = ggscope_make_keyed(recipe, "type_a", SHAPE(k, stored_rows, experts, 1), "layout");
        weights = ggscope_corner(recipe, weights, SHAPE(k, m, experts, 1));
        sum = add_product(recipe, sum, recipe->ggml->mul_mat_id(recipe->context, weights, b, ids));
    }
    return sum;
}

static const struct ggscope_key out_prod_keys[] = {
    KEY("type_a", TYPE, "f32"),
    KEY("type_b", TYPE, "f32"),
    KEY("m", SIZE, "256"),
    KEY("n", SIZE, "16"),
    KEY("k", SIZE, "16"),
    KEY("bs", PAIR, "[1,1]"),
    KEY("nr", PAIR, "[1,1]"),
    KEY("trans_b", FLAG, "0"),
    LAYOUT("layout"),
    LAYOUT("layout_b"),
    END,
};

static const char *const out_prod_rows[] = {
    "type_a=*weight n=16/1 bs=[1,1]/[3,2]",
    "type_a=" FLOATS "/q4_0/q8_0 type_b=f32/f16 k=16/1 bs=[1,1]/[3,2] nr=[1,1]/[2,1]/[1,2] trans_b=0/1",
    "m=1/33/64 n=1/35 k=1/7/33 trans_b=0/1",
    "m=33 bs=[1,1]/[2,1] layout=" ROW_LAYOUTS,
    "m=33 bs=[1,1]/[2,1] layout_b=" ROW_LAYOUTS,
    "m=65537 n=2 k=2",
    "m=2 n=65537 k=2",
    "m=2 n=2 k=65537",
    "m=2 n=1 k=2 bs=[65537,1]/[1,65537]",
    NULL,
};

static struct ggml_tensor *build_out_prod(struct ggscope_recipe *recipe)
{
    struct ggscope_shape batches = list(recipe, "bs");
    struct ggscope_shape repeats = list(recipe, "nr");
    int k = number(recipe, "k");
    struct ggml_tensor *a =
        ggscope_make_keyed(recipe, "type_a", SHAPE(number(recipe, "m"), k, batches.ne[0], batches.ne[1]), "layout");
    struct ggscope_shape shape =
        SHAPE(number(recipe, "n"), k, batches.ne[0] * repeats.ne[0], batches.ne[1] * repeats.ne[1]);
    enum ggscope_arrangement arrangement = number(recipe, "trans_b") ? GGSCOPE_TRANSPOSED : number(recipe, "layout_b");
    return ggscope_apply_pair(recipe, a, ggscope_make_arranged(recipe, number(recipe, "type_b"), shape, arrangement));
}

#define PRODUCT(name) VARIANT("MUL_MAT_" name, "MUL_MAT", mul_mat, mul_mat_keys, build_mul_mat)
#define EXPERT_PRODUCT(name) VARIANT("MUL_MAT_ID_" name, "MUL_MAT_ID", mul_mat_id, mul_mat_id_keys, build_mul_mat_id)

const struct ggscope_case_op ggscope_matrix_product_family[] = {
    OP("MUL_MAT", mul_mat, mul_mat_keys, build_mul_mat, mul_mat_rows),
    OP("MUL_MAT_ID", mul_mat_id, mul_mat_id_keys, build_mul_mat_id, mul_mat_id_rows),
    OP("OUT_PROD", out_prod, out_prod_keys, build_out_prod, out_prod_rows),
    VARIANT("MUL_MAT_HADAMARD", "MUL_MAT", mul_mat_set_hint, mul_mat_keys, build_hadamard),
    PRODUCT("PREC_SRC1_BF16"),
    PRODUCT("PREC_SRC1_BF16_SRC0"),
    PRODUCT("PREC_SRC1_F32"),
    PRODUCT("W4A4"),
    PRODUCT("W4A8"),
    EXPERT_PRODUCT("PREC_SRC1_BF16"),
    EXPERT_PRODUCT("PREC_SRC1_F32"),
    EXPERT_PRODUCT("W4A4"),
    EXPERT_PRODUCT("W4A8"),
    END,
};
