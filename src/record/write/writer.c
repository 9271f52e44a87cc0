#include "record/write/writer.h"

#include <unistd.h>

#include "os/system.h"
#include "record/write/history.h"
#include "record/write/store.h"

#define NOTE_LIMIT 32

static uint32_t process_id;

/* For a text whose loss spoils nothing else. */
static uint32_t text_or_none(const char *text, enum ggscope_room room)
{
    uint32_t offset;
    ggscope_store_text(text, room, &offset);
    return offset;
}

enum ggscope_trace_mode ggscope_record_mode(void)
{
    return ggscope_store ? ggscope_store_file.mode : GGSCOPE_TRACE_TIME;
}

void ggscope_record_process(const struct ggscope_identity *ggml)
{
    if (!ggscope_store)
        return;
    process_id = (uint32_t)getpid();
    struct ggscope_record_process record = {
        .head = GGSCOPE_STORE_HEAD(struct ggscope_record_process, GGSCOPE_RECORD_PROCESS, count),
        .name = text_or_none(ggscope_os_program_name(), GGSCOPE_ROOM_REASONS),
        .version = text_or_none(ggml->version, GGSCOPE_ROOM_REASONS),
        .commit = text_or_none(ggml->commit, GGSCOPE_ROOM_REASONS),
        .path = text_or_none(ggml->path, GGSCOPE_ROOM_REASONS),
    };
    struct ggscope_record_process *process = ggscope_store_record(&record.head, GGSCOPE_ROOM_REASONS);
    if (process)
        ggscope_store_add(&process->count, 1);
}

void ggscope_record_note(const char *text, bool is_footnote)
{
    if (!ggscope_store_is_open() || __atomic_load_n(&ggscope_store->note_count, __ATOMIC_RELAXED) >= NOTE_LIMIT)
        return;
    struct ggscope_record_note record = { .head = GGSCOPE_STORE_HEAD(struct ggscope_record_note, GGSCOPE_RECORD_NOTE,
                                                                     counted),
                                          .text = text_or_none(text, GGSCOPE_ROOM_TOTALS),
                                          .is_footnote = is_footnote };
    struct ggscope_record_note *note = record.text ? ggscope_store_record(&record.head, GGSCOPE_ROOM_TOTALS) : NULL;
    if (note && !__atomic_exchange_n(&note->counted, 1, __ATOMIC_RELAXED))
        __atomic_fetch_add(&ggscope_store->note_count, 1, __ATOMIC_RELAXED);
}

struct ggscope_record_device *ggscope_record_device(const struct ggscope_device_facts *facts)
{
    if (!ggscope_store)
        return NULL;
    struct ggscope_record_device record = {
        .head = GGSCOPE_STORE_HEAD(struct ggscope_record_device, GGSCOPE_RECORD_DEVICE, compile_count),
        .name = text_or_none(facts->name, GGSCOPE_ROOM_TOTALS),
        .backend = text_or_none(facts->backend, GGSCOPE_ROOM_TOTALS),
        .description = text_or_none(facts->description, GGSCOPE_ROOM_TOTALS),
        .type = text_or_none(ggscope_device_type_name(facts->type), GGSCOPE_ROOM_TOTALS),
        .observer = text_or_none(facts->observer, GGSCOPE_ROOM_TOTALS),
        .why = text_or_none(facts->why, GGSCOPE_ROOM_TOTALS),
        .stepped = facts->stepped,
    };
    return ggscope_store_record(&record.head, GGSCOPE_ROOM_TOTALS);
}

void ggscope_record_group(struct ggscope_record_site *const *sites, struct ggml_tensor *const *nodes, size_t count)
{
    struct ggscope_record_group record;
    size_t key_size = count * sizeof record.members[0];
    if (count > GGSCOPE_GROUP_MAX_NODES)
        return;
    for (size_t i = 0; i < count; i++) {
        /* The shapes that stand for two buckets need not fit together. */
        if (!sites[i] || !sites[i]->shape || sites[i]->merged & GGSCOPE_MERGED_LENGTHS)
            return;
        record.members[i].site = ggscope_store_offset(sites[i]);
        ggscope_group_find_links(nodes, i, record.members[i].links);
    }
    record.head = (struct ggscope_record_head){ (uint32_t)(sizeof record.head + key_size), GGSCOPE_RECORD_GROUP,
                                                (uint16_t)key_size };
    ggscope_store_record(&record.head, GGSCOPE_ROOM_SHAPES);
}

bool ggscope_record_has_runs(const struct ggscope_record_site *site, enum ggscope_evidence evidence)
{
    return site && __atomic_load_n(&site->seen[evidence].runs, __ATOMIC_RELAXED) > 0;
}

struct ggscope_record_copy *ggscope_record_copy(const char *from, const char *to, const char *tensor_name)
{
    if (!ggscope_store)
        return NULL;
    struct ggscope_record_copy record = { .head = GGSCOPE_STORE_HEAD(struct ggscope_record_copy, GGSCOPE_RECORD_COPY,
                                                                     count),
                                          .from = text_or_none(from, GGSCOPE_ROOM_TOTALS),
                                          .to = text_or_none(to, GGSCOPE_ROOM_TOTALS),
                                          .name = text_or_none(tensor_name, GGSCOPE_ROOM_NAMES) };
    struct ggscope_record_copy *copy = ggscope_store_record(&record.head, GGSCOPE_ROOM_NAMES);
    record.name = 0;
    return copy ? copy : ggscope_store_record(&record.head, GGSCOPE_ROOM_TOTALS);
}

/* The first half of the timeline is written once, and the second half is a ring. */
static void add_event(const void *record, enum ggscope_evidence evidence, uint64_t start_ns, uint64_t elapsed_ns)
{
    if (!start_ns)
        return;
    struct ggscope_trace_header *header = ggscope_store;
    uint64_t half = ggscope_store_file.layout.timeline_capacity / 2; /* a power of two */
    uint64_t number = __atomic_fetch_add(&header->event_count, 1, __ATOMIC_RELAXED);
    struct ggscope_stored_event *event =
        (struct ggscope_stored_event *)((char *)header + ggscope_store_file.layout.timeline_start);
    event += number < half ? number : half + (number & (half - 1));
    __atomic_store_n(&event->record, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&event->start_ns, start_ns, __ATOMIC_RELEASE);
    __atomic_store_n(&event->elapsed_ns, elapsed_ns, __ATOMIC_RELEASE);
    __atomic_store_n(&event->evidence, evidence, __ATOMIC_RELEASE);
    __atomic_store_n(&event->record, ggscope_store_offset(record), __ATOMIC_RELEASE);
}

void ggscope_record_site_touch(struct ggscope_record_site *site)
{
    if (site)
        GGSCOPE_HISTORY_TOUCH(site);
}

void ggscope_record_runs(struct ggscope_record_site *site, enum ggscope_evidence evidence, uint64_t runs,
                         uint64_t kernels, uint64_t transfers)
{
    if (!site)
        return;
    ggscope_store_add(&site->seen[evidence].runs, runs);
    ggscope_store_add(&site->kernels, kernels);
    ggscope_store_add(&site->transfers, transfers);
}

void ggscope_record_time(struct ggscope_record_site *site, enum ggscope_evidence evidence, uint64_t start_ns,
                         uint64_t elapsed_ns)
{
    if (!site || !elapsed_ns)
        return;
    ggscope_store_add(&site->seen[evidence].elapsed_ns, elapsed_ns);
    add_event(site, evidence, start_ns, elapsed_ns);
}

void ggscope_record_estimate(struct ggscope_record_site *site, uint64_t elapsed_ns)
{
    if (!site)
        return;
    ggscope_store_add(&site->seen[GGSCOPE_EVIDENCE_RAN].elapsed_ns, elapsed_ns);
    ggscope_store_add(&site->estimated_ns, elapsed_ns);
}

void ggscope_record_untied_estimate(struct ggscope_record_split *split, uint64_t elapsed_ns)
{
    if (!split)
        return;
    GGSCOPE_HISTORY_TOUCH(split);
    ggscope_store_add(&split->untied_ns, elapsed_ns);
    ggscope_store_add(&split->estimated_ns, elapsed_ns);
}

void ggscope_record_graph(void)
{
    if (ggscope_store_is_open())
        ggscope_store_add(&ggscope_store->graph_count, 1);
}

void ggscope_record_split_run(struct ggscope_record_split *split, uint64_t start_ns, uint64_t elapsed_ns)
{
    if (!split)
        return;
    GGSCOPE_HISTORY_TOUCH(split);
    ggscope_store_add(&split->runs, 1);
    ggscope_store_add(&split->call_ns, elapsed_ns);
    add_event(split, 0, start_ns, elapsed_ns);
}

void ggscope_record_untied(struct ggscope_record_split *split, uint64_t kernels, uint64_t transfers,
                           uint64_t elapsed_ns)
{
    if (!split)
        return;
    GGSCOPE_HISTORY_TOUCH(split);
    ggscope_store_add(&split->untied_kernels, kernels);
    ggscope_store_add(&split->untied_transfers, transfers);
    ggscope_store_add(&split->untied_ns, elapsed_ns);
}

void ggscope_record_compile(struct ggscope_record_device *device, uint64_t count, uint64_t start_ns,
                            uint64_t elapsed_ns)
{
    if (!device)
        return;
    GGSCOPE_HISTORY_TOUCH(device);
    ggscope_store_add(&device->compile_count, count);
    ggscope_store_add(&device->compile_ns, elapsed_ns);
    add_event(device, 0, start_ns, elapsed_ns);
}

void ggscope_record_copied(struct ggscope_record_copy *copy, uint64_t bytes, uint64_t start_ns, uint64_t elapsed_ns)
{
    if (!copy)
        return;
    GGSCOPE_HISTORY_TOUCH(copy);
    ggscope_store_add(&copy->count, 1);
    ggscope_store_add(&copy->bytes, bytes);
    ggscope_store_add(&copy->elapsed_ns, elapsed_ns);
    add_event(copy, 0, start_ns, elapsed_ns);
}

struct ggscope_record_activity *ggscope_record_enter(struct ggscope_record_split *split)
{
    if (!split || !ggscope_store_is_open())
        return NULL;
    __atomic_store_n(&ggscope_store->last_split, ggscope_store_offset(split), __ATOMIC_RELAXED);
    uint32_t pid = process_id ? process_id : (uint32_t)getpid();
    for (size_t i = 0; i < GGSCOPE_TRACE_ACTIVITIES; i++) {
        struct ggscope_record_activity *activity = &ggscope_store->activities[i];
        uint32_t none = 0;
        if (__atomic_compare_exchange_n(&activity->pid, &none, pid, false, __ATOMIC_ACQUIRE, __ATOMIC_RELAXED)) {
            __atomic_store_n(&activity->split, ggscope_store_offset(split), __ATOMIC_RELAXED);
            return activity;
        }
    }
    return NULL;
}

void ggscope_record_reach(struct ggscope_record_activity *activity, struct ggscope_record_site *site)
{
    if (activity)
        __atomic_store_n(&activity->site, ggscope_store_offset(site), __ATOMIC_RELAXED);
}

void ggscope_record_leave(struct ggscope_record_activity *activity)
{
    if (!activity)
        return;
    __atomic_store_n(&activity->split, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&activity->site, 0, __ATOMIC_RELAXED);
    __atomic_store_n(&activity->pid, 0, __ATOMIC_RELEASE);
}
