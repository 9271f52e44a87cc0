/* What a reader must know before trusting the figures. */
#include "report/report.h"

#include <signal.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

void ggscope_report_notes_add(struct ggscope_report_notes *notes, enum ggscope_tone tone, const char *format, ...)
{
    notes->failed = notes->failed || !GGSCOPE_RESERVE(notes->items, notes->capacity, notes->count + 1);
    if (notes->failed)
        return;
    struct ggscope_report_note *note = &notes->items[notes->count++];
    va_list arguments;
    va_start(arguments, format);
    ggscope_text_vprintf(&note->text, format, arguments);
    va_end(arguments);
    note->tone = tone;
    notes->failed = note->text.failed;
}

void ggscope_report_notes_free(struct ggscope_report_notes *notes)
{
    for (size_t i = 0; i < notes->count; i++)
        ggscope_text_free(&notes->items[i].text);
    free(notes->items);
}

/* `site` may be NULL. */
static void note_activity(struct ggscope_report_notes *notes, enum ggscope_tone tone, const char *opening,
                          const struct ggscope_trace_site *site, const struct ggscope_trace_split *split)
{
    struct ggscope_text text = { 0 };
    if (site) {
        struct ggscope_node node;
        ggscope_text_printf(&text, "%s ", site->op);
        if (site->name[0])
            ggscope_text_printf(&text, "\"%s\" ", site->name);
        if (ggscope_trace_node(site, &node))
            ggscope_node_summarize(&node, &text);
        ggscope_text_add(&text, ", in ");
    }
    if (split->graph_number)
        ggscope_text_printf(&text, "graph %u, split %u (%s)", split->graph_number, split->stored->index,
                            ggscope_quantity_count(split->stored->node_count, "node", "nodes").text);
    else
        ggscope_text_add(&text, "a graph");
    ggscope_report_notes_add(notes, tone, "%s %s on %s.", opening, ggscope_text_string(&text), split->device->name);
    ggscope_text_free(&text);
}

static void note_ending(struct ggscope_report_notes *notes, const struct ggscope_trace *trace)
{
    const struct ggscope_trace_header *header = trace->header;
    bool was_asked = header->ending_code == SIGINT || header->ending_code == SIGTERM;
    if (header->ending == GGSCOPE_ENDING_SIGNAL)
        ggscope_report_notes_add(notes, was_asked ? GGSCOPE_TONE_PLAIN : GGSCOPE_TONE_BAD,
                                 "The program was ended by signal %u (%s).", header->ending_code,
                                 strsignal((int)header->ending_code));
    if (trace->is_live) { /* so what is running has not crashed */
        ggscope_report_notes_add(notes, GGSCOPE_TONE_DIM, "The trace has no end: the program is still running.");
        return;
    }
    if (header->ending == GGSCOPE_ENDING_UNKNOWN)
        ggscope_report_notes_add(
            notes, GGSCOPE_TONE_DIM,
            "The trace has no end: the program is still running, was killed with ggscope, or ran without it.");
    if (header->flags & GGSCOPE_TRACE_OUTLIVED)
        ggscope_report_notes_add(notes, GGSCOPE_TONE_WARN,
                                 "A process that it started was still recording when the program ended.");
    if (header->flags & GGSCOPE_TRACE_DISPLACED)
        ggscope_report_notes_add(
            notes, GGSCOPE_TONE_WARN,
            "The trace file was moved, removed or replaced during the run. Any process that started "
            "after that is missing.");
    const struct ggscope_trace_site *unplaceable = ggscope_trace_unplaceable(trace);
    if (unplaceable)
        ggscope_report_notes_add(notes, GGSCOPE_TONE_BAD, "%s", unplaceable->reason);
    if (header->flags & GGSCOPE_TRACE_LEFT_RUNNING)
        ggscope_report_notes_add(notes, GGSCOPE_TONE_DIM,
                                 "A process that it started was still running when the program ended. Whatever that "
                                 "computes later is not in this trace.");
    for (size_t i = 0; i < trace->running_count; i++)
        if (!unplaceable || trace->running[i].site != unplaceable)
            note_activity(notes, GGSCOPE_TONE_WARN, "Last running:", trace->running[i].site, trace->running[i].split);
    if (!trace->running_count && trace->last_split && header->ending != GGSCOPE_ENDING_EXIT)
        note_activity(notes, GGSCOPE_TONE_DIM, "No graph was being submitted then. The last was", NULL,
                      trace->last_split);
}

static void note_device(struct ggscope_report_notes *notes, uint32_t mode, const struct ggscope_trace_device *device)
{
    bool unobserved = !device->observer[0] && !ggscope_trace_device_is_cpu(device);
    const char *effect = unobserved                     ? "so where its nodes really ran is not known"
                         : mode == GGSCOPE_TRACE_COUNTS ? "which undoes fusion"
                                                        : "so fusion is off and its times include waiting";
    if (!device->used && ggscope_trace_device_is_gpu(device))
        ggscope_report_notes_add(notes, GGSCOPE_TONE_WARN, "%s was initialised, but was given no work.", device->name);
    if (device->used && (unobserved || (device->stepped && mode != GGSCOPE_TRACE_STEP)))
        ggscope_report_notes_add(notes, GGSCOPE_TONE_WARN, "%s was %s%s%s%s, %s.", device->name,
                                 unobserved ? "not observed" : "stepped one node at a time", *device->why ? " (" : "",
                                 device->why, *device->why ? ")" : "", effect);
    if (device->estimated_ns)
        ggscope_report_notes_add(notes, GGSCOPE_TONE_PLAIN,
                                 "%s of the time on %s is estimated from sampled runs; every launch is counted.",
                                 ggscope_quantity_percent(device->estimated_ns, device->elapsed_ns).text, device->name);
}

static void note_window(struct ggscope_report_notes *notes, const struct ggscope_report *report)
{
    const struct ggscope_trace *trace = report->trace;
    if (trace->window_ns && report->wall_ns < trace->run_ns)
        ggscope_report_notes_add(
            notes, report->wall_ns < trace->window_ns ? GGSCOPE_TONE_WARN : GGSCOPE_TONE_PLAIN,
            "This is the last %s of a run of %s%s.", ggscope_quantity_duration(report->wall_ns).text,
            ggscope_quantity_duration(trace->run_ns).text,
            report->wall_ns < trace->window_ns ? "; the trace's history goes no further back" : "");
}

static void note_buckets(struct ggscope_report_notes *notes, const struct ggscope_report *report)
{
    const struct ggscope_trace *trace = report->trace;
    uint64_t runs = 0;
    for (const struct ggscope_trace_site *site = trace->sites; site < trace->sites + trace->site_count; site++)
        for (size_t i = 0; site->stored->merged & GGSCOPE_MERGED_LENGTHS && i < GGSCOPE_EVIDENCE_COUNT; i++)
            runs += i == GGSCOPE_EVIDENCE_NO_WORK ? 0 : site->stored->seen[i].runs;
    if (runs)
        ggscope_report_notes_add(notes, GGSCOPE_TONE_DIM,
                                 "The run had many lengths, so %s of the nodes' runs are kept in buckets. Their shapes "
                                 "are right within a factor of two, and they are left out of GFLOP/s and GB/s.",
                                 ggscope_quantity_percent(runs, report->targets.trace_runs).text);
}

static void note_overflow(struct ggscope_report_notes *notes, const struct ggscope_trace *trace)
{
    uint64_t nameless = 0, shapeless = 0;
    for (size_t i = 0; i < trace->site_count; i++) {
        const struct ggscope_trace_site *site = &trace->sites[i];
        for (size_t evidence = 0; site->stored->merged & GGSCOPE_MERGED_NAMES && evidence < GGSCOPE_EVIDENCE_COUNT;
             evidence++) {
            nameless += site->stored->seen[evidence].runs;
            shapeless += site->shape ? 0 : site->stored->seen[evidence].runs;
        }
    }
    bool lost = trace->header->flags & GGSCOPE_TRACE_LOST;
    char shapes[64] = "";
    if (shapeless)
        snprintf(shapes, sizeof shapes, ", and %llu of them shapes and splits", (unsigned long long)shapeless);
    if (nameless)
        ggscope_report_notes_add(notes, GGSCOPE_TONE_WARN, "The trace filled up: %s tensor names and layers%s.%s",
                                 ggscope_quantity_count(nameless, "run lacks", "runs lack").text, shapes,
                                 lost ? "" : " Totals by op are exact.");
    if (lost)
        ggscope_report_notes_add(notes, GGSCOPE_TONE_BAD,
                                 "Part of the run could not be recorded, so the totals are too low.");
}

void ggscope_report_add_notes(struct ggscope_report *report)
{
    const struct ggscope_trace *trace = report->trace;
    struct ggscope_report_notes *notes = &report->notes;
    note_window(notes, report);
    note_ending(notes, trace);
    if (trace->header->mode == GGSCOPE_TRACE_STEP)
        ggscope_report_notes_add(
            notes, GGSCOPE_TONE_WARN,
            "Stepped one node at a time (--step), so fusion is off and times include waiting for the device.");
    if (trace->header->mode == GGSCOPE_TRACE_COUNTS)
        ggscope_report_notes_add(notes, GGSCOPE_TONE_DIM, "Recorded with --counts, so nothing was timed.");
    for (size_t i = 0; i < trace->device_count; i++)
        note_device(notes, trace->header->mode, &trace->devices[i]);
    note_buckets(notes, report);
    note_overflow(notes, trace);
    for (size_t i = 0; i < trace->note_count; i++) {
        const struct ggscope_trace_note *note = &trace->notes[i];
        ggscope_report_notes_add(notes, note->is_footnote ? GGSCOPE_TONE_DIM : GGSCOPE_TONE_WARN, "%s", note->text);
        if (!notes->failed)
            notes->items[notes->count - 1].is_footnote = note->is_footnote;
    }
}
