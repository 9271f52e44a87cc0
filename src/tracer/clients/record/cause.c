#include "tracer/clients/record/cause.h"

#include <string.h>

#include "reason/reason.h"
#include "tracer/core/device.h"
#include "tracer/core/session.h"

static bool is_host_weights(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor)
{
    return tensor && tensor->buffer && ggml->backend_buffer_get_usage(tensor->buffer) == GGSCOPE_BUFFER_USAGE_WEIGHTS &&
           ggscope_ggml_is_host_memory(ggml, tensor->buffer);
}

static bool reads_host_weights(const struct ggscope_ggml *ggml, const struct ggml_tensor *node)
{
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
        if (is_host_weights(ggml, node->src[i]))
            return true;
    }
    return false;
}

/* Of several GPUs that refuse, the first with something to suggest speaks. */
static void explain_refusal(const struct ggscope_ggml *ggml, const struct ggml_tensor *node, struct ggscope_text *text,
                            struct ggscope_text *nearest)
{
    struct ggscope_reason reason = { .found = false };
    struct ggscope_node accepted;
    const char *name = "";

    for (const struct ggscope_tracer_device *gpu = ggscope_gpu_after(NULL); gpu && !reason.found;
         gpu = ggscope_gpu_after(gpu)) {
        ggscope_reason_find(ggml, gpu->handle, node, &reason, &accepted);
        name = gpu->name;
    }
    ggscope_text_printf(text, "%s: %s", name, reason.text);
    if (!reason.found)
        return;
    ggscope_node_format_whole(&accepted, nearest);
}

enum ggscope_cause ggscope_cause_find(const struct ggml_tensor *node, struct ggscope_text *reason,
                                      struct ggscope_text *nearest)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    const struct ggscope_tracer_device *gpu = ggscope_gpu_after(NULL);

    if (!gpu || !ggscope_session_can(GGSCOPE_FEATURES_REASONS | GGSCOPE_FEATURE_BUFFERS, "explaining fallbacks"))
        return GGSCOPE_CAUSE_NONE;
    /* llama.cpp keeps its embeddings there on purpose, whatever the GPU would say. */
    if (strcmp(ggml->op_desc(node), "GET_ROWS") == 0 && is_host_weights(ggml, node->src[0])) {
        ggscope_text_add(reason, "the program keeps this table in host memory");
        return GGSCOPE_CAUSE_PLACEMENT;
    }
    while (gpu && !ggml->backend_dev_supports_op(gpu->handle, node))
        gpu = ggscope_gpu_after(gpu);
    if (!gpu) {
        explain_refusal(ggml, node, reason, nearest);
        return GGSCOPE_CAUSE_UNSUPPORTED;
    }
    ggscope_text_printf(reason, "%s accepts it, but %s", gpu->name,
                        reads_host_weights(ggml, node) ? "its weights are in host memory"
                                                       : "the program or ggml's scheduler put it on the CPU");
    return GGSCOPE_CAUSE_PLACEMENT;
}
