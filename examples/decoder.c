/* A small image decoder, shaped like a VAE's, whose convolutions ggscope chooses. Its weights are random.
 *
 *   decoder [DEVICE [LATENT_SIZE [CHANNELS]]]
 *
 * It decodes the same latent with the mode off, on and auto, and prints the time and memory of each. */
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <ggml-alloc.h>
#include <ggml-backend.h>
#include <ggml.h>

#include <ggscope/tune.h>

enum {
    LATENT_CHANNELS = 4,
    STAGES = 3, /* each doubles the size and halves the channels */
    LAYERS = 2 + 2 * STAGES,
    RUNS = 5
};

struct model {
    ggml_backend_t backend;
    struct ggml_context *context;
    ggml_backend_buffer_t buffer;
    struct ggml_tensor *latent;
    struct ggml_tensor *kernels[LAYERS];
};

static void require(bool holds, const char *otherwise)
{
    if (!holds) {
        fprintf(stderr, "decoder: %s\n", otherwise);
        exit(2);
    }
}

static void fill_randomly(struct ggml_tensor *tensor, float range)
{
    static uint32_t state = 1;
    void *data = malloc(ggml_nbytes(tensor));

    require(data, "out of memory");
    for (int64_t i = 0; i < ggml_nelements(tensor); i++) {
        state = state * 1664525U + 1013904223U;
        float value = range * ((float)(state >> 8) / 0x1p23F - 1);
        if (tensor->type == GGML_TYPE_F16)
            ((ggml_fp16_t *)data)[i] = ggml_fp32_to_fp16(value);
        else
            ((float *)data)[i] = value;
    }
    ggml_backend_tensor_set(tensor, data, 0, ggml_nbytes(tensor));
    free(data);
}

static void make_weights(struct model *model, int latent_size, int channels)
{
    int inputs = LATENT_CHANNELS;

    model->context = ggml_init((struct ggml_init_params){ (LAYERS + 1) * ggml_tensor_overhead(), NULL, true });
    model->latent = ggml_new_tensor_3d(model->context, GGML_TYPE_F32, latent_size, latent_size, LATENT_CHANNELS);
    for (int layer = 0; layer < LAYERS; layer++) {
        int outputs = layer == LAYERS - 1 ? 3 : channels >> (layer / 2);
        model->kernels[layer] = ggml_new_tensor_4d(model->context, GGML_TYPE_F16, 3, 3, inputs, outputs);
        inputs = outputs;
    }
    model->buffer = ggml_backend_alloc_ctx_tensors(model->context, model->backend);
    require(model->buffer, "the device has no room for the weights");
    fill_randomly(model->latent, 1);
    for (int layer = 0; layer < LAYERS; layer++)
        fill_randomly(model->kernels[layer], 1 / sqrtf((float)model->kernels[layer]->ne[2]));
}

/* The one change to an application: this stands where it called ggml_conv_2d. */
static struct ggml_tensor *convolve(struct ggscope_tuner *tuner, struct ggml_context *context,
                                    struct ggml_tensor *kernel, struct ggml_tensor *x)
{
    struct ggscope_error err;
    struct ggml_tensor *result = ggscope_conv_2d(tuner, context, kernel, x, 1, 1, 1, 1, 1, 1, &err);

    require(result, err.message);
    return result;
}

static struct ggml_tensor *decode(const struct model *model, struct ggscope_tuner *tuner, struct ggml_context *context)
{
    struct ggml_tensor *const *kernel = model->kernels;
    struct ggml_tensor *x = convolve(tuner, context, *kernel++, model->latent);

    for (int stage = 0; stage < STAGES; stage++) {
        x = ggml_add(context, x, convolve(tuner, context, *kernel++, ggml_silu(context, x)));
        x = convolve(tuner, context, *kernel++, ggml_upscale(context, x, 2, GGML_SCALE_MODE_NEAREST));
    }
    return convolve(tuner, context, *kernel, ggml_silu(context, x));
}

static int compare_times(const void *a, const void *b)
{
    return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

/* The first run may compile shaders, so it does not count. */
static double median_run_ms(ggml_backend_t backend, struct ggml_cgraph *graph)
{
    int64_t times_us[1 + RUNS];

    for (int run = 0; run <= RUNS; run++) {
        int64_t start_us = ggml_time_us();
        require(ggml_backend_graph_compute(backend, graph) == GGML_STATUS_SUCCESS, "the graph failed");
        times_us[run] = ggml_time_us() - start_us;
    }
    qsort(times_us + 1, RUNS, sizeof times_us[0], compare_times);
    int64_t median_us = times_us[1 + RUNS / 2];
    return (double)median_us / 1e3;
}

static int count_direct(struct ggml_cgraph *graph)
{
    int count = 0;

    for (int i = 0; i < ggml_graph_n_nodes(graph); i++)
        count += strcmp(ggml_op_desc(ggml_graph_node(graph, i)), "CONV_2D") == 0;
    return count;
}

static double brightness(const struct ggml_tensor *image)
{
    float *pixels = malloc(ggml_nbytes(image));
    double sum = 0;

    require(pixels, "out of memory");
    ggml_backend_tensor_get(image, pixels, 0, ggml_nbytes(image));
    for (int64_t i = 0; i < ggml_nelements(image); i++)
        sum += fabsf(pixels[i]);
    free(pixels);
    return sum / (double)ggml_nelements(image);
}

static void try_mode(const struct model *model, struct ggscope_tuner *tuner, const char *name)
{
    size_t context_size = GGML_DEFAULT_GRAPH_SIZE * ggml_tensor_overhead() + ggml_graph_overhead();
    struct ggml_context *context = ggml_init((struct ggml_init_params){ context_size, NULL, true });
    struct ggml_cgraph *graph = ggml_new_graph(context);
    ggml_gallocr_t allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(model->backend));
    enum ggscope_mode mode = GGSCOPE_MODE_AUTO;
    struct ggscope_error err;

    require(!ggscope_mode_parse(name, &mode, &err) && !ggscope_tuner_set_mode(tuner, "conv2d", mode, &err),
            err.message);

    /* Probes happen while the graph is built, and only for shapes that the cache lacks. */
    int64_t start_us = ggml_time_us();
    struct ggml_tensor *image = decode(model, tuner, context);
    double build_ms = (double)(ggml_time_us() - start_us) / 1e3;

    ggml_build_forward_expand(graph, image);
    require(ggml_gallocr_alloc_graph(allocator, graph), "the device has no room for the graph");
    double run_ms = median_run_ms(model->backend, graph);
    printf("%-5s %3d of %d %11.2f %9.2f %12.2f %11.4f\n", name, count_direct(graph), LAYERS, build_ms, run_ms,
           (double)ggml_gallocr_get_buffer_size(allocator, 0) / (1 << 20), brightness(image));
    ggml_gallocr_free(allocator);
    ggml_free(context);
}

static void log_line(enum ggscope_log_level level, const char *line, void *user)
{
    (void)user;
    fprintf(stderr, "%s%s\n", level == GGSCOPE_LOG_INFO ? "" : "warning: ", line);
}

/* Returns the number of threads, which is part of what a cached choice depends on. */
static int use_all_processors(ggml_backend_t backend)
{
    ggml_backend_reg_t registry = ggml_backend_dev_backend_reg(ggml_backend_get_device(backend));
    ggml_backend_set_n_threads_t set_threads =
        (ggml_backend_set_n_threads_t)ggml_backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads");
    cpu_set_t allowed;
    int threads = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : GGML_DEFAULT_N_THREADS;

    if (set_threads)
        set_threads(backend, threads);
    return threads;
}

int main(int argc, char **argv)
{
    struct model model = { 0 };
    struct ggscope *scope = NULL;
    struct ggscope_tuner *tuner = NULL;
    struct ggscope_tuner_options options = GGSCOPE_TUNER_DEFAULTS;
    struct ggscope_error err;
    int latent_size = argc > 2 ? atoi(argv[2]) : 4;
    int channels = argc > 3 ? atoi(argv[3]) : 32;

    require(argc <= 4 && latent_size >= 1 && latent_size <= 1024 && channels >= 8 && channels <= 4096,
            "usage: decoder [DEVICE [LATENT_SIZE (1 to 1024) [CHANNELS (8 to 4096)]]]");
    ggml_time_init();
    ggml_backend_load_all();
    model.backend = argc > 1 ? ggml_backend_init_by_name(argv[1], NULL) : ggml_backend_init_best();
    require(model.backend, "there is no such device; `ggscope devices` lists them");
    make_weights(&model, latent_size, channels);

    options.threads = use_all_processors(model.backend);
    options.log = log_line;
    require(!ggscope_open(NULL, &scope, &err) && !ggscope_tuner_open(scope, model.backend, &options, &tuner, &err),
            err.message);

    printf("A %d x %d image on %s\n", latent_size << STAGES, latent_size << STAGES, ggml_backend_name(model.backend));
    printf("Mode    Direct  Choose, ms   Run, ms  Memory, MiB  Brightness\n");
    try_mode(&model, tuner, "off");
    try_mode(&model, tuner, "on");
    try_mode(&model, tuner, "auto");

    ggscope_tuner_close(tuner);
    ggscope_close(scope);
    ggml_backend_buffer_free(model.buffer);
    ggml_free(model.context);
    ggml_backend_free(model.backend);
    return 0;
}
