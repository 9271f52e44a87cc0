/* Some neighbouring nodes of a graph, as a graph. A view keeps its parent's use counts, from which backends decide what
 * to fuse; a new graph of the same nodes has none. Newer builds hide ggml_graph_view, so this does its work. */
#ifndef GGSCOPE_GGML_GRAPH_VIEW_H
#define GGSCOPE_GGML_GRAPH_VIEW_H

#include "ggml/binding.h"

/* The private struct ggml_cgraph. */
struct ggscope_graph_view {
    int size, node_count, leaf_count;
    struct ggml_tensor **nodes, **gradients, **accumulators, **leaves;
    uint64_t inherited[5]; /* use counts, their hash set and the order; builds without use counts read only four */
    uint64_t cleared[21];  /* later fields, first of all the identifier by which a backend knows a graph again */
};

/* The nodes from `first` up to `end`, good while `view` and `graph` are. NULL if this build's graphs are laid out in
 * another way. */
struct ggml_cgraph *ggscope_graph_view(const struct ggscope_ggml *ggml, struct ggml_cgraph *graph, int first, int end,
                                       struct ggscope_graph_view *view);

#endif
