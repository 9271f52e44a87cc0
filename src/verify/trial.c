#include "verify/trial.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "base/hash.h"

enum {
    STATUS_ALLOCATION_FAILED = -2 /* enum ggml_status */
};

struct ggscope_trial *ggscope_trial_new(const struct ggscope_build *build, const struct ggscope_request *request,
                                        struct ggscope_verify_progress *note)
{
    const struct ggscope_ggml *ggml = &build->ggml;
    struct ggscope_trial *trial = calloc(1, sizeof *trial);
    if (!trial)
        return NULL;
    trial->ggml = trial->arena.ggml = ggml;
    trial->settings = request->settings;
    trial->note = note;
    trial->device = build->devices[request->device];
    trial->is_cpu = ggscope_ggml_device_type(ggml, trial->device) == GGSCOPE_DEVICE_CPU;
    for (size_t i = 0; i < build->device_count && !trial->cpu_device; i++)
        if (ggscope_ggml_device_type(ggml, build->devices[i]) == GGSCOPE_DEVICE_CPU)
            trial->cpu_device = build->devices[i];
    *(void **)&trial->launches = dlsym(RTLD_DEFAULT, GGSCOPE_LAUNCHES_SYMBOL);

    size_t context_size = (GGSCOPE_CASE_MAX_TENSORS + GGSCOPE_MAX_REGIONS) * ggml->tensor_overhead() +
                          ggml->graph_overhead_custom(GGSCOPE_CASE_MAX_TENSORS, false);
    trial->context = ggml->init((struct ggml_init_params){ .mem_size = context_size, .no_alloc = true });
    trial->reference = ggscope_reference_new(ggml);
    if (trial->context && trial->reference)
        return trial;
    ggscope_reference_free(trial->reference);
    ggml->free(trial->context);
    free(trial);
    return NULL;
}

struct ggml_backend *ggscope_trial_open(const struct ggscope_trial *trial, struct ggml_backend_device *device)
{
    struct ggml_backend *backend = trial->ggml->backend_dev_init(device, NULL);
    if (backend)
        ggscope_ggml_set_threads(trial->ggml, backend, trial->settings.thread_count);
    return backend;
}

static bool leave_unverified(struct ggscope_trial *trial, const char *kind, const char *why)
{
    ggscope_outcome_set(&trial->note->outcome, GGSCOPE_ROW_UNVERIFIED, "%s: %s", kind, why);
    return false;
}

static bool build(struct ggscope_trial *trial, const char *op, const char *params, struct ggml_tensor **out)
{
    const struct ggscope_ggml *ggml = trial->ggml;
    struct ggscope_error err;
    ggml->reset(trial->context);
    enum ggscope_status status = ggscope_catalog_build(ggml, trial->context, op, params, out, &err);
    if (status != GGSCOPE_OK) {
        trial->note->outcome.is_mistyped = status == GGSCOPE_ERR_INPUT || status == GGSCOPE_ERR_NO_TYPE;
        return leave_unverified(trial, "cannot be built", err.message);
    }

    trial->graph = ggml->new_graph_custom(trial->context, GGSCOPE_CASE_MAX_TENSORS, false);
    ggml->build_forward_expand(trial->graph, *out);
    trial->step_count = 0;
    for (int i = 0; i < ggml->graph_n_nodes(trial->graph); i++) {
        struct ggscope_step *step = &trial->steps[trial->step_count];
        step->tensor = ggml->graph_node(trial->graph, i);
        ggscope_node_capture(ggml, step->tensor, &step->node);
        ggscope_node_decode(&step->node);
        trial->step_count += ggscope_node_has_work(&step->node);
    }
    return true;
}

static bool ask(struct ggscope_trial *trial, const struct ggml_tensor *result)
{
    struct ggscope_verify_outcome *outcome = &trial->note->outcome;
    trial->note->phase = GGSCOPE_PHASE_ASK;
    if (!trial->ggml->backend_dev_supports_op(trial->device, result)) {
        outcome->claim = GGSCOPE_CLAIM_NO;
        outcome->result = GGSCOPE_ROW_UNSUPPORTED;
        return false;
    }
    outcome->claim = GGSCOPE_CLAIM_YES;
    for (const struct ggscope_step *step = trial->steps; step < trial->steps + trial->step_count; step++)
        if (step->tensor != result && !trial->ggml->backend_dev_supports_op(trial->device, step->tensor)) {
            ggscope_outcome_set(outcome, GGSCOPE_ROW_UNSUPPORTED, "it refuses the %s in this case", step->node.op);
            return false;
        }
    return true;
}

static bool allocate(struct ggscope_trial *trial)
{
    struct ggscope_arena *arena = &trial->arena;
    struct ggscope_error err;
    trial->note->phase = GGSCOPE_PHASE_DEVICE;
    arena->buffer_type = trial->ggml->backend_get_default_buffer_type(trial->backend);
    if (!ggscope_arena_plan(arena, trial->context))
        return leave_unverified(trial, "over the memory limit", "no machine could hold its tensors");
    trial->note->outcome.bytes = arena->tensor_bytes;
    if (arena->tensor_bytes > trial->settings.memory_limit_bytes) {
        ggscope_outcome_set(&trial->note->outcome, GGSCOPE_ROW_UNVERIFIED,
                            "over the memory limit: it needs --memory-limit %lluM",
                            (unsigned long long)((arena->tensor_bytes - 1) >> 20) + 1);
        return false;
    }
    return ggscope_arena_allocate(arena, trial->context, &err) == GGSCOPE_OK ||
           leave_unverified(trial, "out of memory", err.message);
}

static void add_operand(struct ggscope_trial *trial, struct ggscope_operands *operands,
                        const struct ggml_tensor *tensor, const struct ggscope_layout *layout, bool unfilled_only)
{
    struct ggscope_region *region = ggscope_arena_region(&trial->arena, tensor);
    if (!unfilled_only || !region->is_filled)
        operands->storage[layout->storage] =
            (struct ggscope_storage){ trial->arena.before + region->offset, region->size };
    region->is_filled = true;
}

static struct ggscope_operands operands_of(struct ggscope_trial *trial, const struct ggscope_step *step,
                                           bool unfilled_only)
{
    struct ggscope_operands operands = { .node = &step->node };
    add_operand(trial, &operands, step->tensor, &step->node.dst, unfilled_only);
    for (size_t i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (step->tensor->src[i] && step->node.src[i].type[0])
            add_operand(trial, &operands, step->tensor->src[i], &step->node.src[i], unfilled_only);
    return operands;
}

struct ggscope_operands ggscope_trial_operands(struct ggscope_trial *trial, const struct ggscope_step *step)
{
    return operands_of(trial, step, false);
}

/* Each tensor is filled for the first step that uses it. */
static bool fill(struct ggscope_trial *trial)
{
    trial->note->phase = GGSCOPE_PHASE_PREPARE;
    for (size_t i = 0; i < trial->step_count; i++) {
        struct ggscope_operands operands = operands_of(trial, &trial->steps[i], true);
        struct ggscope_error err;
        if (ggscope_reference_fill(trial->reference, &operands, trial->seed + i, &err) != GGSCOPE_OK)
            return leave_unverified(trial, "no inputs for it", err.message);
    }
    return true;
}

static struct ggscope_launches read_launches(const struct ggscope_trial *trial)
{
    struct ggscope_launches launches = { 0 };
    if (trial->launches && !trial->is_cpu)
        trial->launches(trial->backend, &launches);
    return launches;
}

static const char *find_target(struct ggscope_trial *trial, bool is_observed, uint64_t launch_count)
{
    if (trial->step_count == 0)
        return "none";
    if (trial->is_cpu)
        return "CPU";
    if (!is_observed)
        return "unobserved";
    if (launch_count > 0)
        return trial->ggml->backend_dev_name(trial->device);
    /* Only a changed result shows that the host did the work, rather than nobody. */
    const struct ggml_tensor *result = trial->steps[trial->step_count - 1].tensor;
    trial->note->outcome.is_host =
        ggscope_arena_difference(&trial->arena, ggscope_arena_region(&trial->arena, result)).count > 0;
    return "CPU";
}

static bool compute(struct ggscope_trial *trial)
{
    struct ggscope_verify_outcome *outcome = &trial->note->outcome;
    trial->note->phase = GGSCOPE_PHASE_DEVICE;
    ggscope_copy_string(outcome->target, sizeof outcome->target, trial->is_cpu ? "CPU" : "unobserved");
    ggscope_arena_upload(&trial->arena);

    struct ggscope_launches before = read_launches(trial);
    trial->note->is_observed = before.observed;
    uint64_t start_ns = ggscope_now_ns();
    int status = trial->ggml->backend_graph_compute(trial->backend, trial->graph);
    if (status == STATUS_ALLOCATION_FAILED)
        return leave_unverified(trial, "out of memory", "the device could not allocate its scratch memory");
    if (status != GGSCOPE_GGML_SUCCESS) {
        ggscope_outcome_set(outcome, GGSCOPE_ROW_CRASH, "ggml_backend_graph_compute returned status %d", status);
        trial->is_damaged = true;
        return false;
    }
    outcome->device_ns = ggscope_now_ns() - start_ns;
    struct ggscope_launches after = read_launches(trial);

    ggscope_arena_download(&trial->arena);
    ggscope_copy_string(outcome->target, sizeof outcome->target,
                        find_target(trial, after.observed, after.count - before.count));
    return true;
}

void ggscope_trial_run(struct ggscope_trial *trial, const char *op, const char *params)
{
    struct ggml_tensor *result = NULL;
    trial->note->phase = GGSCOPE_PHASE_PREPARE;
    trial->seed = ggscope_hash_string(params, ggscope_hash_string(op, trial->settings.seed));
    if (build(trial, op, params, &result) && ask(trial, result) && allocate(trial) && fill(trial) && compute(trial))
        ggscope_trial_judge(trial);
}
