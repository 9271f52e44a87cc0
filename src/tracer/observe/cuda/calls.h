/* CUPTI's callbacks on the driver's calls. CUPTI slows every replay by being attached at all, so where no times are
 * wanted it is detached for as long as the program only replays. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_CALLS_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_CALLS_H

#include "tracer/observe/cuda/cupti_library.h"

enum ggscope_cuda_role {
    GGSCOPE_CUDA_IGNORED,
    GGSCOPE_CUDA_KERNEL,
    GGSCOPE_CUDA_TRANSFER,
    GGSCOPE_CUDA_REPLAY,
    GGSCOPE_CUDA_LOAD /* of a module, which may mean compiling its PTX */
};

/* Runs on the calling thread, as the call enters and as it leaves. */
typedef void (*ggscope_cuda_listener)(enum ggscope_cuda_role role, const CUpti_CallbackData *call);

/* Call it once. `cupti` must last. */
bool ggscope_cuda_calls_start(const struct ggscope_cupti *cupti, ggscope_cuda_listener listener, bool may_detach);

/* Keeps CUPTI attached until ggscope_cuda_calls_leave. If it is detached, it is attached again only if `insist`. False
 * if it is not attached after all. */
bool ggscope_cuda_calls_hold(bool insist);
void ggscope_cuda_calls_leave(bool only_replayed);

/* Detaches if nothing but replays has been seen for a while. It is for a holder's listener, as a call leaves, which is
 * the one moment at which NVIDIA says that this is safe. */
void ggscope_cuda_calls_detach_if_quiet(void);

#endif
