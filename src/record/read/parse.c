/* From bytes that anyone may have written to a trace that is safe to walk. */
#include "record/read/trace.h"

#include <stdlib.h>
#include <string.h>

#include "record/read/records.h"
#include "record/read/rings.h"
#include "record/read/totals.h"

static void number_phases(struct ggscope_trace_parser *parser)
{
    for (size_t i = 0; i < parser->trace->phase_count; i++) {
        struct ggscope_trace_phase *phase = &parser->trace->phases[i];
        const uint64_t *graph = &phase->stored->graph;
        phase->graph_number = *graph ? ggscope_intern_find(&parser->graphs, graph, sizeof *graph) + 1 : 0;
    }
}

static int compare_events(const void *left, const void *right)
{
    const struct ggscope_trace_event *a = left, *b = right;
    return (a->start_ns > b->start_ns) - (a->start_ns < b->start_ns);
}

static void read_timeline(struct ggscope_trace_parser *parser)
{
    struct ggscope_trace *trace = parser->trace;
    const struct ggscope_stored_event *stored = (const void *)(parser->bytes + trace->header->timeline_start);
    for (size_t i = 0; i < trace->header->timeline_capacity; i++, stored++) {
        struct ggscope_trace_event event = {
            .start_ns = stored->start_ns,
            .elapsed_ns = stored->elapsed_ns,
            .evidence = (enum ggscope_evidence)stored->evidence,
            .site = GGSCOPE_TRACE_FIND(parser, stored->record, GGSCOPE_RECORD_SITE, sites),
            .split = GGSCOPE_TRACE_FIND(parser, stored->record, GGSCOPE_RECORD_SPLIT, splits),
            .copy = GGSCOPE_TRACE_FIND(parser, stored->record, GGSCOPE_RECORD_COPY, copies),
            .compiler = GGSCOPE_TRACE_FIND(parser, stored->record, GGSCOPE_RECORD_DEVICE, devices),
        };
        if ((event.site || event.split || event.copy || event.compiler) && stored->evidence < GGSCOPE_EVIDENCE_COUNT &&
            event.start_ns <= INT64_MAX && event.elapsed_ns <= INT64_MAX)
            trace->events[trace->event_count++] = event;
    }
    qsort(trace->events, trace->event_count, sizeof *trace->events, compare_events);
}

static void read_activities(struct ggscope_trace_parser *parser)
{
    struct ggscope_trace *trace = parser->trace;
    for (size_t i = 0; i < GGSCOPE_TRACE_ACTIVITIES; i++) {
        const struct ggscope_record_activity *stored = &trace->header->activities[i];
        struct ggscope_trace_activity activity = {
            .split = GGSCOPE_TRACE_FIND(parser, stored->split, GGSCOPE_RECORD_SPLIT, splits),
            .site = GGSCOPE_TRACE_FIND(parser, stored->site, GGSCOPE_RECORD_SITE, sites)
        };
        if (stored->pid && activity.split)
            trace->running[trace->running_count++] = activity;
    }
    trace->last_split = GGSCOPE_TRACE_FIND(parser, trace->header->last_split, GGSCOPE_RECORD_SPLIT, splits);
}

static enum ggscope_status read_header(const void *bytes, size_t size, struct ggscope_trace_header *header,
                                       struct ggscope_error *err)
{
    *header = (struct ggscope_trace_header){ 0 };
    if (!size)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the file is empty");
    memcpy(header, bytes, size < sizeof *header ? size : sizeof *header);
    if (memcmp(header->magic, GGSCOPE_TRACE_MAGIC, sizeof header->magic) != 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "it is not a trace; `ggscope trace --save FILE` makes one");
    if (header->version && __builtin_bswap32(header->version) <= GGSCOPE_TRACE_VERSION)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "it was recorded on a machine of the other byte order");
    if (header->version > GGSCOPE_TRACE_VERSION)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "it is a trace of version %u, and needs a newer ggscope; this one reads up to version %d",
                            header->version, GGSCOPE_TRACE_VERSION);
    if (size > GGSCOPE_TRACE_FULL_SIZE)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "it is larger than the %u MiB that a trace can be",
                            GGSCOPE_TRACE_FULL_SIZE >> 20);
    if (size < sizeof *header || size < header->records_end)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the file is cut short");

    uint64_t timeline_end =
        header->timeline_start + (uint64_t)header->timeline_capacity * sizeof(struct ggscope_stored_event);
    if (!header->version || header->mode > GGSCOPE_TRACE_STEP || header->ending > GGSCOPE_ENDING_SIGNAL ||
        header->timeline_start < sizeof *header || timeline_end > header->records_start ||
        header->records_start > header->records_end ||
        (header->timeline_start | header->records_start | header->records_end) % 8 ||
        (header->graph_count | header->event_count | header->start_ns | header->end_ns) > INT64_MAX)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "its header is damaged");
    header->date[sizeof header->date - 1] = header->command[sizeof header->command - 1] = '\0';
    return GGSCOPE_OK;
}

/* The list of notes has room for one more than were stored. */
static void note_unseen_runners(struct ggscope_trace *trace)
{
    if (ggscope_trace_number(trace, NULL, GGSCOPE_FACT_UNSEEN_RUNNERS))
        trace->notes[trace->note_count++] =
            (struct ggscope_trace_note){ .text = "An ollama runner was given a model, but gave no graph to a backend "
                                                 "module. " GGSCOPE_UNSEEN_RUNNER_ADVICE };
}

enum ggscope_status ggscope_trace_parse(const void *bytes, size_t size, struct ggscope_trace **out,
                                        struct ggscope_error *err)
{
    struct ggscope_trace_header header;
    struct ggscope_trace_parser parser = { 0 };
    enum ggscope_status status = read_header(bytes, size, &header, err);
    if (status != GGSCOPE_OK)
        return status;

    parser.trace = calloc(1, sizeof *parser.trace);
    if (!parser.trace)
        return ggscope_fail_memory(err);
    if ((status = ggscope_rings_copy(bytes, size, &header, parser.trace, err)) != GGSCOPE_OK)
        goto done;
    parser.bytes = (const char *)parser.trace->header;
    if ((status = ggscope_trace_read_records(&parser, err)) != GGSCOPE_OK)
        goto done;
    ggscope_trace_add_device_times(parser.trace);
    note_unseen_runners(parser.trace);
    read_timeline(&parser);
    read_activities(&parser);
    number_phases(&parser);
    if (!ggscope_rings_read(parser.trace)) {
        status = ggscope_fail_memory(err);
        goto done;
    }

    *out = parser.trace;
    parser.trace = NULL;
done:
    ggscope_trace_free(parser.trace);
    ggscope_intern_free(&parser.graphs);
    ggscope_intern_free(&parser.device_names);
    free(parser.numbers);
    return status;
}

void ggscope_trace_free(struct ggscope_trace *trace)
{
    if (!trace)
        return;
    free(trace->header);
    free(trace->processes);
    free(trace->devices);
    free(trace->splits);
    free(trace->sites);
    free(trace->groups);
    free(trace->copies);
    free(trace->phases);
    free(trace->phase_devices);
    free(trace->kernels);
    free(trace->requests);
    free(trace->graphs);
    free(trace->events);
    free(trace->notes);
    for (size_t i = 0; i < GGSCOPE_WORD_LIST_COUNT; i++)
        free((void *)trace->words[i]);
    free(trace);
}
