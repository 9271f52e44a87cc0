#include "report/report.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

static int compare_routes(const void *left, const void *right)
{
    const struct ggscope_report_route *a = left, *b = right;
    return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

static void add_copy(struct ggscope_report_route *route, const struct ggscope_trace_copy *copy)
{
    if (!route->largest || copy->stored->bytes > route->largest->stored->bytes)
        route->largest = copy;
    route->count += copy->stored->count;
    route->bytes += copy->stored->bytes;
    route->elapsed_ns += copy->stored->elapsed_ns;
}

/* False if memory ran out. */
static bool add_routes(struct ggscope_report *report)
{
    struct ggscope_intern keys = { 0 };
    size_t capacity = 0, i = 0;
    for (; i < report->trace->copy_count; i++) {
        const struct ggscope_trace_copy *copy = &report->trace->copies[i];
        if (strcmp(copy->from, "host") != 0 && strcmp(copy->to, "host") != 0)
            add_copy(&report->between_devices, copy);
        if (!copy->stored->count)
            continue;
        uint32_t key[2] = { copy->stored->from, copy->stored->to };
        uint32_t id = ggscope_intern_add(&keys, key, sizeof key, NULL);
        if (id == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(report->routes, capacity, keys.count))
            break;
        add_copy(&report->routes[id], copy);
        report->route_count = keys.count;
    }
    ggscope_intern_free(&keys);
    if (report->routes)
        qsort(report->routes, report->route_count, sizeof *report->routes, compare_routes);
    return i == report->trace->copy_count;
}

enum ggscope_status ggscope_report_make(const struct ggscope_trace *trace, struct ggscope_report *out,
                                        struct ggscope_error *err)
{
    const struct ggscope_trace_header *header = trace->header;
    *out = (struct ggscope_report){ .trace = trace };
    out->wall_ns = header->end_ns > header->start_ns ? header->end_ns - header->start_ns : 0;
    for (size_t i = 0; i < trace->split_count; i++)
        out->split_runs += trace->splits[i].stored->runs;
    if (ggscope_summarize(trace, GGSCOPE_BY_TARGET, NULL, &out->targets, err) != GGSCOPE_OK ||
        ggscope_summarize(trace, GGSCOPE_BY_FALLBACK, NULL, &out->fallbacks, err) != GGSCOPE_OK || !add_routes(out) ||
        !ggscope_wall_make(trace, &out->wall) || !ggscope_phases_make(trace, &out->phases))
        return ggscope_fail_memory(err);
    ggscope_report_add_verdict(out);
    ggscope_report_add_notes(out);
    return out->verdict.text.failed || out->notes.failed ? ggscope_fail_memory(err) : GGSCOPE_OK;
}

void ggscope_report_free(struct ggscope_report *report)
{
    ggscope_summary_free(&report->targets);
    ggscope_summary_free(&report->fallbacks);
    ggscope_text_free(&report->verdict.text);
    ggscope_report_notes_free(&report->notes);
    ggscope_phases_free(&report->phases);
    free(report->routes);
    free(report->wall.parts);
}
