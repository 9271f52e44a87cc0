#include "reference/tolerance.h"

#include <float.h>
#include <math.h>
#include <string.h>

/* Rounding errors add up like noise, so the bounds on sums are about six standard deviations. A sum kept in f16 is off
 * by 2^-12 of its running value at each step, which comes to 1.5e-4 of its size times the root of its length. */
static const struct ggscope_tolerance_rule rules[] = {
    [GGSCOPE_TOLERANCE_DEFAULT] = { GGSCOPE_ANY_OPERANDS, 1e-2, 0, 2,
                                    .reason = "an op without a rule of its own may work in f16" },
    [GGSCOPE_TOLERANCE_CONVERSION] = { GGSCOPE_QUANTISED_OPERAND, 2e-3, 0, 1, .reason = "a GPU may dequantise in f16" },
    [GGSCOPE_TOLERANCE_EXACT] = { GGSCOPE_ANY_OPERANDS, 0, 0, 1,
                                  .reason =
                                      "values are only moved or chosen, and at most rounded to the output's type" },
    [GGSCOPE_TOLERANCE_ARITHMETIC] = { GGSCOPE_ANY_OPERANDS, 1e-6, 0, 2,
                                       .reason =
                                           "a few f32 operations, of which a GPU's division and root are approximate" },
    [GGSCOPE_TOLERANCE_F16_TABLE] = { GGSCOPE_ANY_OPERANDS, 1.2e-3, 0, 3,
                                      .reason = "the CPU looks these up in a table with f16 inputs and outputs" },
    [GGSCOPE_TOLERANCE_SINE] = { GGSCOPE_ANY_OPERANDS, 5e-4, 0, 2,
                                 .reason = "Vulkan promises sines to 2^-11 only, and angles are rounded to f32" },
    [GGSCOPE_TOLERANCE_EXPONENTIAL] = { GGSCOPE_ANY_OPERANDS, 5e-5, 0, 3,
                                        .reason = "fast exponentials and logarithms lose a few more bits than f32 "
                                                  "arithmetic" },
    [GGSCOPE_TOLERANCE_SUM] = { GGSCOPE_ANY_OPERANDS, 1e-5, 3e-7, 2, .reason = "a sum in f32, in any order" },
    [GGSCOPE_TOLERANCE_EXPONENTIAL_SUM] = { GGSCOPE_ANY_OPERANDS, 5e-5, 3e-7, 3,
                                            .reason = "fast exponentials, summed in f32" },
    [GGSCOPE_TOLERANCE_COORDINATES] = { GGSCOPE_ANY_OPERANDS, 1e-5, 0, 2, .reason = "coordinates are rounded to f32" },
    [GGSCOPE_TOLERANCE_RECURRENCE] = { GGSCOPE_ANY_OPERANDS, 1e-4, 1e-6, 2,
                                       .reason = "an f32 state carries its errors from token to token" },
    [GGSCOPE_TOLERANCE_CHUNKED] = { GGSCOPE_ANY_OPERANDS, 1e-2, 0, 2,
                                    .reason = "a GPU may do the steps in chunks, as matrix products in TF32 or f16",
                                    .energy = 1e-3 },
    [GGSCOPE_TOLERANCE_F16_FACTORS] = { GGSCOPE_ANY_OPERANDS, 4e-3, 0, 1,
                                        .reason = "the factors may be rounded to f16, and the sum is in f32", 5e-4 },
    [GGSCOPE_TOLERANCE_ATTENTION] = { GGSCOPE_ANY_OPERANDS, 2e-3, 0, 1,
                                      .reason = "noise; the result and its divisor may be rounded to f16", 2e-3, true },
    [GGSCOPE_TOLERANCE_MATRIX] = { GGSCOPE_BF16_OPERAND, 4.5e-3, 0, 1,
                                   .reason = "noise; the result may be rounded to bf16", 4.5e-3, true },
    { GGSCOPE_ANY_OPERANDS, 2e-3, 0, 1,
      .reason = "noise; the result may be rounded to f16, and factors cut off to TF32", 2e-3, true },
    [GGSCOPE_TOLERANCE_PRODUCT] = { GGSCOPE_QUANTISED_OPERAND, 6e-2, 1.6e-3, 1,
                                    .reason = "the other factor may be quantised to 8 bits, and the sum kept in f16",
                                    2e-3 },
    { GGSCOPE_BF16_OPERAND, 2e-2, 1.6e-3, 1,
      .reason = "the other factor and the result may be rounded to bf16, and the sum kept in f16", 4.5e-3 },
    { GGSCOPE_ANY_OPERANDS, 4e-3, 2e-3, 1,
      .reason = "the factors may be rounded to f16 or TF32, and the sum kept in f16", 2e-3 },
};

static bool has_operand(const struct ggscope_ggml *ggml, const struct ggscope_node *node,
                        enum ggscope_operands_kind kind)
{
    enum ggscope_encoding wanted = kind == GGSCOPE_BF16_OPERAND ? GGSCOPE_BF16 : GGSCOPE_BLOCKS;
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
        struct ggscope_type type;
        if (node->src[i].type[0] && ggscope_type_find(ggml, node->src[i].type, &type) && type.encoding == wanted)
            return true;
    }
    return false;
}

const struct ggscope_tolerance_rule *ggscope_tolerance_rules(enum ggscope_tolerance_class kind)
{
    return &rules[kind];
}

static const struct ggscope_tolerance_rule *
first_fitting(const struct ggscope_ggml *ggml, const struct ggscope_node *node, enum ggscope_tolerance_class kind)
{
    const struct ggscope_tolerance_rule *rule = &rules[kind];
    while (rule->operands != GGSCOPE_ANY_OPERANDS && !has_operand(ggml, node, rule->operands))
        rule++;
    return rule;
}

static bool only_moves_blocks(const struct ggscope_node *node, enum ggscope_tolerance_class kind)
{
    bool moves = kind == GGSCOPE_TOLERANCE_CONVERSION || kind == GGSCOPE_TOLERANCE_EXACT;
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
        moves &= !node->src[i].type[0] || strcmp(node->src[i].type, node->dst.type) == 0;
    return moves;
}

/* A whole unit in the last place and not half, since a GPU may round toward zero; but every backend has its own code to
 * round to the nearest bf16. A GPU may also flush subnormal numbers to zero. */
static struct ggscope_tolerance rounding_of(const struct ggscope_type *type)
{
    switch (type->encoding) {
    case GGSCOPE_F16:
        return (struct ggscope_tolerance){ 0x1p-10, 0x1p-14, .overflow = 65504 };
    case GGSCOPE_BF16:
        return (struct ggscope_tolerance){ 0x1p-8, FLT_MIN, .overflow = FLT_MAX };
    case GGSCOPE_F32:
    case GGSCOPE_F64:
        return (struct ggscope_tolerance){ 0x1p-23, FLT_MIN, .overflow = FLT_MAX };
    default:
        return (struct ggscope_tolerance){ 0, 0, .overflow = INFINITY };
    }
}

struct ggscope_tolerance ggscope_tolerance_for(const struct ggscope_ggml *ggml, const struct ggscope_node *node,
                                               enum ggscope_tolerance_class kind, const struct ggscope_type *output,
                                               int64_t terms)
{
    struct ggscope_tolerance tolerance = rounding_of(output);
    if (ggscope_type_is_integer(output))
        return tolerance;
    /* Errors of a quantised output are relative to the worst that ggml's own quantiser makes in that block. One block
     * may settle on another scale, but see reference/quantised.h. */
    if (output->encoding == GGSCOPE_BLOCKS) {
        tolerance.relative = only_moves_blocks(node, kind) ? 0 : 2;
        tolerance.keeps_blocks = kind == GGSCOPE_TOLERANCE_EXACT;
        return tolerance;
    }

    const struct ggscope_tolerance_rule *rule = first_fitting(ggml, node, kind);
    double unit = tolerance.relative;
    tolerance.relative = rule->base + rule->growth * sqrt((double)terms) + rule->roundings * unit;
    tolerance.is_random = rule->scale > 0;
    tolerance.gives_noise = rule->gives_noise;
    tolerance.energy = rule->energy > 0 ? rule->energy + unit : 0;
    /* A constant that is rounded to the output's type scales all elements alike, and so does rounding toward zero. */
    if (rule->base > 0) {
        double scale = tolerance.is_random ? rule->scale : fmax(rule->base / 8, fmin(rule->base, 2.5e-4));
        tolerance.growing = scale + 0.6 * unit;
        tolerance.shrinking = scale + fmax(1, 0.4 * rule->roundings) * unit;
    }
    /* A rule with this large a base allows for f16 inside the kernel, and so for its underflow. */
    if (rule->base > 1e-3)
        tolerance.absolute = 0x1p-14;
    return tolerance;
}
