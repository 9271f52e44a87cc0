/* A set of byte strings that numbers its members 0, 1, 2... in order of arrival. With an array indexed by that
 * number it is a hash map. */
#ifndef GGSCOPE_BASE_INTERN_H
#define GGSCOPE_BASE_INTERN_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GGSCOPE_NO_ID UINT32_MAX

/* Start from { 0 }. Only `count` is for callers. */
struct ggscope_intern {
    uint32_t count;
    uint32_t *slots;
    size_t slot_count;
    struct ggscope_intern_entry *entries;
    size_t entry_capacity;
    struct ggscope_intern_block *blocks;
};

/* The key's number, after adding it if new; GGSCOPE_NO_ID if memory ran out. `added` may be NULL. */
uint32_t ggscope_intern_add(struct ggscope_intern *set, const void *key, size_t size, bool *added);
uint32_t ggscope_intern_add_string(struct ggscope_intern *set, const char *key, bool *added);
/* A copy that lasts as long as the set, and does not become a member; NULL if memory ran out. */
const char *ggscope_intern_copy(struct ggscope_intern *set, const void *key, size_t size);
/* The stored copy of the key, after adding it if new; NULL if memory ran out. */
const char *ggscope_intern_keep(struct ggscope_intern *set, const void *key, size_t size);
/* GGSCOPE_NO_ID if absent. */
uint32_t ggscope_intern_find(const struct ggscope_intern *set, const void *key, size_t size);
/* The stored copy: NUL-terminated, not aligned, and at the same address until the set is freed. */
const char *ggscope_intern_key(const struct ggscope_intern *set, uint32_t id);
size_t ggscope_intern_key_size(const struct ggscope_intern *set, uint32_t id);
void ggscope_intern_free(struct ggscope_intern *set);

#endif
