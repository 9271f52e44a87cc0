/* ggml's BLAS backend. Each call to cblas_sgemm is a launch, and its output pointer names the node. */
#include <errno.h>

#include "base/clock.h"
#include "tracer/observe/observer.h"

static _Atomic(const void *) module;

static bool claim(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_observer_choice *choice)
{
    (void)timed;
    if (!ggscope_backend_is(ggml, device, "BLAS"))
        return false;

    module = ggscope_backend_module(ggml, device);
    if (ggscope_os_object_calls_hook(module, "cblas_sgemm"))
        choice->observer = &ggscope_observer_blas;
    else if (ggscope_os_object_bypasses_hook(module, "cblas_sgemm"))
        choice->why = GGSCOPE_OS_WHY_BYPASSED;
    else
        choice->why =
            "its BLAS library is linked statically or has another name for cblas_sgemm, or the tracer was not "
            "preloaded";
    return true;
}

/* With lazy binding, it shows only after the first call where that went. */
static void end(struct ggscope_watch *watch)
{
    static atomic_bool has_seen_call;

    if (watch->run.launch_count > 0) {
        has_seen_call = true;
    } else if (!has_seen_call && ggscope_os_object_bypasses_hook(module, "cblas_sgemm")) {
        watch->run.incomplete = true;
        watch->footnote = "BLAS was not observed: " GGSCOPE_OS_WHY_BYPASSED ".";
    }
}

const struct ggscope_observer ggscope_observer_blas = {
    .name = "blas",
    .attribution = GGSCOPE_ATTRIBUTION_ADDRESS,
    .claim = claim,
    .end = end,
};

/* The integers are 32 or 64 bits wide, depending on the library. Passing on whole registers suits both. */
GGSCOPE_HOOK void cblas_sgemm(intptr_t layout, intptr_t transpose_a, intptr_t transpose_b, intptr_t m, intptr_t n,
                              intptr_t k, float alpha, const float *a, intptr_t a_stride, const float *b,
                              intptr_t b_stride, float beta, float *c, intptr_t c_stride);

void cblas_sgemm(intptr_t layout, intptr_t transpose_a, intptr_t transpose_b, intptr_t m, intptr_t n, intptr_t k,
                 float alpha, const float *a, intptr_t a_stride, const float *b, intptr_t b_stride, float beta,
                 float *c, intptr_t c_stride)
{
    GGSCOPE_REAL(cblas_sgemm);
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_blas);
    int saved_errno = errno;
    struct ggscope_launch *launch = watch ? ggscope_run_launch_writing(&watch->run, c) : NULL;

    /* A library that forwards to another, as MKL's and FlexiBLAS's do, may come through here again. */
    if (watch)
        ggscope_thread_watch = NULL;
    errno = saved_errno;
    real(layout, transpose_a, transpose_b, m, n, k, alpha, a, a_stride, b, b_stride, beta, c, c_stride);
    if (watch)
        ggscope_thread_watch = watch;

    /* A node's time starts where the last one ended, so that it includes converting its weights to floats. */
    if (launch && watch->run.timed) {
        if (launch->start_ns == 0)
            launch->start_ns = watch->mark;
        watch->mark = launch->end_ns = ggscope_now_ns();
    }
}
