/* Where ggml keeps the functions of a registration, a device, a backend and a buffer. That is private and changes with
 * no notice, so each place is found by calling ggml's own wrapper on a stand-in and seeing which word it calls. */
#ifndef GGSCOPE_TRACER_ATTACH_TABLES_SLOTS_H
#define GGSCOPE_TRACER_ATTACH_TABLES_SLOTS_H

#include "ggml/binding.h"

#define GGSCOPE_NO_SLOT (-1)

/* Each is the number of a word in its object, or GGSCOPE_NO_SLOT. */
struct ggscope_table_slots {
    int get_device;                                            /* of a registration */
    int init_backend;                                          /* of a device */
    int graph_compute, synchronize, free;                      /* of a backend */
    int set_tensor_async, get_tensor_async, copy_tensor_async; /* of a backend too */
    int alloc_buffer;                                          /* of a buffer type */
    int set_tensor, get_tensor, copy_tensor;                   /* of a buffer */
};

/* The wrappers that are needed for nothing else. Any may be NULL. */
struct ggscope_table_wrappers {
    void (*set_async)(struct ggml_backend *, struct ggml_tensor *, const void *, size_t, size_t);
    void (*get_async)(struct ggml_backend *, const struct ggml_tensor *, void *, size_t, size_t);
    void (*copy_async)(struct ggml_backend *, struct ggml_backend *, struct ggml_tensor *, struct ggml_tensor *);
    void (*copy)(struct ggml_tensor *, struct ggml_tensor *);
};

/* Fails unless graph_compute, synchronize and free were found, and all slots of one object differ and come before its
 * other fields. Calls must not overlap. */
enum ggscope_status ggscope_table_slots_find(const struct ggscope_ggml *ggml,
                                             const struct ggscope_table_wrappers *wrappers,
                                             struct ggscope_table_slots *out, struct ggscope_error *err);

#endif
