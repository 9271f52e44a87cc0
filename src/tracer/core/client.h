/* A client listens to what the tracer sees. Events come on the program's threads, several of them at once, but those
 * of one backend come under its lock. Times are CLOCK_MONOTONIC nanoseconds, and 0 where nothing is timed. */
#ifndef GGSCOPE_TRACER_CORE_CLIENT_H
#define GGSCOPE_TRACER_CORE_CLIENT_H

#include "base/error.h"
#include "tracer/observe/compile.h"
#include "tracer/observe/run.h"

struct ggscope_backend;
struct ggscope_offer;
struct ggscope_plan;
struct ggscope_split;
struct ggscope_split_call;
struct ggscope_submission;
struct ggscope_tracer_device;

/* Each device, backend, plan and planned node has a pointer for each client, which starts as NULL. */
struct ggscope_client_data {
#define GGSCOPE_CLIENT(name) void *name; /* NOLINT(bugprone-macro-parentheses) */
#include "tracer/parts.def"
};

/* `from` and `to` are devices' names, or "host" for the program's own memory. */
struct ggscope_tracer_copy {
    const char *from, *to, *tensor_name;
    uint64_t bytes, start_ns, elapsed_ns;
    const struct ggml_tensor *destination; /* with `host_bytes`, for an upload that `uploading` may miss */
    const void *host_bytes;
    struct ggml_backend_device *awaited; /* if this device is remote, the time includes its answer; or NULL */
};

/* Only `is_wanted` is required. */
struct ggscope_client {
    bool (*is_wanted)(void); /* by the environment */
    /* Whether launches must be tied to nodes. If no client needs that, there are no plans, steps or copies, and none of
     * the events that follow `launched` below. */
    bool needs_nodes;
    void (*loaded)(void); /* before the program's main function, which may change its user or its environment */
    /* The first graph has arrived. It may set the session's `is_timed` and `steps_all`. */
    enum ggscope_status (*start)(struct ggscope_error *err);
    void (*process_began)(void); /* after `start`, and again in a forked child that computes */
    /* A sentence on what could not be seen. A footnote casts no doubt on what was. */
    void (*note)(const char *text, bool is_footnote);
    /* It has its observer, or is stepped from now on. `why` it is stepped or has no observer may be NULL. */
    void (*device_changed)(struct ggscope_tracer_device *device, bool is_stepped, const char *why);
    /* The program hands a graph to ggml. This can come before `start`, unless a tensor is unplaceable. */
    void (*graph_offered)(const struct ggscope_offer *offer);
    void (*abort_averted)(void); /* ggml came back from this thread's offer, in spite of such a tensor */
    void (*graph_began)(void);
    /* Follows that: the whole graph, with its inputs filled in, and its ggscope_graph_signature. */
    void (*graph_described)(struct ggml_cgraph *graph, uint64_t signature);
    /* The backend's call has returned, for a whole split or for one step. */
    void (*launched)(const struct ggscope_split *split);

    void (*split_began)(const struct ggscope_split *split);
    /* The node at this position is new, or differs from the one that the plan had there. */
    void (*node_changed)(const struct ggscope_split *split, int32_t position);
    void (*split_started)(const struct ggscope_split *split); /* it is described, and goes to the backend now */
    void (*node_reached)(const struct ggscope_split *split, int32_t position); /* or GGSCOPE_NO_NODE */
    /* What became of `count` nodes from `first` on; `untied` has the launches that belong to none. */
    void (*nodes_ran)(const struct ggscope_split *split, int32_t first, int32_t count,
                      const struct ggscope_node_outcome *outcomes, const struct ggscope_node_outcome *untied);
    /* A GPU's times come after its split has ended. GGSCOPE_NO_NODE has the time that belongs to no node. */
    void (*node_timed)(const struct ggscope_submission *submission, int32_t position, enum ggscope_execution execution,
                       uint64_t start_ns, uint64_t elapsed_ns);
    /* Those were all of a queued run's times. If the run `measures_busy`, they were divided as in a sample. */
    void (*submission_timed)(const struct ggscope_submission *submission);
    void (*split_ended)(const struct ggscope_split *split, uint64_t elapsed_ns);
    void (*compiled)(const struct ggscope_tracer_device *device, struct ggscope_compiled compiled);
    void (*threads_used)(int thread_count); /* by the CPU backend, for the graph that it has just computed */
    /* Its device has finished all that it was given. The times are collected between these two. */
    void (*backend_finished)(const struct ggscope_backend *backend);
    void (*backend_idle)(struct ggscope_backend *backend);
    void (*copied)(const struct ggscope_tracer_copy *copy);

    /* The program gives a tensor these bytes. This can come before `start`. */
    void (*uploading)(const struct ggml_tensor *tensor, const void *bytes, size_t offset, size_t size);
    /* Computes each split in the tracer's place, and returns ggml's status. At most one client has it. */
    int (*compute)(const struct ggscope_split_call *call);
};

#define GGSCOPE_CLIENT(name) extern const struct ggscope_client ggscope_client_##name;
#include "tracer/parts.def"

/* The clients that are wanted in this process, ending in NULL. */
extern const struct ggscope_client *ggscope_clients[];

#define GGSCOPE_EMIT(event, ...)                                                          \
    do {                                                                                  \
        for (const struct ggscope_client **client = ggscope_clients; *client; client++) { \
            if ((*client)->event)                                                         \
                (*client)->event(__VA_ARGS__);                                            \
        }                                                                                 \
    } while (0)

#endif
