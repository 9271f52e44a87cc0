/* Functions of one element, and the gated units that multiply one by a second element. */
#include "reference/op.h"

static double clamped(double x, double low, double high)
{
    return fmax(fmin(x, high), low);
}

static double gelu_by_tanh(double x)
{
    const double root_of_two_over_pi = 0.7978845608028654;
    return x * ggscope_sigmoid(2 * root_of_two_over_pi * (x + 0.044715 * x * x * x));
}

static double gelu_by_erf(double x)
{
    return x * erfc(-x / sqrt(2)) / 2;
}

static double swish(double x, double steepness)
{
    return x * ggscope_sigmoid(steepness * x);
}

/* x times a gate is as uncertain as x itself near zero. Far below zero the gate is small and so is its error. */
static double gated_size(double x)
{
    return fmin(fabs(x), 1);
}

/* The parameters are alpha_n, alpha_p, beta and eps, after the builder has passed the alphas through softplus. */
static double xielu_value(double x, const double *real)
{
    return real[2] * x + (x > 0 ? real[1] * x * x : real[0] * (expm1(fmin(x, real[3])) - x));
}

/* A size of 1 stands for a term of 1 in the usual way to compute the function, as in exp(x) - 1. */
GGSCOPE_FUNCTION(absolute, fabs(x), 0)
GGSCOPE_FUNCTION(sign, (x > 0) - (x < 0), 0)
GGSCOPE_FUNCTION(negative, -x, 0)
GGSCOPE_FUNCTION(step, x > 0, 0)
GGSCOPE_FUNCTION(square, x *x, 0)
GGSCOPE_FUNCTION(root, sqrt(x), 0)
GGSCOPE_FUNCTION(logarithm, log(x), 1)
GGSCOPE_FUNCTION(exponential, exp(x), 0)
GGSCOPE_FUNCTION(exponential_less_one, expm1(x), 1)
GGSCOPE_FUNCTION(sine, sin(x), 1)
GGSCOPE_FUNCTION(cosine, cos(x), 1)
GGSCOPE_FUNCTION(round_down, floor(x), 0)
GGSCOPE_FUNCTION(round_up, ceil(x), 0)
GGSCOPE_FUNCTION(round_nearest, round(x), 0)
GGSCOPE_FUNCTION(round_inward, trunc(x), 0)
GGSCOPE_FUNCTION(scale, x *real[0] + real[1], fabs(real[1]))
GGSCOPE_FUNCTION(clamp, clamped(x, real[0], real[1]), 0)
GGSCOPE_FUNCTION(hyperbolic_tangent, tanh(x), 1)
GGSCOPE_FUNCTION(sigmoid, ggscope_sigmoid(x), 0.1)
GGSCOPE_FUNCTION(softplus, ggscope_softplus(x), 1)
GGSCOPE_FUNCTION(elu, x > 0 ? x : expm1(x), x <= 0)
GGSCOPE_FUNCTION(leaky_relu, x > 0 ? x : x * real[0], 0)
GGSCOPE_FUNCTION(xielu, xielu_value(x, real), (1 + fabs(x)) * (fabs(real[0]) + fabs(real[2])))
GGSCOPE_FUNCTION(hard_sigmoid, clamped(x / 6 + 0.5, 0, 1), 0.5)
GGSCOPE_FUNCTION(hard_swish, x *clamped(x / 6 + 0.5, 0, 1), gated_size(x))

/* These serve alone, with y as 1, and as gated units. */
GGSCOPE_FUNCTION(relu, fmax(x, 0) * y, 0)
GGSCOPE_FUNCTION(silu, swish(x, 1) * y, gated_size(x) * fabs(y))
GGSCOPE_FUNCTION(gelu, gelu_by_tanh(x) * y, gated_size(x) * fabs(y))
GGSCOPE_FUNCTION(gelu_erf, gelu_by_erf(x) * y, gated_size(x) * fabs(y))
GGSCOPE_FUNCTION(gelu_quick, swish(x, 1.702) * y, gated_size(x) * fabs(y))

GGSCOPE_FUNCTION(swiglu_oai, swish(fmin(x, real[0]), real[1]) * (clamped(y, -real[0], real[0]) + 1), gated_size(x))
GGSCOPE_FUNCTION(swiglu_clamp, swish(fmin(x, real[0]), 1) * clamped(y, -real[0], real[0]), gated_size(x))

static void unary(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    double values[GGSCOPE_SPAN];
    ggscope_tensor_line(&job->src[0], at, 0, count, values);
    for (int64_t i = 0; i < count; i++)
        out[i] = job->op->function(values[i], 1, job->real);
}

/* With one source, the gate is the first half of each row, or the second if swapped. */
static void gated(struct ggscope_job *job, const int64_t *at, int64_t count, struct ggscope_term *out)
{
    bool is_split = job->src[1].data;
    int64_t half = is_split ? 0 : job->dst.ne[0];
    int64_t gate_start = job->integer[0] ? half : 0;
    double gates[GGSCOPE_SPAN];
    double values[GGSCOPE_SPAN];
    ggscope_tensor_line(&job->src[0], GGSCOPE_INDEX(at[0] + gate_start, at[1], at[2], at[3]), 0, count, gates);
    ggscope_tensor_line(&job->src[is_split], GGSCOPE_INDEX(at[0] + half - gate_start, at[1], at[2], at[3]), 0, count,
                        values);
    for (int64_t i = 0; i < count; i++)
        out[i] = job->op->function(gates[i], values[i], job->real);
}

static struct ggscope_term fill(struct ggscope_job *job, const int64_t *at)
{
    (void)at;
    return ggscope_exact(job->real[0]);
}

static double clamp_unit(const struct ggscope_node *node)
{
    double low = fabs((double)ggscope_node_real(node, "min"));
    double high = fabs((double)ggscope_node_real(node, "max"));
    double bound = fmax(low < 1e4 ? low : 0, high < 1e4 ? high : 0);
    return bound > 0 ? bound : 1;
}

static const ggscope_domains activation_domains = {
    [0] = { -4, 4, .has_outliers = true }, [1] = { -4, 4, .has_outliers = true }
};
static const ggscope_domains positive_domains = { [0] = { .low = 0.01, .high = 8 } };
static const ggscope_domains wide_domains = { [0] = { .low = -8, .high = 8 } };
static const ggscope_domains clamp_domains = { [0] = { -2, 2, .unit = clamp_unit } };

const struct ggscope_definition ggscope_reference_unary_ops[] = {
    { "ABS", GGSCOPE_TOLERANCE_EXACT, .span = unary, .function = absolute, .domains = activation_domains },
    { "SGN", GGSCOPE_TOLERANCE_EXACT, .span = unary, .function = sign, .domains = activation_domains },
    { "NEG", GGSCOPE_TOLERANCE_EXACT, .span = unary, .function = negative, .domains = activation_domains },
    { "STEP", GGSCOPE_TOLERANCE_EXACT, .span = unary, .function = step, .domains = activation_domains },
    { "SQR", GGSCOPE_TOLERANCE_ARITHMETIC, .span = unary, .function = square },
    { "SQRT", GGSCOPE_TOLERANCE_ARITHMETIC, .span = unary, .function = root, .domains = positive_domains },
    { "LOG", GGSCOPE_TOLERANCE_EXPONENTIAL, .span = unary, .function = logarithm, .domains = positive_domains },
    { "EXP", GGSCOPE_TOLERANCE_EXPONENTIAL, .span = unary, .function = exponential, .domains = wide_domains },
    { "EXPM1", GGSCOPE_TOLERANCE_EXPONENTIAL, .span = unary, .function = exponential_less_one,
      .domains = wide_domains },
    { "SIN", GGSCOPE_TOLERANCE_SINE, .span = unary, .function = sine, .domains = wide_domains },
    { "COS", GGSCOPE_TOLERANCE_SINE, .span = unary, .function = cosine, .domains = wide_domains },
    { "FLOOR", GGSCOPE_TOLERANCE_EXACT, .span = unary, .function = round_down, .domains = wide_domains },
    { "CEIL", GGSCOPE_TOLERANCE_EXACT, .span = unary, .function = round_up, .domains = wide_domains },
    { "ROUND", GGSCOPE_TOLERANCE_EXACT, .span = unary, .function = round_nearest, .domains = wide_domains },
    { "TRUNC", GGSCOPE_TOLERANCE_EXACT, .span = unary, .function = round_inward, .domains = wide_domains },
    { "SCALE", GGSCOPE_TOLERANCE_ARITHMETIC, .reals = "scale bias", .span = unary, .function = scale },
    { "CLAMP", GGSCOPE_TOLERANCE_EXACT, .reals = "min max", .span = unary, .function = clamp,
      .domains = clamp_domains },
    { "TANH", GGSCOPE_TOLERANCE_EXPONENTIAL, .span = unary, .function = hyperbolic_tangent,
      .domains = activation_domains },
    { "SIGMOID", GGSCOPE_TOLERANCE_EXPONENTIAL, .span = unary, .function = sigmoid, .domains = activation_domains },
    { "SOFTPLUS", GGSCOPE_TOLERANCE_EXPONENTIAL, .span = unary, .function = softplus, .domains = activation_domains },
    { "ELU", GGSCOPE_TOLERANCE_EXPONENTIAL, .span = unary, .function = elu, .domains = activation_domains },
    { "LEAKY_RELU", GGSCOPE_TOLERANCE_ARITHMETIC, .reals = "negative_slope", .span = unary, .function = leaky_relu,
      .domains = activation_domains },
    { "XIELU", GGSCOPE_TOLERANCE_EXPONENTIAL, .reals = "alpha_n alpha_p beta eps", .span = unary, .function = xielu,
      .domains = activation_domains },
    { "HARDSIGMOID", GGSCOPE_TOLERANCE_ARITHMETIC, .span = unary, .function = hard_sigmoid,
      .domains = activation_domains },
    { "HARDSWISH", GGSCOPE_TOLERANCE_ARITHMETIC, .span = unary, .function = hard_swish, .domains = activation_domains },
    { "RELU", GGSCOPE_TOLERANCE_EXACT, .span = unary, .function = relu, .domains = activation_domains },
    { "SILU", GGSCOPE_TOLERANCE_EXPONENTIAL, .span = unary, .function = silu, .domains = activation_domains },
    { "GELU", GGSCOPE_TOLERANCE_F16_TABLE, .span = unary, .function = gelu, .domains = activation_domains },
    { "GELU_ERF", GGSCOPE_TOLERANCE_EXPONENTIAL, .span = unary, .function = gelu_erf, .domains = activation_domains },
    { "GELU_QUICK", GGSCOPE_TOLERANCE_F16_TABLE, .span = unary, .function = gelu_quick, .domains = activation_domains },
    { "REGLU", GGSCOPE_TOLERANCE_ARITHMETIC, .integers = "swapped", .span = gated, .function = relu,
      .domains = activation_domains },
    { "SWIGLU", GGSCOPE_TOLERANCE_EXPONENTIAL, .integers = "swapped", .span = gated, .function = silu,
      .domains = activation_domains },
    { "GEGLU", GGSCOPE_TOLERANCE_F16_TABLE, .integers = "swapped", .span = gated, .function = gelu,
      .domains = activation_domains },
    { "GEGLU_ERF", GGSCOPE_TOLERANCE_EXPONENTIAL, .integers = "swapped", .span = gated, .function = gelu_erf,
      .domains = activation_domains },
    { "GEGLU_QUICK", GGSCOPE_TOLERANCE_F16_TABLE, .integers = "swapped", .span = gated, .function = gelu_quick,
      .domains = activation_domains },
    { "SWIGLU_OAI", GGSCOPE_TOLERANCE_EXPONENTIAL, .integers = "swapped", .reals = "limit alpha", .span = gated,
      .function = swiglu_oai, .domains = activation_domains },
    { "SWIGLU_CLAMP", GGSCOPE_TOLERANCE_EXPONENTIAL, .integers = "swapped", .reals = "limit", .span = gated,
      .function = swiglu_clamp, .domains = activation_domains },
    { "FILL", GGSCOPE_TOLERANCE_EXACT, .reals = "value", .element = fill },
    { 0 },
};
