/* One trace's report: for people the verdict first, and for programs the table that was asked for first. */
#include "cli/report/report.h"

#include <string.h>

#include "base/array.h"
#include "node/case.h"
#include "output/escape.h"

#define FALLBACKS_SHOWN 10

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
static void add_nearest(const char *text, struct ggscope_text *out)
{
    struct ggscope_case_list list = { 0 };
    struct ggscope_node node;
    if (ggscope_case_list_add_text(&list, text, NULL) == GGSCOPE_OK &&
        ggscope_node_parse(list.items[0].op, list.items[0].params, &node, NULL) == GGSCOPE_OK)
        ggscope_node_summarize(&node, out);
    else
        ggscope_text_add(out, text);
    ggscope_case_list_free(&list);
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
    ggscope_text_printf(&text, "%s, cause %s: ", row->op, ggscope_cause_name(row->cause));
    ggscope_text_add_count(&text, row->runs, "run", "runs");
    if (row->timed) {
        ggscope_text_add(&text, ", ");
        ggscope_text_add_duration(&text, row->elapsed_ns);
        ggscope_text_add(&text, ", ");
        ggscope_text_add_percent(&text, row->elapsed_ns, fallbacks->trace_ns);
        ggscope_text_add(&text, " of the time");
    }
    ggscope_printer_note(printer, row->cause == GGSCOPE_CAUSE_PLACEMENT ? GGSCOPE_TONE_PLAIN : GGSCOPE_TONE_BAD, "%s",
                         ggscope_text_string(&text));
    ggscope_text_truncate(&text, 0);
    ggscope_fallback_reason(row, &text);
    add_line(&block, "", &text);
    if (row->cause == GGSCOPE_CAUSE_UNSUPPORTED)
        add_contrast(row->costliest, &block);
    ggscope_printer_code(printer, ggscope_text_string(&block));
    ggscope_text_free(&block);
    ggscope_text_free(&text);
}

static void tell_fallbacks(struct ggscope_printer *printer, const struct ggscope_trace *trace,
                           const struct ggscope_summary *fallbacks, bool all)
{
    size_t shown = all || fallbacks->count < FALLBACKS_SHOWN ? fallbacks->count : FALLBACKS_SHOWN;
    bool splits_the_graph = false;
    ggscope_printer_heading(printer, "Fallbacks");
    for (size_t i = 0; i < shown; i++) {
        tell_fallback(printer, fallbacks, &fallbacks->rows[i]);
        splits_the_graph |= fallbacks->rows[i].cause == GGSCOPE_CAUSE_UNSUPPORTED;
    }
    ggscope_report_omitted(printer, fallbacks->count - shown);
    if (splits_the_graph)
        ggscope_report_crossings(printer, trace);
}

static enum ggscope_status print_for_people(struct ggscope_printer *printer, const struct ggscope_trace *trace,
                                            const struct ggscope_report_verdict *verdict,
                                            const struct ggscope_report_view *view, struct ggscope_error *err)
{
    ggscope_printer_note(printer, verdict->tone, "Verdict: %s.", ggscope_text_string(&verdict->sentence));
    ggscope_report_ending(printer, trace, NULL);
    ggscope_report_caveats(printer, trace, NULL);
    if (verdict->fallbacks.count && !view->closer)
        tell_fallbacks(printer, trace, &verdict->fallbacks, !view->top);
    enum ggscope_status status = print_table(printer, trace, view, err);
    if (status == GGSCOPE_OK && !view->closer)
        ggscope_report_run(printer, trace);
    ggscope_report_footnotes(printer, trace, "");
    return status;
}

static enum ggscope_status print_for_programs(struct ggscope_printer *printer, const struct ggscope_trace *trace,
                                              const struct ggscope_report_verdict *verdict,
                                              const struct ggscope_report_view *view, struct ggscope_error *err)
{
    static const enum ggscope_grouping others[] = { GGSCOPE_BY_OP, GGSCOPE_BY_SPLIT, GGSCOPE_BY_LAYER,
                                                    GGSCOPE_BY_SHAPE };
    enum ggscope_format format = ggscope_printer_format(printer);
    size_t other_count = format == GGSCOPE_FORMAT_HTML ? GGSCOPE_COUNT(others) : format == GGSCOPE_FORMAT_CSV ? 0 : 2;
    enum ggscope_status status = print_table(printer, trace, view, err);
    ggscope_report_table(printer, &verdict->fallbacks, &(struct ggscope_report_view){ .by = GGSCOPE_BY_FALLBACK });
    ggscope_report_table(printer, &verdict->targets, &(struct ggscope_report_view){ .by = GGSCOPE_BY_TARGET });
    for (size_t i = 0; status == GGSCOPE_OK && i < other_count; i++)
        if (others[i] != view->by)
            status =
                print_table(printer, trace, &(struct ggscope_report_view){ .by = others[i], .ops = view->ops }, err);
    ggscope_report_run(printer, trace);

    struct ggscope_sentences sentences = { json_array(), json_array() };
    ggscope_report_ending(printer, trace, &sentences);
    ggscope_report_caveats(printer, trace, &sentences);
    ggscope_printer_value(printer, "verdict", ggscope_json_text(ggscope_text_string(&verdict->sentence)));
    ggscope_printer_value(printer, "notes", sentences.notes);
    ggscope_printer_value(printer, "warnings", sentences.warnings);
    return status;
}

enum ggscope_status ggscope_report_print(struct ggscope_printer *printer, const struct ggscope_trace *trace,
                                         const struct ggscope_report_view *view, struct ggscope_error *err)
{
    struct ggscope_report_verdict verdict = { 0 };
    enum ggscope_status status = ggscope_report_verdict_make(trace, &verdict, err);
    if (status == GGSCOPE_OK)
        status = ggscope_printer_is_for_people(printer) ? print_for_people(printer, trace, &verdict, view, err)
                                                        : print_for_programs(printer, trace, &verdict, view, err);
    ggscope_printer_flush(printer);
    ggscope_report_verdict_free(&verdict);
    return status;
}
