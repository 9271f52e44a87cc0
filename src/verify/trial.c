#include "verify/trial.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "ggml/graph_view.h"
#include "node/graph.h"
#include "node/pairs.h"
#include "os/loader.h"
#include "verify/replay.h"

enum {
    STATUS_ALLOCATION_FAILED = -2, /* enum ggml_status */
    JUDGE_BUDGET = 8 * 1000 * 1000 /* about the nanoseconds to spend on a step; past it, checksums are used */
};

struct ggscope_trial *ggscope_trial_new(const struct ggscope_build *build, const struct ggscope_request *request,
                                        struct ggscope_verify_progress *note)
{
    const struct ggscope_ggml *ggml = &build->ggml;
    struct ggscope_trial *trial = calloc(1, sizeof *trial);
    if (!trial)
        return NULL;
    int thread_count = request->settings.thread_count;
    trial->settings = request->settings;
    trial->note = note;
    trial->replay_path = trial->keep_path = "";
    trial->run = (struct ggscope_run_graph){ ggml, build->devices[request->device], .thread_count = thread_count };
    trial->check = (struct ggscope_run_check){
        .memory = { ggml, .has_guards = true },
        .steps = trial->steps,
        .budget = request->settings.compares_all ? 0 : JUDGE_BUDGET,
        .cpu = { ggml, .thread_count = thread_count },
        .prefers_cpu = request->settings.prefers_cpu,
        .is_cpu = ggscope_ggml_device_type(ggml, trial->run.device) == GGSCOPE_DEVICE_CPU,
        .phase = &note->phase,
    };
    for (size_t i = 0; i < build->device_count && !trial->check.cpu.device; i++)
        if (ggscope_ggml_device_type(ggml, build->devices[i]) == GGSCOPE_DEVICE_CPU)
            trial->check.cpu.device = build->devices[i];
    *(void **)&trial->launches = ggscope_os_symbol(GGSCOPE_LAUNCHES_SYMBOL, NULL);
    return trial;
}

static bool leave_unverified(struct ggscope_trial *trial, const char *kind, const char *why)
{
    ggscope_outcome_set(&trial->note->outcome, GGSCOPE_ROW_UNVERIFIED, "%s: %s", kind, why);
    return false;
}

static bool build(struct ggscope_trial *trial, const char *op, const char *params, struct ggml_tensor **out)
{
    const struct ggscope_ggml *ggml = trial->run.ggml;
    struct ggscope_error err;
    if (!ggscope_run_begin(&trial->run, GGSCOPE_CASE_MAX_TENSORS))
        return leave_unverified(trial, "out of memory", "the host has no room for its graph");
    enum ggscope_status status = ggscope_catalog_build(ggml, trial->run.context, op, params, out, &err);
    if (status != GGSCOPE_OK) {
        trial->note->outcome.is_mistyped = status == GGSCOPE_ERR_INPUT || status == GGSCOPE_ERR_NO_TYPE;
        return leave_unverified(trial, "cannot be built", err.message);
    }

    ggscope_graph_expand(ggml, trial->run.context, trial->run.graph, *out);
    trial->check.step_count = 0;
    for (int i = 0; i < ggml->graph_n_nodes(trial->run.graph); i++) {
        struct ggscope_run_step *step = &trial->steps[trial->check.step_count];
        step->tensor = ggml->graph_node(trial->run.graph, i);
        ggscope_node_capture(ggml, step->tensor, &step->node);
        ggscope_node_decode(&step->node);
        ggscope_known_suspect(&step->node, trial->run.thread_count, &trial->note->outcome.suspects);
        trial->check.step_count += ggscope_node_has_work(&step->node);
    }
    return true;
}

static bool ask(struct ggscope_trial *trial, const struct ggml_tensor *result)
{
    struct ggscope_verify_outcome *outcome = &trial->note->outcome;
    trial->note->phase = GGSCOPE_PHASE_ASK;
    if (!trial->run.ggml->backend_dev_supports_op(trial->run.device, result)) {
        outcome->claim = GGSCOPE_CLAIM_NO;
        outcome->result = GGSCOPE_ROW_UNSUPPORTED;
        return false;
    }
    outcome->claim = GGSCOPE_CLAIM_YES;
    for (const struct ggscope_run_step *step = trial->steps; step < trial->steps + trial->check.step_count; step++)
        if (step->tensor != result && !trial->run.ggml->backend_dev_supports_op(trial->run.device, step->tensor)) {
            ggscope_outcome_set(outcome, GGSCOPE_ROW_UNSUPPORTED, "it refuses the %s in this case", step->node.op);
            return false;
        }
    return true;
}

static bool allocate(struct ggscope_trial *trial)
{
    struct ggscope_run_memory *memory = &trial->check.memory;
    struct ggscope_error err;
    trial->note->phase = GGSCOPE_PHASE_DEVICE;
    memory->buffer_type = trial->run.ggml->backend_get_default_buffer_type(trial->run.backend);
    if (!ggscope_run_plan(memory, trial->run.context))
        return leave_unverified(trial, "over the memory limit", "no machine could hold its tensors");
    trial->note->outcome.bytes = memory->tensor_bytes;
    if (memory->tensor_bytes > trial->settings.memory_limit_bytes) {
        ggscope_outcome_set(&trial->note->outcome, GGSCOPE_ROW_UNVERIFIED,
                            "over the memory limit: it needs --memory-limit %lluM",
                            (unsigned long long)((memory->tensor_bytes - 1) >> 20) + 1);
        return false;
    }
    return ggscope_run_allocate(memory, trial->run.backend, &err) == GGSCOPE_OK ||
           leave_unverified(trial, "out of memory", err.message);
}

static bool fill(struct ggscope_trial *trial, const struct ggscope_case *item)
{
    struct ggscope_error err;
    trial->note->phase = GGSCOPE_PHASE_PREPARE;
    if (trial->choose_inputs)
        trial->choose_inputs(&trial->check);
    trial->check.has_real_inputs = *trial->replay_path;
    enum ggscope_status status = ggscope_run_fill(&trial->check, &err);
    if (status == GGSCOPE_OK && *trial->replay_path) {
        status = ggscope_replay_fill(&trial->check, item, trial->replay_path, trial->keep_path, &err);
        trial->note->outcome.is_mistyped = status == GGSCOPE_ERR_INPUT;
    }
    return status == GGSCOPE_OK || leave_unverified(trial, "no inputs for it", err.message);
}

static int compute_in_steps(const struct ggscope_run_graph *run, uint64_t *elapsed_ns)
{
    struct ggscope_run_graph step = *run;
    struct ggscope_graph_view view;
    int status = GGSCOPE_GGML_SUCCESS;
    for (int i = 0; i < run->ggml->graph_n_nodes(run->graph) && status == GGSCOPE_GGML_SUCCESS; i++) {
        if (ggscope_op_is_view(run->ggml->op_name(run->ggml->graph_node(run->graph, i)->op)))
            continue;
        step.graph = ggscope_graph_view(run->ggml, run->graph, i, i + 1, &view);
        status = step.graph ? ggscope_run_compute(&step, elapsed_ns) : STATUS_ALLOCATION_FAILED;
    }
    return status;
}

static struct ggscope_launches read_launches(const struct ggscope_trial *trial)
{
    struct ggscope_launches launches = { 0 };
    if (trial->launches && !trial->check.is_cpu)
        trial->launches(trial->run.backend, &launches);
    return launches;
}

static const char *find_target(struct ggscope_trial *trial, bool is_observed, uint64_t launch_count)
{
    if (trial->check.step_count == 0)
        return "none";
    if (trial->check.is_cpu)
        return "CPU";
    if (!is_observed)
        return "unobserved";
    if (launch_count > 0)
        return trial->run.ggml->backend_dev_name(trial->run.device);
    /* Only a changed result shows that the host did the work, rather than nobody. */
    const struct ggml_tensor *result = trial->steps[trial->check.step_count - 1].tensor;
    trial->note->outcome.is_host =
        ggscope_run_compare(&trial->check.memory, ggscope_run_region_of(&trial->check.memory, result)).count > 0;
    return "CPU";
}

static bool compute(struct ggscope_trial *trial)
{
    struct ggscope_verify_outcome *outcome = &trial->note->outcome;
    trial->note->phase = GGSCOPE_PHASE_DEVICE;
    ggscope_copy_string(outcome->target, sizeof outcome->target, trial->check.is_cpu ? "CPU" : "unobserved");
    ggscope_run_upload(&trial->check.memory);

    struct ggscope_launches before = read_launches(trial);
    trial->note->is_observed = before.observed;
    uint64_t elapsed_ns = 0;
    int status = (trial->settings.steps_nodes ? compute_in_steps : ggscope_run_compute)(&trial->run, &elapsed_ns);
    if (status == STATUS_ALLOCATION_FAILED)
        return leave_unverified(trial, "out of memory", "the device could not allocate its scratch memory");
    if (status != GGSCOPE_GGML_SUCCESS) {
        ggscope_outcome_set(outcome, GGSCOPE_ROW_CRASH, "ggml_backend_graph_compute returned status %d", status);
        trial->is_damaged = true;
        return false;
    }
    outcome->device_ns = elapsed_ns;
    struct ggscope_launches after = read_launches(trial);

    ggscope_run_download(&trial->check.memory);
    ggscope_copy_string(outcome->target, sizeof outcome->target,
                        find_target(trial, after.observed, after.count - before.count));
    return true;
}

static void judge(struct ggscope_trial *trial)
{
    struct ggscope_verify_outcome *outcome = &trial->note->outcome;
    struct ggscope_run_verdict verdict;
    ggscope_run_judge_steps(&trial->check, &verdict);
    ggscope_outcome_set(outcome, GGSCOPE_ROW_UNVERIFIED, "%s", verdict.detail);
    if (verdict.judgement == GGSCOPE_JUDGED_NO_REFERENCE)
        return;
    trial->is_damaged |= verdict.is_out_of_bounds;
    outcome->result = verdict.judgement == GGSCOPE_JUDGED_PASS ? GGSCOPE_ROW_PASS : GGSCOPE_ROW_WRONG;
    outcome->error = verdict.error;
    outcome->tolerance = verdict.tolerance;
    outcome->outputs = verdict.outputs;
    outcome->compared = verdict.compared;
    outcome->checksummed = verdict.checksummed;
    const char *by_values = verdict.used_cpu ? "cpu" : "double";
    ggscope_copy_string(outcome->reference, sizeof outcome->reference,
                        isnan(verdict.tolerance) ? "unchanged" : by_values);
}

/* The key `values`, which changes no tensor. */
static enum ggscope_input_style style_of(const char *params)
{
    while (params) {
        struct ggscope_pair pair = ggscope_pair_read(&params);
        if (ggscope_span_like(pair.key, "values") && !ggscope_span_like(pair.value, "usual"))
            return ggscope_span_like(pair.value, "large") ? GGSCOPE_INPUTS_LARGE : GGSCOPE_INPUTS_OUTLIERS;
    }
    return GGSCOPE_INPUTS_USUAL;
}

/* A case that asks for repacked weights gets them only where the device would repack, so its row says which it was. */
static void note_repacking(struct ggscope_trial *trial)
{
    const struct ggscope_run_memory *memory = &trial->check.memory;
    struct ggscope_verify_outcome *outcome = &trial->note->outcome;
    for (size_t i = 1; i < memory->region_count; i += 2) {
        const struct ggscope_run_region *region = &memory->regions[i];
        if (ggscope_tensor_residence(region->tensor) != GGSCOPE_RESIDENCE_REPACKED)
            continue;
        size_t size = strlen(outcome->detail);
        snprintf(outcome->detail + size, sizeof outcome->detail - size, "%sweights %s%s", size ? "; " : "",
                 region->repacked ? "in " : GGSCOPE_NOT_REPACKED,
                 region->repacked ? memory->ggml->backend_buffer_name(region->repacked) : "");
        return;
    }
}

void ggscope_trial_run(struct ggscope_trial *trial, const char *op, const char *params)
{
    struct ggml_tensor *result = NULL;
    trial->note->phase = GGSCOPE_PHASE_PREPARE;
    trial->check.style = style_of(params);
    trial->check.seed = ggscope_hash_string(params, ggscope_hash_string(op, trial->settings.seed));
    if (build(trial, op, params, &result) && ask(trial, result) && allocate(trial) &&
        fill(trial, &(struct ggscope_case){ op, params, 1 }) && compute(trial)) {
        judge(trial);
        note_repacking(trial);
    }
}
