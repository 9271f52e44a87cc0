/* The ops that compute nothing: a leaf, and the views. They have no cases and no reference. */
#include "node/family.h"

static const ggscope_params view_params = { NAMED("offset"), NAMED("offset_high") };
static const ggscope_params permute_params = { NAMED("axis0"), NAMED("axis1"), NAMED("axis2"), NAMED("axis3") };

BUILD(build_view, view_4d, src[0], dst->ne[0], dst->ne[1], dst->ne[2], dst->ne[3], dst->nb[1], dst->nb[2], dst->nb[3],
      dst->offset - call->node->src[0].offset)
BUILD(build_permute, permute, src[0], p[0], p[1], p[2], p[3])

/* clang-format off */
const struct ggscope_op ggscope_ops_view[] = {
    { .name = "NONE" },
    { "VIEW", build_view, ONE_INPUT(view_4d), .params = view_params },
    { "RESHAPE", ggscope_op_build_to_shape, ONE_INPUT(reshape_4d) },
    { "PERMUTE", build_permute, ONE_INPUT(permute), .params = permute_params },
    { "TRANSPOSE", ggscope_op_build_1, ONE_INPUT(transpose) },
    { 0 },
};
