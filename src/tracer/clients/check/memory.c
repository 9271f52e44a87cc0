#include "tracer/clients/check/memory.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "tracer/clients/check/checker.h"

enum {
    /* A transfer to a GPU costs as much to start as moving this many bytes does, so smaller gaps are moved along. */
    LARGEST_GAP = 128 << 10,
    LARGEST_STRETCH = 8 << 20
};

static const struct ggscope_ggml *const ggml = &ggscope_checker.ggml;

struct ggscope_check_range ggscope_check_range_of(const struct ggml_tensor *tensor)
{
    struct ggml_tensor *owner = ggscope_check_owner(tensor);
    bool is_on_host = !owner->buffer || ggml->backend_buffer_is_host(owner->buffer);
    uintptr_t start = (uintptr_t)owner->data + (tensor->view_src ? tensor->view_offs : 0);

    return (struct ggscope_check_range){ owner, is_on_host ? NULL : owner->buffer, start, start + ggml->nbytes(tensor),
                                         0 };
}

void ggscope_check_ranges_add(struct ggscope_check_ranges *ranges, struct ggscope_check_range range)
{
    if (GGSCOPE_RESERVE(ranges->items, ranges->capacity, ranges->count + 1))
        ranges->items[ranges->count++] = range;
    else
        ranges->failed = true;
}

/* Adds part of `whole`. `first` is the first range that it may lengthen instead. */
static void add_part(struct ggscope_check_ranges *ranges, size_t first, struct ggscope_check_range whole, size_t offset,
                     size_t size)
{
    whole.start += offset;
    whole.end = whole.start + size;
    if (ranges->count > first && ranges->items[ranges->count - 1].end == whole.start)
        ranges->items[ranges->count - 1].end = whole.end;
    else
        ggscope_check_ranges_add(ranges, whole);
}

/* A bit for each row that an index names, which the caller frees; NULL if an index names none. */
static uint64_t *mark_rows(const struct ggml_tensor *indices, uint64_t row_count, struct ggscope_check_cache *cache)
{
    struct ggscope_check_range range = ggscope_check_range_of(indices);
    size_t size = range.end - range.start, width = ggml->type_size(indices->type);
    char *bytes = indices->nb[0] == width ? malloc(size) : NULL;
    uint64_t *marks = calloc(row_count / 64 + 1, sizeof *marks);
    bool is_valid = bytes && marks && ggscope_check_read_range(cache, &range, bytes);

    for (size_t at = 0; is_valid && at < size; at += width) {
        uint64_t row = indices->type == GGSCOPE_TYPE_I64 ? *(uint64_t *)(bytes + at) : *(uint32_t *)(bytes + at);
        if ((is_valid = row < row_count))
            marks[row / 64] |= (uint64_t)1 << row % 64;
    }
    free(bytes);
    if (!is_valid)
        free(marks);
    return is_valid ? marks : NULL;
}

void ggscope_check_ranges_add_writes(struct ggscope_check_ranges *ranges, const struct ggml_tensor *node,
                                     const struct ggml_tensor *indices, struct ggscope_check_cache *cache)
{
    struct ggscope_check_range whole = ggscope_check_range_of(node);
    size_t first = ranges->count, row_size = ggml->row_size(node->type, node->ne[0]);
    uint64_t row_count = (uint64_t)node->ne[1];
    uint64_t *marks = indices ? mark_rows(indices, row_count, cache) : NULL;
    bool has_gaps = row_size * row_count * (size_t)(node->ne[2] * node->ne[3]) < whole.end - whole.start;

    if (node->nb[0] != ggml->type_size(node->type) || (!marks && !has_gaps)) {
        ggscope_check_ranges_add(ranges, whole);
        free(marks);
        return;
    }
    for (size_t plane = 0; plane < (size_t)(node->ne[2] * node->ne[3]); plane++) {
        size_t offset = plane % (size_t)node->ne[2] * node->nb[2] + plane / (size_t)node->ne[2] * node->nb[3];
        for (uint64_t row = 0; row < row_count; row++) {
            if (marks && marks[row / 64] >> row % 64 == 0)
                row |= 63;
            else if (!marks || marks[row / 64] >> row % 64 & 1)
                add_part(ranges, first, whole, offset + row * node->nb[1], row_size);
        }
    }
    free(marks);
}

static int compare_ranges(const void *first, const void *second)
{
    const struct ggscope_check_range *a = first, *b = second;

    if (a->space != b->space)
        return (uintptr_t)a->space < (uintptr_t)b->space ? -1 : 1;
    if (a->start != b->start)
        return a->start < b->start ? -1 : 1;
    return (a->end < b->end) - (a->end > b->end);
}

void ggscope_check_ranges_merge(struct ggscope_check_ranges *ranges)
{
    size_t count = 0;

    if (ranges->count)
        qsort(ranges->items, ranges->count, sizeof *ranges->items, compare_ranges);
    ranges->size = 0;
    for (size_t i = 0; i < ranges->count; i++) {
        struct ggscope_check_range range = ranges->items[i];
        const struct ggscope_check_range *last = count ? &ranges->items[count - 1] : NULL;
        if (last && last->space == range.space && last->end > range.start)
            range.start = last->end;
        if (range.start >= range.end)
            continue;
        range.place = ranges->size;
        ranges->size += range.end - range.start;
        ranges->items[count++] = range;
    }
    ranges->count = count;
}

const struct ggscope_check_range *ggscope_check_ranges_find(const struct ggscope_check_ranges *ranges,
                                                            const struct ggscope_check_range *range)
{
    size_t low = 0;

    for (size_t high = ranges->count; low < high;) {
        const struct ggscope_check_range *middle = &ranges->items[(low + high) / 2];
        if (middle->space != range->space ? (uintptr_t)middle->space < (uintptr_t)range->space
                                          : middle->end <= range->start)
            low = (low + high) / 2 + 1;
        else
            high = (low + high) / 2;
    }
    return low < ranges->count && ggscope_check_overlap(&ranges->items[low], range) ? &ranges->items[low] : NULL;
}

/* `memory` stands for the addresses from `base` on. */
static void copy_ranges(const struct ggscope_check_range *ranges, size_t count, char *memory, uintptr_t base,
                        char *image, bool is_saving)
{
    for (const struct ggscope_check_range *range = ranges; range < ranges + count; range++) {
        char *theirs = memory + (range->start - base), *ours = image + range->place;
        memcpy(is_saving ? ours : theirs, is_saving ? theirs : ours, range->end - range->start);
    }
}

/* Moves the first range and perhaps some that follow it, and returns how many. */
static size_t move_stretch(const struct ggscope_check_range *first, size_t most, char *image, bool is_saving)
{
    size_t count = 1, offset = first->start - (uintptr_t)first->owner->data;

    if (!first->space) {
        copy_ranges(first, 1, (char *)first->start, first->start, image, is_saving);
        return 1;
    }
    while (count < most && first[count].owner == first->owner &&
           first[count].start - first[count - 1].end <= LARGEST_GAP &&
           first[count].end - first->start <= LARGEST_STRETCH)
        count++;

    char *stretch = count > 1 ? malloc(first[count - 1].end - first->start) : NULL;
    size_t size = first[stretch ? count - 1 : 0].end - first->start;
    char *bytes = stretch ? stretch : image + first->place;
    if (is_saving || stretch)
        ggml->backend_tensor_get(first->owner, bytes, offset, size);
    if (stretch)
        copy_ranges(first, count, stretch, first->start, image, is_saving);
    if (!is_saving)
        ggml->backend_tensor_set(first->owner, bytes, offset, size);
    free(stretch);
    return stretch ? count : 1;
}

void ggscope_check_save(const struct ggscope_check_ranges *ranges, char *image)
{
    for (size_t i = 0; i < ranges->count;)
        i += move_stretch(&ranges->items[i], ranges->count - i, image, true);
}

void ggscope_check_restore(const struct ggscope_check_ranges *ranges, char *image)
{
    for (size_t i = 0; i < ranges->count;)
        i += move_stretch(&ranges->items[i], ranges->count - i, image, false);
}
