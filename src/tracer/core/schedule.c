#include "tracer/core/schedule.h"

#include <errno.h>

#include "tracer/core/copies.h"
#include "tracer/core/offer.h"
#include "tracer/core/session.h"
#include "tracer/core/views.h"
#include "tracer/observe/work.h"

#define MAX_CALLBACKS 256

GGSCOPE_THREAD_LOCAL struct ggscope_schedule *ggscope_thread_schedule;

/* A scheduler has room for one callback, and the program's comes first. Past the limit, all are taken to have one. */
static _Atomic(struct ggml_backend_sched *) schedulers_with_callback[MAX_CALLBACKS];
static atomic_bool has_too_many_callbacks;

struct stepper {
    struct ggml_backend_sched *scheduler; /* NULL unless our callback is set */
    struct ggscope_schedule *schedule;
    struct ggml_tensor **nodes;
    int32_t node_count;
    int32_t position; /* of the node that the scheduler will offer next */
    int32_t first;    /* of the open split */
    struct ggscope_split split;
};

static bool replace_in_list(struct ggml_backend_sched *listed, struct ggml_backend_sched *replacement)
{
    for (size_t i = 0; i < MAX_CALLBACKS; i++) {
        struct ggml_backend_sched *expected = listed;

        if (schedulers_with_callback[i] == listed &&
            atomic_compare_exchange_strong(&schedulers_with_callback[i], &expected, replacement))
            return true;
    }
    return false;
}

static bool has_callback(struct ggml_backend_sched *scheduler)
{
    return has_too_many_callbacks || replace_in_list(scheduler, scheduler);
}

void ggscope_on_backend_sched_set_eval_callback(ggscope_real_backend_sched_set_eval_callback real, const void *caller,
                                                struct ggml_backend_sched *scheduler, ggscope_eval_callback callback,
                                                void *user)
{
    (void)caller;
    if (!callback)
        replace_in_list(scheduler, NULL);
    else if (!has_callback(scheduler) && !replace_in_list(NULL, scheduler))
        has_too_many_callbacks = true;
    real(scheduler, callback, user);
}

bool ggscope_schedule_split(struct ggscope_split *split, struct ggml_backend *backend,
                            struct ggml_backend_device *device, struct ggml_cgraph *graph)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggscope_schedule *schedule = ggscope_thread_schedule;
    struct ggml_tensor **nodes = ggml->graph_nodes(graph);
    int32_t node_count = ggml->graph_n_nodes(graph);
    struct ggscope_split_place place = { .backend = backend, .device = device };

    if (schedule) {
        ggscope_copies_emit_unseen(schedule, backend);
        place.graph = schedule->graph;
        place.index = schedule->split_count++;
    } else if (!ggscope_views_place(graph, &place)) {
        GGSCOPE_EMIT(graph_began, );
        place.graph = ggscope_graph_signature(nodes, node_count);
        GGSCOPE_EMIT(graph_described, graph, place.graph);
    }
    return ggscope_split_open(split, &place, nodes, node_count);
}

/* ---- Stepping through the scheduler's callback ---- */

/* Rebuilds the split that starts here: the nodes up to the next one with work on another backend. */
static void open_next_split(struct stepper *stepper)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggml_backend *backend = NULL;
    int32_t end = stepper->first = stepper->position;

    for (; end < stepper->node_count; end++) {
        if (!ggscope_has_work(stepper->nodes[end]))
            continue;

        struct ggml_backend *next = ggml->backend_sched_get_tensor_backend(stepper->scheduler, stepper->nodes[end]);
        if (backend && next != backend)
            break;
        backend = next;
    }
    backend = backend ? backend : ggml->backend_sched_get_backend(stepper->scheduler, 0);

    const struct ggscope_split_place place = { backend, ggml->backend_get_device(backend), stepper->schedule->graph,
                                               stepper->schedule->split_count++, true };
    if (place.device && ggscope_device_is_meta(place.device))
        ggscope_device_note_hidden_by_meta();
    else
        ggscope_split_open(&stepper->split, &place, stepper->nodes + stepper->first, end - stepper->first);
}

/* The scheduler asks before each node whether we want it. If so it computes up to there, waits, and calls again. */
static bool on_node(struct ggml_tensor *node, bool is_asking, void *user)
{
    struct stepper *stepper = user;
    struct ggscope_split *split = &stepper->split;

    if (!is_asking) {
        ggscope_split_step_end(split, stepper->position - 1 - stepper->first, true);
        return true;
    }
    if (stepper->position >= stepper->node_count || stepper->nodes[stepper->position] != node) {
        ggscope_session_note("The scheduler ran nodes in an order of its own. They are missing from this trace.");
        return false;
    }
    if (split->backend && stepper->position == stepper->first + split->node_count)
        ggscope_split_close(split);
    if (!split->backend && ggscope_session_is_open())
        open_next_split(stepper);
    stepper->position++;
    return split->backend && ggscope_split_step_begin(split, stepper->position - 1 - stepper->first);
}

static void start_stepping(struct stepper *stepper, struct ggml_backend_sched *scheduler)
{
    ggscope_thread_is_busy = true;
    if (!ggscope_ggml_has(&ggscope_session.ggml, GGSCOPE_FEATURE_SCHEDULER))
        return;
    if (has_callback(scheduler)) {
        ggscope_session_note("Graphs with a callback of the program's own are missing from this trace, because this "
                             "ggml hides its calls and can only be traced through that callback.");
        return;
    }
    ggscope_session_footnote("This ggml hides its own calls, so the scheduler's copies between devices were not seen.");
    stepper->scheduler = scheduler;
    ggscope_session.ggml.backend_sched_set_eval_callback(scheduler, on_node, stepper);
}

static void finish(struct stepper *stepper)
{
    int saved_errno = errno;

    ggscope_split_close(&stepper->split);
    if (stepper->scheduler)
        ggscope_session.ggml.backend_sched_set_eval_callback(stepper->scheduler, NULL, NULL);
    ggscope_thread_schedule = NULL;
    ggscope_thread_is_busy = false;
    errno = saved_errno;
}

/* Where splits are missed, the nodes are stepped through the scheduler's callback instead. */
static int trace_schedule(struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph,
                          ggscope_real_backend_sched_graph_compute compute)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    int saved_errno = errno;
    /* In a static ggml, the detours see each backend start. */
    bool can_ask = ggscope_session.cpu_reg && !ggscope_session.misses_splits
                       ? ggscope_ggml_has(ggml, GGSCOPE_FEATURE_SCHEDULER)
                       : ggscope_session_can(GGSCOPE_FEATURE_SCHEDULER, "following the scheduler");
    struct ggscope_schedule schedule;
    GGSCOPE_CLEANUP(finish)
    struct stepper stepper = {
        .schedule = &schedule,
        .nodes = ggml->graph_nodes(graph),
        .node_count = ggml->graph_n_nodes(graph),
    };

    schedule.graph = ggscope_graph_signature(stepper.nodes, stepper.node_count);
    schedule.split_count = 0;
    schedule.input_count = 0;
    /* Backends that were made without ggml_backend_dev_init turn up here. */
    for (int i = 0; can_ask && i < ggml->backend_sched_get_n_backends(scheduler); i++) {
        struct ggml_backend *backend = ggml->backend_sched_get_backend(scheduler, i);

        ggscope_device_get(ggml->backend_get_device(backend));
        ggscope_session_meet(backend);
    }
    GGSCOPE_EMIT(graph_began, );
    GGSCOPE_EMIT(graph_described, graph, schedule.graph);
    ggscope_thread_schedule = &schedule;
    if (ggscope_session.misses_splits && ggscope_session.needs_nodes)
        start_stepping(&stepper, scheduler);
    errno = saved_errno;

    int status = compute(scheduler, graph);
    if (status == GGSCOPE_GGML_SUCCESS && stepper.node_count > 0 && schedule.split_count == 0 &&
        !ggscope_session.misses_splits)
        ggscope_session_note("The scheduler gave graphs to backends unseen. They are missing from this trace.");
    return status;
}

int ggscope_on_backend_sched_graph_compute(ggscope_real_backend_sched_graph_compute real, const void *caller,
                                           struct ggml_backend_sched *scheduler, struct ggml_cgraph *graph)
{
    if (!scheduler || !graph || ggscope_thread_schedule || !ggscope_session_enter(caller))
        return real(scheduler, graph);

    GGSCOPE_CLEANUP(ggscope_offer_end)
    struct ggscope_offer offer = { .purpose = GGSCOPE_OFFER_COMPUTE, .graph = graph };
    ggscope_offer_begin(&offer, scheduler);
    return trace_schedule(scheduler, graph, real);
}

int ggscope_on_backend_sched_graph_compute_async(ggscope_real_backend_sched_graph_compute_async real,
                                                 const void *caller, struct ggml_backend_sched *scheduler,
                                                 struct ggml_cgraph *graph)
{
    return ggscope_on_backend_sched_graph_compute(real, caller, scheduler, graph);
}
