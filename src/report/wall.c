#include "report/wall.h"

#include <stdlib.h>

#include "report/work.h"

static const struct {
    const char *name, *label;
} kinds[] = {
    [GGSCOPE_WALL_LOADING] = { "loading", "loading" },
    [GGSCOPE_WALL_COMPILING] = { "compiling", "compiling" },
    [GGSCOPE_WALL_COMPUTING] = { "computing", "computing on " },
    [GGSCOPE_WALL_COPYING] = { "copying", "copying" },
    [GGSCOPE_WALL_WAITING] = { "waiting", "GPU waiting for the host" },
    [GGSCOPE_WALL_PROGRAM] = { "program", "the program's own work" },
    [GGSCOPE_WALL_TRACER] = { "tracer", "the tracer" },
    [GGSCOPE_WALL_IDLE] = { "idle", "idle" },
    [GGSCOPE_WALL_ENDING] = { "ending", "after the last graph" },
    [GGSCOPE_WALL_OTHER] = { "other", "other" },
};

const char *ggscope_wall_kind_name(enum ggscope_wall_kind kind)
{
    return kinds[kind].name;
}

void ggscope_wall_part_label(const struct ggscope_wall_part *part, struct ggscope_text *out)
{
    ggscope_text_printf(out, "%s%s", kinds[part->kind].label, part->device ? part->device->name : "");
}

static uint64_t less(uint64_t whole, uint64_t part)
{
    return whole > part ? whole - part : 0;
}

/* Takes up to `wanted` out of `*from`. */
static uint64_t take(uint64_t *from, uint64_t wanted)
{
    uint64_t taken = wanted < *from ? wanted : *from;
    *from -= taken;
    return taken;
}

struct device_times {
    uint64_t call_ns; /* that the program's thread spent handing it work */
    uint64_t gap_ns;  /* between its launches */
    uint64_t computing_ns;
};

struct account {
    const struct ggscope_trace *trace;
    uint64_t *kind_ns;
    struct device_times *devices;
    uint64_t early_compile_ns; /* not yet given to a device */
    bool waiting_is_estimated;
};

/* The time for which a device had work holds its compiling. A GPU can also run dry in that time, but only while the
 * host is still launching. */
static void divide_occupied(struct account *account, const struct ggscope_trace_device *device)
{
    struct device_times *times = &account->devices[device - account->trace->devices];
    uint64_t *kind_ns = account->kind_ns;
    uint64_t left_ns = ggscope_trace_number(account->trace, device->name, GGSCOPE_FACT_OCCUPIED_NS);
    uint64_t early_ns = take(&account->early_compile_ns, device->compile_ns);
    uint64_t compile_ns = take(&left_ns, device->compile_ns - early_ns);
    kind_ns[GGSCOPE_WALL_COMPILING] += compile_ns + take(&kind_ns[GGSCOPE_WALL_LOADING], early_ns) +
                                       take(&kind_ns[GGSCOPE_WALL_PROGRAM], device->compile_ns - early_ns - compile_ns);
    if (!ggscope_trace_device_is_gpu(device) || !device->observer[0] || device->stepped || !device->elapsed_ns) {
        times->computing_ns = left_ns;
        return;
    }
    uint64_t dry_ns = less(left_ns, less(device->elapsed_ns, times->gap_ns));
    uint64_t waiting_ns = take(&dry_ns, less(times->call_ns, compile_ns));
    kind_ns[GGSCOPE_WALL_WAITING] += take(&left_ns, waiting_ns);
    times->computing_ns = take(&left_ns, device->elapsed_ns);
    account->waiting_is_estimated |= device->estimated_ns != 0;
}

/* A split that the GPU has not finished has no device times yet, so its call says nothing about waiting. */
static void forget_unfinished(struct account *account)
{
    const struct ggscope_trace *trace = account->trace;
    for (size_t i = 0; i < trace->running_count; i++) {
        size_t event = trace->event_count;
        while (event && trace->events[event - 1].split != trace->running[i].split)
            event--;
        if (event)
            take(&account->devices[trace->running[i].split->device - trace->devices].call_ns,
                 trace->events[event - 1].elapsed_ns);
    }
}

static void add_recorded(struct account *account, uint64_t first_ns, uint64_t end_ns)
{
    const struct ggscope_trace *trace = account->trace;
    uint64_t *kind_ns = account->kind_ns;
    bool uses_gpu = false;
    kind_ns[GGSCOPE_WALL_LOADING] = less(first_ns, trace->header->start_ns);
    kind_ns[GGSCOPE_WALL_COPYING] = ggscope_trace_number(trace, "", GGSCOPE_FACT_COPYING_NS);
    kind_ns[GGSCOPE_WALL_PROGRAM] = ggscope_trace_number(trace, "", GGSCOPE_FACT_PROGRAM_NS);
    kind_ns[GGSCOPE_WALL_TRACER] = ggscope_trace_number(trace, "", GGSCOPE_FACT_TRACER_NS);
    kind_ns[GGSCOPE_WALL_IDLE] = ggscope_trace_number(trace, "", GGSCOPE_FACT_IDLE_NS);
    kind_ns[GGSCOPE_WALL_ENDING] = less(end_ns, ggscope_trace_number(trace, "", GGSCOPE_FACT_LAST_CALL));
    account->early_compile_ns = ggscope_trace_number(trace, "", GGSCOPE_FACT_EARLY_COMPILE_NS);
    for (const struct ggscope_trace_split *split = trace->splits; split < trace->splits + trace->split_count; split++) {
        struct device_times *times = &account->devices[split->device - trace->devices];
        times->call_ns += split->stored->call_ns;
        times->gap_ns += split->stored->untied_kernels ? 0 : split->stored->untied_ns;
        uses_gpu |= split->stored->runs && ggscope_trace_device_is_gpu(split->device);
    }
    forget_unfinished(account);
    for (size_t i = 0; i < trace->device_count; i++)
        divide_occupied(account, &trace->devices[i]);
    kind_ns[uses_gpu ? GGSCOPE_WALL_WAITING : GGSCOPE_WALL_PROGRAM] +=
        ggscope_trace_number(trace, "", GGSCOPE_FACT_BETWEEN_NS);
}

static void add_totals(struct account *account)
{
    const struct ggscope_trace *trace = account->trace;
    for (size_t i = 0; i < trace->device_count; i++) {
        account->devices[i].computing_ns = trace->devices[i].elapsed_ns;
        account->kind_ns[GGSCOPE_WALL_COMPILING] += trace->devices[i].compile_ns;
    }
    for (size_t i = 0; i < trace->copy_count; i++)
        account->kind_ns[GGSCOPE_WALL_COPYING] += trace->copies[i].stored->elapsed_ns;
    if (trace->event_count)
        account->kind_ns[GGSCOPE_WALL_LOADING] = less(trace->events[0].start_ns, trace->header->start_ns);
}

/* A live trace ends, for now, with the last thing that it saw. */
static uint64_t find_end(const struct ggscope_trace *trace)
{
    uint64_t end_ns = trace->header->end_ns;
    if (!end_ns)
        end_ns = ggscope_trace_number(trace, "", GGSCOPE_FACT_LAST_CALL);
    if (!end_ns && trace->event_count)
        end_ns = trace->events[trace->event_count - 1].start_ns;
    return end_ns;
}

static void add_part(struct ggscope_wall *wall, struct ggscope_wall_part part)
{
    if (part.elapsed_ns)
        wall->parts[wall->count++] = part;
    wall->whole_ns += part.elapsed_ns;
}

static void list_parts(const struct account *account, uint64_t wall_ns, struct ggscope_wall *wall)
{
    for (enum ggscope_wall_kind kind = 0; kind < GGSCOPE_WALL_KIND_COUNT; kind++) {
        if (kind == GGSCOPE_WALL_OTHER)
            wall->kind_ns[kind] = less(wall_ns, wall->whole_ns);
        add_part(wall, (struct ggscope_wall_part){ kind, NULL, wall->kind_ns[kind],
                                                   kind == GGSCOPE_WALL_WAITING && account->waiting_is_estimated });
        for (size_t i = 0; kind == GGSCOPE_WALL_COMPUTING && i < account->trace->device_count; i++) {
            const struct ggscope_trace_device *device = &account->trace->devices[i];
            uint64_t elapsed_ns = account->devices[i].computing_ns;
            add_part(wall, (struct ggscope_wall_part){ kind, device, elapsed_ns, device->estimated_ns != 0 });
            wall->kind_ns[kind] += elapsed_ns;
        }
    }
    wall->overlaps = wall->whole_ns > wall_ns + wall_ns / 100;
}

bool ggscope_wall_make(const struct ggscope_trace *trace, struct ggscope_wall *out)
{
    uint64_t first_ns = ggscope_trace_number(trace, "", GGSCOPE_FACT_FIRST_GRAPH), end_ns = find_end(trace);
    *out = (struct ggscope_wall){ .is_coarse = !first_ns };
    if (trace->header->mode == GGSCOPE_TRACE_COUNTS)
        return true;
    struct account account = { trace, out->kind_ns,
                               .devices = calloc(trace->device_count + 1, sizeof *account.devices) };
    out->parts = calloc(trace->device_count + GGSCOPE_WALL_KIND_COUNT, sizeof *out->parts);
    bool allocated = account.devices && out->parts;
    if (allocated && first_ns)
        add_recorded(&account, first_ns, end_ns);
    else if (allocated)
        add_totals(&account);
    if (allocated)
        list_parts(&account, less(end_ns, trace->header->start_ns), out);
    free(account.devices);
    return allocated;
}
