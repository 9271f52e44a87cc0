/* ggml's Vulkan backend: the dispatches, copies and fills that it records while it walks a graph.
 *
 * Depending on its age it links to Vulkan's functions or looks them up, so each hook is offered both ways. */
#include <errno.h>
#include <string.h>

#include "tracer/observe/compile.h"
#include "tracer/observe/observer.h"
#include "tracer/observe/vulkan/timer.h"

/* What a timestamp after a launch costs the program, on an H100. */
#define TIMESTAMP_COST_NS 4000

#define HOOKS(X)                \
    X(vkGetInstanceProcAddr)    \
    X(vkGetDeviceProcAddr)      \
    X(vkCreateDevice)           \
    X(vkDestroyDevice)          \
    X(vkCreateComputePipelines) \
    X(vkBeginCommandBuffer)     \
    X(vkEndCommandBuffer)       \
    X(vkCmdBindPipeline)        \
    X(vkCmdDispatch)            \
    X(vkCmdDispatchIndirect)    \
    X(vkCmdCopyBuffer)          \
    X(vkCmdFillBuffer)          \
    X(vkCmdUpdateBuffer)

#define DECLARE(name) GGSCOPE_HOOK __typeof__(*(PFN_##name)0) name; /* NOLINT(bugprone-macro-parentheses) */
HOOKS(DECLARE)

#define NUMBER(name) HOOK_##name,
enum {
    HOOKS(NUMBER) HOOK_COUNT
};

static struct hook {
    struct ggscope_os_interposed interposed;
    ggscope_os_function ours;
    _Atomic(ggscope_os_function) looked_up; /* what vkGetInstanceProcAddr gave, which is good for any device */
} hooks[HOOK_COUNT] = {
#define ROW(function) { .interposed = { .name = #function }, .ours = (ggscope_os_function)(function) },
    HOOKS(ROW)
};

static GGSCOPE_THREAD_LOCAL VkPipeline bound_pipeline;

static ggscope_os_function real_function(struct hook *hook, const void *caller)
{
    ggscope_os_function looked_up = atomic_load_explicit(&hook->looked_up, memory_order_relaxed);

    return looked_up ? looked_up : ggscope_os_interposed_require(&hook->interposed, caller);
}

#define REAL(name) ((PFN_##name)real_function(&hooks[HOOK_##name], GGSCOPE_CALLER))

static struct hook *find_hook(const char *name)
{
    for (size_t i = 0; name && i < HOOK_COUNT; i++) {
        if (strcmp(hooks[i].interposed.name, name) == 0)
            return &hooks[i];
    }
    return NULL;
}

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name)
{
    /* A program may find this hook with dlsym, and have no Vulkan at all. */
    ggscope_os_function real =
        ggscope_os_interposed_find(&hooks[HOOK_vkGetInstanceProcAddr].interposed, GGSCOPE_CALLER);
    ggscope_os_function found = real ? ((PFN_vkGetInstanceProcAddr)real)(instance, name) : NULL;
    struct hook *hook = found ? find_hook(name) : NULL;

    if (!hook)
        return found;
    if (found != hook->ours)
        atomic_store(&hook->looked_up, found);
    return hook->ours;
}

PFN_vkVoidFunction vkGetDeviceProcAddr(VkDevice device, const char *name)
{
    ggscope_os_function found = REAL(vkGetDeviceProcAddr)(device, name);
    struct hook *hook = found ? find_hook(name) : NULL;

    return hook ? hook->ours : found;
}

VkResult vkCreateDevice(VkPhysicalDevice physical, const VkDeviceCreateInfo *info,
                        const VkAllocationCallbacks *allocator, VkDevice *device)
{
    VkResult result = REAL(vkCreateDevice)(physical, info, allocator, device);
    int saved_errno = errno;

    if (result == VK_SUCCESS)
        ggscope_vulkan_device_add(physical, info, *device, GGSCOPE_CALLER);
    errno = saved_errno;
    return result;
}

void vkDestroyDevice(VkDevice device, const VkAllocationCallbacks *allocator)
{
    ggscope_vulkan_device_remove(device);
    REAL(vkDestroyDevice)(device, allocator);
}

VkResult vkCreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                  const VkComputePipelineCreateInfo *infos, const VkAllocationCallbacks *allocator,
                                  VkPipeline *pipelines)
{
    ggscope_compile_begin();
    VkResult result = REAL(vkCreateComputePipelines)(device, cache, count, infos, allocator, pipelines);
    ggscope_compile_end(count);
    return result;
}

VkResult vkBeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info)
{
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_vulkan);

    if (watch && watch->data && watch->run.timed)
        ggscope_vulkan_timer_break(watch->data);
    return REAL(vkBeginCommandBuffer)(commands, info);
}

VkResult vkEndCommandBuffer(VkCommandBuffer commands)
{
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_vulkan);
    int saved_errno = errno;

    if (watch && watch->data && watch->run.measures_busy)
        ggscope_vulkan_timer_pause(watch->data, commands);
    errno = saved_errno;
    return REAL(vkEndCommandBuffer)(commands);
}

void vkCmdBindPipeline(VkCommandBuffer commands, VkPipelineBindPoint point, VkPipeline pipeline)
{
    bound_pipeline = pipeline;
    REAL(vkCmdBindPipeline)(commands, point, pipeline);
}

static struct ggscope_watch *before_launch(VkCommandBuffer commands, enum ggscope_launch_kind kind)
{
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_vulkan);

    if (!watch || !(watch->run.timed || watch->run.measures_busy))
        return watch;

    int saved_errno = errno;
    if (!watch->data && !watch->trouble && !(watch->data = ggscope_vulkan_timer_new(commands)))
        watch->trouble = "its driver offers no timestamp queries";
    if (watch->data && watch->run.timed && kind == GGSCOPE_LAUNCH_KERNEL)
        ggscope_vulkan_timer_warm(watch->data, commands, bound_pipeline, &watch->run);
    if (watch->data && watch->run.timed)
        ggscope_vulkan_timer_before(watch->data, commands);
    else if (watch->data)
        ggscope_vulkan_timer_resume(watch->data, commands);
    errno = saved_errno;
    return watch;
}

static void after_launch(struct ggscope_watch *watch, VkCommandBuffer commands, enum ggscope_launch_kind kind)
{
    if (!watch)
        return;

    int saved_errno = errno;
    struct ggscope_launch *launch = ggscope_run_launch(&watch->run, kind);
    if (watch->run.timed && watch->data)
        ggscope_vulkan_timer_after(watch->data, commands, launch);
    errno = saved_errno;
}

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define LAUNCH_HOOK(name, kind, parameters, ...)                                      \
    void name(VkCommandBuffer commands, GGSCOPE_UNWRAP parameters)                    \
    {                                                                                 \
        struct ggscope_watch *watch = before_launch(commands, GGSCOPE_LAUNCH_##kind); \
        REAL(name)(commands, __VA_ARGS__);                                            \
        after_launch(watch, commands, GGSCOPE_LAUNCH_##kind);                         \
    }
/* NOLINTEND(bugprone-macro-parentheses) */

LAUNCH_HOOK(vkCmdDispatch, KERNEL, (uint32_t x, uint32_t y, uint32_t z), x, y, z)
LAUNCH_HOOK(vkCmdDispatchIndirect, KERNEL, (VkBuffer buffer, VkDeviceSize offset), buffer, offset)
LAUNCH_HOOK(vkCmdCopyBuffer, TRANSFER, (VkBuffer from, VkBuffer to, uint32_t count, const VkBufferCopy *regions), from,
            to, count, regions)
LAUNCH_HOOK(vkCmdFillBuffer, TRANSFER, (VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size, uint32_t value),
            buffer, offset, size, value)
LAUNCH_HOOK(vkCmdUpdateBuffer, TRANSFER, (VkBuffer buffer, VkDeviceSize offset, VkDeviceSize size, const void *bytes),
            buffer, offset, size, bytes)

static bool claim(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_observer_choice *choice)
{
    (void)timed;
    if (!ggscope_backend_is(ggml, device, "Vulkan"))
        return false;
    /* The backend has its device by now. If that went unseen, so will its launches. */
    if (ggscope_os_object_bypasses_hook(ggscope_backend_module(ggml, device), "vkGetInstanceProcAddr"))
        choice->why = GGSCOPE_OS_WHY_BYPASSED;
    else if (ggscope_vulkan_has_device())
        choice->observer = &ggscope_observer_vulkan;
    else
        choice->why = "it opens the Vulkan loader itself, or the tracer was not preloaded";
    return true;
}

static uint64_t timing_cost_ns(size_t launch_count)
{
    return launch_count * TIMESTAMP_COST_NS;
}

/* ggml may leave its last command buffer open, for the download of the result. */
static void end(struct ggscope_watch *watch)
{
    if (watch->data && watch->run.measures_busy)
        ggscope_vulkan_timer_pause(watch->data, NULL);
}

static void release(struct ggscope_watch *watch)
{
    ggscope_vulkan_timer_free(watch->data);
    watch->data = NULL;
}

/* A run that ended in an exception was never read. Its last command buffer is no longer one to write to. */
static void begin(struct ggscope_watch *watch)
{
    if (watch->data && ggscope_vulkan_timer_has_unread(watch->data))
        release(watch);
}

static bool collect(struct ggscope_watch *watch, bool is_last_chance)
{
    (void)is_last_chance;
    if (watch->data && !ggscope_vulkan_timer_read(watch->data, &watch->run, watch->start_ns)) {
        watch->run.why_untimed = "the driver gave no timestamps for them";
        release(watch);
    }
    return true;
}

const struct ggscope_observer ggscope_observer_vulkan = {
    .name = "vulkan",
    .attribution = GGSCOPE_ATTRIBUTION_WALK,
    .claim = claim,
    .timing_cost_ns = timing_cost_ns,
    .begin = begin,
    .end = end,
    .collect = collect,
    .release = release,
};
