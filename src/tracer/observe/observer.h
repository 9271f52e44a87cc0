/* An observer sees the launches of one kind of backend, and tells them to the run on the calling thread. */
#ifndef GGSCOPE_TRACER_OBSERVE_OBSERVER_H
#define GGSCOPE_TRACER_OBSERVE_OBSERVER_H

#include "os/interpose.h"
#include "tracer/hooks.h"
#include "tracer/observe/cpu_callback.h"
#include "tracer/observe/run.h"

/* What a backend offers as ggscope_backend_set_launch_callback; docs/observers.md describes it. */
typedef void (*ggscope_launch_callback)(void *user, struct ggml_tensor *const *nodes, int node_count,
                                        uint64_t elapsed_ns);
typedef void (*ggscope_launch_callback_setter)(struct ggml_backend *backend, ggscope_launch_callback callback,
                                               void *user, bool wants_times);

/* The observer that was chosen for a device. */
struct ggscope_observer_choice {
    const struct ggscope_observer *observer; /* NULL if nothing can be seen */
    bool must_step;
    const char *why; /* why it must be stepped or cannot be seen: a string that lasts, with no full stop */
    uint64_t (*counter)(struct ggml_backend *);
    ggscope_launch_callback_setter set_launch_callback;
    ggscope_cpu_callback_setter set_abort_callback; /* of a CPU backend that no hook can see into */
};

/* A run under observation. Start from { 0 }; it is reused for one backend's runs. */
struct ggscope_watch {
    struct ggscope_run run;
    const struct ggscope_observer_choice *choice;
    struct ggml_backend *backend;
    uint64_t start_ns;    /* when the backend was called; 0 if nothing of the run is timed */
    uint64_t mark;        /* the observer's: a time or a count to measure from */
    void *data;           /* the observer's, until `release` */
    const char *trouble;  /* set by an observer that finds it can only step this backend: why */
    const char *footnote; /* the observer's: a sentence on what its figures mean */
    /* An observer may set this in `begin`, to hear first of each call to ggml_is_empty. */
    void (*on_is_empty)(struct ggscope_watch *watch, const struct ggml_tensor *tensor, const void *caller);
};

/* Only `name`, `attribution` and `claim` are required. */
struct ggscope_observer {
    const char *name;
    enum ggscope_attribution attribution;
    bool needs_wait; /* `end` must come after the device has finished */
    /* Whether the device is of this observer's kind. If so it fills in `choice`, whose `observer` it may leave NULL. */
    bool (*claim)(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_observer_choice *choice);

    /* What it would cost the program now to have so many launches timed. An observer that has this is asked in most
     * runs only how long the device was busy. */
    uint64_t (*timing_cost_ns)(size_t launch_count);

    /* Around the backend's call. For a stepped node, `end` comes after the wait. */
    void (*begin)(struct ggscope_watch *watch);
    void (*end)(struct ggscope_watch *watch);

    /* For a device that works on after the call: fills in a run's times once the backend was synchronised. Except at
     * the last chance, it may return false if it cannot have them yet. Without it, the times are complete at `end`. */
    bool (*collect)(struct ggscope_watch *watch, bool is_last_chance);
    void (*release)(struct ggscope_watch *watch);
};

#define GGSCOPE_OBSERVER(name) extern const struct ggscope_observer ggscope_observer_##name;
#include "tracer/parts.def"

void ggscope_observer_choose(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                             struct ggscope_observer_choice *choice);

/* For `claim`: whether the device's backend has this name. */
bool ggscope_backend_is(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, const char *name);

/* An address in the library of the device's backend, or NULL. */
const void *ggscope_backend_module(const struct ggscope_ggml *ggml, struct ggml_backend_device *device);

/* Makes `watch`, whose run has been started, the calling thread's, and then lets go of it. */
void ggscope_watch_begin(struct ggscope_watch *watch, const struct ggscope_observer_choice *choice,
                         struct ggml_backend *backend);
void ggscope_watch_end(struct ggscope_watch *watch);
void ggscope_watch_free(struct ggscope_watch *watch);

extern GGSCOPE_THREAD_LOCAL struct ggscope_watch *ggscope_thread_watch;

/* The calling thread's watch, if it is this observer's. */
static inline struct ggscope_watch *ggscope_watch_of(const struct ggscope_observer *observer)
{
    struct ggscope_watch *watch = ggscope_thread_watch;

    return watch && watch->choice->observer == observer ? watch : NULL;
}

#endif
