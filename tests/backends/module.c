/* The test backend's device, memory and graph loop. */
#include "module.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum {
    ALIGNMENT = 64,
    MARGIN = 256 /* around each buffer, so that a deliberate overrun stays inside the allocation */
};

typedef void (*launch_callback)(void *user, struct ggml_tensor *const *nodes, int node_count, uint64_t elapsed_ns);

struct stream {
    struct ggml_backend *cpu;
    struct ggml_context *context;
    struct ggml_cgraph *single; /* the one node being handed to the CPU */
    const char *host_ops;
    bool fuses;
    struct test_call call;
    int last_node_count;
    _Atomic uint64_t launch_count;
    launch_callback on_launch;
    void *on_launch_user;
    bool wants_times;
};

struct test_ggml ggscope_test_ggml;
static const struct test_ggml *const ggml = &ggscope_test_ggml;
static struct ggml_backend_device device;
static struct ggml_backend_reg registration;

static const char *setting(const char *name, const char *usual)
{
    const char *value = getenv(name);
    return value ? value : usual;
}

static bool is_on(const char *name)
{
    return strcmp(setting(name, "0"), "1") == 0;
}

static const char *device_name(struct ggml_backend_device *self)
{
    (void)self;
    return setting("GGSCOPE_TEST_NAME", "Test0");
}

static void buffer_release(struct ggml_backend_buffer *buffer)
{
    free(buffer->context);
}

static void *buffer_base(struct ggml_backend_buffer *buffer)
{
    return (char *)buffer->context + MARGIN;
}

static void buffer_fill(struct ggml_backend_buffer *buffer, struct ggml_tensor *tensor, uint8_t value, size_t offset,
                        size_t size)
{
    (void)buffer;
    memset((char *)tensor->data + offset, value, size);
}

static void buffer_write(struct ggml_backend_buffer *buffer, struct ggml_tensor *tensor, const void *bytes,
                         size_t offset, size_t size)
{
    (void)buffer;
    memcpy((char *)tensor->data + offset, bytes, size);
}

static void buffer_read(struct ggml_backend_buffer *buffer, const struct ggml_tensor *tensor, void *bytes,
                        size_t offset, size_t size)
{
    (void)buffer;
    memcpy(bytes, (const char *)tensor->data + offset, size);
}

static void buffer_clear(struct ggml_backend_buffer *buffer, uint8_t value)
{
    memset(buffer_base(buffer), value, buffer->size);
}

static struct ggml_backend_buffer *buffer_allocate(struct ggml_backend_buffer_type *type, size_t size)
{
    static const struct buffer_table table = { .release = buffer_release,
                                               .base = buffer_base,
                                               .fill = buffer_fill,
                                               .write = buffer_write,
                                               .read = buffer_read,
                                               .clear = buffer_clear };
    void *memory = NULL;
    if (ggscope_test_fails_to_allocate(size) || posix_memalign(&memory, ALIGNMENT, size + 2 * (size_t)MARGIN) != 0)
        return NULL;
    return ggml->backend_buffer_init(type, table, memory, size);
}

static const char *buffer_type_name(struct ggml_backend_buffer_type *type)
{
    return device_name(type->device);
}

static size_t buffer_alignment(struct ggml_backend_buffer_type *type)
{
    (void)type;
    return ALIGNMENT;
}

static struct ggml_backend_buffer_type buffer_type = {
    .name = buffer_type_name, .allocate = buffer_allocate, .alignment = buffer_alignment, .device = &device
};

static bool is_listed(const char *list, const char *name)
{
    size_t size = strlen(name);
    for (const char *at = strstr(list, name); at; at = strstr(at + 1, name))
        if ((at == list || at[-1] == ',') && (at[size] == ',' || at[size] == '\0'))
            return true;
    return false;
}

static bool has_work(const struct ggml_tensor *node)
{
    return BY_HOST(node->flags & GGSCOPE_FLAG_COMPUTE, true) && ggml->nelements(node) > 0 &&
           !is_listed("NONE,VIEW,RESHAPE,PERMUTE,TRANSPOSE", ggml->op_name(node->op));
}

static bool copies_states(const struct ggml_tensor *node, const struct ggml_tensor *previous)
{
    return strcmp(ggml->op_desc(previous), "GATED_DELTA_NET") == 0 && strcmp(ggml->op_desc(node), "CPY") == 0 &&
           node->src[0]->view_src == previous && node->src[0]->view_offs > 0;
}

static bool is_fused_into(const struct ggml_tensor *node, const struct ggml_tensor *previous)
{
    return copies_states(node, previous) ||
           (node->src[0] == previous && strcmp(ggml->op_desc(previous), "RMS_NORM") == 0 &&
            strcmp(ggml->op_desc(node), "MUL") == 0);
}

static int compute_node(struct stream *stream, struct ggml_tensor *node, bool is_fused)
{
    bool may_fail = ggscope_test_conditions_hold(node, &stream->call);
    enum test_step step = may_fail ? ggscope_test_before(node, is_fused) : TEST_COMPUTE;
    stream->call.earlier_count++;
    if (step != TEST_COMPUTE)
        return step == TEST_FAIL ? STATUS_FAILED : GGSCOPE_GGML_SUCCESS;

    ggml->graph_clear(stream->single);
    ggml->graph_add_node(stream->single, node);
    /* Through the table: ggml_backend_graph_compute would show a tracer a graph that the program never made. */
    int status = stream->cpu->compute(stream->cpu, stream->single);
    if (may_fail)
        ggscope_test_after(node, is_fused);
    return status;
}

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

/* One node, or a fused pair. */
static int compute_group(struct stream *stream, struct ggml_tensor *const *nodes, int count)
{
    bool launches = !is_listed(stream->host_ops, ggml->op_desc(nodes[0]));
    bool forgets = strcmp(setting("GGSCOPE_TEST_NAMES", "0"), "2") == 0 && strcmp(ggml->op_desc(nodes[0]), "ADD") == 0;
    uint64_t start_ns = now_ns();
    int status = GGSCOPE_GGML_SUCCESS;

    const struct ggml_tensor *states = count > 1 && copies_states(nodes[1], nodes[0]) ? nodes[1]->src[0] : NULL;
    void *before = states ? malloc(ggml->nbytes(states)) : NULL;
    if (before)
        memcpy(before, states->data, ggml->nbytes(states));
    stream->launch_count += launches;
    for (int i = 0; i < count && status == GGSCOPE_GGML_SUCCESS; i++)
        status = compute_node(stream, nodes[i], i > 0);
    if (before)
        memcpy(states->data, before, ggml->nbytes(states));
    free(before);
    if (launches && stream->on_launch && !forgets)
        stream->on_launch(stream->on_launch_user, nodes, count, stream->wants_times ? now_ns() - start_ns : 0);
    return status;
}

static int stream_compute(struct ggml_backend *backend, struct ggml_cgraph *graph)
{
    struct stream *stream = backend->context;
    int node_count = ggml->graph_n_nodes(graph);
    int status = GGSCOPE_GGML_SUCCESS;
    stream->call = (struct test_call){ .is_repeated = node_count > 16 && node_count == stream->last_node_count };
    stream->last_node_count = node_count;
    for (int i = 0; i < node_count && status == GGSCOPE_GGML_SUCCESS; i++) {
        if (!has_work(ggml->graph_node(graph, i)))
            continue;
        int next = i + 1;
        while (next < node_count && !has_work(ggml->graph_node(graph, next)))
            next++;
        struct ggml_tensor *pair[] = { ggml->graph_node(graph, i),
                                       next < node_count ? ggml->graph_node(graph, next) : NULL };
        bool fuses = stream->fuses && pair[1] && is_fused_into(pair[1], pair[0]);
        status = compute_group(stream, pair, 1 + fuses);
        i = fuses ? next : i;
    }
    for (int i = 0; i < ggml->graph_n_nodes(graph); i++)
        ggscope_test_after_graph(ggml->graph_node(graph, i));
    return status;
}

static const char *stream_name(struct ggml_backend *backend)
{
    return device_name(backend->device);
}

static void stream_release(struct ggml_backend *backend)
{
    struct stream *stream = backend->context;
    if (stream->cpu)
        stream->cpu->release(stream->cpu);
    ggml->free(stream->context);
    free(stream);
    munmap(backend, sizeof *backend);
}

static uint64_t stream_launch_count(struct ggml_backend *backend)
{
    return ((struct stream *)backend->context)->launch_count;
}

static void stream_set_launch_callback(struct ggml_backend *backend, launch_callback callback, void *user,
                                       bool wants_times)
{
    struct stream *stream = backend->context;
    stream->on_launch = callback;
    stream->on_launch_user = user;
    stream->wants_times = wants_times;
}

static struct ggml_backend *device_open(struct ggml_backend_device *self, const char *parameters)
{
    static const uint8_t guid[16] = "ggscope-test-00";
    (void)parameters;
    struct stream *stream = calloc(1, sizeof *stream);
    struct ggml_backend *backend =
        stream ? mmap(NULL, sizeof *backend, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) : MAP_FAILED;
    if (backend == MAP_FAILED) {
        free(stream);
        return NULL;
    }
    *backend = (struct ggml_backend){ .guid = guid,
                                      .name = stream_name,
                                      .release = stream_release,
                                      .compute = stream_compute,
                                      .device = self,
                                      .context = stream };
    stream->host_ops = setting("GGSCOPE_TEST_HOST", "GET_ROWS,SOFT_MAX,CONT");
    stream->fuses = is_on("GGSCOPE_TEST_FUSE") && !is_on("GGML_TEST_DISABLE_FUSION");
    stream->cpu = ggml->backend_cpu_init();
    stream->context = ggml->init((struct ggml_init_params){ ggml->graph_overhead_custom(1, false), NULL, true });
    if (!stream->cpu || !stream->context) {
        stream_release(backend);
        return NULL;
    }
    ggml->backend_cpu_set_n_threads(stream->cpu, 1);
    stream->single = ggml->new_graph_custom(stream->context, 1, false);
    if (is_on("GGSCOPE_TEST_READ_ONLY"))
        mprotect(backend, sizeof *backend, PROT_READ);
    return backend;
}

static const char *device_description(struct ggml_backend_device *self)
{
    (void)self;
    return setting("GGSCOPE_TEST_DESCRIPTION", "ggscope test device");
}

static void device_memory(struct ggml_backend_device *self, size_t *free_bytes, size_t *total_bytes)
{
    (void)self;
    const char *free_mib = getenv("GGSCOPE_TEST_FREE_MIB");
    *total_bytes = (size_t)8 << 30;
    *free_bytes = free_mib ? (size_t)strtoul(free_mib, NULL, 10) << 20 : *total_bytes;
}

static int device_type(struct ggml_backend_device *self)
{
    (void)self;
    return DEVICE_TYPE_GPU;
}

static void device_properties(struct ggml_backend_device *self, struct device_properties *out)
{
    *out = (struct device_properties){ .name = device_name(self),
                                       .description = device_description(self),
                                       .type = device_type(self) };
#ifdef TEST_FOR_OLLAMA
    out->id = "0";
    out->library = "Test";
#endif
    device_memory(self, &out->free_bytes, &out->total_bytes);
}

static struct ggml_backend_buffer_type *device_buffer_type(struct ggml_backend_device *self)
{
    (void)self;
    return &buffer_type;
}

static bool device_accepts_op(struct ggml_backend_device *self, const struct ggml_tensor *node)
{
    (void)self;
    return !ggscope_test_refuses(node);
}

static bool device_accepts_buffers(struct ggml_backend_device *self, struct ggml_backend_buffer_type *type)
{
    return type->device == self;
}

static struct ggml_backend_device device = { .name = device_name,
                                             .description = device_description,
                                             .memory = device_memory,
                                             .type = device_type,
                                             .properties = device_properties,
                                             .open = device_open,
                                             .buffer_type = device_buffer_type,
                                             .accepts_op = device_accepts_op,
                                             .accepts_buffers = device_accepts_buffers,
                                             .registration = &registration };

static const char *registration_name(struct ggml_backend_reg *self)
{
    (void)self;
    return setting("GGSCOPE_TEST_BACKEND", "Test");
}

static size_t registration_device_count(struct ggml_backend_reg *self)
{
    (void)self;
    return 1;
}

static struct ggml_backend_device *registration_device_at(struct ggml_backend_reg *self, size_t index)
{
    (void)self;
    return index == 0 ? &device : NULL;
}

static void *registration_function(struct ggml_backend_reg *self, const char *name)
{
    (void)self;
    if (strcmp(name, "ggscope_backend_launch_count") == 0 && !is_on("GGSCOPE_TEST_NO_COUNTER"))
        return (void *)stream_launch_count;
    if (strcmp(name, "ggscope_backend_set_launch_callback") == 0 && getenv("GGSCOPE_TEST_NAMES"))
        return (void *)stream_set_launch_callback;
    return NULL;
}

static struct ggml_backend_reg registration = { .api_version = BACKEND_API_VERSION,
                                                .name = registration_name,
                                                .device_count = registration_device_count,
                                                .device_at = registration_device_at,
                                                .function = registration_function };

/* The CPU library's handle also reaches libggml-base, on which it depends. */
static bool find_ggml(void)
{
    const char *named = getenv("GGSCOPE_TEST_CPU");
    void *library = named ? dlopen(named, RTLD_NOW) : dlopen("libggml-cpu.so.0", RTLD_NOW | RTLD_NOLOAD);
    if (!library)
        return false;
    bool found = true;
#define X(result, name, parameters) \
    found &= (*(void **)&ggscope_test_ggml.name = dlsym(library, "ggml_" #name)) != NULL;
    TEST_GGML_FUNCTIONS(X)
#undef X
    return found;
}

__attribute__((visibility("default"))) struct ggml_backend_reg *ggml_backend_init(void);

struct ggml_backend_reg *ggml_backend_init(void)
{
    return find_ggml() && ggscope_test_faults_read() ? &registration : NULL;
}
