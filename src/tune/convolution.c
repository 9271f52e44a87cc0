/* What the families of 2D and 3D convolution share. */
#include "tune/convolution.h"

#include <string.h>

const char *const ggscope_conv_types[] = { "f16", "f32", NULL };

static const int param_slots[] = { GGSCOPE_CONV_STRIDE, GGSCOPE_CONV_PAD, GGSCOPE_CONV_DILATION };

int64_t ggscope_conv_usual(const struct ggscope_tune_shape *shape, int slot)
{
    int axis = slot - GGSCOPE_CONV_PAD;

    if (axis < 0 || axis > 2)
        return slot == GGSCOPE_CONV_TYPE ? 0 : 1;
    /* The padding that keeps the size. Unsigned, since the others have not been checked yet. */
    uint64_t kernel = (uint64_t)shape->value[GGSCOPE_CONV_KERNEL + axis];
    return (int64_t)((uint64_t)shape->value[GGSCOPE_CONV_DILATION + axis] * (kernel - 1) / 2);
}

enum ggscope_status ggscope_conv_check(const struct ggscope_tune_shape *shape, struct ggscope_error *err)
{
    const int64_t *value = shape->value;
    double inputs = (double)value[GGSCOPE_CONV_BATCH] * (double)value[GGSCOPE_CONV_IC];
    double positions = (double)value[GGSCOPE_CONV_BATCH];
    double patch = (double)value[GGSCOPE_CONV_IC];
    double filters = (double)value[GGSCOPE_CONV_OC];

    for (int axis = 0; axis < 3 && value[GGSCOPE_CONV_SIZE + axis]; axis++) {
        int64_t reach = value[GGSCOPE_CONV_DILATION + axis] * (value[GGSCOPE_CONV_KERNEL + axis] - 1) + 1;
        int64_t room = value[GGSCOPE_CONV_SIZE + axis] + 2 * value[GGSCOPE_CONV_PAD + axis] - reach;
        if (room < 0)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the kernel is larger than the padded input");
        int64_t steps = room / value[GGSCOPE_CONV_STRIDE + axis] + 1;
        inputs *= (double)value[GGSCOPE_CONV_SIZE + axis];
        positions *= (double)steps;
        patch *= (double)value[GGSCOPE_CONV_KERNEL + axis];
    }
    if (inputs + positions * (patch + filters) + patch * filters > GGSCOPE_MAX_ELEMENTS)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "its tensors would have more than 10^13 elements");
    return GGSCOPE_OK;
}

bool ggscope_conv_make_inputs(struct ggscope_problem *problem, struct ggml_context *context, int32_t *params)
{
    const int64_t *value = problem->shape->value;
    const int64_t *kernel = &value[GGSCOPE_CONV_KERNEL], *size = &value[GGSCOPE_CONV_SIZE];
    int64_t ic = value[GGSCOPE_CONV_IC], oc = value[GGSCOPE_CONV_OC], batch = value[GGSCOPE_CONV_BATCH];
    int type = ggscope_ggml_find_type(problem->ggml, ggscope_conv_types[value[GGSCOPE_CONV_TYPE]]);
    bool is_3d = size[2] > 0; /* then the input channels are folded into the last dimension */

    if (type < 0)
        return false;
    problem->inputs[0] =
        problem->ggml->new_tensor_4d(context, type, kernel[0], kernel[1], is_3d ? kernel[2] : ic, is_3d ? ic * oc : oc);
    problem->inputs[1] = problem->ggml->new_tensor_4d(context, GGSCOPE_TYPE_F32, size[0], size[1], is_3d ? size[2] : ic,
                                                      is_3d ? ic * batch : batch);
    ggscope_conv_params(problem->shape, is_3d ? 3 : 2, params);
    if (is_3d)
        memcpy(&params[GGSCOPE_CONV_3D_PARAM_IC], (int32_t[]){ ic, batch, oc }, 3 * sizeof *params);
    return true;
}

bool ggscope_conv_describe(struct ggscope_tune_shape *shape, int axes, const char *kernel_type,
                           const int64_t *kernel_ne, const int64_t *input_ne, int64_t channels, const int32_t *params)
{
    int64_t folded = axes == 3 && channels > 0 ? channels : 1;
    int type = ggscope_word_index(ggscope_conv_types, kernel_type, strlen(kernel_type));

    for (int axis = 0; axis < axes; axis++) {
        shape->value[GGSCOPE_CONV_SIZE + axis] = input_ne[axis];
        shape->value[GGSCOPE_CONV_KERNEL + axis] = kernel_ne[axis];
        for (int group = 0; group < 3; group++)
            shape->value[param_slots[group] + axis] = params[group * axes + axis];
    }
    shape->value[GGSCOPE_CONV_IC] = channels;
    shape->value[GGSCOPE_CONV_OC] = kernel_ne[3] / folded;
    shape->value[GGSCOPE_CONV_BATCH] = input_ne[3] / folded;
    shape->value[GGSCOPE_CONV_TYPE] = type < 0 ? 0 : type;
    return type >= 0;
}

void ggscope_conv_params(const struct ggscope_tune_shape *shape, int axes, int32_t *params)
{
    for (int group = 0; group < 3; group++) {
        for (int axis = 0; axis < axes; axis++)
            params[group * axes + axis] = (int32_t)shape->value[param_slots[group] + axis];
    }
}

/* Depthwise convolution unfolds too, but its patches are the second source of the product. Products are matched by
 * shape, as a trace loses the link between nodes that ran on different backends. */
bool ggscope_conv_find_parts(int64_t output_channels, const struct ggscope_seen *all, size_t count,
                             struct ggscope_family_use *use)
{
    const int64_t *patches = use->parts[0]->node->dst.ne;

    for (size_t i = 0; i < count; i++) {
        const struct ggscope_node *node = all[i].node;
        if (strcmp(node->op, "MUL_MAT") == 0 && node->src[0].ne[0] == patches[0] &&
            (double)node->src[0].ne[1] == (double)patches[1] * (double)patches[2] * (double)patches[3] &&
            node->src[1].ne[1] == output_channels && node->src[1].ne[2] == 1) {
            use->parts[1] = &all[i];
            use->parts[2] = ggscope_copy_after(&all[i], all, count);
            return true;
        }
    }
    return false;
}
