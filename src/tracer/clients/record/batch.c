#include "tracer/clients/record/batch.h"

#include <string.h>

#include "tracer/core/session.h"
#include "tracer/core/views.h"
#include "tracer/observe/work.h"

/* How far from the graph's start the tokens and positions are looked for, and from its end the outputs. A hybrid model
 * has some layers before its first attention. */
#define TOKEN_NODES 8
#define POSITION_NODES 512
#define OUTPUT_NODES 160

static bool is_op(const struct ggml_tensor *node, const char *op)
{
    return strcmp(ggscope_op_of(node), op) == 0;
}

static bool is_index_input(const struct ggml_tensor *tensor)
{
    return tensor && tensor->type == GGSCOPE_TYPE_I32 && tensor->op == 0 && tensor->ne[1] == 1;
}

/* The scheduler has put its copy "CUDA0#NAME#0" in the place of an input, and has not filled it yet. */
static const struct ggml_tensor *find_original(struct ggml_cgraph *graph, const struct ggml_tensor *input, bool is_late)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    const char *name = strchr(ggml->get_name(input), '#');
    int32_t count = 0;

    if (!name++)
        return input;

    size_t size = strcspn(name, "#");
    struct ggml_tensor **leaves = ggscope_views_leaves(graph, &count);
    for (int32_t i = 0; i < count; i++) {
        const struct ggml_tensor *leaf = leaves[is_late ? count - 1 - i : i];

        if (is_index_input(leaf) && leaf->ne[0] == input->ne[0] && strncmp(ggml->get_name(leaf), name, size) == 0 &&
            !ggml->get_name(leaf)[size])
            return leaf;
    }
    return NULL;
}

static const int32_t *values_of(struct ggml_cgraph *graph, const struct ggml_tensor *input, bool is_late)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;

    input = ggscope_ggml_has(ggml, GGSCOPE_FEATURE_BUFFERS) ? find_original(graph, input, is_late) : NULL;
    return input && input->buffer && ggml->backend_buffer_is_host(input->buffer) ? input->data : NULL;
}

/* The last layer picks the rows of the tokens that give an output. */
static void read_outputs(struct ggml_cgraph *graph, struct ggml_tensor **nodes, int32_t count,
                         struct ggscope_batch *batch)
{
    batch->output_count = 1;
    for (int32_t i = count - 1; i > 0 && i >= count - OUTPUT_NODES; i--) {
        const struct ggml_tensor *rows = nodes[i]->src[0], *picked = nodes[i]->src[1];

        if (!is_index_input(picked) || !is_op(nodes[i], "GET_ROWS") || rows->ne[1] != batch->token_count ||
            picked->ne[0] > batch->token_count)
            continue;
        batch->output_count = (uint32_t)picked->ne[0];
        if (batch->output_count > 0 && batch->output_count < batch->token_count)
            batch->outputs = values_of(graph, picked, true);
        return;
    }
}

struct ggscope_batch ggscope_batch_read(struct ggml_cgraph *graph)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggml_tensor **nodes = ggml->graph_nodes(graph);
    int32_t count = ggml->graph_n_nodes(graph), i = 0;
    struct ggscope_batch batch = { 0 };

    for (; i < count && i < TOKEN_NODES && !batch.token_count; i++) {
        if (!is_index_input(nodes[i]->src[1]) || !is_op(nodes[i], "GET_ROWS"))
            continue;
        batch.token_count = (uint32_t)nodes[i]->src[1]->ne[0];
        batch.is_language_model = batch.token_count && strstr(ggml->get_name(nodes[i]->src[0]), "token_embd.weight");
    }
    if (!batch.is_language_model)
        return batch;
    /* With several positions for each token, the first are those in the sequence. */
    for (; i < count && i < POSITION_NODES; i++) {
        const struct ggml_tensor *positions = nodes[i]->src[1];

        if (is_index_input(positions) && positions->ne[0] >= batch.token_count && is_op(nodes[i], "ROPE")) {
            batch.positions = values_of(graph, positions, false);
            break;
        }
    }
    read_outputs(graph, nodes, count, &batch);
    return batch;
}

static uint64_t size_of(const struct ggml_tensor *tensor)
{
    return ggscope_session.ggml.row_size(tensor->type, tensor->ne[0]) *
           (uint64_t)(tensor->ne[1] * tensor->ne[2] * tensor->ne[3]);
}

uint64_t ggscope_batch_read_bytes(const struct ggml_tensor *node)
{
    if (!ggscope_has_work(node) || !ggscope_ggml_has(&ggscope_session.ggml, GGSCOPE_FEATURE_LAYOUT))
        return 0;
    if (is_op(node, "MUL_MAT"))
        return size_of(node->src[0]);
    if (is_op(node, "FLASH_ATTN_EXT"))
        return size_of(node->src[1]) + size_of(node->src[2]);
    if (!is_op(node, "MUL_MAT_ID") || node->src[0]->ne[2] == 0)
        return 0;

    int64_t experts = node->src[0]->ne[2], picked = node->src[2]->ne[0] * node->src[2]->ne[1];
    return size_of(node->src[0]) / (uint64_t)experts * (uint64_t)(picked < experts ? picked : experts);
}
