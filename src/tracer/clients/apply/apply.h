/* libggscope-apply.so, which `ggscope run` preloads. It hooks the two builders alone, so that computing costs nothing,
 * and it can stand beside the tracer in either order. */
#ifndef GGSCOPE_TRACER_CLIENTS_APPLY_APPLY_H
#define GGSCOPE_TRACER_CLIENTS_APPLY_APPLY_H

#include "ggml/embedded.h"
#include "tune/applied.h"

/* builders.c. NULL unless `ggscope run` started this process or one above it. */
extern struct ggscope_applied *ggscope_applied;
GGSCOPE_PRINTF(1) void ggscope_apply_note(const char *format, ...);

/* A call of ggml_conv_2d or ggml_conv_3d. */
struct ggscope_convolution {
    struct ggscope_embedded *embedded; /* the ggml that was called */
    struct ggml_context *context;
    struct ggml_tensor *kernel, *input;
    int axes;
    int64_t channels;
    const int32_t *params; /* as ggscope_conv_describe takes them */
};

/* swap.c. The direct convolution, or NULL if this one is left alone. It is counted either way. */
struct ggml_tensor *ggscope_apply_swap(const struct ggscope_convolution *call);

/* device.c. The device that will compute with this kernel, or NULL if that is in doubt. Calls must not overlap. */
struct ggml_backend_device *ggscope_apply_device(const struct ggscope_ggml *ggml, struct ggscope_embedded *embedded,
                                                 const struct ggml_tensor *kernel);

#endif
