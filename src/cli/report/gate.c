/* --fail-on-fallback and --allow. */
#include "cli/report/report.h"

#include <string.h>

#include "base/suggest.h"
#include "node/op_list.h"

static bool is_allowed(const struct ggscope_call *call, const char *op)
{
    const char *list;
    for (size_t i = 0; (list = ggscope_call_value_at(call, "--allow", i)); i++)
        if (ggscope_op_list_has(list, op))
            return true;
    return false;
}

static void name_fallback(const struct ggscope_call *call, const struct ggscope_row *row)
{
    ggscope_inform("--fail-on-fallback: %s fell back to the CPU (%s) in %llu run%s", row->op,
                   ggscope_cause_name(row->cause), (unsigned long long)row->runs, ggscope_plural(row->runs));
    const char *list;
    char name[GGSCOPE_LISTED_OP_SIZE];
    for (size_t i = 0; (list = ggscope_call_value_at(call, "--allow", i)); i++) {
        while (ggscope_op_list_next(&list, name)) {
            struct ggscope_suggestion suggestion = { .typed = name };
            ggscope_suggestion_offer(&suggestion, row->op);
            if (suggestion.phrase[0])
                ggscope_inform("--allow names %s%s", name, suggestion.phrase);
        }
    }
}

/* A gate that passes must not seem to vouch for more than it saw. */
static void warn_of_blind_spots(const struct ggscope_trace *trace, const struct ggscope_summary *targets)
{
    for (size_t i = 0; i < targets->count; i++)
        if (strcmp(targets->rows[i].target, GGSCOPE_TARGET_UNOBSERVED) == 0)
            ggscope_warn("--fail-on-fallback could not judge %llu unobserved runs",
                         (unsigned long long)targets->rows[i].runs);
    for (size_t i = 0; i < trace->note_count; i++)
        if (!trace->notes[i].is_footnote)
            ggscope_warn("--fail-on-fallback judged only what was recorded. %s", trace->notes[i].text);
    if (!ggscope_trace_has_gpu(trace))
        ggscope_warn("--fail-on-fallback passes, but no GPU was seen in use");
}

enum ggscope_status ggscope_report_gate(struct ggscope_call *call, const struct ggscope_trace *trace,
                                        struct ggscope_error *err)
{
    if (!ggscope_call_has(call, "--fail-on-fallback")) {
        if (ggscope_call_has(call, "--allow"))
            ggscope_warn("--allow does nothing without --fail-on-fallback");
        return GGSCOPE_OK;
    }
    struct ggscope_report_verdict verdict = { 0 };
    enum ggscope_status status = ggscope_report_verdict_make(trace, &verdict, err);
    if (status != GGSCOPE_OK)
        return status;
    for (size_t i = 0; i < verdict.fallbacks.count; i++) {
        const struct ggscope_row *row = &verdict.fallbacks.rows[i];
        if (row->cause != GGSCOPE_CAUSE_PLACEMENT && !is_allowed(call, row->op)) {
            name_fallback(call, row);
            call->exit_status = GGSCOPE_EXIT_FINDING;
        }
    }
    if (call->exit_status == GGSCOPE_EXIT_FINE && (!verdict.targets.count || trace->header->flags & GGSCOPE_TRACE_LOST))
        status = ggscope_fail(err, GGSCOPE_ERR_INPUT, "--fail-on-fallback cannot pass a trace that %s",
                              verdict.targets.count ? "is incomplete" : "holds no work");
    else if (call->exit_status == GGSCOPE_EXIT_FINE)
        warn_of_blind_spots(trace, &verdict.targets);
    ggscope_report_verdict_free(&verdict);
    return status;
}
