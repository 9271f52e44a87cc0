/* Counting launches without recording a trace. A process started with the tracer in LD_PRELOAD and
 * GGSCOPE_OBSERVE_VARIABLE set to "1" finds one function with dlsym(RTLD_DEFAULT, GGSCOPE_LAUNCHES_SYMBOL). With "time"
 * in place of "1", the launches of a GPU are also timed. */
#ifndef GGSCOPE_TRACER_LAUNCHES_H
#define GGSCOPE_TRACER_LAUNCHES_H

#include "ggml/abi.h"

#define GGSCOPE_OBSERVE_VARIABLE "GGSCOPE_OBSERVE"
#define GGSCOPE_LAUNCHES_SYMBOL "ggscope_observe_launches"

struct ggscope_launches {
    bool observed;  /* false for the CPU backend and for one that has no observer; `count` then means nothing */
    bool compiling; /* some thread is compiling a shader right now */
    /* Kernels, device copies and fills, BLAS calls or the backend's own counter, over all the graphs that this backend
     * has computed so far. Uploads and downloads outside a graph are left out. */
    uint64_t count;
    uint64_t compile_ns; /* the process's time in finished shader compilations */
    bool is_timed;       /* this backend's launches are timed by its device's own clock */
    uint64_t device_ns;  /* the process's total of those times, without the gaps between launches */
};

/* Read the count before and after ggml_backend_graph_compute. With a NULL backend only `compiling` and `compile_ns`
 * are filled in, and that call is safe from any thread and from a signal handler. */
typedef void (*ggscope_launches_function)(struct ggml_backend *backend, struct ggscope_launches *out);

#endif
