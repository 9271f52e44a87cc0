/* Ops that pick or scatter rows by index, and the windows and relative positions of image encoders. */
#include "node/family.h"

static const ggscope_params win_part_params = { NAMED("npx"), NAMED("npy"), NAMED("w") };
static const ggscope_params win_unpart_params = { NAMED("w") };
static const ggscope_params add_rel_pos_params = { NAMED("inplace") };

/* Until September 2025 the destination was only what the result views. Now it is a source too. */
static void decode_set_rows(struct ggscope_node *node)
{
    if (!node->src[2].type[0])
        node->src[2] = node->dst;
}

static uint64_t row_count(const struct ggscope_layout *layout)
{
    return layout->ne[0] ? ELEMENTS(*layout) / (uint64_t)layout->ne[0] : 0;
}

BUILD(build_get_rows_back, get_rows_back, src[0], src[1], ggscope_op_result_shape(call))
BUILD(build_set_rows, set_rows, src[2], src[0], src[1])
BUILD(build_win_part, win_part, src[0], p[2])
BUILD(build_win_unpart, win_unpart, src[0], (int)dst->ne[1], (int)dst->ne[2], p[0])
BUILD(build_get_rel_pos, get_rel_pos, src[0], (int)dst->ne[2], (int)dst->ne[1])
COST(unpicked_rows, ggscope_layout_bytes_after(&src[0], row_count(dst), row_count(&src[0])))
COST(unwritten_rows, ggscope_layout_bytes_after(dst, row_count(&src[0]), row_count(dst)))

/* clang-format off */
const struct ggscope_op ggscope_ops_gather[] = {
    { "GET_ROWS", ggscope_op_build_2, BUILDER(get_rows), .required = 2, .roles = { "table", "ids" },
      .types = { I32_OR_F32, TYPE_A }, .shapes = { { COLUMNS, IDS, NE2, NE3 }, ALL_AXES, { IDS, NE2, NE3 } },
      .only_moves_data = true, .bytes_skipped = unpicked_rows },
    { "GET_ROWS_BACK", build_get_rows_back, BUILDER(get_rows_back), .required = 2, .roles = { "gradient", "ids" },
      .types = { KEPT, TYPE_A }, .shapes = { { COLUMNS, ROWS }, { COLUMNS } } },
    { "SET_ROWS", build_set_rows, BUILDER(set_rows), .required = 3, .roles = { "rows", "ids", "destination" },
      .types = { TYPE_A, TO_F32, TO_I64, TYPE_A },
      .shapes = { { COLUMNS, FIXED, NE2, NE3 }, { COLUMNS, FIXED, NE2, NE3 }, { FIXED, DIVIDES(NE2), DIVIDES(NE3) },
                  { COLUMNS, FIXED, NE2, NE3 } }, .decode = decode_set_rows, .only_moves_data = true, .unread = 1 << 2,
      .bytes_skipped = unwritten_rows },
    { "WIN_PART", build_win_part, ONE_INPUT(win_part), .params = win_part_params, .only_moves_data = true },
    { "WIN_UNPART", build_win_unpart, ONE_INPUT(win_unpart), .params = win_unpart_params, .only_moves_data = true },
    { "GET_REL_POS", build_get_rel_pos, ONE_INPUT(get_rel_pos), .types = { KEPT, TYPE_A }, .only_moves_data = true },
    { "ADD_REL_POS", ggscope_op_build_3, BUILDER(add_rel_pos), BUILDER(add_rel_pos_inplace), 3,
      .roles = { "input", "widths", "heights" }, .params = add_rel_pos_params, .types = { TYPE_A, TYPE_A } },
    { 0 },
};
