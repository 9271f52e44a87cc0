/* Filling the copies of a weight. They add up to hundreds of megabytes, which one thread or a bus is slow to move. */
#ifndef GGSCOPE_PERF_COPY_H
#define GGSCOPE_PERF_COPY_H

#include "run/graph.h"

struct ggscope_perf_copies {
    struct ggml_tensor *weight;
    const char *bytes; /* as the weight was set */
    bool is_repacked;
    struct ggml_tensor *const *tensors; /* every `step`th is a copy of this weight */
    size_t count, step;
};

void ggscope_perf_fill_copies(const struct ggscope_run_graph *run, const struct ggscope_perf_copies *copies);

#endif
