/* Fused runs around matrix products: biases, scales, residuals, and the two products of a gated unit. */
#include "catalog/fused/parts.h"
#include "ggml/variants.h"

#define NORM_EPS 1e-5F
#define FUSED_WEIGHTS "f16/f32/q4_0/q8_0/q4_K/mxfp4"

enum {
    PRECISION_Q8 = 30
};

/* enum ggml_glu_op, as upstream's cases have printed it since they began. */
enum {
    SWIGLU = 2,
    SWIGLU_OAI = 3,
    SWIGLU_CLAMP = 6
};

static struct ggml_tensor *gate(struct ggscope_recipe *recipe, struct ggml_tensor *gates, struct ggml_tensor *values,
                                int unit)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    NEED(recipe, glu_split);
    if (unit > SWIGLU)
        NEED(recipe, swiglu_oai); /* the later numbers moved when it came */
    if (unit == SWIGLU_OAI)
        return ggml->swiglu_oai(recipe->context, gates, values, 1.702F, 7);
    if (unit != SWIGLU_CLAMP)
        return ggml->glu_split(recipe->context, gates, values, unit);
    NEED(recipe, swiglu_clamp);
    return ggml->swiglu_clamp(recipe->context, gates, values, 10);
}

/* Each token's experts: the start of its ranking of them all. */
static struct ggml_tensor *make_ids(struct ggscope_recipe *recipe, int64_t tokens)
{
    int experts = number(recipe, "n_mats");
    int used = capped(recipe, "n_used", experts);
    REQUIRE(recipe, used <= experts, "n_used must not exceed n_mats");
    struct ggml_tensor *ranking = ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(experts, tokens, 1, 1));
    return ggscope_corner(recipe, ranking, SHAPE(used, tokens, 1, 1));
}

static struct ggml_tensor *apply_experts(struct ggscope_recipe *recipe, struct ggml_tensor *columns,
                                         struct ggml_tensor *ids, int type, int64_t rows, int64_t experts)
{
    struct ggml_tensor *weights = ggscope_make(recipe, type, SHAPE(columns->ne[0], rows, experts, 1));
    ggscope_check_shape(recipe, GGSCOPE_TYPE_F32, SHAPE(rows, ids->ne[0], ids->ne[1], 1));
    return recipe->ggml->mul_mat_id(recipe->context, weights, columns, ids);
}

static struct ggml_tensor *weigh_experts(struct ggscope_recipe *recipe, struct ggml_tensor *outputs)
{
    return mul(recipe, outputs, ggscope_make_f32(recipe, SHAPE(1, outputs->ne[1], outputs->ne[2], 1)));
}

/* Unlike MUL_MAT's, `m` counts the tokens and `n` the weights' rows. `use_id` makes them experts. `with_lane_scale`
 * multiplies each product by a number of its matrix, before any bias. */
#define GATED_KEYS(tokens)                                                                                    \
    KEY("type", TYPE, "f16"),                                                                                 \
        KEY_OF("glu_op", CHOICE, "2",                                                                         \
               "reglu=0/geglu=1/swiglu=2/swiglu_oai=3/geglu_erf=4/geglu_quick=5/swiglu_clamp=6"),             \
        KEY("m", SIZE, tokens), KEY("n", SIZE, "32"), KEY("k", SIZE, "256"), KEY("use_id", FLAG, "0"),        \
        KEY("n_mats", SIZE, "4"), KEY("n_used", SIZE, "2"), KEY("b", FLAG, "0"), KEY("with_bias", FLAG, "0"), \
        KEY("with_gate", FLAG, "1"), EXTRA("with_lane_scale", FLAG, "0"), KEY("batch_dims", PAIR, "[1,1]"),   \
        IGNORED("skip"), END

static const struct ggscope_key vector_keys[] = { GATED_KEYS("1") };
static const struct ggscope_key matrix_keys[] = { GATED_KEYS("17") };

static const char *const vector_rows[] = {
    "needs=glu_split type=" FUSED_WEIGHTS " glu_op=2/1 with_bias=0/1",
    "type=" FUSED_WEIGHTS " n=33 with_bias=0/1 with_gate=0",
    "needs=add_id type=" FUSED_WEIGHTS " use_id=1 with_bias=0/1 with_gate=1/0",
    "needs=add_id type=f16/q4_0 glu_op=3 use_id=0/1 b=1 with_bias=1",
    "needs=swiglu_clamp type=f16/q4_0 glu_op=6 use_id=0/1",
    "needs=glu_split type=f16/q4_0 m=1/4 with_bias=1 batch_dims=[4,2]",
    "needs=add_id type=q4_0/nvfp4 use_id=0/1 with_bias=1 with_lane_scale=1",
    "needs=glu_split type=f16/q4_K k=4096 with_bias=1 overwrite=none/src0",
    NULL,
};

static const char *const matrix_rows[] = {
    "needs=glu_split type=" FUSED_WEIGHTS " m=17/65 n=72",
    "needs=add_id type=f16/q4_0/q4_K use_id=1 b=0/1 with_bias=0/1",
    "type=f16/q4_0/nvfp4 with_gate=0 with_lane_scale=0/1",
    NULL,
};

static const char *const w4a8_rows[] = { "type=nvfp4/mxfp4 use_id=0/1 with_gate=0/1 with_lane_scale=1", NULL };

static struct ggml_tensor *expert_scales(struct ggscope_recipe *recipe, struct ggml_tensor *ids)
{
    int experts = number(recipe, "n_mats");
    struct ggml_tensor *scales = ggscope_make_f32(recipe, SHAPE(experts, 1, 1, 1));
    ggscope_tensor_set_residence(scales, GGSCOPE_RESIDENCE_WEIGHTS);
    scales = recipe->ggml->repeat_4d(recipe->context, reshape(recipe, scales, SHAPE(1, experts, 1, 1)), 1, experts,
                                     ids->ne[1], 1);
    return recipe->ggml->get_rows(recipe->context, scales, ids);
}

static struct ggml_tensor *make_bias(struct ggscope_recipe *recipe, const struct ggml_tensor *product)
{
    return ggscope_make_f32(recipe, SHAPE(product->ne[0], 1, product->ne[2], product->ne[3]));
}

/* One product with its scale and bias. `ids` is NULL without experts. */
static struct ggml_tensor *make_lane(struct ggscope_recipe *recipe, struct ggml_tensor *columns,
                                     struct ggml_tensor *ids)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    int type = number(recipe, "type");
    int rows = number(recipe, "n");
    const int64_t *ne = columns->ne;
    ggscope_check_shape(recipe, GGSCOPE_TYPE_F32, SHAPE(rows, ne[1], ne[2], ne[3]));
    struct ggml_tensor *lane =
        ids ? apply_experts(recipe, columns, ids, type, rows, number(recipe, "n_mats"))
            : ggml->mul_mat(recipe->context, ggscope_make(recipe, type, SHAPE(ne[0], rows, ne[2], ne[3])), columns);
    if (recipe->op->function == FUNCTION(prec_set_src) && !ggml->prec_set_src(lane, PRECISION_Q8, 1))
        ggscope_refuse(recipe, GGSCOPE_ERR_MISSING, "this ggml cannot ask for 8-bit activations");
    if (number(recipe, "with_lane_scale"))
        lane = mul(recipe, lane, ids ? expert_scales(recipe, ids) : ggscope_make_f32(recipe, ONES));
    if (!number(recipe, "with_bias"))
        return lane;
    if (!ids)
        return add(recipe, lane, make_bias(recipe, lane));
    NEED(recipe, add_id);
    return ggml->add_id(recipe->context, lane, ggscope_make_f32(recipe, SHAPE(rows, number(recipe, "n_mats"), 1, 1)),
                        ids);
}

static struct ggml_tensor *build_gated(struct ggscope_recipe *recipe)
{
    int tokens = number(recipe, "m");
    int k = number(recipe, "k");
    struct ggscope_shape batches = list(recipe, "batch_dims");
    struct ggml_tensor *ids = number(recipe, "use_id") ? make_ids(recipe, tokens) : NULL;
    struct ggml_tensor *columns =
        ggscope_make_f32(recipe, ids ? SHAPE(k, number(recipe, "b") ? 1 : ids->ne[0], tokens, 1)
                                     : SHAPE(k, tokens, batches.ne[0], batches.ne[1]));
    struct ggml_tensor *result = make_lane(recipe, columns, ids);
    if (number(recipe, "with_gate"))
        result = gate(recipe, make_lane(recipe, columns, ids), result, number(recipe, "glu_op"));
    return ids ? weigh_experts(recipe, result) : add(recipe, result, make_bias(recipe, result));
}

enum addition {
    RESIDUAL_SECOND,
    RESIDUAL_FIRST,
    BIAS_ROW,
    INTO_RESIDUAL,
    TWO_PRODUCTS,
    INTO_COLUMNS
};

/* `mode` writes the sum: mm is the product, res a tensor of its shape, row a bias, b the product's own columns, and +=
 * an addition in place. */
static const struct ggscope_key add_keys[] = {
    KEY("type_a", TYPE, "q4_0"),
    KEY("m", SIZE, "256"),
    KEY("n", SIZE, "2"),
    KEY("k", SIZE, "256"),
    KEY_OF("mode", CHOICE, "mm+res", "mm+res/res+mm/mm+row/res+=mm/mm2+mm/b+=mm"),
    END,
};

static const char *const add_rows[] = {
    "type_a=q4_0/f16 n=2/1/9 mode=mm+res/res+mm/mm+row/res+=mm/mm2+mm/b+=mm",
    "type_a=q8_0/q5_K m=72 n=1/5/16 k=512",
    "n=1/9 overwrite=src0/src1",
    NULL,
};

static struct ggml_tensor *build_add(struct ggscope_recipe *recipe)
{
    enum addition addition = number(recipe, "mode");
    int type = number(recipe, "type_a");
    int rows = number(recipe, "m");
    REQUIRE(recipe, addition != INTO_COLUMNS || rows == number(recipe, "k"), "b+=mm needs m equal to k");
    struct ggml_tensor *columns = ggscope_make_f32(recipe, SHAPE(number(recipe, "k"), number(recipe, "n"), 1, 1));
    struct ggml_tensor *product = ggscope_fused_project(recipe, columns, type, rows);
    struct ggml_tensor *other =
        addition == TWO_PRODUCTS ? ggscope_fused_project(recipe, columns, type, rows)
        : addition == INTO_COLUMNS
            ? columns
            : ggscope_make_f32(recipe, SHAPE(rows, addition == BIAS_ROW ? 1 : product->ne[1], 1, 1));
    if (addition == INTO_RESIDUAL || addition == INTO_COLUMNS)
        return recipe->ggml->add_inplace(recipe->context, other, product);
    return addition == RESIDUAL_SECOND || addition == BIAS_ROW ? add(recipe, product, other)
                                                               : add(recipe, other, product);
}

/* The sum of `o` products by experts, which with `mul` is weighted. */
static const struct ggscope_key id_keys[] = {
    KEY("type_a", TYPE, "f16"), KEY("type_b", TYPE, "f32"), KEY("n_mats", SIZE, "8"), KEY("n_used", SIZE, "2"),
    KEY("b", FLAG, "0"),        KEY("m", SIZE, "32"),       KEY("n", SIZE, "1"),      KEY("k", SIZE, "256"),
    KEY("o", SIZE, "1"),        KEY("mul", FLAG, "1"),      IGNORED("skip"),          END,
};

static const char *const id_rows[] = {
    "type_a=f16/f32/q4_0/q4_K n=1/4/33 b=0/1",
    "type_a=f16/q4_0 n=1/17 o=3 mul=0/1",
    "overwrite=src0",
    NULL,
};

static struct ggml_tensor *build_id(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *ids = make_ids(recipe, number(recipe, "n"));
    struct ggml_tensor *columns =
        ggscope_make(recipe, number(recipe, "type_b"),
                     SHAPE(number(recipe, "k"), number(recipe, "b") ? 1 : ids->ne[0], ids->ne[1], 1));
    struct ggml_tensor *sum = NULL;
    for (int i = repeats(recipe, "o"); i > 0; i--) {
        struct ggml_tensor *product = apply_experts(recipe, columns, ids, number(recipe, "type_a"), number(recipe, "m"),
                                                    number(recipe, "n_mats"));
        sum = sum ? add(recipe, sum, product) : product;
    }
    return number(recipe, "mul") ? weigh_experts(recipe, sum) : sum;
}

/* Three of eight routed experts, and a shared one, on the same `n` tokens. */
static const struct ggscope_key shared_keys[] = { KEY("type", TYPE, "q8_0"), KEY("n", SIZE, "1"), END };

static const char *const shared_rows[] = { "type=q8_0/q4_K n=1/3/9", NULL };

static struct ggml_tensor *build_shared(struct ggscope_recipe *recipe)
{
    enum {
        WIDTH = 512,
        HIDDEN = 128,
        EXPERTS = 8,
        USED = 3
    };
    int type = number(recipe, "type");
    int tokens = number(recipe, "n");
    struct ggml_tensor *input = ggscope_make_f32(recipe, SHAPE(WIDTH, tokens, 1, 1));
    struct ggml_tensor *columns = reshape(recipe, input, SHAPE(WIDTH, 1, tokens, 1));
    struct ggml_tensor *ids = ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(USED, tokens, 1, 1));
    struct ggml_tensor *values = apply_experts(recipe, columns, ids, type, HIDDEN, EXPERTS);
    struct ggml_tensor *routed =
        gate(recipe, apply_experts(recipe, columns, ids, type, HIDDEN, EXPERTS), values, SWIGLU);
    values = ggscope_fused_project(recipe, input, type, HIDDEN);
    struct ggml_tensor *shared = gate(recipe, ggscope_fused_project(recipe, input, type, HIDDEN), values, SWIGLU);
    return add(recipe, routed, reshape(recipe, shared, SHAPE(HIDDEN, 1, tokens, 1)));
}

/* Weights of `m` rows that a product with one column reads, and then a second node, for a backend that rearranges them
 * for the first. The second is a product with `n` columns; or with `r`, it looks up that many rows, which are `n` long.
 */
static const struct ggscope_key reused_keys[] = {
    KEY("type", TYPE, "q4_0"), KEY("n", SIZE, "256"), KEY("m", SIZE, "16"), KEY("r", SIZE, NULL), END,
};

static const char *const reused_rows[] = { "type=q4_0/q8_0/q4_K/q6_K r=4", "type=q4_0/q4_K/iq4_nl n=64 m=64", NULL };

static struct ggml_tensor *build_reused(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    bool looks_up = given(recipe, "r");
    int length = looks_up ? number(recipe, "n") : 256;
    struct ggml_tensor *first = ggscope_fused_project(recipe, ggscope_make_f32(recipe, SHAPE(length, 1, 1, 1)),
                                                      number(recipe, "type"), number(recipe, "m"));
    struct ggml_tensor *second =
        looks_up ? ggml->get_rows(recipe->context, first->src[0],
                                  ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(number(recipe, "r"), 1, 1, 1)))
                 : ggml->mul_mat(recipe->context, first->src[0],
                                 ggscope_make_f32(recipe, SHAPE(length, number(recipe, "n"), 1, 1)));
    return add(recipe, ggml->repeat(recipe->context, first, second), second);
}

/* A feed-forward layer with its norm and residual, then the next norm and product. */
static const struct ggscope_key layer_keys[] = {
    KEY("wtype", TYPE, "q4_0"), KEY("n_embd", SIZE, "128"), KEY("n_ff", SIZE, "256"), KEY("n_tok", SIZE, "1"), END,
};

static const char *const layer_rows[] = { "wtype=q4_0/f16 n_tok=1/16 overwrite=none/src0", NULL };

static struct ggml_tensor *normalise_and_project(struct ggscope_recipe *recipe, struct ggml_tensor *input, int64_t rows)
{
    struct ggml_tensor *weight = ggscope_make_f32(recipe, SHAPE(input->ne[0], 1, 1, 1));
    return ggscope_fused_project(recipe, mul(recipe, rms_norm(recipe, input, NORM_EPS), weight),
                                 number(recipe, "wtype"), rows);
}

static struct ggml_tensor *build_layer(struct ggscope_recipe *recipe)
{
    int width = number(recipe, "n_embd");
    struct ggml_tensor *x = ggscope_make_f32(recipe, SHAPE(width, number(recipe, "n_tok"), 1, 1));
    struct ggml_tensor *hidden = ggscope_apply(recipe, normalise_and_project(recipe, x, number(recipe, "n_ff")));
    x = add(recipe, ggscope_fused_project(recipe, hidden, number(recipe, "wtype"), width), x);
    return add(recipe, normalise_and_project(recipe, x, width), x);
}

const struct ggscope_case_op ggscope_fused_matrix_product_family[] = {
    FUSED("MUL_MAT_VEC_FUSION", mul_mat, vector_keys, build_gated, vector_rows),
    FUSED("MUL_MAT_FUSION", mul_mat, matrix_keys, build_gated, matrix_rows),
    FUSED("MUL_MAT_FUSION_W4A8", prec_set_src, matrix_keys, build_gated, w4a8_rows),
    FUSED("MUL_MAT_ADD", mul_mat, add_keys, build_add, add_rows),
    FUSED("MUL_MAT_ID_FUSION", mul_mat_id, id_keys, build_id, id_rows),
    FUSED("MUL_MAT_ID_SHARED", glu_split, shared_keys, build_shared, shared_rows),
    FUSED("REUSED_WEIGHTS", mul_mat, reused_keys, build_reused, reused_rows),
    FUSED("FEED_FORWARD_LAYER", silu, layer_keys, build_layer, layer_rows),
    END,
};
