/* Allocating, validating and timing a rig's candidates on the device. */
#include "tune/rig.h"

#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "ggml/traits.h"

/* Any fixed value will do: a validation must give the same answer every time. */
#define SEED 1
/* Multiply-adds for the reference of one candidate: a few milliseconds, and hundreds of outputs at real shapes. */
#define REFERENCE_BUDGET 3000000

static bool lacks_memory(struct ggscope_finding *finding, const char *place, uint64_t bytes)
{
    struct ggscope_text size = { 0 };

    ggscope_text_add_size(&size, bytes);
    ggscope_finding_set(finding, GGSCOPE_OUTCOME_NO_MEMORY, "the %s has no room for %s", place,
                        ggscope_text_string(&size));
    ggscope_text_free(&size);
    return false;
}

static bool has_failed(struct ggscope_finding *finding, const struct ggscope_error *err)
{
    ggscope_finding_set(finding, err->status == GGSCOPE_ERR_MEMORY ? GGSCOPE_OUTCOME_NO_MEMORY : GGSCOPE_OUTCOME_FAILED,
                        "%s", err->message);
    return false;
}

static uint64_t input_bytes(const struct ggscope_problem *problem)
{
    uint64_t bytes = 0;

    for (size_t i = 0; i < GGSCOPE_MAX_INPUTS && problem->inputs[i]; i++)
        bytes += problem->ggml->nbytes(problem->inputs[i]);
    return bytes;
}

/* Host memory is promised beyond what there is, and touching it then kills the process. So ask first. */
static bool may_fit(const struct ggscope_rig *rig, uint64_t bytes)
{
    size_t free_bytes = 0;
    size_t total_bytes = 0;

    rig->problem.ggml->backend_dev_memory(rig->device, &free_bytes, &total_bytes);
    return total_bytes == 0 || bytes <= free_bytes;
}

static bool make_inputs(struct ggscope_rig *rig, const struct ggscope_rig_lane *lane, struct ggscope_finding *finding)
{
    const struct ggscope_problem *problem = &rig->problem;
    const struct ggscope_ggml *ggml = problem->ggml;
    struct ggscope_storage *storage = &rig->operands.storage[1];
    struct ggscope_error err;

    /* What an earlier try left is kept. */
    rig->reference = rig->reference ? rig->reference : ggscope_reference_new(ggml);
    rig->output = rig->output ? rig->output : malloc(ggml->nbytes(lane->built.result));
    bool has_room = rig->reference && rig->output;
    for (size_t i = 0; i < GGSCOPE_MAX_INPUTS && problem->inputs[i]; i++) {
        storage[i].size = ggml->nbytes(problem->inputs[i]);
        storage[i].bytes = storage[i].bytes ? storage[i].bytes : malloc(storage[i].size);
        has_room = has_room && storage[i].bytes;
    }
    if (!has_room)
        return lacks_memory(finding, "host", input_bytes(problem) + ggml->nbytes(lane->built.result));
    if (ggscope_reference_fill(rig->reference, &rig->operands, SEED, &err) != GGSCOPE_OK)
        return has_failed(finding, &err);

    rig->input_buffer = ggml->backend_alloc_ctx_tensors(rig->input_context, lane->backend);
    if (!rig->input_buffer)
        return lacks_memory(finding, "device", input_bytes(problem));
    for (size_t i = 0; i < GGSCOPE_MAX_INPUTS && problem->inputs[i]; i++)
        ggml->backend_tensor_set(problem->inputs[i], storage[i].bytes, 0, storage[i].size);
    return true;
}

/* Clearing a Vulkan buffer sets only one byte in four. Its tensors can be set instead, in whole words, which not every
 * backend offers. A large graph may be spread over several buffers. */
static void poison(const struct ggscope_rig *rig, const struct ggscope_rig_lane *lane)
{
    const struct ggscope_ggml *ggml = rig->problem.ggml;
    bool by_tensor = ggscope_traits_of_device(ggml, rig->device)->has_partial_clear;
    const struct ggml_backend_buffer *cleared = NULL;

    for (int i = 0; i < ggml->graph_n_nodes(lane->graph); i++) {
        struct ggml_tensor *node = ggml->graph_node(lane->graph, i);
        if (node->view_src)
            continue;
        if (by_tensor)
            ggml->backend_tensor_memset(node, GGSCOPE_POISON_BYTE, 0, ggml->nbytes(node) / 4 * 4);
        else if (node->buffer != cleared)
            ggml->backend_buffer_clear(node->buffer, GGSCOPE_POISON_BYTE);
        cleared = node->buffer;
    }
}

bool ggscope_rig_prepare(struct ggscope_rig *rig, int side, int threads, struct ggscope_finding *finding)
{
    const struct ggscope_ggml *ggml = rig->problem.ggml;
    struct ggscope_rig_lane *lane = &rig->lanes[side];
    uint64_t needed = finding->memory_bytes + (rig->input_buffer ? 0 : input_bytes(&rig->problem));

    if (!may_fit(rig, needed))
        return lacks_memory(finding, "device", needed);
    lane->backend = ggml->backend_dev_init(rig->device, NULL);
    if (!lane->backend) {
        ggscope_finding_set(finding, GGSCOPE_OUTCOME_FAILED, "the device gave no backend");
        return false;
    }
    if (threads > 0)
        ggscope_ggml_set_threads(ggml, lane->backend, threads);
    if (!rig->input_buffer && !make_inputs(rig, lane, finding))
        return false;

    if (!ggscope_rig_allocate(rig, lane))
        return lacks_memory(finding, "device", finding->memory_bytes);
    poison(rig, lane);
    return true;
}

static void judge(struct ggscope_rig *rig, struct ggscope_finding *finding)
{
    struct ggscope_reference_verdict verdict;
    struct ggscope_error err;

    if (ggscope_reference_judge(rig->reference, &rig->operands, rig->output, REFERENCE_BUDGET, SEED, &verdict, &err) !=
        GGSCOPE_OK) {
        has_failed(finding, &err);
    } else if (verdict.judgement == GGSCOPE_JUDGED_NO_REFERENCE) {
        ggscope_finding_set(finding, GGSCOPE_OUTCOME_FAILED, "no reference could judge it: %s", verdict.detail);
    } else {
        bool is_right = verdict.judgement == GGSCOPE_JUDGED_PASS;
        ggscope_finding_set(finding, is_right ? GGSCOPE_OUTCOME_VALID : GGSCOPE_OUTCOME_WRONG, "%s", verdict.detail);
        finding->error = verdict.error;
        finding->tolerance = verdict.tolerance;
    }
}

uint64_t ggscope_rig_validate(struct ggscope_rig *rig, int side, struct ggscope_finding *finding)
{
    const struct ggscope_ggml *ggml = rig->problem.ggml;
    const struct ggscope_rig_lane *lane = &rig->lanes[side];
    uint64_t start_ns = ggscope_now_ns();
    int status = ggml->backend_graph_compute(lane->backend, lane->graph);
    uint64_t elapsed_ns = ggscope_now_ns() - start_ns;

    if (status != GGSCOPE_GGML_SUCCESS) {
        ggscope_finding_set(finding, GGSCOPE_OUTCOME_FAILED, "ggml returned status %d", status);
        return elapsed_ns;
    }
    ggml->backend_tensor_get(lane->built.result, rig->output, 0, ggml->nbytes(lane->built.result));
    judge(rig, finding);
    return elapsed_ns;
}

bool ggscope_rig_run(struct ggscope_rig *rig, int side, int repeats, uint64_t *elapsed_ns)
{
    const struct ggscope_ggml *ggml = rig->problem.ggml;
    struct ggscope_rig_lane *lane = &rig->lanes[side];

    if (lane->repeats != repeats) {
        ggml->graph_clear(lane->timed);
        for (int repeat = 0; repeat < repeats; repeat++) {
            for (int i = lane->setup_nodes; i < ggml->graph_n_nodes(lane->graph); i++)
                ggml->graph_add_node(lane->timed, ggml->graph_node(lane->graph, i));
        }
        lane->repeats = repeats;
    }
    uint64_t start_ns = ggscope_now_ns();
    int status = ggml->backend_graph_compute(lane->backend, lane->timed);
    *elapsed_ns = ggscope_now_ns() - start_ns;
    return status == GGSCOPE_GGML_SUCCESS;
}
