/* One trace's report: the findings first, then for people the verdict, and for programs the table that was asked for.
 */
#include "cli/report/view.h"

#include <string.h>

#include "base/array.h"
#include "output/escape.h"

#define FALLBACKS_SHOWN 10

void ggscope_report_print_notes(struct ggscope_printer *printer, const struct ggscope_report *report)
{
    enum ggscope_format format = ggscope_printer_format(printer);
    for (size_t i = 0; i < report->notes.count; i++) {
        const struct ggscope_report_note *note = &report->notes.items[i];
        if (format == GGSCOPE_FORMAT_CSV || format == GGSCOPE_FORMAT_SQL)
            ggscope_warn("%s", ggscope_text_string(&note->text));
        else if (!note->is_footnote)
            ggscope_printer_note(printer, note->tone, "%s", ggscope_text_string(&note->text));
    }
}

void ggscope_report_print_footnotes(struct ggscope_printer *printer, const struct ggscope_report *report,
                                    const char *label)
{
    for (size_t i = 0; i < report->notes.count; i++)
        if (report->notes.items[i].is_footnote)
            ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "%s%s", label,
                                 ggscope_text_string(&report->notes.items[i].text));
}

json_t *ggscope_report_notes_json(const struct ggscope_report_notes *notes, bool only_warnings)
{
    json_t *list = json_array();
    for (size_t i = 0; i < notes->count; i++)
        if (!only_warnings || notes->items[i].tone == GGSCOPE_TONE_WARN || notes->items[i].tone == GGSCOPE_TONE_BAD)
            json_array_append_new(list, ggscope_json_text(ggscope_text_string(&notes->items[i].text)));
    return list;
}

static enum ggscope_status print_table(struct ggscope_printer *printer, const struct ggscope_trace *trace,
                                       const struct ggscope_report_view *view, struct ggscope_error *err)
{
    struct ggscope_summary summary = { 0 };
    enum ggscope_status status = ggscope_summarize(trace, view->by, view->ops, &summary, err);
    if (status != GGSCOPE_OK)
        return status;
    ggscope_report_table(printer, &summary, view);
    if (view->by == GGSCOPE_BY_LAYER && summary.count && summary.rows[0].layer < 0)
        ggscope_printer_note(printer, GGSCOPE_TONE_WARN,
                             "The program does not name its tensors by layer; --by shape needs no names.");
    ggscope_summary_free(&summary);
    return GGSCOPE_OK;
}

/* The types and shapes of a node's text form, which is too long for a screen. */
static enum ggscope_status print_chosen(struct ggscope_printer *printer, const struct ggscope_report *report,
                                        const struct ggscope_report_view *view, struct ggscope_error *err)
{
    if (view->listing == GGSCOPE_LIST_NOTHING)
        return print_table(printer, report->trace, view, err);
    if (view->listing == GGSCOPE_LIST_KERNELS)
        return ggscope_report_print_kernels(printer, report, view, err);
    (view->listing == GGSCOPE_LIST_PHASES ? ggscope_report_print_phases : ggscope_report_print_requests)(printer,
                                                                                                         report, view);
    return GGSCOPE_OK;
}

static void add_nearest(const char *text, struct ggscope_text *out)
{
    struct ggscope_node node;
    if (ggscope_trace_parse_nearest(text, &node))
        ggscope_node_summarize(&node, out);
    else
        ggscope_text_add(out, text);
}

/* A block of code is printed as it is, so what came from the file is made harmless here. */
static void add_line(struct ggscope_text *block, const char *label, const struct ggscope_text *text)
{
    ggscope_text_printf(block, "%s%s", block->size ? "\n" : "", label);
    ggscope_escape_console(block, ggscope_text_string(text));
}

/* Sets the refused node above the accepted one, unless they differ in something that shapes do not show. */
static void add_contrast(const struct ggscope_trace_site *site, struct ggscope_text *out)
{
    struct ggscope_text refused = { 0 }, accepted = { 0 };
    struct ggscope_node node;
    if (site->nearest[0] && ggscope_trace_node(site, &node)) {
        ggscope_node_summarize(&node, &refused);
        add_nearest(site->nearest, &accepted);
    }
    if (strcmp(ggscope_text_string(&refused), ggscope_text_string(&accepted)) != 0) {
        add_line(out, "refused:          ", &refused);
        add_line(out, "nearest accepted: ", &accepted);
    }
    ggscope_text_free(&refused);
    ggscope_text_free(&accepted);
}

static void tell_fallback(struct ggscope_printer *printer, const struct ggscope_summary *fallbacks,
                          const struct ggscope_row *row)
{
    struct ggscope_text text = { 0 }, block = { 0 };
    if (row->timed)
        ggscope_text_printf(&text, ", %s, %s of the time", ggscope_quantity_duration(row->elapsed_ns).text,
                            ggscope_quantity_percent(row->elapsed_ns, fallbacks->trace_ns).text);
    ggscope_printer_note(printer, row->cause == GGSCOPE_CAUSE_PLACEMENT ? GGSCOPE_TONE_PLAIN : GGSCOPE_TONE_BAD,
                         "%s, cause %s: %s%s", row->op, ggscope_cause_name(row->cause),
                         ggscope_quantity_count(row->runs, "run", "runs").text, ggscope_text_string(&text));
    ggscope_text_truncate(&text, 0);
    ggscope_fallback_reason(row, &text);
    add_line(&block, "", &text);
    if (row->cause == GGSCOPE_CAUSE_UNSUPPORTED)
        add_contrast(row->costliest, &block);
    ggscope_printer_code(printer, ggscope_text_string(&block));
    ggscope_text_free(&block);
    ggscope_text_free(&text);
}

static bool explains_placements(const struct ggscope_advice *advice)
{
    for (size_t i = 0; i < advice->count; i++) {
        enum ggscope_finding_id id = advice->findings[i].id;
        if (id == GGSCOPE_FINDING_NO_GPU || id == GGSCOPE_FINDING_LAYERS_ON_CPU ||
            id == GGSCOPE_FINDING_WEIGHTS_ON_CPU || id == GGSCOPE_FINDING_CACHE_ON_HOST)
            return true;
    }
    return false;
}

/* Placements come last. Where a finding has told of them as one cause, they are not told again op by op. */
static void tell_fallbacks(struct ggscope_printer *printer, const struct ggscope_report *report,
                           const struct ggscope_advice *advice, bool all)
{
    const struct ggscope_summary *fallbacks = &report->fallbacks;
    size_t count = fallbacks->count;
    bool splits_the_graph = false, skips_placements = !all && explains_placements(advice);
    while (skips_placements && count && fallbacks->rows[count - 1].cause == GGSCOPE_CAUSE_PLACEMENT)
        count--;
    if (!count)
        return;
    size_t shown = all || count < FALLBACKS_SHOWN ? count : FALLBACKS_SHOWN;
    ggscope_printer_heading(printer, "Fallbacks");
    for (size_t i = 0; i < shown; i++) {
        tell_fallback(printer, fallbacks, &fallbacks->rows[i]);
        splits_the_graph |= fallbacks->rows[i].cause == GGSCOPE_CAUSE_UNSUPPORTED;
    }
    ggscope_report_omitted(printer, count - shown);
    if (!splits_the_graph || !report->between_devices.count)
        return;
    struct ggscope_text totals = { 0 }; /* the copies often cost more than the op that fell back */
    ggscope_report_route_totals(&report->between_devices, &totals);
    ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "On top of that, copies between devices: %s.",
                         ggscope_text_string(&totals));
    ggscope_text_free(&totals);
}

static enum ggscope_status print_for_people(struct ggscope_printer *printer, const struct ggscope_report *report,
                                            const struct ggscope_advice *advice, const struct ggscope_report_view *view,
                                            struct ggscope_error *err)
{
    if (!view->is_detailed && !advice->is_healthy)
        ggscope_printer_heading(printer, "Time");
    if (!view->is_detailed)
        ggscope_report_print_wall(printer, &report->wall);
    ggscope_printer_note(printer, report->verdict.tone, "Verdict: %s.", ggscope_text_string(&report->verdict.text));
    ggscope_report_print_notes(printer, report);
    if (!view->is_detailed) {
        ggscope_report_tell_phases(printer, &report->phases);
        tell_fallbacks(printer, report, advice, !view->top);
    }
    enum ggscope_status status = print_chosen(printer, report, view, err);
    if (status == GGSCOPE_OK && !view->is_detailed)
        ggscope_report_print_run(printer, report);
    ggscope_report_print_footnotes(printer, report, "");
    return status;
}

static enum ggscope_status print_for_programs(struct ggscope_printer *printer, const struct ggscope_report *report,
                                              const struct ggscope_report_view *view, struct ggscope_error *err)
{
    static const enum ggscope_grouping others[] = { GGSCOPE_BY_OP, GGSCOPE_BY_SPLIT, GGSCOPE_BY_LAYER,
                                                    GGSCOPE_BY_SHAPE };
    enum ggscope_format format = ggscope_printer_format(printer);
    size_t other_count = format == GGSCOPE_FORMAT_HTML ? GGSCOPE_COUNT(others) : format == GGSCOPE_FORMAT_CSV ? 0 : 2;
    enum ggscope_status status = print_chosen(printer, report, view, err);
    ggscope_report_table(printer, &report->fallbacks, &(struct ggscope_report_view){ .by = GGSCOPE_BY_FALLBACK });
    ggscope_report_table(printer, &report->targets, &(struct ggscope_report_view){ .by = GGSCOPE_BY_TARGET });
    for (size_t i = 0; status == GGSCOPE_OK && i < other_count; i++) {
        const struct ggscope_report_view other = { .by = others[i], .ops = view->ops };
        status = other.by == view->by && !view->listing ? GGSCOPE_OK : print_table(printer, report->trace, &other, err);
    }
    if (view->listing != GGSCOPE_LIST_PHASES)
        ggscope_report_print_phases(printer, report, view);
    ggscope_report_print_wall(printer, &report->wall);
    ggscope_report_print_run(printer, report);
    ggscope_report_print_notes(printer, report);
    ggscope_printer_value(printer, "verdict", ggscope_json_text(ggscope_text_string(&report->verdict.text)));
    ggscope_printer_value(printer, "notes", ggscope_report_notes_json(&report->notes, false));
    ggscope_printer_value(printer, "warnings", ggscope_report_notes_json(&report->notes, true));
    return status;
}

enum ggscope_status ggscope_report_print(struct ggscope_printer *printer, const struct ggscope_report *report,
                                         const struct ggscope_report_view *view, struct ggscope_error *err)
{
    struct ggscope_advice advice;
    enum ggscope_status status = ggscope_advice_make(report, &advice, err);
    if (status == GGSCOPE_OK) {
        ggscope_report_print_findings(printer, report, &advice, view->is_detailed);
        status = ggscope_printer_is_for_people(printer) ? print_for_people(printer, report, &advice, view, err)
                                                        : print_for_programs(printer, report, view, err);
    }
    ggscope_advice_free(&advice);
    ggscope_printer_flush(printer);
    return status;
}
