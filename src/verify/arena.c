#include "verify/arena.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"

enum {
    GUARD_BYTES = 4096,
    PATTERN_BYTES = 8192,
    START_PLACES = 61,
    LEAST_CAPACITY = 1 << 20
};

/* The bytes are small finite numbers in every float type, so a kernel that reads past an end and multiplies by zero is
 * not accused. They differ from guard to guard, so a copy that runs over on both sides shows. */
static void draw_pattern(char *to, size_t size, size_t region_index)
{
    static char pattern[PATTERN_BYTES];
    if (!pattern[0]) {
        uint64_t state = 0;
        for (size_t i = 0; i < PATTERN_BYTES; i++)
            pattern[i] = (char)(0x20 + ggscope_random(&state) % 0x1c);
    }
    for (size_t start = region_index * 7 % PATTERN_BYTES; size > 0; start = 0) {
        size_t part = size < PATTERN_BYTES - start ? size : PATTERN_BYTES - start;
        memcpy(to, pattern + start, part);
        to += part;
        size -= part;
    }
}

static void add_guard(struct ggscope_arena *arena, size_t alignment)
{
    size_t end = (arena->size + GUARD_BYTES + alignment - 1) / alignment * alignment;
    arena->regions[arena->region_count++] = (struct ggscope_region){ .offset = arena->size, .size = end - arena->size };
    arena->size = end;
}

bool ggscope_arena_plan(struct ggscope_arena *arena, struct ggml_context *context)
{
    const struct ggscope_ggml *ggml = arena->ggml;
    size_t alignment = ggml->backend_buft_get_alignment(arena->buffer_type);
    arena->region_count = arena->tensor_bytes = 0;
    /* Each case starts somewhere else. CUDA replays its last graph if addresses and shapes match, and some releases
     * do so whatever the types and parameters are. */
    arena->size = arena->plan_count++ % START_PLACES * alignment;
    add_guard(arena, alignment);
    for (struct ggml_tensor *tensor = ggml->get_first_tensor(context); tensor;
         tensor = ggml->get_next_tensor(context, tensor)) {
        if (tensor->view_src)
            continue;
        /* Some backends pad a tensor and own that padding, so the guard starts after it. */
        size_t padded_size = ggml->backend_buft_get_alloc_size(arena->buffer_type, tensor);
        if (arena->region_count + 2 > GGSCOPE_MAX_REGIONS || padded_size > SIZE_MAX / 2 / GGSCOPE_MAX_REGIONS)
            return false;
        arena->regions[arena->region_count++] =
            (struct ggscope_region){ .tensor = tensor, .offset = arena->size, .size = ggml->nbytes(tensor) };
        arena->size += padded_size;
        arena->tensor_bytes += ggml->nbytes(tensor);
        add_guard(arena, alignment);
    }
    int byte_type = ggscope_ggml_find_type(ggml, "i8");
    for (size_t i = 0; i < arena->region_count; i += 2)
        arena->regions[i].tensor = ggml->new_tensor_1d(context, byte_type, (int64_t)arena->regions[i].size);
    return true;
}

void ggscope_arena_free(struct ggscope_arena *arena)
{
    if (arena->buffer)
        arena->ggml->backend_buffer_free(arena->buffer);
    free(arena->before);
    free(arena->download);
    arena->buffer = NULL;
    arena->after = arena->before = arena->download = NULL;
    arena->capacity = 0;
}

static enum ggscope_status grow(struct ggscope_arena *arena, struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = arena->ggml;
    size_t most = ggml->backend_buft_get_max_size(arena->buffer_type);
    if (arena->size > most)
        return ggscope_fail(err, GGSCOPE_ERR_MEMORY, "the device's buffers hold at most %zu bytes, not %zu", most,
                            arena->size);
    ggscope_arena_free(arena);
    size_t capacity = arena->size < LEAST_CAPACITY && LEAST_CAPACITY <= most ? LEAST_CAPACITY : arena->size;
    arena->buffer = ggml->backend_buft_alloc_buffer(arena->buffer_type, capacity);
    if (!arena->buffer && capacity > arena->size)
        arena->buffer = ggml->backend_buft_alloc_buffer(arena->buffer_type, capacity = arena->size);
    if (!arena->buffer)
        return ggscope_fail(err, GGSCOPE_ERR_MEMORY, "the device could not allocate %zu bytes", capacity);

    arena->before = malloc(capacity);
    if (ggml->backend_buffer_is_host(arena->buffer))
        arena->after = ggml->backend_buffer_get_base(arena->buffer);
    else
        arena->after = arena->download = malloc(capacity);
    if (!arena->before || !arena->after) {
        ggscope_arena_free(arena);
        return ggscope_fail(err, GGSCOPE_ERR_MEMORY, "the host could not allocate %zu bytes", capacity);
    }
    arena->capacity = capacity;
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_arena_allocate(struct ggscope_arena *arena, struct ggml_context *context,
                                           struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = arena->ggml;
    enum ggscope_status status = arena->size > arena->capacity ? grow(arena, err) : GGSCOPE_OK;
    if (status != GGSCOPE_OK)
        return status;
    ggml->backend_buffer_reset(arena->buffer);

    char *base = ggml->backend_buffer_get_base(arena->buffer);
    bool placed = true;
    for (size_t i = 0; i < arena->region_count; i++)
        placed &= ggml->backend_tensor_alloc(arena->buffer, arena->regions[i].tensor,
                                             base + arena->regions[i].offset) == GGSCOPE_GGML_SUCCESS;
    for (struct ggml_tensor *tensor = ggml->get_first_tensor(context); tensor && placed;
         tensor = ggml->get_next_tensor(context, tensor))
        if (tensor->view_src)
            placed = ggml->backend_view_init(tensor) == GGSCOPE_GGML_SUCCESS;
    return placed ? GGSCOPE_OK : ggscope_fail(err, GGSCOPE_ERR_MEMORY, "the device could not place a tensor");
}

/* Tensor by tensor, because some backends repack a tensor as it arrives. */
void ggscope_arena_upload(struct ggscope_arena *arena)
{
    for (size_t i = 0; i < arena->region_count; i++) {
        const struct ggscope_region *region = &arena->regions[i];
        if (!region->is_filled)
            draw_pattern(arena->before + region->offset, region->size, i);
        if (region->size > 0)
            arena->ggml->backend_tensor_set(region->tensor, arena->before + region->offset, 0, region->size);
    }
}

/* CUDA in ggml 0.9 computes a chain of ADDs into the first one's memory, and points the last one's `data` there. */
static void follow_moved_tensors(struct ggscope_arena *arena)
{
    char *base = arena->ggml->backend_buffer_get_base(arena->buffer);
    for (size_t i = 1; i < arena->region_count; i += 2) {
        const struct ggscope_region *region = &arena->regions[i];
        if (region->tensor->data == base + region->offset)
            continue;
        for (size_t other = 1; other < i; other += 2)
            arena->regions[other].is_taken_over |= arena->regions[other].tensor->data == region->tensor->data;
        if (!arena->download)
            memmove(base + region->offset, region->tensor->data, region->size);
    }
}

void ggscope_arena_download(struct ggscope_arena *arena)
{
    follow_moved_tensors(arena);
    for (size_t i = 0; arena->download && i < arena->region_count; i++) {
        const struct ggscope_region *region = &arena->regions[i];
        if (region->size > 0)
            arena->ggml->backend_tensor_get(region->tensor, arena->download + region->offset, 0, region->size);
    }
}

struct ggscope_region *ggscope_arena_region(struct ggscope_arena *arena, const struct ggml_tensor *tensor)
{
    const struct ggml_tensor *owner = tensor->view_src ? tensor->view_src : tensor;
    size_t i = 1;
    while (i + 2 < arena->region_count && arena->regions[i].tensor != owner)
        i += 2;
    return &arena->regions[i];
}

size_t ggscope_arena_offset(struct ggscope_arena *arena, const struct ggml_tensor *tensor)
{
    return ggscope_arena_region(arena, tensor)->offset + (tensor->view_src ? tensor->view_offs : 0);
}

struct ggscope_difference ggscope_arena_difference(const struct ggscope_arena *arena,
                                                   const struct ggscope_region *region)
{
    struct ggscope_difference difference = { 0 };
    const char *before = arena->before + region->offset;
    const char *after = arena->after + region->offset;
    if (memcmp(before, after, region->size) == 0)
        return difference;
    for (size_t i = 0; i < region->size; i++) {
        if (before[i] == after[i])
            continue;
        if (difference.count++ == 0)
            difference.first = i;
        difference.last = i;
    }
    return difference;
}

void ggscope_copy_elements(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor, const char *from,
                           char *to, const size_t to_strides[4])
{
    size_t block_bytes = ggml->type_size(tensor->type);
    size_t block_count = (size_t)(tensor->ne[0] / ggml->blck_size(tensor->type));
    bool rows_are_packed = tensor->nb[0] == block_bytes && to_strides[0] == block_bytes;
    for (size_t i3 = 0; i3 < (size_t)tensor->ne[3]; i3++)
        for (size_t i2 = 0; i2 < (size_t)tensor->ne[2]; i2++)
            for (size_t i1 = 0; i1 < (size_t)tensor->ne[1]; i1++) {
                const char *from_row = from + i1 * tensor->nb[1] + i2 * tensor->nb[2] + i3 * tensor->nb[3];
                char *to_row = to + i1 * to_strides[1] + i2 * to_strides[2] + i3 * to_strides[3];
                if (rows_are_packed)
                    memcpy(to_row, from_row, block_count * block_bytes);
                else
                    for (size_t i0 = 0; i0 < block_count; i0++)
                        memcpy(to_row + i0 * to_strides[0], from_row + i0 * tensor->nb[0], block_bytes);
            }
}
