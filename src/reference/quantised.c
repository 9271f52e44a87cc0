#include "reference/quantised.h"

#include <math.h>
#include <string.h>

#include "reference/vector.h"

/* A block's scale and offset are rounded to f16, by a GPU perhaps toward zero. Together they move a value by at most
 * this share of the block's largest, or by the second figure if they are subnormal. */
#define SCALE_ROUNDING 0x3p-10
#define SUBNORMAL_ROUNDING 0x1p-17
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

/* Gives the furthest that quantising moves any value, but no less than the rounding of an f16 scale. A value halfway
 * between two steps may go to either, so it is the distances from the true value that are compared. */
static double add_block(struct ggscope_block_tally *tally, int64_t column, const double *expected, const double *actual,
                        const float *carried)
{
    const struct ggscope_type *type = tally->type;
    double largest = 0;
    double most_carried = 0;
    bool is_same = true;
    for (int64_t i = 0; i < type->block; i++) {
        if (!isfinite(expected[i]))
            return 0;
        is_same &= actual[i] == expected[i];
        largest = ggscope_larger(largest, fabs(expected[i]));
        most_carried = ggscope_larger(most_carried, carried ? carried[i] : 0);
    }
    if (is_same || !type->encode)
        return is_same ? 0 : largest / 2;

    float packed[GGSCOPE_MAX_BLOCK];
    float quantised[GGSCOPE_MAX_BLOCK];
    ggscope_type_encode(type, expected, type->block, (char *)packed);
    type->decode(packed, quantised, type->block);
    struct ggscope_block_counts block = { .count = 1 };
    double worst = largest * 0x1p-10;
    double excess = SCALE_ROUNDING * largest + SUBNORMAL_ROUNDING + CARRIED_GROWTH * most_carried;
    for (int64_t i = 0; i < type->block; i++) {
        double error = fabs(actual[i] - expected[i]);
        double quantiser_error = fabs(quantised[i] - expected[i]);
        worst = ggscope_larger(worst, quantiser_error);
        block.error_squares += error * error;
        block.quantiser_squares += quantiser_error * quantiser_error;
        if (!(error - quantiser_error > excess))
            continue;
        excess = error - quantiser_error;
        block.differing = 1;
        block.actual = actual[i];
        block.quantised = quantised[i];
        memcpy(block.example, GGSCOPE_INDEX(column + i, tally->at[1], tally->at[2], tally->at[3]),
               sizeof block.example);
    }
    add_counts(&tally->row, &block);
    return worst;
}

void ggscope_block_tally_add(struct ggscope_block_tally *tally, const int64_t *at, int64_t count,
                             const double *expected, const double *actual, const float *carried, double *errors)
{
    if (at[1] != tally->at[1] || at[2] != tally->at[2] || at[3] != tally->at[3])
        end_row(tally);
    memcpy(tally->at, at, sizeof tally->at);
    for (int64_t first = 0; first < count; first += tally->type->block) {
        double error =
            add_block(tally, at[0] + first, expected + first, actual + first, carried ? carried + first : NULL);
        for (int64_t i = first; i < first + tally->type->block; i++)
            errors[i] = error;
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
