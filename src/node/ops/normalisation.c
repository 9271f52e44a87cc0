/* Normalisation of rows and of groups of channels. */
#include "node/family.h"

static const ggscope_params norm_params = { NAMED_REAL("eps") };
static const ggscope_params group_norm_params = { NAMED("n_groups"), NAMED_REAL("eps") };

BUILD(build_group_norm, group_norm, src[0], p[0], REAL_PARAM(1))

/* clang-format off */
#define NORM(builder) ONE_INPUT(builder), .in_place = BUILDER(builder##_inplace), ELEMENTWISE

const struct ggscope_op ggscope_ops_normalisation[] = {
    { "RMS_NORM", ggscope_op_build_real, NORM(rms_norm), .params = norm_params },
    { "NORM", ggscope_op_build_real, NORM(norm), .params = norm_params },
    { "L2_NORM", ggscope_op_build_real, NORM(l2_norm), .params = norm_params },
    { "GROUP_NORM", build_group_norm, NORM(group_norm), .params = group_norm_params },
    { 0 },
};
