/* Two layers between hyper-connections, as a model has them: backends fuse the gates into the ops that mix the streams.
 */
#include "catalog/fused/parts.h"

#define NORM_EPS 1e-5F

enum {
    STREAMS = 4,
    LAYERS = 2,
    VOCABULARY = 64
};

static const struct ggscope_key keys[] = {
    KEY("wtype", TYPE, "q4_0"),  KEY("n_embd", SIZE, "96"),       KEY("n_tokens", SIZE, "1"),
    KEY("gated_pre", FLAG, "0"), KEY("identity_post", FLAG, "0"), END,
};

static const char *const rows[] = { "n_tokens=1/17", "needs=dsv4_hc_pre_gated n_tokens=1/17 gated_pre=identity_post=1",
                                    NULL };

static struct ggml_tensor *add_layer(struct ggscope_recipe *recipe, struct ggml_tensor *streams)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    int type = number(recipe, "wtype");
    int64_t width = streams->ne[0];
    int64_t tokens = streams->ne[2];
    struct ggml_tensor *normed =
        mul(recipe, rms_norm(recipe, streams, NORM_EPS), ggscope_make_f32(recipe, SHAPE(width, STREAMS, 1, 1)));
    struct ggml_tensor *flat = reshape(recipe, normed, SHAPE(width * STREAMS, tokens, 1, 1));

    struct ggml_tensor *x;
    if (number(recipe, "gated_pre")) {
        x = reshape(recipe, ggscope_fused_project(recipe, flat, type, flat->ne[0]), SHAPE_OF(normed));
        x = ggml->dsv4_hc_pre_gated(recipe->context, normed, x, 1.0F / STREAMS);
    } else {
        x = ggml->sigmoid(recipe->context, ggscope_fused_project(recipe, flat, GGSCOPE_TYPE_F32, STREAMS));
        x = ggml->dsv4_hc_pre(recipe->context, normed, x);
    }
    x = ggscope_fused_project(recipe, x, type, width);

    struct ggml_tensor *gates =
        ggscope_make_stream_gates(recipe, ggscope_fused_project(recipe, flat, GGSCOPE_TYPE_F32, STREAMS));
    struct ggml_tensor *mix = NULL;
    if (!number(recipe, "identity_post")) {
        mix = soft_max(recipe, ggscope_fused_project(recipe, flat, GGSCOPE_TYPE_F32, (int64_t)STREAMS * STREAMS));
        mix = reshape(recipe, mix, SHAPE(STREAMS, STREAMS, tokens, 1));
    }
    return ggml->dsv4_hc_post(recipe->context, x, streams, gates, mix);
}

static struct ggml_tensor *build(struct ggscope_recipe *recipe)
{
    int width = number(recipe, "n_embd");
    int tokens = number(recipe, "n_tokens");
    if (number(recipe, "gated_pre") || number(recipe, "identity_post"))
        NEED(recipe, dsv4_hc_pre_gated);
    struct ggml_tensor *table = ggscope_make(recipe, number(recipe, "wtype"), SHAPE(width, VOCABULARY, 1, 1));
    struct ggml_tensor *x =
        recipe->ggml->get_rows(recipe->context, table, ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(tokens, 1, 1, 1)));
    x = recipe->ggml->repeat_4d(recipe->context, reshape(recipe, x, SHAPE(width, 1, tokens, 1)), width, STREAMS, tokens,
                                1);
    for (int i = 0; i < LAYERS; i++)
        x = add_layer(recipe, x);
    return x;
}

const struct ggscope_case_op ggscope_fused_hyper_connection_family[] = {
    FUSED("DSV4_HC_LAYERS", dsv4_hc_post, keys, build, rows),
    END,
};
