/* The way in for a program that links the tracer, and calls it through ggscope/trace.h. */
#include <ggscope/trace.h>

#include "tracer/core/session.h"

enum ggscope_status ggscope_trace_start(const char *path, ggscope_lookup lookup, void *user, struct ggscope_error *err)
{
    if (!lookup)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "ggscope_trace_start needs a way to look up ggml's functions");
    return ggscope_session_start(path, lookup, user, err);
}

int ggscope_trace_graph(ggscope_graph_function compute, struct ggml_backend *backend, struct ggml_cgraph *graph)
{
    return ggscope_on_backend_graph_compute(compute, GGSCOPE_BOUND_CALLER, backend, graph);
}

int ggscope_trace_sched(ggscope_sched_function compute, struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph)
{
    return ggscope_on_backend_sched_graph_compute(compute, GGSCOPE_BOUND_CALLER, scheduler, graph);
}
