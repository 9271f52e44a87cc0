/* A finished tally as a verdict, in words. */
#include "reference/tally.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

const char *ggscope_fault_name(enum ggscope_fault fault)
{
    static const char *const names[] = { "", "wrong values", "unwritten output", "overflow of f16", "NaN or infinity" };
    return names[fault];
}

void ggscope_tally_describe(struct ggscope_reference_verdict *verdict)
{
    const char *fault = "are wrong";
    uint64_t count = verdict->wrong;
    uint64_t among = verdict->checked;
    if (verdict->fault == GGSCOPE_FAULT_UNWRITTEN) {
        fault = "were not written";
        count = verdict->unwritten;
        among = verdict->total;
    } else if (verdict->not_finite) {
        fault = "are NaN or infinite";
        count = verdict->not_finite;
        among = verdict->total;
    }
    char largest[64] = "";
    if (verdict->fault == GGSCOPE_FAULT_F16_OVERFLOW)
        snprintf(largest, sizeof largest, "; the largest input is %.6g", verdict->largest_input);
    const int64_t *at = verdict->worst;
    snprintf(verdict->detail, sizeof verdict->detail,
             "%" PRIu64 " of %" PRIu64 " %soutputs %s; [%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64
             "] is %.7g and should be %.7g%s",
             count, among, among < verdict->total ? "checked " : "", fault, at[0], at[1], at[2], at[3],
             isnan(verdict->actual) ? NAN : verdict->actual, verdict->expected, largest);
}

static void describe_deviation(const struct ggscope_deviation *deviation, struct ggscope_reference_verdict *verdict)
{
    char where[96] = "";
    const int64_t *row = deviation->row;
    if (deviation->is_row)
        snprintf(where, sizeof where, " of row [%" PRId64 ",%" PRId64 ",%" PRId64 "]", row[1], row[2], row[3]);
    bool is_large = deviation->found > 0;
    const char *what = deviation->symptom == GGSCOPE_SYMPTOM_SCALE  ? (is_large ? "too large" : "too small")
                       : deviation->symptom == GGSCOPE_SYMPTOM_BIAS ? (is_large ? "too high" : "too low")
                                                                    : "off in the root mean square";
    verdict->error = fabs(deviation->found);
    verdict->tolerance = deviation->allowed;
    snprintf(verdict->detail, sizeof verdict->detail,
             "the outputs%s together are %.3g%% %s, where rounding explains %.2g%%; [%" PRId64 ",%" PRId64 ",%" PRId64
             ",%" PRId64 "] is %.7g and should be %.7g",
             where, 100 * verdict->error, what, 100 * verdict->tolerance, verdict->worst[0], verdict->worst[1],
             verdict->worst[2], verdict->worst[3], verdict->actual, verdict->expected);
}

static void describe_blocks(const struct ggscope_block_tally *blocks, struct ggscope_reference_verdict *verdict)
{
    const struct ggscope_block_counts *failed = &blocks->failed;
    const int64_t *at = memcpy(verdict->worst, failed->example, sizeof verdict->worst);
    verdict->actual = failed->actual;
    verdict->expected = failed->quantised;
    verdict->error = (double)failed->differing / (double)failed->count;
    verdict->tolerance = GGSCOPE_MOST_DIFFERING_BLOCKS;
    snprintf(verdict->detail, sizeof verdict->detail,
             "%" PRIu64 " of %" PRIu64 " blocks%s are not what ggml's quantiser gives; [%" PRId64 ",%" PRId64
             ",%" PRId64 ",%" PRId64 "] is %.7g and should be %.7g",
             failed->differing, failed->count, blocks->is_row ? " of one row" : "", at[0], at[1], at[2], at[3],
             verdict->actual, verdict->expected);
}

void ggscope_tally_finish(struct ggscope_reference_tally *tally)
{
    struct ggscope_reference_verdict *verdict = tally->verdict;
    ggscope_statistics_finish(&tally->statistics);
    ggscope_block_tally_finish(&tally->blocks);
    verdict->excuse = tally->undefined   ? GGSCOPE_NOT_FINITE_RESULT
                      : tally->too_large ? GGSCOPE_NOT_FINITE_IN_TYPE
                                         : GGSCOPE_FINITE;
    verdict->judgement = GGSCOPE_JUDGED_WRONG;
    if (ggscope_tally_has_failed(tally)) {
        /* A few wrong elements may equal what was there before by chance, as zeros do. */
        if (2 * tally->unchanged > verdict->wrong)
            verdict->unwritten += tally->unchanged;
        verdict->fault = verdict->unwritten    ? GGSCOPE_FAULT_UNWRITTEN
                         : verdict->not_finite ? GGSCOPE_FAULT_NOT_FINITE
                                               : GGSCOPE_FAULT_VALUES;
        ggscope_tally_describe(verdict);
    } else if (tally->statistics.deviation.symptom) {
        verdict->fault = GGSCOPE_FAULT_VALUES;
        describe_deviation(&tally->statistics.deviation, verdict);
    } else if (tally->blocks.failed.count) {
        verdict->fault = GGSCOPE_FAULT_VALUES;
        describe_blocks(&tally->blocks, verdict);
    } else if (verdict->checked + verdict->checksummed > 0 || verdict->total == 0) {
        verdict->judgement = GGSCOPE_JUDGED_PASS;
    } else {
        verdict->judgement = GGSCOPE_JUDGED_NO_REFERENCE;
        snprintf(verdict->detail, sizeof verdict->detail, "no output has a defined value for these inputs");
    }
}
