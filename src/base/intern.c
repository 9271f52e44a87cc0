#include "base/intern.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/hash.h"

#define FIRST_BLOCK_SIZE 1024
#define LARGEST_BLOCK_SIZE 262144

struct ggscope_intern_entry {
    const char *key;
    uint32_t size;
    uint32_t hash;
};

struct ggscope_intern_block {
    struct ggscope_intern_block *next;
    size_t used;
    size_t capacity;
    char bytes[];
};

/* A slot holds an id plus one, or 0. Returns the key's slot, or the empty one where it belongs. */
static uint32_t *find_slot(const struct ggscope_intern *set, const void *key, size_t size, uint32_t hash)
{
    for (size_t at = hash;; at++) {
        uint32_t *slot = &set->slots[at & (set->slot_count - 1)];
        if (*slot == 0)
            return slot;
        const struct ggscope_intern_entry *entry = &set->entries[*slot - 1];
        if (entry->hash == hash && entry->size == size && (size == 0 || memcmp(entry->key, key, size) == 0))
            return slot;
    }
}

static bool grow_slots(struct ggscope_intern *set)
{
    size_t slot_count = set->slot_count ? set->slot_count * 2 : 32;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    for (uint32_t id = 0; id < set->count; id++) {
        size_t at = set->entries[id].hash;
        while (slots[at & (slot_count - 1)])
            at++;
        slots[at & (slot_count - 1)] = id + 1;
    }
    free(set->slots);
    set->slots = slots;
    set->slot_count = slot_count;
    return true;
}

const char *ggscope_intern_copy(struct ggscope_intern *set, const void *key, size_t size)
{
    struct ggscope_intern_block *block = set->blocks;
    if (!block || block->capacity - block->used <= size) {
        size_t capacity = block ? block->capacity * 2 : FIRST_BLOCK_SIZE;
        if (capacity > LARGEST_BLOCK_SIZE)
            capacity = LARGEST_BLOCK_SIZE;
        if (capacity <= size)
            capacity = size + 1;
        block = malloc(sizeof *block + capacity);
        if (!block)
            return NULL;
        *block = (struct ggscope_intern_block){ .next = set->blocks, .capacity = capacity };
        set->blocks = block;
    }
    char *copy = block->bytes + block->used;
    if (size)
        memcpy(copy, key, size);
    copy[size] = '\0';
    block->used += size + 1;
    return copy;
}

uint32_t ggscope_intern_add(struct ggscope_intern *set, const void *key, size_t size, bool *added)
{
    if (added)
        *added = false;
    if (size >= UINT32_MAX || set->count == GGSCOPE_NO_ID - 1)
        return GGSCOPE_NO_ID;
    if (set->count >= set->slot_count / 2 && !grow_slots(set))
        return GGSCOPE_NO_ID;

    uint32_t hash = (uint32_t)ggscope_hash(key, size, 0);
    uint32_t *slot = find_slot(set, key, size, hash);
    if (*slot)
        return *slot - 1;

    if (!GGSCOPE_RESERVE(set->entries, set->entry_capacity, (size_t)set->count + 1))
        return GGSCOPE_NO_ID;
    const char *copy = ggscope_intern_copy(set, key, size);
    if (!copy)
        return GGSCOPE_NO_ID;
    set->entries[set->count] = (struct ggscope_intern_entry){ copy, (uint32_t)size, hash };
    *slot = ++set->count;
    if (added)
        *added = true;
    return *slot - 1;
}

uint32_t ggscope_intern_add_string(struct ggscope_intern *set, const char *key, bool *added)
{
    return ggscope_intern_add(set, key, strlen(key), added);
}

uint32_t ggscope_intern_find(const struct ggscope_intern *set, const void *key, size_t size)
{
    if (set->count == 0)
        return GGSCOPE_NO_ID;
    uint32_t slot = *find_slot(set, key, size, (uint32_t)ggscope_hash(key, size, 0));
    return slot ? slot - 1 : GGSCOPE_NO_ID;
}

const char *ggscope_intern_key(const struct ggscope_intern *set, uint32_t id)
{
    return set->entries[id].key;
}

const char *ggscope_intern_keep(struct ggscope_intern *set, const void *key, size_t size)
{
    uint32_t id = ggscope_intern_add(set, key, size, NULL);
    return id == GGSCOPE_NO_ID ? NULL : ggscope_intern_key(set, id);
}

size_t ggscope_intern_key_size(const struct ggscope_intern *set, uint32_t id)
{
    return set->entries[id].size;
}

void ggscope_intern_free(struct ggscope_intern *set)
{
    if (!set)
        return;
    while (set->blocks) {
        struct ggscope_intern_block *next = set->blocks->next;
        free(set->blocks);
        set->blocks = next;
    }
    free(set->slots);
    free(set->entries);
    *set = (struct ggscope_intern){ 0 };
}
