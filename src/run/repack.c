#include "run/repack.h"

static struct ggml_backend_buffer_type **extra_types(const struct ggscope_ggml *ggml,
                                                     struct ggml_backend_device *device)
{
    struct ggml_backend_buffer_type **(*list)(struct ggml_backend_device *) = NULL;
    if (device && ggscope_ggml_device_type(ggml, device) == GGSCOPE_DEVICE_CPU)
        *(void **)&list = ggml->backend_reg_get_proc_address(ggml->backend_dev_backend_reg(device),
                                                             "ggml_backend_dev_get_extra_bufts");
    return list ? list(device) : NULL;
}

/* The device goes by the buffer that a node's source names. */
static bool takes(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, struct ggml_context *context,
                  struct ggml_tensor *weights, struct ggml_backend_buffer *buffer)
{
    bool is_taken = true;
    weights->buffer = buffer;
    for (struct ggml_tensor *node = ggml->get_first_tensor(context); node && is_taken;
         node = ggml->get_next_tensor(context, node))
        for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
            if (node->src[i] == weights)
                is_taken &= i == 0 && !node->view_src && ggml->backend_dev_supports_op(device, node);
    weights->buffer = NULL;
    return is_taken;
}

struct ggml_backend_buffer *ggscope_run_place_repacked(const struct ggscope_ggml *ggml,
                                                       struct ggml_backend_device *device, struct ggml_context *context,
                                                       struct ggml_tensor *weights)
{
    for (struct ggml_backend_buffer_type **type = extra_types(ggml, device); type && *type; type++) {
        struct ggml_backend_buffer *buffer =
            ggml->backend_buft_alloc_buffer(*type, ggml->backend_buft_get_alloc_size(*type, weights));
        if (!buffer)
            continue;
        if (takes(ggml, device, context, weights, buffer) &&
            ggml->backend_tensor_alloc(buffer, weights, ggml->backend_buffer_get_base(buffer)) == GGSCOPE_GGML_SUCCESS)
            return buffer;
        ggml->backend_buffer_free(buffer);
    }
    return NULL;
}
