#include "run/graph.h"

#include <string.h>

#include "base/clock.h"
#include "ggml/rpc.h"
#include "ggml/traits.h"
#include "reference/reference.h"

/* Makes or empties a context, and puts a graph in it. NULL if memory ran out. */
static struct ggml_cgraph *new_graph(const struct ggscope_ggml *ggml, struct ggml_context **context, size_t node_count,
                                     size_t tensor_count)
{
    size_t size = tensor_count * ggml->tensor_overhead() + ggml->graph_overhead_custom(node_count, false);
    if (*context)
        ggml->reset(*context);
    else
        *context = ggml->init((struct ggml_init_params){ .mem_size = size, .no_alloc = true });
    return *context ? ggml->new_graph_custom(*context, node_count, false) : NULL;
}

bool ggscope_run_begin(struct ggscope_run_graph *run, size_t tensor_count)
{
    run->setup_nodes = run->repeats = 0;
    run->graph = new_graph(run->ggml, &run->context, tensor_count, 3 * tensor_count + 1);
    return run->graph != NULL;
}

bool ggscope_run_open(struct ggscope_run_graph *run)
{
    if (run->device && !run->backend) {
        run->backend = run->ggml->backend_dev_init(run->device, NULL);
        if (run->backend && run->thread_count > 0)
            ggscope_ggml_set_threads(run->ggml, run->backend, run->thread_count);
    }
    return run->backend != NULL;
}

void ggscope_run_close(struct ggscope_run_graph *run)
{
    if (run->backend)
        run->ggml->backend_free(run->backend);
    if (run->allocator)
        run->ggml->gallocr_free(run->allocator);
    run->ggml->free(run->timed_context);
    run->ggml->free(run->context);
}

/* ggml's allocator puts a softmax in the place of its source. */
static bool is_in_place(const struct ggscope_ggml *ggml, const struct ggml_tensor *node)
{
    return strcmp(ggml->op_desc(node), "SOFT_MAX") == 0;
}

static bool is_read_from(struct ggml_tensor **nodes, int first, int count, const struct ggml_tensor *tensor)
{
    for (int i = first; i < count; i++)
        for (struct ggml_tensor **source = nodes[i]->src; source < nodes[i]->src + GGSCOPE_MAX_SRC; source++)
            if (*source && (*source == tensor || (*source)->view_src == tensor))
                return true;
    return false;
}

uint64_t ggscope_run_peak_bytes(const struct ggscope_run_graph *run)
{
    const struct ggscope_ggml *ggml = run->ggml;
    struct ggml_backend_buffer_type *type = ggml->backend_dev_buffer_type(run->device);
    struct ggml_tensor **nodes = ggml->graph_nodes(run->graph);
    int count = ggml->graph_n_nodes(run->graph);
    uint64_t peak = 0;
    for (int now = run->setup_nodes; now < count; now++) {
        int first_reader = now + is_in_place(ggml, nodes[now]);
        uint64_t live = 0;
        for (int i = run->setup_nodes; i <= now; i++)
            if (!nodes[i]->view_src && (i == now || is_read_from(nodes, first_reader, count, nodes[i])))
                live += ggml->backend_buft_get_alloc_size(type, nodes[i]);
        peak = live > peak ? live : peak;
    }
    return peak;
}

/* Setting a tensor works in whole words, and not every backend offers it, so buffers are cleared where that works. A
 * large graph may be spread over several buffers. */
static void poison(const struct ggscope_run_graph *run, struct ggml_tensor **nodes, int count)
{
    const struct ggml_backend_buffer *cleared = NULL;
    for (int i = 0; i < count; i++) {
        if (nodes[i]->view_src)
            continue;
        if (ggscope_traits_of_device(run->ggml, run->device)->has_partial_clear)
            run->ggml->backend_tensor_memset(nodes[i], GGSCOPE_POISON_BYTE, 0, run->ggml->nbytes(nodes[i]) / 4 * 4);
        else if (nodes[i]->buffer != cleared)
            run->ggml->backend_buffer_clear(nodes[i]->buffer, GGSCOPE_POISON_BYTE);
        cleared = nodes[i]->buffer;
    }
}

/* The allocator reuses no output's memory, so an element that is never written stays poison. The flags are taken off
 * again, since they would keep a backend from fusing nodes. */
bool ggscope_run_allocate_nodes(struct ggscope_run_graph *run)
{
    const struct ggscope_ggml *ggml = run->ggml;
    struct ggml_tensor **nodes = ggml->graph_nodes(run->graph);
    int count = ggml->graph_n_nodes(run->graph);
    for (int i = 0; i < count; i++) {
        nodes[i]->flags |= GGSCOPE_FLAG_OUTPUT;
        if (is_in_place(ggml, nodes[i]))
            nodes[i]->src[0]->flags &= ~GGSCOPE_FLAG_OUTPUT;
    }
    run->allocator = ggml->gallocr_new(ggml->backend_dev_buffer_type(run->device));
    if (!ggml->gallocr_reserve(run->allocator, run->graph) || !ggml->gallocr_alloc_graph(run->allocator, run->graph))
        return false;
    for (int i = 0; i < count; i++)
        nodes[i]->flags &= ~GGSCOPE_FLAG_OUTPUT;
    ggml->set_output(nodes[count - 1]);
    poison(run, nodes, count);
    return true;
}

static int time_graph(const struct ggscope_run_graph *run, struct ggml_cgraph *graph, uint64_t *elapsed_ns)
{
    ggscope_rpc_wait(run->ggml, run->backend); /* for uploads that are still on their way */
    uint64_t start_ns = ggscope_now_ns();
    int status = run->ggml->backend_graph_compute(run->backend, graph);
    ggscope_rpc_wait(run->ggml, run->backend);
    *elapsed_ns = ggscope_now_ns() - start_ns;
    return status;
}

int ggscope_run_compute(const struct ggscope_run_graph *run, uint64_t *elapsed_ns)
{
    return time_graph(run, run->graph, elapsed_ns);
}

bool ggscope_run_repeat(struct ggscope_run_graph *run, int repeats, uint64_t *elapsed_ns)
{
    const struct ggscope_ggml *ggml = run->ggml;
    if (run->repeats != repeats) {
        int count = ggml->graph_n_nodes(run->graph) - run->setup_nodes;
        ggml->free(run->timed_context);
        run->timed_context = NULL;
        run->timed = new_graph(ggml, &run->timed_context, (size_t)count * (size_t)repeats, 0);
        for (int i = 0; run->timed && i < count * repeats; i++)
            ggml->graph_add_node(run->timed, ggml->graph_node(run->graph, run->setup_nodes + i % count));
        run->repeats = repeats;
    }
    return run->timed && time_graph(run, run->timed, elapsed_ns) == GGSCOPE_GGML_SUCCESS;
}
