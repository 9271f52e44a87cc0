/* A graph with a backend of its own: building it, placing it with ggml's allocator, computing it and timing it. */
#ifndef GGSCOPE_RUN_GRAPH_H
#define GGSCOPE_RUN_GRAPH_H

#include "ggml/binding.h"

/* Start from the first three fields. */
struct ggscope_run_graph {
    const struct ggscope_ggml *ggml;
    struct ggml_backend_device *device;
    int thread_count; /* 0 leaves the backend's default */

    struct ggml_backend *backend;
    struct ggml_context *context;
    struct ggml_cgraph *graph;
    int setup_nodes; /* the graph starts with these, which are neither timed nor counted in its memory */
    struct ggml_gallocr *allocator;
    struct ggml_context *timed_context;
    struct ggml_cgraph *timed; /* the other nodes, `repeats` times over */
    int repeats;
};

/* Gives an empty `graph`, and an empty `context` for that many tensors and their guard bands. Does not touch the
 * device. It may be called again with the same count. False if memory ran out. */
bool ggscope_run_begin(struct ggscope_run_graph *run, size_t tensor_count);
/* Starts the backend, unless it is running. False if there is no device, or it gives no backend. */
bool ggscope_run_open(struct ggscope_run_graph *run);
void ggscope_run_close(struct ggscope_run_graph *run);

/* The most that the nodes hold at once. It is worked out, not allocated, so that a limit can refuse it beforehand. */
uint64_t ggscope_run_peak_bytes(const struct ggscope_run_graph *run);
/* Places the nodes with ggml's allocator, and fills them with poison. False if they do not fit. */
bool ggscope_run_allocate_nodes(struct ggscope_run_graph *run);

/* Computes the whole graph once, and returns ggml's status. */
int ggscope_run_compute(const struct ggscope_run_graph *run, uint64_t *elapsed_ns);
/* Computes all but the setup `repeats` times, as one graph. False if that failed. */
bool ggscope_run_repeat(struct ggscope_run_graph *run, int repeats, uint64_t *elapsed_ns);

#endif
