#include "tune/candidates.h"

#include <string.h>

#include "reason/reason.h"

/* Any fixed value will do: a validation must give the same answer every time. */
#define SEED 1
/* Multiply-adds for the reference of one candidate: a few milliseconds, and hundreds of outputs at real shapes. */
#define REFERENCE_BUDGET 3000000

static void ask_support(const struct ggscope_run_graph *run, struct ggscope_finding *finding)
{
    for (int i = 0; i < run->ggml->graph_n_nodes(run->graph); i++) {
        const struct ggml_tensor *node = run->ggml->graph_node(run->graph, i);
        if (!node->view_src && !run->ggml->backend_dev_supports_op(run->device, node)) {
            struct ggscope_reason reason;
            ggscope_reason_find(run->ggml, run->device, node, &reason, NULL);
            ggscope_finding_set(finding, GGSCOPE_OUTCOME_UNSUPPORTED, "%s is %s", run->ggml->op_desc(node),
                                reason.found ? reason.text : "refused");
            return;
        }
    }
}

static void build(struct ggscope_tune_candidates *pair, const struct ggscope_problem *problem, enum ggscope_side side,
                  struct ggscope_finding *finding)
{
    const struct ggscope_ggml *ggml = problem->ggml;
    struct ggscope_run_graph *run = &pair->runs[side];
    struct ggscope_built built = ggscope_shape_family(problem->shape)->build(problem, run->context, side);

    if (!built.result) {
        ggscope_finding_set(finding, GGSCOPE_OUTCOME_MISSING, "%s", "");
        return;
    }
    if (built.setup)
        ggml->build_forward_expand(run->graph, built.setup);
    run->setup_nodes = ggml->graph_n_nodes(run->graph);
    ggml->build_forward_expand(run->graph, built.result);
    finding->memory_bytes = ggscope_run_peak_bytes(run);
    ask_support(run, finding);

    /* The step is put together by hand, as the build may lack the family's op and have only the other candidate. */
    pair->step.tensor = ggml->dup_tensor(run->context, built.result);
    memcpy(pair->step.tensor->src, problem->inputs, sizeof problem->inputs);
    ggscope_node_capture(ggml, pair->step.tensor, &pair->step.node);
}

enum ggscope_status ggscope_candidates_open(struct ggscope_tune_candidates *pair, struct ggscope_run_graph run,
                                            const struct ggscope_tune_shape *shape, struct ggscope_finding findings[2],
                                            struct ggscope_error *err)
{
    const struct ggscope_ggml *ggml = run.ggml;
    struct ggscope_problem problem = { .ggml = ggml, .shape = shape };
    int32_t params[GGSCOPE_MAX_OP_PARAMS] = { 0 };

    *pair = (struct ggscope_tune_candidates){
        .runs = { run, run },
        .inputs = ggml->init((struct ggml_init_params){ GGSCOPE_MAX_INPUTS * ggml->tensor_overhead(), NULL, true }),
        .check = { .memory = { ggml, .buffer_type = ggml->backend_dev_buffer_type(run.device) },
                   .steps = &pair->step,
                   .step_count = 1,
                   .seed = SEED,
                   .budget = REFERENCE_BUDGET },
    };
    if (!pair->inputs)
        return ggscope_fail_memory(err);
    bool has_types = ggscope_shape_family(shape)->make_inputs(&problem, pair->inputs, params);
    pair->problem = problem;
    for (int side = 0; side < 2; side++) {
        if (!ggscope_run_begin(&pair->runs[side], GGSCOPE_MAX_CANDIDATE_NODES + GGSCOPE_MAX_INPUTS))
            return ggscope_fail_memory(err);
        if (has_types)
            build(pair, &problem, (enum ggscope_side)side, &findings[side]);
        else
            ggscope_finding_set(&findings[side], GGSCOPE_OUTCOME_MISSING, "it lacks the type");
    }
    ggscope_copy_string(pair->step.node.op, sizeof pair->step.node.op, ggscope_shape_family(shape)->op);
    memcpy(pair->step.node.params, params, sizeof params);
    return GGSCOPE_OK;
}

void ggscope_candidates_close(struct ggscope_tune_candidates *pair)
{
    ggscope_run_close(&pair->runs[GGSCOPE_OFF]);
    ggscope_run_close(&pair->runs[GGSCOPE_ON]);
    ggscope_run_release(&pair->check.memory);
    ggscope_reference_free(pair->check.reference);
    pair->check.memory.ggml->free(pair->inputs);
}

/* The inputs are placed and filled for the first candidate that gets so far. */
static enum ggscope_status place(struct ggscope_tune_candidates *pair, struct ggscope_run_graph *run,
                                 uint64_t node_bytes, struct ggscope_error *err)
{
    struct ggscope_run_memory *inputs = &pair->check.memory;
    size_t free_bytes = 0, total_bytes = 0;

    bool is_planned = pair->has_inputs || ggscope_run_plan(inputs, pair->inputs);
    uint64_t needed = node_bytes + (pair->has_inputs ? 0 : inputs->tensor_bytes);
    /* Linux grants more host memory than it has, and then kills the process that touches it. So ask first. */
    run->ggml->backend_dev_memory(run->device, &free_bytes, &total_bytes);
    if (!is_planned || (total_bytes > 0 && needed > free_bytes))
        return ggscope_run_fail_room(err, "device", needed);
    if (!ggscope_run_open(run))
        return ggscope_fail(err, GGSCOPE_ERR_GGML, "the device gave no backend");
    if (!pair->has_inputs) {
        if ((!inputs->buffer && ggscope_run_allocate(inputs, run->backend, err) != GGSCOPE_OK) ||
            ggscope_run_fill(&pair->check, err) != GGSCOPE_OK)
            return err->status;
        ggscope_run_upload(inputs);
        pair->has_inputs = true;
    }
    return ggscope_run_allocate_nodes(run) ? GGSCOPE_OK : ggscope_run_fail_room(err, "device", node_bytes);
}

uint64_t ggscope_candidates_validate(struct ggscope_tune_candidates *pair, int side, struct ggscope_finding *finding)
{
    struct ggscope_run_graph *run = &pair->runs[side];
    struct ggscope_reference_verdict verdict;
    struct ggscope_error err;
    uint64_t elapsed_ns = 0;

    enum ggscope_status status = place(pair, run, finding->memory_bytes, &err);
    if (status == GGSCOPE_OK) {
        int ggml_status = ggscope_run_compute(run, &elapsed_ns);
        status = ggml_status == GGSCOPE_GGML_SUCCESS
                     ? ggscope_run_judge_result(&pair->check, run->ggml->graph_node(run->graph, -1), &verdict, &err)
                     : ggscope_fail(&err, GGSCOPE_ERR_GGML, "ggml returned status %d", ggml_status);
    }
    if (status != GGSCOPE_OK) {
        ggscope_finding_set(finding, status == GGSCOPE_ERR_MEMORY ? GGSCOPE_OUTCOME_NO_MEMORY : GGSCOPE_OUTCOME_FAILED,
                            "%s", err.message);
    } else if (verdict.judgement == GGSCOPE_JUDGED_NO_REFERENCE) {
        ggscope_finding_set(finding, GGSCOPE_OUTCOME_FAILED, "no reference could judge it: %s", verdict.detail);
    } else {
        bool is_right = verdict.judgement == GGSCOPE_JUDGED_PASS;
        ggscope_finding_set(finding, is_right ? GGSCOPE_OUTCOME_VALID : GGSCOPE_OUTCOME_WRONG, "%s", verdict.detail);
        finding->error = verdict.error;
        finding->tolerance = verdict.tolerance;
    }
    return elapsed_ns;
}

bool ggscope_candidates_prepare_timing(const struct ggscope_tune_candidates *pair)
{
    const struct ggscope_family *family = ggscope_shape_family(pair->problem.shape);

    return !family->prepare_timing || family->prepare_timing(&pair->problem);
}
