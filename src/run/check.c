#include "run/check.h"

#include <stdlib.h>

/* With `to_fill`, only the tensors that are not yet filled, which are then marked as filled. */
static struct ggscope_operands operands_of(struct ggscope_run_check *check, const struct ggscope_run_step *step,
                                           bool to_fill)
{
    struct ggscope_run_memory *memory = &check->memory;
    /* Later steps work on what the first one gave. */
    struct ggscope_operands operands = { &step->node,
                                         .style = step == check->steps ? check->style : GGSCOPE_INPUTS_USUAL };
    for (int i = -1; i < GGSCOPE_MAX_SRC; i++) {
        const struct ggml_tensor *tensor = i < 0 ? step->tensor : step->tensor->src[i];
        const struct ggscope_layout *layout = i < 0 ? &step->node.dst : &step->node.src[i];
        bool is_present = i < 0 || (tensor && layout->type[0]);
        struct ggscope_run_region *region = is_present ? ggscope_run_region_of(memory, tensor) : NULL;
        if (!region || (to_fill && region->is_filled))
            continue;
        operands.storage[layout->storage] =
            (struct ggscope_storage){ memory->before + ggscope_run_offset_of(memory, tensor) - layout->offset,
                                      region->size, .id = (uintptr_t)region };
        region->is_filled |= to_fill;
    }
    return operands;
}

struct ggscope_operands ggscope_run_operands(struct ggscope_run_check *check, const struct ggscope_run_step *step)
{
    return operands_of(check, step, false);
}

enum ggscope_status ggscope_run_fill(struct ggscope_run_check *check, struct ggscope_error *err)
{
    if (!check->reference && !(check->reference = ggscope_reference_new(check->memory.ggml)))
        return ggscope_fail_memory(err);
    enum ggscope_status status = GGSCOPE_OK;
    for (size_t i = 0; i < check->step_count && status == GGSCOPE_OK; i++) {
        struct ggscope_operands operands = operands_of(check, &check->steps[i], true);
        status = ggscope_reference_fill(check->reference, &operands, check->seed + i, err);
    }
    return status;
}

enum ggscope_status ggscope_run_judge_result(struct ggscope_run_check *check, const struct ggml_tensor *result,
                                             struct ggscope_reference_verdict *out, struct ggscope_error *err)
{
    struct ggscope_operands operands = ggscope_run_operands(check, check->steps);
    size_t size = check->memory.ggml->nbytes(result);
    void *output = malloc(size);
    if (!output)
        return ggscope_run_fail_room(err, "host", size);
    check->memory.ggml->backend_tensor_get(result, output, 0, size);
    enum ggscope_status status =
        ggscope_reference_judge(check->reference, &operands, output, check->budget, check->seed, out, err);
    free(output);
    return status;
}
