/* What a reader must know before trusting the figures. */
#include "cli/report/report.h"

#include <signal.h>
#include <string.h>

#include "output/escape.h"

struct notes {
    struct ggscope_printer *printer;
    struct ggscope_sentences *sentences;
    struct ggscope_text text; /* the sentence being written */
};

static void say(struct notes *notes, enum ggscope_tone tone, const char *last_words)
{
    ggscope_text_add(&notes->text, last_words);
    const char *sentence = ggscope_text_string(&notes->text);
    enum ggscope_format format = ggscope_printer_format(notes->printer);
    if (notes->sentences) {
        json_array_append_new(notes->sentences->notes, ggscope_json_text(sentence));
        if (tone == GGSCOPE_TONE_WARN || tone == GGSCOPE_TONE_BAD)
            json_array_append_new(notes->sentences->warnings, ggscope_json_text(sentence));
    } else if (ggscope_printer_is_for_people(notes->printer)) {
        ggscope_printer_note(notes->printer, tone, "%s", sentence);
    }
    if (format == GGSCOPE_FORMAT_CSV || format == GGSCOPE_FORMAT_SQL) /* they have no place for it */
        ggscope_warn("%s", sentence);
    ggscope_text_free(&notes->text);
}

static void add_split(struct ggscope_text *text, const struct ggscope_trace_split *split)
{
    if (split->graph_number) {
        ggscope_text_printf(text, "graph %u, split %u (", split->graph_number, split->stored->index);
        ggscope_text_add_count(text, split->stored->node_count, "node) ", "nodes) ");
    } else {
        ggscope_text_add(text, "a graph ");
    }
    ggscope_text_printf(text, "on %s", split->device->name);
}

static void say_running(struct notes *notes, const struct ggscope_trace_activity *activity)
{
    ggscope_text_add(&notes->text, "Last running: ");
    if (activity->site) {
        struct ggscope_node node;
        ggscope_text_printf(&notes->text, "%s ", activity->site->op);
        if (activity->site->name[0])
            ggscope_text_printf(&notes->text, "\"%s\" ", activity->site->name);
        if (ggscope_trace_node(activity->site, &node))
            ggscope_node_summarize(&node, &notes->text);
        ggscope_text_add(&notes->text, ", in ");
    }
    add_split(&notes->text, activity->split);
    say(notes, GGSCOPE_TONE_WARN, ".");
}

void ggscope_report_ending(struct ggscope_printer *printer, const struct ggscope_trace *trace,
                           struct ggscope_sentences *sentences)
{
    struct notes notes = { .printer = printer, .sentences = sentences };
    const struct ggscope_trace_header *header = trace->header;
    if (header->ending == GGSCOPE_ENDING_SIGNAL) {
        ggscope_text_printf(&notes.text, "The program was ended by signal %u (%s)", header->ending_code,
                            strsignal((int)header->ending_code));
        bool was_asked = header->ending_code == SIGINT || header->ending_code == SIGTERM;
        say(&notes, was_asked ? GGSCOPE_TONE_PLAIN : GGSCOPE_TONE_BAD, ".");
    } else if (header->ending == GGSCOPE_ENDING_UNKNOWN) {
        say(&notes, GGSCOPE_TONE_DIM,
            "The trace has no end: the program is still running, was killed with ggscope, or ran without it.");
    }
    if (header->flags & GGSCOPE_TRACE_OUTLIVED)
        say(&notes, GGSCOPE_TONE_WARN, "A process that it started was still recording when the program ended.");
    for (size_t i = 0; i < trace->running_count; i++)
        say_running(&notes, &trace->running[i]);
    if (!trace->running_count && trace->last_split && header->ending != GGSCOPE_ENDING_EXIT) {
        ggscope_text_add(&notes.text, "No graph was being submitted then. The last was ");
        add_split(&notes.text, trace->last_split);
        say(&notes, GGSCOPE_TONE_DIM, ".");
    }
}

static void say_device(struct notes *notes, const struct ggscope_trace *trace,
                       const struct ggscope_trace_device *device)
{
    bool unobserved = !device->observer[0] && !ggscope_trace_device_is_cpu(device);
    bool stepped = device->stepped && trace->header->mode != GGSCOPE_TRACE_STEP;
    if (!device->used) {
        if (!ggscope_trace_device_is_gpu(device))
            return;
        ggscope_text_printf(&notes->text, "%s was initialised, but was given no work", device->name);
        say(notes, GGSCOPE_TONE_WARN, ".");
    } else if (unobserved || stepped) {
        ggscope_text_printf(&notes->text, "%s %s", device->name,
                            unobserved ? "was not observed" : "was stepped one node at a time");
        if (device->why[0])
            ggscope_text_printf(&notes->text, " (%s)", device->why);
        say(notes, GGSCOPE_TONE_WARN,
            unobserved                                    ? ", so where its nodes really ran is not known."
            : trace->header->mode == GGSCOPE_TRACE_COUNTS ? ", which undoes fusion."
                                                          : ", so fusion is off and its times include waiting.");
    }
}

static void say_estimates(struct notes *notes, const struct ggscope_trace_device *device)
{
    if (!device->estimated_ns)
        return;
    ggscope_text_add_percent(&notes->text, device->estimated_ns, device->elapsed_ns);
    ggscope_text_printf(&notes->text, " of the time on %s is estimated", device->name);
    say(notes, GGSCOPE_TONE_PLAIN, " from sampled runs; every launch is counted.");
}

static void say_room(struct notes *notes, const struct ggscope_trace *trace)
{
    uint64_t nameless = 0, shapeless = 0;
    for (size_t i = 0; i < trace->site_count; i++) {
        const struct ggscope_trace_site *site = &trace->sites[i];
        for (size_t evidence = 0; site->stored->merged && evidence < GGSCOPE_EVIDENCE_COUNT; evidence++) {
            nameless += site->stored->seen[evidence].runs;
            shapeless += site->shape ? 0 : site->stored->seen[evidence].runs;
        }
    }
    bool lost = trace->header->flags & GGSCOPE_TRACE_LOST;
    if (nameless) {
        ggscope_text_add(&notes->text, "The trace filled up: ");
        ggscope_text_add_count(&notes->text, nameless, "run lacks", "runs lack");
        ggscope_text_add(&notes->text, " tensor names and layers");
        if (shapeless)
            ggscope_text_printf(&notes->text, ", and %llu of them shapes and splits", (unsigned long long)shapeless);
        say(notes, GGSCOPE_TONE_WARN, lost ? "." : ". Totals by op are exact.");
    }
    if (lost)
        say(notes, GGSCOPE_TONE_BAD, "Part of the run could not be recorded, so the totals are too low.");
}

void ggscope_report_caveats(struct ggscope_printer *printer, const struct ggscope_trace *trace,
                            struct ggscope_sentences *sentences)
{
    struct notes notes = { .printer = printer, .sentences = sentences };
    if (trace->header->mode == GGSCOPE_TRACE_STEP)
        say(&notes, GGSCOPE_TONE_WARN,
            "Stepped one node at a time (--step), so fusion is off and times include waiting for the device.");
    if (trace->header->mode == GGSCOPE_TRACE_COUNTS)
        say(&notes, GGSCOPE_TONE_DIM, "Recorded with --counts, so nothing was timed.");
    for (size_t i = 0; i < trace->device_count; i++) {
        say_device(&notes, trace, &trace->devices[i]);
        say_estimates(&notes, &trace->devices[i]);
    }
    say_room(&notes, trace);
    for (size_t i = 0; i < trace->note_count; i++)
        if (!trace->notes[i].is_footnote || sentences)
            say(&notes, trace->notes[i].is_footnote ? GGSCOPE_TONE_DIM : GGSCOPE_TONE_WARN, trace->notes[i].text);
}

void ggscope_report_footnotes(struct ggscope_printer *printer, const struct ggscope_trace *trace, const char *label)
{
    for (size_t i = 0; i < trace->note_count; i++)
        if (trace->notes[i].is_footnote)
            ggscope_printer_note(printer, GGSCOPE_TONE_DIM, "%s%s", label, trace->notes[i].text);
}
