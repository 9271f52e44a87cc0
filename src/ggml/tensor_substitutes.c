/* Substitutes for ggml's getters of types, tensors and graphs, which a link with --gc-sections drops wherever the
 * program does not call them or the compiler has inlined them. They read ggml's own tables and fields. */
#include <stdlib.h>
#include <string.h>

#include "ggml/embedded.h"

#define ARENA_SIZE (1U << 20) /* holds a graph of the default size */

/* The start of struct ggml_cgraph. */
struct graph {
    int size, node_count, leaf_count;
    struct ggml_tensor **nodes;
};

/* ggml's function that names an op, or else the table that it reads. */
struct names {
    const char *(*function)(int number);
    const char *const *table;
};

static struct {
    const struct ggscope_embedded *embedded;
    const struct ggml_type_traits *types;
    struct names ops, unary_ops, glu_ops;
    int has_types, has_op_names, has_unary_names, has_graphs;
    int tensor_overhead; /* 0 unless a tensor's fields and name were seen in their places */
} found;

static const char *name_in(const struct names *names, int number)
{
    return names->function ? names->function(number) : names->table ? names->table[number] : NULL;
}

static const char *op_name(int op)
{
    return name_in(&found.ops, op);
}

static const char *unary_op_name(int op)
{
    return name_in(&found.unary_ops, op);
}

/* Where nothing names the kinds of UNARY and GLU, the linker has dropped their names too. */
static const char *op_desc(const struct ggml_tensor *node)
{
    const char *name = op_name(node->op);
    const char *kind = strcmp(name, "UNARY") == 0 ? name_in(&found.unary_ops, node->op_params[0])
                       : strcmp(name, "GLU") == 0 ? name_in(&found.glu_ops, node->op_params[0])
                                                  : NULL;
    return kind ? kind : name;
}

static const struct ggml_type_traits *get_type_traits(int type)
{
    return &found.types[type];
}

static const char *type_name(int type)
{
    return found.types[type].type_name;
}

static int64_t blck_size(int type)
{
    return found.types[type].blck_size;
}

static size_t type_size(int type)
{
    return found.types[type].type_size;
}

static bool is_quantized(int type)
{
    return found.types[type].is_quantized;
}

static size_t row_size(int type, int64_t length)
{
    return type_size(type) * (size_t)length / (size_t)blck_size(type);
}

static int64_t nelements(const struct ggml_tensor *tensor)
{
    return tensor->ne[0] * tensor->ne[1] * tensor->ne[2] * tensor->ne[3];
}

bool ggscope_tensor_is_empty(const struct ggml_tensor *tensor)
{
    return !tensor->ne[0] || !tensor->ne[1] || !tensor->ne[2] || !tensor->ne[3];
}

static size_t nbytes(const struct ggml_tensor *tensor)
{
    size_t block = (size_t)blck_size(tensor->type), length = (size_t)tensor->ne[0];
    size_t size = block == 1 ? type_size(tensor->type) + (length - 1) * tensor->nb[0] : length * tensor->nb[0] / block;
    for (int i = 1; i < 4; i++)
        size += (size_t)(tensor->ne[i] - 1) * tensor->nb[i];
    return ggscope_tensor_is_empty(tensor) ? 0 : size;
}

static bool is_contiguous(const struct ggml_tensor *tensor)
{
    size_t stride = type_size(tensor->type);
    for (int i = 0; i < 4; i++) {
        int64_t steps = i == 0 ? tensor->ne[0] / blck_size(tensor->type) : tensor->ne[i];
        if (steps != 1 && tensor->nb[i] != stride)
            return false;
        stride *= (size_t)steps;
    }
    return true;
}

static const char *get_name(const struct ggml_tensor *tensor)
{
    return (const char *)(tensor + 1);
}

static size_t tensor_overhead(void)
{
    return (size_t)found.tensor_overhead;
}

static struct ggml_tensor **graph_nodes(struct graph *graph)
{
    return graph->nodes;
}

static struct ggml_tensor *graph_node(struct graph *graph, int index)
{
    return graph->nodes[index < 0 ? graph->node_count + index : index];
}

static int graph_n_nodes(struct graph *graph)
{
    return graph->node_count;
}

static void graph_add_node(struct graph *graph, struct ggml_tensor *node)
{
    if (graph->node_count == graph->size)
        abort(); /* as ggml's does */
    graph->nodes[graph->node_count++] = node;
}

/* Only for a graph that was filled by ggml_graph_add_node: it does not forget which tensors have been visited. */
static void graph_clear(struct graph *graph)
{
    graph->node_count = graph->leaf_count = 0;
}

/* More than ggml needs, which does no harm in the size of a context. */
static size_t graph_overhead_custom(size_t size, bool has_gradients)
{
    (void)has_gradients;
    return 1024 + 256 * size;
}

/* ---- Checking them against what the linker kept ---- */

static void *first_of(const char *const *names)
{
    void *address = NULL;
    while (*names && !address)
        address = ggscope_embedded_address(found.embedded, *names++);
    return address;
}

#define FIRST_OF(...) first_of((const char *const[]){ __VA_ARGS__, NULL })

/* An f16 vector of 3, by whichever function is there. One for fewer dimensions does not see the other arguments. */
static struct ggml_tensor *new_vector(struct ggml_context *context)
{
    struct ggml_tensor *(*by_list)(struct ggml_context *, int, int, const int64_t *) = FIRST_OF("ggml_new_tensor");
    struct ggml_tensor *(*by_sizes)(struct ggml_context *, int, int64_t, int64_t, int64_t, int64_t) =
        FIRST_OF("ggml_new_tensor_1d", "ggml_new_tensor_2d", "ggml_new_tensor_3d", "ggml_new_tensor_4d");
    return by_list    ? by_list(context, GGSCOPE_TYPE_F16, 1, (const int64_t[]){ 3 })
           : by_sizes ? by_sizes(context, GGSCOPE_TYPE_F16, 3, 1, 1, 1)
                      : NULL;
}

/* Makes a graph of one node, which also has ggml write the names of the node and its source. */
static void check_layouts(struct ggml_context *context)
{
    struct graph *(*new_graph)(struct ggml_context *, size_t, bool) =
        FIRST_OF("ggml_new_graph_custom", "ggml_new_graph");
    void (*expand)(struct graph *, struct ggml_tensor *) = FIRST_OF("ggml_build_forward_expand");
    struct ggml_tensor *source = new_vector(context), *node = new_vector(context);
    if (!new_graph || !expand || !source || !node || node->type != GGSCOPE_TYPE_F16 || node->ne[0] != 3 ||
        node->nb[1] != 6)
        return;
    ggscope_context_substitutes_check(found.embedded, context, source, node);
    struct graph *graph = new_graph(context, 8, false);
    node->op = 1;
    node->src[0] = source;
    expand(graph, node);
    if (strcmp(get_name(source), "leaf_0") == 0 && strcmp(get_name(node), "node_0") == 0)
        found.tensor_overhead = (int)((char *)node - (char *)source);
    found.has_graphs = graph->node_count == 1 && graph->leaf_count == 1 &&
                       (uintptr_t)graph->nodes - (uintptr_t)graph < ARENA_SIZE && graph->nodes[0] == node;
}

static void check_in_context(void)
{
    struct ggml_context *(*init)(struct ggml_init_params) = FIRST_OF("ggml_init");
    void (*release)(struct ggml_context *) = FIRST_OF("ggml_free");
    void *arena = init ? aligned_alloc(64, ARENA_SIZE) : NULL;
    struct ggml_context *context = arena ? init((struct ggml_init_params){ ARENA_SIZE, arena, true }) : NULL;
    if (context)
        check_layouts(context);
    if (context && release)
        release(context);
    free(arena);
}

static void find_types(void)
{
    const struct ggml_type_traits *(*get)(int) = FIRST_OF("ggml_get_type_traits");
    found.types = get ? get(0) : ggscope_embedded_type_table(found.embedded, NULL);
    found.has_types = found.types && blck_size(GGSCOPE_TYPE_F16) == 1 && type_size(GGSCOPE_TYPE_F16) == 2 &&
                      blck_size(GGSCOPE_TYPE_Q8_0) == 32 && is_quantized(GGSCOPE_TYPE_Q8_0);
}

const struct ggml_type_traits *ggscope_embedded_type_table(const struct ggscope_embedded *embedded, size_t *count)
{
    const struct ggscope_embedded_symbol *table = ggscope_embedded_find(embedded, "type_traits");
    size_t rows = table && table->size % sizeof *found.types == 0 ? table->size / sizeof *found.types : 0;
    if (count)
        *count = rows;
    return rows > GGSCOPE_TYPE_I64 ? table->address : NULL;
}

const struct ggscope_substitute *ggscope_tensor_substitutes(const struct ggscope_embedded *embedded)
{
    static const struct ggscope_substitute rows[] = {
        GGSCOPE_SUBSTITUTE(op_name, &found.has_op_names),
        GGSCOPE_SUBSTITUTE(unary_op_name, &found.has_unary_names),
        GGSCOPE_SUBSTITUTE(op_desc, &found.has_op_names, &found.tensor_overhead),
        GGSCOPE_SUBSTITUTE(get_type_traits, &found.has_types),
        GGSCOPE_SUBSTITUTE(type_name, &found.has_types),
        GGSCOPE_SUBSTITUTE(blck_size, &found.has_types),
        GGSCOPE_SUBSTITUTE(type_size, &found.has_types),
        GGSCOPE_SUBSTITUTE(is_quantized, &found.has_types),
        GGSCOPE_SUBSTITUTE(row_size, &found.has_types),
        GGSCOPE_SUBSTITUTE(nbytes, &found.has_types, &found.tensor_overhead),
        GGSCOPE_SUBSTITUTE(is_contiguous, &found.has_types, &found.tensor_overhead),
        GGSCOPE_SUBSTITUTE(nelements, &found.tensor_overhead),
        GGSCOPE_SUBSTITUTE(get_name, &found.tensor_overhead),
        GGSCOPE_SUBSTITUTE(tensor_overhead, &found.tensor_overhead),
        GGSCOPE_SUBSTITUTE(graph_nodes, &found.has_graphs),
        GGSCOPE_SUBSTITUTE(graph_node, &found.has_graphs),
        GGSCOPE_SUBSTITUTE(graph_n_nodes, &found.has_graphs),
        GGSCOPE_SUBSTITUTE(graph_add_node, &found.has_graphs),
        GGSCOPE_SUBSTITUTE(graph_clear, &found.has_graphs),
        GGSCOPE_SUBSTITUTE(graph_overhead_custom, &found.has_graphs),
        { "ggml_is_empty", (void (*)(void))ggscope_tensor_is_empty, { &found.tensor_overhead } },
        { 0 },
    };
    if (found.embedded == embedded)
        return rows;
    memset(&found, 0, sizeof found);
    found.embedded = embedded;
    ggscope_context_substitutes_check(embedded, NULL, NULL, NULL);
    found.ops = (struct names){ FIRST_OF("ggml_op_name"), FIRST_OF("GGML_OP_NAME") };
    found.unary_ops = (struct names){ FIRST_OF("ggml_unary_op_name"), FIRST_OF("GGML_UNARY_OP_NAME") };
    found.glu_ops = (struct names){ FIRST_OF("ggml_glu_op_name"), FIRST_OF("GGML_GLU_OP_NAME") };
    found.has_op_names = op_name(0) && strcmp(op_name(0), "NONE") == 0;
    found.has_unary_names = unary_op_name(0) != NULL;
    find_types();
    check_in_context();
    return rows;
}
