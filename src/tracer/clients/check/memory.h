/* Reading and writing the program's tensors, wherever they lie. Every access goes through a tensor of the program's
 * that owns memory, since some backends keep more in a tensor than its address. */
#ifndef GGSCOPE_TRACER_CLIENTS_CHECK_MEMORY_H
#define GGSCOPE_TRACER_CLIENTS_CHECK_MEMORY_H

#include "base/intern.h"
#include "ggml/abi.h"

/* Part of a tensor that owns memory. */
struct ggscope_check_range {
    struct ggml_tensor *owner;
    const void *space; /* within which addresses can be compared: its buffer, or NULL for the host's memory */
    uintptr_t start, end;
    size_t place; /* in an image */
};

static inline struct ggml_tensor *ggscope_check_owner(const struct ggml_tensor *tensor)
{
    return tensor->view_src ? tensor->view_src : (struct ggml_tensor *)tensor;
}

static inline bool ggscope_check_overlap(const struct ggscope_check_range *a, const struct ggscope_check_range *b)
{
    return a->start < b->end && b->start < a->end && a->space == b->space;
}

/* From the tensor's first byte to its last. */
struct ggscope_check_range ggscope_check_range_of(const struct ggml_tensor *tensor);

/* Whether its buffer takes bytes and cannot give them back, as with repacked weights. */
bool ggscope_check_is_write_only(const struct ggml_tensor *owner);
/* Remembers where the bytes of such a tensor can be found again. */
void ggscope_check_remember(const struct ggml_tensor *owner, const void *bytes, size_t offset, size_t size);
bool ggscope_check_can_read(const struct ggml_tensor *owner);
/* Any thread may call it. `owner` is a tensor, as for ggscope_storage.read. */
bool ggscope_check_read(void *owner, size_t offset, size_t size, void *to);

/* Small parts of a device's memory that do not change, for one thread. Start from { 0 }. */
struct ggscope_check_cache {
    struct ggscope_intern ranges;
    char **bytes; /* by range */
    size_t capacity, size;
};

/* `cache` may be NULL. */
bool ggscope_check_read_range(struct ggscope_check_cache *cache, const struct ggscope_check_range *range, void *to);
void ggscope_check_cache_clear(struct ggscope_check_cache *cache);

/* A list of ranges. Start from { 0 }. */
struct ggscope_check_ranges {
    struct ggscope_check_range *items;
    size_t count, capacity;
    size_t size; /* of their image, once they are merged */
    bool failed; /* memory ran out */
};

/* Adds what a node writes. `indices` are those of a SET_ROWS if they can be read already, or NULL. */
void ggscope_check_ranges_add_writes(struct ggscope_check_ranges *ranges, const struct ggml_tensor *node,
                                     const struct ggml_tensor *indices, struct ggscope_check_cache *cache);
void ggscope_check_ranges_add(struct ggscope_check_ranges *ranges, struct ggscope_check_range range);
/* Sorts them, drops what is there twice, and gives each its place in an image. Neighbours stay neighbours there. */
void ggscope_check_ranges_merge(struct ggscope_check_ranges *ranges);
/* The first of the merged ranges that overlaps `range`, or NULL. */
const struct ggscope_check_range *ggscope_check_ranges_find(const struct ggscope_check_ranges *ranges,
                                                            const struct ggscope_check_range *range);
void ggscope_check_save(const struct ggscope_check_ranges *ranges, char *image);
void ggscope_check_restore(const struct ggscope_check_ranges *ranges, char *image);

#endif
