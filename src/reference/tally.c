#include "reference/tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

void ggscope_tally_start(struct ggscope_reference_tally *tally, struct ggscope_tensor *output,
                         struct ggscope_tolerance tolerance, struct ggscope_reference_verdict *verdict)
{
    *tally =
        (struct ggscope_reference_tally){ output, tolerance, verdict, .counts_values = true, .counts_blanks = true };
    *verdict = (struct ggscope_reference_verdict){
        .tolerance = tolerance.relative,
        .total = (uint64_t)ggscope_tensor_elements(output),
    };
}

static bool is_poison(const struct ggscope_tensor *tensor, const int64_t *at, int64_t column)
{
    const char *bytes = ggscope_tensor_address(tensor, GGSCOPE_INDEX(column, at[1], at[2], at[3]));
    for (size_t i = 0; i < tensor->type.size; i++)
        if ((unsigned char)bytes[i] != GGSCOPE_POISON_BYTE)
            return false;
    return true;
}

/* An element that is past its tolerance or is the worst so far. */
static void note(struct ggscope_reference_tally *tally, const int64_t *at, int64_t column, double expected,
                 double actual, double error)
{
    struct ggscope_reference_verdict *verdict = tally->verdict;
    if (!(error <= verdict->tolerance)) {
        bool is_unwritten = is_poison(tally->output, at, column);
        if (is_unwritten || !isfinite(actual) || isnan(error))
            error = INFINITY;
        if (is_unwritten)
            verdict->unwritten += tally->counts_blanks;
        else if (!isfinite(actual))
            verdict->not_finite += tally->counts_blanks;
        else if (!tally->counts_values)
            return;
        verdict->wrong += tally->counts_values;
    }
    if (tally->has_worst && error <= verdict->error)
        return;
    tally->has_worst = true;
    verdict->error = error;
    verdict->expected = expected;
    verdict->actual = actual;
    memcpy(verdict->worst, GGSCOPE_INDEX(column, at[1], at[2], at[3]), sizeof verdict->worst);
}

/* Infinity may stand for a value too large for the type, and the largest number for infinity, as in CUDA's masks. */
static bool both_overflow(const struct ggscope_tolerance *tolerance, double expected, double actual)
{
    return (isinf(expected) || isinf(actual)) && fabs(actual) >= tolerance->overflow &&
           expected * copysign(1 + tolerance->relative, actual) >= tolerance->overflow;
}

static void compare(struct ggscope_reference_tally *tally, const int64_t *at, int64_t count,
                    const struct ggscope_term *expected, const double *actual, bool size_is_whole)
{
    const struct ggscope_tolerance tolerance = tally->tolerance;
    double least_size = tolerance.absolute > 0 ? tolerance.absolute / tolerance.relative : 0;
    uint64_t open = 0;
    for (int64_t i = 0; i < count; i++) {
        double value = expected[i].value;
        double size = size_is_whole || expected[i].size > fabs(value) ? expected[i].size : fabs(value);
        size = size > least_size ? size : least_size;
        double distance = fabs(actual[i] - value);
        double noteworthy = tally->verdict->error < tolerance.relative ? tally->verdict->error : tolerance.relative;
        if (distance <= noteworthy * size && size < INFINITY && tally->has_worst)
            continue;

        if (isnan(value)) {
            open++;
            continue;
        }
        bool misses_zero = value == 0 && expected[i].size == 0 && distance > tolerance.absolute;
        double error = actual[i] == value || both_overflow(&tolerance, value, actual[i]) ? 0
                       : misses_zero                                                     ? INFINITY
                                                                                         : distance / size;
        note(tally, at, at[0] + i, value, actual[i], error);
    }
    tally->verdict->checked += tally->counts_values ? (uint64_t)count - open : 0;
}

/* The furthest that quantising moves any value of this block, but no less than the rounding of an f16 scale. */
static double quantising_error(const struct ggscope_type *type, const struct ggscope_term *expected)
{
    double values[GGSCOPE_MAX_BLOCK];
    double largest = 0;
    for (int64_t i = 0; i < type->block; i++) {
        values[i] = expected[i].value;
        largest = fmax(largest, fabs(values[i]));
    }
    if (!type->encode)
        return largest / 2;

    float packed[GGSCOPE_MAX_BLOCK];
    float rounded[GGSCOPE_MAX_BLOCK];
    ggscope_type_encode(type, values, type->block, (char *)packed);
    type->decode(packed, rounded, type->block);
    double error = largest * 0x1p-10;
    for (int64_t i = 0; i < type->block; i++)
        error = fmax(error, fabs(rounded[i] - values[i]));
    return error;
}

static void compare_blocks(struct ggscope_reference_tally *tally, const int64_t *at, int64_t count,
                           const struct ggscope_term *expected, const double *actual)
{
    const struct ggscope_type *type = &tally->output->type;
    for (int64_t first = 0; first < count; first += type->block) {
        bool is_same = true;
        for (int64_t i = first; i < first + type->block; i++)
            is_same &= actual[i] == expected[i].value;
        double size = is_same ? 0 : quantising_error(type, expected + first);
        struct ggscope_term block[GGSCOPE_MAX_BLOCK];
        for (int64_t i = 0; i < type->block; i++)
            block[i] = (struct ggscope_term){ expected[first + i].value, size };
        compare(tally, GGSCOPE_INDEX(at[0] + first, at[1], at[2], at[3]), type->block, block, actual + first, true);
    }
}

void ggscope_tally_piece(struct ggscope_reference_tally *tally, const int64_t *at, int64_t count,
                         const struct ggscope_term *expected)
{
    for (int64_t first = 0; first < count; first += GGSCOPE_SPAN) {
        const int64_t start[4] = { at[0] + first, at[1], at[2], at[3] };
        int64_t taken = ggscope_min(count - first, GGSCOPE_SPAN);
        double actual[GGSCOPE_SPAN];
        ggscope_tensor_line(tally->output, start, 0, taken, actual);
        if (tally->output->type.encoding == GGSCOPE_BLOCKS)
            compare_blocks(tally, start, taken, expected + first, actual);
        else
            compare(tally, start, taken, expected + first, actual, false);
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

static void describe_failure(struct ggscope_reference_verdict *verdict)
{
    const char *fault = "are wrong";
    uint64_t count = verdict->wrong;
    uint64_t among = verdict->checked;
    if (verdict->unwritten || verdict->not_finite) {
        fault = verdict->unwritten ? "were not written" : "are NaN or infinite";
        count = verdict->unwritten ? verdict->unwritten : verdict->not_finite;
        among = verdict->total;
    }
    const int64_t *at = verdict->worst;
    snprintf(verdict->detail, sizeof verdict->detail,
             "%" PRIu64 " of %" PRIu64 " %soutputs %s; [%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64
             "] is %.7g and should be %.7g",
             count, among, among < verdict->total ? "checked " : "", fault, at[0], at[1], at[2], at[3],
             isnan(verdict->actual) ? NAN : verdict->actual, verdict->expected);
}

void ggscope_tally_finish(struct ggscope_reference_tally *tally)
{
    struct ggscope_reference_verdict *verdict = tally->verdict;
    if (ggscope_tally_has_failed(tally)) {
        verdict->judgement = GGSCOPE_JUDGED_WRONG;
        describe_failure(verdict);
    } else if (verdict->checked > 0 || verdict->total == 0) {
        verdict->judgement = GGSCOPE_JUDGED_PASS;
    } else {
        verdict->judgement = GGSCOPE_JUDGED_NO_REFERENCE;
        snprintf(verdict->detail, sizeof verdict->detail, "no output has a defined value for these inputs");
    }
}
