/* The loss, optimiser steps, and the gradients of the loss, of activations and of norms. */
#include "node/family.h"

static const ggscope_params norm_params = { NAMED_REAL("eps") };

static struct ggml_tensor *build_adamw(const struct ggscope_op_call *call)
{
    struct ggml_tensor *const *src = call->src;
    src[0]->flags |= GGSCOPE_FLAG_PARAM;
    return call->ggml->opt_step_adamw(call->context, src[0], src[1], src[2], src[3], src[4]);
}

static struct ggml_tensor *build_sgd(const struct ggscope_op_call *call)
{
    call->src[0]->flags |= GGSCOPE_FLAG_PARAM;
    return ggscope_op_build_3(call);
}

BUILD(build_rms_norm_back, rms_norm_back, src[0], src[1], REAL_PARAM(0))

/* clang-format off */
#define BACK(builder) ggscope_op_build_2, BUILDER(builder), .required = 2, .roles = { "gradient", "input" }, \
    .types = { TYPE_A, TYPE_A, TYPE_B }, .shapes = { ALL_AXES, ALL_AXES, ALL_AXES }

const struct ggscope_op ggscope_ops_training[] = {
    { "SIGMOID_BACK", BACK(sigmoid_back) },
    { "SILU_BACK", BACK(silu_back) },
    { "OPT_STEP_ADAMW", build_adamw, BUILDER(opt_step_adamw), .required = 5,
      .roles = { "weights", "gradient", "m", "v", "settings" }, .types = { TO_F32, TO_F32, TO_F32, TO_F32, TO_F32 },
      .shapes = { ALL_AXES, ALL_AXES, ALL_AXES, ALL_AXES, ALL_AXES } },
    { "OPT_STEP_SGD", build_sgd, BUILDER(opt_step_sgd), .required = 3, .roles = { "weights", "gradient", "settings" },
      .types = { TO_F32, TO_F32, TO_F32 }, .shapes = { ALL_AXES, ALL_AXES, ALL_AXES } },
    { "RMS_NORM_BACK", build_rms_norm_back, BUILDER(rms_norm_back), .required = 2, .roles = { "gradient", "input" },
      .params = norm_params, .types = { TYPE_A, TYPE_A, TYPE_B }, .shapes = { ALL_AXES, ALL_AXES, ALL_AXES } },
    { "CROSS_ENTROPY_LOSS", ggscope_op_build_2, BUILDER(cross_entropy_loss), .required = 2,
      .roles = { "logits", "labels" }, .types = { TYPE_A, TYPE_A, TYPE_B }, .shapes = { { FIXED }, ALL_AXES,
                  ALL_AXES } },
    { "CROSS_ENTROPY_LOSS_BACK", ggscope_op_build_3, BUILDER(cross_entropy_loss_back), .required = 3,
      .roles = { "gradient", "logits", "labels" }, .types = { TYPE_A, TO_F32, TYPE_A, TYPE_B }, .shapes = { ALL_AXES,
                  { FIXED }, ALL_AXES, ALL_AXES } },
    { 0 },
};
