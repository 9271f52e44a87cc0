/* Timestamp queries in the program's own command buffers. */
#ifndef GGSCOPE_TRACER_OBSERVE_VULKAN_TIMER_H
#define GGSCOPE_TRACER_OBSERVE_VULKAN_TIMER_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "tracer/observe/run.h"

/* The devices that the program creates. `caller` is code that links to the Vulkan loader. */
void ggscope_vulkan_device_add(VkPhysicalDevice physical, const VkDeviceCreateInfo *info, VkDevice device,
                               const void *caller);
void ggscope_vulkan_device_remove(VkDevice device);
bool ggscope_vulkan_has_device(void);

/* The queries of one run at a time. */
struct ggscope_vulkan_timer;

/* NULL if the device that owns `commands` has no timestamps, or memory ran out. */
struct ggscope_vulkan_timer *ggscope_vulkan_timer_new(VkCommandBuffer commands);
void ggscope_vulkan_timer_free(struct ggscope_vulkan_timer *timer);

bool ggscope_vulkan_timer_has_unread(const struct ggscope_vulkan_timer *timer);

/* Call these around a command. Until ggscope_vulkan_timer_read, the launch's times hold the numbers of its queries. */
void ggscope_vulkan_timer_before(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands);
void ggscope_vulkan_timer_after(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands,
                                struct ggscope_launch *launch);
/* A command buffer is being recorded anew. The device may be idle before it, and that is no launch's time. */
void ggscope_vulkan_timer_break(struct ggscope_vulkan_timer *timer);

/* In place of those, for a run's busy time: call the first before each command, and the second as a command buffer
 * ends, or with NULL for whichever is still open. */
void ggscope_vulkan_timer_resume(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands);
void ggscope_vulkan_timer_pause(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands);

/* A software device finishes compiling a pipeline at its first dispatch. Before the first with `pipeline`, this records
 * and times a dispatch of no work groups, so that the compiling is not taken for the node's time. */
void ggscope_vulkan_timer_warm(struct ggscope_vulkan_timer *timer, VkCommandBuffer commands, VkPipeline pipeline,
                               struct ggscope_run *run);

/* Once the device is idle: gives the run its busy time, or its launches their times with the first at `start_ns`, and
 * is ready for another run. False if they could not be read; they are then 0, and the timer can only be freed. */
bool ggscope_vulkan_timer_read(struct ggscope_vulkan_timer *timer, struct ggscope_run *run, uint64_t start_ns);

#endif
