#include "reference/domain.h"

#include "base/array.h"
#include "base/hash.h"
#include "node/layout.h"
#include "reference/op.h"
#include "reference/state.h"

#include <math.h>
#include <string.h>

#define SRC(index) (1U << (index))

/* Large enough that kernels which skip a masked tile meet whole ones. */
#define MASK_TILE_COLUMNS 128
#define MASK_TILE_ROWS 64

static void set_one(struct ggscope_draw *draw, int64_t column, const int64_t *row, double value)
{
    ggscope_tensor_write(draw->tensor, GGSCOPE_INDEX(column, row[1], row[2], row[3]), 1, &value);
}

static void set_run(struct ggscope_draw *draw, int64_t first, int64_t end, const int64_t *row, double value)
{
    struct ggscope_tensor *tensor = draw->tensor;
    if (first >= end)
        return;
    set_one(draw, first, row, value);
    char *start = ggscope_tensor_address(tensor, GGSCOPE_INDEX(first, row[1], row[2], row[3]));
    bool is_dense = tensor->nb[0] == tensor->type.size;
    for (int64_t done = 1, copied = 1; done < end - first; done += copied) {
        copied = is_dense ? ggscope_min(done, end - first - done) : 1;
        memcpy(start + (size_t)done * tensor->nb[0], start, (size_t)copied * tensor->type.size);
    }
}

static int64_t random_below(uint64_t *random, int64_t limit)
{
    return (int64_t)(ggscope_random(random) % (uint64_t)ggscope_max(limit, 1));
}

/* Steps of a prime larger than the limit visit every number below it before any repeats. */
static void arrange_distinct(struct ggscope_draw *draw)
{
    static const int64_t primes[] = { 2147483647, 2147483629, 2147483587, 2147483579, 2147483563, 2147483549 };
    int64_t limit = ggscope_max((int64_t)draw->unit, 1);
    int64_t row[4] = { 0 };
    do {
        int64_t step = primes[random_below(&draw->random, GGSCOPE_COUNT(primes))];
        int64_t value = random_below(&draw->random, limit);
        for (int64_t i = 0; i < draw->tensor->ne[0]; i++, value = (value + step) % limit)
            set_one(draw, i, row, (double)value);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

/* Closes some tiles, zeroes others, and closes one more cell of each row. Every row keeps an open cell, and the first
 * rows keep their last one, so that a dropped tail shows. */
static void arrange_mask(struct ggscope_draw *draw)
{
    int64_t columns = draw->tensor->ne[0];
    int64_t tiles = (columns + MASK_TILE_COLUMNS - 1) / MASK_TILE_COLUMNS;
    uint64_t band = 0;
    int64_t row[4] = { 0 };
    do {
        if (row[1] % MASK_TILE_ROWS == 0)
            band = ggscope_random(&draw->random);
        uint64_t random = band;
        int64_t open_tile = row[1] < MASK_TILE_ROWS ? tiles - 1 : random_below(&random, tiles);
        for (int64_t tile = 0; tile < tiles; tile++) {
            int64_t kind = random_below(&random, 6);
            int64_t end = ggscope_min((tile + 1) * MASK_TILE_COLUMNS, columns);
            if (kind < 2 && tile != open_tile)
                set_run(draw, tile * MASK_TILE_COLUMNS, end, row, kind == 0 ? -INFINITY : 0);
        }
        int64_t first = open_tile * MASK_TILE_COLUMNS;
        int64_t closable = ggscope_min(columns - first, MASK_TILE_COLUMNS) - 1;
        if (closable > 1)
            set_one(draw, first + random_below(&draw->random, closable), row, -INFINITY);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

/* With n_kv_max the program promises that no row has more open cells. */
static void arrange_attention_mask(struct ggscope_draw *draw)
{
    int64_t columns = draw->tensor->ne[0];
    int64_t most = ggscope_node_integer(draw->node, "n_kv_max");
    if (most <= 0 || most >= columns) {
        arrange_mask(draw);
        return;
    }
    int64_t row[4] = { 0 };
    do {
        for (int64_t share = 0; share < most; share++) {
            int64_t first = share * columns / most;
            int64_t end = (share + 1) * columns / most;
            int64_t open = first + random_below(&draw->random, end - first);
            set_run(draw, first, open, row, -INFINITY);
            set_run(draw, open + 1, end, row, -INFINITY);
        }
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

/* A heavy diagonal keeps the solution from growing. */
static void arrange_triangle(struct ggscope_draw *draw)
{
    int64_t row[4] = { 0 };
    do {
        if (row[1] < draw->tensor->ne[0])
            set_one(draw, row[1], row, 1 + ggscope_random_fraction(&draw->random));
        set_run(draw, row[1] + 1, draw->tensor->ne[0], row, 0);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

/* With this hint a backend may ignore the weights and do a fast transform. */
static void arrange_weights(struct ggscope_draw *draw)
{
    if (ggscope_node_integer(draw->node, "hint") != 1)
        return;
    double size = 1 / sqrt((double)draw->tensor->ne[0]);
    int64_t row[4] = { 0 };
    do {
        for (int64_t i = 0; i < draw->tensor->ne[0]; i++)
            set_one(draw, i, row, __builtin_parityll((uint64_t)(i & row[1])) ? -size : size);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

static void amplify(struct ggscope_draw *draw, int64_t first_column, const int64_t *row, double factor)
{
    for (int64_t i = first_column; i < draw->tensor->ne[0]; i++)
        set_one(draw, i, row, factor * GGSCOPE_AT(draw->tensor, i, row[1], row[2], row[3]));
}

/* With quantised weights a long sum cannot be made exact, so its last block is made loud enough to be missed. */
static void arrange_activations(struct ggscope_draw *draw)
{
    int64_t length = draw->tensor->ne[0];
    const struct ggscope_layout_block *block = ggscope_layout_block_find(draw->node->src[0].type);
    if (length < 2048 || !block || block->elements == 1)
        return;
    int64_t row[4] = { 0 };
    do {
        amplify(draw, length - 32, row, 4);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

/* The same for the last of attention's values. */
static void arrange_values(struct ggscope_draw *draw)
{
    const int64_t *ne = draw->tensor->ne;
    for (int64_t plane = 0; ne[1] > 16 && plane < ne[2] * ne[3]; plane++)
        amplify(draw, 0, GGSCOPE_INDEX(0, ne[1] - 1, plane % ne[2], plane / ne[2]), fmin(sqrt((double)ne[1]) / 3, 100));
}

/* Each row sums to 1, as the gradient's formula assumes. */
static void arrange_probabilities(struct ggscope_draw *draw)
{
    int64_t row[4] = { 0 };
    do {
        double total = 0;
        for (int64_t i = 0; i < draw->tensor->ne[0]; i++)
            total += GGSCOPE_AT(draw->tensor, i, row[1], row[2], row[3]);
        for (int64_t i = 0; total > 0 && i < draw->tensor->ne[0]; i++)
            set_one(draw, i, row, GGSCOPE_AT(draw->tensor, i, row[1], row[2], row[3]) / total);
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

/* The second half of this source holds betas, which are positive. */
static void arrange_pending_betas(struct ggscope_draw *draw)
{
    int64_t row[4] = { 0 };
    do {
        if (row[2] >= draw->tensor->ne[2] / 2)
            set_one(draw, 0, row, ggscope_random_fraction(&draw->random));
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

/* Makes logits about 1 in size whatever the scale, or 3 where a cap has to show. */
static double query_unit(const struct ggscope_node *node)
{
    double gain = fabs((double)ggscope_node_real(node, "scale")) * sqrt((double)node->src[0].ne[0]);
    return (ggscope_node_real(node, "logit_softcap") != 0 ? 9 : 3) / fmax(gain, 0.25);
}

static double per_root_of_row(const struct ggscope_node *node)
{
    return 1 / sqrt((double)ggscope_max(node->src[0].ne[0], 1));
}

static double clamp_unit(const struct ggscope_node *node)
{
    double low = fabs((double)ggscope_node_real(node, "min"));
    double high = fabs((double)ggscope_node_real(node, "max"));
    double bound = fmax(low < 1e4 ? low : 0, high < 1e4 ? high : 0);
    return bound > 0 ? bound : 1;
}

#define EXTENT(name, tensor, axis)                      \
    static double name(const struct ggscope_node *node) \
    {                                                   \
        return (double)node->tensor.ne[axis];           \
    }
EXTENT(src0_columns, src[0], 0)
EXTENT(src0_rows, src[0], 1)
EXTENT(src0_planes, src[0], 2)
EXTENT(src0_batches, src[0], 3)
EXTENT(src1_rows, src[1], 1)
EXTENT(dst_rows, dst, 1)
EXTENT(bias_table_size, src[GGSCOPE_ATTENTION_BIAS_TABLE], 0)

static double replay_choices(const struct ggscope_node *node)
{
    return (double)node->src[6].ne[2] + 1;
}

static double cast_unit(const struct ggscope_node *node)
{
    const char *types[] = { node->src[0].type, node->dst.type };
    for (size_t i = 0; i < GGSCOPE_COUNT(types); i++)
        if (types[i][0] == 'i' && types[i][1] != 'q')
            return 100;
    return 1;
}

static double pick_count(const struct ggscope_node *node)
{
    return (double)(node->src[2].type[0]   ? node->src[2].ne[0]
                    : node->src[3].type[0] ? node->src[3].ne[1]
                                           : node->dst.ne[0]);
}

/* The first row that names the op and the source applies. */
static const struct ggscope_domain domains[] = {
    /* Indices and positions */
    { "GET_ROWS", SRC(1), 0, 1, .unit = src0_rows },
    { "GET_ROWS_BACK", SRC(1), 0, 1, .unit = dst_rows },
    { "SET_ROWS", SRC(1), 0, 1, .unit = dst_rows, .arrange = arrange_distinct },
    { "MUL_MAT_ID", SRC(2), 0, 1, .unit = src0_planes, .arrange = arrange_distinct },
    { "ADD_ID", SRC(2), 0, 1, .unit = src1_rows },
    { "SSM_SCAN", SRC(6), 0, 1, .unit = src0_batches, .arrange = arrange_distinct },
    { "GATED_DELTA_NET", SRC(9), 0, 1, .unit = replay_choices },
    { "TOP_K_MASK", SRC(1), 0, 1, .unit = pick_count, .arrange = arrange_distinct },
    { "TOP_K_MASK", SRC(3) | SRC(4), 0, 1, .unit = src0_columns },
    { "FLASH_ATTN_EXT", SRC(GGSCOPE_ATTENTION_ROWS), 0, 1, .unit = src1_rows, .arrange = arrange_distinct },
    { "FLASH_ATTN_EXT", SRC(GGSCOPE_ATTENTION_BIAS_INDICES), 0, 1, .unit = bias_table_size },
    { "ROPE ROPE_BACK", SRC(1), .low = 0, .high = 1024 },
    { "TIMESTEP_EMBEDDING", SRC(0), .low = 0, .high = 1000 },
    { "COUNT_EQUAL", SRC(0) | SRC(1), .low = 0, .high = 3 },

    /* Attention */
    { "SOFT_MAX", SRC(1), -2, 1, .arrange = arrange_mask },
    { "LIGHTNING_INDEXER", SRC(3), -2, 1, .arrange = arrange_mask },
    { "TOP_K_MASK", SRC(0) | SRC(2), -2, 1, .arrange = arrange_mask },
    { "FLASH_ATTN_EXT", SRC(3), -2, 1, .arrange = arrange_attention_mask },
    { "FLASH_ATTN_EXT", SRC(0), -1, 1, .unit = query_unit },
    { "FLASH_ATTN_EXT", SRC(2), -1, 1, .arrange = arrange_values },
    { "FLASH_ATTN_EXT", SRC(4), .low = 0, .high = 6 },
    { "SOFT_MAX", SRC(2), .low = 0, .high = 6 },
    { "SOFT_MAX CROSS_ENTROPY_LOSS", SRC(0), .low = -4, .high = 4 },
    { "ROPE ROPE_BACK", SRC(2), .low = 0.5, .high = 2 },

    /* Functions with a domain, or with branches far from zero */
    { "DIV", SRC(1), .low = 0.25, .high = 4 },
    { "SQRT LOG", SRC(0), .low = 0.01, .high = 8 },
    { "EXP EXPM1 SIN COS FLOOR CEIL ROUND TRUNC", SRC(0), .low = -8, .high = 8 },
    { "CPY SET_ROWS", SRC(0), -1, 1, .unit = cast_unit },
    { "CLAMP", SRC(0), -2, 2, .unit = clamp_unit },
    { "ABS SGN NEG STEP TANH ELU RELU LEAKY_RELU SIGMOID GELU GELU_QUICK GELU_ERF SILU HARDSWISH HARDSIGMOID SOFTPLUS "
      "XIELU REGLU GEGLU GEGLU_ERF GEGLU_QUICK SWIGLU SWIGLU_OAI SWIGLU_CLAMP",
      SRC(0) | SRC(1), -4, 4, .has_outliers = true },
    { "SILU_BACK SIGMOID_BACK CROSS_ENTROPY_LOSS_BACK", SRC(1), .low = -4, .high = 4 },
    /* Off centre, so that the mean matters. */
    { "NORM GROUP_NORM RMS_NORM", SRC(0), .low = -1, .high = 2 },
    { "MUL_MAT", SRC(0), -1, 1, .arrange = arrange_weights },
    { "MUL_MAT MUL_MAT_ID", SRC(1), -1, 1, .arrange = arrange_activations },

    /* Recurrences, which must decay */
    { "SSM_SCAN", SRC(3), .low = -1, .high = -0.05 },
    { "RWKV_WKV6", SRC(4), .low = 0.3, .high = 0.95 },
    { "GATED_LINEAR_ATTN", SRC(3), .low = 0.3, .high = 0.95 },
    { "RWKV_WKV7", SRC(1), .low = 0.3, .high = 0.9 },
    { "RWKV_WKV7", SRC(4) | SRC(5), -1, 1, .unit = per_root_of_row },
    { "GATED_DELTA_NET", SRC(0) | SRC(1) | SRC(6), -1.6, 1.6, .unit = per_root_of_row },
    { "GATED_DELTA_NET", SRC(3), .low = -0.5, .high = -0.01 },
    { "GATED_DELTA_NET", SRC(4), .low = 0.1, .high = 1 },
    { "GATED_DELTA_NET", SRC(8), -0.5, -0.01, .arrange = arrange_pending_betas },
    { "SOLVE_TRI", SRC(0), -1, 1, .unit = per_root_of_row, .arrange = arrange_triangle },

    /* Training */
    { "CROSS_ENTROPY_LOSS SOFT_MAX_BACK", SRC(1), 0.1, 1, .arrange = arrange_probabilities },
    { "CROSS_ENTROPY_LOSS_BACK", SRC(2), 0.1, 1, .arrange = arrange_probabilities },
    { "OPT_STEP_ADAMW", SRC(3) | SRC(4), .low = 0.1, .high = 0.9 },
    { "OPT_STEP_SGD", SRC(2), .low = 0.1, .high = 0.9 },
};

const struct ggscope_domain *ggscope_domain_of(const struct ggscope_node *node, int source, bool is_integer)
{
    static const struct ggscope_domain reals = { .low = -1, .high = 1 };
    static const struct ggscope_domain integers = { .low = -100, .high = 100 };
    for (size_t i = 0; i < GGSCOPE_COUNT(domains); i++)
        if ((domains[i].sources & SRC(source)) && ggscope_words_contain(domains[i].ops, node->op))
            return &domains[i];
    return is_integer ? &integers : &reals;
}
