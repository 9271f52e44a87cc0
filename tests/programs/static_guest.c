/* A program to be linked with a static ggml: static_guest backend|scheduler|plain [RUNS [LAYERS]]. It computes a graph
 * on the best backend, through the scheduler or with no backend, and prints the bits of a result.
 *
 * With ONLY_PLAIN it has no backends at all. As a library it offers run(), and with EXTENSION it is a Python module. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>

#ifndef WIDTH
#define WIDTH 32
#endif

static struct ggml_tensor *input, *scale, *weights, *result;
static float values[WIDTH * WIDTH];

static struct ggml_cgraph *build(struct ggml_context *context, int layers)
{
    struct ggml_cgraph *graph = ggml_new_graph(context);

    result = input = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, 2);
    scale = ggml_new_tensor_1d(context, GGML_TYPE_F32, WIDTH);
    weights = ggml_new_tensor_2d(context, GGML_TYPE_F32, WIDTH, WIDTH);
    ggml_set_name(weights, "weights");
    for (int i = 0; i < layers; i++) {
        struct ggml_tensor *normal = ggml_mul(context, ggml_rms_norm(context, result, 1e-6F), scale);
        result = ggml_add(context, ggml_silu(context, ggml_mul_mat(context, weights, normal)), input);
    }
    ggml_set_name(result, "the result, with a name that is longer than the 63 characters of a default build");
    ggml_build_forward_expand(graph, result);
    return graph;
}

#ifndef ONLY_PLAIN
static float compute_on_backend(struct ggml_context *context, struct ggml_cgraph *graph, bool schedules, int runs)
{
    const char *module = getenv("GUEST_MODULE");
    float first;

    if (module)
        ggml_backend_load(module);

    ggml_backend_t backends[] = { ggml_backend_init_best(), ggml_backend_cpu_init() };
    ggml_backend_sched_t scheduler = schedules ? ggml_backend_sched_new(backends, NULL, 2, 2048, false, true) : NULL;
    ggml_backend_cpu_set_n_threads(backends[1], 1);
    if (ggml_backend_is_cpu(backends[0]))
        ggml_backend_cpu_set_n_threads(backends[0], 1);
    ggml_backend_alloc_ctx_tensors(context, backends[0]);
    ggml_backend_tensor_set(input, values, 0, ggml_nbytes(input));
    ggml_backend_tensor_set(scale, values, 0, ggml_nbytes(scale));
    ggml_backend_tensor_set(weights, values, 0, ggml_nbytes(weights));
    for (int i = 0; i < runs; i++) {
        if (scheduler)
            ggml_backend_sched_graph_compute(scheduler, graph);
        else
            ggml_backend_graph_compute(backends[0], graph);
    }
    ggml_backend_tensor_get(result, &first, 0, sizeof first);
    ggml_backend_free(backends[0]);
    return first;
}
#endif

__attribute__((visibility("default"))) void run(const char *way, int runs, int layers);

void run(const char *way, int runs, int layers)
{
    bool is_plain = strcmp(way, "plain") == 0;
    struct ggml_context *context = ggml_init((struct ggml_init_params){ .mem_size = 16 << 20, .no_alloc = !is_plain });
    struct ggml_cgraph *graph = build(context, layers);
    float first = 0;

    for (int i = 0; i < WIDTH * WIDTH; i++)
        values[i] = (float)(i % 7 + 1) / 64;
    for (int i = 0; is_plain && i < runs; i++) {
        memcpy(input->data, values, 2 * WIDTH * sizeof *values);
        memcpy(scale->data, values, WIDTH * sizeof *values);
        memcpy(weights->data, values, sizeof values);
        ggml_graph_compute_with_ctx(context, graph, 1);
        first = *(float *)result->data;
    }
#ifndef ONLY_PLAIN
    if (!is_plain)
        first = compute_on_backend(context, graph, strcmp(way, "scheduler") == 0, runs);
#endif
    printf("%a\n", first);
    fflush(stdout);
}

#ifdef EXTENSION
/* Python's own variable, which keeps any other program from loading this library. */
extern char _Py_NoneStruct[];
__attribute__((visibility("default"))) void *PyInit_guest(void);

void *PyInit_guest(void)
{
    return _Py_NoneStruct;
}
#else
int main(int argc, char **argv)
{
    if (argc < 2 || argv[1][0] == '-') {
        puts("main() ran");
        return 64;
    }
    run(argv[1], argc > 2 ? (int)strtol(argv[2], NULL, 10) : 3, argc > 3 ? (int)strtol(argv[3], NULL, 10) : 1);
    return 0;
}
#endif
