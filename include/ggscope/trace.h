/* Tracing a program that `ggscope trace` cannot see into, because its ggml is linked statically and stripped.
 *
 * Link with -lggscope-trace, after all other libraries. Call ggscope_trace_start once, and compute graphs
 * through the two macros below. While nothing is being traced they only call ggml. A static ggml's GPU backends are
 * traced one node at a time, as with --step. */
#ifndef GGSCOPE_TRACE_H
#define GGSCOPE_TRACE_H

#include <ggscope/ggscope.h>

#ifdef __cplusplus
extern "C" {
#endif

struct ggml_backend_sched;
struct ggml_cgraph;

/* Starts tracing the ggml that `lookup` knows: pass ggscope_static_lookup from ggscope/static.h. Under `ggscope trace`
 * it joins that recording. Otherwise it records to `path`, for `ggscope report`; if that is NULL it does nothing and
 * gives GGSCOPE_ERR_MISSING. The file needs no closing. Once it has succeeded, further calls do nothing. */
GGSCOPE_API enum ggscope_status ggscope_trace_start(const char *path, ggscope_lookup lookup, void *user,
                                                    struct ggscope_error *err);

/* Drop-in replacements for ggml_backend_graph_compute and ggml_backend_sched_graph_compute. Where the backends'
 * tables cannot be used, the second takes the scheduler's evaluation callback for itself, and leaves none set. */
#define ggscope_trace_graph_compute(backend, graph)                                                            \
    ((enum ggml_status)ggscope_trace_graph((ggscope_graph_function)(void (*)(void))ggml_backend_graph_compute, \
                                           backend, graph))
#define ggscope_trace_sched_graph_compute(scheduler, graph)                                                          \
    ((enum ggml_status)ggscope_trace_sched((ggscope_sched_function)(void (*)(void))ggml_backend_sched_graph_compute, \
                                           scheduler, graph))

/* What the macros call. `compute` is ggml's own function, and the result is its ggml_status. */
typedef int (*ggscope_graph_function)(struct ggml_backend *backend, struct ggml_cgraph *graph);
typedef int (*ggscope_sched_function)(struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph);

GGSCOPE_API int ggscope_trace_graph(ggscope_graph_function compute, struct ggml_backend *backend,
                                    struct ggml_cgraph *graph);
GGSCOPE_API int ggscope_trace_sched(ggscope_sched_function compute, struct ggml_backend_sched *scheduler,
                                    struct ggml_cgraph *graph);

#ifdef __cplusplus
}
#endif

#endif
