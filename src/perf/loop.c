#include "perf/loop.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "perf/copy.h"

enum {
    MOST_COPIES = 4096,
    MOST_NODES = 8192 /* in one graph */
};

/* What a model reads once for each token, with all its other layers in between. Activations stay in the cache there. */
static const struct {
    const char *op;
    int source;
} weight_sources[] = { { "MUL_MAT", 0 }, { "MUL_MAT_ID", 0 }, { "FLASH_ATTN_EXT", 1 }, { "FLASH_ATTN_EXT", 2 } };

static int find(const struct ggscope_perf_loop *loop, const struct ggml_tensor *tensor)
{
    for (int i = 0; i < loop->tensor_count; i++)
        if (loop->tensors[i].original == tensor)
            return i;
    return -1;
}

static int list_tensor(struct ggscope_perf_loop *loop, struct ggml_tensor *tensor, bool *fits)
{
    int place = tensor ? find(loop, tensor) : -1;
    if (!tensor || place >= 0 || !(*fits &= loop->tensor_count < GGSCOPE_CASE_MAX_TENSORS))
        return place;
    loop->tensors[loop->tensor_count] = (struct ggscope_perf_tensor){ .original = tensor };
    return loop->tensor_count++;
}

/* The graph's nodes come first, in their order. */
static bool list_tensors(struct ggscope_perf_loop *loop)
{
    const struct ggscope_ggml *ggml = loop->run->ggml;
    bool fits = true;
    loop->tensor_count = 0;
    for (int i = 0; i < ggml->graph_n_nodes(loop->run->graph); i++)
        list_tensor(loop, ggml->graph_node(loop->run->graph, i), &fits);
    for (struct ggscope_perf_tensor *tensor = loop->tensors; tensor < loop->tensors + loop->tensor_count; tensor++) {
        tensor->viewed = list_tensor(loop, tensor->original->view_src, &fits);
        for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
            tensor->sources[i] = list_tensor(loop, tensor->original->src[i], &fits);
    }
    return fits;
}

/* Of a set of experts or a long cache, a run reads only a part. */
static void mark_weights(struct ggscope_perf_loop *loop)
{
    const struct ggscope_run_check *check = loop->check;
    loop->weight_count = 0;
    loop->weight_bytes = 0;
    for (const struct ggscope_run_step *step = check->steps; step < check->steps + check->step_count; step++) {
        uint64_t bytes = 0, most = ggscope_node_bytes(&step->node);
        for (size_t i = 0; i < GGSCOPE_COUNT(weight_sources); i++) {
            if (strcmp(step->node.op, weight_sources[i].op) != 0)
                continue;
            const struct ggml_tensor *source = step->tensor->src[weight_sources[i].source];
            struct ggscope_perf_tensor *owner =
                &loop->tensors[find(loop, source->view_src ? source->view_src : source)];
            if (owner->original->op != 0 || owner->is_weight)
                continue;
            owner->is_weight = true;
            loop->weight_count++;
            bytes += loop->run->ggml->nbytes(source);
        }
        loop->weight_bytes += bytes < most ? bytes : most;
    }
}

/* A view of what all runs share is shared too. */
static void mark_repeated(struct ggscope_perf_loop *loop)
{
    for (struct ggscope_perf_tensor *tensor = loop->tensors; tensor < loop->tensors + loop->tensor_count; tensor++) {
        const struct ggscope_perf_tensor *viewed = tensor->viewed < 0 ? NULL : &loop->tensors[tensor->viewed];
        bool follows = tensor->sources[0] >= 0 && loop->tensors[tensor->sources[0]].is_repeated;
        tensor->is_repeated = !ggscope_op_is_view(loop->run->ggml->op_desc(tensor->original)) || follows ||
                              (viewed && (viewed->is_repeated || (viewed->is_weight && loop->copies)));
    }
}

static struct ggml_context *new_context(const struct ggscope_ggml *ggml, size_t tensor_count, size_t more_bytes)
{
    return ggml->init(
        (struct ggml_init_params){ .mem_size = tensor_count * ggml->tensor_overhead() + more_bytes, .no_alloc = true });
}

static struct ggml_tensor *new_like(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                    const struct ggml_tensor *original)
{
    struct ggml_tensor *tensor = ggml->dup_tensor(context, original);
    memcpy(tensor->nb, original->nb, sizeof tensor->nb);
    memcpy(tensor->op_params, original->op_params, sizeof tensor->op_params);
    tensor->op = original->op;
    tensor->flags = original->flags;
    tensor->view_offs = original->view_offs;
    return tensor;
}

static size_t padded_size(const struct ggscope_ggml *ggml, struct ggml_backend_buffer_type *type,
                          const struct ggml_tensor *tensor)
{
    size_t alignment = ggml->backend_buft_get_alignment(type);
    alignment = alignment < GGSCOPE_PERF_ALIGNMENT ? GGSCOPE_PERF_ALIGNMENT : alignment;
    return (ggml->backend_buft_get_alloc_size(type, tensor) + alignment - 1) / alignment * alignment;
}

static bool reserve_pool(struct ggscope_perf_loop *loop, struct ggml_backend_buffer_type *type, size_t size,
                         size_t usual_size)
{
    const struct ggscope_ggml *ggml = loop->run->ggml;
    if (loop->pool && size <= loop->pool_size && ggml->backend_buffer_get_type(loop->pool) == type) {
        ggml->backend_buffer_reset(loop->pool);
        return true;
    }
    if (loop->pool)
        ggml->backend_buffer_free(loop->pool);
    /* Most cases need just under the same size, and fresh memory is slow to touch. */
    size = size < usual_size && usual_size <= ggml->backend_buft_get_max_size(type) ? usual_size : size;
    loop->pool = size <= ggml->backend_buft_get_max_size(type) ? ggml->backend_buft_alloc_buffer(type, size) : NULL;
    loop->pool_size = size;
    return loop->pool != NULL;
}

static bool copy_weights(struct ggscope_perf_loop *loop, int count, uint64_t cold_bytes, uint64_t limit_bytes)
{
    const struct ggscope_ggml *ggml = loop->run->ggml;
    struct ggscope_run_memory *memory = &loop->check->memory;
    struct ggml_tensor *weights[GGSCOPE_CASE_MAX_TENSORS];
    struct ggml_backend_buffer_type *type = NULL;
    size_t size = 0, weight_count = 0;
    for (int i = 0; i < loop->tensor_count; i++) {
        struct ggml_tensor *weight = loop->tensors[i].original;
        if (!loop->tensors[i].is_weight)
            continue;
        if (type && type != ggml->backend_buffer_get_type(weight->buffer))
            return false;
        type = ggml->backend_buffer_get_type(weight->buffer);
        size += (size_t)(count - 1) * padded_size(ggml, type, weight);
        weights[weight_count++] = weight;
    }
    size_t total = (size_t)(count - 1) * weight_count;
    if (total == 0 || size > limit_bytes ||
        !reserve_pool(loop, type, size, cold_bytes < limit_bytes ? cold_bytes : limit_bytes) ||
        !(loop->copy_context = new_context(ggml, total, 0)) || !(loop->copies = calloc(total, sizeof *loop->copies)))
        return false;

    if (ggml->backend_buffer_set_usage)
        ggml->backend_buffer_set_usage(loop->pool, ggml->backend_buffer_get_usage(weights[0]->buffer));
    char *address = ggml->backend_buffer_get_base(loop->pool);
    for (size_t i = 0; i < total; i++) {
        const struct ggml_tensor *weight = weights[i % weight_count];
        struct ggml_tensor *copy = loop->copies[i] = new_like(ggml, loop->copy_context, weight);
        if (ggml->backend_tensor_alloc(loop->pool, copy, address) != GGSCOPE_GGML_SUCCESS)
            return false;
        address += padded_size(ggml, type, weight);
    }
    for (size_t i = 0; i < weight_count; i++) {
        const struct ggscope_perf_copies copies = { .weight = weights[i],
                                                    .bytes = memory->before + ggscope_run_offset_of(memory, weights[i]),
                                                    .is_repacked = ggscope_run_region_of(memory, weights[i])->repacked,
                                                    .tensors = loop->copies + i,
                                                    .count = (size_t)count - 1,
                                                    .step = weight_count };
        ggscope_perf_fill_copies(loop->run, &copies);
    }
    loop->copy_count = count;
    return true;
}

static void drop_copies(struct ggscope_perf_loop *loop)
{
    loop->run->ggml->free(loop->copy_context);
    free(loop->copies);
    loop->copy_context = NULL;
    loop->copies = NULL;
    loop->copy_count = 1;
}

bool ggscope_perf_loop_open(struct ggscope_perf_loop *loop, uint64_t cold_bytes, uint64_t limit_bytes)
{
    drop_copies(loop);
    loop->repeats = 0;
    if (!list_tensors(loop))
        return false;
    mark_weights(loop);
    double count = loop->weight_bytes ? ceil((double)cold_bytes / (double)loop->weight_bytes) : INFINITY;
    loop->are_weights_cold =
        count <= 1 || (count <= MOST_COPIES && copy_weights(loop, (int)count, cold_bytes, limit_bytes));
    if (!loop->are_weights_cold)
        drop_copies(loop);
    mark_repeated(loop);
    return true;
}

/* Every run writes its results where the case did. */
static bool add_run(struct ggscope_perf_loop *loop, struct ggml_cgraph *graph, int copy)
{
    const struct ggscope_ggml *ggml = loop->run->ggml;
    struct ggml_tensor *own[GGSCOPE_CASE_MAX_TENSORS] = { 0 };
    bool placed = true;
    for (int i = 0, next = (copy - 1) * loop->weight_count; i < loop->tensor_count; i++) {
        const struct ggscope_perf_tensor *tensor = &loop->tensors[i];
        own[i] = tensor->is_weight && copy > 0 ? loop->copies[next++]
                 : tensor->is_repeated         ? new_like(ggml, loop->graph_context, tensor->original)
                                               : tensor->original;
        if (tensor->is_repeated && tensor->viewed < 0)
            placed &= ggml->backend_tensor_alloc(tensor->original->buffer, own[i], tensor->original->data) ==
                      GGSCOPE_GGML_SUCCESS;
    }
    for (int i = 0; i < loop->tensor_count && placed; i++) {
        const struct ggscope_perf_tensor *tensor = &loop->tensors[i];
        for (int source = 0; source < GGSCOPE_MAX_SRC && tensor->is_repeated; source++)
            own[i]->src[source] = tensor->sources[source] < 0 ? NULL : own[tensor->sources[source]];
        if (tensor->is_repeated && tensor->viewed >= 0) {
            own[i]->view_src = own[tensor->viewed];
            placed = ggml->backend_view_init(own[i]) == GGSCOPE_GGML_SUCCESS;
        }
    }
    for (int i = 0; i < ggml->graph_n_nodes(loop->run->graph) && placed; i++)
        ggml->build_forward_expand(graph, own[i]);
    return placed;
}

bool ggscope_perf_loop_repeat(struct ggscope_perf_loop *loop, double wanted)
{
    const struct ggscope_ggml *ggml = loop->run->ggml;
    int node_count = ggml->graph_n_nodes(loop->run->graph);
    int repeats = (int)fmax(1, fmin(ceil(wanted), (double)MOST_NODES / fmax(node_count, 1)));
    if (repeats > loop->copy_count)
        repeats -= repeats % loop->copy_count;
    if (repeats == loop->repeats)
        return true;

    size_t size = (size_t)(repeats + 1) * (size_t)(loop->tensor_count + 1);
    size_t graph_count = (size_t)(loop->copy_count + repeats - 1) / (size_t)repeats;
    ggml->free(loop->graph_context);
    free(loop->graphs);
    loop->graph_context = new_context(ggml, graph_count * size, graph_count * ggml->graph_overhead_custom(size, false));
    loop->graphs = calloc(graph_count, sizeof *loop->graphs);
    bool fine = loop->graph_context && loop->graphs;
    for (int i = 0; fine && i < (int)graph_count * repeats; i++) {
        if (i % repeats == 0)
            loop->graphs[i / repeats] = ggml->new_graph_custom(loop->graph_context, size, false);
        fine = add_run(loop, loop->graphs[i / repeats], i % loop->copy_count);
    }
    loop->graph_count = (int)graph_count;
    loop->next_graph = 0;
    loop->repeats = fine ? repeats : 0;
    return fine;
}

bool ggscope_perf_loop_compute(struct ggscope_perf_loop *loop, uint64_t *elapsed_ns)
{
    struct ggscope_run_graph run = *loop->run;
    run.graph = loop->graphs[loop->next_graph];
    loop->next_graph = (loop->next_graph + 1) % loop->graph_count;
    return ggscope_run_compute(&run, elapsed_ns) == GGSCOPE_GGML_SUCCESS;
}
