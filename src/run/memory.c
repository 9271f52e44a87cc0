#include "run/memory.h"

#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "base/text.h"
#include "node/graph.h"
#include "os/system.h"
#include "run/repack.h"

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

static void add_guard(struct ggscope_run_memory *memory, size_t alignment)
{
    size_t end = (memory->size + (memory->has_guards ? GUARD_BYTES : 0) + alignment - 1) / alignment * alignment;
    memory->regions[memory->region_count++] =
        (struct ggscope_run_region){ .offset = memory->size, .size = end - memory->size };
    memory->size = end;
}

static void release_repacked(struct ggscope_run_memory *memory)
{
    for (struct ggscope_run_region *region = memory->regions; region < memory->regions + memory->region_count;
         region++) {
        if (region->repacked)
            memory->ggml->backend_buffer_free(region->repacked);
        region->repacked = NULL;
    }
}

bool ggscope_run_plan(struct ggscope_run_memory *memory, struct ggml_context *context)
{
    const struct ggscope_ggml *ggml = memory->ggml;
    size_t alignment = ggml->backend_buft_get_alignment(memory->buffer_type);
    alignment = alignment < memory->least_alignment ? memory->least_alignment : alignment;
    release_repacked(memory);
    memory->context = context;
    memory->region_count = memory->tensor_bytes = 0;
    /* Each graph starts somewhere else. CUDA replays its last graph if addresses and shapes match, and some releases
     * do so whatever the types and parameters are. */
    memory->size = memory->has_guards ? memory->plan_count++ % START_PLACES * alignment : 0;
    add_guard(memory, alignment);
    for (struct ggml_tensor *tensor = ggml->get_first_tensor(context); tensor;
         tensor = ggml->get_next_tensor(context, tensor)) {
        if (ggscope_tensor_owner(tensor) != tensor)
            continue;
        /* Some backends pad a tensor and own that padding, so the guard starts after it. */
        size_t padded_size = ggml->backend_buft_get_alloc_size(memory->buffer_type, tensor);
        if (memory->region_count + 2 > GGSCOPE_RUN_MAX_REGIONS || padded_size > SIZE_MAX / 2 / GGSCOPE_RUN_MAX_REGIONS)
            return false;
        memory->regions[memory->region_count++] =
            (struct ggscope_run_region){ .tensor = tensor, .offset = memory->size, .size = ggml->nbytes(tensor) };
        memory->size += padded_size;
        memory->tensor_bytes += ggml->nbytes(tensor);
        add_guard(memory, alignment);
    }
    int byte_type = ggscope_ggml_find_type(ggml, "i8");
    for (size_t i = 0; memory->has_guards && i < memory->region_count; i += 2)
        memory->regions[i].tensor = ggml->new_tensor_1d(context, byte_type, (int64_t)memory->regions[i].size);
    return true;
}

void ggscope_run_release(struct ggscope_run_memory *memory)
{
    release_repacked(memory);
    if (memory->buffer)
        memory->ggml->backend_buffer_free(memory->buffer);
    free(memory->before);
    free(memory->download);
    memory->buffer = NULL;
    memory->after = memory->before = memory->download = NULL;
    memory->capacity = 0;
}

static enum ggscope_status grow(struct ggscope_run_memory *memory, struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = memory->ggml;
    size_t most = ggml->backend_buft_get_max_size(memory->buffer_type);
    if (memory->size > most)
        return ggscope_fail(err, GGSCOPE_ERR_MEMORY, "the device's buffers hold at most %zu bytes, not %zu", most,
                            memory->size);
    ggscope_run_release(memory);
    size_t least = memory->least_capacity > LEAST_CAPACITY ? memory->least_capacity : LEAST_CAPACITY;
    size_t capacity = memory->size < least && least <= most ? least : memory->size;
    memory->buffer = ggml->backend_buft_alloc_buffer(memory->buffer_type, capacity);
    if (!memory->buffer && capacity > memory->size)
        memory->buffer = ggml->backend_buft_alloc_buffer(memory->buffer_type, capacity = memory->size);
    if (!memory->buffer)
        return ggscope_fail(err, GGSCOPE_ERR_MEMORY, "the device could not allocate %zu bytes", capacity);

    memory->before = ggscope_os_allocate_large(capacity);
    if (ggml->backend_buffer_is_host(memory->buffer))
        memory->after = ggml->backend_buffer_get_base(memory->buffer);
    else
        memory->after = memory->download = ggscope_os_allocate_large(capacity);
    if (!memory->before || !memory->after) {
        ggscope_run_release(memory);
        return ggscope_fail(err, GGSCOPE_ERR_MEMORY, "the host could not allocate %zu bytes", capacity);
    }
    memory->capacity = capacity;
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_run_fail_room(struct ggscope_error *err, const char *place, uint64_t bytes)
{
    struct ggscope_text size = { 0 };
    ggscope_text_add_size(&size, bytes);
    ggscope_error_set(err, GGSCOPE_ERR_MEMORY, "the %s has no room for %s", place, ggscope_text_string(&size));
    ggscope_text_free(&size);
    return GGSCOPE_ERR_MEMORY;
}

/* Returns whether any tensor wants a buffer that is marked as holding weights. */
static bool place_weights(struct ggscope_run_memory *memory, struct ggml_backend *backend)
{
    bool has_weights = false;
    for (size_t i = 1; i < memory->region_count; i += 2) {
        struct ggscope_run_region *region = &memory->regions[i];
        enum ggscope_residence residence = ggscope_tensor_residence(region->tensor);
        has_weights |= residence == GGSCOPE_RESIDENCE_WEIGHTS;
        if (residence == GGSCOPE_RESIDENCE_REPACKED)
            region->repacked = ggscope_run_place_repacked(memory->ggml, memory->ggml->backend_get_device(backend),
                                                          memory->context, region->tensor);
        region->may_differ |= region->repacked != NULL;
    }
    return has_weights;
}

enum ggscope_status ggscope_run_allocate(struct ggscope_run_memory *memory, struct ggml_backend *backend,
                                         struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = memory->ggml;
    struct ggml_context *context = memory->context;
    if (!memory->has_guards) {
        ggscope_run_release(memory);
        place_weights(memory, backend);
        memory->before = malloc(memory->size);
        memory->buffer = memory->before ? ggml->backend_alloc_ctx_tensors(context, backend) : NULL;
        return memory->buffer ? GGSCOPE_OK
                              : ggscope_run_fail_room(err, memory->before ? "device" : "host", memory->tensor_bytes);
    }
    enum ggscope_status status = memory->size > memory->capacity ? grow(memory, err) : GGSCOPE_OK;
    if (status != GGSCOPE_OK)
        return status;
    ggml->backend_buffer_reset(memory->buffer);
    bool has_weights = place_weights(memory, backend);
    if (ggml->backend_buffer_set_usage)
        ggml->backend_buffer_set_usage(memory->buffer, has_weights ? GGSCOPE_BUFFER_USAGE_WEIGHTS : 0);

    char *base = ggml->backend_buffer_get_base(memory->buffer);
    bool placed = true;
    for (size_t i = 0; i < memory->region_count; i++)
        placed &= memory->regions[i].repacked ||
                  ggml->backend_tensor_alloc(memory->buffer, memory->regions[i].tensor,
                                             base + memory->regions[i].offset) == GGSCOPE_GGML_SUCCESS;
    for (struct ggml_tensor *tensor = ggml->get_first_tensor(context); tensor && placed;
         tensor = ggml->get_next_tensor(context, tensor))
        if (tensor->view_src)
            placed = ggml->backend_view_init(tensor) == GGSCOPE_GGML_SUCCESS;
        else if (ggscope_tensor_owner(tensor) != tensor)
            placed = ggml->backend_tensor_alloc(memory->buffer, tensor, base + ggscope_run_offset_of(memory, tensor)) ==
                     GGSCOPE_GGML_SUCCESS;
    return placed ? GGSCOPE_OK : ggscope_fail(err, GGSCOPE_ERR_MEMORY, "the device could not place a tensor");
}

/* Tensor by tensor, because some backends repack a tensor as it arrives. */
void ggscope_run_upload(struct ggscope_run_memory *memory)
{
    for (size_t i = 0; i < memory->region_count; i++) {
        const struct ggscope_run_region *region = &memory->regions[i];
        if (!region->is_filled)
            draw_pattern(memory->before + region->offset, region->size, i);
        if (region->tensor && region->size > 0)
            memory->ggml->backend_tensor_set(region->tensor, memory->before + region->offset, 0, region->size);
    }
}

void ggscope_run_download(struct ggscope_run_memory *memory)
{
    char *base = memory->ggml->backend_buffer_get_base(memory->buffer);
    for (size_t i = 0; memory->download && i < memory->region_count; i++) {
        const struct ggscope_run_region *region = &memory->regions[i];
        if (region->size == 0 || region->repacked)
            continue;
        /* The image has each region where it was planned, even if the backend has moved its tensor. */
        void *data = region->tensor->data;
        if (memory->has_guards)
            region->tensor->data = base + region->offset;
        memory->ggml->backend_tensor_get(region->tensor, memory->download + region->offset, 0, region->size);
        region->tensor->data = data;
    }
}

struct ggscope_run_region *ggscope_run_region_of(struct ggscope_run_memory *memory, const struct ggml_tensor *tensor)
{
    const struct ggml_tensor *owner = ggscope_tensor_owner(tensor);
    for (size_t i = 1; i < memory->region_count; i += 2)
        if (memory->regions[i].tensor == owner)
            return &memory->regions[i];
    return NULL;
}

size_t ggscope_run_offset_of(struct ggscope_run_memory *memory, const struct ggml_tensor *tensor)
{
    const struct ggscope_run_region *region = ggscope_run_region_of(memory, tensor);
    /* CUDA in ggml 0.9 computes a chain of ADDs into the first one's memory, and points the last one's `data` there. */
    if (memory->has_guards && tensor->data && !region->repacked)
        return (size_t)((uintptr_t)tensor->data - (uintptr_t)memory->ggml->backend_buffer_get_base(memory->buffer));
    return region->offset + (tensor->view_src ? tensor->view_offs : 0);
}

struct ggscope_run_difference ggscope_run_compare(const struct ggscope_run_memory *memory,
                                                  const struct ggscope_run_region *region)
{
    struct ggscope_run_difference difference = { 0 };
    const char *before = memory->before + region->offset;
    const char *after = memory->after + region->offset;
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

void ggscope_run_copy_elements(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor, const char *from,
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
