/* The nodes that `after` puts in front of a case's own. Backends fuse such runs into one kernel, which no node alone
 * would reach. */
#include "catalog/family.h"

#define NORM_EPS 1e-6F

/* In the order of AFTER_KEYS' choices. */
enum producer {
    NONE,
    ADD,
    SILU,
    NORM,
    NORM_MUL,
    RMS_NORM,
    RMS_NORM_MUL,
    MUL_MAT
};

static struct ggml_tensor *multiply(struct ggscope_recipe *recipe, struct ggscope_shape shape,
                                    const struct ggml_tensor *sibling)
{
    REQUIRE(recipe, number(recipe, "type") == GGSCOPE_TYPE_F32, "after=mul_mat needs type=f32");
    int k = number(recipe, "k");
    struct ggml_tensor *weights = ggscope_make(recipe, number(recipe, "type_a"), SHAPE(k, shape.ne[0], 1, 1));
    ggscope_check_shape(recipe, GGSCOPE_TYPE_F32, shape);
    shape.ne[0] = k;
    struct ggml_tensor *columns = sibling ? sibling->src[1] : ggscope_make_keyed(recipe, "type", shape, "layout");
    return recipe->ggml->mul_mat(recipe->context, weights, columns);
}

struct ggml_tensor *ggscope_make_after(struct ggscope_recipe *recipe, struct ggscope_shape shape,
                                       const struct ggml_tensor *sibling)
{
    const struct ggscope_ggml *ggml = recipe->ggml;
    enum producer producer = number(recipe, "after");
    if (producer == MUL_MAT)
        return multiply(recipe, shape, sibling);

    struct ggml_tensor *tensor = ggscope_make_keyed(recipe, "type", shape, "layout");
    if (producer == ADD)
        tensor = ggml->add(recipe->context, tensor, ggscope_make(recipe, tensor->type, shape));
    else if (producer == SILU)
        tensor = ggml->silu(recipe->context, tensor);
    else if (producer == NORM || producer == NORM_MUL)
        tensor = ggml->norm(recipe->context, tensor, NORM_EPS);
    else if (producer == RMS_NORM || producer == RMS_NORM_MUL)
        tensor = ggml->rms_norm(recipe->context, tensor, NORM_EPS);

    if (producer == NORM_MUL || producer == RMS_NORM_MUL)
        tensor = ggml->mul(recipe->context, tensor, ggscope_make(recipe, tensor->type, SHAPE(shape.ne[0], 1, 1, 1)));
    return tensor;
}
