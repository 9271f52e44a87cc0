/* Fused runs on the way into the KV cache: a norm, a rotation, and storing the rows. Heads are [size, heads, tokens].
 */
#include "catalog/fused/parts.h"

#define YARN_KEYS EXTRA("yarn", FLAG, "0"), EXTRA("truncate", FLAG, "1")

struct rotation {
    int rotated; /* the elements of a head */
    int sections[4];
    int context_length;
    float base, scale, extension, attention, beta_fast, beta_slow;
};

static struct ggml_tensor *rotate(struct ggscope_recipe *recipe, struct ggml_tensor *heads, struct rotation how)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    int mode = number(recipe, "mode");
    ggscope_check_rotation(recipe, mode, how.rotated, heads->ne[0]);
    if (number(recipe, "yarn")) {
        /* A context that was stretched 256 times. */
        how.context_length = 4096;
        how.base = 1e6F;
        how.scale = 1.0F / 256;
        how.extension = how.attention = how.beta_slow = 1;
        how.beta_fast = 32;
    }
    struct ggml_tensor *positions =
        ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(heads->ne[2] * (mode & ROPE_MULTI ? 4 : 1), 1, 1, 1));
    REQUIRE(recipe, !(mode & ROPE_MULTI) || how.sections[0] > 0, "too few elements to be split into sections");
    struct ggml_tensor *result =
        mode & ROPE_MULTI
            ? ggml->rope_multi(recipe->context, heads, positions, NULL, how.rotated / (mode == ROPE_VISION ? 2 : 1),
                               how.sections, mode, how.context_length, how.base, how.scale, how.extension,
                               how.attention, how.beta_fast, how.beta_slow)
            : ggml->rope_ext(recipe->context, heads, positions, NULL, how.rotated, mode, how.context_length, how.base,
                             how.scale, how.extension, how.attention, how.beta_fast, how.beta_slow);
    if (!number(recipe, "truncate")) {
        NEED(recipe, rope_set_truncate);
        ggml->rope_set_truncate(result, false);
    }
    return result;
}

static struct rotation plain_rotation(int rotated, int mode)
{
    int section = rotated / (mode == ROPE_VISION ? 4 : 3);
    return (struct rotation){ .rotated = rotated,
                              .sections = { section, section, mode == ROPE_VISION ? 0 : section, 0 },
                              .base = 10000,
                              .scale = 1,
                              .attention = 1 };
}

/* Each token's heads become one row of a cache. */
static struct ggml_tensor *store(struct ggscope_recipe *recipe, struct ggml_tensor *heads, int type, int64_t cache_rows,
                                 int index_type)
{
    int64_t width = heads->ne[0] * heads->ne[1];
    int64_t tokens = heads->ne[2];
    NEED(recipe, set_rows);
    struct ggml_tensor *rows = ggscope_fused_view(recipe, heads, SHAPE(width, tokens, 1, 1), width, width * tokens, 0);
    struct ggml_tensor *cache = ggscope_make(recipe, type, SHAPE(width, cache_rows, 1, 1));
    return recipe->ggml->set_rows(recipe->context, cache, rows,
                                  ggscope_make(recipe, index_type, SHAPE(tokens, 1, 1, 1)));
}

/* `type` is the cache's, and `type_a` the heads'. The cache has ne_a[3] rows for each token. */
static const struct ggscope_key rope_set_rows_keys[] = {
    KEY("type", TYPE, "f16"),          KEY("type_idx", TYPE, "i64"),
    KEY("ne_a", SHAPE, "[128,4,3,2]"), KEY("mode", COUNT, "0"),
    EXTRA("n_dims", SIZE, NULL),       YARN_KEYS,
    EXTRA("type_a", TYPE, "f32"),      END,
};

static const char *const rope_set_rows_rows[] = {
    "type=f16/f32 ne_a=[128,4,3,2]/[128,8,1,3]/[64,2,33,1] mode=0/2",
    "ne_a=[128,4,3,2]/[128,8,1,3] mode=8/24",
    "needs=cumsum mode=40 type_idx=i64/i32",
    "needs=cumsum type_idx=i32 mode=0/2",
    "ne_a=[256,4,8,2] mode=0/2 n_dims=64",
    "mode=0/2 yarn=1",
    "mode=0/2 overwrite=src0",
    NULL,
};

static struct ggml_tensor *build_rope_set_rows(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne_a");
    const int64_t *ne = shape.ne;
    int mode = number(recipe, "mode");
    struct ggml_tensor *heads = ggscope_make(recipe, number(recipe, "type_a"), SHAPE(ne[0], ne[1], ne[2], 1));
    struct rotation how = plain_rotation(given(recipe, "n_dims") ? number(recipe, "n_dims") : (int)ne[0], mode);
    if (mode & ROPE_MULTI) {
        /* Upstream gives these modes some scaling. */
        how.scale = how.attention = 1.4245F;
        how.extension = 0.7465F;
        how.beta_fast = how.beta_slow = 1;
    }
    return store(recipe, rotate(recipe, heads, how), number(recipe, "type"), ne[2] * ne[3], number(recipe, "type_idx"));
}

/* `mul`, `rope` and `set_rows` each keep a step. With `broadcast` the weight is one row, and `multi_add` puts two ADDs
 * in front. `n_rot` rotates a part of each head. */
static const struct ggscope_key norm_rope_keys[] = {
    KEY("ne", SHAPE, "[128,4,3,1]"),
    KEY("eps", REAL, "0.000001"),
    KEY("multi_add", FLAG, "0"),
    EXTRA("mul", FLAG, "1"),
    EXTRA("rope", FLAG, "1"),
    KEY("set_rows", FLAG, "0"),
    EXTRA("broadcast", FLAG, "0"),
    KEY("mode", COUNT, "0"),
    KEY("set_rows_type", TYPE, "f16"),
    YARN_KEYS,
    EXTRA("n_rot", SIZE, NULL),
    EXTRA("type", TYPE, "f32"),
    END,
};

static const char *const norm_rope_rows[] = {
    "ne=[128,4,3,1]/[768,1,1,1] broadcast=1/0 mode=0/2",
    "needs=set_rows ne=[128,4,3,1]/[128,8,1,1]/[2048,2,2,1] set_rows=1 broadcast=1 mode=0/2",
    "needs=set_rows multi_add=1 set_rows=0/1",
    "needs=set_rows mul=0/1 rope=0 set_rows=1 set_rows_type=f16/f32",
    "needs=cumsum set_rows=0/1 broadcast=1 mode=8/40",
    "broadcast=1 mode=0/2 n_rot=64",
    "broadcast=1 mode=2 yarn=1",
    "broadcast=1 mode=0/2 overwrite=src0",
    NULL,
};

static struct rotation norm_rotation(struct ggscope_recipe *recipe)
{
    bool is_partial = given(recipe, "n_rot");
    int mode = number(recipe, "mode");
    struct rotation how = plain_rotation(is_partial ? number(recipe, "n_rot") : (int)list(recipe, "ne").ne[0], mode);
    if (mode & ROPE_MULTI) {
        how.beta_fast = 32;
        how.beta_slow = 1;
    }
    if (is_partial && mode != ROPE_VISION) {
        /* The sections share out the rotated pairs exactly. */
        how.sections[1] = how.sections[2] = how.rotated / 6;
        how.sections[0] = how.rotated / 2 - 2 * how.sections[1];
    }
    return how;
}

static struct ggml_tensor *build_norm_rope(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    const int64_t *ne = shape.ne;
    struct ggscope_shape batch = SHAPE(ne[0], ne[1], ne[2], 1);
    struct ggml_tensor *x = ggscope_make(recipe, number(recipe, "type"), shape);
    struct ggml_tensor *weight = NULL;
    if (number(recipe, "multi_add")) {
        weight = ggscope_make_f32(recipe, batch);
        x = add(recipe, add(recipe, x, weight), ggscope_make_f32(recipe, batch));
    }
    x = rms_norm(recipe, x, real(recipe, "eps"));
    if (number(recipe, "mul") && number(recipe, "broadcast"))
        x = mul(recipe, x, ggscope_make_f32(recipe, SHAPE(ne[0], 1, 1, 1)));
    else if (number(recipe, "mul"))
        x = mul(recipe, x, weight ? weight : ggscope_make_f32(recipe, batch));
    if (number(recipe, "rope"))
        x = rotate(recipe, x, norm_rotation(recipe));
    /* The cache has had spare rows since its type became a key. */
    int64_t cache_rows = ne[2] * (given(recipe, "set_rows_type") ? 2 : ne[3]);
    return number(recipe, "set_rows") ? store(recipe, x, number(recipe, "set_rows_type"), cache_rows, GGSCOPE_TYPE_I64)
                                      : x;
}

const struct ggscope_case_op ggscope_fused_position_family[] = {
    FUSED("ROPE_SET_ROWS", set_rows, rope_set_rows_keys, build_rope_set_rows, rope_set_rows_rows),
    FUSED("RMS_NORM_MUL_ROPE", rope_ext, norm_rope_keys, build_norm_rope, norm_rope_rows),
    END,
};
