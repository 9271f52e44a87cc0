/* Where a model's weights and cache lie, and which of those facts each node that missed the GPU is due to. */
#ifndef GGSCOPE_ADVICE_PLACEMENT_H
#define GGSCOPE_ADVICE_PLACEMENT_H

#include "advice/advice.h"

enum {
    GGSCOPE_K,
    GGSCOPE_V
};

/* Sizes are those of the weights that are multiplied with, which leaves out little. */
struct ggscope_layer {
    double host_bytes, expert_bytes; /* the second is part of the first */
    bool has_gpu_weights;
    bool has_host_cache, has_gpu_cache;
    double cache_bytes[2]; /* of K and V; 0 in builds that write the cache through small views */
};

/* What one cause cost. */
struct ggscope_placement_cost {
    uint64_t runs, node_ns;
    uint64_t split_runs; /* of the splits that it put on the CPU */
    uint64_t copy_count, copy_bytes, copy_ns;
    const struct ggscope_trace_site *example; /* its costliest node */
};

struct ggscope_placement {
    struct ggscope_layer *layers; /* by the number in "blk.3.attn_q.weight" */
    size_t layer_count, layer_capacity;
    struct ggscope_layer output, others; /* the last product; and weights with any other name */
    struct ggscope_intern
        host_patterns; /* the names of the host's weights outside whole layers, as blk.*.ffn_up.weight */
    struct ggscope_placement_cost costs[GGSCOPE_FINDING_COUNT];
};

/* False if memory ran out. Free it either way. */
bool ggscope_placement_make(const struct ggscope_report *report, struct ggscope_placement *out);
void ggscope_placement_free(struct ggscope_placement *placement);

/* Whether the whole layer is in host memory. */
bool ggscope_layer_is_on_cpu(const struct ggscope_layer *layer);

struct ggscope_cache_types {
    char refused[2][GGSCOPE_TYPE_NAME_SIZE], wanted[2][GGSCOPE_TYPE_NAME_SIZE]; /* "" for a side that is not at fault */
    bool was_asked; /* the GPU said that it accepts `wanted`; otherwise that is only the usual type */
};

/* Whether the node was refused for the type of a KV cache. */
bool ggscope_site_cache_refusal(const struct ggscope_trace_site *site, struct ggscope_cache_types *out);

#endif
