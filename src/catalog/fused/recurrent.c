/* Fused runs around state-space and linear-attention layers, most of which store a state in its cache. */
#include "catalog/fused/parts.h"
#include "ggml/variants.h"

#define NORM_EPS 1e-5F
#define L2_EPS 1e-6F

static const struct ggscope_key conv_keys[] = {
    KEY("type", TYPE, "f32"),    KEY("ne_a", SHAPE, "[8,128,1,1]"), KEY("ne_b", SHAPE, "[4,128,1,1]"),
    KEY("fuse_bias", FLAG, "1"), EXTRA("non_cont", FLAG, "0"),      END,
};

static const char *const conv_rows[] = {
    "ne_a=[9,128,1,1]/[9,128,3,1]/[72,128,2,1] ne_b=[4,128,1,1]/[3,128,1,1]/[9,128,1,1] fuse_bias=1/0",
    "ne_a=[4,1536,1,1] ne_b=[4,1536,1,1] overwrite=none/src0",
    NULL,
};

static struct ggml_tensor *build_conv(struct ggscope_recipe *recipe)
{
    int type = number(recipe, "type");
    struct ggml_tensor *input = ggscope_make_arranged(recipe, type, fitted(recipe, "ne_a", 1, "ne_b", 1),
                                                      number(recipe, "non_cont") ? GGSCOPE_ROWS : GGSCOPE_DENSE);
    struct ggml_tensor *kernel = ggscope_make(recipe, type, fitted(recipe, "ne_b", 1, "ne_a", 1));
    REQUIRE(recipe, kernel->ne[0] <= input->ne[0], "the kernel is larger than the input");
    struct ggml_tensor *x = ggscope_apply_pair(recipe, input, kernel);
    if (number(recipe, "fuse_bias"))
        x = add(recipe, x, ggscope_make(recipe, type, SHAPE(x->ne[0], 1, 1, 1)));
    return recipe->ggml->silu(recipe->context, x);
}

/* The convolution's state joined to `n_t` tokens of `n_s` sequences. `has_state_cpy` stores the next state. */
static const struct ggscope_key concat_keys[] = {
    KEY("type", TYPE, "f32"), KEY("d_conv", SIZE, "4"),   KEY("d_inner", SIZE, "256"),     KEY("n_t", SIZE, "1"),
    KEY("n_s", SIZE, "1"),    KEY("use_silu", FLAG, "1"), KEY("has_state_cpy", FLAG, "1"), END,
};

static const char *const concat_rows[] = {
    "n_t=1/2/64 n_s=1/2 has_state_cpy=1/0",
    "d_conv=3/5 d_inner=160 n_t=1/33 use_silu=0",
    NULL,
};

static struct ggml_tensor *build_concat(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    int type = number(recipe, "type");
    int64_t kept = number(recipe, "d_conv") - 1;
    int channels = number(recipe, "d_inner");
    int tokens = number(recipe, "n_t");
    int sequences = number(recipe, "n_s");
    REQUIRE(recipe, kept > 0, "d_conv must be 2 or more");
    ggscope_check_shape(recipe, type, SHAPE(kept + tokens, channels, sequences, 1));
    struct ggml_tensor *state = ggscope_make(recipe, type, SHAPE(kept, channels, sequences, 1));
    struct ggml_tensor *x =
        rms_norm(recipe, ggscope_make(recipe, type, SHAPE(channels, tokens, sequences, 1)), NORM_EPS);
    x = ggml->concat(recipe->context, state, ggml->transpose(recipe->context, x), 0);
    if (number(recipe, "has_state_cpy")) {
        /* The cache has a spare row on either side. */
        int64_t size = kept * channels;
        struct ggml_tensor *last = ggscope_view(recipe, x, SHAPE_OF(state), (size_t)tokens * x->nb[0]);
        struct ggml_tensor *cache = ggscope_make(recipe, type, SHAPE(size, sequences + 2, 1, 1));
        cache = ggscope_fused_view(recipe, cache, SHAPE(size, sequences, 1, 1), size, size * sequences, size);
        ggscope_graph_add_root(ggml->cpy(recipe->context, last, cache));
    }
    x = ggscope_apply_pair(recipe, x, ggscope_make(recipe, type, SHAPE(kept + 1, channels, 1, 1)));
    return rms_norm(recipe, number(recipe, "use_silu") ? ggml->silu(recipe->context, x) : x, NORM_EPS);
}

/* Mamba-2's shapes. K counts the snapshots of the state, from the last token backwards. */
static const struct ggscope_key scan_keys[] = {
    KEY("type", TYPE, "f32"), KEY("d_state", SIZE, "128"), KEY("head_dim", SIZE, "64"),
    KEY("n_head", SIZE, "4"), KEY("n_group", SIZE, "2"),   KEY("n_seq_tokens", SIZE, "4"),
    KEY("n_seqs", SIZE, "1"), KEY("K", SIZE, "1"),         END,
};

static const char *const scan_rows[] = {
    "d_state=128/256 n_seqs=1/2",
    "needs=rope_set_offset n_seq_tokens=4/33 n_seqs=1/2 K=3",
    NULL,
};

static struct ggscope_ssm_scan make_scan(struct ggscope_recipe *recipe)
{
    int type = number(recipe, "type");
    int size = number(recipe, "d_state");
    int heads = number(recipe, "n_head");
    int tokens = number(recipe, "n_seq_tokens");
    int sequences = number(recipe, "n_seqs");
    REQUIRE(recipe, heads % number(recipe, "n_group") == 0, "n_group must divide n_head");
    struct ggscope_ssm_scan scan;
    scan.state = ggscope_make(recipe, type, SHAPE(size, number(recipe, "head_dim"), heads, sequences));
    ggscope_check_shape(recipe, type, scaled(SHAPE_OF(scan.state), SHAPE(1, 1, 1, repeats(recipe, "K"))));
    scan.x = ggscope_make(recipe, type, SHAPE(scan.state->ne[1], heads, tokens, sequences));
    scan.dt = ggscope_make(recipe, type, SHAPE(heads, tokens, sequences, 1));
    scan.a = ggscope_make(recipe, type, SHAPE(1, heads, 1, 1));
    scan.b = ggscope_make(recipe, type, SHAPE(size, number(recipe, "n_group"), tokens, sequences));
    scan.c = ggscope_make(recipe, type, SHAPE_OF(scan.b));
    scan.ids = ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(sequences, 1, 1, 1));
    return scan;
}

static struct ggml_tensor *run_scan(struct ggscope_recipe *recipe, const struct ggscope_ssm_scan *scan, int snapshots)
{
    struct ggml_tensor *result = ggscope_ggml_ssm_scan(recipe->ggml, recipe->context, scan, snapshots);
    if (!result)
        ggscope_refuse(recipe, GGSCOPE_ERR_MISSING, "this ggml has only an older form of SSM_SCAN");
    return result;
}

/* The snapshots follow the outputs in the op's result, and each goes into its own part of a larger cache. */
static struct ggml_tensor *build_scan_cache(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    struct ggscope_ssm_scan scan = make_scan(recipe);
    int64_t sequences = scan.state->ne[3];
    int64_t size = ggml->nelements(scan.state) / sequences;
    int64_t written = number(recipe, "K") < scan.x->ne[2] ? number(recipe, "K") : scan.x->ne[2];
    struct ggscope_shape shape = SHAPE(size, sequences, written, 1);
    struct ggml_tensor *states = ggscope_fused_view(recipe, run_scan(recipe, &scan, number(recipe, "K")), shape, size,
                                                    size * sequences, ggml->nelements(scan.x));
    struct ggml_tensor *cache = ggscope_make(recipe, states->type, SHAPE(size, (sequences + 2) * written, 1, 1));
    cache = ggscope_fused_view(recipe, cache, shape, size, size * (sequences + 2), size);
    return ggml->sum(recipe->context, ggml->cont(recipe->context, ggml->cpy(recipe->context, states, cache)));
}

static struct ggml_tensor *first_tokens(struct ggscope_recipe *recipe, struct ggml_tensor *tensor, int axis,
                                        int64_t count)
{
    struct ggscope_shape shape = SHAPE_OF(tensor);
    shape.ne[axis] = count;
    struct ggml_tensor *view = ggscope_view(recipe, tensor, shape, 0);
    if (axis == 1)
        view->nb[3] = view->nb[2] * (size_t)view->ne[2];
    return recipe->ggml->cont(recipe->context, view);
}

static struct ggml_tensor *state_at(struct ggscope_recipe *recipe, struct ggml_tensor *result,
                                    const struct ggscope_ssm_scan *scan, int snapshot)
{
    int64_t size = recipe->ggml->nelements(scan->state);
    return ggscope_fused_view(recipe, result, SHAPE(size, 1, 1, 1), size, size,
                              recipe->ggml->nelements(scan->x) + snapshot * size);
}

/* The squared distance of each snapshot from the final state of a scan that stops at its token. */
static struct ggml_tensor *build_rollback(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    struct ggscope_ssm_scan whole = make_scan(recipe);
    int snapshots = number(recipe, "K");
    REQUIRE(recipe, snapshots <= whole.x->ne[2] && snapshots <= 8, "K must not exceed n_seq_tokens, or 8");
    struct ggml_tensor *result = run_scan(recipe, &whole, snapshots);
    struct ggml_tensor *sum = NULL;
    for (int i = 0; i < snapshots; i++) {
        struct ggscope_ssm_scan part = whole;
        part.x = first_tokens(recipe, whole.x, 2, whole.x->ne[2] - i);
        part.dt = first_tokens(recipe, whole.dt, 1, part.x->ne[2]);
        part.b = first_tokens(recipe, whole.b, 2, part.x->ne[2]);
        part.c = first_tokens(recipe, whole.c, 2, part.x->ne[2]);
        struct ggml_tensor *last = state_at(recipe, run_scan(recipe, &part, 1), &part, 0);
        struct ggml_tensor *distance = ggml->sub(recipe->context, state_at(recipe, result, &whole, i), last);
        distance = ggml->sum(recipe->context, ggml->sqr(recipe->context, distance));
        sum = sum ? add(recipe, sum, distance) : distance;
    }
    return sum;
}

/* With `n_slots` the first state is looked up in a cache. With K, that many snapshots are stored and the layer's output
 * is not read. */
static const struct ggscope_key delta_keys[] = {
    KEY("type", TYPE, "f32"),     KEY("head_count", SIZE, "4"),
    KEY("head_size", SIZE, "32"), KEY("n_seq_tokens", SIZE, "4"),
    KEY("n_seqs", SIZE, "1"),     EXTRA("K", SIZE, NULL),
    EXTRA("n_slots", SIZE, NULL), END,
};

static const char *const delta_rows[] = {
    "head_size=32/64 n_seq_tokens=4/1 n_seqs=1/2",
    "n_seq_tokens=1/33 n_slots=4",
    "needs=mul_mat_set_hint n_seqs=1/2 K=2/4",
    NULL,
};

static struct ggml_tensor *make_delta_state(struct ggscope_recipe *recipe, const int64_t *ne, int snapshots)
{
    int type = number(recipe, "type");
    struct ggscope_shape shape = SHAPE(ne[0], ne[0], ne[1], ne[3] * snapshots);
    ggscope_check_shape(recipe, type, shape);
    ggscope_ggml_delta_net_state_shape(recipe->ggml, ne[0], ne[1], ne[3], snapshots, shape.ne);
    if (!given(recipe, "n_slots"))
        return ggscope_make(recipe, type, shape);
    int64_t size = ne[0] * ne[0] * ne[1];
    struct ggml_tensor *slots = ggscope_make(recipe, type, SHAPE(size, number(recipe, "n_slots"), 1, 1));
    struct ggml_tensor *rows =
        recipe->ggml->get_rows(recipe->context, slots, ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(ne[3], 1, 1, 1)));
    return reshape(recipe, ggscope_view(recipe, rows, SHAPE_OF(rows), 0), shape);
}

static struct ggml_tensor *build_delta_cache(struct ggscope_recipe *recipe)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    int type = number(recipe, "type");
    int snapshots = given(recipe, "K") ? repeats(recipe, "K") : 1;
    struct ggscope_shape heads = SHAPE(number(recipe, "head_size"), number(recipe, "head_count"),
                                       number(recipe, "n_seq_tokens"), number(recipe, "n_seqs"));
    const int64_t *ne = heads.ne;
    struct ggscope_delta_net net;
    net.q = ggml->l2_norm(recipe->context, ggscope_make(recipe, type, heads), L2_EPS);
    net.k = ggml->l2_norm(recipe->context, ggscope_make(recipe, type, heads), L2_EPS);
    net.v = ggscope_make(recipe, type, heads);
    net.gate = ggscope_make(recipe, type, SHAPE(1, ne[1], ne[2], ne[3]));
    net.beta = ggscope_make(recipe, type, SHAPE_OF(net.gate));
    net.state = make_delta_state(recipe, ne, snapshots);
    struct ggml_tensor *result = ggscope_ggml_gated_delta_net(ggml, recipe->context, &net, snapshots);
    if (!result)
        return NULL;

    int64_t size = ne[0] * ne[0] * ne[1];
    struct ggscope_shape shape = SHAPE(size, ne[3], snapshots < ne[2] ? snapshots : ne[2], 1);
    struct ggml_tensor *states = ggscope_fused_view(recipe, result, shape, size, size * ne[3], ggml->nelements(net.v));
    struct ggml_tensor *cache = ggscope_view(recipe, ggscope_make(recipe, type, shape), shape, 0);
    struct ggml_tensor *stored = ggml->sum(recipe->context, ggml->cpy(recipe->context, states, cache));
    if (given(recipe, "K"))
        return stored;
    struct ggml_tensor *output =
        ggml->dup(recipe->context, ggscope_fused_view(recipe, result, heads, ne[0], ne[0] * ne[1], 0));
    ggml->set_output(output);
    return add(recipe, stored, ggml->sum(recipe->context, output));
}

const struct ggscope_case_op ggscope_fused_recurrent_family[] = {
    FUSED("SSM_CONV_BIAS_SILU", ssm_conv, conv_keys, build_conv, conv_rows),
    FUSED("SSM_CONV_CONCAT_FUSION", ssm_conv, concat_keys, build_concat, concat_rows),
    FUSED_IF("SSM_SCAN_CACHE_FUSION", ggscope_ggml_ssm_scan_has_ids, scan_keys, build_scan_cache, scan_rows),
    FUSED_IF("SSM_SCAN_ROLLBACK", ggscope_ggml_ssm_scan_has_ids, scan_keys, build_rollback, scan_rows),
    FUSED("GATED_DELTA_NET_CACHE_FUSION", gated_delta_net, delta_keys, build_delta_cache, delta_rows),
    END,
};
