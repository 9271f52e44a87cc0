/* The run around the ops: the program, its ggml, devices, graphs, copies and compilation. */
#include "cli/report/view.h"

#include <string.h>

#include "output/escape.h"
#include "record/write/file.h"

void ggscope_report_route_totals(const struct ggscope_report_route *route, struct ggscope_text *out)
{
    ggscope_text_printf(out, "%llu, ", (unsigned long long)route->count);
    ggscope_text_add_size(out, route->bytes);
    if (route->elapsed_ns)
        ggscope_text_printf(out, ", %s", ggscope_quantity_duration(route->elapsed_ns).text);
}

static void end_line(struct ggscope_printer *printer, struct ggscope_text *line)
{
    ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "%s", ggscope_text_string(line));
    ggscope_text_truncate(line, 0);
}

static void tell_program(struct ggscope_printer *printer, const struct ggscope_report *report,
                         struct ggscope_text *line)
{
    const struct ggscope_trace *trace = report->trace;
    ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "Program: %s", trace->header->command);
    if (trace->header->ending == GGSCOPE_ENDING_EXIT)
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "Ended: status %u after %s", trace->header->ending_code,
                             ggscope_quantity_duration(report->wall_ns).text);
    for (size_t i = 0; i < trace->process_count; i++) {
        const struct ggscope_trace_process *process = &trace->processes[i];
        ggscope_text_printf(line, "ggml: %s, commit %s", process->version, process->commit);
        if (trace->process_count > 1 || process->count > 1)
            ggscope_text_printf(line, ", in %s of %s",
                                ggscope_quantity_count(process->count, "process", "processes").text, process->name);
        end_line(printer, line);
    }
}

static const char *driver_of(const struct ggscope_trace *trace, const struct ggscope_trace_device *device)
{
    const struct ggscope_trace_fact *driver = ggscope_trace_fact(trace, device->name, GGSCOPE_FACT_DRIVER);
    return driver && strcmp(driver->text, "unknown") != 0 ? driver->text : NULL;
}

static void tell_devices(struct ggscope_printer *printer, const struct ggscope_trace *trace, struct ggscope_text *line)
{
    for (size_t i = 0; i < trace->device_count; i++) {
        const char *driver = driver_of(trace, &trace->devices[i]);
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN, "%s: %s%s%s", trace->devices[i].name,
                             trace->devices[i].description, driver ? ", driver " : "", driver ? driver : "");
    }
    for (size_t i = 0; i < trace->device_count; i++) {
        const struct ggscope_trace_device *device = &trace->devices[i];
        if (!device->compile_count && !device->compile_ns)
            continue;
        ggscope_text_printf(
            line, "First-run compilation for %s: %s", device->name,
            ggscope_quantity_count(device->compile_count, "shader or module", "shaders or modules").text);
        if (device->compile_ns)
            ggscope_text_printf(line, ", %s, apart from the ops' times",
                                ggscope_quantity_duration(device->compile_ns).text);
        end_line(printer, line);
    }
}

static void tell_run(struct ggscope_printer *printer, const struct ggscope_report *report)
{
    struct ggscope_text line = { 0 };
    ggscope_printer_heading(printer, "Run");
    tell_program(printer, report, &line);
    tell_devices(printer, report->trace, &line);

    unsigned long long graphs = report->trace->header->graph_count, splits = report->split_runs;
    ggscope_text_printf(&line, "Graphs: %llu, in %llu split%s", graphs, splits, ggscope_plural(splits));
    if (graphs > 1 && splits > graphs)
        ggscope_text_printf(&line, " (%.*f per graph)", splits % graphs ? 1 : 0, (double)splits / (double)graphs);
    end_line(printer, &line);

    for (size_t i = 0; i < report->route_count; i++) {
        const struct ggscope_report_route *route = &report->routes[i];
        ggscope_text_printf(&line, "Copies from %s to %s: ", route->largest->from, route->largest->to);
        ggscope_report_route_totals(route, &line);
        end_line(printer, &line);
    }
    ggscope_text_free(&line);
}

#define DEVICE_COLUMNS(X)                                                                                 \
    X("name", NULL, TEXT, .text = device->name)                                                           \
    X("backend", NULL, TEXT, .text = device->backend)                                                     \
    X("description", NULL, TEXT, .text = device->description)                                             \
    X("type", NULL, TEXT, .text = device->type)                                                           \
    X("observer", NULL, TEXT, .text = device->observer, .is_null = !*device->observer)                    \
    X("stepped", NULL, BOOLEAN, .integer = device->stepped)                                               \
    X("why", NULL, TEXT, .text = device->why, .is_null = !*device->why)                                   \
    X("compilations", NULL, INTEGER, .integer = (int64_t)device->compile_count)                           \
    X("compile_us", NULL, REAL, .real = (double)device->compile_ns / 1e3, .is_null = !device->compile_ns) \
    X("driver", NULL, TEXT, .text = driver_of(trace, device))                                             \
    X("free_bytes", NULL, INTEGER, .integer = memory ? (int64_t)memory->number : 0, .is_null = !memory)

static void list_devices(struct ggscope_printer *printer, const struct ggscope_trace *trace)
{
    GGSCOPE_PRINT_TABLE(printer, ggscope_printer_format(printer) == GGSCOPE_FORMAT_SQL ? "trace_devices" : "devices",
                        DEVICE_COLUMNS);
    for (size_t i = 0; i < trace->device_count; i++) {
        const struct ggscope_trace_device *device = &trace->devices[i];
        const struct ggscope_trace_fact *memory = ggscope_trace_fact(trace, device->name, GGSCOPE_FACT_FREE_BYTES);
        GGSCOPE_PRINT_ROW(printer, DEVICE_COLUMNS);
    }
}

#define ROUTE_COLUMNS(X)                                                                                    \
    X("from", NULL, TEXT, .text = routes[i].largest->from)                                                  \
    X("to", NULL, TEXT, .text = routes[i].largest->to)                                                      \
    X("count", NULL, INTEGER, .integer = (int64_t)routes[i].count)                                          \
    X("bytes", NULL, INTEGER, .integer = (int64_t)routes[i].bytes)                                          \
    X("total_us", NULL, REAL, .real = (double)routes[i].elapsed_ns / 1e3, .is_null = !routes[i].elapsed_ns) \
    X("largest_tensor", NULL, TEXT, .text = routes[i].largest->name, .is_null = !*routes[i].largest->name)

static void list_routes(struct ggscope_printer *printer, const struct ggscope_report_route *routes, size_t count)
{
    GGSCOPE_PRINT_TABLE(printer, "copies", ROUTE_COLUMNS);
    for (size_t i = 0; i < count; i++)
        GGSCOPE_PRINT_ROW(printer, ROUTE_COLUMNS);
}

static json_t *build_json(const struct ggscope_trace_process *process)
{
    return json_pack("{so so so}", "version", ggscope_json_text(process->version), "commit",
                     ggscope_json_text(process->commit), "path", ggscope_json_text(process->path));
}

static json_t *activity_json(const struct ggscope_trace_activity *activity)
{
    const struct ggscope_trace_split *split = activity->split;
    const struct ggscope_trace_site *site = activity->site;
    return json_pack("{so so so so so}", "device", ggscope_json_text(split->device->name), "graph",
                     split->graph_number ? json_integer(split->graph_number) : json_null(), "split",
                     split->graph_number ? json_integer(split->stored->index) : json_null(), "op",
                     ggscope_json_text(site ? site->op : NULL), "tensor", ggscope_json_text(site ? site->name : NULL));
}

static json_t *ending_json(const struct ggscope_trace_header *header, enum ggscope_ending ending)
{
    return header->ending == ending ? json_integer(header->ending_code) : json_null();
}

json_t *ggscope_report_run_json(const struct ggscope_report *report)
{
    const struct ggscope_trace *trace = report->trace;
    const struct ggscope_trace_header *header = trace->header;
    json_t *run = json_object(), *processes = json_array(), *running = json_array();
    for (size_t i = 0; i < trace->process_count; i++) {
        const struct ggscope_trace_process *process = &trace->processes[i];
        json_array_append_new(processes, json_pack("{so sI so}", "name", ggscope_json_text(process->name), "count",
                                                   (json_int_t)process->count, "ggml", build_json(process)));
    }
    for (size_t i = 0; i < trace->running_count; i++)
        json_array_append_new(running, activity_json(&trace->running[i]));
    struct ggscope_trace_activity last = { .split = trace->last_split };

    json_object_set_new(run, "command", ggscope_json_text(header->command));
    json_object_set_new(run, "date", ggscope_json_text(header->date));
    json_object_set_new(run, "mode", json_string(ggscope_trace_mode_name((enum ggscope_trace_mode)header->mode)));
    json_object_set_new(run, "exit_status", ending_json(header, GGSCOPE_ENDING_EXIT));
    json_object_set_new(run, "signal", ending_json(header, GGSCOPE_ENDING_SIGNAL));
    json_object_set_new(run, "wall_us",
                        report->wall_ns ? json_integer((json_int_t)(report->wall_ns / 1000)) : json_null());
    json_object_set_new(run, "graphs", json_integer((json_int_t)header->graph_count));
    json_object_set_new(run, "splits", json_integer((json_int_t)report->split_runs));
    json_object_set_new(run, "processes", processes);
    json_object_set_new(run, "running", running);
    json_object_set_new(run, "last_split", last.split ? activity_json(&last) : json_null());
    return run;
}

void ggscope_report_print_run(struct ggscope_printer *printer, const struct ggscope_report *report)
{
    const struct ggscope_trace *trace = report->trace;
    if (ggscope_printer_is_for_people(printer)) {
        tell_run(printer, report);
        return;
    }
    list_routes(printer, report->routes, report->route_count);
    list_devices(printer, trace);
    ggscope_printer_value(printer, "ggml", trace->process_count ? build_json(trace->processes) : json_null());
    ggscope_printer_value(printer, "run", ggscope_report_run_json(report));
}
