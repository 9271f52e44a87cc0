#include "reference/vector.h"

#define LANES 8

typedef float floats __attribute__((vector_size(LANES * sizeof(float)), aligned(sizeof(float)), may_alias));

#define LANES_AT(address) (*(const floats *)(address))
#define SUM_OF_LANES(v) ((((v)[0] + (v)[4]) + ((v)[2] + (v)[6])) + (((v)[1] + (v)[5]) + ((v)[3] + (v)[7])))

GGSCOPE_VECTORISED static double dot(const double *a, const double *b, int64_t count)
{
    double sum = 0;
    GGSCOPE_SIMD(reduction(+ : sum))
    for (int64_t i = 0; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

double ggscope_dot(const double *a, const double *b, int64_t count)
{
    return dot(a, b, count);
}

GGSCOPE_VECTORISED static void add_scaled(double *restrict sums, const double *restrict values, double factor,
                                          int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] += factor * values[i];
}

void ggscope_add_scaled(double *restrict sums, const double *restrict values, double factor, int64_t count)
{
    add_scaled(sums, values, factor, count);
}

GGSCOPE_VECTORISED static double soft_max(double *logits, int64_t count, double sink)
{
    double top = sink;
    GGSCOPE_SIMD(reduction(max : top))
    for (int64_t i = 0; i < count; i++)
        top = ggscope_larger(logits[i], top);
    double total = ggscope_exp(sink - top);
    GGSCOPE_SIMD(reduction(+ : total))
    for (int64_t i = 0; i < count; i++) {
        logits[i] = ggscope_exp(logits[i] - top);
        total += logits[i];
    }
    double share = 1 / total;
    for (int64_t i = 0; i < count; i++)
        logits[i] *= share;
    return top + log(total);
}

double ggscope_soft_max(double *logits, int64_t count, double sink)
{
    return soft_max(logits, count, sink);
}

GGSCOPE_VECTORISED static void noisy_dots(const float *weights, int64_t stride, const int32_t *rows, int64_t row_count,
                                          const float *factors, const float *variances, int64_t length,
                                          struct ggscope_noisy_sum *out)
{
    for (int64_t r = 0; r < row_count; r++) {
        const float *row = weights + rows[r] * stride;
        floats sums[2] = { { 0 } };
        floats noise[2] = { { 0 } };
        int64_t i = 0;
        for (; i + 2 * LANES <= length; i += 2 * LANES) {
            for (int half = 0; half < 2; half++) {
                floats weight = LANES_AT(row + i + half * LANES);
                sums[half] += weight * LANES_AT(factors + i + half * LANES);
                noise[half] += weight * weight * LANES_AT(variances + i + half * LANES);
            }
        }
        sums[0] += sums[1];
        noise[0] += noise[1];
        struct ggscope_noisy_sum sum = { SUM_OF_LANES(sums[0]), SUM_OF_LANES(noise[0]) };
        for (; i < length; i++) {
            sum.value += row[i] * factors[i];
            sum.variance += row[i] * row[i] * variances[i];
        }
        out[r] = sum;
    }
}

void ggscope_noisy_dots(const float *weights, int64_t stride, const int32_t *rows, int64_t row_count,
                        const float *factors, const float *variances, int64_t length, struct ggscope_noisy_sum *out)
{
    noisy_dots(weights, stride, rows, row_count, factors, variances, length, out);
}

/* Takes a few vectors of columns at a time, so that their sums stay in registers. */
GGSCOPE_VECTORISED static void add_noisy_rows(const float *values, int64_t length, const int32_t *rows,
                                              int64_t row_count, const float *factors, const float *variances,
                                              double *sums, double *noise)
{
    enum {
        VECTORS = 4
    };
    int64_t first = 0;
    for (; first + VECTORS * LANES <= length; first += VECTORS * LANES) {
        floats totals[VECTORS] = { { 0 } };
        floats squares[VECTORS] = { { 0 } };
        for (int64_t r = 0; r < row_count; r++) {
            for (int v = 0; v < VECTORS; v++) {
                floats value = LANES_AT(values + rows[r] * length + first + v * LANES);
                totals[v] += value * factors[r];
                squares[v] += value * value * variances[r];
            }
        }
        float parts[2][VECTORS * LANES];
        memcpy(parts[0], totals, sizeof totals);
        memcpy(parts[1], squares, sizeof squares);
        for (int i = 0; i < VECTORS * LANES; i++) {
            sums[first + i] += parts[0][i];
            noise[first + i] += parts[1][i];
        }
    }
    for (int64_t r = 0; first < length && r < row_count; r++) {
        const float *row = values + rows[r] * length;
        GGSCOPE_SIMD()
        for (int64_t i = first; i < length; i++) {
            sums[i] += row[i] * factors[r];
            noise[i] += row[i] * row[i] * variances[r];
        }
    }
}

void ggscope_add_noisy_rows(const float *values, int64_t length, const int32_t *rows, int64_t row_count,
                            const float *factors, const float *variances, double *sums, double *noise)
{
    add_noisy_rows(values, length, rows, row_count, factors, variances, sums, noise);
}

GGSCOPE_VECTORISED static float dot_floats(const float *a, const float *b, int64_t count)
{
    floats sums = { 0 };
    int64_t i = 0;
    for (; i + LANES <= count; i += LANES)
        sums += LANES_AT(a + i) * LANES_AT(b + i);
    float sum = SUM_OF_LANES(sums);
    for (; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

float ggscope_dot_floats(const float *a, const float *b, int64_t count)
{
    return dot_floats(a, b, count);
}

GGSCOPE_VECTORISED static void add_scaled_floats(float *restrict sums, const float *restrict values, float factor,
                                                 int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        sums[i] += factor * values[i];
}

void ggscope_add_scaled_floats(float *restrict sums, const float *restrict values, float factor, int64_t count)
{
    add_scaled_floats(sums, values, factor, count);
}
