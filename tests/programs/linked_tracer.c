/* A program that links the tracer in: linked_tracer [TRACE]. It computes a graph on a backend and another through the
 * scheduler, on the first device, and prints their results. The tracer is not shown the function that $HIDE names. */
#include <stdio.h>
#include <stdlib.h>

#include <ggscope/static.h>
#include <ggscope/trace.h>

static struct ggml_tensor *input;
static struct ggml_tensor *result;

static struct ggml_cgraph *build(struct ggml_context *context)
{
    struct ggml_cgraph *graph = ggml_new_graph(context);

    input = ggml_new_tensor_1d(context, GGML_TYPE_F32, 4);
    ggml_set_input(input);
    result = ggml_soft_max(context, ggml_reshape_2d(context, ggml_add(context, input, input), 2, 2));
    ggml_build_forward_expand(graph, result);
    return graph;
}

static void fill(void)
{
    const float values[4] = { 1, 2, 3, 5 };

    ggml_backend_tensor_set(input, values, 0, sizeof values);
}

static void print(enum ggml_status status)
{
    float first;

    ggml_backend_tensor_get(result, &first, 0, sizeof first);
    printf("%d %.4f\n", status, first);
}

static void *lookup(const char *symbol, void *hidden)
{
    return hidden && strcmp(symbol, hidden) == 0 ? NULL : ggscope_static_lookup(symbol, NULL);
}

int main(int argc, char **argv)
{
    struct ggscope_error err;
    enum ggscope_status started = ggscope_trace_start(argc > 1 ? argv[1] : NULL, lookup, getenv("HIDE"), &err);

    if (started != GGSCOPE_OK)
        (void)fprintf(stderr, "not traced: %s\n", err.message);

    ggml_backend_load_all();
    ggml_backend_t backends[] = { ggml_backend_init_best(),
                                  ggml_backend_init_by_type(GGML_BACKEND_DEVICE_TYPE_CPU, NULL) };
    struct ggml_context *context = ggml_init((struct ggml_init_params){ .mem_size = 1 << 20, .no_alloc = true });
    struct ggml_cgraph *graph = build(context);

    ggml_backend_alloc_ctx_tensors(context, backends[0]);
    fill();
    print(ggscope_trace_graph_compute(backends[0], graph));

    ggml_backend_sched_t scheduler = ggml_backend_sched_new(backends, NULL, 2, GGML_DEFAULT_GRAPH_SIZE, false, true);
    graph = build(context);
    ggml_backend_sched_set_tensor_backend(scheduler, result->src[0]->src[0], backends[0]);
    ggml_backend_sched_set_tensor_backend(scheduler, result, backends[1]);
    ggml_backend_sched_alloc_graph(scheduler, graph);
    fill();
    print(ggscope_trace_sched_graph_compute(scheduler, graph));
    return 0;
}
