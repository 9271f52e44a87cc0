/* Two runs side by side. */
#include "cli/report/view.h"

#include <math.h>
#include <string.h>

#include "advice/differences.h"
#include "base/array.h"
#include "output/escape.h"
#include "report/compare.h"
#include "report/names.h"

/* One database may hold both reports and comparisons, whose columns differ. */
static void start_table(struct ggscope_printer *printer, const char *name, const struct ggscope_column *columns,
                        size_t column_count)
{
    char own_name[32];
    snprintf(own_name, sizeof own_name, "%s%s",
             ggscope_printer_format(printer) == GGSCOPE_FORMAT_SQL ? "compared_" : "", name);
    ggscope_printer_table(printer, own_name, columns, column_count);
}

static struct ggscope_cell launches_cell(const struct ggscope_row *row)
{
    return (struct ggscope_cell){ .integer = row ? (int64_t)row->launches : 0, .is_null = row && !row->observed };
}

static void print_pair(struct ggscope_printer *printer, const struct ggscope_report_pair *pair,
                       enum ggscope_grouping by)
{
    const struct ggscope_row *row = pair->either;
    struct ggscope_cell layer = { .integer = row->layer, .is_null = row->layer == GGSCOPE_NO_LAYER };
    ggscope_printer_row(printer, (struct ggscope_cell[]){
                                     by == GGSCOPE_BY_LAYER ? layer : (struct ggscope_cell){ .text = row->op },
                                     { .text = row->target },
                                     { .text = row->assigned },
                                     { .integer = pair->runs[0] },
                                     { .integer = pair->runs[1] },
                                     launches_cell(pair->rows[0]),
                                     launches_cell(pair->rows[1]),
                                     { .real = pair->total_us[0] },
                                     { .real = pair->total_us[1] },
                                     { .real = pair->total_us[1] - pair->total_us[0] },
                                     { .real = pair->average_ratio },
                                     { .real = pair->estimated_us[0] },
                                     { .real = pair->estimated_us[1] },
                                     { .text = row->shape },
                                 });
}

static void print_pairs(struct ggscope_printer *printer, const struct ggscope_report_pairs *pairs,
                        const struct ggscope_report_view *view)
{
    bool by_layer = view->by == GGSCOPE_BY_LAYER, by_shape = view->by == GGSCOPE_BY_SHAPE;
    const struct ggscope_column columns[] = {
        { by_layer ? "layer" : "op", by_layer ? "Layer" : "Op", by_layer ? GGSCOPE_KIND_INTEGER : GGSCOPE_KIND_TEXT,
          0 },
        { "target", "Target", GGSCOPE_KIND_TEXT, 0 },
        { by_layer ? NULL : "assigned", NULL, GGSCOPE_KIND_TEXT, 0 },
        { "runs_a", "Runs A", GGSCOPE_KIND_INTEGER, 0 },
        { "runs_b", "Runs B", GGSCOPE_KIND_INTEGER, 0 },
        { "launches_a", "Launches A", GGSCOPE_KIND_INTEGER, 0 },
        { "launches_b", "Launches B", GGSCOPE_KIND_INTEGER, 0 },
        { "total_us_a", "Total us A", GGSCOPE_KIND_REAL, 0 },
        { "total_us_b", "Total us B", GGSCOPE_KIND_REAL, 0 },
        { "change_us", "B - A", GGSCOPE_KIND_REAL, 0 },
        { "avg_ratio", "Avg B/A", GGSCOPE_KIND_REAL, 2 },
        { "estimated_us_a", NULL, GGSCOPE_KIND_REAL, 0 },
        { "estimated_us_b", NULL, GGSCOPE_KIND_REAL, 0 },
        { by_shape ? "shape" : NULL, by_shape ? "Shape" : NULL, GGSCOPE_KIND_TEXT, 0 },
    };
    bool for_people = ggscope_printer_is_for_people(printer);
    size_t wanted = 0, limit = for_people && view->top ? view->top : SIZE_MAX;
    start_table(printer, ggscope_report_table_name(view->by), columns, GGSCOPE_COUNT(columns));
    for (size_t i = 0; i < pairs->count; i++) {
        const struct ggscope_report_pair *pair = &pairs->items[i];
        if ((!for_people || strcmp(pair->either->target, GGSCOPE_TARGET_NONE) != 0) && wanted++ < limit)
            print_pair(printer, pair, view->by);
    }
    ggscope_report_omitted(printer, wanted > limit ? wanted - limit : 0);
    ggscope_printer_flush(printer); /* `columns` must outlast the table */
}

#define FALLBACK_COLUMNS(X)                                               \
    X("op", "Fallback", TEXT, .text = row->op)                            \
    X("cause", "Cause", TEXT, .text = ggscope_cause_name(row->cause))     \
    X("change", "Change", TEXT, .text = change.text, .tone = change.tone) \
    X("runs_a", "Runs A", INTEGER, .integer = pair->runs[0])              \
    X("runs_b", "Runs B", INTEGER, .integer = pair->runs[1])              \
    X("reason", "Reason", TEXT, .text = ggscope_text_string(&reason))

static void print_fallback(struct ggscope_printer *printer, const struct ggscope_report_pair *pair)
{
    const struct ggscope_row *row = pair->either, *a = pair->rows[0], *b = pair->rows[1];
    struct ggscope_cell change = { .text = "both" };
    if (!a || !b)
        change = (struct ggscope_cell){ .text = b ? "new" : "gone", .tone = b ? GGSCOPE_TONE_BAD : GGSCOPE_TONE_GOOD };
    struct ggscope_text reason = { 0 };
    ggscope_fallback_reason(row, &reason);
    GGSCOPE_PRINT_ROW(printer, FALLBACK_COLUMNS);
    ggscope_text_free(&reason);
}

static void print_fallbacks(struct ggscope_printer *printer, const struct ggscope_report_pairs *causes)
{
    static const struct ggscope_column columns[] = { FALLBACK_COLUMNS(GGSCOPE_LISTED_COLUMN) };
    if (ggscope_printer_is_for_people(printer) && !causes->count)
        return;
    start_table(printer, "fallbacks", columns, GGSCOPE_COUNT(columns));
    for (size_t i = 0; i < causes->count; i++)
        print_fallback(printer, &causes->items[i]);
}

#define SPEEDUP_COLUMNS(X)                                                              \
    X("name", NULL, TEXT, .text = speedup->name)                                        \
    X("per", NULL, TEXT, .text = speedup->is_per_token ? "token" : "graph")             \
    X("us_a", NULL, REAL, .real = speedup->unit_us[0])                                  \
    X("us_b", NULL, REAL, .real = speedup->unit_us[1])                                  \
    X("speedup", NULL, REAL, .real = speedup->ratio)                                    \
    X("noise", NULL, REAL, .real = speedup->noise)                                      \
    X("beyond_noise", NULL, BOOLEAN, .integer = speedup->winner != GGSCOPE_WINNER_NONE, \
      .is_null = isnan(speedup->noise))

static void print_speedups(struct ggscope_printer *printer, const struct ggscope_speedups *speedups, size_t top)
{
    static const struct ggscope_column columns[] = { SPEEDUP_COLUMNS(GGSCOPE_LISTED_COLUMN) };
    bool for_people = ggscope_printer_is_for_people(printer);
    size_t shown = for_people && top && top < speedups->count ? top : speedups->count;
    struct ggscope_text text = { 0 };
    json_t *ratios = json_object();
    if (for_people)
        ggscope_printer_note(printer, speedups->winner == GGSCOPE_WINNER_NONE ? GGSCOPE_TONE_PLAIN : GGSCOPE_TONE_GOOD,
                             "%s", ggscope_text_string(&speedups->summary));
    else
        start_table(printer, "phases", columns, GGSCOPE_COUNT(columns));
    for (const struct ggscope_speedup *speedup = speedups->items; speedup < speedups->items + shown; speedup++) {
        ggscope_text_truncate(&text, 0);
        ggscope_speedup_describe(speedup, &text);
        if (for_people)
            ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "  %s.", ggscope_text_string(&text));
        else
            GGSCOPE_PRINT_ROW(printer, SPEEDUP_COLUMNS);
        json_object_set_new(ratios, speedup->name, json_real(speedup->ratio));
    }
    ggscope_report_omitted(printer, speedups->count - shown);
    ggscope_printer_value(printer, "speedup", ratios);
    ggscope_printer_value(printer, "winner",
                          speedups->winner == GGSCOPE_WINNER_NONE ? json_null()
                                                                  : json_string(speedups->winner ? "b" : "a"));
    ggscope_printer_value(printer, "summary", ggscope_json_text(ggscope_text_string(&speedups->summary)));
    ggscope_text_free(&text);
}

#define DIFFERENCE_COLUMNS(X)                       \
    X("what", NULL, TEXT, .text = each->what)       \
    X("a", NULL, TEXT, .text = each->sides[0].data) \
    X("b", NULL, TEXT, .text = each->sides[1].data)

static void print_differences(struct ggscope_printer *printer, const struct ggscope_differences *differences)
{
    static const struct ggscope_column columns[] = { DIFFERENCE_COLUMNS(GGSCOPE_LISTED_COLUMN) };
    bool for_people = ggscope_printer_is_for_people(printer);
    ggscope_printer_heading(printer, "What differed");
    if (!for_people)
        start_table(printer, "differences", columns, GGSCOPE_COUNT(columns));
    else if (!differences->count)
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN,
                             "Nothing: flags, build, devices, splits and copies are alike.");
    for (size_t i = 0; i < differences->count; i++) {
        const struct ggscope_difference *each = &differences->items[i];
        if (!for_people)
            GGSCOPE_PRINT_ROW(printer, DIFFERENCE_COLUMNS);
        else if (each->sides[0].size && each->sides[1].size)
            ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "%s: A has %s; B has %s", each->what, each->sides[0].data,
                                 each->sides[1].data);
        else
            ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "%s: only %c has %s", each->what,
                                 each->sides[0].size ? 'A' : 'B', each->sides[!each->sides[0].size].data);
    }
}

static void print_side(struct ggscope_printer *printer, size_t side, const char *path,
                       const struct ggscope_report *report)
{
    const char *verdict = ggscope_text_string(&report->verdict.text);
    ggscope_printer_note(printer, report->verdict.tone, "%c (%s): %s.", side ? 'B' : 'A', path, verdict);
    ggscope_report_print_notes(printer, report);
    ggscope_printer_value(
        printer, side ? "b" : "a",
        json_pack("{so so so so so}", "file", ggscope_json_text(path), "verdict", ggscope_json_text(verdict), "notes",
                  ggscope_report_notes_json(&report->notes, false), "warnings",
                  ggscope_report_notes_json(&report->notes, true), "run", ggscope_report_run_json(report)));
}

enum ggscope_status ggscope_report_print_comparison(struct ggscope_printer *printer, char *const paths[2],
                                                    const struct ggscope_report reports[2],
                                                    const struct ggscope_report_view *view, struct ggscope_error *err)
{
    struct ggscope_report_comparison comparison = { 0 };
    enum ggscope_status status = ggscope_report_compare(reports, view->by, view->ops, &comparison, err);
    struct ggscope_differences differences = { 0 };
    bool is_csv = ggscope_printer_format(printer) == GGSCOPE_FORMAT_CSV; /* which has the first table alone */
    if (status == GGSCOPE_OK)
        status = ggscope_differences_find(reports, &differences, err);
    if (status == GGSCOPE_OK) {
        if (!is_csv || view->listing)
            print_speedups(printer, &comparison.speedups, view->top);
        if (!is_csv)
            print_differences(printer, &differences);
        ggscope_printer_heading(printer, "Runs");
        for (size_t side = 0; side < 2; side++)
            print_side(printer, side, paths[side], &reports[side]);
        if (!is_csv)
            print_fallbacks(printer, &comparison.fallbacks);
        if (!view->listing)
            print_pairs(printer, &comparison.rows, view);
        for (size_t i = 0; i < comparison.notes.count; i++)
            ggscope_printer_note(printer, comparison.notes.items[i].tone, "%s", comparison.notes.items[i].text.data);
        ggscope_printer_value(printer, "notes", ggscope_report_notes_json(&comparison.notes, false));
        ggscope_report_print_footnotes(printer, &reports[0], "A: ");
        ggscope_report_print_footnotes(printer, &reports[1], "B: ");
        ggscope_printer_flush(printer);
    }
    ggscope_differences_free(&differences);
    ggscope_report_comparison_free(&comparison);
    return status;
}
