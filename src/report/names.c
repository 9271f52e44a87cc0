#include "report/names.h"

#include <string.h>

const char *ggscope_site_name(const struct ggscope_trace_site *site)
{
    if (!ggscope_name_is_made_up(site->name))
        return site->name;
    return ggscope_name_is_made_up(site->source_name) ? "" : site->source_name;
}

/* The latest layer among the nodes that an unnamed one reads. Those of an earlier split are not recorded, so there it
 * is the layer of the node that ran before it. */
static int inherited_layer(const struct ggscope_trace *trace, const int *layers, size_t index)
{
    const struct ggscope_trace_site *site = &trace->sites[index];
    int layer = GGSCOPE_NO_LAYER;
    bool has_producer = false;
    for (size_t j = 0; j < GGSCOPE_PRODUCER_COUNT; j++) {
        if (site->producers[j] && layers[site->producers[j] - trace->sites] > layer)
            layer = layers[site->producers[j] - trace->sites];
        has_producer |= site->producers[j] != NULL;
    }
    const char *source = site->source_name;
    bool reads_copied_node =
        ggscope_name_is_copy(source) && ggscope_name_is_made_up(source) && !strstr(source, "leaf_");
    return !has_producer && reads_copied_node && index > 0 ? layers[index - 1] : layer;
}

/* An unnamed norm reads the layer before, but belongs with the weight that scales it. */
static void claim_norm(const struct ggscope_trace *trace, int *layers, size_t index)
{
    const struct ggscope_trace_site *norm = trace->sites[index].producers[0];
    if (norm && !*ggscope_site_name(norm) && ggscope_ends_with(norm->op, "NORM"))
        layers[norm - trace->sites] = layers[index];
}

void ggscope_trace_layers(const struct ggscope_trace *trace, int *layers)
{
    for (size_t i = 0; i < trace->site_count; i++) {
        const struct ggscope_trace_site *site = &trace->sites[i];
        layers[i] = ggscope_name_layer(ggscope_site_name(site));
        if (site->stored->merged & GGSCOPE_MERGED_NAMES)
            continue;
        if (ggscope_ends_with(site->source_name, ".weight")) {
            layers[i] = layers[i] == GGSCOPE_NO_LAYER ? ggscope_name_layer(site->source_name) : layers[i];
            claim_norm(trace, layers, i);
        } else if (layers[i] == GGSCOPE_NO_LAYER && ggscope_name_is_made_up(site->name)) {
            layers[i] = inherited_layer(trace, layers, i);
        }
    }
}
