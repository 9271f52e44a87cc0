/* Tests of many elements together, which find what is too small to show in any one: a wrong scale, a bias, and more
 * error energy than rounding explains. They apply to each row and to the whole output. */
#ifndef GGSCOPE_REFERENCE_STATISTICS_H
#define GGSCOPE_REFERENCE_STATISTICS_H

#include "reference/noise.h"
#include "reference/tolerance.h"

/* Sums over elements. Errors, true values and the constant 1 are each divided by the element's limit. */
struct ggscope_moments {
    double count;
    double error;
    double value;
    double error_error;
    double error_value;
    double value_value;
    double error_one;
    double value_one;
    double one_one;
};

enum ggscope_symptom {
    GGSCOPE_SYMPTOM_NONE,
    GGSCOPE_SYMPTOM_SCALE,
    GGSCOPE_SYMPTOM_BIAS,
    GGSCOPE_SYMPTOM_ENERGY
};

/* The test that was failed by the widest margin. Both figures are shares of the true values' root mean square. */
struct ggscope_deviation {
    enum ggscope_symptom symptom;
    double found;
    double allowed;
    uint64_t count; /* of the elements behind it */
    bool is_row;
    int64_t row[4];
};

/* Start from the first three fields. */
struct ggscope_statistics {
    struct ggscope_tolerance tolerance;
    bool is_seeded;
    double sigmas; /* how many standard deviations count as proof */

    struct ggscope_deviation deviation;
    int64_t at[4];
    struct ggscope_row_noise row_noise;
    struct ggscope_moments row;
    struct ggscope_moments whole;
    double freedom;
    double scale_noise;   /* of the rows, each times its weight in the whole */
    double scale_squares; /* of those products */
};

/* Whether these tests can find anything that the test of each element would not. */
bool ggscope_statistics_apply(const struct ggscope_tolerance *tolerance, bool is_seeded);
/* Pieces of one row must come one after another. An element with a number that is not finite is left out. */
void ggscope_statistics_add(struct ggscope_statistics *statistics, const int64_t *at, int64_t count,
                            const double *expected, const double *actual, const double *limits,
                            struct ggscope_row_noise noise);
void ggscope_statistics_finish(struct ggscope_statistics *statistics);

#endif
