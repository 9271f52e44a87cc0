/* The CPU backend as the reference for ops that src/reference lacks. It gets contiguous copies, because layouts are
 * where it goes wrong itself. */
#include "run/check.h"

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

static void copy_in(struct ggscope_run_memory *memory, const struct ggml_tensor *from, struct ggml_tensor *to)
{
    ggscope_run_copy_elements(memory->ggml, from, memory->before + ggscope_run_offset_of(memory, from), to->data,
                              to->nb);
}

enum ggscope_status ggscope_run_judge_by_cpu(struct ggscope_run_check *check, const struct ggscope_run_step *step,
                                             struct ggscope_reference_verdict *out, struct ggscope_error *err)
{
    struct ggscope_run_graph *cpu = &check->cpu;
    const struct ggscope_ggml *ggml = cpu->ggml;
    if (!ggscope_run_begin(cpu, GGSCOPE_MAX_STORAGES))
        return ggscope_fail_memory(err);
    if (!ggscope_run_open(cpu))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "this ggml has no CPU backend");
    struct ggml_tensor *copy = copy_node(ggml, cpu->context, step->tensor);
    if (!ggml->backend_dev_supports_op(cpu->device, copy))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "the CPU backend refuses it");
    struct ggml_backend_buffer *buffer = ggml->backend_alloc_ctx_tensors(cpu->context, cpu->backend);
    if (!buffer)
        return ggscope_fail_memory(err);

    copy_in(&check->memory, step->tensor, copy);
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (copy->src[i])
            copy_in(&check->memory, step->tensor->src[i], copy->src[i]);
    ggml->build_forward_expand(cpu->graph, copy);
    uint64_t elapsed_ns;
    bool is_computed = ggscope_run_compute(cpu, &elapsed_ns) == GGSCOPE_GGML_SUCCESS;

    *check->phase = GGSCOPE_PHASE_JUDGE;
    const char *output = check->memory.after + ggscope_run_offset_of(&check->memory, step->tensor);
    enum ggscope_status status =
        is_computed ? ggscope_reference_compare(check->reference, &step->node, output, copy->data, out, err)
                    : ggscope_fail(err, GGSCOPE_ERR_GGML, "the CPU backend failed on it");
    ggml->backend_buffer_free(buffer);
    return status;
}
