/* How far an honest result may lie from the true one. */
#ifndef GGSCOPE_REFERENCE_TOLERANCE_H
#define GGSCOPE_REFERENCE_TOLERANCE_H

#include "reference/op.h"

/* The ops that sum products of their first two sources, and that a GPU may give to its matrix units. */
#define GGSCOPE_PRODUCT_OPS "MUL_MAT MUL_MAT_ID OUT_PROD CONV_2D CONV_3D CONV_TRANSPOSE_1D CONV_TRANSPOSE_2D"

enum ggscope_operands_kind {
    GGSCOPE_ANY_OPERANDS,
    GGSCOPE_QUANTISED_OPERAND,
    GGSCOPE_BF16_OPERAND
};

struct ggscope_tolerance_rule {
    const char *ops; /* space-separated; NULL in the last rule, which takes the rest */
    enum ggscope_operands_kind operands;
    double base;
    double growth;    /* times the square root of the number of terms */
    double roundings; /* units in the last place of the output's type */
    const char *reason;
};

/* All of them, in order. */
const struct ggscope_tolerance_rule *ggscope_tolerance_rules(void);
/* The first rule that fits. */
const struct ggscope_tolerance_rule *ggscope_tolerance_rule(const struct ggscope_ggml *ggml,
                                                            const struct ggscope_node *node);

/* An element may be off by `relative` times its size, or by `absolute` if that is more. */
struct ggscope_tolerance {
    double relative;
    double absolute;
    double overflow; /* from this size on, infinity is right too */
};

struct ggscope_tolerance ggscope_tolerance_for(const struct ggscope_ggml *ggml, const struct ggscope_node *node,
                                               const struct ggscope_type *output, int64_t terms);

#endif
