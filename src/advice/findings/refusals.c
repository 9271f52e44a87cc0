/* op-refused: a finding for each op that fell back for any other reason than the cache's type. */
#include "advice/adviser.h"

#include <string.h>

#define MOST_OPS 8

static bool is_refusal(const struct ggscope_row *row)
{
    struct ggscope_cache_types types;
    return row->cause != GGSCOPE_CAUSE_PLACEMENT && row->costliest &&
           !ggscope_site_cache_refusal(row->costliest, &types);
}

/* Some ops are there only because an option asked for them. */
static void avoid_op(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                     const struct ggscope_row *row)
{
    struct ggscope_node node;
    if (strcmp(row->op, "FLASH_ATTN_EXT") == 0 && ggscope_trace_node(row->costliest, &node)) {
        const char *v = node.src[2].type;
        if (v[0] == 'q' || v[0] == 'i')
            ggscope_finding_say(finding, "Flash attention cannot be turned off while the V cache is quantized.");
        else if (ggscope_adviser_fix(adviser, finding, GGSCOPE_SETTING_FLASH_ATTENTION, "off"))
            ggscope_finding_say(finding,
                                "Without flash attention the scores are stored: at least %s more of GPU memory.",
                                ggscope_quantity_size(sizeof(float) * (double)node.src[0].ne[1] *
                                                      (double)node.src[0].ne[2] * (double)node.src[1].ne[1])
                                    .text);
    } else if (strcmp(row->op, "CONV_2D") == 0 && ggscope_trace_node(row->costliest, &node)) {
        ggscope_adviser_fix(adviser, finding, GGSCOPE_SETTING_DIFFUSION_CONV_DIRECT, NULL);
        ggscope_adviser_fix(adviser, finding, GGSCOPE_SETTING_VAE_CONV_DIRECT, NULL);
        const int64_t *kernel = node.src[0].ne, *result = node.dst.ne;
        double values = (double)(kernel[0] * kernel[1] * kernel[2]) * (double)(result[0] * result[1] * result[3]);
        if (finding->fix.size)
            ggscope_finding_say(finding, "Through im2col, its costliest node needs %s more of GPU memory.",
                                ggscope_quantity_size(2 * values).text);
    }
}

/* The rows of one op differ in their reason or device. The costliest comes first, and speaks for all. */
static void add_op(struct ggscope_adviser *adviser, const struct ggscope_row *first, bool takes_copies)
{
    const struct ggscope_summary *fallbacks = &adviser->report->fallbacks;
    struct ggscope_placement_cost cost = { 0 };
    if (takes_copies)
        cost = adviser->placement.costs[GGSCOPE_FINDING_OP_REFUSED];
    cost.runs = cost.node_ns = 0;
    for (const struct ggscope_row *row = first; row < fallbacks->rows + fallbacks->count; row++) {
        if (strcmp(row->op, first->op) == 0 && is_refusal(row)) {
            cost.runs += row->runs;
            cost.node_ns += row->elapsed_ns;
        }
    }
    struct ggscope_advice_finding *finding =
        ggscope_adviser_add(adviser, GGSCOPE_FINDING_OP_REFUSED, cost.node_ns + cost.copy_ns);
    ggscope_finding_say(finding, "%s ran on the CPU (", first->op);
    ggscope_fallback_reason(first, &finding->text);
    ggscope_finding_say(finding, ").");
    ggscope_adviser_say_cost(adviser, finding, &cost);
    if (first->cause == GGSCOPE_CAUSE_UNSUPPORTED)
        avoid_op(adviser, finding, first);
}

void ggscope_find_refusals(struct ggscope_adviser *adviser)
{
    const struct ggscope_summary *fallbacks = &adviser->report->fallbacks;
    const char *ops[MOST_OPS];
    size_t count = 0;
    bool has_given_copies = false;
    for (size_t i = 0; i < fallbacks->count && count < MOST_OPS; i++) {
        const struct ggscope_row *row = &fallbacks->rows[i];
        /* With no work on the GPU, a refusal is not what put the node on the CPU. */
        bool is_new = adviser->gpu && is_refusal(row);
        for (size_t j = 0; is_new && j < count; j++)
            is_new = strcmp(ops[j], row->op) != 0;
        if (!is_new)
            continue;
        ops[count++] = row->op;
        add_op(adviser, row, !has_given_copies && row->cause == GGSCOPE_CAUSE_UNSUPPORTED);
        has_given_copies |= row->cause == GGSCOPE_CAUSE_UNSUPPORTED;
    }
}
