/* Pooling and interpolating images. */
#include "catalog/family.h"
#include "ggml/variants.h"

#define POOL_KEYS KEY_OF("pool_type", CHOICE, "avg", "max=0/avg=1"), KEY("type_input", TYPE, "f32")
#define BOTH "pool_type=avg/max "

static const struct ggscope_key pool_1d_keys[] = {
    POOL_KEYS,
    KEY("ne_input", SHAPE, "[12,3,2,1]"),
    KEY("k0", SIZE, "2"),
    KEY("s0", SIZE, "2"),
    KEY("p0", COUNT, "0"),
    INPUT_KEYS,
    END,
};

static const char *const pool_1d_rows[] = {
    BOTH "type_input=f32/f16 ne_input=[12,3,2,1]/[1026,2,1,3] k0=s0=2/1/3",
    BOTH "ne_input=[12,3,2,1]/[33,1,1,1] k0=3/5 s0=1/2 p0=0/1",
    "type_input=bf16",
    BOTH "layout=" ALL_LAYOUTS,
    "ne_input=[131074,1,1,1]/[2,65537,1,1]/[2,1,65537,1]/[2,1,1,65537]",
    NULL,
};

static struct ggml_tensor *build_pool_1d(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = ggscope_make_input(recipe, ONES);
    return recipe->ggml->pool_1d(recipe->context, input, number(recipe, "pool_type"), number(recipe, "k0"),
                                 number(recipe, "s0"), number(recipe, "p0"));
}

static const struct ggscope_key pool_2d_keys[] = {
    POOL_KEYS,
    KEY("ne_input", SHAPE, "[10,10,3,1]"),
    KEY("k0", SIZE, "2"),
    KEY("k1", SIZE, "2"),
    KEY("s0", SIZE, "2"),
    KEY("s1", SIZE, "2"),
    KEY("p0", COUNT, "0"),
    KEY("p1", COUNT, "0"),
    INPUT_KEYS,
    END,
};

/* No window lies wholly in the padding. */
static const char *const pool_2d_rows[] = {
    BOTH "type_input=f32/f16 ne_input=[10,10,3,1]/[33,7,2,2] k0=k1=2/3 s0=s1=2/1 p0=p1=0/1",
    BOTH "k0=1/3 k1=5 s0=1/3 s1=2 p1=0/2",
    BOTH "k0=k1=s0=s1=10/1",
    "type_input=bf16",
    BOTH "ne_input=[10,8,3,2] layout=" ALL_LAYOUTS,
    "ne_input=[131074,1,1,1]/[2,65537,1,1]/[2,1,65537,1]/[2,1,1,65537] k1=s1=1",
    NULL,
};

static struct ggml_tensor *pool(struct ggscope_recipe *recipe, struct ggml_tensor *image)
{
    return recipe->ggml->pool_2d(recipe->context, image, number(recipe, "pool_type"), number(recipe, "k0"),
                                 number(recipe, "k1"), number(recipe, "s0"), number(recipe, "s1"),
                                 (float)number(recipe, "p0"), (float)number(recipe, "p1"));
}

static struct ggml_tensor *build_pool_2d(struct ggscope_recipe *recipe)
{
    return pool(recipe, ggscope_make_input(recipe, ONES));
}

/* The keys describe the POOL_2D whose gradient this is. */
static struct ggml_tensor *build_pool_2d_back(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *image = ggscope_make_input(recipe, ONES);
    const struct ggml_tensor *pooled = pool(recipe, image);
    return recipe->ggml->pool_2d_back(recipe->context, ggscope_make_f32(recipe, SHAPE_OF(pooled)), image,
                                      number(recipe, "pool_type"), number(recipe, "k0"), number(recipe, "k1"),
                                      number(recipe, "s0"), number(recipe, "s1"), (float)number(recipe, "p0"),
                                      (float)number(recipe, "p1"));
}

#define MODES                                                                                                        \
    "nearest=0/bilinear=1/bicubic=2/nearest|align_corners=256/bilinear|align_corners=257/bicubic|align_corners=258/" \
    "bilinear|antialias=513"

/* Upstream has two forms: scale_factor with transpose, or ne_tgt. */
static const struct ggscope_key upscale_keys[] = {
    KEY("type", TYPE, "f32"),
    KEY("ne", SHAPE, "[8,6,3,2]"),
    KEY("scale_factor", SIZE, NULL),
    KEY("ne_tgt", SHAPE, NULL),
    KEY_OF("mode", CHOICE, "nearest", MODES),
    KEY("transpose", FLAG, NULL),
    EXTRA_OF("flags", CHOICE, "none", "none=0/align_corners=256/antialias=512"),
    INPUT_KEYS,
    END,
};

#define TARGETS "ne_tgt=[13,11,3,2]/[5,3,3,2]/[1,1,3,2]/[17,4,3,2]"
#define LATER_MODES "needs=cumsum mode=bicubic/bicubic|align_corners/bilinear|antialias "

/* Newer builders take only f32. */
static const char *const upscale_rows[] = {
    "mode=nearest/bilinear scale_factor=2/3 transpose=0/1",
    "needs=interpolate mode=nearest/bilinear/bilinear|align_corners " TARGETS,
    "needs=interpolate mode=nearest ne_tgt=[13,11,7,5]/[5,3,2,1]",
    "needs=interpolate mode=bilinear/bilinear|align_corners ne=[1,4,3,2] ne_tgt=[3,9,3,2]",
    LATER_MODES "scale_factor=2 transpose=0/1",
    LATER_MODES TARGETS,
    "mode=nearest/bilinear scale_factor=2 transpose=0 layout=" ROW_LAYOUTS,
    "ne=[32769,1,1,1]/[1,32769,1,1]/[1,1,65537,1]/[1,1,1,65537] scale_factor=2 transpose=0",
    NULL,
};

static struct ggml_tensor *build_upscale(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *image = ggscope_make_input(recipe, ONES);
    if (number(recipe, "transpose"))
        image = ggscope_permute(recipe, image, SHAPE(1, 0, 2, 3));
    REQUIRE(recipe, !given(recipe, "ne_tgt") || !given(recipe, "scale_factor"), "give either scale_factor or ne_tgt");
    int factor = given(recipe, "scale_factor") ? number(recipe, "scale_factor") : 2;
    struct ggscope_shape target =
        given(recipe, "ne_tgt") ? list(recipe, "ne_tgt") : scaled(SHAPE_OF(image), SHAPE(factor, factor, 1, 1));
    ggscope_check_shape(recipe, image->type, target);

    int mode = number(recipe, "mode") | number(recipe, "flags");
    return ggscope_ggml_interpolate(recipe->ggml, recipe->context, image, target.ne, (uint32_t)mode);
}

const struct ggscope_case_op ggscope_resample_family[] = {
    OP("POOL_1D", pool_1d, pool_1d_keys, build_pool_1d, pool_1d_rows),
    OP("POOL_2D", pool_2d, pool_2d_keys, build_pool_2d, pool_2d_rows),
    OP("POOL_2D_BACK", pool_2d_back, pool_2d_keys, build_pool_2d_back, pool_2d_rows),
    OP("UPSCALE", upscale, upscale_keys, build_upscale, upscale_rows),
    END,
};
