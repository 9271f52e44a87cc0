#include "record/read/window.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "record/counters.h"
#include "record/read/rings.h"

/* A call's time is booked when the device has finished, which is taken to be this soon after the call. */
#define FINISHING_NS 100000000

/* Where the window starts, and the level of the history that tells what the counters held then. */
struct cut {
    size_t level;
    uint64_t epoch;
};

static uint64_t less(uint64_t whole, uint64_t part)
{
    return whole > part ? whole - part : 0;
}

static uint64_t find_end(const struct ggscope_trace *trace)
{
    uint64_t end_ns = ggscope_trace_number(trace, "", GGSCOPE_FACT_LAST_CALL);
    if (trace->header->end_ns)
        return trace->header->end_ns;
    if (trace->is_live)
        return ggscope_now_ns();
    size_t count = 0;
    const struct ggscope_stored_past *entries = ggscope_ring_entries(trace, GGSCOPE_RING_HISTORY, &count);
    for (size_t i = 0; i < count; i++) {
        uint64_t begin_ns = less(entries[i].epoch, 1) * GGSCOPE_EPOCH_NS;
        end_ns = begin_ns > end_ns ? begin_ns : end_ns;
    }
    return end_ns;
}

/* The first epoch from which on the level is complete. */
static uint64_t find_reach(const struct ggscope_trace *trace, size_t level)
{
    size_t count = 0;
    const struct ggscope_stored_past *entries = ggscope_ring_entries(trace, GGSCOPE_RING_HISTORY + level, &count);
    uint64_t oldest = UINT32_MAX, step = GGSCOPE_HISTORY_STEP(level);
    if (ggscope_ring_total(trace, GGSCOPE_RING_HISTORY + level) <= count)
        return 0;
    for (size_t i = 0; i < count; i++)
        oldest = entries[i].epoch < oldest ? entries[i].epoch : oldest;
    return (oldest / step + 1) * step;
}

static struct cut find_cut(const struct ggscope_trace *trace, uint64_t start_ns)
{
    struct cut farthest = { 0, UINT64_MAX };
    for (size_t level = 0; level < GGSCOPE_HISTORY_LEVELS; level++) {
        uint64_t step = GGSCOPE_HISTORY_STEP(level), reach = find_reach(trace, level);
        uint64_t epoch = (start_ns / GGSCOPE_EPOCH_NS + 1) / step * step;
        if (reach <= epoch)
            return (struct cut){ level, epoch };
        farthest = reach < farthest.epoch ? (struct cut){ level, reach } : farthest;
    }
    return farthest;
}

static uint64_t cut_time_ns(struct cut cut)
{
    return less(cut.epoch, 1) * GGSCOPE_EPOCH_NS;
}

/* A split's compiling is booked before the rest of its time. With a cut between the two, the compiling would pass for a
 * GPU that waits, so the cut moves back to the start of such a split. */
static struct cut keep_compiling(const struct ggscope_trace *trace, struct cut cut)
{
    uint64_t compiled_at_ns = UINT64_MAX;
    for (size_t i = trace->event_count; i-- > 0;) {
        const struct ggscope_trace_event *event = &trace->events[i];
        uint64_t end_ns = event->start_ns + event->elapsed_ns, cut_ns = cut_time_ns(cut);
        if (event->compiler)
            compiled_at_ns = event->start_ns;
        else if (event->split && compiled_at_ns < end_ns && event->start_ns < cut_ns && end_ns + FINISHING_NS > cut_ns)
            cut = find_cut(trace, event->start_ns);
    }
    return cut;
}

/* Leaves in each counter of `image` what it has gained since the cut. Whatever that does to a file with a damaged
 * history, the result is parsed again. */
static bool subtract_past(const struct ggscope_trace *trace, struct cut cut, uint64_t *image)
{
    size_t count = 0, first = trace->header->records_start / 8, end = trace->header->records_end / 8;
    const struct ggscope_stored_past *entries = ggscope_ring_entries(trace, GGSCOPE_RING_HISTORY + cut.level, &count);
    uint32_t *changed = calloc(end + 1, sizeof *changed); /* by record: the epoch of its first change since the cut */
    if (!changed)
        return false;
    for (const struct ggscope_stored_past *entry = entries; entry < entries + count; entry++) {
        size_t record = entry->place / GGSCOPE_HISTORY_WORDS;
        if (record >= first && record < end && entry->epoch >= cut.epoch &&
            (!changed[record] || entry->epoch < changed[record]))
            changed[record] = entry->epoch;
    }
    for (const struct ggscope_stored_past *entry = entries; entry < entries + count; entry++) {
        size_t record = entry->place / GGSCOPE_HISTORY_WORDS, word = record + entry->place % GGSCOPE_HISTORY_WORDS;
        if (word < end && changed[record] && entry->epoch == changed[record])
            image[word] = less(image[word], entry->value);
    }
    for (size_t record = first; record < end;) {
        const struct ggscope_record_head *head = (const void *)((const char *)trace->header + record * 8);
        struct ggscope_counter_words words = ggscope_counter_words(head->kind);
        for (size_t word = words.first; !changed[record] && word < words.end && word < head->size / 8; word++)
            image[record + word] = 0;
        record += head->size ? head->size / 8 : 1;
    }
    free(changed);
    return true;
}

static uint64_t *number_of(struct ggscope_trace *trace, const char *name)
{
    const struct ggscope_trace_fact *fact = ggscope_trace_fact(trace, "", name);
    return fact ? &trace->facts[fact - trace->facts].number : NULL;
}

/* Only the facts that are nanoseconds grow. A pause is booked when it ends, so the one that the window starts in is cut
 * short here, and the one that a live trace is in is added. */
static void fit_facts(const struct ggscope_trace *whole, struct ggscope_trace *window)
{
    const struct ggscope_trace_header *header = window->header;
    uint64_t working_ns = 0;
    for (size_t i = 0; i < window->fact_count && window->fact_count == whole->fact_count; i++) {
        struct ggscope_trace_fact *fact = &window->facts[i];
        if (!ggscope_ends_with(fact->name, " ns"))
            fact->number = whole->facts[i].number;
        else if (strcmp(fact->name, GGSCOPE_FACT_IDLE_NS) != 0 &&
                 strcmp(fact->name, GGSCOPE_FACT_EARLY_COMPILE_NS) != 0)
            working_ns += fact->number;
    }
    uint64_t *first_ns = number_of(window, GGSCOPE_FACT_FIRST_GRAPH),
             *idle_ns = number_of(window, GGSCOPE_FACT_IDLE_NS);
    uint64_t *last_ns = number_of(window, GGSCOPE_FACT_LAST_CALL);
    if (!first_ns || !last_ns || !idle_ns)
        return;
    *first_ns = *first_ns > header->start_ns ? *first_ns : header->start_ns;
    *last_ns = *last_ns > header->start_ns ? *last_ns : header->start_ns;
    uint64_t room_ns = less(less(*last_ns, *first_ns), working_ns);
    *idle_ns = *idle_ns < room_ns ? *idle_ns : room_ns;
    if (whole->is_live) {
        *idle_ns += window->running_count ? 0 : less(header->end_ns, *last_ns);
        *last_ns = header->end_ns;
    }
}

static void fit_counts(struct ggscope_trace *window)
{
    size_t first = 0;
    while (first < window->event_count && window->events[first].start_ns < window->header->start_ns)
        first++;
    window->event_count -= first;
    memmove(window->events, window->events + first, window->event_count * sizeof *window->events);
    window->header->graph_count = 0;
    for (size_t i = 0; i < window->phase_count; i++)
        window->header->graph_count += window->phases[i].stored->graphs;
}

enum ggscope_status ggscope_trace_window(const struct ggscope_trace *trace, uint64_t wanted_ns,
                                         struct ggscope_trace **out, struct ggscope_error *err)
{
    if (trace->header->version < 2)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "the trace is of version 1, which keeps no history; record it again with this ggscope");
    uint64_t end_ns = find_end(trace), start_ns = less(end_ns, wanted_ns);
    struct cut cut = keep_compiling(trace, find_cut(trace, start_ns));
    uint64_t cut_ns = cut_time_ns(cut);
    bool is_cut = start_ns > trace->header->start_ns && cut_ns > trace->header->start_ns;
    struct ggscope_trace_header *image = malloc(trace->size);
    if (image)
        memcpy(image, trace->header, trace->size);
    if (!image || (is_cut && !subtract_past(trace, cut, (uint64_t *)image))) {
        free(image);
        return ggscope_fail_memory(err);
    }
    image->end_ns = end_ns;
    if (is_cut)
        image->start_ns = cut_ns < end_ns ? cut_ns : end_ns;
    enum ggscope_status status = ggscope_trace_parse(image, trace->size, out, err);
    free(image);
    if (status != GGSCOPE_OK)
        return status;
    (*out)->is_live = trace->is_live;
    (*out)->window_ns = wanted_ns;
    (*out)->run_ns = less(end_ns, trace->header->start_ns);
    fit_facts(trace, *out);
    if (is_cut)
        fit_counts(*out);
    return GGSCOPE_OK;
}
