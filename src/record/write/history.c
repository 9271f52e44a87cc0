#include "record/write/history.h"

#include "record/counters.h"
#include "record/write/store.h"

_Atomic uint32_t ggscope_history_epoch;

uint32_t ggscope_record_tick(uint64_t now_ns)
{
    uint32_t epoch = (uint32_t)(now_ns / GGSCOPE_EPOCH_NS) + 1;
    if (epoch > ggscope_history_epoch)
        ggscope_history_epoch = epoch;
    ggscope_store_is_open(); /* renews this thread's guard */
    return epoch;
}

uint64_t ggscope_ring_reserve(size_t ring, size_t count)
{
    return __atomic_fetch_add(&GGSCOPE_TRACE_RINGS(ggscope_store)[ring].count, count, __ATOMIC_RELAXED);
}

void *ggscope_ring_entry(size_t ring, uint64_t number)
{
    const struct ggscope_stored_ring *stored = &ggscope_store_file.layout.rings[ring];
    uint64_t place = number & (stored->capacity - 1); /* a power of two */
    return (char *)ggscope_store + stored->start + place * ggscope_ring_entry_size(ring);
}

static void append(size_t ring, const struct ggscope_stored_past *entries, size_t count)
{
    uint64_t number = ggscope_ring_reserve(ring, count);
    for (size_t i = 0; i < count; i++) {
        struct ggscope_stored_past *stored = ggscope_ring_entry(ring, number + i);
        __atomic_store_n(&stored->place, entries[i].place, __ATOMIC_RELAXED);
        __atomic_store_n(&stored->value, entries[i].value, __ATOMIC_RELAXED);
        __atomic_store_n(&stored->epoch, entries[i].epoch, __ATOMIC_RELEASE);
    }
}

void ggscope_history_keep(struct ggscope_record_head *record, uint64_t *epoch)
{
    uint32_t now = ggscope_history_epoch;
    uint64_t last = __atomic_exchange_n(epoch, now, __ATOMIC_RELAXED);
    if (last >= now) /* another thread came first */
        return;
    struct ggscope_counter_words words = ggscope_counter_words(record->kind);
    struct ggscope_stored_past entries[GGSCOPE_HISTORY_WORDS];
    uint32_t place = ggscope_store_offset(record) / 8 * GGSCOPE_HISTORY_WORDS;
    size_t count = 0;
    for (size_t word = words.first; word < words.end; word++) {
        uint64_t value = __atomic_load_n((const uint64_t *)record + word, __ATOMIC_RELAXED);
        if (value || (!count && word + 1 == words.end))
            entries[count++] = (struct ggscope_stored_past){ place + (uint32_t)word, now, value };
    }
    for (size_t level = 0; level < GGSCOPE_HISTORY_LEVELS; level++)
        if (!last || last / GGSCOPE_HISTORY_STEP(level) != now / GGSCOPE_HISTORY_STEP(level))
            append(GGSCOPE_RING_HISTORY + level, entries, count);
}
