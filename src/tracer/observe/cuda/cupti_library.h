/* NVIDIA's CUPTI, opened at run time. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_CUPTI_LIBRARY_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_CUPTI_LIBRARY_H

#include <stdbool.h>

#include <cupti.h>

#define GGSCOPE_CUPTI_FUNCTIONS(X) \
    X(Subscribe)                   \
    X(GetVersion)                  \
    X(Finalize)                    \
    X(ActivityDisable)             \
    X(EnableCallback)              \
    X(GetCallbackName)             \
    X(GetTimestamp) X(ActivityRegisterCallbacks) X(ActivityEnable) X(ActivityFlushAll) X(ActivityGetNextRecord)

/* cuptiSubscribe is cupti->Subscribe, and so on. */
struct ggscope_cupti {
#define X(name) __typeof__(cupti##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    GGSCOPE_CUPTI_FUNCTIONS(X)
#undef X
    bool is_shared; /* the program had loaded a CUPTI itself */
};

/* Opens $GGSCOPE_CUPTI, or else the CUPTI that goes with the CUDA runtime of the library that holds `module`. */
bool ggscope_cupti_open(const void *module, struct ggscope_cupti *cupti);

#endif
