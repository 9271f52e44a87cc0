/* CUPTI's callbacks on the driver's calls. CUPTI slows every launch by being attached at all, so it is detached for as
 * long as no run needs it. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_CALLS_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_CALLS_H

#include "tracer/observe/cuda/cupti_library.h"
#include "tracer/observe/cuda/driver.h"

/* Runs on the calling thread, as the call enters and as it leaves. */
typedef void (*ggscope_cuda_listener)(enum ggscope_cuda_role role, const CUpti_CallbackData *call);

/* `cupti` must last. */
bool ggscope_cuda_calls_start(const struct ggscope_cupti *cupti, ggscope_cuda_listener listener);

/* For every run: CUPTI is not detached by another until ggscope_cuda_calls_leave, since this one may be capturing or
 * launching a twin. If it is detached now, it is attached again only if `is_needed`. Tells whether it is attached. */
bool ggscope_cuda_calls_hold(bool is_needed);
void ggscope_cuda_calls_leave(void);

/* From now on it is never detached. This takes no lock, so the listener may call it. */
void ggscope_cuda_calls_stay(void);

/* For a holder: whether it is the only one, does not need CUPTI, and switching has cost little so far. If so, `prepare`
 * has run while no other thread could become one. */
bool ggscope_cuda_calls_prepare_to_detach(void (*prepare)(void));
/* Detaches if that still holds, and tells whether it did. It is for the listener, as a call leaves, which is the one
 * moment at which NVIDIA says that this is safe. */
bool ggscope_cuda_calls_detach(void);

/* What needing CUPTI now would cost: attaching it and detaching it again, or 0 while it is attached. */
uint64_t ggscope_cuda_calls_switching_cost_ns(void);

#endif
