/* From bytes that anyone may have written to a trace that is safe to walk. */
#include "record/read/trace.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/intern.h"
#include "record/read/rings.h"
#include "record/read/totals.h"

#define ELEMENT_LIMIT ((uint64_t)1 << 48)

struct parser {
    struct ggscope_trace *trace;
    const char *bytes;
    uint32_t *numbers; /* by offset / 8: 1 + the record's place in its array, once it is accepted */
    struct ggscope_intern graphs, device_names;
    uint64_t total; /* of every counter */
    bool damaged;   /* whether the record being read is damaged */
    bool out_of_memory;
};

/* The place in its array of the accepted record of this kind at `offset`, or -1. */
static ptrdiff_t find(const struct parser *parser, uint32_t offset, enum ggscope_record_kind kind)
{
    if (offset % 8 || offset >= parser->trace->header->records_end || !parser->numbers[offset / 8])
        return -1;
    const struct ggscope_record_head *head = (const void *)(parser->bytes + offset);
    return head->kind == kind ? (ptrdiff_t)parser->numbers[offset / 8] - 1 : -1;
}

#define FIND(parser, offset, kind, array) \
    (find(parser, offset, kind) < 0 ? NULL : &(parser)->trace->array[find(parser, offset, kind)])

static const char *text_at(struct parser *parser, uint32_t offset)
{
    if (find(parser, offset, GGSCOPE_RECORD_TEXT) >= 0)
        return parser->bytes + offset + sizeof(struct ggscope_record_head);
    parser->damaged |= offset != 0;
    return "";
}

static void count(struct parser *parser, uint64_t value)
{
    if (value > INT64_MAX - parser->total)
        parser->damaged = true;
    else
        parser->total += value;
}

/* Keeps the element that was just filled in, if its record is sound. Gives the record's entry in `numbers`. */
static size_t keep(const struct parser *parser, size_t *element_count)
{
    return parser->damaged ? 0 : ++*element_count;
}

/* A counter that a record may end before. It is part of `whole`, but a live file can show it larger. */
#define OPTIONAL_PART(stored, part, whole)                                         \
    ((stored)->head.size < offsetof(__typeof__(*(stored)), epoch) ? 0              \
     : (stored)->part < (stored)->whole                           ? (stored)->part \
                                                                  : (stored)->whole)

static bool is_sound_layout(const struct ggscope_layout *layout)
{
    uint64_t elements = 1;
    for (size_t i = 0; i < 4; i++) {
        uint64_t size = layout->ne[i] ? (uint64_t)layout->ne[i] : 1;
        if (size > ELEMENT_LIMIT / elements)
            return false;
        elements *= size;
    }
    return memchr(layout->type, 0, sizeof layout->type) && layout->storage <= GGSCOPE_MAX_SRC;
}

static size_t tensor_count(const struct ggscope_record_shape *shape)
{
    return (shape->head.size - offsetof(struct ggscope_record_shape, tensors)) / sizeof shape->tensors[0];
}

static void read_shape(struct parser *parser, const struct ggscope_record_shape *shape)
{
    parser->damaged |= tensor_count(shape) > GGSCOPE_COUNT(shape->tensors) || !shape->tensors[0].type[0];
    for (size_t i = 0; !parser->damaged && i < tensor_count(shape); i++)
        parser->damaged = !is_sound_layout(&shape->tensors[i]);
}

static size_t read_process(struct parser *parser, const struct ggscope_record_process *stored)
{
    parser->trace->processes[parser->trace->process_count] = (struct ggscope_trace_process){
        .name = text_at(parser, stored->name),
        .version = text_at(parser, stored->version),
        .commit = text_at(parser, stored->commit),
        .path = text_at(parser, stored->path),
        .count = stored->count,
    };
    count(parser, stored->count);
    return keep(parser, &parser->trace->process_count);
}

static size_t read_note(struct parser *parser, const struct ggscope_record_note *stored)
{
    parser->trace->notes[parser->trace->note_count] =
        (struct ggscope_trace_note){ .text = text_at(parser, stored->text), .is_footnote = stored->is_footnote != 0 };
    return keep(parser, &parser->trace->note_count);
}

static size_t read_device(struct parser *parser, const struct ggscope_record_device *stored)
{
    struct ggscope_trace_device described = {
        .name = text_at(parser, stored->name),
        .backend = text_at(parser, stored->backend),
        .description = text_at(parser, stored->description),
        .type = text_at(parser, stored->type),
        .observer = text_at(parser, stored->observer),
        .why = text_at(parser, stored->why),
    };
    count(parser, stored->compile_count);
    count(parser, stored->compile_ns);
    if (parser->damaged)
        return 0;
    uint32_t id = ggscope_intern_add_string(&parser->device_names, described.name, NULL);
    if (id == GGSCOPE_NO_ID) {
        parser->out_of_memory = true;
        return 0;
    }
    struct ggscope_trace_device *device = &parser->trace->devices[id];
    if (id == parser->trace->device_count) {
        *device = described;
        parser->trace->device_count++;
    }
    if (!described.observer[0])
        device->observer = "";
    if (described.why[0])
        device->why = described.why;
    device->stepped |= stored->stepped != 0;
    device->compile_count += stored->compile_count;
    device->compile_ns += stored->compile_ns;
    return id + 1;
}

static size_t read_split(struct parser *parser, const struct ggscope_record_split *stored)
{
    struct ggscope_trace_split *split = &parser->trace->splits[parser->trace->split_count];
    struct ggscope_trace_device *device = FIND(parser, stored->device, GGSCOPE_RECORD_DEVICE, devices);
    if (!device) {
        parser->damaged = true;
        return 0;
    }
    const struct ggscope_record_device *described = (const void *)(parser->bytes + stored->device);
    *split = (struct ggscope_trace_split){
        .device = device,
        .has_observer = described->observer != 0,
        .estimated_ns = OPTIONAL_PART(stored, estimated_ns, untied_ns),
        .stored = stored,
    };
    device->used = true;
    if (stored->index != GGSCOPE_OTHER_SPLITS) {
        uint32_t id = ggscope_intern_add(&parser->graphs, &stored->graph, sizeof stored->graph, NULL);
        parser->out_of_memory |= id == GGSCOPE_NO_ID;
        split->graph_number = id + 1;
    }
    count(parser, stored->runs);
    count(parser, stored->call_ns);
    count(parser, stored->untied_kernels);
    count(parser, stored->untied_transfers);
    count(parser, stored->untied_ns);
    return keep(parser, &parser->trace->split_count);
}

static size_t read_site(struct parser *parser, const struct ggscope_record_site *stored)
{
    struct ggscope_trace_site *site = &parser->trace->sites[parser->trace->site_count];
    bool has_shape = find(parser, stored->shape, GGSCOPE_RECORD_SHAPE) >= 0;
    *site = (struct ggscope_trace_site){
        .split = FIND(parser, stored->split, GGSCOPE_RECORD_SPLIT, splits),
        .op = text_at(parser, stored->op),
        .name = text_at(parser, stored->name),
        .source_name = text_at(parser, stored->source_name),
        .reason = text_at(parser, stored->reason),
        .nearest = text_at(parser, stored->nearest),
        .shape = has_shape ? (const void *)(parser->bytes + stored->shape) : NULL,
        .estimated_ns = OPTIONAL_PART(stored, estimated_ns, seen[GGSCOPE_EVIDENCE_RAN].elapsed_ns),
        .stored = stored,
    };
    for (size_t i = 0; i < GGSCOPE_PRODUCER_COUNT; i++)
        site->producers[i] = FIND(parser, stored->producers[i], GGSCOPE_RECORD_SITE, sites);
    parser->damaged |= !site->split || (stored->shape && !has_shape) || stored->cause > GGSCOPE_CAUSE_HOST ||
                       strlen(site->op) >= GGSCOPE_OP_NAME_SIZE;
    count(parser, stored->kernels);
    count(parser, stored->transfers);
    for (size_t i = 0; i < GGSCOPE_EVIDENCE_COUNT; i++) {
        count(parser, stored->seen[i].runs);
        count(parser, stored->seen[i].elapsed_ns);
    }
    return keep(parser, &parser->trace->site_count);
}

static size_t read_group(struct parser *parser, const struct ggscope_record_group *stored)
{
    struct ggscope_trace_group *group = &parser->trace->groups[parser->trace->group_count];
    *group =
        (struct ggscope_trace_group){ .count = stored->head.key_size / sizeof stored->members[0], .stored = stored };
    parser->damaged = group->count < 2 || group->count > GGSCOPE_GROUP_MAX_NODES ||
                      stored->head.key_size > stored->head.size - sizeof stored->head;
    for (size_t i = 0; i < group->count && !parser->damaged; i++) {
        group->sites[i] = FIND(parser, stored->members[i].site, GGSCOPE_RECORD_SITE, sites);
        parser->damaged = !group->sites[i] || !group->sites[i]->shape;
        for (const struct ggscope_link *link = stored->members[i].links;
             link < stored->members[i].links + GGSCOPE_MAX_SRC; link++)
            parser->damaged |= link->node > i || link->position > GGSCOPE_MAX_SRC;
    }
    return keep(parser, &parser->trace->group_count);
}

static size_t read_copy(struct parser *parser, const struct ggscope_record_copy *stored)
{
    parser->trace->copies[parser->trace->copy_count] = (struct ggscope_trace_copy){
        .from = text_at(parser, stored->from),
        .to = text_at(parser, stored->to),
        .name = text_at(parser, stored->name),
        .stored = stored,
    };
    count(parser, stored->count);
    count(parser, stored->bytes);
    count(parser, stored->elapsed_ns);
    return keep(parser, &parser->trace->copy_count);
}

static size_t read_phase(struct parser *parser, const struct ggscope_record_phase *stored)
{
    parser->trace->phases[parser->trace->phase_count] = (struct ggscope_trace_phase){ .stored = stored };
    parser->damaged |= stored->kind > GGSCOPE_PHASE_GENERATION;
    count(parser, stored->graphs);
    count(parser, stored->tokens);
    count(parser, stored->wall_ns);
    count(parser, stored->between_ns);
    return keep(parser, &parser->trace->phase_count);
}

static size_t read_phase_device(struct parser *parser, const struct ggscope_record_phase_device *stored)
{
    struct ggscope_trace_phase_device work = { FIND(parser, stored->phase, GGSCOPE_RECORD_PHASE, phases),
                                               FIND(parser, stored->device, GGSCOPE_RECORD_DEVICE, devices), stored };
    parser->trace->phase_devices[parser->trace->phase_device_count] = work;
    parser->damaged |= !work.phase || !work.device;
    count(parser, stored->elapsed_ns);
    count(parser, stored->estimated_ns); /* not the bytes, of which a GPU reads 2^63 in a month */
    return keep(parser, &parser->trace->phase_device_count);
}

static size_t read_kernel(struct parser *parser, const struct ggscope_record_kernel *stored)
{
    struct ggscope_trace_kernel kernel = { FIND(parser, stored->device, GGSCOPE_RECORD_DEVICE, devices),
                                           text_at(parser, stored->name), text_at(parser, stored->op), stored };
    parser->trace->kernels[parser->trace->kernel_count] = kernel;
    parser->damaged |= !kernel.device;
    count(parser, stored->launches);
    count(parser, stored->elapsed_ns);
    count(parser, stored->estimated_ns);
    return keep(parser, &parser->trace->kernel_count);
}

static void read_fact(struct parser *parser, const struct ggscope_record_fact *stored)
{
    struct ggscope_trace_fact fact = { text_at(parser, stored->subject), text_at(parser, stored->name),
                                       text_at(parser, stored->text), stored->number };
    count(parser, stored->number);
    if (!parser->damaged && parser->trace->fact_count < GGSCOPE_TRACE_MOST_FACTS)
        parser->trace->facts[parser->trace->fact_count++] = fact;
}

/* A shape's entry in `numbers` has no other use, so it leads to the mask. */
static void read_mask(struct parser *parser, const struct ggscope_record_mask *stored, uint32_t offset)
{
    parser->damaged = find(parser, stored->shape, GGSCOPE_RECORD_SHAPE) < 0;
    if (!parser->damaged && stored->runs)
        parser->numbers[stored->shape / 8] = offset;
}

static void link_masks(const struct parser *parser)
{
    for (size_t i = 0; i < parser->trace->site_count; i++) {
        struct ggscope_trace_site *site = &parser->trace->sites[i];
        uint32_t offset = site->shape ? parser->numbers[site->stored->shape / 8] : 0;
        site->mask = offset > 1 ? (const void *)(parser->bytes + offset) : NULL;
    }
}

static void read_words(struct parser *parser, const struct ggscope_record_words *stored)
{
    const char *at = (const char *)(stored + 1), *end = (const char *)stored + stored->head.size;
    parser->damaged = stored->head.size > GGSCOPE_TRACE_WORDS_LIMIT || stored->count > end - at;
    if (parser->damaged || stored->list >= GGSCOPE_WORD_LIST_COUNT || parser->trace->words[stored->list])
        return;
    const char **words = calloc(stored->count + 1, sizeof *words);
    parser->out_of_memory |= !words;
    for (size_t i = 0; words && i < stored->count && !parser->damaged; i++) {
        const char *nul = memchr(at, '\0', (size_t)(end - at));
        parser->damaged = !nul;
        words[i] = at;
        at = nul ? nul + 1 : end;
    }
    if (parser->damaged)
        free((void *)words);
    else
        parser->trace->words[stored->list] = words;
}

static const uint32_t least_sizes[] = {
    [GGSCOPE_RECORD_TEXT] = sizeof(struct ggscope_record_head) + 8,
    [GGSCOPE_RECORD_PROCESS] = sizeof(struct ggscope_record_process),
    [GGSCOPE_RECORD_NOTE] = sizeof(struct ggscope_record_note),
    [GGSCOPE_RECORD_DEVICE] = offsetof(struct ggscope_record_device, epoch),
    [GGSCOPE_RECORD_SPLIT] = offsetof(struct ggscope_record_split, estimated_ns),
    [GGSCOPE_RECORD_SHAPE] = offsetof(struct ggscope_record_shape, tensors) + sizeof(struct ggscope_layout),
    [GGSCOPE_RECORD_SITE] = offsetof(struct ggscope_record_site, estimated_ns),
    [GGSCOPE_RECORD_COPY] = offsetof(struct ggscope_record_copy, epoch),
    [GGSCOPE_RECORD_PHASE] = sizeof(struct ggscope_record_phase),
    [GGSCOPE_RECORD_PHASE_DEVICE] = sizeof(struct ggscope_record_phase_device),
    [GGSCOPE_RECORD_KERNEL] = sizeof(struct ggscope_record_kernel),
    [GGSCOPE_RECORD_FACT] = offsetof(struct ggscope_record_fact, epoch),
    [GGSCOPE_RECORD_MASK] = sizeof(struct ggscope_record_mask),
    [GGSCOPE_RECORD_WORDS] = sizeof(struct ggscope_record_words),
    [GGSCOPE_RECORD_GROUP] = sizeof(struct ggscope_record_head) + 2 * sizeof(struct ggscope_record_member),
};

static bool read_record(struct parser *parser, uint32_t offset)
{
    const void *record = parser->bytes + offset;
    const struct ggscope_record_head *head = record;
    size_t number = 1;
    parser->damaged = false;
    switch (head->kind) {
    case GGSCOPE_RECORD_TEXT:
        parser->damaged =
            head->size > sizeof *head + GGSCOPE_TRACE_TEXT_LIMIT || parser->bytes[offset + head->size - 1];
        break;
    case GGSCOPE_RECORD_SHAPE:
        read_shape(parser, record);
        break;
    case GGSCOPE_RECORD_PROCESS:
        number = read_process(parser, record);
        break;
    case GGSCOPE_RECORD_NOTE:
        number = read_note(parser, record);
        break;
    case GGSCOPE_RECORD_DEVICE:
        number = read_device(parser, record);
        break;
    case GGSCOPE_RECORD_SPLIT:
        number = read_split(parser, record);
        break;
    case GGSCOPE_RECORD_SITE:
        number = read_site(parser, record);
        break;
    case GGSCOPE_RECORD_COPY:
        number = read_copy(parser, record);
        break;
    case GGSCOPE_RECORD_PHASE:
        number = read_phase(parser, record);
        break;
    case GGSCOPE_RECORD_PHASE_DEVICE:
        number = read_phase_device(parser, record);
        break;
    case GGSCOPE_RECORD_KERNEL:
        number = read_kernel(parser, record);
        break;
    case GGSCOPE_RECORD_FACT:
        read_fact(parser, record);
        break;
    case GGSCOPE_RECORD_MASK:
        read_mask(parser, record, offset);
        break;
    case GGSCOPE_RECORD_WORDS:
        read_words(parser, record);
        break;
    case GGSCOPE_RECORD_GROUP:
        number = read_group(parser, record);
        break;
    default: /* unfinished, or an addition that this version can do without */
        return true;
    }
    if (!parser->damaged)
        parser->numbers[offset / 8] = (uint32_t)number;
    return !parser->damaged;
}

/* A writer that died after reserving its space leaves zeros. */
static uint32_t step_size(const struct ggscope_record_head *head)
{
    return head->size ? head->size : sizeof *head;
}

static enum ggscope_status fail_record(uint32_t offset, struct ggscope_error *err)
{
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the record at byte %u is damaged", offset);
}

static enum ggscope_status allocate_arrays(struct parser *parser, struct ggscope_error *err)
{
    struct ggscope_trace *trace = parser->trace;
    size_t counts[GGSCOPE_COUNT(least_sizes)] = { 0 };
    uint32_t end = trace->header->records_end;
    for (uint32_t offset = trace->header->records_start; offset < end;) {
        const struct ggscope_record_head *head = (const void *)(parser->bytes + offset);
        size_t kind = head->kind < GGSCOPE_COUNT(least_sizes) ? head->kind : GGSCOPE_RECORD_UNFINISHED;
        if (head->size % 8 || head->size > end - offset || head->size < least_sizes[kind])
            return fail_record(offset, err);
        counts[kind]++;
        offset += step_size(head);
    }
    trace->processes = calloc(counts[GGSCOPE_RECORD_PROCESS] + 1, sizeof *trace->processes);
    trace->notes = calloc(counts[GGSCOPE_RECORD_NOTE] + 1, sizeof *trace->notes);
    trace->devices = calloc(counts[GGSCOPE_RECORD_DEVICE] + 1, sizeof *trace->devices);
    trace->splits = calloc(counts[GGSCOPE_RECORD_SPLIT] + 1, sizeof *trace->splits);
    trace->sites = calloc(counts[GGSCOPE_RECORD_SITE] + 1, sizeof *trace->sites);
    trace->groups = calloc(counts[GGSCOPE_RECORD_GROUP] + 1, sizeof *trace->groups);
    trace->copies = calloc(counts[GGSCOPE_RECORD_COPY] + 1, sizeof *trace->copies);
    trace->phases = calloc(counts[GGSCOPE_RECORD_PHASE] + 1, sizeof *trace->phases);
    trace->phase_devices = calloc(counts[GGSCOPE_RECORD_PHASE_DEVICE] + 1, sizeof *trace->phase_devices);
    trace->kernels = calloc(counts[GGSCOPE_RECORD_KERNEL] + 1, sizeof *trace->kernels);
    trace->events = calloc(trace->header->timeline_capacity + 1, sizeof *trace->events);
    parser->numbers = calloc(end / 8, sizeof *parser->numbers);
    bool allocated = trace->processes && trace->notes && trace->devices && trace->splits && trace->sites &&
                     trace->groups && trace->copies && trace->phases && trace->phase_devices && trace->kernels &&
                     trace->events && parser->numbers;
    return allocated ? GGSCOPE_OK : ggscope_fail_memory(err);
}

static enum ggscope_status read_records(struct parser *parser, struct ggscope_error *err)
{
    struct ggscope_trace_header *header = parser->trace->header;
    /* In a file that is read while it grows, a record can name one that was not yet whole when it was read. */
    bool may_be_growing = header->ending == GGSCOPE_ENDING_UNKNOWN || header->flags & GGSCOPE_TRACE_OUTLIVED;
    for (uint32_t offset = header->records_start; offset < header->records_end;) {
        if (!read_record(parser, offset)) {
            if (!may_be_growing)
                return fail_record(offset, err);
            header->flags |= GGSCOPE_TRACE_LOST;
        }
        offset += step_size((const void *)(parser->bytes + offset));
    }
    return parser->out_of_memory ? ggscope_fail_memory(err) : GGSCOPE_OK;
}

static void number_phases(struct parser *parser)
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

static void read_timeline(struct parser *parser)
{
    struct ggscope_trace *trace = parser->trace;
    const struct ggscope_stored_event *stored = (const void *)(parser->bytes + trace->header->timeline_start);
    for (size_t i = 0; i < trace->header->timeline_capacity; i++, stored++) {
        struct ggscope_trace_event event = {
            .start_ns = stored->start_ns,
            .elapsed_ns = stored->elapsed_ns,
            .evidence = (enum ggscope_evidence)stored->evidence,
            .site = FIND(parser, stored->record, GGSCOPE_RECORD_SITE, sites),
            .split = FIND(parser, stored->record, GGSCOPE_RECORD_SPLIT, splits),
            .copy = FIND(parser, stored->record, GGSCOPE_RECORD_COPY, copies),
            .compiler = FIND(parser, stored->record, GGSCOPE_RECORD_DEVICE, devices),
        };
        if ((event.site || event.split || event.copy || event.compiler) && stored->evidence < GGSCOPE_EVIDENCE_COUNT &&
            event.start_ns <= INT64_MAX && event.elapsed_ns <= INT64_MAX)
            trace->events[trace->event_count++] = event;
    }
    qsort(trace->events, trace->event_count, sizeof *trace->events, compare_events);
}

static void read_activities(struct parser *parser)
{
    struct ggscope_trace *trace = parser->trace;
    for (size_t i = 0; i < GGSCOPE_TRACE_ACTIVITIES; i++) {
        const struct ggscope_record_activity *stored = &trace->header->activities[i];
        struct ggscope_trace_activity activity = { .split = FIND(parser, stored->split, GGSCOPE_RECORD_SPLIT, splits),
                                                   .site = FIND(parser, stored->site, GGSCOPE_RECORD_SITE, sites) };
        if (stored->pid && activity.split)
            trace->running[trace->running_count++] = activity;
    }
    trace->last_split = FIND(parser, trace->header->last_split, GGSCOPE_RECORD_SPLIT, splits);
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
    struct parser parser = { 0 };
    enum ggscope_status status = read_header(bytes, size, &header, err);
    if (status != GGSCOPE_OK)
        return status;

    parser.trace = calloc(1, sizeof *parser.trace);
    if (!parser.trace)
        return ggscope_fail_memory(err);
    if ((status = ggscope_rings_copy(bytes, size, &header, parser.trace, err)) != GGSCOPE_OK)
        goto done;
    parser.bytes = (const char *)parser.trace->header;
    if ((status = allocate_arrays(&parser, err)) != GGSCOPE_OK || (status = read_records(&parser, err)) != GGSCOPE_OK)
        goto done;
    ggscope_trace_add_device_times(parser.trace);
    note_unseen_runners(parser.trace);
    link_masks(&parser);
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

bool ggscope_trace_node(const struct ggscope_trace_site *site, struct ggscope_node *out)
{
    if (!site->shape)
        return false;
    memset(out, 0, sizeof *out);
    ggscope_copy_string(out->op, sizeof out->op, site->op);
    memcpy(out->params, site->shape->params, sizeof out->params);
    out->dst = site->shape->tensors[0];
    memcpy(out->src, site->shape->tensors + 1, (tensor_count(site->shape) - 1) * sizeof out->dst);
    ggscope_node_decode(out);
    return true;
}
