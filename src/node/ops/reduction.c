/* Sums, means and counts, and sorting. */
#include "node/family.h"

static const struct ggscope_named_value orders[] = { { "ascending", 0 }, { "descending", 1 }, { 0 } };
static const ggscope_params argsort_params = { { "order", .is_optional = true, .names = orders } };

/* A row is never shorter than the k that are taken from it. */
static bool derive_top_k(int64_t *const ne[GGSCOPE_NODE_TENSORS], const int32_t *params)
{
    (void)params;
    return ne[0][0] <= ne[1][0];
}

BUILD_VARIANT(build_top_k, ggscope_ggml_top_k, src[0], (int)dst->ne[0])

/* clang-format off */
const struct ggscope_op ggscope_ops_reduction[] = {
    { "SUM", ggscope_op_build_1, ONE_INPUT(sum), .types = { TYPE_A, TYPE_A }, .shapes = { { FIXED }, ALL_AXES } },
    { "SUM_ROWS", ggscope_op_build_1, ONE_INPUT(sum_rows), .types = { TYPE_A, TYPE_A },
      .shapes = { { FIXED, ROWS, NE2, NE3 }, ALL_AXES } },
    { "CUMSUM", ggscope_op_build_1, ONE_INPUT(cumsum), .shapes = { ALL_AXES, ALL_AXES } },
    { "MEAN", ggscope_op_build_1, ONE_INPUT(mean), .types = { KEPT, TYPE_A }, .shapes = { { FIXED, ROWS, NE2, NE3 },
                  ALL_AXES } },
    { "ARGMAX", ggscope_op_build_1, ONE_INPUT(argmax), .types = { KEPT, TYPE_A }, .shapes = { { ROWS },
                  { COLUMNS, ROWS } } },
    { "COUNT_EQUAL", ggscope_op_build_2, BUILDER(count_equal), .required = 2,
      .types = { KEPT, TYPE_OR_I32, TYPE_OR_I32 }, .shapes = { { FIXED }, ALL_AXES, ALL_AXES } },
    { "ARGSORT", ggscope_op_build_integer, ONE_INPUT(argsort), .params = argsort_params, .types = { KEPT, TYPE_A },
      .shapes = { ALL_AXES, ALL_AXES } },
    { "TOP_K", build_top_k, ONE_INPUT(top_k), .types = { KEPT, TYPE_A }, .shapes = { { K, ROWS, NE2, NE3 }, ALL_AXES },
      .derive = derive_top_k },
    { 0 },
};
