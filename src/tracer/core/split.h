/* Tracing what one backend is given in one call, whole or a node at a time. */
#ifndef GGSCOPE_TRACER_CORE_SPLIT_H
#define GGSCOPE_TRACER_CORE_SPLIT_H

#include "tracer/core/backend.h"

/* Start from { 0 }. */
struct ggscope_split {
    struct ggscope_backend *backend; /* held; NULL while the split is not open */
    struct ggscope_plan *plan;       /* NULL if no client needs nodes */
    struct ggscope_submission *submission;
    struct ggml_tensor **nodes;
    int32_t node_count;
    uint64_t start_ns;
    bool is_stepped;
    bool is_described; /* the plan was refreshed before the run */
    bool is_estimated; /* its launches are not timed, and share its busy time as in a sample */
    bool was_busy;
};

struct ggscope_split_place {
    struct ggml_backend *backend; /* NULL for ggml_graph_compute */
    struct ggml_backend_device *device;
    uint64_t graph; /* from ggscope_graph_signature */
    uint32_t index;
    bool is_stepped_by_caller; /* if it is stepped at all */
};

/* Marks the thread busy until the split is closed. False if it cannot be traced. */
bool ggscope_split_open(struct ggscope_split *split, const struct ggscope_split_place *place,
                        struct ggml_tensor **nodes, int32_t node_count);
/* Does nothing to a split that is not open. */
void ggscope_split_close(struct ggscope_split *split);

/* Computes `graph`, whose nodes are the split's, through `compute`, in the way that the mode and the device ask for. */
int ggscope_split_compute(struct ggscope_split *split, struct ggml_cgraph *graph,
                          int (*compute)(struct ggml_cgraph *graph, void *user), void *user);

/* What a client gets that computes splits itself. */
struct ggscope_split_call {
    struct ggscope_split *split;
    struct ggml_cgraph *graph;
    /* Gives any graph to the split's backend, unobserved. */
    int (*compute)(struct ggml_cgraph *graph, void *user);
    void *user;
    /* Gives it the split's own graph, observed and never stepped. Call it at most once. */
    int (*compute_whole)(const struct ggscope_split_call *call);
};

/* Tells the clients of a split that has run already, with nothing seen of it but its nodes. */
void ggscope_split_emit_unseen(const struct ggscope_split_place *place, struct ggml_tensor **nodes, int32_t node_count);

/* For a caller that steps by itself. Begin gives false for a node that needs no computing; otherwise compute the node,
 * wait for the backend, and call end. */
bool ggscope_split_step_begin(struct ggscope_split *split, int32_t position);
void ggscope_split_step_end(struct ggscope_split *split, int32_t position, bool succeeded);

#endif
