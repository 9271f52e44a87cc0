#include "record/read/rings.h"

#include <stdlib.h>
#include <string.h>

/* No run lasts so long, and sums of shorter times cannot overflow. */
#define LONGEST_NS ((uint64_t)1 << 62)

static bool are_sound(const struct ggscope_stored_ring *rings, const struct ggscope_trace_header *header, size_t size)
{
    uint64_t end = header->records_end;
    for (size_t i = 0; i < GGSCOPE_RING_COUNT; i++) {
        if (rings[i].start < end || rings[i].count > INT64_MAX)
            return false;
        end = rings[i].start + (uint64_t)rings[i].capacity * ggscope_ring_entry_size(i);
    }
    return end <= size;
}

/* A live file may have gained entries since its count was read. Each kind of entry starts with a word that is not 0. */
static uint32_t count_used(const char *entries, const struct ggscope_stored_ring *ring, size_t entry_size)
{
    static const char empty[8];
    uint32_t used = ring->count < ring->capacity ? (uint32_t)ring->count : ring->capacity;
    while (used < ring->capacity && memcmp(entries + used * entry_size, empty, sizeof empty) != 0)
        used++;
    return used;
}

enum ggscope_status ggscope_rings_copy(const void *bytes, size_t size, const struct ggscope_trace_header *header,
                                       struct ggscope_trace *trace, struct ggscope_error *err)
{
    struct ggscope_stored_ring rings[GGSCOPE_RING_COUNT] = { 0 };
    bool has_rings = header->version > 1;
    size_t most = header->records_end;
    if (has_rings) {
        if (header->timeline_start < sizeof *header + sizeof rings)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "its header is damaged");
        memcpy(rings, (const char *)bytes + sizeof *header, sizeof rings);
        if (!are_sound(rings, header, size))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s",
                                are_sound(rings, header, GGSCOPE_TRACE_FULL_SIZE) ? "the file is cut short"
                                                                                  : "its header is damaged");
    }
    for (size_t i = 0; i < GGSCOPE_RING_COUNT; i++)
        most += rings[i].capacity * ggscope_ring_entry_size(i);
    char *copy = malloc(most);
    if (!copy)
        return ggscope_fail_memory(err);
    /* The records come first, so that in a live file the history has an entry for each change that they show. */
    trace->header = memcpy(copy, bytes, header->records_end);
    *trace->header = *header; /* the one that was checked, since `bytes` may be a live mapping */
    trace->size = header->records_end;
    for (size_t i = 0; has_rings && i < GGSCOPE_RING_COUNT; i++) {
        const char *entries = (const char *)bytes + rings[i].start;
        uint32_t used = count_used(entries, &rings[i], ggscope_ring_entry_size(i));
        memcpy(copy + trace->size, entries, used * ggscope_ring_entry_size(i));
        rings[i] =
            (struct ggscope_stored_ring){ (uint32_t)trace->size, used, rings[i].count > used ? rings[i].count : used };
        trace->size += used * ggscope_ring_entry_size(i);
    }
    if (has_rings)
        memcpy(copy + sizeof *header, rings, sizeof rings);
    return GGSCOPE_OK;
}

const void *ggscope_ring_entries(const struct ggscope_trace *trace, size_t ring, size_t *count)
{
    *count = trace->header->version > 1 ? GGSCOPE_TRACE_RINGS(trace->header)[ring].capacity : 0;
    return (const char *)trace->header + (*count ? GGSCOPE_TRACE_RINGS(trace->header)[ring].start : 0);
}

uint64_t ggscope_ring_total(const struct ggscope_trace *trace, size_t ring)
{
    return trace->header->version > 1 ? GGSCOPE_TRACE_RINGS(trace->header)[ring].count : 0;
}

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int compare_requests(const void *left, const void *right)
{
    return ORDER(((const struct ggscope_stored_request *)left)->number,
                 ((const struct ggscope_stored_request *)right)->number);
}

static int compare_graphs(const void *left, const void *right)
{
    return ORDER(((const struct ggscope_trace_graph *)left)->stored->number,
                 ((const struct ggscope_trace_graph *)right)->stored->number);
}

static int compare_phase_places(const void *place, const void *phase)
{
    return ORDER((uintptr_t)place, (uintptr_t)((const struct ggscope_trace_phase *)phase)->stored);
}

bool ggscope_rings_read(struct ggscope_trace *trace)
{
    size_t request_count = 0, graph_count = 0;
    const struct ggscope_stored_request *requests = ggscope_ring_entries(trace, GGSCOPE_RING_REQUESTS, &request_count);
    const struct ggscope_stored_graph *graphs = ggscope_ring_entries(trace, GGSCOPE_RING_GRAPHS, &graph_count);
    trace->requests = calloc(request_count + 1, sizeof *trace->requests);
    trace->graphs = calloc(graph_count + 1, sizeof *trace->graphs);
    if (!trace->requests || !trace->graphs)
        return false;
    for (size_t i = 0; i < request_count; i++) {
        struct ggscope_stored_request request = requests[i];
        /* A request that was read between two of its stores has the later end of its prompt. */
        request.end_ns = request.end_ns > request.prompt_end_ns ? request.end_ns : request.prompt_end_ns;
        if (request.number && (request.number | request.end_ns) < LONGEST_NS &&
            request.start_ns <= request.prompt_end_ns && request.end_ns >= trace->header->start_ns)
            trace->requests[trace->request_count++] = request;
    }
    for (const struct ggscope_stored_graph *graph = graphs; graph < graphs + graph_count; graph++) {
        if (!graph->number || graph->phase >= trace->size || (graph->start_ns | graph->wall_ns) >= LONGEST_NS ||
            graph->start_ns + graph->wall_ns < trace->header->start_ns)
            continue;
        const struct ggscope_trace_phase *phase = bsearch((const char *)trace->header + graph->phase, trace->phases,
                                                          trace->phase_count, sizeof *phase, compare_phase_places);
        if (phase)
            trace->graphs[trace->graph_count++] = (struct ggscope_trace_graph){ phase, graph };
    }
    qsort(trace->requests, trace->request_count, sizeof *trace->requests, compare_requests);
    qsort(trace->graphs, trace->graph_count, sizeof *trace->graphs, compare_graphs);
    return true;
}
