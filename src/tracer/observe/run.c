#include "tracer/observe/run.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "tracer/observe/work.h"

/* No fusion and no series of views is this long. The limit keeps a call about a tensor that is no node cheap in a huge
 * graph. */
#define FARTHEST_STEP 1024

bool ggscope_run_start(struct ggscope_run *run, struct ggml_tensor **nodes, int32_t node_count,
                       enum ggscope_attribution attribution, bool timed)
{
    if (!GGSCOPE_RESERVE(run->reached, run->reached_capacity, (size_t)node_count + 1))
        return false;
    memset(run->reached, 0, (size_t)node_count);
    *run = (struct ggscope_run){
        .nodes = nodes,
        .node_count = node_count,
        .attribution = attribution,
        .timed = timed,
        .cursor = attribution == GGSCOPE_ATTRIBUTION_ALONE ? 0 : GGSCOPE_NO_NODE,
        .reached = run->reached,
        .reached_capacity = run->reached_capacity,
        .launches = run->launches,
        .launch_capacity = run->launch_capacity,
    };
    return true;
}

void ggscope_run_free(struct ggscope_run *run)
{
    free(run->reached);
    free(run->launches);
    *run = (struct ggscope_run){ 0 };
}

static bool has_work(const struct ggscope_run *run, int32_t node)
{
    return run->work ? run->work[node] : ggscope_has_work(run->nodes[node]);
}

/* The first node with work at or after `index`, or node_count. */
static int32_t next_work(const struct ggscope_run *run, int32_t index)
{
    while (index < run->node_count && !has_work(run, index))
        index++;
    return index;
}

static void announce(const struct ggscope_run *run, int32_t node)
{
    if (run->on_reach)
        run->on_reach(run->user, node < run->node_count ? node : GGSCOPE_NO_NODE);
}

static void move_cursor(struct ggscope_run *run, int32_t node, const void *caller)
{
    run->cursor = node;
    run->cursor_caller = caller;
    run->reached[node] = true;
    announce(run, node);
}

static int32_t find_ahead(const struct ggscope_run *run, const struct ggml_tensor *tensor)
{
    for (int32_t i = run->cursor + 1; i < run->node_count && i <= run->cursor + FARTHEST_STEP; i++) {
        if (run->nodes[i] == tensor)
            return i;
    }
    return GGSCOPE_NO_NODE;
}

static struct ggscope_launch *append(struct ggscope_run *run, enum ggscope_launch_kind kind, int32_t node)
{
    if (run->launch_count == run->launch_capacity &&
        !GGSCOPE_RESERVE(run->launches, run->launch_capacity, run->launch_count + 1)) {
        run->incomplete = true;
        return NULL;
    }
    struct ggscope_launch *launch = &run->launches[run->launch_count++];
    *launch = (struct ggscope_launch){ .node = node, .kind = kind, .count = 1 };
    return launch;
}

/* ---- A backend's walk over the graph ---- */

/* Backends make a dry run of a graph first: CUDA to see whether it can be captured, older Vulkan to size buffers. A
 * dry run launches nothing, though some setting up may follow it, which then seems to belong to its last node. */
static bool was_dry_run(const struct ggscope_run *run)
{
    for (size_t i = 0; i < run->launch_count; i++) {
        int32_t node = run->launches[i].node;
        if (node != GGSCOPE_NO_NODE && node != run->node_count - 1)
            return false;
    }
    return true;
}

static void restart(struct ggscope_run *run, const void *caller)
{
    for (size_t i = 0; i < run->launch_count; i++)
        run->launches[i].node = GGSCOPE_NO_NODE;
    memset(run->reached, 0, (size_t)run->node_count);
    move_cursor(run, 0, caller);
}

static bool has_launched(const struct ggscope_run *run)
{
    return run->launch_count > 0 && run->launches[run->launch_count - 1].node == run->cursor;
}

/* A question from other code than the walk's, before the current node has launched, is a search for what to fuse. */
static bool is_looking_ahead(const struct ggscope_run *run, const void *caller)
{
    return caller != run->cursor_caller && !has_launched(run) && has_work(run, run->cursor);
}

static void reach_in_walk(struct ggscope_run *run, const struct ggml_tensor *tensor, const void *caller)
{
    if (tensor == run->nodes[0]) {
        if (run->cursor != 0 && was_dry_run(run))
            restart(run, caller);
        else if (run->cursor == 0 && !has_launched(run))
            run->cursor_caller = caller;
        return;
    }
    /* Every walk starts at the first node. Vulkan looks at the last ones before that. */
    if (run->cursor == GGSCOPE_NO_NODE || is_looking_ahead(run, caller))
        return;

    int32_t node = find_ahead(run, tensor);
    if (node != GGSCOPE_NO_NODE)
        move_cursor(run, node, caller);
}

/* Fills that come before the backend gets to the node are setting up, as Vulkan does for each graph. */
static void reach_alone(struct ggscope_run *run, const struct ggml_tensor *tensor, const void *caller)
{
    if (tensor != run->nodes[0] || caller == run->cursor_caller)
        return;
    for (size_t i = 0; i < run->launch_count; i++) {
        if (run->launches[i].kind == GGSCOPE_LAUNCH_KERNEL)
            return;
    }
    restart(run, caller);
}

struct ggscope_launch *ggscope_run_launch(struct ggscope_run *run, enum ggscope_launch_kind kind)
{
    if (kind == GGSCOPE_LAUNCH_COMPILE || run->cursor == GGSCOPE_NO_NODE)
        return append(run, kind, GGSCOPE_NO_NODE);

    /* A view launches nothing. The cursor rests on one when the first node was asked about as another's source. */
    int32_t node = next_work(run, run->cursor);
    if (node == run->node_count)
        return append(run, kind, GGSCOPE_NO_NODE);
    if (node != run->cursor)
        move_cursor(run, node, run->cursor_caller);
    return append(run, kind, node);
}

/* ---- Launches that tell where they write ---- */

static bool holds(const struct ggml_tensor *tensor, uintptr_t address)
{
    size_t size = tensor->nb[0];

    for (int i = 0; i < 4; i++)
        size += (size_t)(tensor->ne[i] - 1) * tensor->nb[i];
    return address - (uintptr_t)tensor->data < size;
}

static int32_t find_writer(const struct ggscope_run *run, uintptr_t address)
{
    /* Results reuse each other's memory. A node's later launches write further on; its first, at the start. */
    if (run->cursor != GGSCOPE_NO_NODE) {
        const struct ggml_tensor *current = run->nodes[run->cursor];
        if (holds(current, address) && (uintptr_t)current->data != address)
            return run->cursor;
    }
    for (int32_t i = run->cursor + 1; i < run->node_count; i++) {
        if ((uintptr_t)run->nodes[i]->data == address && has_work(run, i))
            return i;
    }
    return GGSCOPE_NO_NODE;
}

struct ggscope_launch *ggscope_run_launch_writing(struct ggscope_run *run, const void *address)
{
    int32_t node = run->attribution == GGSCOPE_ATTRIBUTION_ALONE ? 0 : find_writer(run, (uintptr_t)address);

    if (run->launch_count > 0 && run->launches[run->launch_count - 1].node == node) {
        run->launches[run->launch_count - 1].count++;
        return &run->launches[run->launch_count - 1];
    }
    if (node == GGSCOPE_NO_NODE)
        run->incomplete = true;
    else
        move_cursor(run, node, NULL);
    return append(run, GGSCOPE_LAUNCH_KERNEL, node);
}

/* ---- Launches that name their nodes ---- */

/* From the cursor on and then from the start, since a backend may reorder nodes. */
static int32_t find_anywhere(const struct ggscope_run *run, const struct ggml_tensor *tensor)
{
    for (int32_t i = 0, node = run->cursor < 0 ? 0 : run->cursor; i < run->node_count; i++, node++) {
        if (run->nodes[node % run->node_count] == tensor)
            return node % run->node_count;
    }
    return GGSCOPE_NO_NODE;
}

struct ggscope_launch *ggscope_run_launch_naming(struct ggscope_run *run, struct ggml_tensor *const *nodes, int count)
{
    int32_t first = GGSCOPE_NO_NODE;

    for (int i = 0; i < count; i++) {
        int32_t node = find_anywhere(run, nodes[i]);

        if (node == GGSCOPE_NO_NODE) {
            run->incomplete = true;
            continue;
        }
        if (first == GGSCOPE_NO_NODE && has_work(run, node))
            first = node;
        run->cursor = node;
        run->reached[node] = true;
    }
    return append(run, GGSCOPE_LAUNCH_KERNEL, first);
}

/* ---- The CPU backend's spans ---- */

/* Whether the nodes with work between the cursor and `end` are one series of `size` ops, repeated. */
static bool repeats(const struct ggscope_run *run, int32_t end, size_t size)
{
    int32_t behind = next_work(run, run->cursor + 1);
    int32_t ahead = behind;

    for (size_t i = 0; i < size; i++)
        ahead = next_work(run, ahead + 1);
    for (; ahead < end; ahead = next_work(run, ahead + 1), behind = next_work(run, behind + 1)) {
        if (run->nodes[ahead]->op != run->nodes[behind]->op)
            return false;
    }
    return true;
}

/* A fused group does not announce itself, so its span is named afterwards, from the nodes that the walk left out. */
static void name_spans(struct ggscope_run *run, int32_t end)
{
    size_t span_count = run->unnamed_spans;
    size_t node_count = 0;

    if (span_count == 0)
        return;
    run->unnamed_spans = 0;
    for (int32_t i = next_work(run, run->cursor + 1); i < end; i = next_work(run, i + 1))
        node_count++;

    size_t size = node_count / span_count;
    bool is_clear = size > 0 && node_count % span_count == 0 && (size == 1 || repeats(run, end, size));
    struct ggscope_launch *span = &run->launches[run->launch_count - span_count];
    size_t position = 0;
    for (int32_t i = next_work(run, run->cursor + 1); i < end; i = next_work(run, i + 1), position++) {
        if (is_clear && position % size == 0)
            (span++)->node = i;
        run->reached[i] = !is_clear || position % size == 0;
    }
}

static void reach_in_span(struct ggscope_run *run, const struct ggml_tensor *tensor)
{
    if (run->span_named || tensor->op == 0) /* GGML_OP_NONE: a weight */
        return;

    int32_t node = find_ahead(run, tensor);
    if (node == GGSCOPE_NO_NODE)
        return;
    name_spans(run, node);
    move_cursor(run, node, NULL);
    run->span_named = true;
}

struct ggscope_launch *ggscope_run_close_span(struct ggscope_run *run)
{
    bool is_named = run->span_named;
    bool has_node = is_named && has_work(run, run->cursor);
    struct ggscope_launch *span = append(run, GGSCOPE_LAUNCH_SPAN, has_node ? run->cursor : GGSCOPE_NO_NODE);

    run->span_named = false;
    if (span && !is_named)
        run->unnamed_spans++;
    return span;
}

void ggscope_run_open_span(struct ggscope_run *run)
{
    announce(run, run->unnamed_spans ? GGSCOPE_NO_NODE : next_work(run, run->cursor + 1));
}

void ggscope_run_reach(struct ggscope_run *run, const struct ggml_tensor *tensor, const void *caller)
{
    if (run->node_count == 0)
        return;
    if (run->attribution == GGSCOPE_ATTRIBUTION_WALK)
        reach_in_walk(run, tensor, caller);
    else if (run->attribution == GGSCOPE_ATTRIBUTION_SPANS)
        reach_in_span(run, tensor);
    else if (run->attribution == GGSCOPE_ATTRIBUTION_ALONE)
        reach_alone(run, tensor, caller);
}

/* ---- The outcome ---- */

/* For a node with work and no launch. `before` is the execution of the nearest earlier node with work. */
static enum ggscope_execution execution_without_launch(const struct ggscope_run *run, int32_t node,
                                                       enum ggscope_execution before)
{
    bool was_skipped = !run->reached[node];
    bool can_join = before == GGSCOPE_EXECUTION_RAN || before == GGSCOPE_EXECUTION_FUSED;

    if (run->attribution == GGSCOPE_ATTRIBUTION_NONE)
        return GGSCOPE_EXECUTION_RAN;
    if (run->attribution == GGSCOPE_ATTRIBUTION_SPANS)
        return was_skipped && can_join && run->launch_count > 0 ? GGSCOPE_EXECUTION_FUSED : GGSCOPE_EXECUTION_RAN;
    if (run->attribution == GGSCOPE_ATTRIBUTION_NAMES && !was_skipped)
        return GGSCOPE_EXECUTION_FUSED;
    if (run->incomplete)
        return GGSCOPE_EXECUTION_UNKNOWN;
    if (run->attribution == GGSCOPE_ATTRIBUTION_WALK && was_skipped)
        return can_join ? GGSCOPE_EXECUTION_FUSED : GGSCOPE_EXECUTION_UNKNOWN;
    return GGSCOPE_EXECUTION_HOST;
}

void ggscope_run_judge(struct ggscope_run *run, bool succeeded, struct ggscope_node_outcome *outcomes,
                       struct ggscope_node_outcome *untied)
{
    enum ggscope_execution before = GGSCOPE_EXECUTION_UNKNOWN;

    if (succeeded)
        name_spans(run, run->node_count);
    memset(outcomes, 0, (size_t)run->node_count * sizeof *outcomes);
    *untied = (struct ggscope_node_outcome){ 0 };
    for (size_t i = 0; i < run->launch_count; i++) {
        const struct ggscope_launch *launch = &run->launches[i];
        struct ggscope_node_outcome *outcome = launch->node == GGSCOPE_NO_NODE ? untied : &outcomes[launch->node];
        outcome->kernels += launch->kind == GGSCOPE_LAUNCH_KERNEL ? launch->count : 0;
        outcome->transfers += launch->kind == GGSCOPE_LAUNCH_TRANSFER ? launch->count : 0;
    }
    for (int32_t i = 0; i < run->node_count; i++) {
        struct ggscope_node_outcome *outcome = &outcomes[i];
        bool was_stopped =
            !succeeded && (i > run->cursor || (i == run->cursor && run->attribution != GGSCOPE_ATTRIBUTION_SPANS));

        if (outcome->kernels + outcome->transfers > 0)
            outcome->execution = before = GGSCOPE_EXECUTION_RAN;
        else if (was_stopped)
            outcome->execution = GGSCOPE_EXECUTION_NOT_RUN;
        else if (!has_work(run, i))
            outcome->execution = GGSCOPE_EXECUTION_NO_WORK;
        else
            outcome->execution = before = execution_without_launch(run, i, before);
    }
}

bool ggscope_run_has_node_without_launch(const struct ggscope_run *run)
{
    size_t next = 0;

    for (int32_t node = 0; node < run->node_count; node++) {
        while (next < run->launch_count && run->launches[next].node < node)
            next++;
        if (run->reached[node] && (next == run->launch_count || run->launches[next].node != node) &&
            has_work(run, node))
            return true;
    }
    return false;
}

uint64_t ggscope_run_total(const struct ggscope_run *run)
{
    uint64_t total = 0;

    for (size_t i = 0; i < run->launch_count; i++) {
        if (run->launches[i].kind == GGSCOPE_LAUNCH_KERNEL || run->launches[i].kind == GGSCOPE_LAUNCH_TRANSFER)
            total += run->launches[i].count;
    }
    return total;
}
