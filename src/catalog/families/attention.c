/* Flash attention: `nb` queries over `kv` keys, with `nh` K and V heads that nr23[0] query heads share each, in
 * nr23[1] sequences. */
#include <math.h>

#include "catalog/family.h"
#include "ggml/variants.h"

static const struct ggscope_key attention_keys[] = {
    KEY("hsk", SIZE, "=hs"),
    KEY("hsv", SIZE, "=hsk"),
    KEY("nh", SIZE, "2"),
    KEY("nr23", PAIR, "[1,1]"),
    KEY("kv", SIZE, "256"),
    KEY("nb", SIZE, "3"),
    KEY("mask", FLAG, "1"),
    KEY("sinks", FLAG, "0"),
    KEY("max_bias", REAL, "0"),
    KEY("logit_softcap", REAL, "0"),
    KEY_OF("prec", CHOICE, "f32", PRECISIONS),
    KEY("type_K", TYPE, "=type_KV"),
    KEY("type_V", TYPE, "=type_KV"),
    KEY("permute", AXES, "[0,1,2,3]"),
    EXTRA("kv_view", FLAG, "1"),
    EXTRA("v_is_view_of_k", FLAG, NULL),
    EXTRA("n_kv_max", COUNT, "0"),
    EXTRA("q_head_padding", COUNT, "0"),
    EXTRA("mask_heads", SIZE, "1"),
    EXTRA("mask_ne23", PAIR, NULL),
    EXTRA("type_Q", TYPE, "f32"),
    EXTRA("kv_rows", FLAG, "0"), /* each sequence lists its rows of a shared K and V, which have n_cells */
    EXTRA("n_cells", SIZE, NULL),
    EXTRA("n_bins", COUNT, "0"), /* a bias from a table of this size, by index */
    /* Other testers' short forms. */
    SHORTHAND("hs", SIZE, "128"),
    SHORTHAND("type_KV", TYPE, "f16"),
    EXTRA("gqa", SIZE, NULL),
    EXTRA("n_stream", SIZE, "=n_slices"),
    EXTRA("n_slices", SIZE, NULL),
    IGNORED("q_range"),
    VALUES_KEY,
    END,
};

#define HEAD_SIZES "64/128/32/40/48/72/80/96/112/192/256/512"
#define SINKS "needs=flash_attn_ext_add_sinks sinks=1 "
#define KV "type_K=type_V="

static const char *const attention_rows[] = {
    /* One query, a few and many take different kernels, as does a cache that is not a multiple of 256 long. */
    "hsk=" HEAD_SIZES " nr23=[1,1]/[4,1] kv=256/113 nb=3/1/35 prec=f32/def",
    "hsk=" HEAD_SIZES " " KV "f32/bf16 nr23=[1,1]/[4,1] nb=1/35",
    "hsk=" HEAD_SIZES " nb=1/35 mask=0",
    "hsk=" HEAD_SIZES " nr23=[4,1] nb=1/35 logit_softcap=10",
    "hsk=" HEAD_SIZES " nr23=[4,1] nb=1/35 max_bias=8",
    "hsk=" HEAD_SIZES " nr23=[4,1] nb=1/35 permute=[0,2,1,3]",
    SINKS "hsk=" HEAD_SIZES " nr23=[4,1] nb=1/35",
    "hsk=8/16/20/36/88/160 nb=1/35",
    /* The cache's types, alike and in pairs. */
    "hsk=64/128/256/32/96 " KV CACHE_TYPES " nr23=[1,1]/[4,1] kv=256/113 nb=1/3/35",
    "hsk=64/128 type_K=" CACHE_TYPES " type_V=" CACHE_TYPES " nb=1/35",
    "hsk=256 " KV "*weight nh=1 kv=64/256 nb=1/9",
    "hsk=128 " KV CACHE_TYPES " nr23=[4,1] nb=1/35 permute=[0,2,1,3] kv_view=1/0",
    "hsk=128 " KV CACHE_TYPES " nb=1/35 mask=0 logit_softcap=0/10 prec=f32/def",
    SINKS "hsk=64/128 " KV CACHE_TYPES " nr23=[4,1] nb=1/35 max_bias=0/8",
    /* Models whose K and V heads differ. Some backends take them only at their own ratio of query heads. */
    "hsk=192 hsv=128 nh=1 " KV "f16/bf16/q8_0/q4_0 nr23=[1,1]/[8,1]/[16,1] kv=256/113 nb=1/9",
    "hsk=320 hsv=256 nh=1 " KV "f16/bf16/q8_0 nr23=[1,1]/[32,1] kv=256/113 nb=1/9",
    "hsk=576 hsv=512 nh=1 " KV "f16/bf16/q8_0 nr23=[1,1]/[4,1]/[16,1]/[20,1] kv=256/113 nb=1/9",
    "hsk=576 hsv=512 nh=1 nr23=[16,1] nb=1/9 mask=1/0 v_is_view_of_k=0",
    "hsk=64/96/128 hsv=64/128 nb=1/35",
    /* Ratios of query heads, long caches that are split, and the sizes of tiles. */
    "hsk=64/128/256 nh=1 " KV "f16/q8_0 nr23=[2,1]/[3,1]/[6,1]/[8,1]/[12,1]/[16,1] nb=1/2/9",
    "hsk=64/128 nh=1 " KV "f16/q8_0 nr23=[1,1]/[8,1] kv=1/31/512/1000/4096 nb=1/9",
    "hsk=64/128 nh=1/3 nb=2/4/8/16/32/64/75/129",
    BATCHED_MASKS "hsk=64/128 " KV "f16/q8_0 nr23=[1,3]/[4,2] nb=1/9 permute=[0,1,2,3]/[0,2,1,3]",
    BATCHED_MASKS "hsk=64/128 nr23=[2,2] nb=1/9 mask_ne23=[1,1]/[2,2]/[4,1]",
    "hsk=64/128 nb=1/9 q_head_padding=1/4",
    "hsk=64/128 nb=1/9 type_Q=f16",
    "needs=prec_set_acc hsk=64/128 " KV "f16/bf16/q8_0 nb=1/35 prec=bf16/f16",
    "needs=flash_attn_ext_set_n_kv_max hsk=128/512 nr23=[8,1] nb=1/9 n_kv_max=256",
    "needs=flash_attn_ext_rows hsk=64/128 " KV "f16/q8_0 nr23=[4,1]/[1,2] nb=1/9 kv_rows=1",
    "needs=flash_attn_ext_add_indexed_bias hsk=64/128 " KV "f16/q8_0 nr23=[4,1]/[1,2] nb=1/9 n_bins=17",
    "hsk=32 nh=1 kv=65792 nb=1",
    "hsk=8 nh=1 kv=2 nb=65537",
    "hsk=8 nh=1 nr23=[65537,1] kv=2 nb=1",
    "hsk=64/128 nh=1 " KV "f16/q8_0 nr23=[1,1]/[4,1] kv=16384 nb=1/9 prec=f32/def",
    "hsk=64/128 nb=1/35 values=outliers/large",
    NULL,
};

/* As llama.cpp's cache is, `in_cache` makes the tensor a view of one with room for twice as much. */
static struct ggml_tensor *make_heads(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape,
                                      bool in_cache, int padding)
{
    /* The cases with `n_slices` have a cache of their own shape, in which a cell's heads lie together. */
    if (in_cache && given(recipe, "n_slices"))
        return ggscope_make_arranged(recipe, type, shape, GGSCOPE_SWAPPED);
    struct ggscope_shape axes = list(recipe, "permute");
    struct ggscope_shape stored = shape;
    stored.ne[0] += padding;
    if (in_cache) {
        int doubled = axes.ne[0] == axes.ne[1] ? 1 : (int)axes.ne[1];
        stored.ne[doubled] = times(stored.ne[doubled], 2);
    }
    return ggscope_corner(recipe, ggscope_make_permuted(recipe, type, stored, axes), shape);
}

/* Upstream rounds a head up to whole blocks. */
static int64_t head_size(struct ggscope_recipe *recipe, const char *size_key, int type)
{
    int64_t block = recipe->ggml->blck_size(type);
    return (number(recipe, size_key) + block - 1) / block * block;
}

static struct ggml_tensor *make_values(struct ggscope_recipe *recipe, struct ggml_tensor *keys)
{
    int type = number(recipe, "type_V");
    struct ggscope_shape shape = SHAPE(head_size(recipe, "hsv", type), keys->ne[1], keys->ne[2], keys->ne[3]);
    /* In DeepSeek's attention V is the start of each row of K, which older testers assume from the sizes. */
    bool is_latent = type == keys->type && keys->ne[0] == 576 && shape.ne[0] == 512;
    if (given(recipe, "v_is_view_of_k") ? !number(recipe, "v_is_view_of_k") : !is_latent)
        return make_heads(recipe, type, shape, number(recipe, "kv_view"), 0);
    REQUIRE(recipe, type == keys->type, "v_is_view_of_k needs equal types");
    return ggscope_view(recipe, keys, shape, 0);
}

static struct ggml_tensor *make_mask(struct ggscope_recipe *recipe, const struct ggml_tensor *queries)
{
    if (!number(recipe, "mask"))
        return NULL;
    struct ggscope_shape batches =
        given(recipe, "mask_ne23") ? list(recipe, "mask_ne23") : SHAPE(number(recipe, "mask_heads"), queries->ne[3]);
    int64_t rows = ggscope_ggml_mask_rows(recipe->ggml, queries->ne[1]);
    return ggscope_make(recipe, GGSCOPE_TYPE_F16, SHAPE(number(recipe, "kv"), rows, batches.ne[0], batches.ne[1]));
}

static struct ggml_tensor *attend(struct ggscope_recipe *recipe, struct ggml_tensor *queries)
{
    bool by_rows = number(recipe, "kv_rows") || given(recipe, "n_cells");
    int64_t sequences = queries->ne[3];
    int64_t cells = number(recipe, "kv");
    if (by_rows)
        cells = given(recipe, "n_cells") ? number(recipe, "n_cells") : 2 * cells;
    struct ggml_tensor *keys = make_heads(recipe, number(recipe, "type_K"),
                                          SHAPE(queries->ne[0], cells, number(recipe, "nh"), by_rows ? 1 : sequences),
                                          number(recipe, "kv_view"), 0);
    struct ggml_tensor *values = make_values(recipe, keys);
    struct ggml_tensor *mask = make_mask(recipe, queries);
    float scale = 1 / sqrtf((float)number(recipe, "hsk"));
    float max_bias = real(recipe, "max_bias");
    float softcap = real(recipe, "logit_softcap");
    if (!by_rows)
        return recipe->ggml->flash_attn_ext(recipe->context, queries, keys, values, mask, scale, max_bias, softcap);

    NEED(recipe, flash_attn_ext_rows);
    REQUIRE(recipe, mask, "kv_rows needs a mask");
    struct ggml_tensor *rows = ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(number(recipe, "kv"), sequences, 1, 1));
    return recipe->ggml->flash_attn_ext_rows(recipe->context, queries, keys, values, mask, rows, scale, max_bias,
                                             softcap);
}

static void add_options(struct ggscope_recipe *recipe, struct ggml_tensor *node, const struct ggml_tensor *queries)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    if (number(recipe, "sinks")) {
        NEED(recipe, flash_attn_ext_add_sinks);
        ggml->flash_attn_ext_add_sinks(node, ggscope_make_f32(recipe, SHAPE(queries->ne[2], 1, 1, 1)));
    }
    if (number(recipe, "n_kv_max")) {
        NEED(recipe, flash_attn_ext_set_n_kv_max);
        ggml->flash_attn_ext_set_n_kv_max(node, number(recipe, "n_kv_max"));
    }
    if (number(recipe, "n_bins")) {
        NEED(recipe, flash_attn_ext_add_indexed_bias);
        REQUIRE(recipe, number(recipe, "mask"), "n_bins needs a mask");
        int64_t count = queries->ne[1] * queries->ne[3];
        struct ggml_tensor *table = ggscope_make_f32(recipe, SHAPE(number(recipe, "n_bins"), queries->ne[2], count, 1));
        ggml->flash_attn_ext_add_indexed_bias(
            node, table, ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(number(recipe, "kv"), count, 1, 1)));
    }
}

static struct ggml_tensor *build_attention(struct ggscope_recipe *recipe)
{
    struct ggscope_shape repeats = list(recipe, "nr23");
    int64_t ratio = given(recipe, "gqa") ? number(recipe, "gqa") : repeats.ne[0];
    int64_t sequences = number(recipe, "n_stream") ? number(recipe, "n_stream") : repeats.ne[1];
    struct ggscope_shape shape = SHAPE(head_size(recipe, "hsk", number(recipe, "type_K")), number(recipe, "nb"),
                                       ratio * number(recipe, "nh"), sequences);
    struct ggml_tensor *queries =
        make_heads(recipe, number(recipe, "type_Q"), shape, false, number(recipe, "q_head_padding"));
    struct ggml_tensor *node = attend(recipe, queries);
    add_options(recipe, node, queries);
    return ggscope_ggml_set_precision(recipe->ggml, node, number(recipe, "prec")) ? node : NULL;
}

/* Scoring and choosing the keys that sparse attention looks at: `nb` queries in each of `ns` sequences. */

static const struct ggscope_key indexer_keys[] = {
    KEY("hsk", SIZE, "128"),    KEY("nh", SIZE, "64"),
    KEY("kv", SIZE, "64"),      KEY("nb", SIZE, "3"),
    KEY("ns", SIZE, "1"),       KEY("nm", SIZE, "1"),
    KEY("type_K", TYPE, "f16"), LAYOUT("layout"),
    LAYOUT("layout_K"),         END,
};

/* Backends have kernels for the head sizes and counts of particular models. */
static const char *const indexer_rows[] = {
    "type_K=" CACHE_TYPES " nh=64/32 kv=64/65 nb=3/1/17",
    "type_K=*weight hsk=256 nh=4",
    "hsk=64/128/256 nh=1/16",
    "type_K=f16/q8_0 ns=4 nm=1/4",
    "layout=" ALL_LAYOUTS,
    "layout_K=offset/rows/planes",
    "hsk=8 nh=1 kv=65537 nb=1",
    "hsk=8 nh=1 kv=2 nb=65537",
    NULL,
};

static struct ggml_tensor *build_indexer(struct ggscope_recipe *recipe)
{
    int size = number(recipe, "hsk");
    int heads = number(recipe, "nh");
    int cells = number(recipe, "kv");
    int count = number(recipe, "nb");
    int sequences = number(recipe, "ns");
    struct ggml_tensor *queries =
        ggscope_make_arranged(recipe, GGSCOPE_TYPE_F32, SHAPE(size, heads, count, sequences), number(recipe, "layout"));
    struct ggml_tensor *keys = ggscope_make_keyed(recipe, "type_K", SHAPE(size, 1, cells, sequences), "layout_K");
    struct ggml_tensor *weights = ggscope_make_f32(recipe, SHAPE(heads, count, 1, sequences));
    struct ggml_tensor *mask = ggscope_make(recipe, GGSCOPE_TYPE_F16, SHAPE(cells, count, 1, number(recipe, "nm")));
    return recipe->ggml->lightning_indexer(recipe->context, queries, keys, weights, mask);
}

/* Each query picks n_top of n_pick, which are blocks of n_blk cells, or single cells if that is 0. */
static const struct ggscope_key top_k_mask_keys[] = {
    KEY("type", TYPE, "f32"), KEY("n_kv", SIZE, "64"),
    KEY("n_blk", COUNT, "0"), KEY("n_pick", SIZE, "=n_kv"),
    KEY("n_top", SIZE, "8"),  KEY("n_extra", COUNT, "0"),
    KEY("score", FLAG, "0"),  KEY("nb", SIZE, "3"),
    KEY("nh", SIZE, "1"),     KEY("ns", SIZE, "1"),
    KEY("real", FLAG, "0"),   KEY("bcast", FLAG, "0"),
    LAYOUT("layout"),         END,
};

static const char *const top_k_mask_rows[] = {
    "type=f32/f16 n_kv=64/1001 n_extra=0/3 score=0/1",
    "type=f32/f16 n_blk=4 n_pick=16 n_extra=0/3 score=0/1",
    "type=f32/f16 nh=1/4 ns=2 bcast=0/1",
    "layout=offset/rows",
    "n_kv=65537 nb=1",
    "n_kv=2 n_top=1 nb=65537",
    NULL,
};

static struct ggml_tensor *make_optional(struct ggscope_recipe *recipe, int type, int length,
                                         struct ggscope_shape shape)
{
    shape.ne[0] = length;
    return length ? ggscope_make(recipe, type, shape) : NULL;
}

static struct ggml_tensor *build_top_k_mask(struct ggscope_recipe *recipe)
{
    int cells = number(recipe, "n_kv");
    int choices = number(recipe, "n_pick");
    struct ggscope_shape rows =
        SHAPE(number(recipe, "n_top"), number(recipe, "nb"), number(recipe, "nh"), number(recipe, "ns"));
    struct ggscope_shape shape =
        number(recipe, "bcast") ? SHAPE(cells, 1, 1, 1) : SHAPE(cells, rows.ne[1], 1, rows.ne[3]);
    struct ggml_tensor *mask = ggscope_make_keyed(recipe, "type", shape, "layout");
    struct ggml_tensor *picks = ggscope_make(recipe, GGSCOPE_TYPE_I32, rows);
    struct ggml_tensor *scores = make_optional(recipe, GGSCOPE_TYPE_F32, number(recipe, "score") ? choices : 0, rows);
    struct ggml_tensor *blocks =
        make_optional(recipe, GGSCOPE_TYPE_I32, number(recipe, "n_blk"), SHAPE(0, choices, 1, 1));
    struct ggml_tensor *extra = make_optional(recipe, GGSCOPE_TYPE_I32, number(recipe, "n_extra"), rows);
    return recipe->ggml->top_k_mask(recipe->context, mask, picks, scores, blocks, extra);
}

const struct ggscope_case_op ggscope_attention_family[] = {
    OP("FLASH_ATTN_EXT", flash_attn_ext, attention_keys, build_attention, attention_rows),
    OP("LIGHTNING_INDEXER", lightning_indexer, indexer_keys, build_indexer, indexer_rows),
    OP("TOP_K_MASK", top_k_mask, top_k_mask_keys, build_top_k_mask, top_k_mask_rows),
    END,
};
