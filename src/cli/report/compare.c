/* Two runs side by side. */
#include "cli/report/report.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "output/escape.h"
#include "report/names.h"

/* A row of either run, or of both. */
struct pair {
    const struct ggscope_row *rows[2];
    const struct ggscope_row *either;
    size_t order;
};

struct comparison {
    struct ggscope_summary summaries[2];
    struct pair *pairs;
    size_t pair_count;
};

/* A row that a timed run lacks took no time there. */
static double total_us(const struct comparison *comparison, const struct pair *pair, size_t side)
{
    return pair->rows[side] ? ggscope_row_total_us(pair->rows[side]) : comparison->summaries[side].trace_ns ? 0 : NAN;
}

static double weight(const struct comparison *comparison, const struct pair *pair)
{
    const struct ggscope_row none = { 0 };
    const struct ggscope_row *a = pair->rows[0] ? pair->rows[0] : &none, *b = pair->rows[1] ? pair->rows[1] : &none;
    bool timed = comparison->summaries[0].trace_ns && comparison->summaries[1].trace_ns;
    return fabs(timed ? (double)b->elapsed_ns - (double)a->elapsed_ns : (double)b->runs - (double)a->runs);
}

static int compare_pairs(const void *left, const void *right, void *comparison)
{
    const struct pair *a = left, *b = right;
    double first = weight(comparison, a), second = weight(comparison, b);
    return first != second ? (first < second) - (first > second) : (a->order > b->order) - (a->order < b->order);
}

/* Largest change first. */
static bool make_pairs(struct comparison *comparison)
{
    const struct ggscope_summary *before = &comparison->summaries[0], *after = &comparison->summaries[1];
    struct pair *pairs = comparison->pairs = calloc(before->count + after->count + 1, sizeof *pairs);
    if (!pairs)
        return false;
    size_t count = before->count;
    for (size_t i = 0; i < before->count; i++)
        pairs[before->rows[i].key] =
            (struct pair){ .rows[0] = &before->rows[i], .either = &before->rows[i], .order = i };
    for (size_t i = 0; i < after->count; i++) {
        uint32_t key = after->rows[i].key;
        size_t place = ggscope_intern_find(&before->keys, ggscope_intern_key(&after->keys, key),
                                           ggscope_intern_key_size(&after->keys, key));
        if (place == GGSCOPE_NO_ID) {
            place = count++;
            pairs[place].order = place;
        }
        pairs[place].either = pairs[place].rows[1] = &after->rows[i];
    }
    comparison->pair_count = count;
    qsort_r(pairs, count, sizeof *pairs, compare_pairs, comparison);
    return true;
}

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

static void print_pair(struct ggscope_printer *printer, const struct comparison *comparison, const struct pair *pair,
                       enum ggscope_grouping by)
{
    const struct ggscope_row *row = pair->either, *a = pair->rows[0], *b = pair->rows[1];
    double average_ratio = a && b ? ggscope_row_average_us(b) / ggscope_row_average_us(a) : NAN;
    struct ggscope_cell layer = { .integer = row->layer, .is_null = row->layer == GGSCOPE_NO_LAYER };
    ggscope_printer_row(printer, (struct ggscope_cell[]){
                                     by == GGSCOPE_BY_LAYER ? layer : (struct ggscope_cell){ .text = row->op },
                                     { .text = row->target },
                                     { .text = row->assigned },
                                     { .integer = a ? (int64_t)a->runs : 0 },
                                     { .integer = b ? (int64_t)b->runs : 0 },
                                     launches_cell(a),
                                     launches_cell(b),
                                     { .real = total_us(comparison, pair, 0) },
                                     { .real = total_us(comparison, pair, 1) },
                                     { .real = total_us(comparison, pair, 1) - total_us(comparison, pair, 0) },
                                     { .real = average_ratio },
                                     { .real = a ? ggscope_row_estimated_us(a) : total_us(comparison, pair, 0) },
                                     { .real = b ? ggscope_row_estimated_us(b) : total_us(comparison, pair, 1) },
                                     { .text = row->shape },
                                 });
}

static void print_pairs(struct ggscope_printer *printer, const struct comparison *comparison,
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
    for (size_t i = 0; i < comparison->pair_count; i++) {
        const struct pair *pair = &comparison->pairs[i];
        if ((!for_people || strcmp(pair->either->target, GGSCOPE_TARGET_NONE) != 0) && wanted++ < limit)
            print_pair(printer, comparison, pair, view->by);
    }
    ggscope_report_omitted(printer, wanted > limit ? wanted - limit : 0);
    ggscope_printer_flush(printer); /* the columns are about to go */
}

static void print_fallback(struct ggscope_printer *printer, const struct pair *pair)
{
    const struct ggscope_row *row = pair->either, *a = pair->rows[0], *b = pair->rows[1];
    struct ggscope_cell change = { .text = "both" };
    if (!a || !b)
        change = (struct ggscope_cell){ .text = b ? "new" : "gone", .tone = b ? GGSCOPE_TONE_BAD : GGSCOPE_TONE_GOOD };
    struct ggscope_text reason = { 0 };
    ggscope_fallback_reason(row, &reason);
    ggscope_printer_row(printer, (struct ggscope_cell[]){
                                     { .text = row->op },
                                     { .text = ggscope_cause_name(row->cause) },
                                     change,
                                     { .integer = a ? (int64_t)a->runs : 0 },
                                     { .integer = b ? (int64_t)b->runs : 0 },
                                     { .text = ggscope_text_string(&reason) },
                                 });
    ggscope_text_free(&reason);
}

static void print_fallbacks(struct ggscope_printer *printer, const struct comparison *causes)
{
    static const struct ggscope_column columns[] = {
        { "op", "Fallback", GGSCOPE_KIND_TEXT, 0 },      { "cause", "Cause", GGSCOPE_KIND_TEXT, 0 },
        { "change", "Change", GGSCOPE_KIND_TEXT, 0 },    { "runs_a", "Runs A", GGSCOPE_KIND_INTEGER, 0 },
        { "runs_b", "Runs B", GGSCOPE_KIND_INTEGER, 0 }, { "reason", "Reason", GGSCOPE_KIND_TEXT, 0 },
    };
    if (ggscope_printer_is_for_people(printer) && !causes->pair_count)
        return;
    start_table(printer, "fallbacks", columns, GGSCOPE_COUNT(columns));
    for (size_t i = 0; i < causes->pair_count; i++)
        print_fallback(printer, &causes->pairs[i]);
}

static void print_side(struct ggscope_printer *printer, size_t side, const char *path,
                       const struct ggscope_trace *trace, const struct ggscope_report_verdict *verdict)
{
    const char *sentence = ggscope_text_string(&verdict->sentence);
    struct ggscope_sentences kept;
    struct ggscope_sentences *sentences = ggscope_printer_is_for_people(printer) ? NULL : &kept;
    if (sentences)
        kept = (struct ggscope_sentences){ json_array(), json_array() };
    ggscope_printer_note(printer, verdict->tone, "%c (%s): %s.", side ? 'B' : 'A', path, sentence);
    ggscope_report_ending(printer, trace, sentences);
    ggscope_report_caveats(printer, trace, sentences);
    if (sentences)
        ggscope_printer_value(printer, side ? "b" : "a",
                              json_pack("{so so so so so}", "file", ggscope_json_text(path), "verdict",
                                        ggscope_json_text(sentence), "notes", kept.notes, "warnings", kept.warnings,
                                        "run", ggscope_report_run_json(trace)));
}

static void print_cautions(struct ggscope_printer *printer, struct ggscope_trace *const traces[2])
{
    const struct ggscope_trace_header *a = traces[0]->header, *b = traces[1]->header;
    const char *cautions[] = {
        a->mode != b->mode ? "The runs were recorded in different modes, so their times and launches are not alike."
                           : NULL,
        a->graph_count != b->graph_count
            ? "The runs computed different numbers of graphs, so compare averages rather than totals."
            : NULL,
        a->mode != GGSCOPE_TRACE_COUNTS && b->mode != GGSCOPE_TRACE_COUNTS
            ? "Each side is one run: to see what is noise, compare two runs of one command."
            : NULL,
    };
    json_t *notes = json_array();
    for (size_t i = 0; i < GGSCOPE_COUNT(cautions); i++) {
        if (cautions[i]) {
            ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "%s", cautions[i]);
            json_array_append_new(notes, json_string(cautions[i]));
        }
    }
    ggscope_printer_value(printer, "notes", notes);
}

static enum ggscope_status compare(struct ggscope_trace *const traces[2], enum ggscope_grouping by, const char *ops,
                                   struct comparison *comparison, struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;
    for (size_t side = 0; side < 2 && status == GGSCOPE_OK; side++)
        status = ggscope_summarize(traces[side], by, ops, &comparison->summaries[side], err);
    return status == GGSCOPE_OK && !make_pairs(comparison) ? ggscope_fail_memory(err) : status;
}

enum ggscope_status ggscope_report_compare(struct ggscope_printer *printer, char *const paths[2],
                                           struct ggscope_trace *const traces[2],
                                           const struct ggscope_report_view *view, struct ggscope_error *err)
{
    struct ggscope_report_verdict verdicts[2] = { 0 };
    struct comparison rows = { 0 }, causes = { 0 };
    enum ggscope_status status = compare(traces, view->by, view->ops, &rows, err);
    if (status == GGSCOPE_OK)
        status = compare(traces, GGSCOPE_BY_CAUSE, NULL, &causes, err);
    for (size_t side = 0; side < 2 && status == GGSCOPE_OK; side++)
        status = ggscope_report_verdict_make(traces[side], &verdicts[side], err);
    if (status == GGSCOPE_OK) {
        for (size_t side = 0; side < 2; side++)
            print_side(printer, side, paths[side], traces[side], &verdicts[side]);
        if (ggscope_printer_format(printer) != GGSCOPE_FORMAT_CSV)
            print_fallbacks(printer, &causes);
        print_pairs(printer, &rows, view);
        print_cautions(printer, traces);
        ggscope_report_footnotes(printer, traces[0], "A: ");
        ggscope_report_footnotes(printer, traces[1], "B: ");
        ggscope_printer_flush(printer);
    }
    for (size_t side = 0; side < 2; side++) {
        ggscope_report_verdict_free(&verdicts[side]);
        ggscope_summary_free(&rows.summaries[side]);
        ggscope_summary_free(&causes.summaries[side]);
    }
    free(rows.pairs);
    free(causes.pairs);
    return status;
}
