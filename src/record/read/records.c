#include "record/read/records.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

#define ELEMENT_LIMIT ((uint64_t)1 << 48)

ptrdiff_t ggscope_trace_parser_find(const struct ggscope_trace_parser *parser, uint32_t offset,
                                    enum ggscope_record_kind kind)
{
    if (offset % 8 || offset >= parser->trace->header->records_end || !parser->numbers[offset / 8])
        return -1;
    const struct ggscope_record_head *head = (const void *)(parser->bytes + offset);
    return head->kind == kind ? (ptrdiff_t)parser->numbers[offset / 8] - 1 : -1;
}

static const char *text_at(struct ggscope_trace_parser *parser, uint32_t offset)
{
    if (ggscope_trace_parser_find(parser, offset, GGSCOPE_RECORD_TEXT) >= 0)
        return parser->bytes + offset + sizeof(struct ggscope_record_head);
    parser->damaged |= offset != 0;
    return "";
}

static void count(struct ggscope_trace_parser *parser, uint64_t value)
{
    if (value > INT64_MAX - parser->total)
        parser->damaged = true;
    else
        parser->total += value;
}

/* Keeps the element that was just filled in, if its record is sound. Gives the record's entry in `numbers`. */
static size_t keep(const struct ggscope_trace_parser *parser, size_t *element_count)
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

static void read_shape(struct ggscope_trace_parser *parser, const struct ggscope_record_shape *shape)
{
    parser->damaged |= tensor_count(shape) > GGSCOPE_COUNT(shape->tensors) || !shape->tensors[0].type[0];
    for (size_t i = 0; !parser->damaged && i < tensor_count(shape); i++)
        parser->damaged = !is_sound_layout(&shape->tensors[i]);
}

static size_t read_process(struct ggscope_trace_parser *parser, const struct ggscope_record_process *stored)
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

static size_t read_note(struct ggscope_trace_parser *parser, const struct ggscope_record_note *stored)
{
    parser->trace->notes[parser->trace->note_count] =
        (struct ggscope_trace_note){ .text = text_at(parser, stored->text), .is_footnote = stored->is_footnote != 0 };
    return keep(parser, &parser->trace->note_count);
}

static size_t read_device(struct ggscope_trace_parser *parser, const struct ggscope_record_device *stored)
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

static size_t read_split(struct ggscope_trace_parser *parser, const struct ggscope_record_split *stored)
{
    struct ggscope_trace_split *split = &parser->trace->splits[parser->trace->split_count];
    struct ggscope_trace_device *device = GGSCOPE_TRACE_FIND(parser, stored->device, GGSCOPE_RECORD_DEVICE, devices);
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

static size_t read_site(struct ggscope_trace_parser *parser, const struct ggscope_record_site *stored)
{
    struct ggscope_trace_site *site = &parser->trace->sites[parser->trace->site_count];
    bool has_shape = ggscope_trace_parser_find(parser, stored->shape, GGSCOPE_RECORD_SHAPE) >= 0;
    *site = (struct ggscope_trace_site){
        .split = GGSCOPE_TRACE_FIND(parser, stored->split, GGSCOPE_RECORD_SPLIT, splits),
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
        site->producers[i] = GGSCOPE_TRACE_FIND(parser, stored->producers[i], GGSCOPE_RECORD_SITE, sites);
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

static size_t read_group(struct ggscope_trace_parser *parser, const struct ggscope_record_group *stored)
{
    struct ggscope_trace_group *group = &parser->trace->groups[parser->trace->group_count];
    *group =
        (struct ggscope_trace_group){ .count = stored->head.key_size / sizeof stored->members[0], .stored = stored };
    parser->damaged = group->count < 2 || group->count > GGSCOPE_GROUP_MAX_NODES ||
                      stored->head.key_size > stored->head.size - sizeof stored->head;
    for (size_t i = 0; i < group->count && !parser->damaged; i++) {
        group->sites[i] = GGSCOPE_TRACE_FIND(parser, stored->members[i].site, GGSCOPE_RECORD_SITE, sites);
        parser->damaged = !group->sites[i] || !group->sites[i]->shape;
        for (const struct ggscope_link *link = stored->members[i].links;
             link < stored->members[i].links + GGSCOPE_MAX_SRC; link++)
            parser->damaged |= link->node > i || link->position > GGSCOPE_MAX_SRC;
    }
    return keep(parser, &parser->trace->group_count);
}

static size_t read_copy(struct ggscope_trace_parser *parser, const struct ggscope_record_copy *stored)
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

static size_t read_phase(struct ggscope_trace_parser *parser, const struct ggscope_record_phase *stored)
{
    parser->trace->phases[parser->trace->phase_count] = (struct ggscope_trace_phase){ .stored = stored };
    parser->damaged |= stored->kind > GGSCOPE_PHASE_GENERATION;
    count(parser, stored->graphs);
    count(parser, stored->tokens);
    count(parser, stored->wall_ns);
    count(parser, stored->between_ns);
    return keep(parser, &parser->trace->phase_count);
}

static size_t read_phase_device(struct ggscope_trace_parser *parser, const struct ggscope_record_phase_device *stored)
{
    struct ggscope_trace_phase_device work = {
        GGSCOPE_TRACE_FIND(parser, stored->phase, GGSCOPE_RECORD_PHASE, phases),
        GGSCOPE_TRACE_FIND(parser, stored->device, GGSCOPE_RECORD_DEVICE, devices), stored
    };
    parser->trace->phase_devices[parser->trace->phase_device_count] = work;
    parser->damaged |= !work.phase || !work.device;
    count(parser, stored->elapsed_ns);
    count(parser, stored->estimated_ns); /* not the bytes, of which a GPU reads 2^63 in a month */
    return keep(parser, &parser->trace->phase_device_count);
}

static size_t read_kernel(struct ggscope_trace_parser *parser, const struct ggscope_record_kernel *stored)
{
    struct ggscope_trace_kernel kernel = { GGSCOPE_TRACE_FIND(parser, stored->device, GGSCOPE_RECORD_DEVICE, devices),
                                           text_at(parser, stored->name), text_at(parser, stored->op), stored };
    parser->trace->kernels[parser->trace->kernel_count] = kernel;
    parser->damaged |= !kernel.device;
    count(parser, stored->launches);
    count(parser, stored->elapsed_ns);
    count(parser, stored->estimated_ns);
    return keep(parser, &parser->trace->kernel_count);
}

static void read_fact(struct ggscope_trace_parser *parser, const struct ggscope_record_fact *stored)
{
    struct ggscope_trace_fact fact = { text_at(parser, stored->subject), text_at(parser, stored->name),
                                       text_at(parser, stored->text), stored->number };
    count(parser, stored->number);
    if (!parser->damaged && parser->trace->fact_count < GGSCOPE_TRACE_MOST_FACTS)
        parser->trace->facts[parser->trace->fact_count++] = fact;
}

/* A shape's entry in `numbers` has no other use, so it leads to the mask. */
static void read_mask(struct ggscope_trace_parser *parser, const struct ggscope_record_mask *stored, uint32_t offset)
{
    parser->damaged = ggscope_trace_parser_find(parser, stored->shape, GGSCOPE_RECORD_SHAPE) < 0;
    if (!parser->damaged && stored->runs)
        parser->numbers[stored->shape / 8] = offset;
}

static void link_masks(const struct ggscope_trace_parser *parser)
{
    for (size_t i = 0; i < parser->trace->site_count; i++) {
        struct ggscope_trace_site *site = &parser->trace->sites[i];
        uint32_t offset = site->shape ? parser->numbers[site->stored->shape / 8] : 0;
        site->mask = offset > 1 ? (const void *)(parser->bytes + offset) : NULL;
    }
}

static void read_words(struct ggscope_trace_parser *parser, const struct ggscope_record_words *stored)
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

static bool read_record(struct ggscope_trace_parser *parser, uint32_t offset)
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

static enum ggscope_status allocate_arrays(struct ggscope_trace_parser *parser, struct ggscope_error *err)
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

enum ggscope_status ggscope_trace_read_records(struct ggscope_trace_parser *parser, struct ggscope_error *err)
{
    struct ggscope_trace_header *header = parser->trace->header;
    /* In a file that is read while it grows, a record can name one that was not yet whole when it was read. */
    bool may_be_growing = header->ending == GGSCOPE_ENDING_UNKNOWN || header->flags & GGSCOPE_TRACE_OUTLIVED;
    enum ggscope_status status = allocate_arrays(parser, err);
    if (status != GGSCOPE_OK)
        return status;
    for (uint32_t offset = header->records_start; offset < header->records_end;) {
        if (!read_record(parser, offset)) {
            if (!may_be_growing)
                return fail_record(offset, err);
            header->flags |= GGSCOPE_TRACE_LOST;
        }
        offset += step_size((const void *)(parser->bytes + offset));
    }
    link_masks(parser);
    return parser->out_of_memory ? ggscope_fail_memory(err) : GGSCOPE_OK;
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
