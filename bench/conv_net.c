/* The program of bench_run.py: the convolutions of a diffusion model's UNet and of its VAE's decoder, with random
 * weights. It links to ggml and knows nothing of ggscope.
 *
 *   conv-net DEVICE im2col|direct SIDE DIVISOR STEPS RUNS
 *
 * SIDE is the latent's, 64 for a picture of 512. Channels are Stable Diffusion 1.5's over DIVISOR. One run is STEPS of
 * the UNet and then the decoder, each graph built anew as stable-diffusion.cpp does. It prints one line of JSON. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>

#define MOST_KERNELS 128

struct net {
    struct ggml_tensor *(*build)(struct net *net, struct ggml_tensor *x);
    struct ggml_context *context;
    struct ggml_tensor *kernels[MOST_KERNELS];
    int kernel_count;
    ggml_gallocr_t allocator;
};

static struct ggml_context *weights;
static bool is_direct;
static int divisor;
static double building_ms;
static int built_count;

static double now_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static struct ggml_tensor *convolve(struct net *net, struct ggml_tensor *x, int channels, int size, int stride)
{
    struct ggml_tensor **kernel = &net->kernels[net->kernel_count++];

    if (!*kernel)
        *kernel = ggml_new_tensor_4d(weights, GGML_TYPE_F16, size, size, x->ne[2], channels);
    return (is_direct ? ggml_conv_2d_direct : ggml_conv_2d)(net->context, *kernel, x, stride, stride, size / 2,
                                                            size / 2, 1, 1);
}

static struct ggml_tensor *residual(struct net *net, struct ggml_tensor *x, int channels)
{
    struct ggml_tensor *y = convolve(net, ggml_silu(net->context, x), channels, 3, 1);

    y = convolve(net, ggml_silu(net->context, y), channels, 3, 1);
    return ggml_add(net->context, y, x->ne[2] == channels ? x : convolve(net, x, channels, 1, 1));
}

static struct ggml_tensor *enlarge(struct net *net, struct ggml_tensor *x)
{
    return convolve(net, ggml_upscale(net->context, x, 2, GGML_SCALE_MODE_NEAREST), (int)x->ne[2], 3, 1);
}

static struct ggml_tensor *build_unet(struct net *net, struct ggml_tensor *x)
{
    static const int channels[] = { 320, 640, 1280, 1280 };

    x = convolve(net, x, channels[0] / divisor, 3, 1);
    for (int level = 0; level < 4; level++) {
        x = residual(net, residual(net, x, channels[level] / divisor), channels[level] / divisor);
        x = level < 3 ? convolve(net, x, (int)x->ne[2], 3, 2) : x;
    }
    for (int level = 3; level >= 0; level--) {
        x = residual(net, residual(net, x, channels[level] / divisor), channels[level] / divisor);
        x = level > 0 ? enlarge(net, x) : x;
    }
    return convolve(net, x, 4, 3, 1);
}

static struct ggml_tensor *build_decoder(struct net *net, struct ggml_tensor *x)
{
    static const int channels[] = { 512, 512, 256, 128 };

    x = convolve(net, x, channels[0] / divisor, 3, 1);
    for (int level = 0; level < 4; level++) {
        x = residual(net, residual(net, x, channels[level] / divisor), channels[level] / divisor);
        x = level < 3 ? enlarge(net, x) : x;
    }
    return convolve(net, x, 3, 3, 1);
}

static struct ggml_cgraph *build(struct net *net, struct ggml_tensor *latent)
{
    double start_ms = now_ms();

    ggml_reset(net->context);
    net->kernel_count = 0;
    struct ggml_cgraph *graph = ggml_new_graph(net->context);
    ggml_build_forward_expand(graph, net->build(net, latent));
    building_ms += now_ms() - start_ms;
    built_count += net->kernel_count;
    return graph;
}

static struct ggml_tensor *compute(ggml_backend_t backend, struct net *net, struct ggml_tensor *latent)
{
    struct ggml_cgraph *graph = build(net, latent);

    if (!ggml_gallocr_alloc_graph(net->allocator, graph) ||
        ggml_backend_graph_compute(backend, graph) != GGML_STATUS_SUCCESS)
        exit(1);
    return ggml_graph_node(graph, -1);
}

/* A short run of random values, repeated, at a size that keeps the activations near 1. */
static void fill(struct ggml_tensor *tensor)
{
    enum {
        PERIOD = 65537
    };
    static float values[PERIOD];
    static uint32_t state = 1;
    size_t size = ggml_nbytes(tensor), period = PERIOD * ggml_type_size(tensor->type);
    float scale =
        tensor->type == GGML_TYPE_F32 ? 1 : 1.7F / sqrtf((float)ggml_nelements(tensor) / (float)tensor->ne[3]);
    char *bytes = malloc(size + period);

    for (int i = 0; i < PERIOD; i++)
        values[i] = scale * ((float)((state = state * 1664525 + 1013904223) >> 8) * 0x1p-23F - 1);
    if (tensor->type == GGML_TYPE_F32)
        memcpy(bytes, values, period);
    else
        ggml_fp32_to_fp16_row(values, (ggml_fp16_t *)bytes, PERIOD);
    for (size_t at = period; at < size; at += period)
        memcpy(bytes + at, bytes, period);
    ggml_backend_tensor_set(tensor, bytes, 0, size);
    free(bytes);
}

/* Some values from all over the result, for a comparison. */
static void print_values(const char *name, const struct ggml_tensor *result)
{
    printf("\"%s\": [", name);
    for (int64_t i = 0; i < 64; i++) {
        float value;
        ggml_backend_tensor_get(result, &value, (size_t)(i * 7919 % ggml_nelements(result)) * sizeof value,
                                sizeof value);
        printf("%s%.6g", i ? ", " : "", isfinite(value) ? (double)value : 1e30);
    }
    printf("], ");
}

int main(int argc, char **argv)
{
    struct net nets[2] = { { .build = build_unet }, { .build = build_decoder } };
    long numbers[4] = { 0 };
    size_t memory = 0;

    for (int i = 0; i < 4 && argc == 7; i++)
        numbers[i] = strtol(argv[3 + i], NULL, 10);
    ggml_backend_load_all();
    ggml_backend_t backend =
        numbers[0] >= 8 && numbers[1] > 0 && numbers[2] > 0 ? ggml_backend_init_by_name(argv[1], NULL) : NULL;
    if (!backend) {
        fprintf(stderr, "usage: conv-net DEVICE im2col|direct SIDE DIVISOR STEPS RUNS\n");
        return 2;
    }
    is_direct = strcmp(argv[2], "direct") == 0;
    divisor = (int)numbers[1];
    void *set_threads = ggml_backend_reg_get_proc_address(
        ggml_backend_dev_backend_reg(ggml_backend_get_device(backend)), "ggml_backend_set_n_threads");
    if (set_threads)
        (__extension__(ggml_backend_set_n_threads_t) set_threads)(backend, 1);

    /* The first building only declares the weights. */
    weights = ggml_init((struct ggml_init_params){ (2 * MOST_KERNELS + 1) * ggml_tensor_overhead(), NULL, true });
    struct ggml_tensor *latent = ggml_new_tensor_4d(weights, GGML_TYPE_F32, numbers[0], numbers[0], 4, 1);
    bool wants_direct = is_direct;
    is_direct = true;
    for (int i = 0; i < 2; i++) {
        size_t size = GGML_DEFAULT_GRAPH_SIZE * ggml_tensor_overhead() + ggml_graph_overhead();
        nets[i].context = ggml_init((struct ggml_init_params){ size, NULL, true });
        nets[i].allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend));
        build(&nets[i], latent);
    }
    is_direct = wants_direct;
    if (!ggml_backend_alloc_ctx_tensors(weights, backend))
        return 1;
    for (struct ggml_tensor *tensor = ggml_get_first_tensor(weights); tensor;
         tensor = ggml_get_next_tensor(weights, tensor))
        fill(tensor);

    /* The first run compiles shaders, and is not timed. */
    printf("{");
    building_ms = 0;
    for (int i = 0; i < 2; i++) {
        print_values(i ? "picture" : "noise", compute(backend, &nets[i], latent));
        size_t size = ggml_gallocr_get_buffer_size(nets[i].allocator, 0);
        memory = size > memory ? size : memory;
    }
    printf("\"compute_bytes\": %zu, \"first_building_ms\": %.4f, \"ms\": [", memory, building_ms);
    building_ms = built_count = 0;
    for (long run = 0; run < numbers[3]; run++) {
        double start_ms = now_ms();
        for (long step = 0; step <= numbers[2]; step++)
            compute(backend, &nets[step == numbers[2]], latent);
        printf("%s%.4f", run ? ", " : "", now_ms() - start_ms);
    }
    printf("], \"building_ms\": %.4f, \"convolutions\": %d}\n", building_ms, built_count);
    return 0;
}
