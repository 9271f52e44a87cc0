/* Element-wise ops, activations, gated linear units and the optimisers' steps. */
#include "node/ops.h"

#include <string.h>

#include "ggml/variants.h"

static const ggscope_params scale_params = { { "scale", .is_real = true },
                                             { "bias", .is_real = true, .is_optional = true } };
static const ggscope_params clamp_params = { { "min", .is_real = true }, { "max", .is_real = true } };
static const ggscope_params leaky_relu_params = { { "negative_slope", .is_real = true } };
static const ggscope_params fill_params = { { "value", .is_real = true } };
/* The two alphas are as ggml stores them, after a softplus. */
static const ggscope_params xielu_params = {
    [1] = { "alpha_n", .is_real = true },
    { "alpha_p", .is_real = true },
    { "beta", .is_real = true },
    { "eps", .is_real = true },
};
static const ggscope_params glu_params = {
    [1] = { "swapped", .is_optional = true },
    { "alpha", .is_real = true },
    { "limit", .is_real = true },
};

/* Word 0 is the build's number for what the node's name already says. */
static void forget_number(struct ggscope_node *node)
{
    node->params[0] = 0;
}

/* ggml's name tables have no bounds check, but the scan ends inside them: the op's own builder is there. */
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

static struct ggml_tensor *build_swiglu_oai(const struct ggscope_op_call *call)
{
    return call->ggml->swiglu_oai(call->context, call->src[0], call->src[1], ggscope_word_to_real(call->params[2]),
                                  ggscope_word_to_real(call->params[3]));
}

static struct ggml_tensor *build_swiglu_clamp(const struct ggscope_op_call *call)
{
    return call->ggml->swiglu_clamp(call->context, call->src[0], call->src[1], ggscope_word_to_real(call->params[3]));
}

static struct ggml_tensor *build_add(const struct ggscope_op_call *call)
{
    const struct ggscope_ggml *ggml = call->ggml;
    if (strcmp(call->node->dst.type, call->node->src[0].type) == 0)
        return ggscope_op_build_2(call);
    int type = ggscope_ggml_find_type(ggml, call->node->dst.type);
    return ggml->add_cast ? ggml->add_cast(call->context, call->src[0], call->src[1], type) : NULL;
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

static struct ggml_tensor *build_leaky_relu(const struct ggscope_op_call *call)
{
    return call->ggml->leaky_relu(call->context, call->src[0], ggscope_word_to_real(call->params[0]),
                                  call->node->dst.is_view);
}

static struct ggml_tensor *build_adamw(const struct ggscope_op_call *call)
{
    struct ggml_tensor *const *src = call->src;
    src[0]->flags |= GGSCOPE_FLAG_PARAM;
    return call->ggml->opt_step_adamw(call->context, src[0], src[1], src[2], src[3], src[4]);
}

static struct ggml_tensor *build_sgd(const struct ggscope_op_call *call)
{
    call->src[0]->flags |= GGSCOPE_FLAG_PARAM;
    return ggscope_op_build_3(call);
}

/* clang-format off */
#define ONE(builder) GGSCOPE_BUILDER(builder), .required = 1, .roles = { "input" }, .shapes = "rsxy rsxy"
#define MATH(builder) ggscope_op_build_1, ONE(builder), .in_place = GGSCOPE_BUILDER(builder##_inplace), .types = "aa"
#define UNARY(builder) build_unary, ONE(builder), .types = "aa", .decode = forget_number
#define BINARY(builder) GGSCOPE_BUILDER(builder), GGSCOPE_BUILDER(builder##_inplace), 2, .types = "aab", .shapes = "rsxy rsxy RSXY"
#define GLU(builder) GGSCOPE_BUILDER(builder), .required = 1, .roles = { "input", "gate" }, .params = glu_params, \
    .types = "aaa", .shapes = "rsxy rsxy rsxy", .decode = forget_number
#define BACK(builder) ggscope_op_build_2, GGSCOPE_BUILDER(builder), .required = 2, .roles = { "gradient", "input" }, \
    .types = "aab", .shapes = "rsxy rsxy rsxy"

const struct ggscope_op ggscope_ops_elementwise[] = {
    { "ADD", build_add, BINARY(add) },
    { "MUL", ggscope_op_build_2, BINARY(mul) },
    { "SUB", ggscope_op_build_2, BINARY(sub) },
    { "DIV", ggscope_op_build_2, BINARY(div) },
    { "ADD1", ggscope_op_build_2, GGSCOPE_BUILDER(add1), GGSCOPE_BUILDER(add1_inplace), 2, .types = "aab", .shapes = "rsxy rsxy" },
    { "ADD_ID", ggscope_op_build_3, GGSCOPE_BUILDER(add_id), .required = 3, .roles = { "input", "biases", "ids" },
      .types = "aab", .shapes = "r.t. r.t. r... .t.." },

    { "SQR", MATH(sqr) },
    { "SQRT", MATH(sqrt) },
    { "LOG", MATH(log) },
    { "SIN", MATH(sin) },
    { "COS", MATH(cos) },
    { "SCALE", build_scale, ONE(scale), .in_place = GGSCOPE_BUILDER(scale_inplace), .params = scale_params, .types = "aa" },
    { "CLAMP", build_clamp, ONE(clamp), .params = clamp_params, .types = "aa" },
    { "LEAKY_RELU", build_leaky_relu, ONE(leaky_relu), .params = leaky_relu_params, .types = "aa" },
    { "FILL", ggscope_op_build_real, ONE(fill), .in_place = GGSCOPE_BUILDER(fill_inplace), .params = fill_params, .types = "FF" },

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
    { "XIELU", build_xielu, ONE(xielu), .params = xielu_params, .types = "aa", .decode = forget_number },

    { "GEGLU", build_glu, GLU(geglu) },
    { "GEGLU_ERF", build_glu, GLU(geglu_erf) },
    { "GEGLU_QUICK", build_glu, GLU(geglu_quick) },
    { "REGLU", build_glu, GLU(reglu) },
    { "SWIGLU", build_glu, GLU(swiglu) },
    { "SWIGLU_CLAMP", build_swiglu_clamp, GLU(swiglu_clamp) },
    { "SWIGLU_OAI", build_swiglu_oai, GLU(swiglu_oai) },

    { "SIGMOID_BACK", BACK(sigmoid_back) },
    { "SILU_BACK", BACK(silu_back) },
    { "OPT_STEP_ADAMW", build_adamw, GGSCOPE_BUILDER(opt_step_adamw), .required = 5,
      .roles = { "weights", "gradient", "m", "v", "settings" }, .types = "FFFFF", .shapes = "rsxy rsxy rsxy rsxy rsxy" },
    { "OPT_STEP_SGD", build_sgd, GGSCOPE_BUILDER(opt_step_sgd), .required = 3,
      .roles = { "weights", "gradient", "settings" }, .types = "FFF", .shapes = "rsxy rsxy rsxy" },
    { 0 },
};
/* clang-format on */
