#include "record/write/phases.h"

#include <string.h>

#include "record/write/history.h"
#include "record/write/store.h"

struct ggscope_record_phase *ggscope_record_phase(enum ggscope_phase_kind kind, uint64_t graph, bool is_opening)
{
    if (!ggscope_store)
        return NULL;
    struct ggscope_record_phase record = {
        .head = GGSCOPE_STORE_HEAD(struct ggscope_record_phase, GGSCOPE_RECORD_PHASE, graphs),
        .graph = graph,
        .kind = kind,
        .is_opening = is_opening,
    };
    struct ggscope_record_phase *phase = graph ? ggscope_store_record(&record.head, GGSCOPE_ROOM_SHAPES) : NULL;
    record.graph = 0;
    return phase ? phase : ggscope_store_record(&record.head, GGSCOPE_ROOM_TOTALS);
}

void ggscope_record_phase_add(struct ggscope_record_phase *phase, uint64_t graphs, uint64_t tokens, uint64_t wall_ns,
                              uint64_t between_ns)
{
    if (!phase)
        return;
    GGSCOPE_HISTORY_TOUCH(phase);
    ggscope_store_add(&phase->graphs, graphs);
    ggscope_store_add(&phase->tokens, tokens);
    ggscope_store_add(&phase->wall_ns, wall_ns);
    ggscope_store_add(&phase->between_ns, between_ns);
}

struct ggscope_record_phase_device *ggscope_record_phase_device(struct ggscope_record_phase *phase,
                                                                struct ggscope_record_device *device)
{
    struct ggscope_record_phase_device record = {
        .head = GGSCOPE_STORE_HEAD(struct ggscope_record_phase_device, GGSCOPE_RECORD_PHASE_DEVICE, elapsed_ns),
        .phase = ggscope_store_offset(phase),
        .device = ggscope_store_offset(device),
    };
    return phase && device
               ? ggscope_store_record(&record.head, phase->graph ? GGSCOPE_ROOM_REASONS : GGSCOPE_ROOM_TOTALS)
               : NULL;
}

void ggscope_record_phase_work(struct ggscope_record_phase_device *work, uint64_t elapsed_ns, bool is_estimated,
                               uint64_t read_bytes)
{
    if (!work)
        return;
    GGSCOPE_HISTORY_TOUCH(work);
    ggscope_store_add(&work->elapsed_ns, elapsed_ns);
    ggscope_store_add(&work->estimated_ns, is_estimated ? elapsed_ns : 0);
    ggscope_store_add(&work->read_bytes, read_bytes);
}

/* The entry starts with its number. */
static void store_numbered(size_t ring, uint64_t *entry)
{
    if (!ggscope_store_is_open())
        return;
    bool is_new = !*entry;
    if (is_new)
        *entry = ggscope_ring_reserve(ring, 1) + 1;
    uint64_t *stored = ggscope_ring_entry(ring, *entry - 1);
    if (is_new)
        __atomic_store_n(stored, 0, __ATOMIC_RELAXED);
    else if (__atomic_load_n(stored, __ATOMIC_RELAXED) != *entry)
        return;
    memcpy(stored + 1, entry + 1, ggscope_ring_entry_size(ring) - sizeof *entry);
    __atomic_store_n(stored, *entry, __ATOMIC_RELEASE);
}

void ggscope_record_request(struct ggscope_stored_request *request)
{
    store_numbered(GGSCOPE_RING_REQUESTS, &request->number);
}

void ggscope_record_graph_run(struct ggscope_stored_graph *graph, struct ggscope_record_phase *phase)
{
    graph->phase = ggscope_store_offset(phase);
    store_numbered(GGSCOPE_RING_GRAPHS, &graph->number);
}

struct ggscope_record_kernel *ggscope_record_kernel(struct ggscope_record_device *device, const char *name,
                                                    const struct ggscope_record_site *site)
{
    struct ggscope_record_kernel record = {
        .head = GGSCOPE_STORE_HEAD(struct ggscope_record_kernel, GGSCOPE_RECORD_KERNEL, launches),
        .device = ggscope_store_offset(device),
        .op = site ? site->op : 0,
    };
    return device && ggscope_store_text(name, GGSCOPE_ROOM_REASONS, &record.name)
               ? ggscope_store_record(&record.head, GGSCOPE_ROOM_REASONS)
               : NULL;
}

void ggscope_record_kernel_add(struct ggscope_record_kernel *kernel, uint64_t launches, uint64_t elapsed_ns,
                               bool is_estimated)
{
    if (!kernel)
        return;
    GGSCOPE_HISTORY_TOUCH(kernel);
    ggscope_store_add(&kernel->launches, launches);
    ggscope_store_add(&kernel->elapsed_ns, elapsed_ns);
    ggscope_store_add(&kernel->estimated_ns, is_estimated ? elapsed_ns : 0);
}
