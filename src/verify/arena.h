/* A case's memory. Its tensors lie in one device buffer with a guard band on each side of each, and the host keeps an
 * image of that buffer from before and from after computing. All three are reused from case to case. */
#ifndef GGSCOPE_VERIFY_ARENA_H
#define GGSCOPE_VERIFY_ARENA_H

#include "catalog/catalog.h"

/* A tensor that owns memory, or a guard band. */
struct ggscope_region {
    struct ggml_tensor *tensor;
    size_t offset;
    size_t size;
    bool is_filled;
    bool is_taken_over; /* the backend moved another tensor here */
    bool may_differ;    /* the images need not agree here at the end */
};

#define GGSCOPE_MAX_REGIONS (2 * GGSCOPE_CASE_MAX_TENSORS + 1)

/* Start from { .ggml, .buffer_type }. */
struct ggscope_arena {
    const struct ggscope_ggml *ggml;
    struct ggml_backend_buffer_type *buffer_type;
    struct ggscope_region regions[GGSCOPE_MAX_REGIONS]; /* guards at the even places */
    size_t region_count;
    size_t size;
    uint64_t tensor_bytes;
    char *before;
    const char *after; /* the buffer itself, if it is host memory */

    struct ggml_backend_buffer *buffer;
    char *download;
    size_t capacity;
    size_t plan_count;
};

/* Lays out the context's tensors, and adds the guards to it. False if there are too many. */
bool ggscope_arena_plan(struct ggscope_arena *arena, struct ggml_context *context);
/* Places the tensors in the buffer, which grows if it must. */
enum ggscope_status ggscope_arena_allocate(struct ggscope_arena *arena, struct ggml_context *context,
                                           struct ggscope_error *err);
/* First draws a pattern over the guards and whatever else was not filled. */
void ggscope_arena_upload(struct ggscope_arena *arena);
void ggscope_arena_download(struct ggscope_arena *arena);
void ggscope_arena_free(struct ggscope_arena *arena);

/* The region that holds a tensor of the planned context, view or not. */
struct ggscope_region *ggscope_arena_region(struct ggscope_arena *arena, const struct ggml_tensor *tensor);
/* Of the tensor's first element, in either image. */
size_t ggscope_arena_offset(struct ggscope_arena *arena, const struct ggml_tensor *tensor);

/* The bytes of a region in which the images differ. */
struct ggscope_difference {
    size_t count;
    size_t first;
    size_t last;
};

struct ggscope_difference ggscope_arena_difference(const struct ggscope_arena *arena,
                                                   const struct ggscope_region *region);

/* Copies a tensor's elements from its own layout to one with the strides `to_strides`. */
void ggscope_copy_elements(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor, const char *from,
                           char *to, const size_t to_strides[4]);

#endif
