/* Scoring and choosing the keys that sparse attention looks at: `nb` queries in each of `ns` sequences. */
#include "catalog/family.h"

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
static const struct ggscope_key mask_keys[] = {
    KEY("type", TYPE, "f32"), KEY("n_kv", SIZE, "64"),
    KEY("n_blk", COUNT, "0"), KEY("n_pick", SIZE, "=n_kv"),
    KEY("n_top", SIZE, "8"),  KEY("n_extra", COUNT, "0"),
    KEY("score", FLAG, "0"),  KEY("nb", SIZE, "3"),
    KEY("nh", SIZE, "1"),     KEY("ns", SIZE, "1"),
    KEY("real", FLAG, "0"),   KEY("bcast", FLAG, "0"),
    LAYOUT("layout"),         END,
};

static const char *const mask_rows[] = {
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

static struct ggml_tensor *build_mask(struct ggscope_recipe *recipe)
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

const struct ggscope_case_op ggscope_sparse_attention_family[] = {
    OP("LIGHTNING_INDEXER", lightning_indexer, indexer_keys, build_indexer, indexer_rows),
    OP("TOP_K_MASK", top_k_mask, mask_keys, build_mask, mask_rows),
    END,
};
