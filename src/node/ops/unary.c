/* Functions of one element, and gated linear units. */
#include "node/family.h"

#include <string.h>

/* clang-format off */
static const ggscope_params scale_params = { NAMED_REAL("scale"), { "bias", .is_real = true, .is_optional = true } };
static const ggscope_params clamp_params = { NAMED_REAL("min"), NAMED_REAL("max") };
static const ggscope_params leaky_relu_params = { NAMED_REAL("negative_slope") };
static const ggscope_params fill_params = { NAMED_REAL("value") };
/* The two alphas are as ggml stores them, after a softplus. */
static const ggscope_params xielu_params = {
    [1] = NAMED_REAL("alpha_n"), NAMED_REAL("alpha_p"), NAMED_REAL("beta"), NAMED_REAL("eps"),
};
static const ggscope_params glu_params = { [1] = NAMED_OPTION("swapped"), NAMED_REAL("alpha"), NAMED_REAL("limit") };
/* clang-format on */

/* Word 0 is this build's number of the unary or GLU op. The node's name says the same on every build. */
static void clear_op_number(struct ggscope_node *node)
{
    node->params[0] = 0;
}

/* ggml's name tables have no bounds check, but the name is always found: the build has this op's builder. */
static int find_number(const char *(*name_of)(int), const char *name)
{
    int number = 0;
    while (strcmp(name_of(number), name) != 0)
        number++;
    return number;
}

static struct ggml_tensor *build_unary(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    if (!call->node->dst.is_view)
        return ggscope_op_build_1(call);
    if (!ggml->unary_inplace)
        return NULL;
    return ggml->unary_inplace(call->context, call->src[0], find_number(ggml->unary_op_name, call->node->op));
}

static struct ggml_tensor *build_xielu(const struct ggscope_op_call *call)
{
    /* Undoing the builder's softplus would not give the same bits back. */
    struct ggml_tensor *result = call->ggml->xielu(call->context, call->src[0], 0, 0, 0, 0);
    memcpy(&result->op_params[1], &call->params[1], 4 * sizeof call->params[0]);
    return result;
}

static struct ggml_tensor *build_glu(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    if (!ggml->glu || !ggml->glu_split || !ggml->glu_op_name)
        return NULL;
    int number = find_number(ggml->glu_op_name, call->node->op);
    if (call->src[1])
        return ggml->glu_split(call->context, call->src[0], call->src[1], number);
    return ggml->glu(call->context, call->src[0], number, call->params[1] != 0);
}

static struct ggml_tensor *build_scale(const struct ggscope_op_call *call)
{
    if (!call->params[1])
        return ggscope_op_build_real(call);
    const struct ggscope_ggml *ggml = call->ggml;
    __typeof__(ggml->scale_bias) build = call->node->dst.is_view ? ggml->scale_bias_inplace : ggml->scale_bias;
    if (!build)
        return NULL;
    return build(call->context, call->src[0], ggscope_word_to_real(call->params[0]),
                 ggscope_word_to_real(call->params[1]));
}

static struct ggml_tensor *build_clamp(const struct ggscope_op_call *call)
{
    float least = ggscope_word_to_real(call->params[0]);
    float most = ggscope_word_to_real(call->params[1]);
    if (call->node->dst.is_view)
        return ggscope_ggml_clamp_in_place(call->ggml, call->context, call->src[0], least, most);
    return call->ggml->clamp(call->context, call->src[0], least, most);
}

BUILD(build_swiglu_oai, swiglu_oai, src[0], src[1], REAL_PARAM(2), REAL_PARAM(3))
BUILD(build_swiglu_clamp, swiglu_clamp, src[0], src[1], REAL_PARAM(3))
BUILD(build_leaky_relu, leaky_relu, src[0], REAL_PARAM(0), dst->is_view)

/* clang-format off */
#define MATH(builder) ggscope_op_build_1, ONE_INPUT(builder), .in_place = BUILDER(builder##_inplace), ELEMENTWISE
#define UNARY(builder) build_unary, ONE_INPUT(builder), ELEMENTWISE, .decode = clear_op_number
#define GLU(builder) BUILDER(builder), .required = 1, .roles = { "input", "gate" }, .params = glu_params, \
    .types = { TYPE_A, TYPE_A, TYPE_A }, .shapes = { ALL_AXES, ALL_AXES, ALL_AXES }, .decode = clear_op_number

const struct ggscope_op ggscope_ops_unary[] = {
    { "SQR", MATH(sqr) },
    { "SQRT", MATH(sqrt) },
    { "LOG", MATH(log) },
    { "SIN", MATH(sin) },
    { "COS", MATH(cos) },
    { "SCALE", build_scale, ONE_INPUT(scale), .in_place = BUILDER(scale_inplace), .params = scale_params, ELEMENTWISE },
    { "CLAMP", build_clamp, ONE_INPUT(clamp), .params = clamp_params, ELEMENTWISE },
    { "LEAKY_RELU", build_leaky_relu, ONE_INPUT(leaky_relu), .params = leaky_relu_params, ELEMENTWISE },
    { "FILL", ggscope_op_build_real, ONE_INPUT(fill), .in_place = BUILDER(fill_inplace), .params = fill_params,
      .types = { TO_F32, TO_F32 }, .shapes = { ALL_AXES, ALL_AXES }, .only_moves_data = true, .unread = 1 << 0 },
    { "ABS", UNARY(abs) },
    { "CEIL", UNARY(ceil) },
    { "ELU", UNARY(elu) },
    { "EXP", UNARY(exp) },
    { "EXPM1", UNARY(expm1) },
    { "FLOOR", UNARY(floor) },
    { "GELU", UNARY(gelu) },
    { "GELU_ERF", UNARY(gelu_erf) },
    { "GELU_QUICK", UNARY(gelu_quick) },
    { "HARDSIGMOID", UNARY(hardsigmoid) },
    { "HARDSWISH", UNARY(hardswish) },
    { "NEG", UNARY(neg) },
    { "RELU", UNARY(relu) },
    { "ROUND", UNARY(round) },
    { "SGN", UNARY(sgn) },
    { "SIGMOID", UNARY(sigmoid) },
    { "SILU", UNARY(silu) },
    { "SOFTPLUS", UNARY(softplus) },
    { "STEP", UNARY(step) },
    { "TANH", UNARY(tanh) },
    { "TRUNC", UNARY(trunc) },
    { "XIELU", build_xielu, ONE_INPUT(xielu), .params = xielu_params, ELEMENTWISE, .decode = clear_op_number },
    { "GEGLU", build_glu, GLU(geglu) },
    { "GEGLU_ERF", build_glu, GLU(geglu_erf) },
    { "GEGLU_QUICK", build_glu, GLU(geglu_quick) },
    { "REGLU", build_glu, GLU(reglu) },
    { "SWIGLU", build_glu, GLU(swiglu) },
    { "SWIGLU_CLAMP", build_swiglu_clamp, GLU(swiglu_clamp) },
    { "SWIGLU_OAI", build_swiglu_oai, GLU(swiglu_oai) },
    { 0 },
};
