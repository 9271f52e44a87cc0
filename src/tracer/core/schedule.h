/* A graph in the hands of ggml's scheduler, which cuts it into splits and copies their inputs. */
#ifndef GGSCOPE_TRACER_CORE_SCHEDULE_H
#define GGSCOPE_TRACER_CORE_SCHEDULE_H

#include "tracer/core/split.h"

#define GGSCOPE_MAX_SPLIT_INPUTS 64

struct ggscope_schedule {
    uint64_t graph;
    uint32_t split_count;
    /* The next split's inputs whose copy has not been seen. A backend may make it without any exported function. */
    struct ggscope_split_input {
        const struct ggml_tensor *tensor;
        struct ggml_backend *source;
    } inputs[GGSCOPE_MAX_SPLIT_INPUTS];
    size_t input_count;
};

/* The graph that this thread's scheduler is computing, or NULL. */
extern GGSCOPE_THREAD_LOCAL struct ggscope_schedule *ggscope_thread_schedule;

/* Opens `split` for a graph that a backend is about to get, within a schedule or on its own. */
bool ggscope_schedule_split(struct ggscope_split *split, struct ggml_backend *backend,
                            struct ggml_backend_device *device, struct ggml_cgraph *graph);

#endif
