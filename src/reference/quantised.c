#include "reference/quantised.h"

#include <math.h>
#include <string.h>

#include "reference/vector.h"

/* A block's scale is rounded to f16, by a GPU perhaps toward zero. That moves a value by at most this share of the
 * block's largest; by the second figure if the value also went to the other of two equally near steps; and by the
 * third if the scale is subnormal. */
#define SCALE_ROUNDING 0x1p-10
#define WORST_SCALE_ROUNDING 0x1.ap-10
#define SUBNORMAL_ROUNDING 0x1p-17
/* With a minimum, the scale spans up to twice the largest value, and the minimum is rounded too. */
#define MINIMUM_GROWTH 3
/* Values this near each other may be equal to a device that computed them in f32. */
#define TIE 1e-5
/* An error in a value moves that value, and may move the block's scale and its offset. */
#define CARRIED_GROWTH 3
/* Fewer may all differ by chance. */
#define FEWEST_DIFFERING 4
/* Real blocks may all be alike, and so all meet the same tie. Then the errors must be larger too. */
#define REAL_ERROR_GROWTH 1.01

static bool has_failed(const struct ggscope_block_tally *tally, const struct ggscope_block_counts *counts)
{
    return counts->differing >= FEWEST_DIFFERING &&
           (double)counts->differing > GGSCOPE_MOST_DIFFERING_BLOCKS * (double)counts->count &&
           (tally->is_seeded || counts->error_squares > REAL_ERROR_GROWTH * counts->quantiser_squares);
}

static void add_counts(struct ggscope_block_counts *sum, const struct ggscope_block_counts *part)
{
    const struct ggscope_block_counts before = *sum;
    if (!before.differing)
        *sum = *part;
    sum->count = before.count + part->count;
    sum->differing = before.differing + part->differing;
    sum->error_squares = before.error_squares + part->error_squares;
    sum->quantiser_squares = before.quantiser_squares + part->quantiser_squares;
}

static void end_row(struct ggscope_block_tally *tally)
{
    if (!tally->failed.count && has_failed(tally, &tally->row)) {
        tally->failed = tally->row;
        tally->is_row = true;
    }
    add_counts(&tally->whole, &tally->row);
    tally->row = (struct ggscope_block_counts){ 0 };
}

/* One block of the output, and what it is judged by. */
struct block {
    int64_t column;
    const double *expected, *actual;
    double low, high; /* of the true values and zero */
    double slack;     /* what the true values' own errors and a subnormal scale may add to an error */
    float quantised[GGSCOPE_MAX_BLOCK];
};

/* What the roundings above are shares of. A type whose scale is searched for may have a minimum too. */
static double rounded_span(const struct ggscope_type *type, const struct block *block)
{
    return ggscope_larger(block->high, -block->low) *
           (type->has_minimum || !type->has_fixed_scale ? MINIMUM_GROWTH : 1);
}

/* A value halfway between two steps may go to either, so it is the distances from the true value that are compared. */
static void count_block(struct ggscope_block_tally *tally, const struct block *block)
{
    struct ggscope_block_counts counts = { .count = 1 };
    double excess = SCALE_ROUNDING * rounded_span(tally->type, block) + block->slack;
    for (int64_t i = 0; i < tally->type->block; i++) {
        double error = fabs(block->actual[i] - block->expected[i]);
        double quantiser_error = fabs(block->quantised[i] - block->expected[i]);
        counts.error_squares += error * error;
        counts.quantiser_squares += quantiser_error * quantiser_error;
        if (!(error - quantiser_error > excess))
            continue;
        excess = error - quantiser_error;
        counts.differing = 1;
        counts.actual = block->actual[i];
        counts.quantised = block->quantised[i];
        const int64_t *at = tally->at;
        memcpy(counts.example, GGSCOPE_INDEX(block->column + i, at[1], at[2], at[3]), sizeof counts.example);
    }
    add_counts(&tally->row, &counts);
}

static void limit_block(const struct ggscope_block_tally *tally, const struct block *block, double *limits)
{
    double largest = ggscope_larger(block->high, -block->low);
    double worst = largest * 0x1p-10;
    for (int64_t i = 0; i < tally->type->block; i++)
        worst = ggscope_larger(worst, fabs(block->quantised[i] - block->expected[i]));
    /* The scale may take the sign of the largest value, so a tie between the two ends leaves a choice. */
    bool has_choice = !tally->type->has_fixed_scale || fabs(block->high + block->low) <= TIE * largest + block->slack;
    double slack = WORST_SCALE_ROUNDING * rounded_span(tally->type, block) + block->slack;
    for (int64_t i = 0; i < tally->type->block; i++) {
        double own = has_choice ? INFINITY : fabs(block->quantised[i] - block->expected[i]) + slack;
        limits[i] = ggscope_smaller(tally->tolerance * worst, own);
    }
}

static void add_block(struct ggscope_block_tally *tally, struct block *block, const float *carried, double *limits)
{
    const struct ggscope_type *type = tally->type;
    bool is_same = true;
    bool is_finite = true;
    block->low = block->high = 0;
    block->slack = SUBNORMAL_ROUNDING;
    for (int64_t i = 0; i < type->block; i++) {
        is_same &= block->actual[i] == block->expected[i];
        is_finite &= isfinite(block->expected[i]) != 0;
        block->low = ggscope_smaller(block->low, block->expected[i]);
        block->high = ggscope_larger(block->high, block->expected[i]);
        if (carried)
            block->slack = ggscope_larger(block->slack, SUBNORMAL_ROUNDING + CARRIED_GROWTH * carried[i]);
    }
    if (is_same || !is_finite || !type->encode) {
        double error = is_same || !is_finite ? 0 : ggscope_larger(block->high, -block->low) / 2;
        for (int64_t i = 0; i < type->block; i++)
            limits[i] = tally->tolerance * error;
        return;
    }
    float packed[GGSCOPE_MAX_BLOCK];
    ggscope_type_encode(type, block->expected, type->block, (char *)packed);
    type->decode(packed, block->quantised, type->block);
    count_block(tally, block);
    limit_block(tally, block, limits);
}

void ggscope_block_tally_add(struct ggscope_block_tally *tally, const int64_t *at, int64_t count,
                             const double *expected, const double *actual, const float *carried, double *limits)
{
    if (at[1] != tally->at[1] || at[2] != tally->at[2] || at[3] != tally->at[3])
        end_row(tally);
    memcpy(tally->at, at, sizeof tally->at);
    struct block block;
    for (int64_t first = 0; first < count; first += tally->type->block) {
        block.column = at[0] + first;
        block.expected = expected + first;
        block.actual = actual + first;
        add_block(tally, &block, carried ? carried + first : NULL, limits + first);
    }
}

void ggscope_block_tally_finish(struct ggscope_block_tally *tally)
{
    end_row(tally);
    if (has_failed(tally, &tally->whole)) {
        tally->failed = tally->whole;
        tally->is_row = false;
    }
}
