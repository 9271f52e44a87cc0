#include "tracer/observe/observer.h"

#include <string.h>

#include "base/array.h"
#include "base/clock.h"

static const struct ggscope_observer *const observers[] = {
#define GGSCOPE_OBSERVER(name) &ggscope_observer_##name,
#include "tracer/parts.def"
};

GGSCOPE_THREAD_LOCAL struct ggscope_watch *ggscope_thread_watch;

void ggscope_observer_choose(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                             struct ggscope_observer_choice *choice)
{
    *choice = (struct ggscope_observer_choice){ 0 };
    for (size_t i = 0; i < GGSCOPE_COUNT(observers); i++) {
        if (observers[i]->claim(ggml, device, timed, choice))
            return;
    }
    choice->why = "there is no observer for this backend, and it does not offer ggscope_backend_launch_count";
}

bool ggscope_backend_is(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, const char *name)
{
    struct ggml_backend_reg *reg = ggml->backend_dev_backend_reg(device);

    return reg && strcmp(ggml->backend_reg_name(reg), name) == 0;
}

const void *ggscope_backend_module(const struct ggscope_ggml *ggml, struct ggml_backend_device *device)
{
    struct ggml_backend_reg *reg = ggml->backend_dev_backend_reg(device);

    return reg ? ggml->backend_reg_name(reg) : NULL; /* the name is a constant there */
}

void ggscope_watch_begin(struct ggscope_watch *watch, const struct ggscope_observer_choice *choice,
                         struct ggml_backend *backend)
{
    watch->choice = choice;
    watch->backend = backend;
    watch->trouble = NULL;
    watch->on_is_empty = NULL;
    watch->mark = watch->start_ns = watch->run.timed || watch->run.measures_busy ? ggscope_now_ns() : 0;
    if (choice->observer && choice->observer->begin)
        choice->observer->begin(watch);
    ggscope_thread_watch = watch;
}

void ggscope_watch_end(struct ggscope_watch *watch)
{
    const struct ggscope_observer *observer = watch->choice->observer;

    ggscope_thread_watch = NULL;
    if (observer && observer->end)
        observer->end(watch);
}

void ggscope_watch_free(struct ggscope_watch *watch)
{
    if (watch->data && watch->choice->observer->release)
        watch->choice->observer->release(watch);
    ggscope_run_free(&watch->run);
}

/* Most backends ask this of each node as they come to it. */
bool ggscope_on_is_empty(ggscope_real_is_empty real, const void *caller, const struct ggml_tensor *tensor)
{
    struct ggscope_watch *watch = ggscope_thread_watch;

    if (watch && watch->on_is_empty)
        watch->on_is_empty(watch, tensor, caller);
    if (watch)
        ggscope_run_reach(&watch->run, tensor, caller);
    return real(tensor);
}
