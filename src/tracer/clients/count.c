/* Counts and times each backend's launches, for a process that asks about its own through tracer/launches.h. */
#include <stdlib.h>
#include <string.h>

#include "tracer/core/session.h"
#include "tracer/core/split.h"
#include "tracer/launches.h"

static _Atomic uint64_t device_ns;

static bool is_set_to(const char *value)
{
    const char *setting = getenv(GGSCOPE_OBSERVE_VARIABLE);

    return setting && strcmp(setting, value) == 0;
}

static bool wants_times(void)
{
    return is_set_to("time");
}

static bool is_wanted(void)
{
    return is_set_to("1") || wants_times();
}

static void launched(const struct ggscope_split *split)
{
    void **total = &split->backend->data.count;

    *total = (void *)((uintptr_t)*total + ggscope_run_total(&split->submission->watch.run));
}

const struct ggscope_client ggscope_client_count = { .is_wanted = is_wanted, .launched = launched };

static enum ggscope_status start_timing(struct ggscope_error *err)
{
    (void)err;
    ggscope_session.is_timed = ggscope_session.times_all = true;
    return GGSCOPE_OK;
}

static void node_timed(const struct ggscope_submission *submission, int32_t position, enum ggscope_execution execution,
                       uint64_t start_ns, uint64_t elapsed_ns)
{
    (void)submission, (void)execution, (void)start_ns;
    if (position != GGSCOPE_NO_NODE)
        device_ns += elapsed_ns;
}

const struct ggscope_client ggscope_client_clock = {
    .is_wanted = wants_times, .needs_nodes = true, .start = start_timing, .node_timed = node_timed
};

GGSCOPE_HOOK void ggscope_observe_launches(struct ggml_backend *backend, struct ggscope_launches *out);

void ggscope_observe_launches(struct ggml_backend *backend, struct ggscope_launches *out)
{
    *out = (struct ggscope_launches){ .compiling = ggscope_compile_is_running(),
                                      .compile_ns = ggscope_compile_total_ns() };
    if (!backend || !(ggscope_session_enter(NULL) || ggscope_session_enter(GGSCOPE_BOUND_CALLER)))
        return;

    bool sees_splits = ggscope_session_meet(backend);
    struct ggscope_backend *state = ggscope_backend_lock(backend, ggscope_session.ggml.backend_get_device(backend));
    if (!state)
        return;

    const struct ggscope_observer_choice *choice = &state->device->choice;
    /* Where splits are missed, only a backend's own counter knows of all its launches. */
    out->observed = choice->counter || (choice->observer && choice->observer != &ggscope_observer_cpu && sees_splits);
    out->count = choice->counter ? choice->counter(backend) : (uintptr_t)state->data.count;
    out->is_timed = out->observed && ggscope_session.times_all && choice->observer && choice->observer->collect &&
                    !state->device->is_stepped;
    if (out->is_timed)
        ggscope_submissions_collect(&state->submissions, GGSCOPE_LAST_CHANCE);
    out->device_ns = device_ns;
    ggscope_backend_unlock(&state);
}
