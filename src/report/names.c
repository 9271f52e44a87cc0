#include "report/names.h"

const char *ggscope_site_name(const struct ggscope_trace_site *site)
{
    if (!ggscope_name_is_made_up(site->name))
        return site->name;
    return ggscope_name_is_made_up(site->source_name) ? "" : site->source_name;
}

void ggscope_trace_layers(const struct ggscope_trace *trace, int *layers)
{
    for (size_t i = 0; i < trace->site_count; i++) {
        const struct ggscope_trace_site *site = &trace->sites[i];
        layers[i] = ggscope_name_layer(ggscope_site_name(site));
        if (layers[i] != GGSCOPE_NO_LAYER || site->stored->merged)
            continue;
        if (ggscope_ends_with(site->source_name, ".weight")) {
            layers[i] = ggscope_name_layer(site->source_name);
        } else if (ggscope_name_is_made_up(site->name)) {
            for (size_t j = 0; j < GGSCOPE_PRODUCER_COUNT; j++)
                if (site->producers[j] && layers[site->producers[j] - trace->sites] > layers[i])
                    layers[i] = layers[site->producers[j] - trace->sites];
        }
    }
}
