/* Attention in one op, and the ops that choose which keys it looks at. */
#include "reference/flash_attention.h"

#include "node/layout.h"

#include <string.h>

#define LARGE_VALUES 32
#define FEW_ROWS 4

static bool has(const struct ggscope_job *job, int source)
{
    return job->node->src[source].type[0];
}

static bool plan_indexer(struct ggscope_job *job)
{
    job->terms = job->src[0].ne[0];
    job->cost = 2 * (job->src[0].ne[1] + 1) * (job->terms + 10);
    job->scratch_size = 2 * job->terms;
    return true;
}

/* A key's score: the weighted sum over heads of its rectified products with the queries, plus the mask. */
static struct ggscope_term indexer(struct ggscope_job *job, const int64_t *at)
{
    int64_t size = job->terms;
    double *key = job->scratch;
    double *query = key + size;
    ggscope_tensor_line(&job->src[1], GGSCOPE_INDEX(0, 0, at[0], at[3]), 0, size, key);
    double score = GGSCOPE_AT(&job->src[3], at[0], at[1], 0, at[3] % job->src[3].ne[3]);
    double squares = 0;
    for (int64_t head = 0; head < job->src[0].ne[1]; head++) {
        ggscope_tensor_line(&job->src[0], GGSCOPE_INDEX(0, head, at[1], at[3]), 0, size, query);
        double weight = GGSCOPE_AT(&job->src[2], head, at[1], 0, at[3]);
        score += weight * fmax(ggscope_dot(query, key, size), 0);
        squares += weight * weight * ggscope_dot(query, query, size);
    }
    return ggscope_product_term(score, squares, ggscope_dot(key, key, size), size);
}

enum {
    PICKS = 1,
    SCORES,
    BLOCKS,
    EXTRA_CELLS
};

static void keep_cell(struct ggscope_job *job, const int64_t *at, double cell, struct ggscope_term *out)
{
    const int64_t *ne = job->src[0].ne;
    if (ggscope_within((int64_t)cell, job->dst.ne[0]))
        out[(int64_t)cell].value = GGSCOPE_AT(&job->src[0], (int64_t)cell, at[1] % ne[1], at[2] % ne[2], at[3] % ne[3]);
}

static void keep_pick(struct ggscope_job *job, const int64_t *at, int64_t pick, struct ggscope_term *out)
{
    struct ggscope_tensor *scores = &job->src[SCORES];
    struct ggscope_tensor *blocks = &job->src[BLOCKS];
    if (has(job, SCORES) &&
        (!ggscope_within(pick, scores->ne[0]) || GGSCOPE_AT(scores, pick, at[1], at[2], at[3]) == -INFINITY))
        return;
    if (!has(job, BLOCKS))
        keep_cell(job, at, (double)pick, out);
    for (int64_t i = 0; ggscope_within(pick, blocks->ne[1]) && i < blocks->ne[0]; i++)
        keep_cell(job, at, GGSCOPE_AT(blocks, i, pick), out);
}

static void top_k_mask(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out)
{
    for (int64_t i = 0; i < job->dst.ne[0]; i++)
        out[i] = ggscope_exact(-INFINITY);
    for (int64_t i = 0; i < job->src[PICKS].ne[0]; i++)
        keep_pick(job, at, (int64_t)GGSCOPE_AT(&job->src[PICKS], i, at[1], at[2], at[3]), out);
    for (int64_t i = 0; i < job->src[EXTRA_CELLS].ne[0]; i++)
        keep_cell(job, at, GGSCOPE_AT(&job->src[EXTRA_CELLS], i, at[1], at[2], at[3]), out);
}

/* With n_kv_max the program promises that no row has more open cells. */
static void arrange_attention_mask(struct ggscope_draw *draw)
{
    int64_t columns = draw->tensor->ne[0];
    int64_t most = ggscope_node_integer(draw->node, "n_kv_max");
    if (most <= 0 || most >= columns) {
        ggscope_arrange_mask(draw);
        return;
    }
    int64_t row[4] = { 0 };
    do {
        for (int64_t share = 0; share < most; share++) {
            int64_t first = share * columns / most;
            int64_t end = (share + 1) * columns / most;
            int64_t open = first + ggscope_random_below(&draw->random, end - first);
            ggscope_draw_set_run(draw, first, open, row, -INFINITY);
            ggscope_draw_set_run(draw, open + 1, end, row, -INFINITY);
        }
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

static void amplify_last_cells(struct ggscope_draw *draw, double factor)
{
    const int64_t *ne = draw->tensor->ne;
    bool are_values_keys = draw->node->src[1].storage == draw->node->src[2].storage;
    if (ne[1] <= 2 * LARGE_VALUES || are_values_keys)
        return;
    for (int64_t plane = 0; plane < ne[2] * ne[3]; plane++)
        for (int64_t row = ne[1] - LARGE_VALUES; row < ne[1]; row++)
            ggscope_draw_amplify(draw, 0, GGSCOPE_INDEX(0, row, plane % ne[2], plane / ne[2]), factor);
}

/* Rounding one heavy key's logit scales its whole row, and a few rows cannot tell that from a fault. */
static bool has_few_rows(const struct ggscope_node *node)
{
    return node->dst.ne[1] * node->dst.ne[2] * node->dst.ne[3] <= FEW_ROWS;
}

/* A sum over many keys in f16 is noisy. The last values are made so large that they add as much to the result as all
 * the others and more, with little noise of their own. A dropped tail or a wrong scale then stands out. With a softcap
 * the other keys are heavier. */
static void arrange_values(struct ggscope_draw *draw)
{
    double gain = has_few_rows(draw->node) && ggscope_node_real(draw->node, "logit_softcap") != 0 ? 4 : 1;
    amplify_last_cells(draw, fmin(gain * fmax((double)draw->tensor->ne[1] / 48, 2), 1000));
}

/* The large values then have about equal weights. */
static void arrange_keys(struct ggscope_draw *draw)
{
    if (has_few_rows(draw->node))
        amplify_last_cells(draw, 0.25);
}

static void arrange_queries(struct ggscope_draw *draw)
{
    if (has_few_rows(draw->node) && strcmp(draw->node->src[1].type, "bf16") == 0)
        ggscope_draw_change_all(draw, ggscope_noise_cut_to_bf16);
}

/* An error in a logit is shared by a whole row of the result, so no count of outputs would average it out. */
static enum ggscope_steps query_steps(const struct ggscope_node *node)
{
    const struct ggscope_layout_block *block = ggscope_layout_block_find(node->src[1].type);
    return block && block->elements > 1 ? GGSCOPE_WHOLE_STEPS : GGSCOPE_NO_STEPS;
}

/* Makes logits about 1 in size whatever the scale, or more so that logit_softcap has an effect. */
static double query_unit(const struct ggscope_node *node)
{
    double gain = fabs((double)ggscope_node_real(node, "scale")) * sqrt((double)node->src[0].ne[0]);
    return (ggscope_node_real(node, "logit_softcap") == 0 ? 3 : has_few_rows(node) ? 4 : 9) / fmax(gain, 0.25);
}

static double pick_count(const struct ggscope_node *node)
{
    return (double)(node->src[2].type[0]   ? node->src[2].ne[0]
                    : node->src[3].type[0] ? node->src[3].ne[1]
                                           : node->dst.ne[0]);
}

GGSCOPE_UNIT(src0_columns, src[0], 0)
GGSCOPE_UNIT(src1_rows, src[1], 1)
GGSCOPE_UNIT(bias_table_size, src[GGSCOPE_ATTENTION_BIAS_TABLE], 0)

static const ggscope_domains attention_domains = {
    [0] = { -1, 1, .unit = query_unit, .arrange = arrange_queries, .steps = query_steps },
    [1] = { -1, 1, .arrange = arrange_keys },
    [2] = { -1, 1, .arrange = arrange_values },
    [3] = { -2, 1, .arrange = arrange_attention_mask },
    [4] = { .low = 0, .high = 6 },
    [GGSCOPE_ATTENTION_BIAS_INDICES] = { 0, 1, .unit = bias_table_size },
    [GGSCOPE_ATTENTION_ROWS] = { 0, 1, .unit = src1_rows, .arrange = ggscope_arrange_distinct },
};
static const ggscope_domains lightning_indexer_domains = { [3] = { -2, 1, .arrange = ggscope_arrange_mask } };
static const ggscope_domains top_k_mask_domains = {
    [0] = { -2, 1, .arrange = ggscope_arrange_mask },
    [1] = { 0, 1, .unit = pick_count, .arrange = ggscope_arrange_distinct },
    [2] = { -2, 1, .arrange = ggscope_arrange_mask },
    [3] = { 0, 1, .unit = src0_columns },
    [4] = { 0, 1, .unit = src0_columns },
};

const struct ggscope_definition ggscope_reference_attention_ops[] = {
    { "FLASH_ATTN_EXT", GGSCOPE_TOLERANCE_ATTENTION, attention_domains, .reals = "scale max_bias logit_softcap",
      .integers = "prec", .walks_planes_first = true, .main_source = 2, .plan = ggscope_attention_plan,
      .row = ggscope_attention_row },
    { "LIGHTNING_INDEXER", GGSCOPE_TOLERANCE_F16_FACTORS, lightning_indexer_domains, .plan = plan_indexer,
      .element = indexer },
    { "TOP_K_MASK", GGSCOPE_TOLERANCE_EXACT, top_k_mask_domains, .row = top_k_mask },
    { 0 },
};
