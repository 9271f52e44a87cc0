/* Fused runs that pick experts or cache cells by score, and that sum the experts' outputs. */
#include <math.h>

#include "catalog/fused/parts.h"
#include "ggml/variants.h"

#define LEAST_NORMAL_F16 6.103515625e-5F

enum gating {
    SOFT_MAX,
    SIGMOID,
    SOFT_MAX_OF_PICKED,
    ROOT_OF_SOFTPLUS
};

/* `ne` is [experts, tokens]. `bias_probs` shifts the scores for picking alone. `with_norm` divides the picked weights
 * by their sum, which is clamped, or with `norm_bias` raised a little. With several `n_expert_groups`, only the better
 * half of the groups take part. `delayed_softmax` is the older name of gating_func=2. */
static const struct ggscope_key top_k_keys[] = {
    KEY("ne", SHAPE, "[32,5,1,1]"),
    KEY("n_expert_used", SIZE, "4"),
    KEY("with_norm", FLAG, "0"),
    EXTRA("norm_bias", FLAG, "0"),
    KEY("bias_probs", FLAG, "0"),
    KEY_OF("gating_func", CHOICE, "0", "softmax=0/sigmoid=1/softmax_weight=2/sqrt_softplus=3"),
    KEY("scale_w", REAL, "0"),
    EXTRA("n_expert_groups", SIZE, "1"),
    EXTRA("delayed_softmax", FLAG, "0"),
    END,
};

static const char *const top_k_rows[] = {
    "ne=[32,5,1,1]/[8,22,1,1]/[71,3,1,1]/[128,1,1,1]/[256,9,1,1] with_norm=0/1 gating_func=0/1",
    "ne=[32,5,1,1]/[128,1,1,1] gating_func=2",
    "ne=[64,5,1,1]/[160,1,1,1] n_expert_used=8 with_norm=1 bias_probs=1 gating_func=0/1 scale_w=0/2.5",
    "ne=[16,3,1,1] n_expert_used=1/16 with_norm=1",
    "needs=softplus with_norm=0/1 bias_probs=1 gating_func=3",
    "needs=scale_bias with_norm=1 norm_bias=1",
    "needs=fill ne=[128,1,1,1]/[256,7,1,1] n_expert_used=8 with_norm=1 bias_probs=1 gating_func=1 n_expert_groups=8",
    "ne=[32,5,1,1]/[128,1,1,1] with_norm=1 gating_func=0/1 overwrite=src0",
    NULL,
};

static struct ggml_tensor *score(struct ggscope_recipe *recipe, struct ggml_tensor *logits, enum gating gating)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    if (gating == ROOT_OF_SOFTPLUS) {
        NEED(recipe, softplus);
        return ggml->sqrt(recipe->context, ggml->softplus(recipe->context, logits));
    }
    return gating == SOFT_MAX  ? soft_max(recipe, logits)
           : gating == SIGMOID ? ggml->sigmoid(recipe->context, logits)
                               : logits;
}

/* The values at the picked places of each row, as rows of one. */
static struct ggml_tensor *look_up(struct ggscope_recipe *recipe, struct ggml_tensor *values,
                                   struct ggml_tensor *picked)
{
    const int64_t *ne = values->ne;
    return recipe->ggml->get_rows(recipe->context, reshape(recipe, values, SHAPE(1, ne[0], ne[1], ne[2])), picked);
}

/* A group is rated by its two best scores. Those outside the better half get the score -inf. */
static struct ggml_tensor *keep_best_groups(struct ggscope_recipe *recipe, struct ggml_tensor *scores, int groups)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    int64_t tokens = scores->ne[1];
    NEED(recipe, fill);
    REQUIRE(recipe, scores->ne[0] % groups == 0, "n_expert_groups must divide the number of experts");
    struct ggml_tensor *grouped = reshape(recipe, scores, SHAPE(scores->ne[0] / groups, groups, tokens, 1));
    struct ggml_tensor *best = look_up(recipe, grouped, ggscope_fused_pick(recipe, grouped, 2));
    struct ggml_tensor *ratings = ggml->sum_rows(recipe->context, reshape(recipe, best, SHAPE(2, groups, tokens, 1)));
    struct ggml_tensor *picked =
        ggscope_fused_pick(recipe, reshape(recipe, ratings, SHAPE(groups, tokens, 1, 1)), groups / 2);
    struct ggml_tensor *kept = ggml->get_rows(recipe->context, grouped, picked);
    kept = ggml->set_rows(recipe->context, ggml->fill(recipe->context, grouped, -INFINITY), kept, picked);
    return reshape(recipe, kept, SHAPE_OF(scores));
}

static struct ggml_tensor *divide_by_sum(struct ggscope_recipe *recipe, struct ggml_tensor *weights)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    struct ggml_tensor *sum = ggml->sum_rows(recipe->context, weights);
    sum = number(recipe, "norm_bias") ? ggscope_fused_scale(recipe, sum, 1, 1e-20F)
                                      : ggml->clamp(recipe->context, sum, LEAST_NORMAL_F16, INFINITY);
    return ggml->div(recipe->context, weights, sum);
}

static struct ggml_tensor *build_top_k(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    REQUIRE(recipe, shape.ne[2] == 1 && shape.ne[3] == 1, "ne has two dimensions: experts and tokens");
    enum gating gating = number(recipe, "delayed_softmax") ? SOFT_MAX_OF_PICKED : number(recipe, "gating_func");
    struct ggml_tensor *scores = score(recipe, ggscope_make_f32(recipe, shape), gating);
    struct ggml_tensor *ranked = scores;
    if (number(recipe, "bias_probs"))
        ranked = add(recipe, ranked, ggscope_make_f32(recipe, SHAPE(shape.ne[0], 1, 1, 1)));
    if (number(recipe, "n_expert_groups") > 1)
        ranked = keep_best_groups(recipe, ranked, number(recipe, "n_expert_groups"));

    struct ggml_tensor *picked = ggscope_fused_pick(recipe, ranked, capped(recipe, "n_expert_used", shape.ne[0]));
    struct ggml_tensor *weights = look_up(recipe, scores, picked);
    struct ggscope_shape column = SHAPE_OF(weights);
    if (gating == SOFT_MAX_OF_PICKED)
        weights = reshape(recipe, soft_max(recipe, reshape(recipe, weights, SHAPE_OF(picked))), column);
    if (number(recipe, "with_norm"))
        weights = reshape(recipe, divide_by_sum(recipe, reshape(recipe, weights, SHAPE_OF(picked))), column);
    return real(recipe, "scale_w") != 0 ? ggscope_fused_scale(recipe, weights, real(recipe, "scale_w"), 0) : weights;
}

/* The router's own product, whose rounding must not change the choice. */
static const struct ggscope_key router_keys[] = {
    KEY("k_dim", SIZE, "128"), KEY("n_exp", SIZE, "64"), KEY("n_tok", SIZE, "1"), KEY("top_k", SIZE, "8"), END,
};

static const char *const router_rows[] = { "n_tok=1/4/16", NULL };

static struct ggml_tensor *build_router(struct ggscope_recipe *recipe)
{
    int experts = number(recipe, "n_exp");
    struct ggml_tensor *input = ggscope_make_f32(recipe, SHAPE(number(recipe, "k_dim"), number(recipe, "n_tok"), 1, 1));
    struct ggml_tensor *logits = ggscope_fused_project(recipe, input, GGSCOPE_TYPE_F32, experts);
    if (!ggscope_ggml_set_precision(recipe->ggml, logits, GGSCOPE_PREC_F32))
        return NULL;
    return recipe->ggml->cont(recipe->context,
                              ggscope_fused_pick(recipe, soft_max(recipe, logits), capped(recipe, "top_k", experts)));
}

/* llama.cpp puts all the experts' views before the first ADD; `interleaved_views_adds` puts each before its own. */
static const struct ggscope_key reduce_keys[] = {
    KEY("n_embd", SIZE, "63"),
    KEY("n_expert_used", SIZE, "2"),
    KEY("n_tokens", SIZE, "17"),
    KEY("unaligned_experts", FLAG, "0"),
    KEY("with_expert_scale", FLAG, "0"),
    KEY("interleaved_views_adds", FLAG, "0"),
    END,
};

static const char *const reduce_rows[] = {
    "n_embd=63/1024 n_expert_used=2/8 n_tokens=17/1",
    "n_expert_used=4/12 unaligned_experts=0/1 with_expert_scale=1 interleaved_views_adds=0/1",
    "n_expert_used=8 overwrite=src0",
    NULL,
};

static struct ggml_tensor *build_reduce(struct ggscope_recipe *recipe)
{
    int width = number(recipe, "n_embd");
    int used = repeats(recipe, "n_expert_used");
    int tokens = number(recipe, "n_tokens");
    struct ggml_tensor *outputs = ggscope_make_shifted(recipe, GGSCOPE_TYPE_F32, SHAPE(width, used, tokens, 1),
                                                       number(recipe, "unaligned_experts"));
    for (int i = 0; i <= number(recipe, "with_expert_scale"); i++)
        outputs = mul(recipe, outputs, ggscope_make_f32(recipe, SHAPE(1, used, tokens, 1)));

    struct ggml_tensor *sum = NULL;
    int64_t stride = (int64_t)width * used;
    for (int i = 0; i < used; i++) {
        struct ggml_tensor *expert = ggscope_fused_view(recipe, outputs, SHAPE(width, tokens, 1, 1), stride,
                                                        stride * tokens, (int64_t)i * width);
        if (!number(recipe, "interleaved_views_adds"))
            ggscope_graph_add_root(expert);
        sum = sum ? add(recipe, sum, expert) : expert;
    }
    return sum;
}

/* Sparse attention: each of `n_kv` cells takes the score of its block, the mask is added, and `width` cells are picked
 * for each of `n_tps` tokens. */
static const struct ggscope_key cells_keys[] = {
    KEY("n_blocks", SIZE, "64"),
    KEY("n_kv", SIZE, "256"),
    KEY("n_tps", SIZE, "1"),
    KEY("n_stream", SIZE, "1"),
    KEY("width", SIZE, "200"),
    IGNORED("tied"),
    END,
};

static const char *const cells_rows[] = {
    "n_tps=1/4 n_stream=1/2",
    "n_blocks=512 n_kv=2048 n_tps=2 width=1500",
    NULL,
};

static struct ggml_tensor *transposed_copy(struct ggscope_recipe *recipe, struct ggml_tensor *tensor)
{
    return recipe->ggml->cont(recipe->context, ggscope_permute(recipe, tensor, SHAPE(1, 0, 2, 3)));
}

static struct ggml_tensor *build_cells(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    int cells = number(recipe, "n_kv");
    int tokens = number(recipe, "n_tps");
    int streams = number(recipe, "n_stream");
    int width = capped(recipe, "width", cells);
    REQUIRE(recipe, width <= cells, "width must not exceed n_kv");
    struct ggml_tensor *scores = ggscope_make_f32(recipe, SHAPE(number(recipe, "n_blocks"), tokens, streams, 1));
    struct ggml_tensor *blocks = ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(cells, streams, 1, 1));
    struct ggml_tensor *mask = ggscope_make(recipe, GGSCOPE_TYPE_F16, SHAPE(cells, tokens, streams, 1));
    scores = transposed_copy(recipe, ggml->get_rows(recipe->context, transposed_copy(recipe, scores), blocks));
    mask = reshape(recipe, ggml->cast(recipe->context, mask, GGSCOPE_TYPE_F32), SHAPE_OF(mask));
    return ggscope_ggml_top_k(ggml, recipe->context, add(recipe, scores, mask), width);
}

const struct ggscope_case_op ggscope_fused_routing_family[] = {
    FUSED("TOPK_MOE", argsort, top_k_keys, build_top_k, top_k_rows),
    FUSED("MOE_ROUTER", argsort, router_keys, build_router, router_rows),
    FUSED("MOE_REDUCE", mul, reduce_keys, build_reduce, reduce_rows),
    FUSED_IF("TOPK_QSA", ggscope_ggml_has_top_k, cells_keys, build_cells, cells_rows),
    END,
};
