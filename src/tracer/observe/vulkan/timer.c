#include "tracer/observe/vulkan/timer.h"

#include <pthread.h>
#include <stdlib.h>

#include "base/array.h"
#include "base/intern.h"
#include "os/interpose.h"

#define QUERIES_PER_POOL 1024U
#define MAX_QUEUE_FAMILIES 32

/* Never freed, since a timer may outlive its device. */
struct device {
    struct device *next;
    const void *key;
    VkDevice handle;
    atomic_bool is_alive;
    bool can_time;
    bool is_software;
    double ns_per_tick;
    uint64_t tick_mask;
    struct ggscope_intern warm_pipelines;
    PFN_vkCreateQueryPool create_pool;
    PFN_vkDestroyQueryPool destroy_pool;
    PFN_vkResetQueryPool reset_pool;
    PFN_vkGetQueryPoolResults read_pool;
    PFN_vkCmdWriteTimestamp write_timestamp;
    PFN_vkCmdDispatchBase dispatch_base;
};

struct ggscope_vulkan_timer {
    struct device *device;
    VkQueryPool *pools;
    size_t pool_count;
    size_t pool_capacity;
    uint64_t *ticks;
    size_t tick_capacity;
    uint32_t query_count;
    VkCommandBuffer commands; /* where the last query was written */
    bool failed;
};

static _Atomic(struct device *) devices;
static pthread_mutex_t warm_lock = PTHREAD_MUTEX_INITIALIZER;

/* The loader starts a device and all its command buffers with the same pointer. Layers rely on that too. */
static const void *key_of(const void *handle)
{
    return *(const void *const *)handle;
}

static struct device *find_device(const void *handle)
{
    struct device *device = devices;

    while (device && !(device->is_alive && device->key == key_of(handle)))
        device = device->next;
    return device;
}

static bool resets_on_host(const VkDeviceCreateInfo *info)
{
    for (const VkBaseInStructure *link = info->pNext; link; link = link->pNext) {
        if (link->sType == VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_1_2_FEATURES)
            return ((const VkPhysicalDeviceVulkan12Features *)link)->hostQueryReset;
    }
    return false;
}

static bool read_clock(struct device *device, VkPhysicalDevice physical, const void *caller)
{
    static struct ggscope_os_interposed interposed_properties = { .name = "vkGetPhysicalDeviceProperties" };
    static struct ggscope_os_interposed interposed_families = { .name = "vkGetPhysicalDeviceQueueFamilyProperties" };
    ggscope_os_function get_properties = ggscope_os_interposed_find(&interposed_properties, caller);
    ggscope_os_function get_families = ggscope_os_interposed_find(&interposed_families, caller);
    VkPhysicalDeviceProperties properties;
    VkQueueFamilyProperties families[MAX_QUEUE_FAMILIES];
    uint32_t family_count = MAX_QUEUE_FAMILIES;

    if (!get_properties || !get_families)
        return false;
    ((PFN_vkGetPhysicalDeviceProperties)get_properties)(physical, &properties);
    ((PFN_vkGetPhysicalDeviceQueueFamilyProperties)get_families)(physical, &family_count, families);
    device->is_software = properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    device->ns_per_tick = properties.limits.timestampPeriod;
    device->tick_mask = UINT64_MAX;
    for (uint32_t i = 0; i < family_count; i++) {
        if ((families[i].queueFlags & VK_QUEUE_COMPUTE_BIT) && families[i].timestampValidBits < 64)
            device->tick_mask &= ((uint64_t)1 << families[i].timestampValidBits) - 1;
    }
    return device->tick_mask != 0 && device->ns_per_tick > 0;
}

static bool find_functions(struct device *device, const void *caller)
{
    static struct ggscope_os_interposed interposed = { .name = "vkGetDeviceProcAddr" };
    PFN_vkGetDeviceProcAddr find = (PFN_vkGetDeviceProcAddr)ggscope_os_interposed_find(&interposed, caller);

#define FIND(member, name) (device->member = (PFN_##name)find(device->handle, #name))
    return find && FIND(create_pool, vkCreateQueryPool) && FIND(destroy_pool, vkDestroyQueryPool) &&
           FIND(reset_pool, vkResetQueryPool) && FIND(read_pool, vkGetQueryPoolResults) &&
           FIND(write_timestamp, vkCmdWriteTimestamp) && FIND(dispatch_base, vkCmdDispatchBase);
#undef FIND
}

void ggscope_vulkan_device_add(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, VkDevice handle,
                               const void *caller)
{
    struct device *device = calloc(1, sizeof *device);

    if (!device)
        return;
    device->key = key_of(handle);
    device->handle = handle;
    device->is_alive = true;
    device->can_time = resets_on_host(info) && read_clock(device, physical, caller) && find_functions(device, caller);
    device->next = devices;
    while (!atomic_compare_exchange_weak(&devices, &device->next, device)) {
    }
}

void ggscope_vulkan_device_remove(VkDevice handle)
{
    struct device *device = handle ? find_device(handle) : NULL;

    if (device)
        device->is_alive = false;
}

bool ggscope_vulkan_has_device(void)
{
    return devices != NULL;
}

struct ggscope_vulkan_timer *ggscope_vulkan_timer_new(VkCommandBuffer commands)
{
    struct device *device = find_device(commands);
    struct ggscope_vulkan_timer *timer = device && device->can_time ? calloc(1, sizeof *timer) : NULL;

    if (timer)
        timer->device = device;
    return timer;
}

void ggscope_vulkan_timer_free(struct ggscope_vulkan_timer *timer)
{
    if (!timer)
        return;
    /* Queries that were never read may still be in use, and are left to the device. */
    for (size_t i = 0; i < timer->pool_count && timer->device->is_alive && timer->query_count == 0; i++)
        timer->device->destroy_pool(timer->device->handle, timer->pools[i], NULL);
    free(timer->pools);
    free(timer->ticks);
    free(timer);
}

bool ggscope_vulkan_timer_has_unread(const struct ggscope_vulkan_timer *timer)
{
    return timer->query_count > 0;
}

static bool add_pool(struct ggscope_vulkan_timer *timer)
{
    const struct device *device = timer->device;
    const VkQueryPoolCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_QUERY_POOL_CREATE_INFO,
        .queryType = VK_QUERY_TYPE_TIMESTAMP,
        .queryCount = QUERIES_PER_POOL,
    };

    if (!GGSCOPE_RESERVE(timer->pools, timer->pool_capacity, timer->pool_count + 1) ||
        !GGSCOPE_RESERVE(timer->ticks, timer->tick_capacity, (timer->pool_count + 1) * QUERIES_PER_POOL) ||
        device->create_pool(device->handle, &info, NULL, &timer->pools[timer->pool_count]) != VK_SUCCESS)
        return false;
    device->reset_pool(device->handle, timer->pools[timer->pool_count++], 0, QUERIES_PER_POOL);
    return true;
}

static void stamp_at(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands, VkPipelineStageFlagBits stage)
{
    size_t pool = timer->query_count / QUERIES_PER_POOL;

    timer->failed = timer->failed || (pool == timer->pool_count && !add_pool(timer));
    if (timer->failed)
        return;
    timer->device->write_timestamp(commands, stage, timer->pools[pool], timer->query_count++ % QUERIES_PER_POOL);
    timer->commands = commands;
}

/* The device writes the time when everything before this point has finished. Later commands need not wait for that. */
static void stamp(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands)
{
    stamp_at(timer, commands, VK_PIPELINE_STAGE_BOTTOM_OF_PIPE_BIT);
}

void ggscope_vulkan_timer_before(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands)
{
    if (commands != timer->commands)
        stamp(timer, commands);
}

void ggscope_vulkan_timer_after(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands,
                                struct ggscope_launch *launch)
{
    stamp(timer, commands);
    if (launch && !timer->failed)
        launch->end_ns = timer->query_count - 1;
}

void ggscope_vulkan_timer_break(struct ggscope_vulkan_timer *timer)
{
    timer->commands = NULL;
}

/* The device can fall idle only between two command buffers, so each gets a query at its start and one at its end. */
void ggscope_vulkan_timer_resume(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands)
{
    if (timer->query_count % 2 == 0)
        stamp_at(timer, commands, VK_PIPELINE_STAGE_TOP_OF_PIPE_BIT);
}

void ggscope_vulkan_timer_pause(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands)
{
    if (timer->query_count % 2 == 1 && timer->commands && (!commands || commands == timer->commands))
        stamp(timer, timer->commands);
}

void ggscope_vulkan_timer_warm(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands, VkPipeline pipeline,
                               struct ggscope_run *run)
{
    bool is_new = false;

    if (!timer->device->is_software)
        return;
    pthread_mutex_lock(&warm_lock);
    ggscope_intern_add(&timer->device->warm_pipelines, &pipeline, sizeof pipeline, &is_new);
    pthread_mutex_unlock(&warm_lock);
    if (!is_new)
        return;
    ggscope_vulkan_timer_before(timer, commands);
    timer->device->dispatch_base(commands, 0, 0, 0, 0, 0, 0);
    ggscope_vulkan_timer_after(timer, commands, ggscope_run_launch(run, GGSCOPE_LAUNCH_COMPILE));
}

static bool read_ticks(struct ggscope_vulkan_timer *timer)
{
    const struct device *device = timer->device;

    for (uint32_t first = 0; first < timer->query_count; first += QUERIES_PER_POOL) {
        VkQueryPool pool = timer->pools[first / QUERIES_PER_POOL];
        uint32_t count = timer->query_count - first < QUERIES_PER_POOL ? timer->query_count - first : QUERIES_PER_POOL;

        if (device->read_pool(device->handle, pool, 0, count, count * sizeof(uint64_t), timer->ticks + first,
                              sizeof(uint64_t), VK_QUERY_RESULT_64_BIT) != VK_SUCCESS)
            return false;
        device->reset_pool(device->handle, pool, 0, count);
    }
    return true;
}

/* Turns ticks into times. The counter may wrap, and some drivers write neighbouring stamps slightly out of order. */
static void convert_ticks(struct ggscope_vulkan_timer *timer, uint64_t start_ns)
{
    const struct device *device = timer->device;
    uint64_t latest = timer->ticks[0];
    uint64_t elapsed = 0;

    for (uint32_t i = 0; i < timer->query_count; i++) {
        uint64_t step = (timer->ticks[i] - latest) & device->tick_mask;

        if (step <= device->tick_mask - device->tick_mask / 8) {
            elapsed += step;
            latest = timer->ticks[i];
        }
        timer->ticks[i] = start_ns + (uint64_t)((double)elapsed * device->ns_per_tick);
    }
}

bool ggscope_vulkan_timer_read(struct ggscope_vulkan_timer *timer, struct ggscope_run *run, uint64_t start_ns)
{
    bool was_read = !timer->failed && timer->device->is_alive && read_ticks(timer);

    if (was_read && timer->query_count > 0)
        convert_ticks(timer, start_ns);
    if (was_read && run->measures_busy && timer->query_count % 2 == 0) {
        for (uint32_t end = 1; end < timer->query_count; end += 2) {
            run->busy_ns += timer->ticks[end] - timer->ticks[end - 1];
            run->device_ns = timer->ticks[end] - timer->ticks[0];
        }
    }
    for (size_t i = 0; i < run->launch_count; i++) {
        struct ggscope_launch *launch = &run->launches[i];
        uint64_t query = was_read ? launch->end_ns : 0;

        launch->start_ns = query ? timer->ticks[query - 1] : 0;
        launch->end_ns = query ? timer->ticks[query] : 0;
    }
    if (was_read) {
        timer->query_count = 0;
        timer->commands = NULL;
    }
    return was_read;
}
