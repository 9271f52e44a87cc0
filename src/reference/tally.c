#include "reference/tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* A checksum that is nearer than this share of its limit is no suspect. */
#define LEAST_SUSPECT_SHARE 0.1
#define PROOF_SIGMAS 6

/* Part of a row, at most GGSCOPE_SPAN long. */
struct piece {
    const int64_t *at;
    int64_t count;
    const struct ggscope_term *terms;
    double expected[GGSCOPE_SPAN];
    double actual[GGSCOPE_SPAN];
    double limits[GGSCOPE_SPAN];
    double typical; /* the root mean square of the true values, once it is needed */
};

void ggscope_tally_start(struct ggscope_reference_tally *tally, struct ggscope_tensor *output,
                         struct ggscope_tolerance tolerance, bool is_seeded, struct ggscope_reference_verdict *verdict)
{
    *tally = (struct ggscope_reference_tally){
        .output = output,
        .tolerance = tolerance,
        .verdict = verdict,
        .statistics = { .tolerance = tolerance, .is_seeded = is_seeded, .sigmas = PROOF_SIGMAS },
        .blocks = { .type = &output->type, .tolerance = tolerance.relative, .is_seeded = is_seeded },
        .counts_values = true,
        .counts_blanks = true,
        .weighs = ggscope_statistics_apply(&tolerance, is_seeded),
        .worst_share = -1,
    };
    *verdict = (struct ggscope_reference_verdict){
        .tolerance = tolerance.relative,
        .total = (uint64_t)ggscope_tensor_elements(output),
    };
}

GGSCOPE_VECTORISED static void find_limits(struct ggscope_tolerance tolerance, const struct ggscope_term *terms,
                                           int64_t count, double *restrict values, double *restrict limits)
{
    for (int64_t i = 0; tolerance.gives_noise && i < count; i++) {
        values[i] = terms[i].value;
        limits[i] = tolerance.relative * fabs(values[i]) + GGSCOPE_NOISE_SIGMAS * terms[i].size + tolerance.absolute;
    }
    for (int64_t i = 0; !tolerance.gives_noise && i < count; i++) {
        values[i] = terms[i].value;
        limits[i] =
            ggscope_larger(tolerance.relative * ggscope_larger(terms[i].size, fabs(values[i])), tolerance.absolute);
    }
}

void ggscope_tally_limits(const struct ggscope_tolerance *tolerance, const struct ggscope_term *terms, int64_t count,
                          double *values, double *limits)
{
    find_limits(*tolerance, terms, count, values, limits);
}

static const char *bytes_at(const struct ggscope_tensor *tensor, const int64_t *at, int64_t column)
{
    return ggscope_tensor_address(tensor, GGSCOPE_INDEX(column, at[1], at[2], at[3]));
}

static bool is_poison(const struct ggscope_tensor *tensor, const int64_t *at, int64_t column)
{
    const char *bytes = bytes_at(tensor, at, column);
    for (size_t i = 0; i < tensor->type.size; i++)
        if ((unsigned char)bytes[i] != GGSCOPE_POISON_BYTE)
            return false;
    return true;
}

static bool is_unchanged(const struct ggscope_reference_tally *tally, const int64_t *at, int64_t column)
{
    const char *bytes = bytes_at(tally->output, at, column);
    return tally->previous &&
           memcmp(bytes, tally->previous + (bytes - tally->output->data), tally->output->type.size) == 0;
}

/* What an element's error and tolerance are given as shares of. */
static double size_of(const struct ggscope_reference_tally *tally, struct piece *piece, int64_t i)
{
    const struct ggscope_tolerance *tolerance = &tally->tolerance;
    if (!tolerance->gives_noise && !tally->carried)
        return tolerance->relative > 0 ? piece->limits[i] / tolerance->relative : fabs(piece->expected[i]);
    if (piece->typical < 0)
        piece->typical = sqrt(ggscope_dot(piece->expected, piece->expected, piece->count) / (double)piece->count);
    return fmax(fmax(fabs(piece->expected[i]), isfinite(piece->typical) ? piece->typical : 0), piece->limits[i]);
}

/* Counts an element that is past its limit, and keeps the one that is furthest. */
static void note(struct ggscope_reference_tally *tally, struct piece *piece, int64_t i, double share)
{
    struct ggscope_reference_verdict *verdict = tally->verdict;
    const int64_t *at = piece->at;
    bool is_blank = false;
    if (share > 1) {
        bool is_unwritten = is_poison(tally->output, at, at[0] + i);
        is_blank = is_unwritten || !isfinite(piece->actual[i]);
        if (is_unwritten)
            verdict->unwritten += tally->counts_blanks;
        else if (is_blank)
            verdict->not_finite += tally->counts_blanks;
        else if (!tally->counts_values)
            return;
        verdict->wrong += tally->counts_values;
        tally->unchanged += tally->counts_values && !is_unwritten && is_unchanged(tally, at, at[0] + i);
    }
    share = is_blank ? INFINITY : share;
    if (share <= tally->worst_share)
        return;
    tally->worst_share = share;
    double size = size_of(tally, piece, i);
    bool has_size = size > 0 && isfinite(size);
    double error = fabs(piece->actual[i] - piece->expected[i]) / size;
    verdict->error = share == 0 ? 0 : is_blank || !has_size || isnan(error) ? INFINITY : error;
    verdict->tolerance = has_size ? piece->limits[i] / size : tally->tolerance.relative;
    verdict->expected = piece->expected[i];
    verdict->actual = piece->actual[i];
    memcpy(verdict->worst, GGSCOPE_INDEX(at[0] + i, at[1], at[2], at[3]), sizeof verdict->worst);
}

static double least_suspect_share(const struct ggscope_suspects *suspects)
{
    return suspects->count < GGSCOPE_MOST_SUSPECTS ? LEAST_SUSPECT_SHARE : suspects->list[suspects->count - 1].share;
}

static void suspect(struct ggscope_suspects *suspects, const struct piece *piece, int64_t i)
{
    double share = fabs(piece->actual[i] - piece->expected[i]) / piece->limits[i];
    share = isnan(share) || isinf(piece->limits[i]) ? INFINITY : share;
    if (share <= least_suspect_share(suspects))
        return;
    size_t place = suspects->count < GGSCOPE_MOST_SUSPECTS ? suspects->count++ : suspects->count - 1;
    for (; place > 0 && suspects->list[place - 1].share < share; place--)
        suspects->list[place] = suspects->list[place - 1];
    const int64_t *at = piece->at;
    suspects->list[place] = (struct ggscope_suspect){ share, { at[0] + i, at[1], at[2], at[3] } };
}

/* Infinity may stand for a value too large for the type, and the largest number for infinity, as in CUDA's masks. */
static bool both_overflow(const struct ggscope_tolerance *tolerance, double expected, double actual, double limit)
{
    return (isinf(expected) || isinf(actual)) && fabs(actual) >= tolerance->overflow &&
           (actual > 0 ? expected : -expected) + (isinf(expected) ? 0 : limit) >= tolerance->overflow;
}

/* False if there is nothing to compare it with. */
static bool compare_one(struct ggscope_reference_tally *tally, struct piece *piece, int64_t i)
{
    double expected = piece->expected[i];
    double actual = piece->actual[i];
    double limit = piece->limits[i];
    if (isnan(expected)) {
        if (isinf(piece->terms[i].size))
            return false;
        if (!is_poison(tally->output, piece->at, piece->at[0] + i) ||
            !is_unchanged(tally, piece->at, piece->at[0] + i)) {
            tally->undefined += !isfinite(actual);
            return false;
        }
    } else if (isfinite(expected) && isinf(limit)) {
        if (isfinite(actual))
            return false;
    } else if (actual == expected || both_overflow(&tally->tolerance, expected, actual, limit)) {
        tally->undefined += expected == INFINITY;
        tally->too_large += isfinite(expected) && isinf(actual);
        note(tally, piece, i, 0);
        return true;
    }
    double share = fabs(actual - expected) / limit;
    note(tally, piece, i, isnan(share) ? INFINITY : share);
    return true;
}

/* Whether an element is within `share` of its limit, and needs no closer look. */
static inline bool is_near(const struct piece *piece, int64_t i, double share)
{
    double limit = piece->limits[i];
    double expected = piece->expected[i];
    double actual = piece->actual[i];
    return ((fabs(actual - expected) <= share * limit) & (limit < INFINITY)) | ((actual == expected) & (expected < 0));
}

GGSCOPE_VECTORISED static bool is_all_near(const struct piece *piece, double share)
{
    int64_t far = 0;
    for (int64_t i = 0; i < piece->count; i++)
        far |= is_near(piece, i, share) ? 0 : 1;
    return far == 0;
}

static double noteworthy_share(const struct ggscope_reference_tally *tally)
{
    return tally->suspects ? least_suspect_share(tally->suspects) : ggscope_smaller(tally->worst_share, 1);
}

static void compare(struct ggscope_reference_tally *tally, struct piece *piece)
{
    uint64_t open = 0;
    if (noteworthy_share(tally) < 0 || !is_all_near(piece, noteworthy_share(tally))) {
        for (int64_t i = 0; i < piece->count; i++) {
            if (noteworthy_share(tally) >= 0 && is_near(piece, i, noteworthy_share(tally)))
                continue;
            if (tally->suspects)
                suspect(tally->suspects, piece, i);
            else
                open += !compare_one(tally, piece, i);
        }
    }
    tally->verdict->checked += tally->counts_values ? (uint64_t)piece->count - open : 0;
}

/* Such as the rows of a cache that SET_ROWS does not write. */
static void limit_kept_blocks(const struct ggscope_reference_tally *tally, struct piece *piece)
{
    const struct ggscope_type *type = &tally->output->type;
    for (int64_t first = 0; first < piece->count; first += type->block) {
        if (is_unchanged(tally, piece->at, piece->at[0] + first))
            continue;
        float before[GGSCOPE_MAX_BLOCK];
        const char *bytes = bytes_at(tally->output, piece->at, piece->at[0] + first);
        type->decode(tally->previous + (bytes - tally->output->data), before, type->block);
        int64_t same = 0;
        while (same < type->block && before[same] == piece->expected[first + same])
            same++;
        if (same == type->block)
            memset(piece->limits + first, 0, (size_t)type->block * sizeof *piece->limits);
    }
}

static void limit_blocks(struct ggscope_reference_tally *tally, struct piece *piece, const float *carried)
{
    struct ggscope_block_tally uncounted = { tally->blocks.type, .tolerance = tally->blocks.tolerance };
    ggscope_block_tally_add(tally->counts_values ? &tally->blocks : &uncounted, piece->at, piece->count,
                            piece->expected, piece->actual, carried, piece->limits);
    if (tally->tolerance.keeps_blocks && tally->previous)
        limit_kept_blocks(tally, piece);
}

/* Equal inputs, as in silence or a flat picture, give equal outputs with one and the same error. That is one piece of
 * evidence, however often it repeats. */
static void drop_repeats(struct ggscope_reference_tally *tally, struct piece *piece)
{
    for (int64_t i = 0; i < piece->count; i++) {
        uint64_t bits;
        memcpy(&bits, &piece->actual[i], sizeof bits);
        uint64_t place = ((bits ^ bits >> 29) * 0x9e3779b97f4a7c15U >> 32) % (8 * (uint64_t)GGSCOPE_SEEN_BYTES);
        uint8_t bit = (uint8_t)(1U << place % 8);
        if (tally->seen[place / 8] & bit) {
            piece->limits[i] = INFINITY;
            continue;
        }
        if (++tally->seen_count % (4 * (uint64_t)GGSCOPE_SEEN_BYTES) == 0)
            memset(tally->seen, 0, GGSCOPE_SEEN_BYTES);
        tally->seen[place / 8] |= bit;
    }
}

void ggscope_tally_piece(struct ggscope_reference_tally *tally, const int64_t *at, int64_t count,
                         const struct ggscope_term *expected, struct ggscope_row_noise noise)
{
    for (int64_t first = 0; first < count; first += GGSCOPE_SPAN) {
        const int64_t start[4] = { at[0] + first, at[1], at[2], at[3] };
        struct piece piece;
        piece.at = start;
        piece.count = ggscope_min(count - first, GGSCOPE_SPAN);
        piece.terms = expected + first;
        piece.typical = -1;
        ggscope_tensor_line(tally->output, start, 0, piece.count, piece.actual);
        find_limits(tally->tolerance, piece.terms, piece.count, piece.expected, piece.limits);
        const float *carried = tally->carried ? tally->carried + ggscope_tensor_place(tally->output, start) : NULL;
        if (tally->output->type.encoding == GGSCOPE_BLOCKS)
            limit_blocks(tally, &piece, carried);
        for (int64_t i = 0; carried && i < piece.count; i++)
            piece.limits[i] += carried[i];

        compare(tally, &piece);
        if (!tally->weighs || !tally->counts_values)
            continue;
        if (tally->seen)
            drop_repeats(tally, &piece);
        ggscope_statistics_add(&tally->statistics, start, piece.count, piece.expected, piece.actual, piece.limits,
                               noise);
    }
}

/* Looks at eight bytes at a time: adding one to an exponent of all ones carries into the sign's place. */
static bool has_full_exponent(const char *bytes, size_t size, uint64_t exponents)
{
    uint64_t ones = exponents & ~(exponents << 1);
    uint64_t carries[4] = { 0 };
    uint64_t words[4];
    for (; size >= sizeof words; size -= sizeof words, bytes += sizeof words) {
        memcpy(words, bytes, sizeof words);
        for (int i = 0; i < 4; i++)
            carries[i] |= (words[i] & exponents) + ones;
    }
    memset(words, 0, sizeof words);
    memcpy(words, bytes, size);
    uint64_t all = 0;
    for (int i = 0; i < 4; i++)
        all |= carries[i] | ((words[i] & exponents) + ones);
    return (all & (exponents + ones)) != 0;
}

bool ggscope_may_have_blanks(struct ggscope_tensor *tensor, const int64_t *at, int64_t count)
{
    static const uint64_t exponents[GGSCOPE_BLOCKS + 1] = {
        [GGSCOPE_F32] = 0x7f8000007f800000U,
        [GGSCOPE_F16] = 0x7c007c007c007c00U,
        [GGSCOPE_BF16] = 0x7f807f807f807f80U,
    };
    uint64_t mask = exponents[tensor->type.encoding];
    if (!at)
        return !mask || !tensor->packed || has_full_exponent(tensor->data, ggscope_tensor_span(tensor), mask);
    if (mask && tensor->nb[0] == tensor->type.size)
        return has_full_exponent(ggscope_tensor_address(tensor, at), (size_t)count * tensor->type.size, mask);

    for (int64_t column = at[0]; column < at[0] + count; column += tensor->type.block)
        if (is_poison(tensor, at, column) || !isfinite(GGSCOPE_AT(tensor, column, at[1], at[2], at[3])))
            return true;
    return false;
}

void ggscope_tally_blanks(struct ggscope_reference_tally *tally, const int64_t *at, int64_t count)
{
    for (int64_t column = at[0]; column < at[0] + count; column++) {
        if (is_poison(tally->output, at, column))
            tally->verdict->unwritten++;
        else if (isnan(GGSCOPE_AT(tally->output, column, at[1], at[2], at[3])))
            tally->verdict->not_finite++;
    }
}

bool ggscope_tally_has_failed(const struct ggscope_reference_tally *tally)
{
    return tally->verdict->wrong || tally->verdict->not_finite || tally->verdict->unwritten;
}
