/* Building a rig's graphs, and asking what they need. */
#include "tune/rig.h"

#include <stdlib.h>
#include <string.h>

#include "reason/reason.h"
#include "tune/race.h"

#define GRAPH_SIZE (GGSCOPE_MAX_CANDIDATE_NODES + GGSCOPE_MAX_INPUTS)
#define TIMED_GRAPH_SIZE (GGSCOPE_MAX_CANDIDATE_NODES * GGSCOPE_MAX_REPEATS)

static struct ggml_tensor *owner_of(struct ggml_tensor *tensor)
{
    return tensor && tensor->view_src ? tensor->view_src : tensor;
}

/* ggml's allocator puts a softmax in the place of its source. */
static bool is_in_place(const struct ggscope_ggml *ggml, const struct ggml_tensor *node)
{
    return strcmp(ggml->op_desc(node), "SOFT_MAX") == 0;
}

static bool is_read_from(struct ggml_tensor **nodes, int first, int count, const struct ggml_tensor *tensor)
{
    for (int i = first; i < count; i++) {
        for (int source = 0; source < GGSCOPE_MAX_SRC; source++) {
            if (owner_of(nodes[i]->src[source]) == tensor)
                return true;
        }
    }
    return false;
}

/* The most that is live at once. It is worked out, not allocated, so that a limit can refuse it beforehand. */
static uint64_t peak_memory(const struct ggscope_rig *rig, const struct ggscope_rig_lane *lane)
{
    const struct ggscope_ggml *ggml = rig->problem.ggml;
    struct ggml_backend_buffer_type *type = ggml->backend_dev_buffer_type(rig->device);
    struct ggml_tensor **nodes = ggml->graph_nodes(lane->graph);
    int count = ggml->graph_n_nodes(lane->graph);
    uint64_t peak = 0;

    for (int now = lane->setup_nodes; now < count; now++) {
        uint64_t live = 0;
        for (int i = lane->setup_nodes; i <= now; i++) {
            int first_reader = now + is_in_place(ggml, nodes[now]);
            if (!nodes[i]->view_src && (i == now || is_read_from(nodes, first_reader, count, nodes[i])))
                live += ggml->backend_buft_get_alloc_size(type, nodes[i]);
        }
        peak = live > peak ? live : peak;
    }
    return peak;
}

static void ask_support(const struct ggscope_rig *rig, const struct ggscope_rig_lane *lane,
                        struct ggscope_finding *finding)
{
    const struct ggscope_ggml *ggml = rig->problem.ggml;

    for (int i = 0; i < ggml->graph_n_nodes(lane->graph); i++) {
        const struct ggml_tensor *node = ggml->graph_node(lane->graph, i);
        if (!node->view_src && !ggml->backend_dev_supports_op(rig->device, node)) {
            struct ggscope_reason reason;
            ggscope_reason_find(ggml, rig->device, node, &reason, NULL);
            ggscope_finding_set(finding, GGSCOPE_OUTCOME_UNSUPPORTED, "%s is %s", ggml->op_desc(node),
                                reason.found ? reason.text : "refused");
            return;
        }
    }
}

/* The allocator reuses no output's memory, so an element that is never written stays poison. The flags are taken off
 * again, since they would keep a backend from fusing nodes. */
bool ggscope_rig_allocate(const struct ggscope_rig *rig, struct ggscope_rig_lane *lane)
{
    const struct ggscope_ggml *ggml = rig->problem.ggml;
    struct ggml_tensor **nodes = ggml->graph_nodes(lane->graph);
    int count = ggml->graph_n_nodes(lane->graph);

    for (int i = 0; i < count; i++) {
        nodes[i]->flags |= GGSCOPE_FLAG_OUTPUT;
        if (is_in_place(ggml, nodes[i]))
            nodes[i]->src[0]->flags &= ~GGSCOPE_FLAG_OUTPUT;
    }
    lane->allocator = ggml->gallocr_new(ggml->backend_dev_buffer_type(rig->device));
    bool fits =
        ggml->gallocr_reserve(lane->allocator, lane->graph) && ggml->gallocr_alloc_graph(lane->allocator, lane->graph);
    for (int i = 0; i < count; i++)
        nodes[i]->flags &= ~GGSCOPE_FLAG_OUTPUT;
    ggml->set_output(lane->built.result);
    return fits;
}

static void open_lane(struct ggscope_rig *rig, enum ggscope_side side, struct ggscope_finding *finding)
{
    const struct ggscope_ggml *ggml = rig->problem.ggml;
    struct ggscope_rig_lane *lane = &rig->lanes[side];

    lane->built = ggscope_shape_family(rig->problem.shape)->build(&rig->problem, rig->graph_context, side);
    if (!lane->built.result) {
        ggscope_finding_set(finding, GGSCOPE_OUTCOME_MISSING, "%s", "");
        return;
    }
    lane->graph = ggml->new_graph_custom(rig->graph_context, GRAPH_SIZE, false);
    lane->timed = ggml->new_graph_custom(rig->graph_context, TIMED_GRAPH_SIZE, false);
    if (lane->built.setup)
        ggml->build_forward_expand(lane->graph, lane->built.setup);
    lane->setup_nodes = ggml->graph_n_nodes(lane->graph);
    ggml->build_forward_expand(lane->graph, lane->built.result);
    finding->memory_bytes = peak_memory(rig, lane);
    ask_support(rig, lane, finding);
}

static void set_layout(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor, uint32_t storage,
                       struct ggscope_layout *layout)
{
    ggscope_copy_string(layout->type, sizeof layout->type, ggml->type_name(tensor->type));
    for (int i = 0; i < 4; i++) {
        layout->ne[i] = tensor->ne[i];
        layout->nb[i] = tensor->nb[i];
    }
    layout->storage = storage;
}

/* By hand, as the build may have only the candidate that is not this op. Input i is in storage i + 1. */
static void describe_node(struct ggscope_rig *rig)
{
    const struct ggscope_problem *problem = &rig->problem;

    ggscope_copy_string(rig->node.op, sizeof rig->node.op, ggscope_shape_family(problem->shape)->op);
    for (int side = 0; side < 2; side++) {
        if (rig->lanes[side].built.result)
            set_layout(problem->ggml, rig->lanes[side].built.result, 0, &rig->node.dst);
    }
    for (uint32_t i = 0; i < GGSCOPE_MAX_INPUTS && problem->inputs[i]; i++)
        set_layout(problem->ggml, problem->inputs[i], i + 1, &rig->node.src[i]);
    rig->operands.node = &rig->node;
}

enum ggscope_status ggscope_rig_open(struct ggscope_rig *rig, const struct ggscope_ggml *ggml,
                                     struct ggml_backend_device *device, const struct ggscope_tune_shape *shape,
                                     struct ggscope_finding findings[2], struct ggscope_error *err)
{
    size_t lane_size = GGSCOPE_MAX_CANDIDATE_NODES * ggml->tensor_overhead() +
                       ggml->graph_overhead_custom(GRAPH_SIZE, false) +
                       ggml->graph_overhead_custom(TIMED_GRAPH_SIZE, false);

    *rig = (struct ggscope_rig){ .problem = { .ggml = ggml, .shape = shape }, .device = device };
    rig->input_context =
        ggml->init((struct ggml_init_params){ GGSCOPE_MAX_INPUTS * ggml->tensor_overhead(), NULL, true });
    rig->graph_context = ggml->init((struct ggml_init_params){ 2 * lane_size, NULL, true });
    if (!rig->input_context || !rig->graph_context)
        return ggscope_fail_memory(err);

    bool has_types = ggscope_shape_family(shape)->pose(&rig->problem, rig->input_context, rig->node.params);
    for (int side = 0; side < 2; side++) {
        if (has_types)
            open_lane(rig, (enum ggscope_side)side, &findings[side]);
        else
            ggscope_finding_set(&findings[side], GGSCOPE_OUTCOME_MISSING, "it lacks the type");
    }
    describe_node(rig);
    return GGSCOPE_OK;
}

void ggscope_rig_close(struct ggscope_rig *rig)
{
    const struct ggscope_ggml *ggml = rig->problem.ggml;

    for (int side = 0; side < 2; side++) {
        if (rig->lanes[side].backend)
            ggml->backend_free(rig->lanes[side].backend);
        if (rig->lanes[side].allocator)
            ggml->gallocr_free(rig->lanes[side].allocator);
    }
    if (rig->input_buffer)
        ggml->backend_buffer_free(rig->input_buffer);
    if (rig->graph_context)
        ggml->free(rig->graph_context);
    if (rig->input_context)
        ggml->free(rig->input_context);
    for (size_t i = 0; i < GGSCOPE_MAX_STORAGES; i++)
        free(rig->operands.storage[i].bytes);
    free(rig->output);
    ggscope_reference_free(rig->reference);
}
