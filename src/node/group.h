/* A group is a run of nodes that a backend computed as one, with what each reads of the others. Its text is a case of
 * the op FUSED, whose parameters are the nodes joined by "+":
 *
 *   FUSED(RMS_NORM(dst=f32[64],src0=f32[64],eps=1e-06)+MUL(dst=f32[64],src0=f32[64],src1=f32[64],src0.from=0))
 *
 * `src0.from=0` says that this source is the result of node 0, and `src1.from=0.src1` that it is that node's src1. The
 * views that lay between the nodes are nodes too, because backends look for them. */
#ifndef GGSCOPE_NODE_GROUP_H
#define GGSCOPE_NODE_GROUP_H

#include "node/node.h"

#define GGSCOPE_GROUP_OP "FUSED"
#define GGSCOPE_GROUP_MAX_NODES 48

/* Where a source comes from. All zeros for one that no earlier node has. */
struct ggscope_link {
    uint8_t node;     /* one more than the earlier node's number */
    uint8_t position; /* 0 for its result, or one more than the number of its source */
};

/* Plain data, like a node, but some 60 kB. Only the first `count` members are set. */
struct ggscope_group {
    size_t count;
    struct ggscope_group_member {
        struct ggscope_node node; /* decoded */
        struct ggscope_link links[GGSCOPE_MAX_SRC];
    } members[GGSCOPE_GROUP_MAX_NODES];
};

/* The links of nodes[index] to the nodes before it. Allocates nothing and needs libc alone. */
void ggscope_group_find_links(struct ggml_tensor *const *nodes, size_t index,
                              struct ggscope_link links[GGSCOPE_MAX_SRC]);
/* Copies and decodes neighbours of a live graph, as ggscope_node_capture_placed does. False if they are too many. */
bool ggscope_group_capture(const struct ggscope_ggml *ggml, struct ggml_tensor *const *nodes, size_t count,
                           struct ggscope_group *out);

/* Appends what stands between the parentheses of FUSED(...). */
void ggscope_group_format(const struct ggscope_group *group, struct ggscope_text *out);
/* After a failure, `out` holds nothing of use. */
enum ggscope_status ggscope_group_parse(const char *params, struct ggscope_group *out, struct ggscope_error *err);

/* As ggscope_node_build, with each node's tensor in `tensors`. ggscope_graph_expand on the last one then gives them as
 * neighbours, in their order. */
enum ggscope_status ggscope_group_build(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                        const struct ggscope_group *group,
                                        struct ggml_tensor *tensors[GGSCOPE_GROUP_MAX_NODES],
                                        struct ggscope_error *err);

#endif
