/* A program that convolves with ggml's usual builders, and knows nothing of ggscope.
 *
 *   conv-guest DEVICE CASE...
 *
 * For each case it prints the op that it got and a weighted sum of the result. Its context has room for im2col's
 * tensors and no more. As a library it offers run(). */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>

static void fill(struct ggml_tensor *tensor)
{
    int64_t count = ggml_nelements(tensor);
    float values[1024];
    char bytes[sizeof values];

    for (int64_t i = 0; i < count; i++)
        values[i] = sinf((float)(i * i % 101));
    if (tensor->type == GGML_TYPE_F32)
        memcpy(bytes, values, ggml_nbytes(tensor));
    else
        ggml_get_type_traits(tensor->type)->from_float_ref(values, bytes, count);
    ggml_backend_tensor_set(tensor, bytes, 0, ggml_nbytes(tensor));
}

static double compute(ggml_backend_t backend, struct ggml_tensor *result)
{
    struct ggml_context *context = ggml_init((struct ggml_init_params){ ggml_graph_overhead(), NULL, true });
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_gallocr_t allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend));
    float values[1024];
    double sum = 0;

    ggml_build_forward_expand(graph, result);
    ggml_gallocr_alloc_graph(allocator, graph);
    ggml_backend_graph_compute(backend, graph);
    ggml_backend_tensor_get(result, values, 0, ggml_nbytes(result));
    for (int64_t i = 0; i < ggml_nelements(result); i++)
        sum += (double)values[i] * (double)(1 + i % 7);
    ggml_gallocr_free(allocator);
    ggml_free(context);
    return sum;
}

static void convolve(ggml_backend_t backend, const char *name)
{
#define IS(word) (strcmp(name, word) == 0)
    struct ggml_context *leaves = ggml_init((struct ggml_init_params){ 4 * ggml_tensor_overhead(), NULL, true });
    struct ggml_context *nodes =
        ggml_init((struct ggml_init_params){ (IS("3d") ? 8 : 7) * ggml_tensor_overhead(), NULL, true });
    enum ggml_type type = IS("bf16") ? GGML_TYPE_BF16 : IS("f32") ? GGML_TYPE_F32 : GGML_TYPE_F16;
    struct ggml_tensor *kernel = ggml_new_tensor_4d(leaves, type, 3, 3, 3, 4);
    struct ggml_tensor *input =
        ggml_new_tensor_4d(leaves, GGML_TYPE_F32, IS("wider") || IS("cropped") ? 8 : 6, 6, 3, IS("3d") ? 2 : 1);
    ggml_backend_buffer_t buffer = NULL;

    if (IS("host"))
        buffer = ggml_backend_alloc_ctx_tensors_from_buft(leaves, ggml_backend_cpu_buffer_type());
    else if (!IS("unplaced"))
        buffer = ggml_backend_alloc_ctx_tensors(leaves, backend);
    if (buffer) {
        fill(kernel);
        fill(input);
    }
    if (IS("cropped"))
        input = ggml_view_4d(leaves, input, 6, 6, 3, 1, input->nb[1], input->nb[2], input->nb[3], 0);
    if (IS("trained"))
        ggml_set_param(kernel);

    struct ggml_tensor *result = IS("3d") ? ggml_conv_3d(nodes, kernel, input, 2, 1, 2, 1, 1, 1, 0, 1, 1, 1)
                                          : ggml_conv_2d(nodes, kernel, input, 1, 1, 1, 1, 1, 1);
    bool computes = !IS("unplaced") && !IS("host") && !IS("bf16");
    printf("%s %s %.4f\n", name, ggml_op_name(result->op), computes ? compute(backend, result) : 0);
    ggml_backend_buffer_free(buffer);
    ggml_free(nodes);
    ggml_free(leaves);
}

__attribute__((visibility("default"))) int run(const char *device, const char *name);
int run(const char *device, const char *name)
{
    ggml_backend_t backend = ggml_backend_init_by_name(device, NULL);

    if (!backend)
        return 2;
    void *set_threads = ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(ggml_backend_get_device(backend)), "ggml_backend_set_n_threads");
    if (set_threads)
        (__extension__(ggml_backend_set_n_threads_t) set_threads)(backend, 1);
    convolve(backend, name);
    ggml_backend_free(backend);
    return fflush(stdout);
}

int main(int argc, char **argv)
{
    int status = 0;

    ggml_backend_load_all();
    for (int i = 2; i < argc && status == 0; i++)
        status = run(argv[1], argv[i]);
    return status;
}
