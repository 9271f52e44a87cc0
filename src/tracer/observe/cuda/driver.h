/* Hooks on the CUDA driver's functions, which cost far less than CUPTI's callbacks. The runtime and cuBLAS link to none
 * of them, but ask dlsym or cuGetProcAddress, so that is where the hooks are handed out. It needs no CUDA headers. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_DRIVER_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_DRIVER_H

#include <stdbool.h>

enum ggscope_cuda_role {
    GGSCOPE_CUDA_IGNORED,
    GGSCOPE_CUDA_KERNEL,
    GGSCOPE_CUDA_TRANSFER,
    GGSCOPE_CUDA_REPLAY,
    GGSCOPE_CUDA_LOAD, /* of a module, which may mean compiling its PTX */
    /* CUPTI is not asked about the rest. */
    GGSCOPE_CUDA_INSTANTIATE, /* an executable from a graph */
    GGSCOPE_CUDA_UPDATE,      /* the same, in place */
    GGSCOPE_CUDA_DISCARD,     /* a graph or an executable is destroyed, or changed in some other way */
    GGSCOPE_CUDA_LOOKUP       /* of another function */
};

/* By the start of a driver function's name, so that those newer than our headers are seen too. */
enum ggscope_cuda_role ggscope_cuda_role_of(const char *function);

struct ggscope_cuda_driver_call {
    enum ggscope_cuda_role role;
    bool is_entering;
    bool has_succeeded; /* as it leaves */
    void *stream;       /* of a kernel or a replay; NULL if it is not known, or the default one */
    void *first;        /* its arguments; on entering, the listener may replace the first */
    void *second;
};

/* From now on `listener` runs on the calling thread, as each hooked call enters and as it leaves. */
void ggscope_cuda_driver_listen(void (*listener)(struct ggscope_cuda_driver_call *call));

/* A hook for the driver's function of this name, or `real` if it has no role or no hook is left. */
void *ggscope_cuda_driver_hook(const char *function, void *real);

#endif
