#include "tracer/core/views.h"

#include "tracer/core/session.h"
#include "tracer/observe/work.h"

#define LARGEST_GRAPH (1 << 20) /* nodes */

/* The start of ggml_cgraph, which is private. It is compared with what the getters say before it is believed. */
struct graph_head {
    int32_t capacity; /* 0 in a view */
    int32_t node_count;
    int32_t leaf_count;
    struct ggml_tensor **nodes;
    void *gradients[2];
    struct ggml_tensor **leaves;
};

/* The scheduler computes a whole graph in one call, so on one thread. */
static GGSCOPE_THREAD_LOCAL struct {
    const struct graph_head *graph; /* only compared: the program may have freed it */
    uint64_t signature;
    uint32_t split_count;
    int32_t seen_end; /* of the last split */
    int32_t work_end; /* after the last node with work */
} current;

static bool is_as_getters_say(const struct graph_head *head)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggml_cgraph *graph = (struct ggml_cgraph *)head;

    return head->nodes == ggml->graph_nodes(graph) && head->node_count == ggml->graph_n_nodes(graph);
}

/* ggml puts a graph's array of nodes right after its head, and all else after that. So going back from the view's
 * first node, the first word that points to somewhere between itself and that node is the head's `nodes`. */
static const struct graph_head *find_whole(const struct graph_head *view)
{
    if (view->capacity != 0 || !view->nodes || !is_as_getters_say(view))
        return NULL;

    const uintptr_t *first = (const uintptr_t *)view->nodes;
    const uintptr_t *word = first - 1;

    while ((*word <= (uintptr_t)word || *word > (uintptr_t)first) && first - word < LARGEST_GRAPH)
        word--;

    const struct graph_head *whole = (const void *)((const char *)word - offsetof(struct graph_head, nodes));
    bool holds_view = is_as_getters_say(whole) && whole->node_count <= whole->capacity && whole->nodes <= view->nodes &&
                      view->nodes + view->node_count <= whole->nodes + whole->node_count;
    return holds_view ? whole : NULL;
}

static void note_missing(void)
{
    ggscope_session_note("Part of a graph ran on a backend inside the program that could not be reached. Its nodes and "
                         "their time are unseen.");
}

static void begin_graph(const struct graph_head *whole)
{
    if (ggscope_views_are_open())
        note_missing();
    GGSCOPE_EMIT(graph_began, );
    current.graph = whole;
    current.signature = ggscope_graph_signature(whole->nodes, whole->node_count);
    GGSCOPE_EMIT(graph_described, (struct ggml_cgraph *)whole, current.signature);
    current.split_count = 0;
    current.seen_end = 0;
    current.work_end = whole->node_count;
    while (current.work_end > 0 && !ggscope_has_work(whole->nodes[current.work_end - 1]))
        current.work_end--;
}

static const struct ggscope_tracer_device *find_cpu(void)
{
    const struct ggscope_tracer_device *device = ggscope_device_after(NULL);

    while (device && device->type != GGSCOPE_DEVICE_CPU)
        device = ggscope_device_after(device);
    return device;
}

/* A backend inside the program is first met when its result is copied to another, so after its first split. */
static void emit_unseen(struct ggml_tensor **nodes, int32_t node_count)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    const struct ggscope_tracer_device *cpu = find_cpu();
    bool is_on_cpu = cpu && ggscope_ggml_has(ggml, GGSCOPE_FEATURE_BUFFERS);
    bool has_work = false;

    for (int32_t i = 0; i < node_count; i++) {
        if (ggscope_has_work(nodes[i])) {
            has_work = true;
            is_on_cpu = is_on_cpu && nodes[i]->buffer && ggscope_ggml_is_host_memory(ggml, nodes[i]->buffer);
        }
    }

    const struct ggscope_split_place place = { NULL, cpu ? cpu->handle : NULL, current.signature, current.split_count++,
                                               false };
    if (has_work && is_on_cpu) {
        ggscope_split_emit_unseen(&place, nodes, node_count);
        ggscope_session_footnote("A CPU backend inside the program ran its first split before it could be reached. "
                                 "Those runs are counted as unobserved, and their time is unseen.");
    } else if (has_work) {
        note_missing();
    }
}

bool ggscope_views_place(struct ggml_cgraph *split, struct ggscope_split_place *place)
{
    const struct graph_head *view = (const struct graph_head *)split;
    const struct graph_head *whole = find_whole(view);

    if (!whole)
        return false;

    int32_t first = (int32_t)(view->nodes - whole->nodes);
    if (whole != current.graph || first < current.seen_end || first == 0)
        begin_graph(whole);
    if (first > current.seen_end && ggscope_session.needs_nodes)
        emit_unseen(whole->nodes + current.seen_end, first - current.seen_end);
    current.seen_end = first + view->node_count;
    place->graph = current.signature;
    place->index = current.split_count++;
    return true;
}

struct ggml_cgraph *ggscope_views_whole(struct ggml_cgraph *split)
{
    const struct graph_head *whole = find_whole((const struct graph_head *)split);

    return whole ? (struct ggml_cgraph *)whole : split;
}

struct ggml_tensor **ggscope_views_leaves(struct ggml_cgraph *graph, int32_t *count)
{
    const struct graph_head *head = (const struct graph_head *)graph;
    bool is_known = is_as_getters_say(head) && head->capacity > 0 && head->leaves == head->nodes + head->capacity &&
                    head->leaf_count <= head->capacity;

    *count = is_known ? head->leaf_count : 0;
    return head->leaves;
}

bool ggscope_views_are_open(void)
{
    return current.seen_end < current.work_end;
}
