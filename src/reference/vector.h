/* The inner loops of the reference, written so that compilers vectorise them. */
#ifndef GGSCOPE_REFERENCE_VECTOR_H
#define GGSCOPE_REFERENCE_VECTOR_H

#include <math.h>
#include <stdint.h>
#include <string.h>

/* For a static function: compiles it for AVX2 as well, and picks one at load time. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__)
#define GGSCOPE_VECTORISED __attribute__((target_clones("avx2", "default")))
#else
#define GGSCOPE_VECTORISED
#endif

/* A loop whose sums may be taken in any order. The argument is OpenMP's, as in `reduction(+ : total)`. */
#define GGSCOPE_PRAGMA(text) _Pragma(#text)
#define GGSCOPE_SIMD(...) GGSCOPE_PRAGMA(omp simd __VA_ARGS__)

/* Unlike fmax and fmin, these are one instruction. They give `b` if either is NaN. */
static inline double ggscope_larger(double a, double b)
{
    return a > b ? a : b;
}

static inline double ggscope_smaller(double a, double b)
{
    return a < b ? a : b;
}

/* exp to 3 parts in 10^13, with no call and no branch. Results below 10^-300 are 0. */
static inline double ggscope_exp(double x)
{
    const double rounder = 0x1.8p52;
    double shifted = x * 1.4426950408889634 + rounder;
    double r = x - (shifted - rounder) * 0.6931471805599453;
    double r2 = r * r;
    double r4 = r2 * r2;
    double series = 1 + r + r2 * (1.0 / 2 + r * (1.0 / 6)) +
                    r4 * (1.0 / 24 + r * (1.0 / 120) + r2 * (1.0 / 720 + r * (1.0 / 5040)) +
                          r4 * (1.0 / 40320 + r * (1.0 / 362880) + r2 * (1.0 / 3628800)));
    uint64_t bits;
    memcpy(&bits, &shifted, sizeof bits);
    bits = (bits + 1023) << 52;
    double power;
    memcpy(&power, &bits, sizeof power);
    return x < -690 ? 0 : x > 709 ? INFINITY : series * power;
}

double ggscope_dot(const double *a, const double *b, int64_t count);
void ggscope_add_scaled(double *restrict sums, const double *restrict values, double factor, int64_t count);

/* Turns logits into probabilities; `sink` is one more logit with no output, or -INFINITY. Returns the logarithm of the
 * sum of exponentials. A row of -INFINITY alone becomes NaN. */
double ggscope_soft_max(double *logits, int64_t count, double sink);

/* The rest is in f32, for products and attention, whose tolerances are a thousand times f32's rounding. */

/* A sum of weights times factors, and the variance that it gets from the factors' own. */
struct ggscope_noisy_sum {
    float value;
    float variance;
};

/* One sum for each of the listed rows of `weights`, which are `stride` apart. */
void ggscope_noisy_dots(const float *weights, int64_t stride, const int32_t *rows, int64_t row_count,
                        const float *factors, const float *variances, int64_t length, struct ggscope_noisy_sum *out);
/* Adds the listed rows times their factors to `sums`, and their squares times the variances to `noise`. */
void ggscope_add_noisy_rows(const float *values, int64_t length, const int32_t *rows, int64_t row_count,
                            const float *factors, const float *variances, double *sums, double *noise);

float ggscope_dot_floats(const float *a, const float *b, int64_t count);
void ggscope_add_scaled_floats(float *restrict sums, const float *restrict values, float factor, int64_t count);

#endif
