/* A context's tensors on a device, with the host's image of them from before computing. With guard bands, they lie in
 * one buffer with a band on each side of each, there is an image from afterwards too, and all three are reused from
 * graph to graph. Without, ggml places them. */
#ifndef GGSCOPE_RUN_MEMORY_H
#define GGSCOPE_RUN_MEMORY_H

#include "catalog/catalog.h"
#include "run/graph.h"

/* A tensor that owns memory, or a guard band. */
struct ggscope_run_region {
    struct ggml_tensor *tensor;
    size_t offset; /* in either image */
    size_t size;
    struct ggml_backend_buffer *repacked; /* the tensor's own buffer, if it has one; then only `before` holds it */
    bool is_filled;                       /* `before` holds its values, seeded or given by the caller */
    bool may_differ;                      /* the images need not agree here at the end */
};

#define GGSCOPE_RUN_MAX_REGIONS (2 * GGSCOPE_CASE_MAX_TENSORS + 1)

/* Start from the first five fields. */
struct ggscope_run_memory {
    const struct ggscope_ggml *ggml;
    struct ggml_backend_buffer_type *buffer_type;
    bool has_guards;
    size_t least_alignment; /* a power of two, or 0 for the buffer type's own */
    size_t least_capacity;  /* of the buffer, if the device has room for that */

    struct ggml_context *context;
    struct ggscope_run_region regions[GGSCOPE_RUN_MAX_REGIONS]; /* tensors at the odd places, and guards between */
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

/* Lays out the context's tensors, and adds any guards to it. False if they are too many or too large. */
bool ggscope_run_plan(struct ggscope_run_memory *memory, struct ggml_context *context);
/* Places the planned tensors on the backend's device. */
enum ggscope_status ggscope_run_allocate(struct ggscope_run_memory *memory, struct ggml_backend *backend,
                                         struct ggscope_error *err);
/* First draws a pattern over the guards and whatever else was not filled. */
void ggscope_run_upload(struct ggscope_run_memory *memory);
void ggscope_run_download(struct ggscope_run_memory *memory);
void ggscope_run_release(struct ggscope_run_memory *memory);

/* The region that holds a tensor, view or not. NULL if it is not of the planned context. */
struct ggscope_run_region *ggscope_run_region_of(struct ggscope_run_memory *memory, const struct ggml_tensor *tensor);
/* Of the tensor's first element, in either image. */
size_t ggscope_run_offset_of(struct ggscope_run_memory *memory, const struct ggml_tensor *tensor);

/* The bytes of a region in which the images differ. */
struct ggscope_run_difference {
    size_t count;
    size_t first;
    size_t last;
};

struct ggscope_run_difference ggscope_run_compare(const struct ggscope_run_memory *memory,
                                                  const struct ggscope_run_region *region);

/* Copies a tensor's elements from its own layout to one with the strides `to_strides`. */
void ggscope_run_copy_elements(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor, const char *from,
                               char *to, const size_t to_strides[4]);

/* Fails with "the `place` has no room for 1.5 GiB". */
enum ggscope_status ggscope_run_fail_room(struct ggscope_error *err, const char *place, uint64_t bytes);

#endif
