/* An independent witness for bench_trace.py, preloaded in place of the tracer and sharing no code with it. It knows
 * nothing of nodes. At the end it prints lines of "witness COUNT NANOSECONDS NAME": for Vulkan the commands recorded
 * during graphs, and for CUDA every kernel that CUPTI saw the device run.
 *
 * With WITNESS_BUSY=1 it also prints how long the device was busy, under the name "busy". On Vulkan that is from a
 * timestamp at each end of every command buffer of a graph, and on CUDA from an event on each side of every replay.
 *
 * ollama's runners call no hook and are killed. With WITNESS_ASK=FILE a runner watches CUDA from its start, and
 * whenever that file turns up it prints its lines so far and removes the file. */
#include <dlfcn.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#define EXPORT __attribute__((visibility("default")))
#define MAX_NAMES 512
#define MAX_QUERIES (1U << 17)

EXPORT int ggml_backend_graph_compute_async(void *backend, void *graph);
EXPORT PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name);
EXPORT void vkCmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count,
                            const VkBufferCopy *regions);

static struct {
    const char *name;
    unsigned long long count;
    unsigned long long elapsed_ns;
} totals[MAX_NAMES];

static bool is_in_graph;

static void add(const char *name, uint64_t elapsed_ns)
{
    size_t i = 0;

    while (i < MAX_NAMES - 1 && totals[i].name && strcmp(totals[i].name, name) != 0)
        i++;
    if (!totals[i].name)
        totals[i].name = strdup(name);
    totals[i].count++;
    totals[i].elapsed_ns += elapsed_ns;
}

#define NEXT(type, name) ((type)dlsym(RTLD_NEXT, name))

/* Work that overlaps counts once. The intervals come in the order of their starts. */
static void add_busy(uint64_t start_ns, uint64_t end_ns)
{
    static uint64_t latest_ns;

    start_ns = start_ns > latest_ns ? start_ns : latest_ns;
    if (end_ns > start_ns)
        add("busy", end_ns - start_ns);
    latest_ns = end_ns > latest_ns ? end_ns : latest_ns;
}

static struct {
    VkDevice device;
    VkQueryPool pool;
    double ns_per_tick;
    uint32_t count; /* odd within a command buffer */
} queries;

static VkResult create_device(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                              const VkAllocationCallbacks *allocator, VkDevice *device)
{
    const VkQueryPoolCreateInfo pool = { .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
                                         .queryType = VK_QUERY_TYPE_TIMESTAMP,
                                         .queryCount = MAX_QUERIES };
    VkResult result = NEXT(PFN_vkCreateDevice, "vkCreateDevice")(physical, info, allocator, device);
    VkPhysicalDeviceProperties properties;

    if (result != VK_SUCCESS || !getenv("WITNESS_BUSY") ||
        NEXT(PFN_vkCreateQueryPool, "vkCreateQueryPool")(*device, &pool, NULL, &queries.pool) != VK_SUCCESS)
        return result;
    NEXT(PFN_vkResetQueryPool, "vkResetQueryPool")(*device, queries.pool, 0, MAX_QUERIES);
    NEXT(PFN_vkGetPhysicalDeviceProperties, "vkGetPhysicalDeviceProperties")(physical, &properties);
    queries.device = *device;
    queries.ns_per_tick = properties.limits.timestampPeriod;
    return result;
}

static void stamp(VkCommandBuffer commands, VkPipelineStageFlagBits stage)
{
    if (queries.device && queries.count < MAX_QUERIES)
        NEXT(PFN_vkCmdWriteTimestamp, "vkCmdWriteTimestamp")(commands, stage, queries.pool, queries.count++);
}

static VkResult end_commands(VkCommandBuffer commands)
{
    if (queries.count % 2 == 1)
        stamp(commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT);
    return NEXT(PFN_vkEndCommandBuffer, "vkEndCommandBuffer")(commands);
}

static void stop_vulkan(void)
{
    static uint64_t ticks[MAX_QUERIES];
    PFN_vkGetQueryPoolResults read = NEXT(PFN_vkGetQueryPoolResults, "vkGetQueryPoolResults");

    if (queries.count == 0 || read(queries.device, queries.pool, 0, queries.count, sizeof ticks, ticks, sizeof *ticks,
                                   VK_QUERY_RESULT_64_BIT) != VK_SUCCESS)
        return;
    for (uint32_t end = 1; end < queries.count; end += 2)
        add_busy((uint64_t)((double)(ticks[end - 1] - ticks[0]) * queries.ns_per_tick),
                 (uint64_t)((double)(ticks[end] - ticks[0]) * queries.ns_per_tick));
}

static void dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y, uint32_t z)
{
    static PFN_vkCmdDispatch real;

    real = real ? real : NEXT(PFN_vkCmdDispatch, "vkCmdDispatch");
    if (is_in_graph)
        add("vkCmdDispatch", 0);
    if (is_in_graph && queries.count % 2 == 0)
        stamp(commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT);
    real(commands, x, y, z);
}

static void fill(VkCommandBuffer commands, VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size, uint32_t value)
{
    if (is_in_graph)
        add("vkCmdFillBuffer", 0);
    NEXT(PFN_vkCmdFillBuffer, "vkCmdFillBuffer")(commands, buffer, offset, size, value);
}

void vkCmdCopyBuffer(VkCommandBuffer commands, VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy *regions)
{
    if (is_in_graph)
        add("vkCmdCopyBuffer", 0);
    NEXT(PFN_vkCmdCopyBuffer, "vkCmdCopyBuffer")(commands, from, to, count, regions);
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name)
{
    if (strcmp(name, "vkCmdDispatch") == 0)
        return (PFN_vkVoidFunction)dispatch;
    if (strcmp(name, "vkCreateDevice") == 0)
        return (PFN_vkVoidFunction)create_device;
    if (strcmp(name, "vkEndCommandBuffer") == 0)
        return (PFN_vkVoidFunction)end_commands;
    if (strcmp(name, "vkCmdFillBuffer") == 0)
        return (PFN_vkVoidFunction)fill;
    if (strcmp(name, "vkCmdCopyBuffer") == 0)
        return (PFN_vkVoidFunction)vkCmdCopyBuffer;
    if (strcmp(name, "vkGetInstanceProcAddr") == 0)
        return (PFN_vkVoidFunction)vkGetInstanceProcAddr;
    return NEXT(PFN_vkGetInstanceProcAddr, "vkGetInstanceProcAddr")(instance, name);
}

#ifdef GGSCOPE_HAVE_CUPTI
#include <cupti.h>

#define BUFFER_BYTES ((size_t)8 << 20)
#define CUPTI(name) ((__typeof__(name) *)dlsym(cupti, #name))

static void *cupti;

static void CUPTIAPI give_buffer(uint8_t **buffer, size_t *size, size_t *record_limit)
{
    *buffer = malloc(BUFFER_BYTES);
    *size = *buffer ? BUFFER_BYTES : 0;
    *record_limit = 0;
}

static void CUPTIAPI take_buffer(CUcontext context, uint32_t stream, uint8_t *buffer, size_t size, size_t used)
{
    __typeof__(cuptiActivityGetNextRecord) *next = CUPTI(cuptiActivityGetNextRecord);
    CUpti_Activity *record = NULL;

    (void)context;
    (void)stream;
    (void)size;
    while (next(buffer, used, &record) == CUPTI_SUCCESS) {
        const CUpti_ActivityKernel9 *kernel = (const CUpti_ActivityKernel9 *)record;
        if (record->kind == CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL)
            add(kernel->name, kernel->end - kernel->start);
    }
    free(buffer);
}

/* The program has waited for the last replay by now, so its events can be read and used again. */
EXPORT cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    static cudaEvent_t before, after;
    float elapsed_ms = 0;

#define RUNTIME(name) ((__typeof__(name) *)dlsym(runtime, #name))
    static void *runtime;
    Dl_info caller;
    if (!runtime && dladdr(__builtin_return_address(0), &caller))
        runtime = dlopen(caller.dli_fname, RTLD_NOW | RTLD_NOLOAD);
    if (!getenv("WITNESS_BUSY"))
        return RUNTIME(cudaGraphLaunch)(executable, stream);
    if (!before) {
        RUNTIME(cudaEventCreate)(&before);
        RUNTIME(cudaEventCreate)(&after);
    } else if (RUNTIME(cudaEventElapsedTime)(&elapsed_ms, before, after) == cudaSuccess) {
        add("busy", (uint64_t)((double)elapsed_ms * 1e6));
    }

    __typeof__(cudaGraphLaunch) *launch = RUNTIME(cudaGraphLaunch);
    __typeof__(cudaEventRecord) *record = RUNTIME(cudaEventRecord);
    record(before, stream);
    cudaError_t status = launch(executable, stream);
    record(after, stream);
    return status;
}

static void start_cuda(void)
{
    const char *path = getenv("WITNESS_CUPTI");

    if (path && (cupti = dlopen(path, RTLD_NOW))) {
        CUPTI(cuptiActivityRegisterCallbacks)(give_buffer, take_buffer);
        CUPTI(cuptiActivityEnable)(CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL);
    }
}

static void stop_cuda(void)
{
    if (cupti)
        CUPTI(cuptiActivityFlushAll)(CUPTI_ACTIVITY_FLAG_FLUSH_FORCED);
}
#else
static void start_cuda(void)
{
}

static void stop_cuda(void)
{
}
#endif

static void print_totals(void)
{
    stop_cuda();
    stop_vulkan();
    for (size_t i = 0; i < MAX_NAMES && totals[i].name; i++)
        (void)fprintf(stderr, "witness %llu %llu %s\n", totals[i].count, totals[i].elapsed_ns, totals[i].name);
}

static void *answer(void *file)
{
    for (;; usleep(20000)) {
        if (access(file, F_OK) == 0) {
            print_totals();
            (void)remove(file);
        }
    }
    return NULL;
}

__attribute__((constructor)) static void start_in_runner(int argc, char **argv)
{
    char *file = getenv("WITNESS_ASK");
    pthread_t thread;
    bool has_model = false;

    for (int i = 2; i < argc; i++)
        has_model = has_model || strcmp(argv[i], "--model") == 0;
    if (file && has_model && strcmp(argv[1], "runner") == 0) {
        start_cuda();
        pthread_create(&thread, NULL, answer, file);
    }
}

int ggml_backend_graph_compute_async(void *backend, void *graph)
{
    static bool has_started;

    if (!has_started) {
        has_started = true;
        start_cuda();
        (void)atexit(print_totals);
    }
    is_in_graph = true;
    int status = NEXT(int (*)(void *, void *), "ggml_backend_graph_compute_async")(backend, graph);
    is_in_graph = false;
    return status;
}
