/* A report in the OpenMetrics text format, for Prometheus and its like. */
#include "cli/report/view.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "output/escape.h"
#include "record/read/rings.h"

struct writer {
    struct ggscope_text out, scratch;
    bool is_window; /* its sums rise and fall, so they are gauges under other names */
    char sample[64];
};

enum family_kind {
    SUM,
    GAUGE
};

static void begin_family(struct writer *writer, const char *name, enum family_kind kind, const char *help)
{
    bool is_counter = kind == SUM && !writer->is_window;
    char family[48];
    snprintf(family, sizeof family, "ggscope_%s%s", kind == SUM && writer->is_window ? "window_" : "", name);
    snprintf(writer->sample, sizeof writer->sample, "%s%s", family, is_counter ? "_total" : "");
    ggscope_text_printf(&writer->out, "# TYPE %s %s\n# HELP %s %s\n", family, is_counter ? "counter" : "gauge", family,
                        help);
}

/* `labels` has names and values in turn, and ends in NULL. A value that is not known has no sample. */
static void add_sample(struct writer *writer, double value, const char *const *labels)
{
    if (!isfinite(value))
        return;
    ggscope_text_add(&writer->out, writer->sample);
    for (size_t i = 0; labels[i]; i += 2) {
        ggscope_text_printf(&writer->out, "%c%s=\"", i ? ',' : '{', labels[i]);
        ggscope_text_truncate(&writer->scratch, 0);
        ggscope_escape_console(&writer->scratch, labels[i + 1]);
        for (const char *at = ggscope_text_string(&writer->scratch); *at; at++)
            ggscope_text_printf(&writer->out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
        ggscope_text_add_char(&writer->out, '"');
    }
    ggscope_text_printf(&writer->out, "%s %.15g\n", labels[0] ? "}" : "", value);
}

#define SAMPLE(writer, value, ...) add_sample(writer, (double)(value), (const char *const[]){ __VA_ARGS__, NULL })

/* A family with a sample for each element of an array, which the value and the labels call `item`. */
#define FAMILY(writer, name, kind, help, items, count, value, ...) \
    do {                                                           \
        begin_family(writer, name, kind, help);                    \
        for (size_t index = 0; index < (count); index++) {         \
            const __typeof__(*(items)) *item = &(items)[index];    \
            SAMPLE(writer, value, __VA_ARGS__);                    \
        }                                                          \
    } while (0)

static double seconds(uint64_t elapsed_ns)
{
    return elapsed_ns ? (double)elapsed_ns / 1e9 : NAN;
}

static void add_phases(struct writer *writer, const struct ggscope_report *report)
{
    const struct ggscope_phase *phases = report->phases.items;
    const struct ggscope_trace *trace = report->trace;
    size_t count = report->phases.count;
    FAMILY(writer, "graphs", SUM, "Graphs computed.", phases, count, item->graphs, "phase", item->name);
    FAMILY(writer, "tokens", SUM, "Tokens computed.", phases, count, item->counts_tokens ? (double)item->tokens : NAN,
           "phase", item->name);
    FAMILY(writer, "phase_seconds", SUM, "Wall time of each phase.", phases, count, seconds(item->wall_ns), "phase",
           item->name);
    FAMILY(writer, "read_bytes", SUM, "Bytes of weights and caches read.", phases, count,
           item->read_bytes > 0 ? item->read_bytes : NAN, "phase", item->name);
    begin_family(writer, "requests", SUM, "Requests to a language model, its warm-up included.");
    if (trace->header->version > 1)
        SAMPLE(writer, writer->is_window ? trace->request_count : ggscope_ring_total(trace, GGSCOPE_RING_REQUESTS),
               NULL);
}

static void add_ops(struct writer *writer, const struct ggscope_summary *ops)
{
#define LABELS "op", item->op, "target", item->target, "assigned", item->assigned
    FAMILY(writer, "op_runs", SUM, "Runs of nodes with work.", ops->rows, ops->count,
           item->runs > item->idle ? (double)(item->runs - item->idle) : NAN, LABELS);
    FAMILY(writer, "op_seconds", SUM, "Time of nodes.", ops->rows, ops->count, seconds(item->elapsed_ns), LABELS);
#undef LABELS
}

static void add_devices(struct writer *writer, const struct ggscope_report *report,
                        const struct ggscope_summary *causes)
{
    const struct ggscope_trace *trace = report->trace;
    FAMILY(writer, "device_seconds", SUM, "Time of all that a device was given.", trace->devices, trace->device_count,
           seconds(item->elapsed_ns), "device", item->name);
    FAMILY(writer, "estimated_seconds", SUM, "The part of that time which is divided among the ops as in sampled runs.",
           trace->devices, trace->device_count, seconds(item->estimated_ns), "device", item->name);
    FAMILY(writer, "compile_seconds", SUM, "First-run compilation.", trace->devices, trace->device_count,
           seconds(item->compile_ns), "device", item->name);
    FAMILY(writer, "copy_bytes", SUM, "Bytes copied.", report->routes, report->route_count, item->bytes, "from",
           item->largest->from, "to", item->largest->to);
    FAMILY(writer, "copy_seconds", SUM, "Time of copies.", report->routes, report->route_count,
           seconds(item->elapsed_ns), "from", item->largest->from, "to", item->largest->to);
    FAMILY(writer, "fallback_runs", SUM, "Runs of nodes that fell back to the CPU.", causes->rows, causes->count,
           item->runs, "op", item->op, "cause", ggscope_cause_name(item->cause));
}

static void add_findings(struct writer *writer, const struct ggscope_advice *advice)
{
    bool is_found[GGSCOPE_FINDING_COUNT] = { 0 };
    for (size_t i = 0; i < advice->count; i++)
        is_found[advice->findings[i].id] |= !advice->findings[i].is_harmless;
    begin_family(writer, "finding", GAUGE, "1 if the report has this finding, and 0 if the trace rules it out.");
    for (enum ggscope_finding_id id = 0; id < GGSCOPE_FINDING_COUNT; id++)
        SAMPLE(writer, is_found[id] ? 1 : advice->is_complete ? 0 : NAN, "id", ggscope_finding_name(id));
}

static void add_run(struct writer *writer, const struct ggscope_report *report)
{
    begin_family(writer, "live", GAUGE, "1 while the program is recording.");
    SAMPLE(writer, report->trace->is_live, NULL);
    begin_family(writer, "partial", GAUGE, "1 if some of the run is missing from the trace.");
    SAMPLE(writer, ggscope_trace_is_partial(report->trace), NULL);
    if (!writer->is_window)
        return;
    begin_family(writer, "length_seconds", SUM, "The length of the window.");
    SAMPLE(writer, seconds(report->wall_ns), NULL);
}

enum ggscope_status ggscope_report_write_metrics(const struct ggscope_report *report, FILE *stream,
                                                 struct ggscope_error *err)
{
    struct writer writer = { .is_window = report->trace->window_ns != 0 };
    struct ggscope_summary ops = { 0 }, causes = { 0 };
    struct ggscope_advice advice;
    enum ggscope_status status = ggscope_advice_make(report, &advice, err);
    if (status == GGSCOPE_OK)
        status = ggscope_summarize(report->trace, GGSCOPE_BY_OP, NULL, &ops, err);
    if (status == GGSCOPE_OK)
        status = ggscope_summarize(report->trace, GGSCOPE_BY_CAUSE, NULL, &causes, err);
    if (status == GGSCOPE_OK) {
        add_findings(&writer, &advice);
        add_run(&writer, report);
        add_phases(&writer, report);
        add_devices(&writer, report, &causes);
        add_ops(&writer, &ops);
        ggscope_text_add(&writer.out, "# EOF\n");
        if (writer.out.failed || writer.scratch.failed)
            status = ggscope_fail_memory(err);
        else if (fputs(writer.out.data, stream) < 0 || fflush(stream) != 0)
            status = ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write the metrics: %s", strerror(errno));
    }
    ggscope_advice_free(&advice);
    ggscope_summary_free(&ops);
    ggscope_summary_free(&causes);
    ggscope_text_free(&writer.out);
    ggscope_text_free(&writer.scratch);
    return status;
}
