/* --fail-on-fallback and --allow. */
#include "report/report.h"

#include <string.h>

#include "base/suggest.h"
#include "node/op_list.h"

static void note_fallback(struct ggscope_report_notes *notes, const struct ggscope_row *row, const char *allowed)
{
    ggscope_report_notes_add(notes, GGSCOPE_TONE_BAD, "--fail-on-fallback: %s fell back to the CPU (%s) in %s", row->op,
                             ggscope_cause_name(row->cause), ggscope_quantity_count(row->runs, "run", "runs").text);
    char name[GGSCOPE_LISTED_OP_SIZE];
    while (ggscope_op_list_next(&allowed, name)) {
        struct ggscope_suggestion suggestion = { .typed = name };
        ggscope_suggestion_offer(&suggestion, row->op);
        if (suggestion.phrase[0])
            ggscope_report_notes_add(notes, GGSCOPE_TONE_PLAIN, "--allow names %s%s", name, suggestion.phrase);
    }
}

/* A pass covers only what was observed, so the rest is named. */
static void note_unjudged(struct ggscope_report_notes *notes, const struct ggscope_report *report)
{
    const struct ggscope_trace *trace = report->trace;
    const struct ggscope_row *unobserved = ggscope_summary_find_target(&report->targets, GGSCOPE_TARGET_UNOBSERVED);
    if (unobserved)
        ggscope_report_notes_add(notes, GGSCOPE_TONE_WARN, "--fail-on-fallback could not judge %llu unobserved runs",
                                 (unsigned long long)unobserved->runs);
    for (size_t i = 0; i < trace->note_count; i++)
        if (!trace->notes[i].is_footnote)
            ggscope_report_notes_add(notes, GGSCOPE_TONE_WARN, "--fail-on-fallback judged only what was recorded. %s",
                                     trace->notes[i].text);
    /* The embeddings are looked up on the CPU in every run. */
    uint64_t placed_runs = 0;
    for (size_t i = 0; i < report->fallbacks.count; i++) {
        const struct ggscope_row *row = &report->fallbacks.rows[i];
        placed_runs += row->cause == GGSCOPE_CAUSE_PLACEMENT && strcmp(row->op, "GET_ROWS") != 0 ? row->runs : 0;
    }
    if (!ggscope_trace_has_gpu(trace))
        ggscope_report_notes_add(notes, GGSCOPE_TONE_WARN,
                                 "--fail-on-fallback passes, but no GPU was seen in use; --fail-on no-gpu would not");
    else if (placed_runs)
        ggscope_report_notes_add(notes, GGSCOPE_TONE_WARN,
                                 "--fail-on-fallback passes, although %s of the runs were placed on the CPU; to forbid "
                                 "that, add --fail-on no-gpu,layers-on-cpu,weights-on-cpu,cache-on-host",
                                 ggscope_quantity_percent(placed_runs, report->targets.trace_runs).text);
}

enum ggscope_status ggscope_report_gate(const struct ggscope_report *report, const char *allowed, bool *passes,
                                        struct ggscope_report_notes *notes, struct ggscope_error *err)
{
    *passes = true;
    for (size_t i = 0; i < report->fallbacks.count; i++) {
        const struct ggscope_row *row = &report->fallbacks.rows[i];
        if (row->cause != GGSCOPE_CAUSE_PLACEMENT && !ggscope_op_list_has(allowed, row->op)) {
            note_fallback(notes, row, allowed);
            *passes = false;
        }
    }
    if (*passes && (!report->targets.count || report->trace->header->flags & GGSCOPE_TRACE_LOST))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--fail-on-fallback cannot pass a trace that %s",
                            report->targets.count ? "is incomplete" : "holds no work");
    if (*passes)
        note_unjudged(notes, report);
    return notes->failed ? ggscope_fail_memory(err) : GGSCOPE_OK;
}
