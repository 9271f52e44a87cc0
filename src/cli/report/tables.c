/* A summary as a table. */
#include "cli/report/view.h"

#include <math.h>
#include <string.h>

#include "report/names.h"

#define FIELDS(X)                                                 \
    X(OP, "op", "Op", TEXT, 0)                                    \
    X(TARGET, "target", "Target", TEXT, 0)                        \
    X(ASSIGNED, "assigned", "Assigned", TEXT, 0)                  \
    X(CAUSE, "cause", "Cause", TEXT, 0)                           \
    X(LAYER, "layer", "Layer", INTEGER, 0)                        \
    X(GRAPH, "graph", "Graph", INTEGER, 0)                        \
    X(SPLIT, "split", "Split", INTEGER, 0)                        \
    X(DEVICE, "device", "Device", TEXT, 0)                        \
    X(NODES, "nodes", "Nodes", INTEGER, 0)                        \
    X(CALLS, "runs", "Runs", INTEGER, 0)                          \
    X(CALL_US, "call_us", NULL, REAL, 0)                          \
    X(RUNS, "runs", "Runs", INTEGER, 0)                           \
    X(LAUNCHES, "launches", "Launches", INTEGER, 0)               \
    X(TRANSFERS, "transfers", "Copies/fills", INTEGER, 0)         \
    X(FUSED, "fused", "Fused", INTEGER, 0)                        \
    X(TOTAL_US, "total_us", "Total us", REAL, 0)                  \
    X(ESTIMATED_US, "estimated_us", "Estimated us", REAL, 0)      \
    X(AVERAGE_US, "avg_us", "Avg us", REAL, 1)                    \
    X(SHARE, "share", NULL, REAL, 0)                              \
    X(PERCENT, NULL, "Time %", REAL, 1)                           \
    X(GFLOPS, "gflop_per_s", "GFLOP/s", REAL, -1)                 \
    X(GIGABYTES, "gb_per_s", "GB/s", REAL, -1)                    \
    X(SHAPE, "shape", "Shape", TEXT, 0)                           \
    X(TENSORS, "tensors", "Tensors", TEXT, 0)                     \
    X(OPS, "ops", "Ops", TEXT, 0)                                 \
    X(FIRST, "first_tensor", "First tensor", TEXT, 0)             \
    X(LAST, "last_tensor", NULL, TEXT, 0)                         \
    X(COSTLIEST, "costliest_tensor", "Costliest tensor", TEXT, 0) \
    X(REASON, "reason", NULL, TEXT, 0)                            \
    X(NODE, "node", NULL, TEXT, 0)                                \
    X(NEAREST, "nearest", NULL, TEXT, 0)

#define AS_NAME(field, key, title, kind, decimals) field,
#define AS_COLUMN(field, key, title, kind, decimals) [field] = { key, title, GGSCOPE_KIND_##kind, decimals },

enum field {
    END,
    FIELDS(AS_NAME) FIELD_COUNT
};
static const struct ggscope_column columns[FIELD_COUNT] = { FIELDS(AS_COLUMN) };

#define COST LAUNCHES, TOTAL_US, AVERAGE_US, SHARE, PERCENT, ESTIMATED_US, FUSED, TRANSFERS

static const struct {
    const char *name;
    enum field fields[FIELD_COUNT];
} tables[] = {
    [GGSCOPE_BY_OP] = { "ops", { OP, TARGET, RUNS, COST, ASSIGNED, CAUSE, GFLOPS, GIGABYTES, TENSORS } },
    [GGSCOPE_BY_SHAPE] = { "shapes",
                           { OP, TARGET, RUNS, COST, ASSIGNED, CAUSE, GFLOPS, GIGABYTES, SHAPE, TENSORS, NODE } },
    [GGSCOPE_BY_LAYER] = { "layers", { LAYER, TARGET, RUNS, COST, GFLOPS, GIGABYTES, COSTLIEST } },
    [GGSCOPE_BY_SPLIT] = { "splits",
                           { GRAPH, SPLIT, DEVICE, NODES, CALLS, LAUNCHES, TOTAL_US, CALL_US, SHARE, PERCENT,
                             ESTIMATED_US, TRANSFERS, CAUSE, GFLOPS, GIGABYTES, FIRST, LAST, OPS } },
    [GGSCOPE_BY_TARGET] = { "targets", { TARGET, RUNS, LAUNCHES, TOTAL_US, SHARE, ESTIMATED_US, FUSED, TRANSFERS } },
    [GGSCOPE_BY_FALLBACK] = { "fallbacks",
                              { OP, RUNS, CAUSE, REASON, ASSIGNED, TOTAL_US, SHARE, TENSORS, NODE, NEAREST } },
};

const char *ggscope_report_table_name(enum ggscope_grouping by)
{
    return tables[by].name;
}

static struct ggscope_cell integer_cell(bool is_known, uint64_t value)
{
    return (struct ggscope_cell){ .integer = (int64_t)value, .is_null = !is_known };
}

/* Per nanosecond, which is billions per second. */
static double rate(double amount, const struct ggscope_row *row)
{
    return row->timed && amount > 0 ? amount / (double)row->rated_ns : NAN;
}

/* NULL if there is no site, or it has no name. */
static const char *name_of(const struct ggscope_trace_site *site)
{
    return site && ggscope_site_name(site)[0] ? ggscope_site_name(site) : NULL;
}

static void add_node_text(const struct ggscope_trace_site *site, struct ggscope_text *out)
{
    struct ggscope_node node;
    if (!site || !ggscope_trace_node(site, &node))
        return;
    ggscope_node_format_whole(&node, out);
}

static const char *text_of(enum field field, const struct ggscope_row *row, struct ggscope_text *scratch)
{
    ggscope_text_truncate(scratch, 0);
    switch (field) {
    case OP:
        return row->op;
    case TARGET:
        return row->target;
    case ASSIGNED:
    case DEVICE:
        return row->assigned;
    case CAUSE:
        return ggscope_cause_name(row->cause);
    case SHAPE:
        return row->shape || !row->costliest ? row->shape : "(not kept)";
    case FIRST:
        return name_of(row->first);
    case LAST:
        return name_of(row->last);
    case COSTLIEST:
        return name_of(row->costliest);
    case NEAREST:
        return row->costliest->nearest[0] ? row->costliest->nearest : NULL;
    case REASON:
        ggscope_fallback_reason(row, scratch);
        break;
    case NODE:
        add_node_text(row->costliest, scratch);
        break;
    default:
        ggscope_row_names(row, scratch);
    }
    return scratch->size ? scratch->data : NULL;
}

static struct ggscope_cell number_of(enum field field, const struct ggscope_summary *summary,
                                     const struct ggscope_row *row)
{
    bool is_one_split = row->split->graph_number != 0;
    switch (field) {
    case LAYER:
        return integer_cell(row->layer != GGSCOPE_NO_LAYER, (uint64_t)row->layer);
    case GRAPH:
        return integer_cell(is_one_split, row->split->graph_number);
    case SPLIT:
        return integer_cell(is_one_split, row->split->stored->index);
    case NODES:
        return integer_cell(is_one_split, row->split->stored->node_count);
    case CALLS:
        return integer_cell(true, row->calls);
    case CALL_US:
        return (struct ggscope_cell){ .real = (double)row->call_ns / 1e3, .is_null = !row->call_ns };
    case RUNS:
        return integer_cell(true, row->runs);
    case LAUNCHES:
        return integer_cell(row->observed, row->launches);
    case TRANSFERS:
        return integer_cell(row->observed, row->transfers);
    case FUSED:
        return integer_cell(true, row->fused);
    case TOTAL_US:
        return (struct ggscope_cell){ .real = ggscope_row_total_us(row) };
    case ESTIMATED_US:
        return (struct ggscope_cell){ .real = ggscope_row_estimated_us(row) };
    case AVERAGE_US:
        return (struct ggscope_cell){ .real = ggscope_row_average_us(row) };
    case SHARE:
        return (struct ggscope_cell){ .real = ggscope_row_share(summary, row) };
    case PERCENT:
        return (struct ggscope_cell){ .real = 100 * ggscope_row_share(summary, row) };
    case GFLOPS:
        return (struct ggscope_cell){ .real = rate(row->flops, row) };
    default:
        return (struct ggscope_cell){ .real = rate(row->bytes, row) };
    }
}

static bool is_idle(const struct ggscope_row *row, const struct ggscope_report_view *view)
{
    return view->by == GGSCOPE_BY_OP && !view->ops && row->runs && row->runs == row->idle && !row->elapsed_ns;
}

/* People see a column only if some row has something to show in it. */
static bool needs_column(enum field field, const struct ggscope_row *row, const struct ggscope_report_view *view)
{
    switch (field) {
    case ASSIGNED:
        return strcmp(row->assigned, row->target) != 0 && !is_idle(row, view);
    case CAUSE:
        return row->cause != GGSCOPE_CAUSE_NONE;
    case FUSED:
        return row->fused > 0;
    case TRANSFERS:
        return row->transfers > 0;
    case ESTIMATED_US:
        return row->estimated_ns > 0;
    case PERCENT:
        return row->elapsed_ns > 0;
    case GFLOPS:
    case GIGABYTES:
        return view->is_detailed && row->rated_ns;
    case TENSORS:
        return view->is_detailed && row->names[0];
    case FIRST:
        return name_of(row->first) != NULL;
    case COSTLIEST:
        return name_of(row->costliest) != NULL;
    default:
        return true;
    }
}

static size_t choose_columns(const struct ggscope_summary *summary, const struct ggscope_report_view *view,
                             struct ggscope_column *chosen)
{
    size_t count = 0;
    for (const enum field *field = tables[view->by].fields; *field != END; field++, count++) {
        size_t i = 0;
        while (i < summary->count && !needs_column(*field, &summary->rows[i], view))
            i++;
        chosen[count] = columns[*field];
        if (i == summary->count)
            chosen[count].title = NULL;
    }
    return count;
}

static enum ggscope_tone tone_of(enum field field, const struct ggscope_row *row)
{
    if (field != TARGET && field != CAUSE)
        return GGSCOPE_TONE_PLAIN;
    if (row->cause != GGSCOPE_CAUSE_NONE)
        return row->cause == GGSCOPE_CAUSE_PLACEMENT ? GGSCOPE_TONE_WARN : GGSCOPE_TONE_BAD;
    return field == TARGET && !row->observed ? GGSCOPE_TONE_WARN : GGSCOPE_TONE_PLAIN;
}

static void note_idle_ops(struct ggscope_printer *printer, const struct ggscope_summary *summary,
                          const struct ggscope_report_view *view)
{
    struct ggscope_intern named = { 0 };
    struct ggscope_text ops = { 0 };
    uint64_t runs = 0;
    for (size_t i = 0; i < summary->count; i++) {
        bool added = false;
        if (is_idle(&summary->rows[i], view)) {
            runs += summary->rows[i].runs;
            ggscope_intern_add_string(&named, summary->rows[i].op, &added);
        }
        if (added)
            ggscope_text_printf(&ops, "%s%s", ops.size ? ", " : "", summary->rows[i].op);
    }
    if (runs)
        ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "No work (target none): %llu run%s of %s.",
                             (unsigned long long)runs, ggscope_plural(runs), ggscope_text_string(&ops));
    ggscope_intern_free(&named);
    ggscope_text_free(&ops);
}

void ggscope_report_omitted(struct ggscope_printer *printer, size_t count)
{
    if (count)
        ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "... and %zu more; `ggscope report --top 0` shows all.", count);
}

void ggscope_report_table(struct ggscope_printer *printer, const struct ggscope_summary *summary,
                          const struct ggscope_report_view *view)
{
    bool for_people = ggscope_printer_is_for_people(printer);
    struct ggscope_column chosen[FIELD_COUNT];
    struct ggscope_text scratch[FIELD_COUNT] = { 0 };
    size_t column_count = choose_columns(summary, view, chosen);
    size_t shown = 0, omitted = 0;
    bool has_untied = false;
    if (!for_people)
        ggscope_printer_table(printer, tables[view->by].name, chosen, column_count);
    for (const struct ggscope_row *row = summary->rows; summary->count && row < summary->rows + summary->count; row++) {
        if (for_people && is_idle(row, view))
            continue;
        if (for_people && view->top && shown == view->top) {
            omitted++;
            continue;
        }
        if (for_people && !shown)
            ggscope_printer_table(printer, tables[view->by].name, chosen, column_count);
        struct ggscope_cell cells[FIELD_COUNT];
        for (size_t i = 0; i < column_count; i++) {
            enum field field = tables[view->by].fields[i];
            cells[i] =
                chosen[i].kind == GGSCOPE_KIND_TEXT
                    ? (struct ggscope_cell){ .text = text_of(field, row, &scratch[i]), .tone = tone_of(field, row) }
                    : number_of(field, summary, row);
        }
        ggscope_printer_row(printer, cells);
        shown++;
        has_untied |=
            (view->by == GGSCOPE_BY_OP || view->by == GGSCOPE_BY_SHAPE) && strcmp(row->op, GGSCOPE_OP_UNTIED) == 0;
    }
    if (for_people) {
        ggscope_report_omitted(printer, omitted);
        if (has_untied)
            ggscope_printer_note(printer, GGSCOPE_TONE_DIM,
                                 GGSCOPE_OP_UNTIED
                                 " belongs to no node: a graph's set-up, and waiting between launches.");
        note_idle_ops(printer, summary, view);
    }
    ggscope_printer_flush(printer); /* `chosen` must outlast the table */
    for (size_t i = 0; i < column_count; i++)
        ggscope_text_free(&scratch[i]);
}
