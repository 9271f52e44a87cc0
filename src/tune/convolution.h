/* What the families of 2D and 3D convolution share. */
#ifndef GGSCOPE_TUNE_CONVOLUTION_H
#define GGSCOPE_TUNE_CONVOLUTION_H

#include "tune/family.h"

/* Those from SIZE to DILATION have three slots: width, height and depth. In 2D the depth's stay 0. */
enum {
    GGSCOPE_CONV_SIZE = 0,
    GGSCOPE_CONV_KERNEL = 3,
    GGSCOPE_CONV_STRIDE = 6,
    GGSCOPE_CONV_PAD = 9,
    GGSCOPE_CONV_DILATION = 12,
    GGSCOPE_CONV_IC = 15,
    GGSCOPE_CONV_OC,
    GGSCOPE_CONV_BATCH,
    GGSCOPE_CONV_TYPE
};

/* In op_params, after the strides, paddings and dilations. In CONV_3D the batch and the output channels follow. */
#define GGSCOPE_CONV_3D_PARAM_IC 9

/* Of the kernel, ending in NULL. */
extern const char *const ggscope_conv_types[];

/* The keys that follow the input's size. */
/* clang-format off */
#define GGSCOPE_CONV_KEYS(axes)                                                   \
    { "ic", GGSCOPE_CONV_IC, 1, 1, GGSCOPE_SHAPE_MAX_SIZE, false, NULL },         \
    { "oc", GGSCOPE_CONV_OC, 1, 1, GGSCOPE_SHAPE_MAX_SIZE, false, NULL },         \
    { "k", GGSCOPE_CONV_KERNEL, axes, 1, 4096, false, NULL },                     \
    { "n", GGSCOPE_CONV_BATCH, 1, 1, GGSCOPE_SHAPE_MAX_SIZE, true, NULL },        \
    { "stride", GGSCOPE_CONV_STRIDE, axes, 1, 4096, true, NULL },                 \
    { "dilation", GGSCOPE_CONV_DILATION, axes, 1, 4096, true, NULL },             \
    { "pad", GGSCOPE_CONV_PAD, axes, 0, GGSCOPE_SHAPE_MAX_SIZE, true, NULL },     \
    { "type", GGSCOPE_CONV_TYPE, 1, 0, 1, true, ggscope_conv_types }
/* clang-format on */

int64_t ggscope_conv_usual(const struct ggscope_tune_shape *shape, int slot);
enum ggscope_status ggscope_conv_check(const struct ggscope_tune_shape *shape, struct ggscope_error *err);
bool ggscope_conv_make_inputs(struct ggscope_problem *problem, struct ggml_context *context, int32_t *params);

/* Sets a shape from what ggml's builders take. `params` are each axis's stride, then padding, then dilation, as in the
 * op_params of all four ops. In 3D, `channels` says how to divide the last dimensions. The shape is not yet checked.
 * False if kernels of this type cannot be tuned. */
bool ggscope_conv_describe(struct ggscope_tune_shape *shape, int axes, const char *kernel_type,
                           const int64_t *kernel_ne, const int64_t *input_ne, int64_t channels, const int32_t *params);
/* The other way round, for `params`. */
void ggscope_conv_params(const struct ggscope_tune_shape *shape, int axes, int32_t *params);

/* For a use whose first part is the node that unfolds the input, adds the product and the copy. False without one. */
bool ggscope_conv_find_parts(int64_t output_channels, const struct ggscope_seen *all, size_t count,
                             struct ggscope_family_use *use);

#endif
