/* Writes the events into the trace file. Its data are the file's records: of a device, split or site, for a submission
 * its phase on its device, and for a backend the slot that tells what is running, which lasts until the device is known
 * to have finished. */
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "record/write/phases.h"
#include "tracer/clients/record/cause.h"
#include "tracer/clients/record/graphs.h"
#include "tracer/clients/record/machine.h"
#include "tracer/clients/record/masks.h"
#include "tracer/clients/record/splits.h"
#include "tracer/clients/record/wall.h"
#include "tracer/core/offer.h"
#include "tracer/core/session.h"
#include "tracer/core/split.h"
#include "tracer/observe/work.h"

#define FARTHEST_PRODUCER 256

static const enum ggscope_evidence evidence_of[] = {
    [GGSCOPE_EXECUTION_RAN] = GGSCOPE_EVIDENCE_RAN,         [GGSCOPE_EXECUTION_FUSED] = GGSCOPE_EVIDENCE_FUSED,
    [GGSCOPE_EXECUTION_HOST] = GGSCOPE_EVIDENCE_HOST,       [GGSCOPE_EXECUTION_NO_WORK] = GGSCOPE_EVIDENCE_NO_WORK,
    [GGSCOPE_EXECUTION_UNKNOWN] = GGSCOPE_EVIDENCE_UNKNOWN,
};

static GGSCOPE_THREAD_LOCAL struct ggscope_record_activity *thread_placing;
/* The times of a run come one after another, and its untied time last. A stepped node is a run of its own. */
static GGSCOPE_THREAD_LOCAL uint64_t thread_run_ns;

/* A worker of `verify` counts its own launches, and is left out of a trace. */
static bool is_wanted(void)
{
    return (ggscope_record_is_asked_for() || ggscope_session.trace_path) && !ggscope_client_count.is_wanted();
}

static void loaded(void)
{
    int saved_errno = errno;

    ggscope_record_prepare();
    ggscope_machine_keep_command();
    ggscope_machine_count_unseen_runner();
    errno = saved_errno;
}

static enum ggscope_status start(struct ggscope_error *err)
{
    /* Under `ggscope trace`, its file and mode come before the program's own. */
    enum ggscope_status status =
        ggscope_record_open(ggscope_record_is_asked_for() ? NULL : ggscope_session.trace_path, GGSCOPE_TRACE_TIME, err);

    ggscope_session.is_timed = ggscope_record_mode() != GGSCOPE_TRACE_COUNTS;
    ggscope_session.steps_all = ggscope_record_mode() == GGSCOPE_TRACE_STEP;
    return status;
}

static void process_began(void)
{
    static struct ggscope_identity identity;

    if (!identity.version[0])
        ggscope_ggml_identify(&ggscope_session.ggml, &identity);
    ggscope_record_process(&identity);
    ggscope_machine_record_process();
}

static void device_changed(struct ggscope_tracer_device *device, bool is_stepped, const char *why)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggml_backend_reg *reg = ggml->backend_dev_backend_reg(device->handle);
    const struct ggscope_observer *observer = device->choice.observer;
    void *record = ggscope_record_device(&(struct ggscope_device_facts){
        .name = device->name,
        .backend = reg ? ggml->backend_reg_name(reg) : NULL,
        .description = ggml->backend_dev_description(device->handle),
        .type = device->type,
        .observer = observer && observer != &ggscope_observer_cpu ? observer->name : NULL,
        .stepped = is_stepped,
        .why = why,
    });

    if (!__atomic_exchange_n(&device->data.record, record, __ATOMIC_RELEASE))
        ggscope_machine_record_device(device);
}

static struct ggscope_record_device *record_of(const struct ggscope_tracer_device *device)
{
    return __atomic_load_n(&device->data.record, __ATOMIC_ACQUIRE);
}

/* An unplaceable tensor is recorded as running in a split of no nodes. That stands only if ggml aborts. */
static void graph_offered(const struct ggscope_offer *offer)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggscope_node node;

    ggscope_graphs_offered(offer);
    if (!offer->unplaceable || !offer->device)
        return;
    ggscope_node_capture(ggml, offer->unplaceable, &node);
    struct ggscope_record_split *split =
        ggscope_record_split(&(struct ggscope_split_facts){ .device = record_of(offer->device) });
    thread_placing = ggscope_record_enter(split);
    ggscope_record_reach(thread_placing, ggscope_record_site(&(struct ggscope_site_facts){
                                             .split = split,
                                             .node = &node,
                                             .name = ggml->get_name(offer->unplaceable),
                                             .reason = offer->explanation.data,
                                             .nearest = offer->nearest.data,
                                         }));
}

static void abort_averted(void)
{
    ggscope_record_leave(thread_placing);
    thread_placing = NULL;
}

static void graph_began(void)
{
    static atomic_bool has_begun;

    ggscope_record_graph();
    if (!has_begun && !atomic_exchange(&has_begun, true))
        ggscope_wall_tracing(true); /* the observers start next */
}

static void backend_idle(struct ggscope_backend *backend)
{
    if (backend->data.record)
        ggscope_graphs_advance();
    ggscope_record_leave(backend->data.record);
    backend->data.record = NULL;
    ggscope_wall_tracing(false);
}

static void split_started(const struct ggscope_split *split)
{
    if (split->backend->device->type == GGSCOPE_DEVICE_CPU && split->is_described)
        ggscope_masks_record(split);
    ggscope_wall_occupy(split->backend);
}

static void split_began(const struct ggscope_split *split)
{
    struct ggscope_plan *plan = split->plan;

    ggscope_wall_tracing(true);
    struct ggscope_record_phase *phase =
        ggscope_graphs_enter(!plan->data.record && split->backend->plans.plan_count == 1);
    split->submission->data.record = ggscope_record_phase_device(phase, record_of(split->backend->device));
    if (!plan->data.record)
        plan->data.record = ggscope_record_split(&(struct ggscope_split_facts){
            record_of(split->backend->device), plan->key.graph, plan->key.index, plan->key.node_count });
    ggscope_record_leave(split->backend->data.record);
    split->backend->data.record = ggscope_record_enter(plan->data.record);
}

static struct ggscope_record_site *find_producer(const struct ggscope_split *split, int32_t position,
                                                 const struct ggml_tensor *source)
{
    while (source && source->view_src && source->src[0] && !ggscope_has_work(source))
        source = source->src[0];
    if (!source || !ggscope_has_work(source))
        return NULL;
    for (int32_t back = 1; back <= position && back <= FARTHEST_PRODUCER; back++) {
        if (split->nodes[position - back] == source)
            return split->plan->node_data[position - back].record;
    }
    return NULL;
}

/* The first source's name. ollama's own engine names only weights, so there the layer must come from a second source
 * that is one, and what tells " (permuted) (cont)" from its like in other layers is the node that it stems from. */
static const char *source_name(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor)
{
    const struct ggml_tensor *first = tensor->src[0];
    const char *second = tensor->src[1] ? ggml->get_name(tensor->src[1]) : "";

    while (first && first->src[0] && ggml->get_name(tensor)[0] == ' ' && ggml->get_name(first)[0] == ' ')
        first = first->src[0];
    if (!first)
        return NULL;
    return ggscope_starts_with(ggml->get_name(first), "node_") && ggscope_ends_with(second, ".weight")
               ? second
               : ggml->get_name(first);
}

static void node_changed(const struct ggscope_split *split, int32_t position)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    const struct ggml_tensor *tensor = split->nodes[position];
    struct ggscope_text reason = { 0 };
    struct ggscope_text nearest = { 0 };
    struct ggscope_node node;
    struct ggscope_site_facts facts = {
        .split = split->plan->data.record,
        .node = &node,
        .name = ggml->get_name(tensor),
        .source_name = source_name(ggml, tensor),
        .position = (uint32_t)position,
    };

    ggscope_node_capture_placed(ggml, tensor, &node);
    /* Some versions of the CUDA backend park the operands of fused additions in the first one's spare sources. */
    if (strcmp(node.op, "ADD") == 0)
        memset(&node.src[2], 0, sizeof node.src - 2 * sizeof node.src[0]);
    for (size_t i = 0; i < GGSCOPE_PRODUCER_COUNT; i++)
        facts.producers[i] = find_producer(split, position, tensor->src[i]);
    if (split->backend->device->type == GGSCOPE_DEVICE_CPU && ggscope_has_work(tensor)) {
        facts.cause = ggscope_cause_find(tensor, &reason, &nearest);
        facts.reason = reason.failed ? NULL : reason.data;
        facts.nearest = nearest.failed ? NULL : nearest.data;
    }
    split->plan->node_data[position].record = ggscope_record_site(&facts);
    ggscope_splits_node_changed(split, position);
    ggscope_text_free(&reason);
    ggscope_text_free(&nearest);
}

static void node_reached(const struct ggscope_split *split, int32_t position)
{
    ggscope_record_reach(split->backend->data.record,
                         position == GGSCOPE_NO_NODE ? NULL : split->plan->node_data[position].record);
}

/* The node at `start` ran, and took with it the fused ones that follow, between which there may be views. */
static void record_group(const struct ggscope_split *split, int32_t start, int32_t available,
                         const struct ggscope_node_outcome *outcomes)
{
    struct ggscope_record_site *sites[GGSCOPE_GROUP_MAX_NODES];
    int32_t count = 0;
    bool is_new = false;
    for (int32_t i = 0; i < available && i < GGSCOPE_GROUP_MAX_NODES; i++) {
        enum ggscope_execution execution = outcomes[i].execution;
        if (i > 0 && execution != GGSCOPE_EXECUTION_FUSED && execution != GGSCOPE_EXECUTION_NO_WORK)
            break;
        sites[i] = split->plan->node_data[start + i].record;
        is_new |= !ggscope_record_has_runs(sites[i], evidence_of[execution]);
        count = execution == GGSCOPE_EXECUTION_FUSED ? i + 1 : count;
    }
    if (is_new && count > 0)
        ggscope_record_group(sites, split->nodes + start, (size_t)count);
}

static void nodes_ran(const struct ggscope_split *split, int32_t first, int32_t count,
                      const struct ggscope_node_outcome *outcomes, const struct ggscope_node_outcome *untied)
{
    ggscope_splits_ran(split, first == 0);
    for (int32_t i = 0, head = -1; i < count; i++) {
        if (outcomes[i].execution == GGSCOPE_EXECUTION_FUSED && head >= 0)
            record_group(split, first + head, count - head, outcomes + head);
        if (outcomes[i].execution != GGSCOPE_EXECUTION_NO_WORK)
            head = outcomes[i].execution == GGSCOPE_EXECUTION_RAN ? i : -1;
    }
    for (int32_t i = 0; i < count; i++) {
        if (outcomes[i].execution != GGSCOPE_EXECUTION_NOT_RUN)
            ggscope_record_runs(split->plan->node_data[first + i].record, evidence_of[outcomes[i].execution], 1,
                                outcomes[i].kernels, outcomes[i].transfers);
    }
    ggscope_record_untied(split->plan->data.record, untied->kernels, untied->transfers, 0);
}

static void node_timed(const struct ggscope_submission *submission, int32_t position, enum ggscope_execution execution,
                       uint64_t start_ns, uint64_t elapsed_ns)
{
    struct ggscope_record_site *site = position == GGSCOPE_NO_NODE ? NULL : submission->node_data[position].record;
    bool is_estimated = submission->watch.run.measures_busy;

    if (is_estimated && site)
        ggscope_record_estimate(site, elapsed_ns);
    else if (is_estimated)
        ggscope_record_untied_estimate(submission->plan_data.record, elapsed_ns);
    else if (site)
        ggscope_record_time(site, evidence_of[execution], start_ns, elapsed_ns);
    else
        ggscope_record_untied(submission->plan_data.record, 0, 0, elapsed_ns);
    thread_run_ns += elapsed_ns;
    if (position == GGSCOPE_NO_NODE || submission->watch.run.node_count == 1) {
        ggscope_record_phase_work(submission->data.record, thread_run_ns, is_estimated, 0);
        thread_run_ns = 0;
    }
}

static void split_ended(const struct ggscope_split *split, uint64_t elapsed_ns)
{
    ggscope_record_split_run(split->plan->data.record, split->start_ns, elapsed_ns);
    node_reached(split, GGSCOPE_NO_NODE);
    if (split->backend->device->type != GGSCOPE_DEVICE_CPU)
        ggscope_graphs_advance();
    if (split->backend->device->type == GGSCOPE_DEVICE_CPU)
        ggscope_machine_record_threads(0);
    else if (split->plan->version)
        ggscope_masks_record(split); /* a GPU has its work by now */
}

static void compiled(const struct ggscope_tracer_device *device, struct ggscope_compiled shaders)
{
    ggscope_record_compile(record_of(device), shaders.count, shaders.start_ns, shaders.elapsed_ns);
}

static void copied(const struct ggscope_tracer_copy *copy)
{
    ggscope_masks_notice_upload(copy->destination, copy->host_bytes, 0, copy->bytes);
    ggscope_wall_copied(copy->start_ns, copy->elapsed_ns);
    ggscope_record_copied(ggscope_record_copy(copy->from, copy->to, copy->tensor_name), copy->bytes, copy->start_ns,
                          copy->elapsed_ns);
}

static void uploading(const struct ggml_tensor *tensor, const void *bytes, size_t offset, size_t size)
{
    ggscope_graphs_uploading(tensor, bytes, offset, size);
    ggscope_masks_notice_upload(tensor, bytes, offset, size);
}

const struct ggscope_client ggscope_client_record = {
    .is_wanted = is_wanted,
    .needs_nodes = true,
    .loaded = loaded,
    .start = start,
    .process_began = process_began,
    .note = ggscope_record_note,
    .device_changed = device_changed,
    .graph_offered = graph_offered,
    .abort_averted = abort_averted,
    .graph_began = graph_began,
    .graph_described = ggscope_graphs_described,
    .split_began = split_began,
    .node_changed = node_changed,
    .split_started = split_started,
    .node_reached = node_reached,
    .nodes_ran = nodes_ran,
    .node_timed = node_timed,
    .submission_timed = ggscope_splits_submission_timed,
    .split_ended = split_ended,
    .compiled = compiled,
    .threads_used = ggscope_machine_record_threads,
    .backend_finished = ggscope_wall_release,
    .backend_idle = backend_idle,
    .copied = copied,
    .uploading = uploading,
};
