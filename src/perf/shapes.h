/* What `perf` times when no case is named: the shapes of common models. */
#ifndef GGSCOPE_PERF_SHAPES_H
#define GGSCOPE_PERF_SHAPES_H

#include <stdbool.h>

struct ggscope_perf_shape {
    const char *model; /* and what the model does with it */
    const char *op, *params;
    bool needs_gpu; /* a processor would take seconds over each run */
};

/* Ends with an empty one. */
extern const struct ggscope_perf_shape ggscope_perf_shapes[];

#endif
