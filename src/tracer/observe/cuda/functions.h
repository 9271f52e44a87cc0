/* The driver's functions that the observer calls itself. Handles are plain pointers here. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_FUNCTIONS_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_FUNCTIONS_H

#include <stdbool.h>

#define GGSCOPE_CUDA_FUNCTIONS(X)                                                                             \
    X(create_event, "cuEventCreate", (void **event, unsigned flags))                                          \
    X(destroy_event, "cuEventDestroy_v2", (void *event))                                                      \
    X(record_event, "cuEventRecord", (void *event, void *stream))                                             \
    X(elapsed_time, "cuEventElapsedTime", (float *milliseconds, void *start, void *end))                      \
    X(is_capturing, "cuStreamIsCapturing", (void *stream, int *status))                                       \
    X(instantiate, "cuGraphInstantiateWithFlags", (void **executable, void *graph, unsigned long long flags)) \
    X(destroy_executable, "cuGraphExecDestroy", (void *executable))

/* Each gives 0 on success. */
extern struct ggscope_cuda_functions {
#define X(member, name, parameters) int(*member) parameters; /* NOLINT(bugprone-macro-parentheses) */
    GGSCOPE_CUDA_FUNCTIONS(X)
#undef X
} ggscope_cuda;

/* False if the program has not loaded a driver that has them all. */
bool ggscope_cuda_functions_find(void);

/* True also for the default stream, about which the hooks know nothing. */
bool ggscope_cuda_stream_may_be_capturing(void *stream);

#endif
