/* Losses, optimisers, and the gradients of activations and norms. All sources of one op have the shape `ne`. */
#include "catalog/family.h"

#define ADAMW_PARAMETERS 7
#define SGD_PARAMETERS 2

#define SHAPE_KEYS KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[64,5,4,3]")
#define LAYOUT_KEYS LAYOUT("layout"), LAYOUT("layout_b"), END

static const struct ggscope_key pair_keys[] = { SHAPE_KEYS, LAYOUT_KEYS };

/* Upstream prints an eps for SILU_BACK too, which has none. */
static const struct ggscope_key eps_keys[] = { SHAPE_KEYS, KEY("eps", REAL, "0.000001"), LAYOUT_KEYS };

/* clang-format off */
#define PAIR_ROWS \
    "type=" FLOATS, \
    "ne=[1,1,1,1]/[10,5,4,3]/[33,7,1,1]/[1025,3,1,1]/[30000,1,1,1]", \
    "layout=" ALL_LAYOUTS, \
    "layout_b=" ALL_LAYOUTS, \
    "ne=" LONG_SHAPES
/* clang-format on */

static const char *const pair_rows[] = { PAIR_ROWS, NULL };
#define IN_PLACE_ROWS PAIR_ROWS, OVERWRITING_EITHER "ne=[64,5,4,3]/[1025,3,1,1]"
static const char *const in_place_rows[] = { IN_PLACE_ROWS, NULL };
static const char *const rms_norm_back_rows[] = { IN_PLACE_ROWS, "ne=[64,5,4,3]/[1025,3,1,1] eps=0/0.1", NULL };

static struct ggml_tensor *make_source(struct ggscope_recipe *recipe, const char *layout_key)
{
    return ggscope_make_keyed(recipe, "type", list(recipe, "ne"), layout_key);
}

static struct ggml_tensor *build_pair(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *first = make_source(recipe, "layout");
    return ggscope_apply_pair(recipe, first, make_source(recipe, "layout_b"));
}

static struct ggml_tensor *build_rms_norm_back(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *gradient = make_source(recipe, "layout");
    return recipe->ggml->rms_norm_back(recipe->context, gradient, make_source(recipe, "layout_b"), real(recipe, "eps"));
}

static struct ggml_tensor *build_loss_back(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *gradient = ggscope_make_f32(recipe, ONES);
    struct ggml_tensor *logits = make_source(recipe, "layout");
    return recipe->ggml->cross_entropy_loss_back(recipe->context, gradient, logits, make_source(recipe, "layout_b"));
}

/* Only a tensor that no op made can be a parameter, so `layout` is its gradient's. */
static const struct ggscope_key step_keys[] = {
    SHAPE_KEYS,       LAYOUT("layout"), IGNORED("alpha"), IGNORED("beta1"),
    IGNORED("beta2"), IGNORED("eps"),   IGNORED("wd"),    END,
};

static const char *const step_rows[] = {
    "type=" FLOATS,
    "ne=[1,1,1,1]/[10,5,4,3]/[1025,3,1,1]/" LONG_SHAPES,
    "layout=" ALL_LAYOUTS,
    NULL,
};

static struct ggml_tensor *make_parameter(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *weights = ggscope_make(recipe, number(recipe, "type"), list(recipe, "ne"));
    recipe->ggml->set_param(weights);
    return weights;
}

static struct ggml_tensor *build_adamw(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *weights = make_parameter(recipe);
    struct ggml_tensor *gradient = make_source(recipe, "layout");
    struct ggml_tensor *mean = ggscope_make(recipe, weights->type, SHAPE_OF(weights));
    struct ggml_tensor *variance = ggscope_make(recipe, weights->type, SHAPE_OF(weights));
    return recipe->ggml->opt_step_adamw(recipe->context, weights, gradient, mean, variance,
                                        ggscope_make_f32(recipe, SHAPE(ADAMW_PARAMETERS, 1, 1, 1)));
}

static struct ggml_tensor *build_sgd(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *weights = make_parameter(recipe);
    struct ggml_tensor *gradient = make_source(recipe, "layout");
    return recipe->ggml->opt_step_sgd(recipe->context, weights, gradient,
                                      ggscope_make_f32(recipe, SHAPE(SGD_PARAMETERS, 1, 1, 1)));
}

const struct ggscope_case_op ggscope_training_family[] = {
    OP("SILU_BACK", silu_back, eps_keys, build_pair, in_place_rows),
    OP("SIGMOID_BACK", sigmoid_back, pair_keys, build_pair, in_place_rows),
    OP("RMS_NORM_BACK", rms_norm_back, eps_keys, build_rms_norm_back, rms_norm_back_rows),
    OP("CROSS_ENTROPY_LOSS", cross_entropy_loss, pair_keys, build_pair, pair_rows),
    OP("CROSS_ENTROPY_LOSS_BACK", cross_entropy_loss_back, pair_keys, build_loss_back, pair_rows),
    OP("OPT_STEP_ADAMW", opt_step_adamw, step_keys, build_adamw, step_rows),
    OP("OPT_STEP_SGD", opt_step_sgd, step_keys, build_sgd, step_rows),
    END,
};
