#include "tracer/core/split.h"

#include "base/array.h"
#include "base/clock.h"
#include "tracer/core/sample.h"
#include "tracer/core/session.h"
#include "tracer/observe/compile.h"
#include "tracer/observe/work.h"

static const enum ggscope_evidence evidence_of[] = {
    [GGSCOPE_FATE_RAN] = GGSCOPE_EVIDENCE_RAN,         [GGSCOPE_FATE_FUSED] = GGSCOPE_EVIDENCE_FUSED,
    [GGSCOPE_FATE_HOST] = GGSCOPE_EVIDENCE_HOST,       [GGSCOPE_FATE_NO_WORK] = GGSCOPE_EVIDENCE_NO_WORK,
    [GGSCOPE_FATE_UNKNOWN] = GGSCOPE_EVIDENCE_UNKNOWN,
};

static uint64_t now_if_timed(void)
{
    return ggscope_session.is_timed ? ggscope_now_ns() : 0;
}

static const struct ggscope_observer *observer_of(const struct ggscope_split *split)
{
    return split->backend->device->sight.observer;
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
    if (split->backend->handle)
        ggscope_session.ggml.backend_synchronize(split->backend->handle);
}

static bool reserve(struct ggscope_split *split, const struct ggscope_split_place *place)
{
    struct ggscope_backend *backend = split->backend;
    const struct ggscope_split_facts facts = { backend->device->record, place->graph, place->index,
                                               (uint32_t)split->node_count };

    if (split->is_stepped || ggscope_flights_are_full(&backend->flights)) {
        wait_for_device(split);
        ggscope_backend_idle(backend, true);
    }
    split->flight = ggscope_flights_next(&backend->flights);
    if (!split->flight || !GGSCOPE_RESERVE(backend->outcomes, backend->outcome_capacity, (size_t)split->node_count + 1))
        return false;
    if (!ggscope_session.is_recording)
        return true;
    split->plan = ggscope_plans_get(&backend->plans, &facts);
    split->flight->device = facts.device;
    split->flight->split = split->plan ? split->plan->split : NULL;
    return split->plan != NULL;
}

/* For a GPU, looking for changes can wait until it has its work, unless that decides whether the run is timed. */
static void describe_if_needed(struct ggscope_split *split)
{
    struct ggscope_plan *plan = split->plan;
    bool may_skip = is_asynchronous(split) && ggscope_sample_may_skip(plan, observer_of(split)->sample_period);
    uint64_t version = plan->version;

    split->is_described = version == 0 || may_skip || !is_asynchronous(split);
    if (split->is_described)
        ggscope_plan_refresh(plan, split->nodes, is_on_cpu(split));
    split->is_estimated = may_skip && plan->version == version;
}

bool ggscope_split_open(struct ggscope_split *split, const struct ggscope_split_place *place,
                        struct ggml_tensor **nodes, int32_t node_count)
{
    *split = (struct ggscope_split){ .nodes = nodes, .node_count = node_count, .was_busy = ggscope_thread_is_busy };
    ggscope_thread_is_busy = true;
    split->backend = ggscope_backend_hold(place->backend, place->device);
    ggscope_devices_prepare();
    split->is_stepped = split->backend && split->backend->device->is_stepped && ggscope_session.is_recording;
    if (!split->backend || !reserve(split, place)) {
        ggscope_session_give_up("out of memory");
        ggscope_backend_let_go(&split->backend);
        ggscope_thread_is_busy = split->was_busy;
        return false;
    }
    if (split->plan) {
        describe_if_needed(split);
        ggscope_record_leave(split->backend->activity);
        split->backend->activity = ggscope_record_enter(split->plan->split);
    }
    split->start_ns = now_if_timed();
    return true;
}

void ggscope_split_close(struct ggscope_split *split)
{
    if (!split->backend)
        return;
    ggscope_thread_watch = NULL;
    if (split->plan)
        ggscope_record_split_run(split->plan->split, split->start_ns, now_if_timed() - split->start_ns);
    if (is_asynchronous(split)) {
        ggscope_record_reach(split->backend->activity, NULL);
    } else {
        ggscope_record_leave(split->backend->activity);
        split->backend->activity = NULL;
    }
    ggscope_backend_let_go(&split->backend);
    ggscope_thread_is_busy = split->was_busy;
}

static void mark_node(void *user, int32_t position)
{
    const struct ggscope_split *split = user;

    ggscope_record_reach(split->backend->activity,
                         position == GGSCOPE_NO_NODE ? NULL : split->plan->nodes[position].site);
}

static bool begin_watch(struct ggscope_split *split, int32_t first, int32_t count, enum ggscope_clue clue)
{
    struct ggscope_watch *watch = &split->flight->watch;

    /* The CPU backend's spans begin only if its graph loop turns out to be hooked. */
    if (!observer_of(split) || is_on_cpu(split))
        clue = GGSCOPE_CLUE_NONE;
    if (!ggscope_run_start(&watch->run, split->nodes + first, count, clue,
                           ggscope_session.is_timed && !split->is_estimated)) {
        ggscope_session_give_up("out of memory");
        return false;
    }
    ggscope_watch_begin(watch, &split->backend->device->sight, split->backend->handle);
    return true;
}

static void end_watch(struct ggscope_split *split)
{
    struct ggscope_flight *flight = split->flight;
    struct ggscope_compiled compiled = { 0 };

    ggscope_watch_end(&flight->watch);
    split->backend->launch_total += ggscope_run_total(&flight->watch.run);
    if (observer_of(split) && observer_of(split)->collect)
        compiled = ggscope_compile_claim();
    if (compiled.count > 0)
        ggscope_record_compile(flight->device, compiled.count, split->start_ns ? compiled.start_ns : 0,
                               compiled.elapsed_ns);
    /* Some versions compile everything as the backend starts. */
    flight->compile_ns = compiled.start_ns >= flight->watch.start_ns ? compiled.elapsed_ns : 0;
}

/* Judges the run, whose first node is the split's at `first`, and records its counts. */
static void record_counts(struct ggscope_split *split, int32_t first, bool succeeded)
{
    struct ggscope_run *run = &split->flight->watch.run;
    const struct ggscope_planned_node *planned = split->plan->nodes + first;
    const struct ggscope_outcome *outcomes = split->backend->outcomes;
    struct ggscope_outcome untied;

    ggscope_run_judge(run, succeeded, split->backend->outcomes, &untied);
    for (int32_t i = 0; i < run->node_count; i++) {
        if (outcomes[i].fate != GGSCOPE_FATE_NOT_RUN)
            ggscope_record_runs(planned[i].site, evidence_of[outcomes[i].fate], 1, outcomes[i].kernels,
                                outcomes[i].transfers);
    }
    ggscope_record_untied(split->plan->split, untied.kernels, untied.transfers, 0);
    for (size_t i = 0; i < run->launch_count; i++)
        run->launches[i].owner = run->launches[i].node == GGSCOPE_NO_NODE ? NULL : planned[run->launches[i].node].site;
}

/* ---- A node at a time ---- */

bool ggscope_split_step_begin(struct ggscope_split *split, int32_t position)
{
    if (!ggscope_has_work(split->nodes[position])) {
        ggscope_record_runs(split->plan->nodes[position].site, GGSCOPE_EVIDENCE_NO_WORK, 1, 0, 0);
        return false;
    }
    mark_node(split, position);
    begin_watch(split, position, 1, GGSCOPE_CLUE_ALONE);
    return true;
}

void ggscope_split_step_end(struct ggscope_split *split, int32_t position, bool succeeded)
{
    struct ggscope_flight *flight = split->flight;
    uint64_t elapsed_ns = now_if_timed() - flight->watch.start_ns;

    if (!ggscope_thread_watch)
        return;
    end_watch(split);
    record_counts(split, position, succeeded);

    enum ggscope_fate fate = split->backend->outcomes[0].fate;
    if (!ggscope_session.is_timed)
        return;
    if (observer_of(split) && observer_of(split)->collect)
        observer_of(split)->collect(&flight->watch, true);

    uint64_t compile_ns = flight->compile_ns + ggscope_flight_record_compiling(flight);
    if (fate != GGSCOPE_FATE_NOT_RUN && elapsed_ns > compile_ns)
        ggscope_record_time(split->plan->nodes[position].site, evidence_of[fate], flight->watch.start_ns + compile_ns,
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

static void queue_flight(const struct ggscope_split *split)
{
    struct ggscope_flight *flight = split->flight;

    flight->plans = &split->backend->plans;
    flight->plans_generation = flight->plans->generation;
    flight->plan = split->plan;
    flight->plan_version = split->plan->version;
    ggscope_flights_queue(&split->backend->flights);
}

static void record_whole(struct ggscope_split *split, bool succeeded, uint64_t elapsed_ns)
{
    const struct ggscope_watch *watch = &split->flight->watch;

    if (!split->is_described)
        ggscope_plan_refresh(split->plan, split->nodes, false);
    record_counts(split, 0, succeeded);
    if (split->is_estimated)
        ggscope_sample_record(split->plan);
    else if (ggscope_session.is_timed && is_asynchronous(split))
        queue_flight(split);
    else if (ggscope_session.is_timed)
        ggscope_flight_record(split->flight, elapsed_ns);

    if (watch->trouble)
        ggscope_device_step(split->backend->device, watch->trouble);
    if (watch->run.clue == GGSCOPE_CLUE_WALK && watch->run.cursor == GGSCOPE_NO_NODE && watch->run.launch_count > 1)
        ggscope_device_step(split->backend->device, "this version does not show which node it has reached");
}

int ggscope_split_compute(struct ggscope_split *split, struct ggml_cgraph *graph,
                          int (*compute)(struct ggml_cgraph *graph, void *user), void *user)
{
    const struct ggscope_observer *observer = observer_of(split);

    if (split->is_stepped && split->node_count > 0 && ggscope_backend_step_graph(split->backend, split->nodes[0]))
        return compute_in_steps(split, compute, user);
    if (split->node_count == 0 ||
        !begin_watch(split, 0, split->node_count, observer ? observer->clue : GGSCOPE_CLUE_NONE))
        return compute(graph, user);
    if (split->is_described) {
        split->flight->watch.run.work = is_on_cpu(split) ? split->plan->work : NULL; /* CUDA may reorder nodes */
        split->flight->watch.run.on_reach = mark_node;
        split->flight->watch.run.user = split;
    }

    int status = compute(graph, user);
    /* All that can be known of an unobserved backend's time is when it has finished. */
    if (!observer && ggscope_session.is_timed)
        wait_for_device(split);

    uint64_t elapsed_ns = now_if_timed() - split->flight->watch.start_ns;
    end_watch(split);
    if (split->plan)
        record_whole(split, status == GGSCOPE_GGML_SUCCESS, elapsed_ns);
    return status;
}
