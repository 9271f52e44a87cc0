/* What correct kernels do to the numbers in a product, as variances. docs/reference.md gives the sources. */
#ifndef GGSCOPE_REFERENCE_NOISE_H
#define GGSCOPE_REFERENCE_NOISE_H

#include "reference/tensor.h"

#include <math.h>

/* The standard deviation of one rounding to the nearest, relative to the number. TF32 is as precise as f16. */
#define GGSCOPE_F16_NOISE 2.1e-4
#define GGSCOPE_BF16_NOISE 1.7e-3
#define GGSCOPE_F16_MAX 65504

/* How a kernel may convert activations or queries, which follows from the type that they are multiplied by. */
struct ggscope_rounding {
    int64_t block;     /* they may be quantised to 8 bits in blocks of up to this many; 0 if not */
    bool has_offset;   /* of the weights, which meets the sum of a block */
    bool is_bf16;      /* they may be rounded to bf16 */
    bool is_exact;     /* both factors are known to fit every float type */
    bool trusts_steps; /* whole multiples of a block's step, which ggml's quantisers keep, get no noise */
};

struct ggscope_rounding ggscope_rounding_for(const struct ggscope_type *weights, const struct ggscope_type *factor);

/* The errors of one row of a result are not independent, since its elements share their rounded inputs. */
struct ggscope_row_noise {
    double scale;   /* the standard deviation of a factor that is common to the row */
    double freedom; /* how many independent errors the row has at most; 0 for as many as it has elements */
};

struct ggscope_factor_noise {
    struct ggscope_row_noise row;
    double peak; /* the largest sum of a block, which kernels keep in f16 */
};

/* Sets `variances` so that their sum, weighted with the squared weights, is the variance of the product. `relative` is
 * a further variance for each factor, as a share of its square. */
struct ggscope_factor_noise ggscope_noise_of_factors(struct ggscope_rounding rounding, double relative,
                                                     const float *factors, int64_t count, float *variances);

/* The ways in which ggml's backends convert factors. */
#define GGSCOPE_CONVERSIONS 3
/* `out` may be `factors`. */
void ggscope_noise_convert(struct ggscope_rounding rounding, int way, const float *factors, int64_t count, float *out);

float ggscope_noise_cut_to_bf16(float value);
bool ggscope_noise_fits_bf16(const float *values, int64_t count);

/* A sum kept in f16 loses terms below half its last place, and rounds like terms alike, so those errors add up instead
 * of cancelling. Start from { .unit }, the last place of the running sum as a share of it. */
struct ggscope_drift {
    double unit;
    double sum;
    double latest;
    double lost;
};

static inline void ggscope_drift_add(struct ggscope_drift *drift, double term)
{
    drift->sum += term;
    double place = drift->unit * fabs(drift->sum);
    if (fabs(term - drift->latest) < place)
        drift->lost += fabs(term) < place / 2 ? term : copysign(place / 2, term);
    drift->latest = term;
}

#endif
