#include "tracer/observe/observer.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"

/* The first to claim a device has it. A backend's own count outranks what can be seen from outside. */
static const struct ggscope_observer *const observers[] = {
    &ggscope_observer_cpu,  &ggscope_observer_counter, &ggscope_observer_vulkan,
    &ggscope_observer_cuda, &ggscope_observer_blas,
};

GGSCOPE_THREAD_LOCAL struct ggscope_watch *ggscope_thread_watch;

void ggscope_observer_choose(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                             struct ggscope_sight *sight)
{
    *sight = (struct ggscope_sight){ 0 };
    for (size_t i = 0; i < GGSCOPE_COUNT(observers); i++) {
        if (observers[i]->claim(ggml, device, timed, sight))
            return;
    }
    sight->why = "there is no observer for this backend, and it does not offer ggscope_backend_launch_count";
}

bool ggscope_backend_is(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, const char *name)
{
    struct ggml_backend_reg *reg = ggml->backend_dev_backend_reg(device);

    return reg && strcmp(ggml->backend_reg_name(reg), name) == 0;
}

void ggscope_watch_begin(struct ggscope_watch *watch, const struct ggscope_sight *sight, struct ggml_backend *backend)
{
    watch->sight = sight;
    watch->backend = backend;
    watch->trouble = NULL;
    watch->on_question = NULL;
    watch->mark = watch->start_ns = watch->run.timed ? ggscope_now_ns() : 0;
    if (sight->observer && sight->observer->begin)
        sight->observer->begin(watch);
    ggscope_thread_watch = watch;
}

void ggscope_watch_end(struct ggscope_watch *watch)
{
    const struct ggscope_observer *observer = watch->sight->observer;

    ggscope_thread_watch = NULL;
    if (observer && observer->end)
        observer->end(watch);
}

void ggscope_watch_free(struct ggscope_watch *watch)
{
    if (watch->data && watch->sight->observer->release)
        watch->sight->observer->release(watch);
    ggscope_run_free(&watch->run);
}

/* Most backends ask this of each node as they come to it. */
GGSCOPE_HOOK bool ggml_is_empty(const struct ggml_tensor *tensor);

bool ggml_is_empty(const struct ggml_tensor *tensor)
{
    GGSCOPE_REAL(ggml_is_empty);
    struct ggscope_watch *watch = ggscope_thread_watch;

    if (watch && watch->on_question)
        watch->on_question(watch, tensor, GGSCOPE_CALLER);
    if (watch)
        ggscope_run_reach(&watch->run, tensor, GGSCOPE_CALLER);
    return real(tensor);
}
