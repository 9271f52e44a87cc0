#include "report/perfetto.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/intern.h"
#include "output/escape.h"
#include "report/work.h"

/* Viewers drop slices that overlap on one track without nesting, so each track has lanes. */
#define LANE_COUNT 16

struct track {
    uint64_t free_at_ns[LANE_COUNT];
    size_t lane_count;
};

struct writer {
    struct ggscope_text out, scratch;
    struct ggscope_intern track_names;
    struct track *tracks;
    size_t track_capacity;
    uint64_t origin_ns;
};

static void add_member(struct ggscope_text *out, const char *key, const char *value)
{
    ggscope_text_printf(out, "%s\"%s\":", out->size && out->data[out->size - 1] == '{' ? "" : ",", key);
    ggscope_escape_json(out, value);
}

/* Takes over the scratch text. */
static void add_scratch_member(struct writer *writer, const char *key)
{
    add_member(&writer->out, key, ggscope_text_string(&writer->scratch));
    ggscope_text_truncate(&writer->scratch, 0);
}

/* The viewer's thread for the event, on the track that the scratch text names. */
static size_t place(struct writer *writer, const struct ggscope_trace_event *event)
{
    uint32_t id = ggscope_intern_add_string(&writer->track_names, ggscope_text_string(&writer->scratch), NULL);
    if (id == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(writer->tracks, writer->track_capacity, id + 1)) {
        writer->out.failed = true;
        return 0;
    }
    struct track *track = &writer->tracks[id];
    size_t lane = 0;
    while (lane < LANE_COUNT - 1 && track->free_at_ns[lane] > event->start_ns)
        lane++;
    track->free_at_ns[lane] = event->start_ns + event->elapsed_ns;
    size_t thread = 1 + (size_t)id * LANE_COUNT + lane;
    if (lane == track->lane_count) {
        track->lane_count++;
        ggscope_text_printf(&writer->out, ",\n{\"ph\":\"M\",\"name\":\"thread_name\",\"pid\":1,\"tid\":%zu,\"args\":{",
                            thread);
        add_scratch_member(writer, "name");
        ggscope_text_add(&writer->out, "}}");
    }
    ggscope_text_truncate(&writer->scratch, 0);
    return thread;
}

static void open_slice(struct writer *writer, const struct ggscope_trace_event *event, const char *category,
                       const char *name)
{
    size_t thread = place(writer, event);
    uint64_t start_ns = event->start_ns - writer->origin_ns;
    ggscope_text_printf(&writer->out,
                        ",\n{\"ph\":\"X\",\"pid\":1,\"tid\":%zu,\"ts\":%" PRIu64 ".%03" PRIu64 ",\"dur\":%" PRIu64
                        ".%03" PRIu64,
                        thread, start_ns / 1000, start_ns % 1000, event->elapsed_ns / 1000, event->elapsed_ns % 1000);
    add_member(&writer->out, "cat", category);
    add_member(&writer->out, "name", name);
    ggscope_text_add(&writer->out, ",\"args\":{");
}

static void add_node(struct writer *writer, const struct ggscope_trace_event *event)
{
    struct ggscope_work work = ggscope_site_work(event->site, event->evidence);
    /* Without that, the gaps on the track would look like idle time. */
    bool is_sampled = work.split->device->estimated_ns && strcmp(work.target, work.split->device->name) == 0;
    ggscope_text_printf(&writer->scratch, "%s%s", work.target, is_sampled ? " (sampled runs only)" : "");
    open_slice(writer, event, work.cause ? "fallback" : "node", work.op);
    add_member(&writer->out, "tensor", event->site->name);
    add_member(&writer->out, "target", work.target);
    add_member(&writer->out, "assigned", work.split->device->name);
    struct ggscope_node node;
    if (ggscope_trace_node(event->site, &node)) {
        ggscope_node_summarize(&node, &writer->scratch);
        add_scratch_member(writer, "shape");
    }
    if (work.cause)
        add_member(&writer->out, "cause", ggscope_cause_name(work.cause));
}

static void add_event(struct writer *writer, const struct ggscope_trace_event *event)
{
    if (event->site) {
        add_node(writer, event);
    } else if (event->split) {
        char name[64] = "split";
        if (event->split->graph_number)
            snprintf(name, sizeof name, "graph %u, split %u", event->split->graph_number, event->split->stored->index);
        ggscope_text_printf(&writer->scratch, "Calls to %s", event->split->device->name);
        open_slice(writer, event, "split", name);
    } else if (event->copy) {
        ggscope_text_printf(&writer->scratch, "Copies %s -> %s", event->copy->from, event->copy->to);
        open_slice(writer, event, "copy", event->copy->name[0] ? event->copy->name : "copy");
    } else {
        ggscope_text_printf(&writer->scratch, "Compilation for %s", event->compiler->name);
        open_slice(writer, event, "compile", "compile");
    }
    ggscope_text_add(&writer->out, "}}");
}

enum ggscope_status ggscope_trace_write_perfetto(const struct ggscope_trace *trace, FILE *stream,
                                                 struct ggscope_error *err)
{
    if (!trace->event_count)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the trace has no timeline%s",
                            trace->header->mode == GGSCOPE_TRACE_COUNTS ? ", since it was recorded with --counts" : "");
    struct writer writer = { .origin_ns = trace->events[0].start_ns };
    ggscope_text_add(&writer.out, "{\"displayTimeUnit\":\"ns\",\"traceEvents\":[\n"
                                  "{\"ph\":\"M\",\"name\":\"process_name\",\"pid\":1,\"tid\":0,\"args\":{");
    add_member(&writer.out, "name", trace->header->command);
    ggscope_text_add(&writer.out, "}}");
    bool written = true;
    for (size_t i = 0; written && i < trace->event_count; i++) {
        add_event(&writer, &trace->events[i]);
        written = fputs(ggscope_text_string(&writer.out), stream) >= 0;
        ggscope_text_truncate(&writer.out, 0);
    }
    written = written && fputs("\n]}\n", stream) >= 0 && fflush(stream) == 0;

    enum ggscope_status status = GGSCOPE_OK;
    if (!written)
        status = ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write the timeline: %s", strerror(errno));
    else if (writer.out.failed || writer.scratch.failed)
        status = ggscope_fail_memory(err);
    ggscope_text_free(&writer.out);
    ggscope_text_free(&writer.scratch);
    ggscope_intern_free(&writer.track_names);
    free(writer.tracks);
    return status;
}
