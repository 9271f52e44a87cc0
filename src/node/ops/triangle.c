/* Diagonal and triangular matrices. */
#include "node/family.h"

/* clang-format off */
static const struct ggscope_named_value triangles[] = {
    { "upper_diag", 0 }, { "upper", 1 }, { "lower_diag", 2 }, { "lower", 3 }, { 0 },
};
static const ggscope_params diag_mask_params = { NAMED_OPTION("n_past") };
static const ggscope_params tri_params = { { "tri_type", .is_optional = true, .names = triangles } };
/* clang-format on */

BUILD(build_solve_tri, solve_tri, src[0], src[1], true, true, false)

/* clang-format off */
#define DIAG_MASK(builder) ggscope_op_build_integer, ONE_INPUT(builder), .in_place = BUILDER(builder##_inplace), \
    .params = diag_mask_params, ELEMENTWISE

const struct ggscope_op ggscope_ops_triangle[] = {
    { "SOLVE_TRI", build_solve_tri, BUILDER(solve_tri), .required = 2, .roles = { "A", "B" },
      .shapes = { { K, N, NE2, NE3 }, { N, N, NE2, NE3 }, { K, N, NE2, NE3 } } },
    { "DIAG", ggscope_op_build_1, ONE_INPUT(diag), .types = { TYPE_A, TYPE_A },
      .shapes = { { COLUMNS, COLUMNS, NE2, NE3 }, { COLUMNS, FIXED, NE2, NE3 } }, .only_moves_data = true },
    { "DIAG_MASK_INF", DIAG_MASK(diag_mask_inf), .only_moves_data = true },
    { "DIAG_MASK_ZERO", DIAG_MASK(diag_mask_zero), .only_moves_data = true },
    { "TRI", ggscope_op_build_integer, ONE_INPUT(tri), .params = tri_params,
      .shapes = { { COLUMNS, COLUMNS, NE2, NE3 }, { COLUMNS, COLUMNS, NE2, NE3 } }, .only_moves_data = true },
    { 0 },
};
