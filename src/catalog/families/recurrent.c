/* State-space and linear-attention layers: `n_seqs` sequences of `n_seq_tokens` tokens, each with a state. */
#include <math.h>

#include "catalog/family.h"
#include "ggml/variants.h"

/* ne_a is [taps - 1 + tokens, channels, sequences], and ne_b [taps, channels]. */
static const struct ggscope_key conv_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne_a", SHAPE, "[8,128,1,1]"),
    KEY("ne_b", SHAPE, "[4,128,1,1]"),
    LAYOUT("layout"),
    LAYOUT("layout_b"),
    EXTRA("non_cont", FLAG, "0"),
    END,
};

/* Kernels are compiled for particular numbers of taps, and for channels in groups of 128. */
static const char *const conv_rows[] = {
    "ne_a=[8,128,1,1]/[9,128,3,1]/[72,128,2,1] ne_b=[4,128,1,1]/[3,128,1,1]/[2,128,1,1]/[5,128,1,1]",
    "ne_a=[9,256,1,1]/[45,256,2,1] ne_b=[9,256,1,1]",
    "ne_a=[4,1536,1,1]/[4,1536,4,1] ne_b=[4,1536,1,1]",
    "ne_a=[4,33,1,1]/[40,33,2,1] ne_b=[4,33,1,1]",
    "type=f16/bf16",
    "ne_a=[8,128,2,1] layout=" ALL_LAYOUTS,
    "layout_b=offset/rows/transposed",
    "ne_a=[65540,1,1,1]/[4,1,65537,1] ne_b=[4,1,1,1]",
    "ne_a=ne_b=[4,65664,1,1]",
    NULL,
};

static struct ggml_tensor *build_conv(struct ggscope_recipe *recipe)
{
    enum ggscope_arrangement arrangement = number(recipe, "non_cont") ? GGSCOPE_ROWS : number(recipe, "layout");
    struct ggml_tensor *input =
        ggscope_make_arranged(recipe, number(recipe, "type"), fitted(recipe, "ne_a", 1, "ne_b", 1), arrangement);
    return ggscope_apply_pair(recipe, input,
                              ggscope_make_keyed(recipe, "type", fitted(recipe, "ne_b", 1, "ne_a", 1), "layout_b"));
}

/* head_dim=1 is Mamba-1, which has a decay for each element of the state. K counts the snapshots of the state. */
static const struct ggscope_key scan_keys[] = {
    KEY("type", TYPE, "f32"),   KEY("d_state", SIZE, "16"),    KEY("head_dim", SIZE, "1"),
    KEY("n_head", SIZE, "128"), KEY("n_group", SIZE, "1"),     KEY("n_seq_tokens", SIZE, "5"),
    KEY("n_seqs", SIZE, "2"),   KEY("xbc_overlap", FLAG, "0"), EXTRA("K", SIZE, "1"),
    LAYOUT("layout"),           IGNORED("weak_decay"),         END,
};

#define MAMBA_2 "needs=geglu_erf n_head=4 "

static const char *const scan_rows[] = {
    "d_state=16/8 n_head=128/33 n_seq_tokens=5/1/33 n_seqs=2/1",
    "type=f16",
    "layout=offset",
    MAMBA_2 "d_state=128/256/64 head_dim=64/16/24 n_group=1/2 n_seq_tokens=5/1",
    MAMBA_2 "d_state=128 head_dim=64/80 n_seq_tokens=33/130 n_seqs=1/3",
    MAMBA_2 "d_state=128 head_dim=64 layout=offset/planes",
    "needs=rope_set_offset n_head=4 d_state=128 head_dim=64 K=2/3",
    "d_state=2 n_head=65664 n_seq_tokens=1 n_seqs=1",
    "d_state=2 n_head=1 n_seq_tokens=1 n_seqs=65537",
    NULL,
};

/* Before Mamba-2 the op had no heads, groups or ids. */
static struct ggml_tensor *build_first_scan(struct ggscope_recipe *recipe)
{
    int type = number(recipe, "type");
    int size = number(recipe, "d_state");
    int channels = number(recipe, "n_head");
    int tokens = number(recipe, "n_seq_tokens");
    int sequences = number(recipe, "n_seqs");
    if (number(recipe, "head_dim") > 1 || number(recipe, "n_group") > 1 || number(recipe, "xbc_overlap"))
        return NULL;
    struct ggscope_ssm_scan scan = { 0 };
    scan.state = ggscope_make(recipe, type, SHAPE(size, channels, sequences, 1));
    scan.x = ggscope_make_keyed(recipe, "type", SHAPE(channels, tokens, sequences, 1), "layout");
    scan.dt = ggscope_make(recipe, type, SHAPE_OF(scan.x));
    scan.a = ggscope_make(recipe, type, SHAPE(size, channels, 1, 1));
    scan.b = ggscope_make(recipe, type, SHAPE(size, tokens, sequences, 1));
    scan.c = ggscope_make(recipe, type, SHAPE_OF(scan.b));
    return ggscope_ggml_ssm_scan(recipe->ggml, recipe->context, &scan, number(recipe, "K"));
}

static struct ggml_tensor *build_scan(struct ggscope_recipe *recipe)
{
    if (!ggscope_ggml_ssm_scan_has_ids(recipe->ggml))
        return build_first_scan(recipe);
    int type = number(recipe, "type");
    int size = number(recipe, "d_state");
    int heads = number(recipe, "n_head");
    int tokens = number(recipe, "n_seq_tokens");
    int sequences = number(recipe, "n_seqs");
    struct ggscope_shape inputs = SHAPE(number(recipe, "head_dim"), heads, tokens, sequences);
    struct ggscope_shape groups = SHAPE(size, number(recipe, "n_group"), tokens, sequences);
    REQUIRE(recipe, heads % groups.ne[1] == 0, "n_group must divide n_head");

    struct ggscope_ssm_scan scan;
    scan.state = ggscope_make(recipe, type, SHAPE(size, inputs.ne[0], heads, sequences));
    ggscope_check_shape(recipe, type, scaled(SHAPE_OF(scan.state), SHAPE(1, 1, 1, number(recipe, "K"))));
    scan.dt = ggscope_make(recipe, type, SHAPE(heads, tokens, sequences, 1));
    scan.a = ggscope_make(recipe, type, SHAPE(inputs.ne[0] > 1 ? 1 : size, heads, 1, 1));
    scan.ids = ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(sequences, 1, 1, 1));
    if (number(recipe, "xbc_overlap")) {
        REQUIRE(recipe, sequences > 1, "xbc_overlap needs 2 or more in n_seqs");
        struct ggml_tensor *shared = ggscope_make(recipe, type, SHAPE(size, heads, tokens, 2 * sequences));
        scan.b = ggscope_view(recipe, shared, groups, 0);
        scan.x = ggscope_view(recipe, shared, inputs, shared->nb[3]);
        scan.c = ggscope_view(recipe, shared, groups, 2 * shared->nb[3]);
    } else {
        scan.x = ggscope_make_keyed(recipe, "type", inputs, "layout");
        scan.b = ggscope_make_keyed(recipe, "type", groups, "layout");
        scan.c = ggscope_make_keyed(recipe, "type", groups, "layout");
    }
    return ggscope_ggml_ssm_scan(recipe->ggml, recipe->context, &scan, number(recipe, "K"));
}

#define HEAD_KEYS                                                                         \
    KEY("type", TYPE, "f32"), KEY("head_count", SIZE, "2"), KEY("head_size", SIZE, "64"), \
        KEY("n_seq_tokens", SIZE, "5"), KEY("n_seqs", SIZE, "1")

static const struct ggscope_key linear_keys[] = { HEAD_KEYS, LAYOUT("layout"), END };

/* The builders take only contiguous tensors. */
static const char *const linear_rows[] = {
    "head_count=2/5 head_size=64/128/32 n_seq_tokens=5/1/33 n_seqs=1/3",
    "type=f16",
    "layout=offset",
    "head_count=65537 head_size=2 n_seq_tokens=1",
    "head_count=1 head_size=2 n_seq_tokens=65537",
    NULL,
};

static struct ggml_tensor *make_tokens(struct ggscope_recipe *recipe)
{
    int64_t tokens = times(number(recipe, "n_seq_tokens"), number(recipe, "n_seqs"));
    return ggscope_make_keyed(recipe, "type",
                              SHAPE(number(recipe, "head_size"), number(recipe, "head_count"), tokens, 1), "layout");
}

static struct ggml_tensor *make_state(struct ggscope_recipe *recipe)
{
    int64_t size = number(recipe, "head_size");
    return ggscope_make(recipe, number(recipe, "type"),
                        SHAPE(times(size * size, number(recipe, "head_count")), number(recipe, "n_seqs"), 1, 1));
}

static struct ggml_tensor *build_wkv6(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *keys = make_tokens(recipe);
    struct ggml_tensor *bonus = ggscope_make(recipe, keys->type, SHAPE(keys->ne[0], keys->ne[1], 1, 1));
    return recipe->ggml->rwkv_wkv6(recipe->context, keys, make_tokens(recipe), make_tokens(recipe), bonus,
                                   make_tokens(recipe), make_state(recipe));
}

static struct ggml_tensor *build_wkv7(struct ggscope_recipe *recipe)
{
    return recipe->ggml->rwkv_wkv7(recipe->context, make_tokens(recipe), make_tokens(recipe), make_tokens(recipe),
                                   make_tokens(recipe), make_tokens(recipe), make_tokens(recipe), make_state(recipe));
}

static struct ggml_tensor *build_gated_linear(struct ggscope_recipe *recipe)
{
    return recipe->ggml->gated_linear_attn(recipe->context, make_tokens(recipe), make_tokens(recipe),
                                           make_tokens(recipe), make_tokens(recipe), make_state(recipe),
                                           1 / sqrtf((float)number(recipe, "head_size")));
}

/* V has v_repeat times the heads of Q and K, and `permuted` is about V alone. With kda=1 each element has its own gate.
 * n_pend tokens are replayed. */
static const struct ggscope_key delta_keys[] = {
    HEAD_KEYS,
    KEY("v_repeat", SIZE, "1"),
    KEY("permuted", FLAG, "0"),
    KEY("kda", FLAG, "0"),
    KEY("K", SIZE, "1"),
    EXTRA("padded_q", FLAG, "0"),
    EXTRA("padded_v", FLAG, "0"),
    EXTRA("permuted_q", FLAG, "0"),
    EXTRA("permuted_k", FLAG, "0"),
    EXTRA("n_pend", COUNT, "0"),
    EXTRA("keep", FLAG, "0"),
    IGNORED("correlated"),
    IGNORED("g_min"),
    END,
};

/* The builder takes only f32. */
static const char *const delta_rows[] = {
    "head_size=64/128/32/16 n_seq_tokens=5/1/65 n_seqs=1/2 kda=0/1",
    "head_size=8/48/256",
    "head_size=64/128 n_seq_tokens=5/1 v_repeat=2/3 permuted=0/1 kda=0/1",
    "n_seqs=2 padded_q=0/1 padded_v=0/1 permuted_k=0/1",
    "n_seqs=1/2 permuted=permuted_q=permuted_k=1",
    "needs=mul_mat_set_hint n_seqs=1/2 kda=0/1 K=2/4",
    "needs=gated_delta_net_ext n_seqs=2 kda=0/1 n_pend=4 keep=0/1",
    "head_count=1 head_size=2 n_seq_tokens=1 n_seqs=65537",
    "head_count=65537 head_size=2 n_seq_tokens=1",
    NULL,
};

static struct ggml_tensor *make_heads(struct ggscope_recipe *recipe, struct ggscope_shape shape, bool swapped,
                                      bool padded)
{
    struct ggscope_shape stored = shape;
    stored.ne[0] += padded;
    enum ggscope_arrangement arrangement = swapped ? GGSCOPE_SWAPPED : GGSCOPE_DENSE;
    return ggscope_corner(recipe, ggscope_make_arranged(recipe, number(recipe, "type"), stored, arrangement), shape);
}

static struct ggml_tensor *replay(struct ggscope_recipe *recipe, const struct ggscope_delta_net *net)
{
    NEED(recipe, gated_delta_net_ext);
    int pending = number(recipe, "n_pend");
    const int64_t *ne = net->v->ne;
    struct ggml_tensor *keys = ggscope_make_f32(recipe, SHAPE(ne[0], net->k->ne[1], pending, ne[3]));
    struct ggml_tensor *values = ggscope_make_f32(recipe, SHAPE(ne[0], ne[1], pending, ne[3]));
    struct ggml_tensor *gates = ggscope_make_f32(recipe, SHAPE(net->gate->ne[0], ne[1], 2 * pending, ne[3]));
    struct ggml_tensor *counts = ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(ne[3], 1, 1, 1));
    return recipe->ggml->gated_delta_net_ext(recipe->context, net->q, net->k, net->v, net->gate, net->beta, net->state,
                                             keys, values, gates, counts, number(recipe, "keep"));
}

static struct ggml_tensor *build_delta(struct ggscope_recipe *recipe)
{
    int snapshots = number(recipe, "K");
    struct ggscope_shape shape = SHAPE(number(recipe, "head_size"), number(recipe, "head_count"),
                                       number(recipe, "n_seq_tokens"), number(recipe, "n_seqs"));
    struct ggscope_delta_net net;
    net.q = make_heads(recipe, shape, number(recipe, "permuted_q"), number(recipe, "padded_q"));
    net.k = make_heads(recipe, shape, number(recipe, "permuted_k"), false);
    shape.ne[1] *= number(recipe, "v_repeat");
    net.v = make_heads(recipe, shape, number(recipe, "permuted"), number(recipe, "padded_v"));

    const int64_t *ne = shape.ne;
    net.gate = ggscope_make(recipe, net.q->type, SHAPE(number(recipe, "kda") ? ne[0] : 1, ne[1], ne[2], ne[3]));
    net.beta = ggscope_make(recipe, net.q->type, SHAPE(1, ne[1], ne[2], ne[3]));
    struct ggscope_shape state = SHAPE(ne[0], ne[0], ne[1], ne[3] * snapshots);
    ggscope_check_shape(recipe, net.q->type, state);
    ggscope_ggml_delta_net_state_shape(recipe->ggml, ne[0], ne[1], ne[3], snapshots, state.ne);
    net.state = ggscope_make(recipe, net.q->type, state);
    return number(recipe, "n_pend") ? replay(recipe, &net)
                                    : ggscope_ggml_gated_delta_net(recipe->ggml, recipe->context, &net, snapshots);
}

const struct ggscope_case_op ggscope_recurrent_family[] = {
    OP("SSM_CONV", ssm_conv, conv_keys, build_conv, conv_rows),
    OP("SSM_SCAN", ssm_scan, scan_keys, build_scan, scan_rows),
    OP("RWKV_WKV6", rwkv_wkv6, linear_keys, build_wkv6, linear_rows),
    OP("RWKV_WKV7", rwkv_wkv7, linear_keys, build_wkv7, linear_rows),
    OP("GATED_LINEAR_ATTN", gated_linear_attn, linear_keys, build_gated_linear, linear_rows),
    OP("GATED_DELTA_NET", gated_delta_net, delta_keys, build_delta, delta_rows),
    END,
};
