#include "ggml/graph_view.h"

#include <string.h>

struct ggml_cgraph *ggscope_graph_view(const struct ggscope_ggml *ggml, struct ggml_cgraph *graph, int first, int end,
                                       struct ggscope_graph_view *view)
{
    struct ggscope_graph_view parent;

    memcpy(&parent, graph, offsetof(struct ggscope_graph_view, cleared));
    if (parent.node_count != ggml->graph_n_nodes(graph) || parent.nodes != ggml->graph_nodes(graph))
        return NULL;
    *view = (struct ggscope_graph_view){ .node_count = end - first, .nodes = parent.nodes + first };
    memcpy(view->inherited, parent.inherited, sizeof view->inherited);
    return (struct ggml_cgraph *)view;
}
