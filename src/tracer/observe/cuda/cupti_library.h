/* NVIDIA's CUPTI, opened at run time. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_CUPTI_LIBRARY_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_CUPTI_LIBRARY_H

#include <stdbool.h>

#include <cupti.h>

#define GGSCOPE_CUPTI_FUNCTIONS(X)  \
    X(Subscribe)                    \
    X(Unsubscribe)                  \
    X(GetResultString)              \
    X(GetVersion)                   \
    X(Finalize)                     \
    X(ActivityDisable)              \
    X(ActivityGetNumDroppedRecords) \
    X(EnableCallback)               \
    X(GetCallbackName)              \
    X(GetTimestamp) X(ActivityRegisterCallbacks) X(ActivityEnable) X(ActivityFlushAll) X(ActivityGetNextRecord)

/* cuptiSubscribe is cupti->Subscribe, and so on. */
struct ggscope_cupti {
#define X(name) __typeof__(cupti##name) *name; /* NOLINT(bugprone-macro-parentheses) */
    GGSCOPE_CUPTI_FUNCTIONS(X)
#undef X
    bool is_shared;     /* the program had loaded a CUPTI itself */
    char failure[2048]; /* why none could be opened, with the command that brings one */
};

/* Opens $GGSCOPE_CUPTI. Without that, tries every CUPTI on the machine, best suited first to the driver and to the CUDA
 * runtime of the library that holds `module`, until one grants callbacks. It leaves that one with no subscriber. */
bool ggscope_cupti_open(const void *module, struct ggscope_cupti *cupti);

#endif
