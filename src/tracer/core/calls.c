/* ggml's calls that give a graph to one backend, and that start, wait for and free a backend. */
#include <errno.h>
#include <string.h>

#include "os/loader.h"
#include "tracer/core/copies.h"
#include "tracer/core/offer.h"
#include "tracer/core/schedule.h"
#include "tracer/core/session.h"
#include "tracer/core/views.h"
#include "tracer/observe/cpu.h"

/* One of the functions is set. */
struct request {
    ggscope_real_backend_graph_compute_async compute_async;
    ggscope_real_backend_graph_compute compute;
    ggscope_real_graph_compute compute_on_cpu;
    struct ggml_backend *backend;
    struct ggml_cplan *plan;
    intptr_t extra;
    int errno_value; /* as the program and ggml see it */
};

static int compute_on_cpu(ggscope_real_graph_compute real, struct ggml_cgraph *graph, struct ggml_cplan *plan)
{
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_cpu);

    if (!watch)
        return real(graph, plan);

    bool is_watched = watch->run.attribution == GGSCOPE_ATTRIBUTION_NONE &&
                      watch->run.nodes == ggscope_session.ggml.graph_nodes(graph);
    int status = is_watched ? ggscope_cpu_observe(watch, real, graph, plan) : real(graph, plan);
    int saved_errno = errno;
    GGSCOPE_EMIT(threads_used, plan->n_threads);
    errno = saved_errno;
    return status;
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

static int pass_on_to_meta(struct request *request, struct ggml_cgraph *graph)
{
    struct ggscope_schedule *schedule = ggscope_thread_schedule;
    uint32_t split_count = schedule ? schedule->split_count : 0;

    if (schedule)
        schedule->input_count = 0;

    int status = pass_on(graph, request);
    if (schedule && schedule->split_count == split_count && ggscope_session.needs_tables)
        ggscope_device_note_hidden_by_meta();
    return status;
}

static int trace_split(struct request *request, struct ggml_backend_device *device, struct ggml_cgraph *graph)
{
    GGSCOPE_CLEANUP(ggscope_split_close) struct ggscope_split split = { 0 };

    if (!device)
        ggscope_session_note("A backend that names no device computed graphs. They are missing from this trace.");
    if (device && ggscope_device_is_meta(device))
        return pass_on_to_meta(request, graph);
    if (!device || !ggscope_schedule_split(&split, request->backend, device, graph))
        return pass_on(graph, request);
    return ggscope_split_compute(&split, graph, pass_on, request);
}

static int trace(struct request request, struct ggml_backend_device *device, struct ggml_cgraph *graph)
{
    request.errno_value = errno;
    if (!ggscope_thread_schedule)
        ggscope_offer_to_device(device, ggscope_views_whole(graph));

    int status = trace_split(&request, device, graph);
    errno = request.errno_value;
    return status;
}

int ggscope_on_backend_graph_compute_async(ggscope_real_backend_graph_compute_async real, const void *caller,
                                           struct ggml_backend *backend, struct ggml_cgraph *graph, intptr_t extra)
{
    if (!backend || !graph || !ggscope_session_enter(caller))
        return real(backend, graph, extra);
    return trace((struct request){ .compute_async = real, .backend = backend, .extra = extra },
                 ggscope_session.ggml.backend_get_device(backend), graph);
}

int ggscope_on_backend_graph_compute(ggscope_real_backend_graph_compute real, const void *caller,
                                     struct ggml_backend *backend, struct ggml_cgraph *graph)
{
    /* Where the backend's splits are seen, this comes back as the call above. */
    if (!backend || !graph || !ggscope_session_enter(caller) || ggscope_session_meet(backend))
        return real(backend, graph);
    return trace((struct request){ .compute = real, .backend = backend },
                 ggscope_session.ggml.backend_get_device(backend), graph);
}

static struct ggml_backend_device *cpu_device(const void *caller)
{
    static struct ggscope_os_interposed interposed = { .name = "ggml_backend_cpu_reg" };
    ggscope_os_function get_reg = ggscope_session.cpu_reg ? ggscope_os_function_at(ggscope_session.cpu_reg)
                                                          : ggscope_os_interposed_find(&interposed, caller);

    return get_reg ? ggscope_session.ggml.backend_reg_dev_get(((struct ggml_backend_reg * (*)(void)) get_reg)(), 0)
                   : NULL;
}

/* Whether `caller` is in the CPU backend's library, and in none of the functions that programs call. */
static bool is_cpu_backend(const void *caller)
{
    static _Atomic(const void *) examined;
    struct ggscope_os_object object;

    return atomic_exchange(&examined, caller) != caller && ggscope_os_object_at(caller, &object) &&
           strstr(basename(object.path), "ggml-cpu") && !ggscope_os_code_is_exported(caller);
}

int ggscope_on_graph_compute(ggscope_real_graph_compute real, const void *caller, struct ggml_cgraph *graph,
                             struct ggml_cplan *plan)
{
    if (!graph || !plan)
        return real(graph, plan);
    if (!ggscope_session_enter(caller))
        return compute_on_cpu(real, graph, plan);
    if (is_cpu_backend(caller))
        ggscope_session_note("The CPU backend was called by code that cannot be seen into. Whatever that code ran on "
                             "other devices is missing from this trace.");
    return trace((struct request){ .compute_on_cpu = real, .plan = plan }, cpu_device(caller), graph);
}

struct ggml_backend *ggscope_on_backend_dev_init(ggscope_real_backend_dev_init real, const void *caller,
                                                 struct ggml_backend_device *device, const char *parameters)
{
    struct ggml_backend *backend = real(device, parameters);
    int saved_errno = errno;

    if (backend && ggscope_session_bind(caller)) {
        ggscope_device_get(device);
        ggscope_session_meet(backend);
    }
    errno = saved_errno;
    return backend;
}

void ggscope_on_backend_synchronize(ggscope_real_backend_synchronize real, const void *caller,
                                    struct ggml_backend *backend)
{
    bool is_copying = ggscope_copies_is_making_one();
    GGSCOPE_CLEANUP(ggscope_backend_unlock)
    struct ggscope_backend *state = ggscope_thread_is_busy && !is_copying ? NULL : ggscope_backend_try_lock(backend);

    (void)caller;
    real(backend);

    int saved_errno = errno;
    /* ollama kills its runners, so after a graph no later call may come to fetch its times. */
    bool may_be_last = ggscope_session.has_own_core && !ggscope_thread_schedule && !ggscope_views_are_open();
    if (state)
        ggscope_backend_idle(state, may_be_last ? GGSCOPE_WHEN_READY : GGSCOPE_WHEN_CONVENIENT);
    if (is_copying)
        ggscope_copies_waited();
    errno = saved_errno;
}

void ggscope_on_backend_free(ggscope_real_backend_free real, const void *caller, struct ggml_backend *backend)
{
    int saved_errno = errno;
    struct ggscope_backend *state = ggscope_backend_try_lock(backend);

    (void)caller;
    if (state)
        ggscope_backend_retire(state);
    ggscope_backend_unlock(&state);
    errno = saved_errno;
    real(backend);
}
