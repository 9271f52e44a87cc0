/* Inside a worker: a verified case many times over in one graph, so that the cost of starting a graph drops out. Each
 * run has nodes of its own, since backends fuse only nodes that are used once, and reads the next of several copies of
 * the weights, which have left the caches by the time that their turn comes again. */
#ifndef GGSCOPE_PERF_LOOP_H
#define GGSCOPE_PERF_LOOP_H

#include "run/check.h"

/* The CPU backend asks for 32 bytes, but its products take up to 1.4 times as long on rows that straddle cache lines.
 */
#define GGSCOPE_PERF_ALIGNMENT 128

/* A tensor that the case's graph reaches. Others are named by their place in the list, or -1. */
struct ggscope_perf_tensor {
    struct ggml_tensor *original;
    int sources[GGSCOPE_MAX_SRC], viewed;
    bool is_weight;
    bool is_repeated; /* each run has its own */
};

/* Start from the first two fields. */
struct ggscope_perf_loop {
    struct ggscope_run_graph *run;
    struct ggscope_run_check *check;

    struct ggscope_perf_tensor tensors[GGSCOPE_CASE_MAX_TENSORS];
    int tensor_count, weight_count;
    uint64_t weight_bytes; /* that one run reads */
    bool are_weights_cold;

    struct ggml_context *copy_context;
    struct ggml_tensor **copies;      /* `weight_count` for each further copy; NULL if there is none */
    int copy_count;                   /* the originals count as one */
    struct ggml_backend_buffer *pool; /* holds the copies, and is kept for the next case */
    size_t pool_size;

    struct ggml_context *graph_context;
    struct ggml_cgraph **graphs; /* several if one has fewer runs than there are copies */
    int graph_count, next_graph;
    int repeats; /* runs in each graph */
};

/* Takes up the case that `run` has just computed. The weights are copied until `cold_bytes` of them are read in turn,
 * unless that needs more than `limit_bytes`. False if the case has too many tensors. */
bool ggscope_perf_loop_open(struct ggscope_perf_loop *loop, uint64_t cold_bytes, uint64_t limit_bytes);
/* Makes graphs of about that many runs. False if memory ran out. */
bool ggscope_perf_loop_repeat(struct ggscope_perf_loop *loop, double repeats);
/* Computes `repeats` runs. False if that failed. */
bool ggscope_perf_loop_compute(struct ggscope_perf_loop *loop, uint64_t *elapsed_ns);

#endif
