/* DeepSeek V4's hyper-connections, which mix `n_hc` residual streams. The builders take only f32. */
#include "catalog/family.h"

#define STREAMS 4
#define MIXES ((2 + STREAMS) * STREAMS)

static struct ggml_tensor *make_input(struct ggscope_recipe *recipe, struct ggscope_shape shape)
{
    return ggscope_make_arranged(recipe, GGSCOPE_TYPE_F32, shape, number(recipe, "layout"));
}

static const struct ggscope_key comb_keys[] = {
    KEY("n_tokens", SIZE, "17"), KEY("n_iter", SIZE, "4"), KEY("eps", REAL, "0.000001"), LAYOUT("layout"), END,
};

static const char *const comb_rows[] = {
    "n_tokens=17/1/257 n_iter=4/1/20",
    "layout=offset/rows/transposed",
    "n_tokens=65537 n_iter=1",
    NULL,
};

static struct ggml_tensor *build_comb(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *mixes = make_input(recipe, SHAPE(MIXES, number(recipe, "n_tokens"), 1, 1));
    struct ggml_tensor *scales = ggscope_make_f32(recipe, SHAPE(3, 1, 1, 1));
    struct ggml_tensor *base = ggscope_make_f32(recipe, SHAPE(MIXES, 1, 1, 1));
    return recipe->ggml->dsv4_hc_comb(recipe->context, mixes, scales, base, real(recipe, "eps"),
                                      number(recipe, "n_iter"));
}

#define STREAM_KEYS KEY("n_embd", SIZE, "31"), KEY("n_tokens", SIZE, "17"), EXTRA("n_hc", SIZE, "4"), LAYOUT("layout")

/* clang-format off */
#define STREAM_ROWS \
    "n_embd=31/128/1025 n_tokens=17/1 n_hc=4/1/5", \
    "layout=" ALL_LAYOUTS, \
    "n_embd=65537 n_tokens=1", \
    "n_embd=2 n_tokens=65537"
/* clang-format on */

static const struct ggscope_key pre_keys[] = { STREAM_KEYS, EXTRA("gated", FLAG, "0"), END };

static const char *const pre_rows[] = { STREAM_ROWS, "needs=dsv4_hc_pre_gated n_embd=31/128 n_hc=4/5 gated=1", NULL };

static struct ggml_tensor *build_pre(struct ggscope_recipe *recipe)
{
    int streams = number(recipe, "n_hc");
    int tokens = number(recipe, "n_tokens");
    struct ggml_tensor *input = make_input(recipe, SHAPE(number(recipe, "n_embd"), streams, tokens, 1));
    if (!number(recipe, "gated"))
        return ggscope_apply_pair(recipe, input, ggscope_make_f32(recipe, SHAPE(streams, tokens, 1, 1)));
    NEED(recipe, dsv4_hc_pre_gated);
    return recipe->ggml->dsv4_hc_pre_gated(recipe->context, input, ggscope_make_f32(recipe, SHAPE_OF(input)),
                                           1 / (float)streams);
}

static const struct ggscope_key post_keys[] = { STREAM_KEYS, EXTRA("identity", FLAG, "0"), EXTRA("gated", FLAG, "0"),
                                                END };

static const char *const post_rows[] = { STREAM_ROWS, "needs=dsv4_hc_pre_gated n_embd=31/128 identity=1", "gated=1",
                                         NULL };

struct ggml_tensor *ggscope_make_stream_gates(struct ggscope_recipe *recipe, struct ggml_tensor *logits)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    struct ggml_tensor *scaled_logits = ggml->scale(recipe->context, logits, 1 / (float)logits->ne[0]);
    return ggml->scale(recipe->context, ggml->sigmoid(recipe->context, scaled_logits), 2);
}

static struct ggml_tensor *build_post(struct ggscope_recipe *recipe)
{
    int width = number(recipe, "n_embd");
    int streams = number(recipe, "n_hc");
    int tokens = number(recipe, "n_tokens");
    struct ggml_tensor *input = ggscope_make_f32(recipe, SHAPE(width, tokens, 1, 1));
    struct ggml_tensor *residual = make_input(recipe, SHAPE(width, streams, tokens, 1));
    struct ggml_tensor *weights = ggscope_make_f32(recipe, SHAPE(streams, tokens, 1, 1));
    if (number(recipe, "gated"))
        weights = ggscope_make_stream_gates(recipe, weights);
    struct ggml_tensor *mix = NULL;
    /* Before the gated form came, the builder read the mix without checking for NULL. */
    if (number(recipe, "identity"))
        NEED(recipe, dsv4_hc_pre_gated);
    else
        mix = ggscope_make_f32(recipe, SHAPE(streams, streams, tokens, 1));
    return recipe->ggml->dsv4_hc_post(recipe->context, input, residual, weights, mix);
}

const struct ggscope_case_op ggscope_hyper_connection_family[] = {
    OP("DSV4_HC_COMB", dsv4_hc_comb, comb_keys, build_comb, comb_rows),
    OP("DSV4_HC_PRE", dsv4_hc_pre, pre_keys, build_pre, pre_rows),
    OP("DSV4_HC_POST", dsv4_hc_post, post_keys, build_post, post_rows),
    END,
};
