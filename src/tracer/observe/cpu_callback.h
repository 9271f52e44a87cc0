/* Where a CPU backend keeps its abort callback. ggml has a setter for it and no getter. */
#ifndef GGSCOPE_TRACER_OBSERVE_CPU_CALLBACK_H
#define GGSCOPE_TRACER_OBSERVE_CPU_CALLBACK_H

#include "ggml/abi.h"

struct ggscope_cpu_callback {
    bool (*function)(void *data);
    void *data;
};

typedef void (*ggscope_cpu_callback_setter)(struct ggml_backend *backend, bool (*function)(void *data), void *data);

/* The backend's own two fields, found by calling `set` on a stand-in; NULL if that wrote anything else. */
struct ggscope_cpu_callback *ggscope_cpu_callback_find(struct ggml_backend *backend, ggscope_cpu_callback_setter set);

#endif
