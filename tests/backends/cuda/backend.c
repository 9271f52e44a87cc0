#ifdef GGSCOPE_HAVE_CUPTI

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../tables.h"
#include "mock.h"

#define DEVICE_COUNT 2
#define DOWNLOAD_SLOT 1
#define SYNCHRONIZE_SLOT 5

struct state {
    struct mock_stream stream;
    struct mock_graph graph, *executable;
    long run_count;
    bool has_work;
};

static struct {
    int (*graph_n_nodes)(struct ggml_cgraph *);
    struct ggml_tensor *(*graph_node)(struct ggml_cgraph *, int);
    const char *(*op_name)(int);
    bool (*is_empty)(const struct ggml_tensor *);
    struct ggml_backend_buffer_type *(*cpu_buffer_type)(void);
} ggml;
static __typeof__(mock_launch) *launch;
static int (*instantiate)(struct mock_graph **, struct mock_graph *, uint64_t);
static int (*launch_graph)(struct mock_graph *, struct mock_stream *);
static int (*upload)(void);
static struct ggml_backend_device devices[DEVICE_COUNT];
static struct ggml_backend_buffer_type buffer_types[DEVICE_COUNT];
static long attached_count;

static void launch_node(struct state *state, const struct ggml_tensor *node)
{
    const char *op = ggml.op_name(node->op);
    bool is_product = strcmp(op, "MUL_MAT") == 0;
    long bypass = mock_setting("MOCK_BYPASS"), slower = mock_setting("MOCK_SLOWER");
    const struct mock_kernel kernel = { op, (is_product ? 20000U : 5000U) << (slower && state->run_count >= slower),
                                        mock_setting("MOCK_PEER") && strcmp(op, "CONT") == 0 };
    void *parameters[1];

    if (!ggml.is_empty(node) && strcmp(op, "TRANSPOSE") != 0 && !(is_product && mock_setting("MOCK_HOST")))
        (is_product && bypass && state->run_count >= bypass ? mock_launch : launch)(
            &kernel, 1, 2, 3, 4, 5, 6, 7, &state->stream, parameters, parameters + 1);
}

static int compute(struct ggml_backend *backend, struct ggml_cgraph *graph)
{
    struct state *state = backend->context;
    bool uses_graph = ++state->run_count >= 2 && mock_setting("MOCK_GRAPHS");

    attached_count += mock_cupti_is_attached();
    if (mock_setting("MOCK_SET_UP")) {
        for (int i = 0; i < ggml.graph_n_nodes(graph); i++)
            ggml.is_empty(ggml.graph_node(graph, i));
        upload();
    }
    state->stream.capture = uses_graph && state->graph.count == 0 ? &state->graph : NULL;
    for (int i = 0; (!uses_graph || state->stream.capture) && i < ggml.graph_n_nodes(graph); i++)
        launch_node(state, ggml.graph_node(graph, i));
    if (state->stream.capture)
        instantiate(&state->executable, &state->graph, 0);
    state->stream.capture = NULL;
    state->has_work = true;
    if (uses_graph && backend->device == devices && mock_setting("MOCK_BYPASS_GRAPHS"))
        return mock_launch_graph(state->executable, &state->stream);
    return uses_graph ? launch_graph(state->executable, &state->stream) : 0;
}

static void synchronize(struct ggml_backend *backend)
{
    struct state *state = backend->context;

    if (state->has_work && mock_setting("MOCK_WAIT_MS"))
        usleep((useconds_t)mock_setting("MOCK_WAIT_MS") * 1000);
    state->has_work = false;
    mock_synchronize(&state->stream);
}

static void download(struct ggml_backend *backend, const struct ggml_tensor *tensor, void *bytes, size_t offset,
                     size_t size)
{
    synchronize(backend);
    memcpy(bytes, (const char *)tensor->data + offset, size);
}

static const char *device_name(struct ggml_backend_device *device)
{
    return device == devices ? "CUDA0" : "CUDA1";
}

static const char *backend_name(struct ggml_backend *backend)
{
    return device_name(backend->device);
}

static struct ggml_backend *open_backend(struct ggml_backend_device *device, const char *parameters)
{
    static struct ggml_backend backends[DEVICE_COUNT];
    static struct state states[DEVICE_COUNT];
    static const uint8_t guid[16] = "ggscope-mock-00";
    ptrdiff_t index = device - devices;

    (void)parameters;
    states[index].stream.clock_ns = 1;
    backends[index] = (struct ggml_backend){
        .guid = guid,
        .name = backend_name,
        .unused_transfers_and_plans = { [DOWNLOAD_SLOT] = (void *)download, [SYNCHRONIZE_SLOT] = (void *)synchronize },
        .compute = compute,
        .device = device,
        .context = &states[index],
    };
    return &backends[index];
}

/* Host memory that passes for the device's. */
static struct ggml_backend_buffer_type *buffer_type_of(struct ggml_backend_device *device)
{
    struct ggml_backend_buffer_type *type = &buffer_types[device - devices], *host = ggml.cpu_buffer_type();

    *type = (struct ggml_backend_buffer_type){
        .name = host->name, .allocate = host->allocate, .alignment = host->alignment, .device = device
    };
    return type;
}

static int device_type(struct ggml_backend_device *device)
{
    (void)device;
    return DEVICE_TYPE_GPU;
}

static void device_memory(struct ggml_backend_device *device, size_t *free_bytes, size_t *total_bytes)
{
    (void)device;
    *free_bytes = *total_bytes = (size_t)8 << 30;
}

static void device_properties(struct ggml_backend_device *device, struct device_properties *out)
{
    *out = (struct device_properties){ .name = device_name(device), .description = "", .type = DEVICE_TYPE_GPU };
}

static const char *registration_name(struct ggml_backend_reg *registration)
{
    (void)registration;
    return "CUDA";
}

static struct ggml_backend_device *device_at(struct ggml_backend_reg *registration, size_t index)
{
    devices[index] = (struct ggml_backend_device){ .name = device_name,
                                                   .description = device_name,
                                                   .memory = device_memory,
                                                   .type = device_type,
                                                   .properties = device_properties,
                                                   .open = open_backend,
                                                   .buffer_type = buffer_type_of,
                                                   .registration = registration };
    return &devices[index];
}

__attribute__((destructor)) static void print_attached(void)
{
    (void)fprintf(stderr, "CUPTI was attached in %ld runs\n", attached_count);
}

__attribute__((visibility("default"))) struct ggml_backend_reg *ggml_backend_cuda_reg(void);

struct ggml_backend_reg *ggml_backend_cuda_reg(void)
{
    static struct ggml_backend_reg registration = { BACKEND_API_VERSION, registration_name, .device_at = device_at };
    void *core = dlopen("libggml-base.so.0", RTLD_NOW | RTLD_NOLOAD);
    int (*find)(const char *, void *, int, uint64_t, void *) =
        dlsym(dlopen("libcuda.so.1", RTLD_NOW | RTLD_NOLOAD), "cuGetProcAddress_v2");

    *(void **)&ggml.graph_n_nodes = dlsym(core, "ggml_graph_n_nodes");
    *(void **)&ggml.graph_node = dlsym(core, "ggml_graph_node");
    *(void **)&ggml.op_name = dlsym(core, "ggml_op_name");
    *(void **)&ggml.cpu_buffer_type = dlsym(core, "ggml_backend_cpu_buffer_type");
    *(void **)&ggml.is_empty = dlsym(RTLD_DEFAULT, "ggml_is_empty"); /* the tracer's */
    find("cuLaunchKernel", (void *)&launch, 0, 0, NULL);
    find("cuGraphInstantiateWithFlags", (void *)&instantiate, 0, 0, NULL);
    find("cuGraphLaunch", (void *)&launch_graph, 0, 0, NULL);
    find("cuMemcpyAsync", (void *)&upload, 0, 0, NULL);
    return &registration;
}

#endif
