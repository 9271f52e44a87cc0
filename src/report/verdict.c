/* The report's first line. */
#include "report/report.h"

#include <string.h>

#define LEAST_OVERHEAD_PART 20

void ggscope_fallback_reason(const struct ggscope_row *row, struct ggscope_text *out)
{
    if (row->cause == GGSCOPE_CAUSE_HOST)
        ggscope_text_printf(out, "%s accepted it, but launched nothing", row->assigned);
    else if (row->costliest->reason[0])
        ggscope_text_add(out, row->costliest->reason);
    else
        ggscope_text_add(out, row->cause == GGSCOPE_CAUSE_UNSUPPORTED
                                  ? "every GPU in use refuses it"
                                  : "the program or the scheduler put it on the CPU");
    if (!row->observed)
        ggscope_text_add(out, "; the time of these runs is unseen");
}

static void add_shares(const struct ggscope_summary *targets, struct ggscope_text *out)
{
    bool by_time = targets->trace_ns > 0;
    struct ggscope_quantity whole = by_time ? ggscope_quantity_duration(targets->trace_ns)
                                            : ggscope_quantity_count(targets->trace_runs, "run", "runs");
    for (size_t i = 0; i < targets->count; i++) {
        const struct ggscope_row *row = &targets->rows[i];
        struct ggscope_quantity part = !by_time     ? ggscope_quantity_percent(row->runs, targets->trace_runs)
                                       : row->timed ? ggscope_quantity_percent(row->elapsed_ns, targets->trace_ns)
                                                    : ggscope_quantity_count(row->runs, "untimed run", "untimed runs");
        if (i == 0)
            ggscope_text_printf(out, "%s of %s", part.text, whole.text);
        else
            ggscope_text_printf(out, ", %s", part.text);
        if (strcmp(row->target, GGSCOPE_TARGET_NONE) == 0)
            ggscope_text_add(out, " in nodes with no work");
        else
            ggscope_text_printf(out, " %s%s", row->observed ? "on " : "", row->target);
    }
}

/* The shares are of the nodes' time, which can be the smaller part of what a run waits for. */
static void add_overheads(const struct ggscope_report *report, struct ggscope_text *out)
{
    static const enum ggscope_wall_kind kinds[] = { GGSCOPE_WALL_COMPILING, GGSCOPE_WALL_COPYING };
    size_t count = 0;
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++) {
        uint64_t elapsed_ns = report->wall.kind_ns[kinds[i]];
        if (elapsed_ns > report->targets.trace_ns / LEAST_OVERHEAD_PART)
            ggscope_text_printf(out, "%s %s of %s", count++ ? " and" : ", besides",
                                ggscope_quantity_duration(elapsed_ns).text, ggscope_wall_kind_name(kinds[i]));
    }
}

/* Counts the distinct ops among the placements, or among the other fallbacks. */
static size_t count_ops(const struct ggscope_summary *fallbacks, bool placed)
{
    struct ggscope_intern ops = { 0 };
    for (size_t i = 0; i < fallbacks->count; i++)
        if ((fallbacks->rows[i].cause == GGSCOPE_CAUSE_PLACEMENT) == placed)
            ggscope_intern_add_string(&ops, fallbacks->rows[i].op, NULL);
    size_t count = ops.count;
    ggscope_intern_free(&ops);
    return count;
}

const struct ggscope_trace_site *ggscope_trace_unplaceable(const struct ggscope_trace *trace)
{
    for (size_t i = 0; i < trace->running_count; i++)
        if (trace->running[i].site && trace->running[i].site->reason[0] && !trace->running[i].split->stored->node_count)
            return trace->running[i].site;
    return NULL;
}

/* A faulty fused kernel does not run then, so the program may be right under the tracer and wrong without it. */
static void add_stepping(const struct ggscope_trace *trace, struct ggscope_text *out)
{
    size_t count = 0;
    for (size_t i = 0; i < trace->device_count; i++) {
        const struct ggscope_trace_device *device = &trace->devices[i];
        if (device->used && device->stepped)
            ggscope_text_printf(out, "%s%s", count++ ? ", " : "; stepping turned fusion off on ", device->name);
    }
    if (count)
        ggscope_text_add(out, ", which may have changed the program's results");
}

void ggscope_report_add_verdict(struct ggscope_report *report)
{
    struct ggscope_text *out = &report->verdict.text;
    size_t fallen = count_ops(&report->fallbacks, false), placed = count_ops(&report->fallbacks, true);
    bool observed = report->targets.count && !ggscope_summary_find_target(&report->targets, GGSCOPE_TARGET_UNOBSERVED);
    report->verdict.tone = fallen ? GGSCOPE_TONE_BAD : observed ? GGSCOPE_TONE_PLAIN : GGSCOPE_TONE_WARN;
    const struct ggscope_trace_site *unplaceable = ggscope_trace_unplaceable(report->trace);
    if (unplaceable) {
        report->verdict.tone = GGSCOPE_TONE_BAD;
        ggscope_text_printf(out, "ggml aborted, because it could place %s on no device%s", unplaceable->op,
                            report->targets.count ? "; until then, " : "");
        if (!report->targets.count)
            return;
    }
    if (!report->targets.count) {
        ggscope_text_add(out, "no node was seen to do any work");
        return;
    }
    if (ggscope_trace_is_partial(report->trace))
        ggscope_text_add(out, "of the part that was recorded, ");
    add_shares(&report->targets, out);
    add_overheads(report, out);
    if (fallen)
        ggscope_text_printf(out, "; %zu op%s fell back to the CPU", fallen, ggscope_plural(fallen));
    else if (placed)
        ggscope_text_printf(out, "; %s placed on the CPU", ggscope_quantity_count(placed, "op was", "ops were").text);
    else if (!observed)
        ggscope_text_add(out, "; no fallback in what was observed");
    else
        ggscope_text_add(out,
                         ggscope_trace_has_gpu(report->trace) ? "; nothing fell back" : "; no GPU was seen in use");
    add_stepping(report->trace, out);
}
