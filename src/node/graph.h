/* What a builder says about its tensors beyond their ops: the order of the graph, and where they lie in memory. It is
 * kept in bits of ggml_tensor.flags that ggml does not use, so it stays with the tensors and needs no allocation. */
#ifndef GGSCOPE_NODE_GRAPH_H
#define GGSCOPE_NODE_GRAPH_H

#include "ggml/binding.h"

/* The flags without those bits, for a copy of the tensor. */
int32_t ggscope_tensor_ggml_flags(const struct ggml_tensor *tensor);

/* A root is computed before the result, whether or not the result needs it. Backends fuse only neighbours, so the order
 * is part of a case. Returns the tensor. */
struct ggml_tensor *ggscope_graph_add_root(struct ggml_tensor *tensor);
/* A view that is an input comes before the roots, where it separates none of them. */
void ggscope_graph_add_input(struct ggml_tensor *tensor);
/* Fills `graph` with the context's inputs and roots in order of creation, and then with the result. */
void ggscope_graph_expand(const struct ggscope_ggml *ggml, struct ggml_context *context, struct ggml_cgraph *graph,
                          struct ggml_tensor *result);

/* Whether ggml's allocator may give this node that source's memory, if nothing reads the source later. */
bool ggscope_tensor_can_overwrite(const struct ggscope_ggml *ggml, const struct ggml_tensor *node, int source);
/* The node gets the source's address without being a view of it, which is how the allocator does it. */
void ggscope_tensor_overwrite(struct ggml_tensor *node, int source);
/* Applies ggscope_tensor_overwrite to every node of the context that can, and is the only reader of that source.
 * Returns how many. */
size_t ggscope_graph_overwrite(const struct ggscope_ggml *ggml, struct ggml_context *context, int source);
/* The tensor for which the memory is allocated: what a view views, what a node overwrites, or else the tensor itself.
 */
const struct ggml_tensor *ggscope_tensor_owner(const struct ggml_tensor *tensor);

/* The kind of buffer that an input lies in. */
enum ggscope_residence {
    GGSCOPE_RESIDENCE_COMPUTE,
    GGSCOPE_RESIDENCE_WEIGHTS, /* one that is marked as holding weights, which some fusions ask for */
    GGSCOPE_RESIDENCE_REPACKED /* the device's first extra buffer type that takes it, as in llama.cpp */
};

/* Applies to the tensor's owner. Returns the tensor. */
struct ggml_tensor *ggscope_tensor_set_residence(struct ggml_tensor *tensor, enum ggscope_residence residence);
enum ggscope_residence ggscope_tensor_residence(const struct ggml_tensor *tensor);

#endif
