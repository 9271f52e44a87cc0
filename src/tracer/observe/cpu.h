/* The CPU backend's graph loop, seen from the thread that calls it. */
#ifndef GGSCOPE_TRACER_OBSERVE_CPU_H
#define GGSCOPE_TRACER_OBSERVE_CPU_H

#include "tracer/observe/observer.h"

/* The start of ggml_cplan, the same in every supported build. */
struct ggml_cplan {
    size_t work_size;
    uint8_t *work_data;
    int n_threads;
    struct ggml_threadpool *threadpool;
    struct ggscope_cpu_callback abort_callback;
};

/* Calls ggml_graph_compute, and gives `watch` a span for each node or fused group. */
int ggscope_cpu_observe(struct ggscope_watch *watch, ggscope_real_graph_compute compute, struct ggml_cgraph *graph,
                        struct ggml_cplan *plan);

#endif
