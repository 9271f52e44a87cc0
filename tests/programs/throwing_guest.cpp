// An exception passes through the tracer, as ggml's Vulkan backend throws them; then the same backend is used again.
#include <cstdio>
#include <initializer_list>

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml-cpu.h>

static void fail(ggml_tensor *, const ggml_tensor *, int, int, void *)
{
    throw 7;
}

int main()
{
    ggml_backend_t backend = ggml_backend_cpu_init();
    ggml_backend_sched_t scheduler = ggml_backend_sched_new(&backend, nullptr, 1, 64, false, true);

    ggml_backend_cpu_set_n_threads(backend, 1);
    for (bool fails : { true, false }) {
        ggml_context *context = ggml_init({ 1 << 20, nullptr, true });
        ggml_cgraph *graph = ggml_new_graph_custom(context, 64, false);
        ggml_tensor *input = ggml_new_tensor_1d(context, GGML_TYPE_F32, 4);

        ggml_build_forward_expand(graph, fails ? ggml_map_custom1(context, input, fail, 1, nullptr)
                                               : ggml_add(context, input, input));
        ggml_backend_sched_reset(scheduler);
        try {
            std::printf("status %d\n", ggml_backend_sched_graph_compute(scheduler, graph));
        } catch (int number) {
            std::printf("caught %d\n", number);
        }
        ggml_free(context);
    }
}
