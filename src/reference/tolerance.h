/* How far a correct result may lie from the true one. */
#ifndef GGSCOPE_REFERENCE_TOLERANCE_H
#define GGSCOPE_REFERENCE_TOLERANCE_H

#include "reference/tensor.h"

/* What an op's row names. Each is the place of its first rule in tolerance.c, which gives the figures and the reasons.
 * The rules from there on are tried until one fits the operands. */
enum ggscope_tolerance_class {
    GGSCOPE_TOLERANCE_DEFAULT,
    GGSCOPE_TOLERANCE_CONVERSION,
    GGSCOPE_TOLERANCE_EXACT,
    GGSCOPE_TOLERANCE_ARITHMETIC,
    GGSCOPE_TOLERANCE_F16_TABLE,
    GGSCOPE_TOLERANCE_SINE,
    GGSCOPE_TOLERANCE_EXPONENTIAL,
    GGSCOPE_TOLERANCE_SUM,
    GGSCOPE_TOLERANCE_EXPONENTIAL_SUM,
    GGSCOPE_TOLERANCE_COORDINATES,
    GGSCOPE_TOLERANCE_RECURRENCE,
    GGSCOPE_TOLERANCE_CHUNKED,
    GGSCOPE_TOLERANCE_ATTENTION,
    GGSCOPE_TOLERANCE_PRODUCT = GGSCOPE_TOLERANCE_ATTENTION + 3
};

enum ggscope_operands_kind {
    GGSCOPE_ANY_OPERANDS,
    GGSCOPE_QUANTISED_OPERAND,
    GGSCOPE_BF16_OPERAND
};

struct ggscope_tolerance_rule {
    enum ggscope_operands_kind operands;
    double base;
    double growth;    /* times the square root of the number of terms */
    double roundings; /* units in the last place of the output's type */
    const char *reason;
};

const struct ggscope_tolerance_rule *ggscope_tolerance_rules(enum ggscope_tolerance_class kind);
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
