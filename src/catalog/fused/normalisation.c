/* Fused runs around a norm. Several first add their weights to the input, as upstream's cases do: that puts a sum
 * before the norm, which backends fuse with it too. */
#include "catalog/fused/parts.h"

#define SHAPE_KEYS KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[64,5,4,3]")
#define EPS_KEY KEY("eps", REAL, "0.000001")

/* Less than a workgroup, several passes of one, and a model's single token. */
#define NORM_SHAPES "[64,5,4,3]/[1025,3,2,1]/[4096,1,1,1]"

static struct ggml_tensor *normalise(struct ggscope_recipe *recipe, struct ggml_tensor *input)
{
    typedef struct ggml_tensor *(*norm_function)(struct ggml_context *, struct ggml_tensor *, float);
    REQUIRE(recipe, real(recipe, "eps") >= 0, "eps must not be negative");
    norm_function function = (norm_function)ggscope_op_builder_at(recipe->ggml, recipe->op->function);
    return function(recipe->context, input, real(recipe, "eps"));
}

/* With `broadcast`, the input is this many times as large as the other operands. */
static struct ggml_tensor *make_input(struct ggscope_recipe *recipe, struct ggscope_shape growth)
{
    return ggscope_make(recipe, number(recipe, "type"),
                        scaled(list(recipe, "ne"), number(recipe, "broadcast") ? growth : ONES));
}

/* `weight_broadcast` is the number of rows that the weight has, or 0 for as many as the input. `post_mul` scales the
 * result by one number, and with `alias_rms_input` the last ADD is done in the norm's own input. */
static const struct ggscope_key rms_mul_add_keys[] = {
    SHAPE_KEYS,
    EPS_KEY,
    KEY("broadcast", FLAG, "0"),
    KEY("multi_add", FLAG, "0"),
    EXTRA("post_mul", FLAG, "0"),
    EXTRA("alias_rms_input", FLAG, "0"),
    EXTRA("weight_broadcast", COUNT, "0"),
    EXTRA("type_w", TYPE, "=type"),
    EXTRA("type_add", TYPE, "=type_w"),
    EXTRA("has_add", FLAG, "1"),
    EXTRA("swap", FLAG, "0"),
    END,
};

static const char *const rms_mul_add_rows[] = {
    "ne=" NORM_SHAPES "/[16385,1,1,1] multi_add=0/1 weight_broadcast=0/1",
    "ne=[33,2,2,1] broadcast=1 eps=0/0.1",
    "ne=[256,4,3,2] post_mul=0/1 weight_broadcast=1/4 has_add=1/0",
    "ne=[256,4,1,1]/[1536,1,1,1] alias_rms_input=1",
    "swap=1",
    "needs=sigmoid_back type=bf16 type_w=f32 ne=[256,4,3,2]",
    "ne=" NORM_SHAPES " overwrite=src0",
    NULL,
};

static struct ggml_tensor *build_rms_mul_add(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    int weight_rows = number(recipe, "weight_broadcast");
    struct ggml_tensor *input = make_input(recipe, SHAPE(2, 3, 3, 4));
    struct ggml_tensor *weight =
        ggscope_make(recipe, number(recipe, "type_w"), weight_rows ? SHAPE(shape.ne[0], weight_rows, 1, 1) : shape);
    struct ggml_tensor *addend = ggscope_make(recipe, number(recipe, "type_add"), shape);
    struct ggml_tensor *factor = number(recipe, "post_mul") ? ggscope_make(recipe, weight->type, ONES) : NULL;
    for (int i = 0; i <= number(recipe, "multi_add"); i++)
        input = add(recipe, add(recipe, input, weight), addend);
    if (factor)
        input = add(recipe, input, factor);

    bool swapped = number(recipe, "swap");
    struct ggml_tensor *result = normalise(recipe, input);
    result = swapped ? mul(recipe, weight, result) : mul(recipe, result, weight);
    if (number(recipe, "alias_rms_input"))
        result = recipe->ggml->add_inplace(recipe->context, input, result);
    else if (number(recipe, "has_add"))
        result = swapped ? add(recipe, addend, result) : add(recipe, result, addend);
    return factor ? mul(recipe, result, factor) : result;
}

static const struct ggscope_key plain_keys[] = { SHAPE_KEYS, EPS_KEY, END };

static const char *const plain_rows[] = { "ne=" NORM_SHAPES " overwrite=none/src0", NULL };

static struct ggml_tensor *build_rms_mul(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = ggscope_make(recipe, number(recipe, "type"), list(recipe, "ne"));
    struct ggml_tensor *weight = ggscope_make(recipe, input->type, SHAPE_OF(input));
    return mul(recipe, normalise(recipe, add(recipe, input, weight)), weight);
}

/* The sum is a layer's residual, so the kernel must store it as well. */
static struct ggml_tensor *build_add_rms_mul(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = ggscope_make(recipe, number(recipe, "type"), list(recipe, "ne"));
    struct ggml_tensor *sum = add(recipe, input, ggscope_make(recipe, input->type, SHAPE_OF(input)));
    struct ggml_tensor *weight = ggscope_make(recipe, input->type, SHAPE(input->ne[0], 1, 1, 1));
    return add(recipe, mul(recipe, normalise(recipe, sum), weight), sum);
}

static const struct ggscope_key add_rms_keys[] = { SHAPE_KEYS, EPS_KEY, KEY("broadcast", FLAG, "0"), END };

static const char *const add_rms_rows[] = {
    "ne=" NORM_SHAPES "/[511,1,1,1]/[16896,1,1,1] overwrite=none/src0",
    "ne=[33,2,2,1] broadcast=1 eps=0/0.1",
    NULL,
};

static struct ggml_tensor *build_add_rms(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = make_input(recipe, SHAPE(2, 3, 3, 4));
    return normalise(recipe, add(recipe, input, ggscope_make(recipe, input->type, list(recipe, "ne"))));
}

/* With `affine` the weight and the bias are one row each, as in a model. */
static const struct ggscope_key norm_mul_add_keys[] = {
    SHAPE_KEYS, EPS_KEY, KEY("broadcast", FLAG, "0"), EXTRA("affine", FLAG, "0"), EXTRA("bias", FLAG, "1"), END,
};

static const char *const norm_mul_add_rows[] = {
    "ne=" NORM_SHAPES " affine=0/1 bias=1/0",
    "broadcast=1 eps=0/0.1",
    "affine=1 overwrite=src0",
    NULL,
};

static struct ggml_tensor *build_norm_mul_add(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    if (number(recipe, "affine"))
        shape = SHAPE(shape.ne[0], 1, 1, 1);
    struct ggml_tensor *input = make_input(recipe, SHAPE(1, 2, 2, 2));
    struct ggml_tensor *weight = ggscope_make(recipe, input->type, shape);
    struct ggml_tensor *bias = ggscope_make(recipe, input->type, shape);
    struct ggml_tensor *result = mul(recipe, normalise(recipe, add(recipe, add(recipe, input, weight), bias)), weight);
    return number(recipe, "bias") ? add(recipe, result, bias) : result;
}

static const struct ggscope_key group_keys[] = {
    KEY("type", TYPE, "f32"), KEY("ne", SHAPE, "[8,8,64,1]"), KEY("num_groups", SIZE, "4"), EPS_KEY, END,
};

static const char *const group_rows[] = {
    "ne=[8,8,64,1]/[9,9,320,1]/[5,7,32,2] num_groups=4/32",
    "overwrite=src0",
    NULL,
};

static struct ggml_tensor *build_group_mul_add(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *x = ggscope_make(recipe, number(recipe, "type"), list(recipe, "ne"));
    x = recipe->ggml->group_norm(recipe->context, x, number(recipe, "num_groups"), real(recipe, "eps"));
    x = mul(recipe, x, ggscope_make(recipe, x->type, SHAPE_OF(x)));
    return add(recipe, x, ggscope_make(recipe, x->type, SHAPE_OF(x)));
}

/* Upstream's `rms` repeats what the name says. */
static const struct ggscope_key scale_keys[] = {
    SHAPE_KEYS, EPS_KEY, IGNORED("rms"), KEY("scale", REAL, "1.5"), END,
};

static struct ggml_tensor *build_norm_scale(struct ggscope_recipe *recipe)
{
    struct ggml_tensor *input = ggscope_make(recipe, number(recipe, "type"), list(recipe, "ne"));
    return ggscope_fused_scale(recipe, normalise(recipe, input), real(recipe, "scale"), 0);
}

/* `n_norms` independent norms in a row, whose inputs with `strided` are parts of one tensor, and then their sum. */
static const struct ggscope_key batch_keys[] = {
    SHAPE_KEYS, KEY("n_norms", SIZE, "2"), EPS_KEY, KEY("strided", FLAG, "0"), END,
};

static const char *const batch_rows[] = { "ne=[64,5,4,3]/[1056,4,2,1] n_norms=2/4 strided=0/1", NULL };

static struct ggml_tensor *build_batch(struct ggscope_recipe *recipe)
{
    struct ggscope_shape shape = list(recipe, "ne");
    int type = number(recipe, "type");
    int count = repeats(recipe, "n_norms");
    struct ggml_tensor *whole =
        number(recipe, "strided") ? ggscope_make(recipe, type, scaled(shape, SHAPE(1, count, 1, 1))) : NULL;
    struct ggml_tensor *norms[GGSCOPE_MAX_REPEATS];
    for (int i = 0; i < count; i++)
        norms[i] =
            normalise(recipe, whole ? ggscope_view(recipe, whole, shape, whole->nb[1] * (size_t)(i * shape.ne[1]))
                                    : ggscope_make(recipe, type, shape));
    /* Summed from the last, so that no ADD comes between two norms. */
    struct ggml_tensor *sum = NULL;
    for (int i = count; i-- > 0;)
        sum = sum ? add(recipe, norms[i], sum) : norms[i];
    return sum;
}

const struct ggscope_case_op ggscope_fused_normalisation_family[] = {
    FUSED("RMS_NORM_MUL", rms_norm, plain_keys, build_rms_mul, plain_rows),
    FUSED("RMS_NORM_MUL_ADD", rms_norm, rms_mul_add_keys, build_rms_mul_add, rms_mul_add_rows),
    FUSED("ADD_RMS_NORM", rms_norm, add_rms_keys, build_add_rms, add_rms_rows),
    FUSED("ADD_RMS_NORM_MUL", rms_norm, plain_keys, build_add_rms_mul, plain_rows),
    FUSED("NORM_MUL_ADD", norm, norm_mul_add_keys, build_norm_mul_add, norm_mul_add_rows),
    FUSED("GROUP_NORM_MUL_ADD", group_norm, group_keys, build_group_mul_add, group_rows),
    FUSED("NORM_SCALE", norm, scale_keys, build_norm_scale, plain_rows),
    FUSED("RMS_NORM_SCALE", rms_norm, scale_keys, build_norm_scale, plain_rows),
    FUSED("L2_NORM_BATCH", l2_norm, batch_keys, build_batch, batch_rows),
    END,
};
