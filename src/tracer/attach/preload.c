/* The way in through LD_PRELOAD: this library exports ggml's functions, and the loader finds these first. */
#include "os/interpose.h"
#include "tracer/attach/start.h"
#include "tracer/hooks.h"

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define X(result, name, parameters, arguments, ...)                               \
    GGSCOPE_HOOK result ggml_##name parameters;                                   \
    result ggml_##name parameters                                                 \
    {                                                                             \
        GGSCOPE_REAL(ggml_##name);                                                \
        return ggscope_on_##name(real, GGSCOPE_CALLER, GGSCOPE_UNWRAP arguments); \
    }
#define WIDE(name, parameters, arguments) X(void, name, parameters, arguments, PROGRAM)
#include "tracer/hooks.def"
/* NOLINTEND(bugprone-macro-parentheses) */

/* Calls within ggml's core bypass the loader after static linking, -Bsymbolic or inlining by clang. clang inlines only
 * within a file: other files still import the first function below, but none uses the second. */
bool ggscope_preload_sees_splits(const void *core)
{
    return ggscope_os_object_calls_hook(core, "ggml_backend_graph_compute_async") &&
           ggscope_os_object_calls_hook(core, "ggml_backend_sched_get_tensor_backend");
}

static bool attach(const struct ggscope_ggml *ggml)
{
    return ggscope_preload_sees_splits(ggscope_os_function_address((ggscope_os_function)ggml->tensor_overhead));
}

const struct ggscope_way_in ggscope_way_in_preload = { .attach = attach };
