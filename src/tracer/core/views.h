/* Putting splits together into graphs where the scheduler itself cannot be seen, as in ollama. A split is a view of
 * the program's graph, so its place there tells where it belongs, and which nodes before it ran out of sight. */
#ifndef GGSCOPE_TRACER_CORE_VIEWS_H
#define GGSCOPE_TRACER_CORE_VIEWS_H

#include "tracer/core/split.h"

/* Fills in the graph and index of `place`, and tells the clients of what came before. False if `split` is no view. */
bool ggscope_views_place(struct ggml_cgraph *split, struct ggscope_split_place *place);

/* The graph that `split` is a view of, or else `split` itself. */
struct ggml_cgraph *ggscope_views_whole(struct ggml_cgraph *split);

/* The leaves of a whole graph, for which ggml has no getter. The count is 0 if they cannot be found. */
struct ggml_tensor **ggscope_views_leaves(struct ggml_cgraph *graph, int32_t *count);

/* Whether this thread is between two splits of such a graph. */
bool ggscope_views_are_open(void);

#endif
