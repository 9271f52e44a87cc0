/* Copies into, out of and between devices. */
#ifndef GGSCOPE_TRACER_CORE_COPIES_H
#define GGSCOPE_TRACER_CORE_COPIES_H

#include "tracer/core/schedule.h"

/* Tells the clients of the inputs that reached `destination` through the backend's own asynchronous copy. */
void ggscope_copies_emit_unseen(struct ggscope_schedule *schedule, struct ggml_backend *destination);

/* Whether this thread is in a copy. If ggml waits for a backend there, that is no part of the copy's time. */
bool ggscope_copies_is_making_one(void);
void ggscope_copies_waited(void);

/* Handlers, as in hooks.h, for the functions in a buffer's and a backend's table. */
typedef void (*ggscope_real_set_tensor)(struct ggml_backend_buffer *, struct ggml_tensor *, const void *, size_t,
                                        size_t);
typedef void (*ggscope_real_get_tensor)(struct ggml_backend_buffer *, const struct ggml_tensor *, void *, size_t,
                                        size_t);
typedef bool (*ggscope_real_copy_tensor)(struct ggml_backend_buffer *, const struct ggml_tensor *,
                                         struct ggml_tensor *);
typedef bool (*ggscope_real_copy_tensor_async)(struct ggml_backend *, struct ggml_backend *, const struct ggml_tensor *,
                                               struct ggml_tensor *);

void ggscope_on_buffer_set_tensor(ggscope_real_set_tensor real, const void *caller, struct ggml_backend_buffer *buffer,
                                  struct ggml_tensor *tensor, const void *data, size_t offset, size_t size);
void ggscope_on_buffer_get_tensor(ggscope_real_get_tensor real, const void *caller, struct ggml_backend_buffer *buffer,
                                  const struct ggml_tensor *tensor, void *data, size_t offset, size_t size);
bool ggscope_on_buffer_copy_tensor(ggscope_real_copy_tensor real, const void *caller,
                                   struct ggml_backend_buffer *buffer, const struct ggml_tensor *source,
                                   struct ggml_tensor *destination);
/* `real` may be NULL, which declines every copy. */
bool ggscope_on_copy_tensor_async(ggscope_real_copy_tensor_async real, const void *caller, struct ggml_backend *from,
                                  struct ggml_backend *to, const struct ggml_tensor *source,
                                  struct ggml_tensor *destination);

#endif
