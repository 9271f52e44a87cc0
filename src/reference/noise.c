#include "reference/noise.h"

#include "reference/vector.h"

#define Q8_BLOCK 32
#define Q8_LEVELS 127
/* Both factors may be rounded to f16, or cut off to TF32. */
#define FLOAT_NOISE 4e-4
/* Dequantising in f16 rounds a scale, a product and a minimum, each of about the size of the block's largest weight. */
#define DEQUANTISING_NOISE 7e-4
/* What is left where no input is rounded: f32's own arithmetic, with room to spare. */
#define LEAST_NOISE 1e-4
/* Half the step of f16's subnormal numbers, over the root of 3. */
#define SUBNORMAL_NOISE 1.7e-8
/* The square of a block's offset (its minimum, or 8 steps in q4_0) over the mean square of its weights. */
#define OFFSET_SQUARED 5

struct ggscope_rounding ggscope_rounding_for(const struct ggscope_type *weights, const struct ggscope_type *factor)
{
    return (struct ggscope_rounding){
        .block = weights->encoding != GGSCOPE_BLOCKS   ? 0
                 : weights->block == GGSCOPE_MAX_BLOCK ? GGSCOPE_MAX_BLOCK
                                                       : Q8_BLOCK,
        .has_offset = weights->has_offset,
        .is_bf16 = weights->encoding == GGSCOPE_BF16 || factor->encoding == GGSCOPE_BF16,
    };
}

static inline float largest_of(const float *values, int64_t count)
{
    float largest = 0;
    GGSCOPE_SIMD(reduction(max : largest))
    for (int64_t i = 0; i < count; i++)
        largest = fabsf(values[i]) > largest ? fabsf(values[i]) : largest;
    return largest;
}

/* `per_step` is the inverse of `step`, or 0. */
static inline float quantised(float value, float step, float per_step)
{
    const float rounder = 0x1.8p23F;
    float shifted = value * per_step + rounder;
    return (shifted - rounder) * step;
}

static inline float inverse_of(float step)
{
    return step > 1e-30F ? 1 / step : 0;
}

struct block_sums {
    double residues; /* of all blocks */
    double peak;
};

/* Adds the noise of up to 32 factors, in a block whose largest is `largest`. A factor below half a step is lost whole,
 * as most are beside an outlier. CUDA multiplies the weights' offset by the sum of the factors before rounding, so the
 * block's residues meet that offset too. */
static inline void add_block_noise(const float *factors, int64_t count, float largest, struct ggscope_rounding rounding,
                                   float *variances, struct block_sums *sums)
{
    float own_step = largest_of(factors, count) / Q8_LEVELS;
    float per_step = inverse_of(own_step);
    float sum = 0;
    float residues = 0;
    float distance = 0;
    GGSCOPE_SIMD(reduction(+ : sum, residues, distance))
    for (int64_t i = 0; i < count; i++) {
        float residue = quantised(factors[i], own_step, per_step) - factors[i];
        sum += factors[i];
        residues += residue;
        distance += fabsf(residue);
    }
    sums->residues += rounding.has_offset ? residues : 0;
    sums->peak = ggscope_larger(fabsf(sum), sums->peak);

    float step = rounding.trusts_steps && distance == 0 ? 0 : largest / Q8_LEVELS;
    float rounded_sum = (float)GGSCOPE_F16_NOISE * sum;
    float offset =
        rounding.has_offset ? OFFSET_SQUARED * (residues * residues + rounded_sum * rounded_sum) / Q8_BLOCK : 0;
    for (int64_t i = 0; i < count; i++)
        variances[i] = offset + (fabsf(factors[i]) < step / 2 ? factors[i] * factors[i] : step * step / 12);
}

GGSCOPE_VECTORISED static struct block_sums quantising_noise(struct ggscope_rounding rounding, const float *factors,
                                                             int64_t count, float *variances)
{
    struct block_sums sums = { 0 };
    for (int64_t first = 0; first < count; first += rounding.block) {
        int64_t end = ggscope_min(first + rounding.block, count);
        float largest = largest_of(factors + first, end - first);
        int64_t part = first;
        for (; part + Q8_BLOCK <= end; part += Q8_BLOCK)
            add_block_noise(factors + part, Q8_BLOCK, largest, rounding, variances + part, &sums);
        if (part < end)
            add_block_noise(factors + part, end - part, largest, rounding, variances + part, &sums);
    }
    return sums;
}

/* `shared` is the part of the relative variance that the elements of a row have in common. */
GGSCOPE_VECTORISED static struct ggscope_row_noise add_float_noise(const float *factors, int64_t count, double squares,
                                                                   double shared, double own, double least,
                                                                   float *variances)
{
    double along = 0;
    double total = 0;
    double total_squares = 0;
    GGSCOPE_SIMD(reduction(+ : along, total, total_squares))
    for (int64_t i = 0; i < count; i++) {
        double square = (double)factors[i] * factors[i];
        double variance = variances[i] + shared * square;
        along += square * variance;
        total += variance;
        total_squares += variance * variance;
        variances[i] = (float)(variance + own * square + least);
    }
    if (!(total_squares > 0 && total_squares < INFINITY))
        return (struct ggscope_row_noise){ 0 };
    return (struct ggscope_row_noise){ sqrt(along) / squares, total * total / total_squares };
}

struct ggscope_factor_noise ggscope_noise_of_factors(struct ggscope_rounding rounding, double relative,
                                                     const float *factors, int64_t count, float *variances)
{
    if (count <= 0)
        return (struct ggscope_factor_noise){ 0 };
    struct block_sums sums = { 0 };
    if (rounding.block)
        sums = quantising_noise(rounding, factors, count, variances);
    else
        memset(variances, 0, (size_t)count * sizeof *variances);

    /* Errors that do not shrink with a weight are spread over all of the row's weights. */
    double squares = ggscope_dot_floats(factors, factors, count);
    double spread = rounding.block ? DEQUANTISING_NOISE : LEAST_NOISE;
    double least = (spread * spread * squares + OFFSET_SQUARED * sums.residues * sums.residues / 9) / (double)count +
                   SUBNORMAL_NOISE * SUBNORMAL_NOISE;
    double noise = rounding.is_bf16 ? GGSCOPE_BF16_NOISE + GGSCOPE_F16_NOISE : rounding.is_exact ? 0 : FLOAT_NOISE;
    return (struct ggscope_factor_noise){
        add_float_noise(factors, count, squares, noise * noise, relative, least, variances), sums.peak
    };
}

static float cut_to_bits(float value, int bits, bool rounds)
{
    int exponent;
    float scaled = ldexpf(frexpf(value, &exponent), bits);
    return ldexpf(rounds ? rintf(scaled) : truncf(scaled), exponent - bits);
}

float ggscope_noise_cut_to_bf16(float value)
{
    return cut_to_bits(value, 8, false);
}

bool ggscope_noise_fits_bf16(const float *values, int64_t count)
{
    for (int64_t i = 0; i < count; i++)
        if (ggscope_noise_cut_to_bf16(values[i]) != values[i])
            return false;
    return true;
}

void ggscope_noise_convert(struct ggscope_rounding rounding, int way, const float *factors, int64_t count, float *out)
{
    if (!rounding.block) {
        /* To f16, to TF32 by cutting off, and to bf16. */
        for (int64_t i = 0; i < count; i++)
            out[i] = cut_to_bits(factors[i], way == 2 && rounding.is_bf16 ? 8 : 11, way != 1);
        return;
    }
    /* q8_0 and q8_1, CUDA's wider blocks for q2_K, and q8_K. */
    static const int64_t blocks[GGSCOPE_CONVERSIONS] = { Q8_BLOCK, 2 * Q8_BLOCK, GGSCOPE_MAX_BLOCK };
    int64_t block = ggscope_min(blocks[way], rounding.block);
    for (int64_t first = 0; first < count; first += block) {
        int64_t end = ggscope_min(first + block, count);
        float step = largest_of(factors + first, end - first) / Q8_LEVELS;
        for (int64_t i = first; i < end; i++)
            out[i] = quantised(factors[i], step, inverse_of(step));
    }
}
