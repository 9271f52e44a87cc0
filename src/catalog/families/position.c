/* Encoding positions: rotations, time steps and ranges. */
#include <math.h>

#include "catalog/family.h"

/* fs, ef and af are the frequency scale and YaRN's extension and attention factors; ff adds frequency factors. */
static const struct ggscope_key rope_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne_a", SHAPE, "[128,4,3,1]"),
    KEY("n_dims", SIZE, NULL),
    KEY("mode", COUNT, "0"),
    KEY("n_ctx", SIZE, "512"),
    KEY("fs", REAL, "1"),
    KEY("ef", REAL, "0"),
    KEY("af", REAL, "1"),
    KEY("ff", FLAG, "0"),
    KEY("v", COUNT, "0"),
    KEY("inplace", FLAG, "0"),
    EXTRA("n_offs", COUNT, "0"),
    EXTRA("n_ctx_orig", COUNT, "0"),
    EXTRA("freq_base", REAL, "10000"),
    EXTRA("beta_fast", REAL, "1"),
    EXTRA("truncate", FLAG, "1"),
    INPUT_KEYS,
    AFTER_KEYS,
    END,
};

#define YARN "fs=0.25 ef=0.75 af=1.25 n_ctx_orig=4096 beta_fast=32"
#define INTERLEAVED "needs=cumsum mode=40 "

/* clang-format off */
#define ROPE_ROWS \
    "type=f32/f16 n_dims=128 mode=0/2/8/24 ff=0/1 v=0/1/2", \
    "type=f32/f16 n_dims=128 mode=0/2/8/24 ff=0/1 " YARN, \
    "type=bf16 n_dims=128 mode=0/2", \
    OVERWRITING "type=f32/f16 ne_a=[128,8,33,1] n_dims=128/64 mode=0/2/8", \
    OVERWRITING "n_dims=128 mode=24", \
    "type=f32/f16 ne_a=[80,5,2,1] n_dims=20/32/80 mode=0/2/8 v=0/1", /* part of each head is rotated */ \
    "type=f32/f16 ne_a=[64,1,1,1]/[64,71,2,1]/[64,3,5,2] n_dims=64 mode=0/2/8/24", \
    "type=f32/f16 ne_a=[2,3,3,1] n_dims=2 mode=0/2", \
    "type=f32/f16 ne_a=[576,2,2,1] n_dims=64/576 mode=0/2 freq_base=1000000", \
    "type=f32/f16 ne_a=[64,4,3,2] n_dims=64 mode=0/2 layout=" ALL_LAYOUTS, \
    INTERLEAVED "type=f32/f16 n_dims=128/64 ff=0/1 v=0/1", \
    INTERLEAVED "type=f32/f16 n_dims=128 " YARN, \
    "needs=rope_set_offset type=f32/f16 n_dims=64 mode=0/2/8 n_offs=32/64", \
    "needs=rope_set_truncate n_dims=128 mode=0/2 truncate=0 " YARN, \
    "ne_a=[65538,1,1,1]/[2,65537,1,1]/[2,1,65537,1]/[2,1,1,65537] n_dims=2 mode=0/2"
/* clang-format on */

static const char *const rope_rows[] = {
    ROPE_ROWS,
    "type=f32/f16 n_dims=128/64 mode=0/2 v=0/1/2 inplace=1",
    "ne_a=[128,4,3,1]/[128,8,1,1] n_dims=128 mode=0/2 after=rms_norm_mul",
    "needs=rope_multi_inplace type=f32/f16 n_dims=128 mode=8/24 v=0/1 inplace=1",
    NULL,
};

static const char *const rope_back_rows[] = { ROPE_ROWS, NULL };

/* With v=1 the heads are a corner of a larger tensor, and with v=2 the second half of its rows. */
static struct ggml_tensor *make_heads(struct ggscope_recipe *recipe)
{
    int view = number(recipe, "v");
    REQUIRE(recipe, view <= 2, "v must be 0, 1 or 2");
    struct ggscope_shape shape = list(recipe, "ne_a");
    struct ggscope_shape growth = view == 1 ? SHAPE(2, 4, 3, 1) : view == 2 ? SHAPE(2, 1, 1, 1) : ONES;
    struct ggml_tensor *heads = ggscope_make_after(recipe, scaled(shape, growth), NULL);
    if (view)
        heads =
            ggscope_view(recipe, heads, shape,
                         view == 2 ? heads->nb[0] * (size_t)(shape.ne[0] / recipe->ggml->blck_size(heads->type)) : 0);
    return ggscope_permute(recipe, heads, list(recipe, "permute"));
}

static struct ggml_tensor *rotate(struct ggscope_recipe *recipe, struct ggml_tensor *heads, int rotated, int mode)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    bool back = recipe->op->function == FUNCTION(rope_ext_back);
    bool in_place = number(recipe, "inplace");
    int context_length = number(recipe, "n_ctx_orig");
    float base = real(recipe, "freq_base");
    float scale = real(recipe, "fs");
    float extension = real(recipe, "ef");
    float attention = real(recipe, "af");
    float beta_fast = real(recipe, "beta_fast");
    struct ggml_tensor *positions =
        ggscope_make(recipe, GGSCOPE_TYPE_I32, SHAPE(heads->ne[2] * (mode & ROPE_MULTI ? 4 : 1), 1, 1, 1));
    struct ggml_tensor *factors = number(recipe, "ff") ? ggscope_make_f32(recipe, SHAPE(rotated / 2, 1, 1, 1)) : NULL;

    if (!(mode & ROPE_MULTI))
        return (back       ? ggml->rope_ext_back
                : in_place ? ggml->rope_ext_inplace
                           : ggml->rope_ext)(recipe->context, heads, positions, factors, rotated, mode, context_length,
                                             base, scale, extension, attention, beta_fast, 1);

    bool vision = mode == ROPE_VISION;
    int section = rotated / (vision ? 4 : 3);
    int sections[4] = { section, section, vision ? 0 : section, 0 };
    REQUIRE(recipe, section > 0, "n_dims is too small to be split into sections");
    if (in_place && !back)
        NEED(recipe, rope_multi_inplace);
    return (back       ? ggml->rope_multi_back
            : in_place ? ggml->rope_multi_inplace
                       : ggml->rope_multi)(recipe->context, heads, positions, factors, vision ? rotated / 2 : rotated,
                                           sections, mode, context_length, base, scale, extension, attention, beta_fast,
                                           1);
}

void ggscope_check_rotation(struct ggscope_recipe *recipe, int mode, int rotated, int64_t room)
{
    REQUIRE(recipe,
            mode == 0 || mode == ROPE_NEOX || mode == ROPE_MULTI || mode == ROPE_VISION || mode == ROPE_INTERLEAVED,
            "mode must be 0, 2 (NeoX), 8 (sections), 24 (vision) or 40 (interleaved sections)");
    REQUIRE(recipe, rotated > 0 && rotated % 2 == 0 && rotated <= room,
            "n_dims must be even, and fit in a row after n_offs");

    REQUIRE(recipe, mode != ROPE_VISION || rotated == room, "with mode=24, n_dims must be the length of a row");
    /* Older builds take mode 40 for mode 8 without complaint. ggml_floor came two weeks before it. */
    if (mode == ROPE_INTERLEAVED && !recipe->ggml->floor)
        ggscope_refuse(recipe, GGSCOPE_ERR_MISSING, "this ggml has no interleaved sections");
}

static struct ggml_tensor *build_rope(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *heads = make_heads(recipe);
    int rotated = given(recipe, "n_dims") ? number(recipe, "n_dims") : (int)(heads->ne[0] - heads->ne[0] % 2);
    int offset = number(recipe, "n_offs");
    int mode = number(recipe, "mode");
    ggscope_check_rotation(recipe, mode, rotated, heads->ne[0] - offset);

    struct ggml_tensor *result = rotate(recipe, heads, rotated, mode);
    if (offset) {
        NEED(recipe, rope_set_offset);
        recipe->ggml->rope_set_offset(result, offset);
    }
    if (!number(recipe, "truncate")) {
        NEED(recipe, rope_set_truncate);
        recipe->ggml->rope_set_truncate(result, false);
    }
    return result;
}

static const struct ggscope_key timestep_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne_a", SHAPE, "[2,1,1,1]"),
    KEY("dim", SIZE, "320"),
    KEY("max_period", SIZE, "10000"),
    INPUT_KEYS,
    END,
};

static const char *const timestep_rows[] = {
    "ne_a=[2,1,1,1]/[1,1,1,1]/[33,1,1,1] dim=320/2/33/2050",
    "max_period=100",
    "type=f16/bf16",
    "layout=offset",
    "ne_a=[1,5,1,1] permute=[1,0,2,3] layout=rows", /* every other element */
    "ne_a=[65537,1,1,1] dim=2",
    "ne_a=[1,1,1,1] dim=131074",
    NULL,
};

static struct ggml_tensor *build_timestep(struct ggscope_recipe *recipe)
{
    return recipe->ggml->timestep_embedding(recipe->context, ggscope_make_input(recipe, ONES), number(recipe, "dim"),
                                            number(recipe, "max_period"));
}

static const struct ggscope_key arange_keys[] = {
    KEY("type", TYPE, "f32"), KEY("start", REAL, "0"), KEY("stop", REAL, "10"), KEY("step", REAL, "1"), END,
};

static const char *const arange_rows[] = {
    "start=0/-3.5 stop=10/1/1025 step=1/0.25/3",
    "stop=65537/1048577",
    NULL,
};

static struct ggml_tensor *build_arange(struct ggscope_recipe *recipe)
{
    float start = real(recipe, "start");
    float stop = real(recipe, "stop");
    float step = real(recipe, "step");
    REQUIRE(recipe, number(recipe, "type") == GGSCOPE_TYPE_F32, "ggml makes ranges of f32 only");
    REQUIRE(recipe, stop > start && step > 0 && isfinite(step), "stop must exceed start, and step must be positive");
    REQUIRE(recipe, (stop - start) / step <= (float)GGSCOPE_MAX_NUMBER, "the range has more than %d steps",
            GGSCOPE_MAX_NUMBER);
    return recipe->ggml->arange(recipe->context, start, stop, step);
}

const struct ggscope_case_op ggscope_position_family[] = {
    OP("ROPE", rope_ext, rope_keys, build_rope, rope_rows),
    OP("ROPE_BACK", rope_ext_back, rope_keys, build_rope, rope_back_rows),
    OP("TIMESTEP_EMBEDDING", timestep_embedding, timestep_keys, build_timestep, timestep_rows),
    OP("ARANGE", arange, arange_keys, build_arange, arange_rows),
    END,
};
