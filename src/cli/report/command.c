/* ggscope report: what a saved trace says. */
#include "cli/report/view.h"

#include <string.h>

#include "base/array.h"
#include "base/suggest.h"
#include "node/op_list.h"
#include "record/read/window.h"
#include "report/perfetto.h"

static enum ggscope_status read_view(const struct ggscope_call *call, struct ggscope_report_view *view,
                                     struct ggscope_error *err)
{
    static const char *const names[] = {
        [GGSCOPE_BY_OP] = "op", [GGSCOPE_BY_SHAPE] = "shape", [GGSCOPE_BY_LAYER] = "layer", [GGSCOPE_BY_SPLIT] = "split"
    };
    static const char *const listings[] = {
        [GGSCOPE_LIST_PHASES] = "phase", [GGSCOPE_LIST_REQUESTS] = "request", [GGSCOPE_LIST_KERNELS] = "kernel"
    };
    const char *by = ggscope_call_value(call, "--by");
    *view = (struct ggscope_report_view){ .is_detailed = by != NULL, .ops = ggscope_call_value(call, "-o") };
    for (size_t i = 0; by && i < GGSCOPE_COUNT(names); i++)
        if (strcasecmp(by, names[i]) == 0)
            view->by = (enum ggscope_grouping)i;
    for (size_t i = GGSCOPE_LIST_PHASES; by && i < GGSCOPE_COUNT(listings); i++)
        if (strcasecmp(by, listings[i]) == 0)
            view->listing = (enum ggscope_report_listing)i;
    if (view->ops && view->listing && view->listing != GGSCOPE_LIST_KERNELS)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--by %s has no ops for -o to choose from",
                            listings[view->listing]);
    int64_t top = view->by == GGSCOPE_BY_LAYER ? 0 : GGSCOPE_REPORT_TOP;
    enum ggscope_status status = ggscope_call_integer(call, "--top", 0, INT32_MAX, &top, err);
    view->top = (size_t)top;
    return status;
}

static bool has_op(const struct ggscope_trace *trace, struct ggscope_suggestion *suggestion)
{
    for (size_t i = 0; trace && i < trace->site_count; i++) {
        if (strcasecmp(trace->sites[i].op, suggestion->typed) == 0)
            return true;
        ggscope_suggestion_offer(suggestion, trace->sites[i].op);
    }
    return false;
}

static enum ggscope_status check_ops(const char *list, struct ggscope_trace *const traces[2], struct ggscope_error *err)
{
    char name[GGSCOPE_LISTED_OP_SIZE];
    size_t count = 0;
    for (; ggscope_op_list_next(&list, name); count++) {
        struct ggscope_suggestion suggestion = { .typed = name };
        if (!has_op(traces[0], &suggestion) && !has_op(traces[1], &suggestion))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the trace has no op %s%s", name, suggestion.phrase);
    }
    return count ? GGSCOPE_OK : ggscope_fail(err, GGSCOPE_ERR_INPUT, "-o names no op");
}

static enum ggscope_status write_timeline(const struct ggscope_report *report, struct ggscope_error *err)
{
    const struct ggscope_trace *trace = report->trace;
    const struct ggscope_trace_header *header = trace->header;
    struct ggscope_advice advice;
    enum ggscope_status status = ggscope_advice_make(report, &advice, err);
    if (status == GGSCOPE_OK)
        status = ggscope_trace_write_perfetto(trace, stdout, err);
    if (status == GGSCOPE_OK)
        ggscope_report_inform_findings(&advice);
    ggscope_advice_free(&advice);
    if (status == GGSCOPE_OK && header->event_count > header->timeline_capacity)
        ggscope_inform("the timeline has the first and the last %u of the run's %llu events",
                       header->timeline_capacity / 2, (unsigned long long)header->event_count);
    for (size_t i = 0; status == GGSCOPE_OK && i < trace->device_count; i++)
        if (trace->devices[i].estimated_ns)
            ggscope_inform("the timeline has only the sampled runs of %s's nodes", trace->devices[i].name);
    return status;
}

/* `last_s` is 0 for the whole run. */
static enum ggscope_status load(const char *operand, double last_s, struct ggscope_trace **out,
                                struct ggscope_error *err)
{
    char path[GGSCOPE_TRACE_PATH_SIZE];
    struct ggscope_trace *whole = NULL;
    enum ggscope_status status = ggscope_trace_locate(operand, path, err);
    if (status == GGSCOPE_OK)
        status = ggscope_trace_load(path, last_s > 0 ? &whole : out, err);
    if (whole)
        status = ggscope_trace_window(whole, (uint64_t)(last_s * 1e9), out, err);
    ggscope_trace_free(whole);
    return status;
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    bool is_timeline = call->output && strcasecmp(call->output, "perfetto") == 0;
    bool is_metrics = call->output && strcasecmp(call->output, "openmetrics") == 0;
    bool compares = call->operand_count == 2;
    struct ggscope_report_view view;
    unsigned forbidden;
    double last_s = 0;
    enum ggscope_status status = read_view(call, &view, err);
    if (status == GGSCOPE_OK)
        status = ggscope_call_forbidden(call, &forbidden, err);
    if (status == GGSCOPE_OK)
        status = ggscope_call_real(call, "--last", 0.1, 1e9, &last_s, err);
    if (status != GGSCOPE_OK)
        return status;
    if (call->operand_count != 1 && !compares)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "report takes one trace, or two to compare; `ggscope trace --save FILE` makes one");
    if ((is_timeline || is_metrics) && (compares || view.is_detailed || view.ops))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--output %s takes one whole trace, without --by or -o",
                            call->output);
    if (compares && view.by == GGSCOPE_BY_SPLIT)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "two runs' splits do not correspond; compare by op, shape or layer");
    if (compares && view.listing && view.listing != GGSCOPE_LIST_PHASES)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "two runs are compared by phase, op, shape or layer");

    struct ggscope_trace *traces[2] = { NULL, NULL };
    struct ggscope_report reports[2] = { 0 };
    for (size_t i = 0; status == GGSCOPE_OK && i < call->operand_count; i++)
        status = load(call->operands[i], last_s, &traces[i], err);
    if (status == GGSCOPE_OK && view.ops)
        status = check_ops(view.ops, traces, err);
    for (size_t i = 0; status == GGSCOPE_OK && i < call->operand_count; i++)
        status = ggscope_report_make(traces[i], &reports[i], err);
    if (status == GGSCOPE_OK)
        status = is_timeline  ? write_timeline(&reports[0], err)
                 : is_metrics ? ggscope_report_write_metrics(&reports[0], stdout, err)
                 : compares   ? ggscope_report_print_comparison(call->printer, call->operands, reports, &view, err)
                              : ggscope_report_print(call->printer, &reports[0], &view, err);
    if (status == GGSCOPE_OK)
        status = ggscope_call_gate(call, &reports[compares], err);
    for (size_t i = 0; i < 2; i++) {
        ggscope_report_free(&reports[i]);
        ggscope_trace_free(traces[i]);
    }
    return status;
}

static const struct ggscope_option options[] = {
    { .name = "--by",
      .value = "WHAT",
      .help = "look closer, with tensor names and rates",
      .choices = "op|shape|layer|split|phase|request|kernel" },
    { .name = "--last", .value = "S", .help = "only the last S seconds, of a running program too" },
    { .name = "-o", .value = "OPS", .help = "only these ops in the table, comma-separated" },
    { .name = "--top", .value = "N", .help = "the most rows on the console and in md (default 50; 0 for all)" },
    GGSCOPE_GATE_OPTIONS,
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "See which matrix products cost most", "ggscope report run.trace --by shape -o MUL_MAT" },
    { "See a server's requests of the last minute", "ggscope report run.trace --last 60 --by request" },
    { "Compare two runs", "ggscope report before.trace after.trace" },
    { "Make a timeline for ui.perfetto.dev", "ggscope report run.trace --output perfetto > run.json" },
    { 0 },
};

const struct ggscope_command ggscope_command_report = {
    .name = "report",
    .operands = "TRACE [TRACE]",
    .summary = "read a saved trace, or compare two",
    .description =
        "Shows why the run was slow and what to type instead, where its wall time went, each fallback with "
        "its cost and "
        "cause, and the ops by time. "
        "It needs no ggml, and reads a trace from any machine, also one whose program crashed or is still "
        "running.\nWith two traces it shows which run won, and what changed from the first (A) to the second (B), and "
        "--fail-on and --fail-on-fallback judge the second.",
    .options = options,
    .examples = examples,
    .own_formats = "perfetto|openmetrics",
    .run = run,
};
