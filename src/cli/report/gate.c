/* --fail-on, --fail-on-fallback and --allow, for `trace` and `report`. */
#include "cli/report/view.h"

enum ggscope_status ggscope_call_forbidden(const struct ggscope_call *call, unsigned *ids, struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;
    *ids = 0;
    for (size_t i = 0; status == GGSCOPE_OK && ggscope_call_value_at(call, "--fail-on", i); i++)
        status = ggscope_advice_parse_ids(ggscope_call_value_at(call, "--fail-on", i), ids, err);
    return status;
}

static void conclude(struct ggscope_call *call, bool passes, struct ggscope_report_notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        (passes ? ggscope_warn : ggscope_inform)("%s", ggscope_text_string(&notes->items[i].text));
    if (!passes)
        call->exit_status = GGSCOPE_EXIT_FINDING;
    ggscope_report_notes_free(notes);
}

static enum ggscope_status judge_fallbacks(struct ggscope_call *call, const struct ggscope_report *report,
                                           struct ggscope_error *err)
{
    struct ggscope_text allowed = { 0 };
    for (size_t i = 0; ggscope_call_value_at(call, "--allow", i); i++)
        ggscope_text_printf(&allowed, "%s,", ggscope_call_value_at(call, "--allow", i));
    struct ggscope_report_notes notes = { 0 };
    bool passes;
    enum ggscope_status status = ggscope_report_gate(report, ggscope_text_string(&allowed), &passes, &notes, err);
    conclude(call, passes, &notes);
    ggscope_text_free(&allowed);
    return status;
}

static enum ggscope_status judge_findings(struct ggscope_call *call, const struct ggscope_report *report, unsigned ids,
                                          struct ggscope_error *err)
{
    struct ggscope_advice advice;
    struct ggscope_report_notes notes = { 0 };
    bool passes = true;
    enum ggscope_status status = ggscope_advice_make(report, &advice, err);
    if (status == GGSCOPE_OK)
        status = ggscope_advice_gate(report, &advice, ids, &passes, &notes, err);
    conclude(call, passes, &notes);
    ggscope_advice_free(&advice);
    return status;
}

enum ggscope_status ggscope_call_gate(struct ggscope_call *call, const struct ggscope_report *report,
                                      struct ggscope_error *err)
{
    unsigned ids;
    enum ggscope_status status = ggscope_call_forbidden(call, &ids, err);
    if (status == GGSCOPE_OK && ggscope_call_has(call, "--fail-on-fallback"))
        status = judge_fallbacks(call, report, err);
    else if (ggscope_call_has(call, "--allow"))
        ggscope_warn("--allow does nothing without --fail-on-fallback");
    return status == GGSCOPE_OK && ids ? judge_findings(call, report, ids, err) : status;
}
