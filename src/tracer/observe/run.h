/* One run of a graph on one backend: the events seen meanwhile, tied to the graph's nodes. This is logic alone. The
 * observers feed it, and docs/observers.md explains the rules. */
#ifndef GGSCOPE_TRACER_OBSERVE_RUN_H
#define GGSCOPE_TRACER_OBSERVE_RUN_H

#include "ggml/abi.h"

#define GGSCOPE_NO_NODE (-1)

/* What ties a launch to a node. */
enum ggscope_attribution {
    GGSCOPE_ATTRIBUTION_NONE,    /* nothing is observed */
    GGSCOPE_ATTRIBUTION_ALONE,   /* the run has one node */
    GGSCOPE_ATTRIBUTION_WALK,    /* the backend calls ggml_is_empty on each node that it reaches */
    GGSCOPE_ATTRIBUTION_ADDRESS, /* a launch tells where it writes */
    GGSCOPE_ATTRIBUTION_NAMES,   /* the backend names the nodes of each launch */
    GGSCOPE_ATTRIBUTION_SPANS    /* the CPU backend: a walk, and a call at the end of each node or fused group */
};

enum ggscope_launch_kind {
    GGSCOPE_LAUNCH_KERNEL,
    GGSCOPE_LAUNCH_TRANSFER, /* a copy or fill on the device */
    GGSCOPE_LAUNCH_SPAN,     /* the CPU backend's time on a node, which is not counted as a launch */
    GGSCOPE_LAUNCH_COMPILE   /* device time spent compiling, which belongs to no node */
};

struct ggscope_launch {
    int32_t node;
    enum ggscope_launch_kind kind;
    uint64_t count;
    uint64_t start_ns; /* both 0 while the time is unknown */
    uint64_t end_ns;
    const char *name; /* the kernel's, or NULL; it lasts, and equal names have one address */
};

enum ggscope_execution {
    GGSCOPE_EXECUTION_RAN,
    GGSCOPE_EXECUTION_FUSED,
    GGSCOPE_EXECUTION_HOST,
    GGSCOPE_EXECUTION_NO_WORK,
    GGSCOPE_EXECUTION_UNKNOWN,
    GGSCOPE_EXECUTION_NOT_RUN /* the graph failed or was aborted first */
};

struct ggscope_node_outcome {
    enum ggscope_execution execution;
    uint64_t kernels;
    uint64_t transfers;
};

/* Start from { 0 }. It can be started again and again, and keeps its memory. */
struct ggscope_run {
    struct ggml_tensor **nodes; /* the graph's own array: good only until the run is judged */
    int32_t node_count;
    const bool *work; /* optional: ggscope_has_work by node, which spares reading tensors that have left the cache */
    enum ggscope_attribution attribution;
    bool timed;          /* launch by launch */
    bool measures_busy;  /* in place of that, only `busy_ns` is wanted */
    uint64_t size_class; /* equal for runs of one split with about the same sizes; 0 if not known */
    bool incomplete;     /* events were missed, so a node without a launch proves nothing */

    int32_t cursor;            /* the node that the backend is at */
    const void *cursor_caller; /* the code that announced it */
    bool *reached;             /* by node */
    size_t reached_capacity;

    struct ggscope_launch *launches; /* in the order of issue */
    size_t launch_count;
    size_t launch_capacity;
    size_t unnamed_spans; /* at the end of `launches` */
    bool span_named;      /* the open span has announced its node */

    /* From the first launch's start to the last one's end, where the observer knows more than `launches` tells. */
    uint64_t device_ns;
    uint64_t busy_ns;         /* the part of that in which the device had work; 0 if it was not measured */
    bool busy_is_upper_bound; /* the device may have waited for the host meanwhile */
    const char *why_untimed;  /* why some launches of a timed run got no time, with no full stop; or NULL */

    void (*on_reach)(void *user, int32_t node); /* optional; the node may be GGSCOPE_NO_NODE */
    void *user;
};

/* False if memory ran out. */
bool ggscope_run_start(struct ggscope_run *run, struct ggml_tensor **nodes, int32_t node_count,
                       enum ggscope_attribution attribution, bool timed);
void ggscope_run_free(struct ggscope_run *run);

/* The code at `caller` asked whether `tensor` is empty. */
void ggscope_run_reach(struct ggscope_run *run, const struct ggml_tensor *tensor, const void *caller);

/* Each of these adds a launch, and gives NULL if memory ran out. The pointer is good until the next one. */
struct ggscope_launch *ggscope_run_launch(struct ggscope_run *run, enum ggscope_launch_kind kind);
/* Consecutive launches for one node share an entry. */
struct ggscope_launch *ggscope_run_launch_writing(struct ggscope_run *run, const void *address);
/* The launch is the first node's, and the others are fused with it. With no node it is untied. */
struct ggscope_launch *ggscope_run_launch_naming(struct ggscope_run *run, struct ggml_tensor *const *nodes, int count);
struct ggscope_launch *ggscope_run_close_span(struct ggscope_run *run);

/* All threads have left the span that was closed last, so whatever happens now happens in the next node. */
void ggscope_run_open_span(struct ggscope_run *run);

/* Gives each node's outcome, and in `untied` the launches that belong to none. */
void ggscope_run_judge(struct ggscope_run *run, bool succeeded, struct ggscope_node_outcome *outcomes,
                       struct ggscope_node_outcome *untied);

/* Whether the walk came to a node with work, and nothing was launched for it. */
bool ggscope_run_has_node_without_launch(const struct ggscope_run *run);

/* Kernels and transfers. */
uint64_t ggscope_run_total(const struct ggscope_run *run);

#endif
