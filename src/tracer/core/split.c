#include "tracer/core/split.h"

#include "base/array.h"
#include "base/clock.h"
#include "ggml/rpc.h"
#include "tracer/core/session.h"
#include "tracer/observe/compile.h"
#include "tracer/observe/work.h"

static uint64_t now_if_timed(void)
{
    return ggscope_session.is_timed ? ggscope_now_ns() : 0;
}

static const struct ggscope_observer *observer_of(const struct ggscope_split *split)
{
    return split->backend->device->choice.observer;
}

static bool is_on_cpu(const struct ggscope_split *split)
{
    return observer_of(split) == &ggscope_observer_cpu;
}

/* Whether the device works on after the call. */
static bool is_asynchronous(const struct ggscope_split *split)
{
    return !split->is_stepped && observer_of(split) && observer_of(split)->collect;
}

static void wait_for_device(const struct ggscope_split *split)
{
    if (!split->backend->handle)
        return;
    ggscope_session.ggml.backend_synchronize(split->backend->handle);
    ggscope_rpc_wait(&ggscope_session.ggml, split->backend->handle);
}

/* All that can be known of an unobserved backend's time is when it starts and when it has finished. */
static bool is_timed_as_a_whole(const struct ggscope_split *split)
{
    return ggscope_session.is_timed && (!observer_of(split) || observer_of(split)->needs_wait);
}

static bool reserve(struct ggscope_split *split, const struct ggscope_split_place *place)
{
    struct ggscope_backend *backend = split->backend;
    const struct ggscope_plan_key key = { place->graph, place->index, (uint32_t)split->node_count, split->is_stepped };

    if (split->is_stepped || is_timed_as_a_whole(split) || ggscope_submissions_are_full(&backend->submissions)) {
        wait_for_device(split);
        ggscope_backend_idle(backend, GGSCOPE_LAST_CHANCE);
    }
    split->submission = ggscope_submissions_next(&backend->submissions, key.node_count);
    if (!split->submission ||
        !GGSCOPE_RESERVE(backend->outcomes, backend->outcome_capacity, (size_t)split->node_count + 1))
        return false;
    split->submission->device = backend->device;
    return !ggscope_session.needs_nodes || (split->plan = ggscope_plans_get(&backend->plans, &key));
}

/* For a GPU, a close look for changes can wait until it has its work. */
static void describe_if_needed(struct ggscope_split *split)
{
    struct ggscope_plan *plan = split->plan;

    split->is_described = !is_asynchronous(split) || !ggscope_plan_seems_current(split);
    if (split->is_described)
        ggscope_plan_refresh(split);
    split->is_estimated = is_asynchronous(split) && observer_of(split)->timing_cost_ns && ggscope_session.is_timed &&
                          !ggscope_session.times_all &&
                          !ggscope_samples_are_due(&plan->samples, plan->size_class, observer_of(split)->timing_cost_ns,
                                                   &split->backend->plans.timing_cost_ns);
}

bool ggscope_split_open(struct ggscope_split *split, const struct ggscope_split_place *place,
                        struct ggml_tensor **nodes, int32_t node_count)
{
    *split = (struct ggscope_split){ .nodes = nodes, .node_count = node_count, .was_busy = ggscope_thread_is_busy };
    ggscope_thread_is_busy = true;
    split->backend = ggscope_backend_lock(place->backend, place->device);
    ggscope_devices_prepare();
    split->is_stepped = split->backend && split->backend->device->is_stepped && ggscope_session.needs_nodes &&
                        (place->is_stepped_by_caller ||
                         ggscope_session_can(GGSCOPE_FEATURE_GRAPH_BUILDING, "running nodes one at a time"));
    if (!split->backend || !reserve(split, place)) {
        ggscope_session_give_up("out of memory");
        ggscope_backend_unlock(&split->backend);
        ggscope_thread_is_busy = split->was_busy;
        return false;
    }
    if (split->plan) {
        GGSCOPE_EMIT(split_began, split);
        describe_if_needed(split);
        split->submission->plan_data = split->plan->data;
        split->submission->node_data = split->plan->node_data;
        GGSCOPE_EMIT(split_started, split);
    }
    split->start_ns = now_if_timed();
    return true;
}

void ggscope_split_close(struct ggscope_split *split)
{
    if (!split->backend)
        return;
    if (ggscope_thread_watch) /* after an exception */
        ggscope_watch_end(ggscope_thread_watch);
    if (split->plan)
        GGSCOPE_EMIT(split_ended, split, split->start_ns ? ggscope_now_ns() - split->start_ns : 0);
    if (!is_asynchronous(split)) {
        GGSCOPE_EMIT(backend_finished, split->backend);
        GGSCOPE_EMIT(backend_idle, split->backend);
    }
    ggscope_backend_unlock(&split->backend);
    ggscope_thread_is_busy = split->was_busy;
}

static void mark_node(void *user, int32_t position)
{
    GGSCOPE_EMIT(node_reached, user, position);
}

static bool begin_watch(struct ggscope_split *split, int32_t first, int32_t count, enum ggscope_attribution attribution)
{
    struct ggscope_watch *watch = &split->submission->watch;

    /* Unless they come through the backend, the CPU's spans begin when its graph loop turns out to be hooked. */
    bool has_spans = attribution == GGSCOPE_ATTRIBUTION_SPANS && split->plan && split->backend->handle &&
                     split->backend->device->choice.set_abort_callback;
    if (!observer_of(split) || (is_on_cpu(split) && !has_spans))
        attribution = GGSCOPE_ATTRIBUTION_NONE;
    if (!ggscope_run_start(&watch->run, split->nodes + first, count, attribution,
                           ggscope_session.is_timed && !split->is_estimated)) {
        ggscope_session_give_up("out of memory");
        return false;
    }
    watch->run.measures_busy = split->is_estimated;
    watch->run.size_class = split->plan ? split->plan->size_class : 0;
    ggscope_watch_begin(watch, &split->backend->device->choice, split->backend->handle);
    return true;
}

static void end_watch(struct ggscope_split *split)
{
    struct ggscope_submission *submission = split->submission;
    struct ggscope_compiled compiled = { 0 };

    ggscope_watch_end(&submission->watch);
    GGSCOPE_EMIT(launched, split);
    if (submission->watch.footnote && !atomic_exchange(&split->backend->device->has_footnote, true))
        ggscope_session_footnote(submission->watch.footnote);
    if (observer_of(split) && observer_of(split)->collect)
        compiled = ggscope_compile_claim();
    /* Some versions compile everything as the backend starts. */
    submission->compile_ns = compiled.start_ns >= submission->watch.start_ns ? compiled.elapsed_ns : 0;
    compiled.start_ns = split->start_ns ? compiled.start_ns : 0;
    if (compiled.count > 0)
        GGSCOPE_EMIT(compiled, submission->device, compiled);
}

/* The run's first node is the split's at `first`. */
static void emit_outcomes(struct ggscope_split *split, int32_t first, bool succeeded)
{
    struct ggscope_run *run = &split->submission->watch.run;
    struct ggscope_node_outcome untied;

    ggscope_run_judge(run, succeeded, split->backend->outcomes, &untied);
    GGSCOPE_EMIT(nodes_ran, split, first, run->node_count, split->backend->outcomes, &untied);
}

void ggscope_split_emit_unseen(const struct ggscope_split_place *place, struct ggml_tensor **nodes, int32_t node_count)
{
    static const struct ggscope_node_outcome untied = { 0 };
    struct ggscope_split split = { 0 };

    if (!ggscope_split_open(&split, place, nodes, node_count))
        return;
    for (int32_t i = 0; i < node_count; i++) {
        split.backend->outcomes[i] =
            (struct ggscope_node_outcome){ .execution = ggscope_has_work(nodes[i]) ? GGSCOPE_EXECUTION_UNKNOWN
                                                                                   : GGSCOPE_EXECUTION_NO_WORK };
    }
    GGSCOPE_EMIT(nodes_ran, &split, 0, node_count, split.backend->outcomes, &untied);
    split.start_ns = 0;
    ggscope_split_close(&split);
}

/* ---- A node at a time ---- */

bool ggscope_split_step_begin(struct ggscope_split *split, int32_t position)
{
    if (!ggscope_has_work(split->nodes[position])) {
        static const struct ggscope_node_outcome no_work = { .execution = GGSCOPE_EXECUTION_NO_WORK };
        GGSCOPE_EMIT(nodes_ran, split, position, 1, &no_work, &no_work);
        return false;
    }
    mark_node(split, position);
    begin_watch(split, position, 1, GGSCOPE_ATTRIBUTION_ALONE);
    return true;
}

void ggscope_split_step_end(struct ggscope_split *split, int32_t position, bool succeeded)
{
    struct ggscope_submission *submission = split->submission;
    uint64_t elapsed_ns = now_if_timed() - submission->watch.start_ns;

    if (!ggscope_thread_watch)
        return;
    end_watch(split);
    emit_outcomes(split, position, succeeded);

    enum ggscope_execution execution = split->backend->outcomes[0].execution;
    if (!ggscope_session.is_timed)
        return;
    if (observer_of(split) && observer_of(split)->collect)
        observer_of(split)->collect(&submission->watch, true);

    uint64_t compile_ns = submission->compile_ns + ggscope_submission_emit_compiling(submission);
    if (execution != GGSCOPE_EXECUTION_NOT_RUN && elapsed_ns > compile_ns)
        GGSCOPE_EMIT(node_timed, submission, position, execution, submission->watch.start_ns + compile_ns,
                     elapsed_ns - compile_ns);
}

static int compute_in_steps(struct ggscope_split *split, int (*compute)(struct ggml_cgraph *, void *), void *user)
{
    int status = GGSCOPE_GGML_SUCCESS;

    for (int32_t i = 0; i < split->node_count && status == GGSCOPE_GGML_SUCCESS; i++) {
        struct ggml_cgraph *graph = ggscope_backend_step_graph(split->backend, split->nodes[i]);

        if (!ggscope_split_step_begin(split, i))
            continue;
        status = compute(graph, user);
        wait_for_device(split);
        ggscope_split_step_end(split, i, status == GGSCOPE_GGML_SUCCESS);
    }
    return status;
}

/* ---- The whole split at once ---- */

static void finish_whole(struct ggscope_split *split, bool succeeded, uint64_t elapsed_ns)
{
    const struct ggscope_watch *watch = &split->submission->watch;

    if (!split->is_described)
        ggscope_plan_refresh(split);
    emit_outcomes(split, 0, succeeded);
    if (ggscope_session.is_timed && is_asynchronous(split))
        ggscope_submissions_queue(&split->backend->submissions, &split->backend->plans, split->plan);
    else if (ggscope_session.is_timed)
        ggscope_submission_emit_times(split->submission, elapsed_ns);

    if (watch->trouble)
        ggscope_device_step(split->backend->device, watch->trouble);
    if (watch->run.attribution == GGSCOPE_ATTRIBUTION_WALK && watch->run.cursor == GGSCOPE_NO_NODE &&
        watch->run.launch_count > 1)
        ggscope_device_step(split->backend->device, "this version does not show which node it has reached");
    ggscope_submissions_collect(&split->backend->submissions, GGSCOPE_WHEN_READY); /* while the device is busy */
}

static int compute_whole(const struct ggscope_split_call *call)
{
    struct ggscope_split *split = call->split;
    const struct ggscope_observer *observer = observer_of(split);

    if (split->node_count == 0 ||
        !begin_watch(split, 0, split->node_count, observer ? observer->attribution : GGSCOPE_ATTRIBUTION_NONE))
        return call->compute(call->graph, call->user);
    if (split->is_described) {
        split->submission->watch.run.work = is_on_cpu(split) ? split->plan->work : NULL; /* CUDA may reorder nodes */
        split->submission->watch.run.on_reach = mark_node;
        split->submission->watch.run.user = split;
    }

    int status = call->compute(call->graph, call->user);
    if (observer ? observer->needs_wait : ggscope_session.is_timed)
        wait_for_device(split);

    uint64_t elapsed_ns = now_if_timed() - split->submission->watch.start_ns;
    end_watch(split);
    if (split->plan)
        finish_whole(split, status == GGSCOPE_GGML_SUCCESS, elapsed_ns);
    return status;
}

int ggscope_split_compute(struct ggscope_split *split, struct ggml_cgraph *graph,
                          int (*compute)(struct ggml_cgraph *graph, void *user), void *user)
{
    const struct ggscope_split_call call = { split, graph, compute, user, compute_whole };

    for (const struct ggscope_client **client = ggscope_clients; *client; client++) {
        if ((*client)->compute)
            return (*client)->compute(&call);
    }
    if (split->is_stepped && split->node_count > 0 && ggscope_backend_step_graph(split->backend, split->nodes[0]))
        return compute_in_steps(split, compute, user);
    return compute_whole(&call);
}
