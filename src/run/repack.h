/* Weights in the CPU device's extra buffer types, which rearrange them for faster kernels. llama.cpp puts a weight in
 * the first such type that takes its op, and in ordinary memory if none does. */
#ifndef GGSCOPE_RUN_REPACK_H
#define GGSCOPE_RUN_REPACK_H

#include "ggml/binding.h"

/* Places `weights` in a buffer of their own, which the caller frees. NULL, and nothing is placed, if no extra type of
 * the device takes them for every node of the context that reads them. Such a buffer cannot be read back. */
struct ggml_backend_buffer *ggscope_run_place_repacked(const struct ggscope_ggml *ggml,
                                                       struct ggml_backend_device *device, struct ggml_context *context,
                                                       struct ggml_tensor *weights);

#endif
