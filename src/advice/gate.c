/* --fail-on. */
#include "advice/advice.h"

#include <string.h>
#include <strings.h>

#include "base/suggest.h"
#include "node/op_list.h"

#define BIT(name) (1U << GGSCOPE_FINDING_##name)
/* no-gpu was named, so it is forbidden also where there is no GPU to use. */
#define EVEN_HARMLESS BIT(COUNT)

enum ggscope_status ggscope_advice_parse_ids(const char *list, unsigned *ids, struct ggscope_error *err)
{
    char name[GGSCOPE_LISTED_OP_SIZE];
    size_t count = 0;
    for (; ggscope_op_list_next(&list, name); count++) {
        struct ggscope_suggestion suggestion = { .typed = name };
        unsigned found = 0;
        for (enum ggscope_finding_id id = 0; id < GGSCOPE_FINDING_COUNT; id++) {
            found |= (unsigned)(!strcasecmp(name, ggscope_finding_name(id)) || !strcasecmp(name, "all")) << id;
            ggscope_suggestion_offer(&suggestion, ggscope_finding_name(id));
        }
#define LISTED(name, text) " " text ","
        if (!found)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--fail-on knows no finding %s%s", name,
                                suggestion.phrase[0] ? suggestion.phrase
                                                     : "; it takes" GGSCOPE_FINDINGS(LISTED) " or all");
        *ids |= found | (found == BIT(NO_GPU) ? EVEN_HARMLESS : 0);
    }
    return count ? GGSCOPE_OK : ggscope_fail(err, GGSCOPE_ERR_INPUT, "--fail-on names no finding");
}

/* A pass covers only what was observed, so the rest is named. */
static void note_unjudged(const struct ggscope_report *report, unsigned ids, struct ggscope_report_notes *notes)
{
    const struct ggscope_trace *trace = report->trace;
    unsigned unjudged = 0;
    if (!report->wall.whole_ns)
        unjudged |= BIT(COMPILATION) | BIT(COPIES);
    if (!report->wall.whole_ns || report->wall.is_coarse)
        unjudged |= BIT(HOST_BOUND);
    if (!ggscope_trace_fact(trace, "", GGSCOPE_FACT_PROCESSES))
        unjudged |= BIT(CPU_FEATURES) | BIT(THREADS);
    if (ggscope_trace_fact(trace, "", GGSCOPE_FACT_PROCESSORS) &&
        !ggscope_trace_number(trace, "", GGSCOPE_FACT_THREADS))
        unjudged |= BIT(THREADS);
    for (enum ggscope_finding_id id = 0; id < GGSCOPE_FINDING_COUNT; id++)
        if (ids & unjudged & 1U << id)
            ggscope_report_notes_add(notes, GGSCOPE_TONE_WARN,
                                     "--fail-on could not judge %s: the trace does not record it",
                                     ggscope_finding_name(id));
    for (size_t i = 0; i < trace->note_count; i++)
        if (!trace->notes[i].is_footnote)
            ggscope_report_notes_add(notes, GGSCOPE_TONE_WARN, "--fail-on judged only what was recorded. %s",
                                     trace->notes[i].text);
}

enum ggscope_status ggscope_advice_gate(const struct ggscope_report *report, const struct ggscope_advice *advice,
                                        unsigned ids, bool *passes, struct ggscope_report_notes *notes,
                                        struct ggscope_error *err)
{
    *passes = true;
    for (size_t i = 0; i < advice->count; i++) {
        const struct ggscope_advice_finding *finding = &advice->findings[i];
        if (ids & 1U << finding->id && (!finding->is_harmless || ids & EVEN_HARMLESS)) {
            ggscope_report_notes_add(notes, GGSCOPE_TONE_BAD, "--fail-on %s: %s", ggscope_finding_name(finding->id),
                                     ggscope_text_string(&finding->text));
            *passes = false;
        }
    }
    if (*passes && (!report->targets.count || report->trace->header->flags & GGSCOPE_TRACE_LOST))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--fail-on cannot pass a trace that %s",
                            report->targets.count ? "is incomplete" : "holds no work");
    if (*passes)
        note_unjudged(report, ids, notes);
    return notes->failed ? ggscope_fail_memory(err) : GGSCOPE_OK;
}
