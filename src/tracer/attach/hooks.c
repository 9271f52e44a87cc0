/* The ways in: ggml's functions that compute graphs and manage backends, and the tracer's own few. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include <ggscope/trace.h>

#include "tracer/core/schedule.h"
#include "tracer/core/session.h"
#include "tracer/launches.h"
#include "tracer/observe/compile.h"
#include "tracer/observe/cpu.h"

/* ollama's ggml has a third parameter, the batch size. Elsewhere it is whatever the register held. */
GGSCOPE_HOOK int ggml_backend_graph_compute_async(struct ggml_backend *backend, struct ggml_cgraph *graph,
                                                  intptr_t extra);
GGSCOPE_HOOK int ggml_backend_graph_compute(struct ggml_backend *backend, struct ggml_cgraph *graph);
GGSCOPE_HOOK int ggml_graph_compute(struct ggml_cgraph *graph, struct ggml_cplan *plan);
GGSCOPE_HOOK int ggml_backend_sched_graph_compute_async(struct ggml_backend_sched *scheduler,
                                                        struct ggml_cgraph *graph);
GGSCOPE_HOOK int ggml_backend_sched_graph_compute(struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph);
GGSCOPE_HOOK void ggml_backend_sched_set_eval_callback(struct ggml_backend_sched *scheduler,
                                                       ggscope_eval_callback callback, void *user);
GGSCOPE_HOOK struct ggml_backend *ggml_backend_dev_init(struct ggml_backend_device *device, const char *parameters);
GGSCOPE_HOOK void ggml_backend_synchronize(struct ggml_backend *backend);
GGSCOPE_HOOK void ggml_backend_free(struct ggml_backend *backend);
GGSCOPE_HOOK void ggscope_observe_launches(struct ggml_backend *backend, struct ggscope_launches *out);

/* One of the functions is set. */
struct request {
    int (*compute_async)(struct ggml_backend *, struct ggml_cgraph *, intptr_t);
    int (*compute)(struct ggml_backend *, struct ggml_cgraph *);
    ggscope_cpu_compute compute_on_cpu;
    struct ggml_backend *backend;
    struct ggml_cplan *plan;
    intptr_t extra;
    int errno_value; /* as the program and ggml see it */
};

static int compute_on_cpu(ggscope_cpu_compute real, struct ggml_cgraph *graph, struct ggml_cplan *plan)
{
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_cpu);

    if (watch && watch->run.clue == GGSCOPE_CLUE_NONE && watch->run.nodes == ggscope_session.ggml.graph_nodes(graph))
        return ggscope_cpu_observe(watch, real, graph, plan);
    return real(graph, plan);
}

static int pass_on(struct ggml_cgraph *graph, void *user)
{
    struct request *request = user;
    int status = GGSCOPE_GGML_SUCCESS;

    errno = request->errno_value;
    if (request->compute_async)
        status = request->compute_async(request->backend, graph, request->extra);
    else if (request->compute)
        status = request->compute(request->backend, graph);
    else if (request->compute_on_cpu)
        status = compute_on_cpu(request->compute_on_cpu, graph, request->plan);
    request->errno_value = errno;
    return status;
}

/* ggml's Meta device hands its work on to real ones, where it is traced. */
static bool is_meta(struct ggml_backend_device *device)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;

    return ggscope_ggml_device_type(ggml, device) == GGSCOPE_DEVICE_OTHER && !ggml->backend_dev_backend_reg(device);
}

static int trace_split(struct request *request, struct ggml_backend_device *device, struct ggml_cgraph *graph)
{
    GGSCOPE_CLEANUP(ggscope_split_close) struct ggscope_split split = { 0 };

    if (!device)
        ggscope_record_note("A backend that names no device computed graphs. They are missing from this trace.");
    if (!device || is_meta(device) || !ggscope_schedule_split(&split, request->backend, device, graph))
        return pass_on(graph, request);
    return ggscope_split_compute(&split, graph, pass_on, request);
}

static int trace(struct request request, struct ggml_backend_device *device, struct ggml_cgraph *graph)
{
    request.errno_value = errno;

    int status = trace_split(&request, device, graph);
    errno = request.errno_value;
    return status;
}

static bool is_traced(const void *caller)
{
    return ggscope_session_bind(caller) && ggscope_session_open();
}

int ggml_backend_graph_compute_async(struct ggml_backend *backend, struct ggml_cgraph *graph, intptr_t extra)
{
    GGSCOPE_REAL(ggml_backend_graph_compute_async);

    if (!backend || !graph || !is_traced(GGSCOPE_CALLER))
        return real(backend, graph, extra);
    return trace((struct request){ .compute_async = real, .backend = backend, .extra = extra },
                 ggscope_session.ggml.backend_get_device(backend), graph);
}

int ggml_backend_graph_compute(struct ggml_backend *backend, struct ggml_cgraph *graph)
{
    GGSCOPE_REAL(ggml_backend_graph_compute);

    /* Ordinarily this comes back through the hook above. */
    if (!backend || !graph || !is_traced(GGSCOPE_CALLER) || !ggscope_session.core_is_sealed)
        return real(backend, graph);
    return trace((struct request){ .compute = real, .backend = backend },
                 ggscope_session.ggml.backend_get_device(backend), graph);
}

static struct ggml_backend_device *cpu_device(const void *caller)
{
    static struct ggscope_hidden hidden = { .name = "ggml_backend_cpu_reg" };
    ggscope_function get_reg = ggscope_hidden_find(&hidden, caller);

    return get_reg ? ggscope_session.ggml.backend_reg_dev_get(((struct ggml_backend_reg * (*)(void)) get_reg)(), 0)
                   : NULL;
}

/* Whether `caller` is in the CPU backend's library, and in none of the functions that programs call. */
static bool is_cpu_backend(const void *caller)
{
    static _Atomic(const void *) examined;
    Dl_info info;

    return atomic_exchange(&examined, caller) != caller && dladdr(caller, &info) && !info.dli_sname &&
           strstr(basename(info.dli_fname), "ggml-cpu");
}

int ggml_graph_compute(struct ggml_cgraph *graph, struct ggml_cplan *plan)
{
    GGSCOPE_REAL(ggml_graph_compute);

    if (!graph || !plan)
        return real(graph, plan);
    if (!is_traced(GGSCOPE_CALLER))
        return compute_on_cpu(real, graph, plan);
    if (is_cpu_backend(GGSCOPE_CALLER))
        ggscope_record_note("The CPU backend was called by code that cannot be seen into, as in ollama. Whatever that "
                            "code ran on other devices is missing from this trace. To see it all, trace llama.cpp on "
                            "the same GGUF file.");
    return trace((struct request){ .compute_on_cpu = real, .plan = plan }, cpu_device(GGSCOPE_CALLER), graph);
}

int ggml_backend_sched_graph_compute_async(struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph)
{
    GGSCOPE_REAL(ggml_backend_sched_graph_compute_async);

    if (!scheduler || !graph || ggscope_thread_schedule || !is_traced(GGSCOPE_CALLER))
        return real(scheduler, graph);
    return ggscope_schedule_compute(scheduler, graph, real);
}

int ggml_backend_sched_graph_compute(struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph)
{
    GGSCOPE_REAL(ggml_backend_sched_graph_compute);

    if (!scheduler || !graph || ggscope_thread_schedule || !is_traced(GGSCOPE_CALLER))
        return real(scheduler, graph);
    return ggscope_schedule_compute(scheduler, graph, real);
}

void ggml_backend_sched_set_eval_callback(struct ggml_backend_sched *scheduler, ggscope_eval_callback callback,
                                          void *user)
{
    GGSCOPE_REAL(ggml_backend_sched_set_eval_callback);

    ggscope_schedule_note_callback(scheduler, callback);
    real(scheduler, callback, user);
}

struct ggml_backend *ggml_backend_dev_init(struct ggml_backend_device *device, const char *parameters)
{
    GGSCOPE_REAL(ggml_backend_dev_init);
    struct ggml_backend *backend = real(device, parameters);
    int saved_errno = errno;

    if (backend && ggscope_session_bind(GGSCOPE_CALLER))
        ggscope_device_get(device);
    errno = saved_errno;
    return backend;
}

void ggml_backend_synchronize(struct ggml_backend *backend)
{
    GGSCOPE_REAL(ggml_backend_synchronize);
    GGSCOPE_CLEANUP(ggscope_backend_let_go)
    struct ggscope_backend *state = ggscope_thread_is_busy ? NULL : ggscope_backend_try(backend);

    real(backend);
    if (state) {
        int saved_errno = errno;
        ggscope_backend_idle(state, false);
        errno = saved_errno;
    }
}

void ggml_backend_free(struct ggml_backend *backend)
{
    GGSCOPE_REAL(ggml_backend_free);
    int saved_errno = errno;
    struct ggscope_backend *state = ggscope_backend_try(backend);

    if (state)
        ggscope_backend_retire(state);
    ggscope_backend_let_go(&state);
    errno = saved_errno;
    real(backend);
}

/* ---- For `ggscope verify` ---- */

void ggscope_observe_launches(struct ggml_backend *backend, struct ggscope_launches *out)
{
    *out = (struct ggscope_launches){ .compiling = ggscope_compile_is_running(),
                                      .compile_ns = ggscope_compile_total_ns() };
    if (!backend || !is_traced(NULL))
        return;

    struct ggscope_backend *state = ggscope_backend_hold(backend, ggscope_session.ggml.backend_get_device(backend));
    if (!state)
        return;

    const struct ggscope_sight *sight = &state->device->sight;
    /* A sealed core's graphs may be computed unseen, and only a backend's own counter would know of them. */
    out->observed = sight->counter ||
                    (sight->observer && sight->observer != &ggscope_observer_cpu && !ggscope_session.core_is_sealed);
    out->count = sight->counter ? sight->counter(backend) : state->launch_total;
    ggscope_backend_let_go(&state);
}

/* ---- For programs that link the tracer in ---- */

enum ggscope_status ggscope_trace_start(const char *path, ggscope_lookup lookup, void *user, struct ggscope_error *err)
{
    if (!lookup)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "ggscope_trace_start needs a way to look up ggml's functions");
    return ggscope_session_start(path, lookup, user, err);
}

static bool is_linked_and_traced(void)
{
    return !ggscope_thread_is_busy && ggscope_session_is_open() && ggscope_session_open();
}

int ggscope_trace_graph(ggscope_graph_function compute, struct ggml_backend *backend, struct ggml_cgraph *graph)
{
    if (!backend || !graph || !is_linked_and_traced() || !ggscope_session.core_is_sealed)
        return compute(backend, graph);
    return trace((struct request){ .compute = compute, .backend = backend },
                 ggscope_session.ggml.backend_get_device(backend), graph);
}

int ggscope_trace_sched(ggscope_sched_function compute, struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph)
{
    if (!scheduler || !graph || ggscope_thread_schedule || !is_linked_and_traced())
        return compute(scheduler, graph);
    return ggscope_schedule_compute(scheduler, graph, compute);
}
