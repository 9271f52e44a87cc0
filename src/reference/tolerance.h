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
    GGSCOPE_TOLERANCE_F16_FACTORS,
    GGSCOPE_TOLERANCE_ATTENTION,
    GGSCOPE_TOLERANCE_MATRIX,
    GGSCOPE_TOLERANCE_PRODUCT = GGSCOPE_TOLERANCE_MATRIX + 2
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
    double scale;     /* not 0 if errors are mostly random: how much of an error may still be a common factor */
    bool gives_noise; /* the op works out each element's standard deviation from its inputs */
    double energy;    /* not 0 if the errors' root mean square is limited too: to this share of the values' */
};

const struct ggscope_tolerance_rule *ggscope_tolerance_rules(enum ggscope_tolerance_class kind);

/* How many standard deviations an element may be off, where the op gives them: once in 10^10 for a normal error. */
#define GGSCOPE_NOISE_SIGMAS 6.5

/* An element may be off by `relative` times its size, or by `absolute` if that is more; with `gives_noise`, by
 * `relative` times its value, `absolute` and its noise together. */
struct ggscope_tolerance {
    double relative;
    double absolute;
    double overflow; /* from this size on, infinity is right too */
    /* How much too large or too small all elements together may be. 0 where that is not tested. */
    double growing;
    double shrinking;
    double energy;  /* the same for the errors' root mean square, as a share of the values' */
    bool is_random; /* errors are like noise, and an element's limit is at least six standard deviations */
    bool gives_noise;
    bool keeps_blocks; /* one that should hold what it held before must be exact */
};

struct ggscope_tolerance ggscope_tolerance_for(const struct ggscope_ggml *ggml, const struct ggscope_node *node,
                                               enum ggscope_tolerance_class kind, const struct ggscope_type *output,
                                               int64_t terms);

#endif
