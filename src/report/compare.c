#include "report/compare.h"

#include <math.h>
#include <stdlib.h>

static void measure(struct ggscope_report_pair *pair, const struct ggscope_summary summaries[2])
{
    double amounts[2] = { 0, 0 };
    for (size_t side = 0; side < 2; side++) {
        const struct ggscope_row *row = pair->rows[side];
        /* A row that a timed run lacks took no time there. */
        pair->total_us[side] = pair->estimated_us[side] = summaries[side].trace_ns ? 0 : NAN;
        if (!row)
            continue;
        pair->either = row;
        pair->runs[side] = (int64_t)row->runs;
        pair->total_us[side] = ggscope_row_total_us(row);
        pair->estimated_us[side] = ggscope_row_estimated_us(row);
        amounts[side] = (double)(summaries[0].trace_ns && summaries[1].trace_ns ? row->elapsed_ns : row->runs);
    }
    const struct ggscope_row *a = pair->rows[0], *b = pair->rows[1];
    pair->average_ratio = a && b ? ggscope_row_average_us(b) / ggscope_row_average_us(a) : NAN;
    pair->change = fabs(amounts[1] - amounts[0]);
}

static int compare_pairs(const void *left, const void *right)
{
    const struct ggscope_report_pair *a = left, *b = right;
    int by_change = (a->change < b->change) - (a->change > b->change);
    return by_change ? by_change : (a->order > b->order) - (a->order < b->order);
}

/* False if memory ran out. */
static bool make_pairs(const struct ggscope_report reports[2], enum ggscope_grouping by, const char *ops,
                       struct ggscope_report_pairs *out)
{
    struct ggscope_summary *a = &out->summaries[0], *b = &out->summaries[1];
    if (ggscope_summarize(reports[0].trace, by, ops, a, NULL) != GGSCOPE_OK ||
        ggscope_summarize(reports[1].trace, by, ops, b, NULL) != GGSCOPE_OK ||
        !(out->items = calloc(a->count + b->count + 1, sizeof *out->items)))
        return false;
    for (; out->count < a->count; out->count++)
        out->items[a->rows[out->count].key] =
            (struct ggscope_report_pair){ .rows[0] = &a->rows[out->count], .order = out->count };
    for (size_t i = 0; i < b->count; i++) {
        uint32_t key = b->rows[i].key;
        size_t place =
            ggscope_intern_find(&a->keys, ggscope_intern_key(&b->keys, key), ggscope_intern_key_size(&b->keys, key));
        if (place == GGSCOPE_NO_ID) {
            place = out->count++;
            out->items[place].order = place;
        }
        out->items[place].rows[1] = &b->rows[i];
    }
    for (size_t i = 0; i < out->count; i++)
        measure(&out->items[i], out->summaries);
    qsort(out->items, out->count, sizeof *out->items, compare_pairs);
    return true;
}

enum ggscope_status ggscope_report_compare(const struct ggscope_report reports[2], enum ggscope_grouping by,
                                           const char *ops, struct ggscope_report_comparison *out,
                                           struct ggscope_error *err)
{
    const struct ggscope_trace_header *a = reports[0].trace->header, *b = reports[1].trace->header;
    if (a->mode != b->mode)
        ggscope_report_notes_add(
            &out->notes, GGSCOPE_TONE_DIM,
            "The runs were recorded in different modes, so their times and launches are not alike.");
    if (a->graph_count != b->graph_count)
        ggscope_report_notes_add(
            &out->notes, GGSCOPE_TONE_DIM,
            "The runs computed different numbers of graphs, so compare averages rather than totals.");
    if (a->mode != GGSCOPE_TRACE_COUNTS && b->mode != GGSCOPE_TRACE_COUNTS)
        ggscope_report_notes_add(&out->notes, GGSCOPE_TONE_DIM,
                                 "Each side is one run, so the noise is how much its own graphs vary. To see how much "
                                 "whole runs do, compare two of one command.");
    bool fine = ggscope_speedups_make(reports, &out->speedups) && make_pairs(reports, by, ops, &out->rows) &&
                make_pairs(reports, GGSCOPE_BY_CAUSE, NULL, &out->fallbacks);
    return fine && !out->notes.failed ? GGSCOPE_OK : ggscope_fail_memory(err);
}

void ggscope_report_comparison_free(struct ggscope_report_comparison *comparison)
{
    for (size_t side = 0; side < 2; side++) {
        ggscope_summary_free(&comparison->rows.summaries[side]);
        ggscope_summary_free(&comparison->fallbacks.summaries[side]);
    }
    ggscope_speedups_free(&comparison->speedups);
    free(comparison->rows.items);
    free(comparison->fallbacks.items);
    ggscope_report_notes_free(&comparison->notes);
}
