/* The CPU backend as the reference for ops that src/reference lacks. It gets contiguous copies, because layouts are
 * where it goes wrong itself. */
#include "verify/trial.h"

#include <string.h>

static bool is_in_place_on(const struct ggml_tensor *node, const struct ggml_tensor *source)
{
    return source->data == node->data && source->type == node->type &&
           memcmp(source->ne, node->ne, sizeof node->ne) == 0;
}

/* No builder is needed, since the raw op_params come from this very build. */
static struct ggml_tensor *copy_node(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                     const struct ggml_tensor *node)
{
    struct ggml_tensor *sources[GGSCOPE_MAX_SRC] = { 0 };
    struct ggml_tensor *overwritten = NULL;
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++) {
        if (!node->src[i])
            continue;
        sources[i] = ggml->dup_tensor(context, node->src[i]);
        if (is_in_place_on(node, node->src[i]))
            overwritten = sources[i];
    }
    struct ggml_tensor *copy = overwritten ? ggml->view_tensor(context, overwritten) : ggml->dup_tensor(context, node);
    copy->op = node->op;
    memcpy(copy->op_params, node->op_params, sizeof copy->op_params);
    memcpy(copy->src, sources, sizeof sources);
    return copy;
}

static void copy_inputs(struct ggscope_trial *trial, const struct ggml_tensor *node, struct ggml_tensor *copy)
{
    struct ggscope_arena *arena = &trial->arena;
    ggscope_copy_elements(trial->ggml, node, arena->before + ggscope_arena_offset(arena, node), copy->data, copy->nb);
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (node->src[i])
            ggscope_copy_elements(trial->ggml, node->src[i], arena->before + ggscope_arena_offset(arena, node->src[i]),
                                  copy->src[i]->data, copy->src[i]->nb);
}

static enum ggscope_status compute_copy(struct ggscope_trial *trial, struct ggml_context *context,
                                        const struct ggml_tensor *node, struct ggml_tensor *copy,
                                        struct ggml_backend_buffer **buffer, struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = trial->ggml;
    if (trial->cpu_device && !trial->cpu_backend)
        trial->cpu_backend = ggscope_trial_open(trial, trial->cpu_device);
    if (!trial->cpu_backend)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "this ggml has no CPU backend");
    if (!ggml->backend_dev_supports_op(trial->cpu_device, copy))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "the CPU backend refuses it");
    *buffer = ggml->backend_alloc_ctx_tensors(context, trial->cpu_backend);
    if (!*buffer)
        return ggscope_fail_memory(err);

    copy_inputs(trial, node, copy);
    struct ggml_cgraph *graph = ggml->new_graph_custom(context, GGSCOPE_MAX_STORAGES, false);
    ggml->build_forward_expand(graph, copy);
    if (ggml->backend_graph_compute(trial->cpu_backend, graph) != GGSCOPE_GGML_SUCCESS)
        return ggscope_fail(err, GGSCOPE_ERR_GGML, "the CPU backend failed on it");
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_trial_compare_with_cpu(struct ggscope_trial *trial, const struct ggscope_step *step,
                                                   struct ggscope_reference_verdict *out, struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = trial->ggml;
    size_t size =
        GGSCOPE_MAX_STORAGES * ggml->tensor_overhead() + ggml->graph_overhead_custom(GGSCOPE_MAX_STORAGES, false);
    struct ggml_context *context = ggml->init((struct ggml_init_params){ .mem_size = size, .no_alloc = true });
    if (!context)
        return ggscope_fail_memory(err);

    trial->note->phase = GGSCOPE_PHASE_CPU_REFERENCE;
    struct ggml_backend_buffer *buffer = NULL;
    struct ggml_tensor *copy = copy_node(ggml, context, step->tensor);
    enum ggscope_status status = compute_copy(trial, context, step->tensor, copy, &buffer, err);
    trial->note->phase = GGSCOPE_PHASE_JUDGE;

    if (status == GGSCOPE_OK) {
        const char *output = trial->arena.after + ggscope_arena_offset(&trial->arena, step->tensor);
        status = ggscope_reference_compare(trial->reference, &step->node, output, copy->data, out, err);
    }
    if (buffer)
        ggml->backend_buffer_free(buffer);
    ggml->free(context);
    return status;
}
