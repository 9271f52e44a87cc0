/* Functions of one element, and the gated units that multiply one by a second element. */
#include "reference/op.h"

static inline double clamped(double x, double low, double high)
{
    return ggscope_larger(ggscope_smaller(x, high), low);
}

static inline double gelu_by_tanh(double x)
{
    const double root_of_two_over_pi = 0.7978845608028654;
    return x * ggscope_sigmoid(2 * root_of_two_over_pi * (x + 0.044715 * x * x * x));
}

static double gelu_by_erf(double x)
{
    return x * erfc(-x / sqrt(2)) / 2;
}

static inline double swish(double x, double steepness)
{
    return x * ggscope_sigmoid(steepness * x);
}

/* x times a gate is as uncertain as x itself near zero. Far below zero the gate is small and so is its error. */
static inline double gated_size(double x)
{
    return ggscope_smaller(fabs(x), 1);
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
GGSCOPE_FUNCTION(sine, sin(x), 1 + fabs(x) / 512)
GGSCOPE_FUNCTION(cosine, cos(x), 1 + fabs(x) / 512)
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
GGSCOPE_FUNCTION(relu, ggscope_larger(x, 0) * y, 0)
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
    double ones[GGSCOPE_SPAN];
    for (int64_t i = 0; i < count; i++)
        ones[i] = 1;
    job->op->function(values, ones, job->real, count, out);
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
    job->op->function(gates, values, job->real, count, out);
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

#define UNARY(f, tolerance, domains) GGSCOPE_TOLERANCE_##tolerance, domains, .span = unary, .function = (f)
#define GATED(f, tolerance) \
    GGSCOPE_TOLERANCE_##tolerance, activation_domains, .integers = "swapped", .span = gated, .function = (f)
static const ggscope_domains rounding_domains = { [0] = { -8, 8, .has_outliers = true } };

const struct ggscope_definition ggscope_reference_unary_ops[] = {
    { "ABS", UNARY(absolute, EXACT, activation_domains) },
    { "SGN", UNARY(sign, EXACT, activation_domains) },
    { "NEG", UNARY(negative, EXACT, activation_domains) },
    { "STEP", UNARY(step, EXACT, activation_domains) },
    { "SQR", UNARY(square, ARITHMETIC, NULL) },
    { "SQRT", UNARY(root, ARITHMETIC, positive_domains) },
    { "LOG", UNARY(logarithm, EXPONENTIAL, positive_domains) },
    { "EXP", UNARY(exponential, EXPONENTIAL, wide_domains) },
    { "EXPM1", UNARY(exponential_less_one, EXPONENTIAL, wide_domains) },
    { "SIN", UNARY(sine, SINE, wide_domains) },
    { "COS", UNARY(cosine, SINE, wide_domains) },
    { "FLOOR", UNARY(round_down, EXACT, rounding_domains) },
    { "CEIL", UNARY(round_up, EXACT, rounding_domains) },
    { "ROUND", UNARY(round_nearest, EXACT, rounding_domains) },
    { "TRUNC", UNARY(round_inward, EXACT, rounding_domains) },
    { "SCALE", UNARY(scale, ARITHMETIC, NULL), .reals = "scale bias" },
    { "CLAMP", UNARY(clamp, EXACT, clamp_domains), .reals = "min max" },
    { "TANH", UNARY(hyperbolic_tangent, EXPONENTIAL, activation_domains) },
    { "SIGMOID", UNARY(sigmoid, EXPONENTIAL, activation_domains) },
    { "SOFTPLUS", UNARY(softplus, EXPONENTIAL, activation_domains) },
    { "ELU", UNARY(elu, EXPONENTIAL, activation_domains) },
    { "LEAKY_RELU", UNARY(leaky_relu, ARITHMETIC, activation_domains), .reals = "negative_slope" },
    { "XIELU", UNARY(xielu, EXPONENTIAL, activation_domains), .reals = "alpha_n alpha_p beta eps" },
    { "HARDSIGMOID", UNARY(hard_sigmoid, ARITHMETIC, activation_domains) },
    { "HARDSWISH", UNARY(hard_swish, ARITHMETIC, activation_domains) },
    { "RELU", UNARY(relu, EXACT, activation_domains) },
    { "SILU", UNARY(silu, EXPONENTIAL, activation_domains) },
    { "GELU", UNARY(gelu, F16_TABLE, activation_domains) },
    { "GELU_ERF", UNARY(gelu_erf, EXPONENTIAL, activation_domains) },
    { "GELU_QUICK", UNARY(gelu_quick, F16_TABLE, activation_domains) },
    { "REGLU", GATED(relu, ARITHMETIC) },
    { "SWIGLU", GATED(silu, EXPONENTIAL) },
    { "GEGLU", GATED(gelu, F16_TABLE) },
    { "GEGLU_ERF", GATED(gelu_erf, EXPONENTIAL) },
    { "GEGLU_QUICK", GATED(gelu_quick, F16_TABLE) },
    { "SWIGLU_OAI", GATED(swiglu_oai, EXPONENTIAL), .reals = "limit alpha" },
    { "SWIGLU_CLAMP", GATED(swiglu_clamp, EXPONENTIAL), .reals = "limit" },
    { "FILL", GGSCOPE_TOLERANCE_EXACT, .reals = "value", .element = fill },
    { 0 },
};
