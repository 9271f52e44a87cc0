/* Counts each backend's launches, for a process that asks about its own through tracer/launches.h. */
#include <stdlib.h>
#include <string.h>

#include "tracer/core/session.h"
#include "tracer/core/split.h"
#include "tracer/launches.h"

static bool is_wanted(void)
{
    const char *setting = getenv(GGSCOPE_OBSERVE_VARIABLE);

    return setting && strcmp(setting, "1") == 0;
}

static void launched(const struct ggscope_split *split)
{
    void **total = &split->backend->data.count;

    *total = (void *)((uintptr_t)*total + ggscope_run_total(&split->submission->watch.run));
}

const struct ggscope_client ggscope_client_count = { .is_wanted = is_wanted, .launched = launched };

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
    ggscope_backend_unlock(&state);
}
