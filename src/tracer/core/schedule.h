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

typedef int (*ggscope_schedule_function)(struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph);

/* Has the scheduler compute the graph through `compute`. Where ggml's core is sealed, the splits cannot be seen, and
 * the nodes are stepped through the scheduler's callback instead. The session must be open. */
int ggscope_schedule_compute(struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph,
                             ggscope_schedule_function compute);

/* Opens `split` for a graph that a backend is about to get, within a schedule or on its own. */
bool ggscope_schedule_split(struct ggscope_split *split, struct ggml_backend *backend,
                            struct ggml_backend_device *device, struct ggml_cgraph *graph);

/* The program has set a callback of its own on this scheduler, or has taken it off. */
void ggscope_schedule_note_callback(struct ggml_backend_sched *scheduler, ggscope_eval_callback callback);

#endif
