#include "reference/tolerance.h"

#include "reference/state.h"

#include <float.h>

/* Rounding errors add up like noise, so the bounds on sums are about six standard deviations. A sum kept in f16 is off
 * by 2^-12 of its running value at each step, which comes to 1.5e-4 of its size times the root of its length. */
static const struct ggscope_tolerance_rule rules[] = {
    { "CPY GET_ROWS", GGSCOPE_QUANTISED_OPERAND, 2e-3, 0, 1, "a GPU may dequantise in f16" },
    { "CPY CONT DUP REPEAT CONCAT SET SET_ROWS PAD PAD_REFLECT_1D ROLL DIAG DIAG_MASK_INF DIAG_MASK_ZERO TRI FILL "
      "WIN_PART WIN_UNPART GET_REL_POS IM2COL IM2COL_3D GET_ROWS TOP_K_MASK SLEEP ABS SGN NEG STEP RELU CLAMP FLOOR "
      "CEIL ROUND TRUNC ARGMAX ARGSORT TOP_K COUNT_EQUAL",
      GGSCOPE_ANY_OPERANDS, 0, 0, 1, "values are only moved or chosen, and at most rounded to the output's type" },
    { "ADD ADD1 ADD_ID ACC SUB MUL DIV SQR SQRT SCALE LEAKY_RELU REGLU HARDSWISH HARDSIGMOID ARANGE ADD_REL_POS",
      GGSCOPE_ANY_OPERANDS, 1e-6, 0, 2, "a few f32 operations, of which a GPU's division and root are approximate" },
    { "GELU GELU_QUICK GEGLU GEGLU_QUICK", GGSCOPE_ANY_OPERANDS, 2e-3, 0, 3,
      "the CPU looks these up in a table with f16 inputs and outputs" },
    { "SIN COS ROPE ROPE_BACK TIMESTEP_EMBEDDING", GGSCOPE_ANY_OPERANDS, 1e-3, 0, 2,
      "Vulkan promises sines to 2^-11 only, and angles are rounded to f32" },
    { "LOG EXP EXPM1 TANH ELU XIELU SIGMOID SILU SOFTPLUS GELU_ERF SWIGLU SWIGLU_OAI SWIGLU_CLAMP GEGLU_ERF SILU_BACK "
      "SIGMOID_BACK OPT_STEP_ADAMW OPT_STEP_SGD",
      GGSCOPE_ANY_OPERANDS, 5e-5, 0, 3, "fast exponentials and logarithms lose a few more bits than f32 arithmetic" },
    { "SUM SUM_ROWS MEAN CUMSUM REPEAT_BACK GET_ROWS_BACK IM2COL_BACK COL2IM_1D POOL_1D POOL_2D POOL_2D_BACK NORM "
      "RMS_NORM RMS_NORM_BACK L2_NORM GROUP_NORM CONV_2D_DW SSM_CONV DSV4_HC_PRE DSV4_HC_POST",
      GGSCOPE_ANY_OPERANDS, 1e-5, 3e-7, 2, "a sum in f32, in any order" },
    { "SOFT_MAX SOFT_MAX_BACK CROSS_ENTROPY_LOSS CROSS_ENTROPY_LOSS_BACK DSV4_HC_COMB", GGSCOPE_ANY_OPERANDS, 5e-5,
      3e-7, 3, "fast exponentials, summed in f32" },
    { "UPSCALE", GGSCOPE_ANY_OPERANDS, 1e-5, 0, 2, "coordinates are rounded to f32" },
    { "RWKV_WKV6 RWKV_WKV7 GATED_LINEAR_ATTN", GGSCOPE_ANY_OPERANDS, 1e-4, 1e-6, 2,
      "an f32 state carries its errors from token to token" },
    { "SSM_SCAN GATED_DELTA_NET SOLVE_TRI", GGSCOPE_ANY_OPERANDS, 1e-2, 0, 2,
      "a GPU may do the steps in chunks, as matrix products in TF32 or f16" },
    { "FLASH_ATTN_EXT", GGSCOPE_QUANTISED_OPERAND, 6e-2, 1.7e-3, 1,
      "queries may be quantised to 8 bits, and sums kept in f16" },
    { "FLASH_ATTN_EXT", GGSCOPE_BF16_OPERAND, 2e-2, 1.7e-3, 1,
      "queries and weights may be rounded to bf16, and sums kept in f16" },
    { "FLASH_ATTN_EXT", GGSCOPE_ANY_OPERANDS, 1e-2, 1.7e-3, 1,
      "logits, weights and sums may all be in f16, and one heavy weight keeps a sum large throughout" },
    { GGSCOPE_PRODUCT_OPS " LIGHTNING_INDEXER", GGSCOPE_QUANTISED_OPERAND, 6e-2, 1.6e-3, 1,
      "the other factor may be quantised to 8 bits, and the sum kept in f16" },
    { GGSCOPE_PRODUCT_OPS " LIGHTNING_INDEXER", GGSCOPE_BF16_OPERAND, 2e-2, 1.6e-3, 1,
      "the other factor and the result may be rounded to bf16, and the sum kept in f16" },
    { GGSCOPE_PRODUCT_OPS " LIGHTNING_INDEXER", GGSCOPE_ANY_OPERANDS, 4e-3, 2e-3, 1,
      "the factors may be rounded to f16 or TF32, and the sum kept in f16" },
    { NULL, GGSCOPE_ANY_OPERANDS, 1e-2, 0, 2, "an op without a rule of its own may work in f16" },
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

const struct ggscope_tolerance_rule *ggscope_tolerance_rules(void)
{
    return rules;
}

const struct ggscope_tolerance_rule *ggscope_tolerance_rule(const struct ggscope_ggml *ggml,
                                                            const struct ggscope_node *node)
{
    const struct ggscope_tolerance_rule *rule = rules;
    for (; rule->ops; rule++)
        if (ggscope_words_contain(rule->ops, node->op) &&
            (rule->operands == GGSCOPE_ANY_OPERANDS || has_operand(ggml, node, rule->operands)))
            break;
    return rule;
}

/* A whole unit and not half, since a GPU may round toward zero. It may also flush subnormal numbers to zero. */
static struct ggscope_tolerance rounding_of(const struct ggscope_type *type)
{
    switch (type->encoding) {
    case GGSCOPE_F16:
        return (struct ggscope_tolerance){ 0x1p-10, 0x1p-14, 65504 };
    case GGSCOPE_BF16:
        return (struct ggscope_tolerance){ 0x1p-7, FLT_MIN, FLT_MAX };
    case GGSCOPE_F32:
    case GGSCOPE_F64:
        return (struct ggscope_tolerance){ 0x1p-23, FLT_MIN, FLT_MAX };
    default:
        return (struct ggscope_tolerance){ 0, 0, INFINITY };
    }
}

struct ggscope_tolerance ggscope_tolerance_for(const struct ggscope_ggml *ggml, const struct ggscope_node *node,
                                               const struct ggscope_type *output, int64_t terms)
{
    struct ggscope_tolerance tolerance = rounding_of(output);
    if (ggscope_type_is_integer(output))
        return tolerance;
    /* Errors of a quantised output are relative to the worst that ggml's own quantiser makes in that block. Another
     * quantiser may settle on another scale. */
    if (output->encoding == GGSCOPE_BLOCKS) {
        tolerance.relative = 2;
        return tolerance;
    }

    const struct ggscope_tolerance_rule *rule = ggscope_tolerance_rule(ggml, node);
    tolerance.relative = rule->base + rule->growth * sqrt((double)terms) + rule->roundings * tolerance.relative;
    /* A rule this loose allows for f16 inside the kernel, and so for its underflow. */
    if (rule->base >= 2e-3)
        tolerance.absolute = 0x1p-14;
    return tolerance;
}
