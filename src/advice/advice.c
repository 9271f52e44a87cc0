#include "advice/adviser.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* Left free on each GPU, for the buffers that grow with its share of the graph: this much, or an eighth of a small one.
 */
#define MARGIN_BYTES (1024.0 * 1024 * 1024)

const char *ggscope_finding_name(enum ggscope_finding_id id)
{
#define FINDING_NAME(name, text) text,
    static const char *const names[] = { GGSCOPE_FINDINGS(FINDING_NAME) };
    return names[id];
}

struct ggscope_advice_finding *ggscope_adviser_add(struct ggscope_adviser *adviser, enum ggscope_finding_id id,
                                                   uint64_t elapsed_ns)
{
    struct ggscope_advice *advice = adviser->advice;
    uint64_t whole_ns = adviser->report->wall.whole_ns;
    if (!GGSCOPE_RESERVE(advice->findings, advice->capacity, advice->count + 1)) {
        adviser->failed = true;
        return &adviser->lost;
    }
    elapsed_ns = elapsed_ns < whole_ns ? elapsed_ns : whole_ns;
    advice->findings[advice->count] = (struct ggscope_advice_finding){
        .id = id, .elapsed_ns = elapsed_ns, .share = whole_ns ? (double)elapsed_ns / (double)whole_ns : NAN
    };
    return &advice->findings[advice->count++];
}

struct ggscope_advice_finding *ggscope_adviser_add_placed(struct ggscope_adviser *adviser, enum ggscope_finding_id id)
{
    const struct ggscope_placement_cost *cost = &adviser->placement.costs[id];
    return ggscope_adviser_add(adviser, id, cost->node_ns + cost->copy_ns);
}

void ggscope_finding_say(struct ggscope_advice_finding *finding, const char *format, ...)
{
    va_list arguments;
    if (ggscope_ends_with(ggscope_text_string(&finding->text), "."))
        ggscope_text_add_char(&finding->text, ' ');
    va_start(arguments, format);
    ggscope_text_vprintf(&finding->text, format, arguments);
    va_end(arguments);
}

void ggscope_adviser_say_cost(const struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                              const struct ggscope_placement_cost *cost)
{
    uint64_t graphs = adviser->trace->header->graph_count;
    bool is_timed = adviser->report->wall.whole_ns != 0;
    ggscope_finding_say(
        finding, "That cost %s on the CPU",
        (is_timed ? ggscope_quantity_duration(cost->node_ns) : ggscope_quantity_count(cost->runs, "run", "runs")).text);
    if (cost->copy_count && is_timed)
        ggscope_finding_say(finding, " and %s for", ggscope_quantity_duration(cost->copy_ns).text);
    if (cost->copy_count)
        ggscope_finding_say(finding, "%s %s of copies", is_timed ? "" : " and",
                            ggscope_quantity_size((double)cost->copy_bytes).text);
    if (graphs && cost->split_runs >= 2 * graphs)
        ggscope_finding_say(finding, ", in %.0f splits per graph",
                            (double)adviser->report->split_runs / (double)graphs);
    ggscope_finding_say(finding, ".");
}

bool ggscope_adviser_has(const struct ggscope_adviser *adviser, enum ggscope_program_setting setting, const char *value)
{
    struct ggscope_setting_value now = ggscope_invocation_get(&adviser->invocation, setting);
    return now.is_given && (!value || strcmp(now.text, value) == 0);
}

bool ggscope_adviser_fix(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                         enum ggscope_program_setting setting, const char *value)
{
    return !(value && ggscope_adviser_has(adviser, setting, value)) &&
           ggscope_invocation_set(&adviser->invocation, setting, value, &finding->fix) && finding->fix.size;
}

bool ggscope_adviser_fix_number(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                                enum ggscope_program_setting setting, uint64_t number)
{
    char value[24];
    snprintf(value, sizeof value, "%llu", (unsigned long long)number);
    return ggscope_adviser_fix(adviser, finding, setting, value);
}

bool ggscope_adviser_claim(struct ggscope_adviser *adviser, double bytes)
{
    if (adviser->room_bytes < 0)
        return true;
    if (bytes > adviser->room_bytes)
        return false;
    adviser->room_bytes -= bytes;
    return true;
}

void ggscope_adviser_say_memory(const struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                                double bytes, bool fits)
{
    ggscope_finding_say(finding, " %s more of GPU memory", ggscope_quantity_size(bytes).text);
    if (adviser->free_bytes < 0)
        ggscope_finding_say(finding, "; how much was free is not recorded.");
    else
        ggscope_finding_say(finding, fits ? ", and %s was free." : ", too much for the %s that was free.",
                            ggscope_quantity_size(adviser->free_bytes).text);
}

uint64_t ggscope_adviser_computing_ns(const struct ggscope_adviser *adviser,
                                      bool (*is_wanted)(const struct ggscope_trace_device *device))
{
    const struct ggscope_wall *wall = &adviser->report->wall;
    uint64_t elapsed_ns = 0;
    for (const struct ggscope_wall_part *part = wall->parts; wall->count && part < wall->parts + wall->count; part++)
        elapsed_ns += part->device && is_wanted(part->device) ? part->elapsed_ns : 0;
    return elapsed_ns;
}

static void find_gpus(struct ggscope_adviser *adviser)
{
    const struct ggscope_trace *trace = adviser->trace;
    adviser->free_bytes = adviser->room_bytes = -1;
    for (const struct ggscope_trace_device *device = trace->devices; device < trace->devices + trace->device_count;
         device++) {
        if (!ggscope_trace_device_is_gpu(device))
            continue;
        if (device->used && !adviser->gpu)
            adviser->gpu = device;
        double total = (double)ggscope_trace_number(trace, device->name, GGSCOPE_FACT_TOTAL_BYTES);
        double free = (double)ggscope_trace_number(trace, device->name, GGSCOPE_FACT_FREE_BYTES);
        if (total > 0) {
            adviser->free_bytes = fmax(adviser->free_bytes, 0) + free;
            adviser->room_bytes = fmax(adviser->room_bytes, 0) + fmax(free - fmin(MARGIN_BYTES, total / 8), 0);
        }
    }
}

static int compare_findings(const void *left, const void *right)
{
    const struct ggscope_advice_finding *a = left, *b = right;
    if (a->is_harmless != b->is_harmless)
        return a->is_harmless - b->is_harmless;
    if (a->elapsed_ns != b->elapsed_ns)
        return a->elapsed_ns < b->elapsed_ns ? 1 : -1;
    return a->id != b->id ? (int)a->id - (int)b->id
                          : strcmp(ggscope_text_string(&a->text), ggscope_text_string(&b->text));
}

/* A few runs go unobserved in any trace of ollama. */
static bool is_complete(const struct ggscope_report *report)
{
    const struct ggscope_row *unobserved = ggscope_summary_find_target(&report->targets, GGSCOPE_TARGET_UNOBSERVED);
    return report->targets.count && !ggscope_trace_is_partial(report->trace) && report->wall.whole_ns &&
           !report->wall.is_coarse && (!unobserved || unobserved->runs < report->targets.trace_runs / 100);
}

static void summarize(const struct ggscope_adviser *adviser)
{
    struct ggscope_advice *advice = adviser->advice;
    struct ggscope_text *out = &advice->summary;
    advice->is_complete = is_complete(adviser->report);
    advice->is_healthy = !advice->count || advice->findings[0].is_harmless;
    for (size_t i = 0; i < advice->count && !advice->findings[i].is_harmless; i++) {
        const struct ggscope_advice_finding *finding = &advice->findings[i];
        ggscope_text_printf(out, "%s%s", i ? ", " : "Findings: ", ggscope_finding_name(finding->id));
        if (!isnan(finding->share))
            ggscope_text_printf(out, " (%s)",
                                ggscope_quantity_percent(finding->elapsed_ns, adviser->report->wall.whole_ns).text);
    }
    if (!advice->is_healthy) {
        ggscope_text_add_char(out, '.');
        return;
    }
    ggscope_text_add(out, advice->is_complete              ? "Nothing to mend was found."
                          : adviser->report->targets.count ? "No cause was found, but this trace cannot show them all."
                                                           : "No work was seen, so there are no findings.");
    if (advice->count)
        ggscope_text_printf(out, " %s", ggscope_text_string(&advice->findings[0].text));
}

enum ggscope_status ggscope_advice_make(const struct ggscope_report *report, struct ggscope_advice *out,
                                        struct ggscope_error *err)
{
    struct ggscope_adviser adviser = { .report = report, .trace = report->trace, .advice = out };
    *out = (struct ggscope_advice){ 0 };
    ggscope_invocation_from_trace(&adviser.invocation, report->trace);
    adviser.failed = !ggscope_placement_make(report, &adviser.placement);
    find_gpus(&adviser);
    if (!adviser.failed && report->targets.count) {
        /* The cache is first in line for free memory, since it is small and splits every layer. */
        ggscope_find_cache_causes(&adviser);
        ggscope_find_weight_causes(&adviser);
        ggscope_find_refusals(&adviser);
        ggscope_find_gpu_causes(&adviser);
        ggscope_find_cpu_causes(&adviser);
        ggscope_find_overheads(&adviser);
    }
    if (out->count)
        qsort(out->findings, out->count, sizeof *out->findings, compare_findings);
    summarize(&adviser);
    if (adviser.invocation.is_changed && !adviser.invocation.is_partial)
        ggscope_invocation_print(&adviser.invocation, &out->command);

    bool failed =
        adviser.failed || ggscope_invocation_failed(&adviser.invocation) || out->command.failed || out->summary.failed;
    for (size_t i = 0; i < out->count; i++)
        failed |= out->findings[i].text.failed || out->findings[i].fix.failed;
    ggscope_text_free(&adviser.lost.text);
    ggscope_text_free(&adviser.lost.fix);
    out->mended = adviser.invocation;
    ggscope_placement_free(&adviser.placement);
    return failed ? ggscope_fail_memory(err) : GGSCOPE_OK;
}

void ggscope_advice_free(struct ggscope_advice *advice)
{
    for (size_t i = 0; i < advice->count; i++) {
        ggscope_text_free(&advice->findings[i].text);
        ggscope_text_free(&advice->findings[i].fix);
    }
    free(advice->findings);
    ggscope_invocation_free(&advice->mended);
    ggscope_text_free(&advice->command);
    ggscope_text_free(&advice->summary);
    *advice = (struct ggscope_advice){ 0 };
}
