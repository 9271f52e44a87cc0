/* The report's first line. */
#include "cli/report/report.h"

#include <inttypes.h>
#include <string.h>

void ggscope_text_add_duration(struct ggscope_text *text, uint64_t elapsed_ns)
{
    const char *unit = elapsed_ns >= 999500000 ? "s" : elapsed_ns >= 999500 ? "ms" : "us";
    double value = (double)elapsed_ns / (*unit == 's' ? 1e9 : *unit == 'm' ? 1e6 : 1e3);
    ggscope_text_printf(text, "%.*f %s", value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2, value, unit);
}

void ggscope_text_add_count(struct ggscope_text *text, uint64_t count, const char *one, const char *many)
{
    ggscope_text_printf(text, "%" PRIu64 " %s", count, count == 1 ? one : many);
}

void ggscope_text_add_percent(struct ggscope_text *text, uint64_t part, uint64_t whole)
{
    double percent = whole ? 100.0 * (double)part / (double)whole : 0;
    if (part == whole || !part)
        ggscope_text_printf(text, "%.0f%%", percent);
    else if (percent < 0.05 || percent >= 99.95)
        ggscope_text_add(text, percent < 50 ? "<0.1%" : ">99.9%");
    else
        ggscope_text_printf(text, "%.1f%%", percent);
}

void ggscope_fallback_reason(const struct ggscope_row *row, struct ggscope_text *out)
{
    if (row->cause == GGSCOPE_CAUSE_HOST)
        ggscope_text_printf(out, "%s accepted it, but launched nothing", row->assigned);
    else if (row->costliest->reason[0])
        ggscope_text_add(out, row->costliest->reason);
    else
        ggscope_text_add(out, row->cause == GGSCOPE_CAUSE_UNSUPPORTED
                                  ? "every GPU in use refuses it"
                                  : "the program or the scheduler put it on the CPU");
}

static void add_shares(const struct ggscope_summary *targets, struct ggscope_text *out)
{
    bool by_time = targets->trace_ns > 0;
    for (size_t i = 0; i < targets->count; i++) {
        const struct ggscope_row *row = &targets->rows[i];
        ggscope_text_add(out, i ? ", " : "");
        if (by_time && !row->timed)
            ggscope_text_add_count(out, row->runs, "untimed run", "untimed runs");
        else
            ggscope_text_add_percent(out, by_time ? row->elapsed_ns : row->runs,
                                     by_time ? targets->trace_ns : targets->trace_runs);
        if (i == 0) {
            ggscope_text_add(out, " of ");
            if (by_time)
                ggscope_text_add_duration(out, targets->trace_ns);
            else
                ggscope_text_add_count(out, targets->trace_runs, "run", "runs");
        }
        if (strcmp(row->target, GGSCOPE_TARGET_NONE) == 0)
            ggscope_text_add(out, " in nodes with no work");
        else
            ggscope_text_printf(out, " %s%s", row->observed ? "on " : "", row->target);
    }
}

/* Counts the distinct ops among the placements, or among the other fallbacks. */
static size_t count_ops(const struct ggscope_summary *fallbacks, bool placed)
{
    struct ggscope_intern ops = { 0 };
    for (size_t i = 0; i < fallbacks->count; i++)
        if ((fallbacks->rows[i].cause == GGSCOPE_CAUSE_PLACEMENT) == placed)
            ggscope_intern_add_string(&ops, fallbacks->rows[i].op, NULL);
    size_t count = ops.count;
    ggscope_intern_free(&ops);
    return count;
}

static bool is_partial(const struct ggscope_trace *trace)
{
    for (size_t i = 0; i < trace->note_count; i++)
        if (!trace->notes[i].is_footnote)
            return true;
    return trace->header->flags & GGSCOPE_TRACE_LOST;
}

static void judge(const struct ggscope_trace *trace, struct ggscope_report_verdict *verdict)
{
    struct ggscope_text *out = &verdict->sentence;
    size_t fallen = count_ops(&verdict->fallbacks, false), placed = count_ops(&verdict->fallbacks, true);
    bool observed = true;
    for (size_t i = 0; i < verdict->targets.count; i++)
        observed &= strcmp(verdict->targets.rows[i].target, GGSCOPE_TARGET_UNOBSERVED) != 0;

    if (is_partial(trace))
        ggscope_text_add(out, "of the part that was recorded, ");
    add_shares(&verdict->targets, out);
    ggscope_text_add(out, "; ");
    if (fallen) {
        ggscope_text_add_count(out, fallen, "op", "ops");
        ggscope_text_add(out, " fell back to the CPU");
    } else if (placed) {
        ggscope_text_add_count(out, placed, "op was", "ops were");
        ggscope_text_add(out, " placed on the CPU");
    } else {
        ggscope_text_add(out, !observed                      ? "no fallback in what was observed"
                              : ggscope_trace_has_gpu(trace) ? "nothing fell back"
                                                             : "no GPU was seen in use");
    }
    verdict->tone = fallen ? GGSCOPE_TONE_BAD : observed ? GGSCOPE_TONE_PLAIN : GGSCOPE_TONE_WARN;
}

enum ggscope_status ggscope_report_verdict_make(const struct ggscope_trace *trace, struct ggscope_report_verdict *out,
                                                struct ggscope_error *err)
{
    struct ggscope_report_verdict verdict = { .tone = GGSCOPE_TONE_WARN };
    enum ggscope_status status = ggscope_summarize(trace, GGSCOPE_BY_TARGET, NULL, &verdict.targets, err);
    if (status == GGSCOPE_OK)
        status = ggscope_summarize(trace, GGSCOPE_BY_FALLBACK, NULL, &verdict.fallbacks, err);
    if (verdict.targets.count)
        judge(trace, &verdict);
    else
        ggscope_text_add(&verdict.sentence, "no node was seen to do any work");
    if (status == GGSCOPE_OK && verdict.sentence.failed)
        status = ggscope_fail_memory(err);
    if (status == GGSCOPE_OK)
        *out = verdict;
    else
        ggscope_report_verdict_free(&verdict);
    return status;
}

void ggscope_report_verdict_free(struct ggscope_report_verdict *verdict)
{
    ggscope_summary_free(&verdict->targets);
    ggscope_summary_free(&verdict->fallbacks);
    ggscope_text_free(&verdict->sentence);
}
