/* Phases, requests and kernels: the tables that do not come from a summary of sites. */
#include "cli/report/view.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "node/op_list.h"
#include "record/read/rings.h"

/* Rates that differ by less are not both shown. */
#define NOTABLE_FACTOR 1.02

static double microseconds(uint64_t elapsed_ns)
{
    return elapsed_ns ? (double)elapsed_ns / 1e3 : NAN;
}

/* A part of a time that is known may be 0. */
static double part_microseconds(uint64_t part_ns, uint64_t whole_ns)
{
    return whole_ns ? (double)part_ns / 1e3 : NAN;
}

static size_t most_rows(const struct ggscope_printer *printer, const struct ggscope_report_view *view)
{
    return ggscope_printer_is_for_people(printer) && view->top ? view->top : SIZE_MAX;
}

/* What the table cannot say itself. csv and sql have no place for it. */
static void remark(struct ggscope_printer *printer, const char *text)
{
    if (ggscope_printer_is_for_people(printer))
        ggscope_printer_note(printer, GGSCOPE_TONE_WARN, "%s", text);
    else
        ggscope_inform("%s", text);
}

/* ---- Phases ---- */

#define PHASE_COLUMNS(X)                                                                                \
    X("name", "Phase", TEXT, .text = phase->name)                                                       \
    X("graphs", "Graphs", INTEGER, .integer = (int64_t)phase->graphs)                                   \
    X("tokens", "Tokens", INTEGER, .integer = (int64_t)phase->tokens, .is_null = !phase->counts_tokens) \
    X("wall_us", "Wall us", REAL, .real = microseconds(phase->wall_ns))                                 \
    X("device_us", "Device us", REAL, .real = microseconds(phase->device_ns))                           \
    X("tokens_per_s", "Tokens/s", REAL, .real = ggscope_phase_tokens_per_s(phase))                      \
    X("between_us", "Between us", REAL, .real = part_microseconds(phase->between_ns, phase->wall_ns))   \
    X("graph_tokens_per_s", NULL, REAL, .real = ggscope_phase_graph_tokens_per_s(phase))                \
    X("estimated_us", NULL, REAL, .real = part_microseconds(phase->estimated_ns, phase->device_ns))     \
    X("bytes_per_token", NULL, REAL, .real = ggscope_phase_bytes_per_token(phase))                      \
    X("share_of_limit", NULL, REAL, .real = ggscope_phase_share_of_limit(phase))

void ggscope_phase_describe(const struct ggscope_phase *phase, struct ggscope_text *out)
{
    double rate = ggscope_phase_tokens_per_s(phase);
    if (!isnan(rate))
        ggscope_text_printf(out, "%.*f tokens/s: ", rate < 10 ? 2 : rate < 1000, rate);
    if (phase->counts_tokens)
        ggscope_text_printf(out, "%s in ", ggscope_quantity_count(phase->tokens, "token", "tokens").text);
    ggscope_text_add(out, ggscope_quantity_count(phase->graphs, "graph", "graphs").text);
    if (phase->wall_ns)
        ggscope_text_printf(out, ", %s", ggscope_quantity_duration(phase->wall_ns).text);
}

static void tell_limit(struct ggscope_printer *printer, const struct ggscope_phase *phase)
{
    double bytes = ggscope_phase_bytes_per_token(phase), share = ggscope_phase_share_of_limit(phase);
    if (isnan(bytes) || !phase->wall_ns)
        return;
    struct ggscope_text text = { 0 };
    ggscope_text_printf(&text, "Generation read %s of weights and cache per token, at %.*f GB/s",
                        ggscope_quantity_size(bytes).text, phase->read_bytes < 100 * (double)phase->wall_ns,
                        phase->read_bytes / (double)phase->wall_ns);
    if (phase->unmeasured && phase->unmeasured_threads)
        ggscope_text_printf(&text, "; `ggscope perf -b %s --threads %llu` measures the limit.", phase->unmeasured->name,
                            (unsigned long long)phase->unmeasured_threads);
    else if (phase->unmeasured)
        ggscope_text_printf(&text, "; `ggscope perf -b %s` measures the limit.", phase->unmeasured->name);
    else if (share > 1)
        ggscope_text_printf(&text, ": more than the %.0f GB/s that `perf` measured, as when a model fits in a cache.",
                            phase->read_bytes / phase->least_ns);
    else
        ggscope_text_printf(&text, ": %.0f%% of the measured %.0f GB/s, which would allow %.0f tokens/s.", 100 * share,
                            phase->read_bytes / phase->least_ns, ggscope_phase_tokens_per_s(phase) / share);
    ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "%s", ggscope_text_string(&text));
    ggscope_text_free(&text);
}

static void tell_remarks(struct ggscope_printer *printer, const struct ggscope_phases *phases)
{
    const struct ggscope_phase *warm_up = &phases->warm_up;
    struct ggscope_text text = { 0 };
    for (size_t i = 0; i < phases->count; i++)
        tell_limit(printer, &phases->items[i]);
    if (!warm_up->graphs)
        return;
    if (warm_up->wall_ns)
        ggscope_text_printf(&text, ", %s", ggscope_quantity_duration(warm_up->wall_ns).text);
    ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "The program's warm-up is in no phase: %s%s.",
                         ggscope_quantity_count(warm_up->tokens, "token", "tokens").text, ggscope_text_string(&text));
    ggscope_text_free(&text);
}

void ggscope_report_tell_phases(struct ggscope_printer *printer, const struct ggscope_phases *phases)
{
    struct ggscope_text text = { 0 };
    for (size_t i = 0; i < phases->count && !phases->items[i].is_graph; i++) {
        const char *name = phases->items[i].name;
        if (i == 0)
            ggscope_printer_heading(printer, "Phases");
        ggscope_text_truncate(&text, 0);
        ggscope_phase_describe(&phases->items[i], &text);
        double graph_rate = ggscope_phase_graph_tokens_per_s(&phases->items[i]);
        if (graph_rate > NOTABLE_FACTOR * ggscope_phase_tokens_per_s(&phases->items[i]))
            ggscope_text_printf(&text, "; %.*f tokens/s without the time between graphs", graph_rate < 1000,
                                graph_rate);
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "%c%s: %s.", name[0] - 'a' + 'A', name + 1,
                             ggscope_text_string(&text));
    }
    tell_remarks(printer, phases);
    ggscope_text_free(&text);
}

void ggscope_report_print_phases(struct ggscope_printer *printer, const struct ggscope_report *report,
                                 const struct ggscope_report_view *view)
{
    const struct ggscope_phases *phases = &report->phases;
    const struct ggscope_phase *phase = phases->items;
    size_t shown = phases->count < most_rows(printer, view) ? phases->count : most_rows(printer, view);
    GGSCOPE_PRINT_TABLE(printer, "phases", PHASE_COLUMNS);
    for (; phase < phases->items + shown; phase++)
        GGSCOPE_PRINT_ROW(printer, PHASE_COLUMNS);
    ggscope_report_omitted(printer, phases->count - shown);
    phase = &phases->warm_up;
    if (ggscope_printer_is_for_people(printer)) {
        tell_remarks(printer, phases);
        if (phases->count && phases->items[phases->count - 1].is_graph)
            ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "A number is a graph's, as in --by split.");
        return;
    }
    GGSCOPE_PRINT_TABLE(printer, "warm_up", PHASE_COLUMNS);
    if (phase->graphs)
        GGSCOPE_PRINT_ROW(printer, PHASE_COLUMNS);
}

/* ---- Requests ---- */

#define REQUEST_COLUMNS(X)                                                                      \
    X("request", "Request", INTEGER, .integer = (int64_t)request.stored->number)                \
    X("start_s", "Start s", REAL, .real = request.start_s)                                      \
    X("cached_tokens", "Cached", INTEGER, .integer = request.stored->first_position)            \
    X("prompt_tokens", "Prompt", INTEGER, .integer = request.stored->prompt_tokens)             \
    X("prompt_us", "Prompt us", REAL, .real = request.prompt_us)                                \
    X("prompt_tokens_per_s", "Tokens/s", REAL, .real = request.prompt_tokens_per_s)             \
    X("generation_tokens", "Generation", INTEGER, .integer = request.stored->generation_tokens) \
    X("generation_us", "Generation us", REAL, .real = request.generation_us)                    \
    X("generation_tokens_per_s", "Tokens/s", REAL, .real = request.generation_tokens_per_s)     \
    X("output_tokens", NULL, INTEGER, .integer = (int64_t)request.output_tokens)                \
    X("graphs", NULL, INTEGER, .integer = request.stored->graphs)                               \
    X("process", NULL, INTEGER, .integer = request.stored->pid)                                 \
    X("warm_up", NULL, BOOLEAN, .integer = request.is_warm_up)                                  \
    X(NULL, "Note", TEXT, .text = request.is_warm_up ? "warm-up" : "", .tone = GGSCOPE_TONE_DIM)

void ggscope_report_print_requests(struct ggscope_printer *printer, const struct ggscope_report *report,
                                   const struct ggscope_report_view *view)
{
    const struct ggscope_trace *trace = report->trace;
    size_t count = trace->request_count, kept = 0;
    size_t first = count > most_rows(printer, view) ? count - most_rows(printer, view) : 0;
    uint64_t total = ggscope_ring_total(trace, GGSCOPE_RING_REQUESTS);
    struct ggscope_text text = { 0 };
    if (count || !ggscope_printer_is_for_people(printer))
        GGSCOPE_PRINT_TABLE(printer, "requests", REQUEST_COLUMNS);
    for (size_t i = first; i < count; i++) {
        struct ggscope_report_request request = ggscope_report_request_at(trace, &report->phases, i);
        GGSCOPE_PRINT_ROW(printer, REQUEST_COLUMNS);
    }
    if (first)
        ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "... and %zu earlier; `ggscope report --top 0` shows all.",
                             first);
    ggscope_ring_entries(trace, GGSCOPE_RING_REQUESTS, &kept);
    if (total > kept && count == kept)
        ggscope_text_printf(&text,
                            "The trace keeps the last %zu of the run's %llu requests; its phases count them all.", kept,
                            (unsigned long long)total);
    if (!total)
        ggscope_text_add(&text, trace->header->version < 2
                                    ? "A trace of version 1 has no requests; record it again with this ggscope."
                                    : "No language model was seen, so there are no requests; see --by phase.");
    if (text.size)
        remark(printer, text.data);
    ggscope_text_free(&text);
}

/* ---- Kernels ---- */

static int compare_kernels(const void *left, const void *right)
{
    const struct ggscope_trace_kernel *a = left, *b = right;
    if (a->stored->elapsed_ns != b->stored->elapsed_ns)
        return a->stored->elapsed_ns < b->stored->elapsed_ns ? 1 : -1;
    return (a->stored > b->stored) - (a->stored < b->stored);
}

/* Leaves out the result and the parameters of "void scale<2>(float const*, int)", and the scopes that NVIDIA's compiler
 * makes up. */
static const char *short_name(const char *name, struct ggscope_text *out)
{
    name += ggscope_starts_with(name, "void ") ? strlen("void ") : 0;
    size_t size = strlen(name);
    for (int depth = 0; size && (depth || (name[size - 1] == ')' && !name[size])); size--)
        depth += (name[size - 1] == ')') - (name[size - 1] == '(');
    ggscope_text_truncate(out, 0);
    for (const char *at = name, *end = name + (size ? size : strlen(name)); at < end; at++) {
        const char *scope_end = ggscope_starts_with(at, "_INTERNAL_") ? strstr(at, "::") : NULL;
        if (scope_end)
            at = scope_end + 1;
        else
            ggscope_text_add_char(out, *at);
    }
    return ggscope_text_string(out);
}

#define KERNEL_COLUMNS(X)                                                                              \
    X("op", "Op", TEXT, .text = *kernel->op ? kernel->op : GGSCOPE_OP_UNTIED)                          \
    X("device", "Device", TEXT, .text = kernel->device->name)                                          \
    X("launches", "Launches", INTEGER, .integer = (int64_t)stored->launches)                           \
    X("total_us", "Total us", REAL, .real = microseconds(stored->elapsed_ns))                          \
    X("avg_us", "Avg us", REAL, .real = microseconds(stored->elapsed_ns) / (double)stored->launches)   \
    X("share", NULL, REAL, .real = share)                                                              \
    X(NULL, "Time %", REAL, .real = 100 * share)                                                       \
    X("estimated_us", NULL, REAL, .real = part_microseconds(stored->estimated_ns, stored->elapsed_ns)) \
    X("kernel", "Kernel", TEXT, .text = short_name(kernel->name, &name))                               \
    X("signature", NULL, TEXT, .text = kernel->name)

enum ggscope_status ggscope_report_print_kernels(struct ggscope_printer *printer, const struct ggscope_report *report,
                                                 const struct ggscope_report_view *view, struct ggscope_error *err)
{
    const struct ggscope_trace *trace = report->trace;
    struct ggscope_trace_kernel *kernels = calloc(trace->kernel_count + 1, sizeof *kernels);
    struct ggscope_text name = { 0 };
    size_t count = 0;
    if (!kernels)
        return ggscope_fail_memory(err);
    for (size_t i = 0; i < trace->kernel_count; i++)
        if (trace->kernels[i].stored->launches && (!view->ops || ggscope_op_list_has(view->ops, trace->kernels[i].op)))
            kernels[count++] = trace->kernels[i];
    qsort(kernels, count, sizeof *kernels, compare_kernels);
    size_t shown = count < most_rows(printer, view) ? count : most_rows(printer, view);
    if (count || !ggscope_printer_is_for_people(printer))
        GGSCOPE_PRINT_TABLE(printer, "kernels", KERNEL_COLUMNS);
    for (const struct ggscope_trace_kernel *kernel = kernels; kernel < kernels + shown; kernel++) {
        const struct ggscope_record_kernel *stored = kernel->stored;
        double share = (double)stored->elapsed_ns / (double)report->targets.trace_ns;
        GGSCOPE_PRINT_ROW(printer, KERNEL_COLUMNS);
    }
    ggscope_report_omitted(printer, count - shown);
    if (!trace->kernel_count)
        remark(printer, "The trace has no kernels' names. Only CUDA gives them, and not with --counts or --step.");
    ggscope_text_free(&name);
    free(kernels);
    return GGSCOPE_OK;
}
