#include "report/summary.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "node/op_list.h"
#include "report/names.h"

struct builder {
    const struct ggscope_trace *trace;
    enum ggscope_grouping by;
    const char *ops;
    struct ggscope_summary summary;
    int *layers;
    struct ggscope_text key, scratch;
    bool out_of_memory;
};

/* A lasting copy of the scratch text, at one address for equal texts. */
static const char *keep_scratch(struct builder *builder)
{
    uint32_t id = ggscope_intern_add_string(&builder->summary.strings, ggscope_text_string(&builder->scratch), NULL);
    ggscope_text_truncate(&builder->scratch, 0);
    builder->out_of_memory |= id == GGSCOPE_NO_ID;
    return id == GGSCOPE_NO_ID ? "" : ggscope_intern_key(&builder->summary.strings, id);
}

static bool is_bucket(const struct ggscope_trace_site *site)
{
    return site->stored->merged & GGSCOPE_MERGED_LENGTHS;
}

static void add_key_text(struct ggscope_text *key, const char *text)
{
    ggscope_text_add_bytes(key, text, strlen(text) + 1);
}

static void make_key(enum ggscope_grouping by, const struct ggscope_row *row, const struct ggscope_work *work,
                     struct ggscope_text *key)
{
    ggscope_text_truncate(key, 0);
    add_key_text(key, by == GGSCOPE_BY_SPLIT ? row->assigned : row->target);
    if (by == GGSCOPE_BY_OP || by == GGSCOPE_BY_SHAPE || by == GGSCOPE_BY_FALLBACK) {
        add_key_text(key, row->op);
        add_key_text(key, row->assigned);
    }
    if (row->shape)
        add_key_text(key, row->shape);
    if (by == GGSCOPE_BY_LAYER)
        ggscope_text_add_integer(key, row->layer);
    if (by == GGSCOPE_BY_SPLIT)
        ggscope_text_printf(key, "%u %u %u", row->split->graph_number, row->split->stored->index,
                            row->split->stored->node_count);
    if (by == GGSCOPE_BY_CAUSE)
        ggscope_text_printf(key, "%d %s", work->cause, row->op);
    if (by == GGSCOPE_BY_FALLBACK)
        ggscope_text_printf(key, "%d %s", work->cause, work->site->reason);
}

static struct ggscope_row *find_row(struct builder *builder, const struct ggscope_work *work,
                                    const struct ggscope_node *node, bool may_add)
{
    struct ggscope_summary *summary = &builder->summary;
    struct ggscope_row row = {
        .op = work->op,
        .target = work->target,
        .assigned = work->split->device->name,
        .layer = work->site && builder->layers ? builder->layers[work->site - builder->trace->sites] : GGSCOPE_NO_LAYER,
        .split = work->split,
    };
    if (builder->by == GGSCOPE_BY_SHAPE && node) {
        ggscope_text_add(&builder->scratch, is_bucket(work->site) ? "about " : "");
        ggscope_node_summarize(node, &builder->scratch);
        row.shape = keep_scratch(builder);
    }
    make_key(builder->by, &row, work, &builder->key);
    if (builder->key.failed || !GGSCOPE_RESERVE(summary->rows, summary->capacity, summary->count + 1)) {
        builder->out_of_memory = true;
        return NULL;
    }
    row.key = may_add ? ggscope_intern_add(&summary->keys, builder->key.data, builder->key.size, NULL)
                      : ggscope_intern_find(&summary->keys, builder->key.data, builder->key.size);
    builder->out_of_memory |= may_add && row.key == GGSCOPE_NO_ID;
    if (row.key == summary->count)
        summary->rows[summary->count++] = row;
    return row.key == GGSCOPE_NO_ID ? NULL : &summary->rows[row.key];
}

static void add_name(struct builder *builder, struct ggscope_row *row, const struct ggscope_trace_site *site)
{
    if (row->has_more_names)
        return;
    ggscope_name_pattern(builder->by == GGSCOPE_BY_SPLIT ? site->op : ggscope_site_name(site), &builder->scratch);
    const char *name = keep_scratch(builder);
    size_t i = 0;
    while (i < GGSCOPE_ROW_NAMES && row->names[i] && row->names[i] != name)
        i++;
    if (*name && i < GGSCOPE_ROW_NAMES)
        row->names[i] = name;
    else if (*name)
        row->has_more_names = true;
}

static void add_site(struct builder *builder, struct ggscope_row *row, const struct ggscope_work *work)
{
    const struct ggscope_trace_site *site = work->site;
    if (!row->costliest || work->elapsed_ns > row->costliest_ns) {
        row->costliest = site;
        row->costliest_ns = work->elapsed_ns;
    }
    if (!row->first || site->stored->position < row->first->stored->position)
        row->first = site;
    if (!row->last || site->stored->position > row->last->stored->position)
        row->last = site;
    add_name(builder, row, site);
}

static int severity(enum ggscope_cause cause)
{
    return cause == GGSCOPE_CAUSE_NONE ? 0 : cause == GGSCOPE_CAUSE_PLACEMENT ? 1 : 2;
}

static bool is_wanted(const struct builder *builder, const struct ggscope_work *work)
{
    if (builder->ops && !ggscope_op_list_has(builder->ops, work->op))
        return false;
    if (builder->by == GGSCOPE_BY_FALLBACK || builder->by == GGSCOPE_BY_CAUSE)
        return work->cause != GGSCOPE_CAUSE_NONE;
    return builder->by == GGSCOPE_BY_OP || builder->by == GGSCOPE_BY_SPLIT ||
           work->evidence != GGSCOPE_EVIDENCE_NO_WORK || work->elapsed_ns;
}

static void add_work(struct builder *builder, struct ggscope_work work)
{
    bool idle = work.evidence == GGSCOPE_EVIDENCE_NO_WORK;
    builder->summary.trace_ns += work.elapsed_ns;
    builder->summary.trace_runs += idle ? 0 : work.runs;
    if (!(work.runs || work.launches || work.transfers || work.elapsed_ns) || !is_wanted(builder, &work))
        return;

    struct ggscope_node node;
    /* A bucket's shape does not tell how much work its runs were. */
    bool needs_node = work.site && !idle && (builder->by == GGSCOPE_BY_SHAPE || !is_bucket(work.site));
    bool has_node = needs_node && ggscope_trace_node(work.site, &node);
    struct ggscope_row *row = find_row(builder, &work, has_node ? &node : NULL, true);
    if (!row)
        return;
    row->runs += work.runs;
    row->fused += work.evidence == GGSCOPE_EVIDENCE_FUSED ? work.runs : 0;
    row->idle += idle ? work.runs : 0;
    row->launches += work.launches;
    row->transfers += work.transfers;
    row->elapsed_ns += work.elapsed_ns;
    row->estimated_ns += work.estimated_ns;
    row->observed |= work.observed && !idle;
    if (severity(work.cause) > severity(row->cause))
        row->cause = work.cause;
    if (work.site && !idle)
        add_site(builder, row, &work);
    /* A fused node's time is counted under the node that it was fused with, so it has no rate of its own. */
    if (has_node && !is_bucket(work.site) && work.elapsed_ns && work.evidence != GGSCOPE_EVIDENCE_FUSED) {
        row->flops += (double)ggscope_node_flops(&node) * (double)work.runs;
        row->bytes += (double)ggscope_node_bytes(&node) * (double)work.runs;
        row->rated_ns += work.elapsed_ns;
    }
}

static void add_calls(struct builder *builder, const struct ggscope_trace_split *split)
{
    struct ggscope_work work = ggscope_untied_work(split);
    if (builder->by != GGSCOPE_BY_SPLIT || !split->stored->runs)
        return;
    struct ggscope_row *row = find_row(builder, &work, NULL, !builder->ops);
    if (row) {
        row->calls += split->stored->runs;
        row->call_ns += split->stored->call_ns;
    }
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_costs(const struct ggscope_row *a, const struct ggscope_row *b)
{
    if (a->elapsed_ns != b->elapsed_ns)
        return ORDER(b->elapsed_ns, a->elapsed_ns);
    if (a->launches != b->launches)
        return ORDER(b->launches, a->launches);
    if (a->runs - a->idle != b->runs - b->idle)
        return ORDER(b->runs - b->idle, a->runs - a->idle);
    return ORDER(a->key, b->key);
}

static int compare_rows(const void *left, const void *right, void *grouping)
{
    const struct ggscope_row *a = left, *b = right;
    enum ggscope_grouping by = *(const enum ggscope_grouping *)grouping;
    if (by == GGSCOPE_BY_FALLBACK && severity(a->cause) != severity(b->cause))
        return ORDER(severity(b->cause), severity(a->cause));
    /* As unsigned numbers, "no layer" and the graph of the other splits come last. */
    if (by == GGSCOPE_BY_LAYER && a->layer != b->layer)
        return ORDER((unsigned)a->layer, (unsigned)b->layer);
    if (by == GGSCOPE_BY_SPLIT && a->split->graph_number != b->split->graph_number)
        return ORDER(a->split->graph_number - 1, b->split->graph_number - 1);
    if (by == GGSCOPE_BY_SPLIT && a->split->stored->index != b->split->stored->index)
        return ORDER(a->split->stored->index, b->split->stored->index);
    return compare_costs(a, b);
}

static void finish_rows(struct builder *builder)
{
    struct ggscope_summary *summary = &builder->summary;
    for (size_t i = 0; i < summary->count; i++) {
        struct ggscope_row *row = &summary->rows[i];
        bool needs_no_time = row->runs && row->runs == row->fused + row->idle;
        row->timed = builder->trace->header->mode != GGSCOPE_TRACE_COUNTS && (row->elapsed_ns || needs_no_time);
        row->observed |= row->runs && row->runs == row->idle;
    }
    if (summary->count)
        qsort_r(summary->rows, summary->count, sizeof *summary->rows, compare_rows, &builder->by);
}

enum ggscope_status ggscope_summarize(const struct ggscope_trace *trace, enum ggscope_grouping by, const char *ops,
                                      struct ggscope_summary *out, struct ggscope_error *err)
{
    struct builder builder = { .trace = trace, .by = by, .ops = ops };
    if (by == GGSCOPE_BY_LAYER) {
        if (!(builder.layers = calloc(trace->site_count + 1, sizeof *builder.layers)))
            return ggscope_fail_memory(err);
        ggscope_trace_layers(trace, builder.layers);
    }
    for (size_t i = 0; i < trace->site_count; i++)
        for (int evidence = 0; evidence < GGSCOPE_EVIDENCE_COUNT; evidence++)
            add_work(&builder, ggscope_site_work(&trace->sites[i], (enum ggscope_evidence)evidence));
    for (size_t i = 0; i < trace->split_count; i++) {
        add_work(&builder, ggscope_untied_work(&trace->splits[i]));
        add_calls(&builder, &trace->splits[i]);
    }
    finish_rows(&builder);

    bool failed = builder.out_of_memory || builder.scratch.failed;
    free(builder.layers);
    ggscope_text_free(&builder.key);
    ggscope_text_free(&builder.scratch);
    if (failed) {
        ggscope_summary_free(&builder.summary);
        return ggscope_fail_memory(err);
    }
    *out = builder.summary;
    return GGSCOPE_OK;
}

void ggscope_summary_free(struct ggscope_summary *summary)
{
    free(summary->rows);
    ggscope_intern_free(&summary->keys);
    ggscope_intern_free(&summary->strings);
    *summary = (struct ggscope_summary){ 0 };
}

const struct ggscope_row *ggscope_summary_find_target(const struct ggscope_summary *summary, const char *target)
{
    for (size_t i = 0; i < summary->count; i++)
        if (strcmp(summary->rows[i].target, target) == 0)
            return &summary->rows[i];
    return NULL;
}

double ggscope_row_share(const struct ggscope_summary *summary, const struct ggscope_row *row)
{
    return row->timed && summary->trace_ns ? (double)row->elapsed_ns / (double)summary->trace_ns : NAN;
}

double ggscope_row_total_us(const struct ggscope_row *row)
{
    return row->timed ? (double)row->elapsed_ns / 1e3 : NAN;
}

double ggscope_row_estimated_us(const struct ggscope_row *row)
{
    return row->timed ? (double)row->estimated_ns / 1e3 : NAN;
}

double ggscope_row_average_us(const struct ggscope_row *row)
{
    return row->runs ? ggscope_row_total_us(row) / (double)row->runs : NAN;
}

void ggscope_row_names(const struct ggscope_row *row, struct ggscope_text *out)
{
    for (size_t i = 0; i < GGSCOPE_ROW_NAMES && row->names[i]; i++)
        ggscope_text_printf(out, "%s%s", i ? ", " : "", row->names[i]);
    ggscope_text_add(out, row->has_more_names ? ", ..." : "");
}
