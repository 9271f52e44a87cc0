#include "ggml/driver.h"

#include <stdio.h>
#include <string.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "ggml/traits.h"
#include "os/loader.h"
#include "os/system.h"

#define MAX_PHYSICAL_DEVICES 64

static bool describe_vulkan_device(PFN_vkGetPhysicalDeviceProperties2 get_properties, VkPhysicalDevice device,
                                   const char *description, struct ggscope_driver *out)
{
    VkPhysicalDeviceDriverProperties driver = { .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_DRIVER_PROPERTIES };
    VkPhysicalDeviceProperties2 all = { .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2, .pNext = &driver };
    get_properties(device, &all);
    if (strcmp(all.properties.deviceName, description) != 0)
        return false;
    if (driver.driverInfo[0])
        snprintf(out->version, sizeof out->version, "%.60s %.190s", driver.driverName, driver.driverInfo);
    else
        snprintf(out->version, sizeof out->version, "%.60s 0x%x", driver.driverName, all.properties.driverVersion);
    out->is_software = all.properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_CPU;
    return true;
}

static void query_vulkan(void *library, const char *description, struct ggscope_driver *out)
{
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)ggscope_os_symbol("vkCreateInstance", library);
    PFN_vkDestroyInstance destroy = (PFN_vkDestroyInstance)ggscope_os_symbol("vkDestroyInstance", library);
    PFN_vkEnumeratePhysicalDevices list =
        (PFN_vkEnumeratePhysicalDevices)ggscope_os_symbol("vkEnumeratePhysicalDevices", library);
    PFN_vkGetPhysicalDeviceProperties2 get_properties =
        (PFN_vkGetPhysicalDeviceProperties2)ggscope_os_symbol("vkGetPhysicalDeviceProperties2", library);
    VkApplicationInfo application = { .sType = VK_STRUCTURE_TYPE_APPLICATION_INFO, .apiVersion = VK_API_VERSION_1_2 };
    VkInstanceCreateInfo info = { .sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO, .pApplicationInfo = &application };
    VkInstance instance = VK_NULL_HANDLE;
    if (!create || !destroy || !list || !get_properties || create(&info, NULL, &instance) != VK_SUCCESS)
        return;

    VkPhysicalDevice devices[MAX_PHYSICAL_DEVICES];
    uint32_t count = MAX_PHYSICAL_DEVICES;
    if (list(instance, &count, devices) >= VK_SUCCESS) {
        for (uint32_t i = 0; i < count && !describe_vulkan_device(get_properties, devices[i], description, out); i++) {
        }
    }
    destroy(instance, NULL);
}

/* The CUDA driver tells only the API level that it offers; its release is the kernel module's. */
static void query_cuda(void *library, struct ggscope_driver *out)
{
    int (*get_version)(int *) = (int (*)(int *))ggscope_os_symbol("cuDriverGetVersion", library);
    int version = 0;
    char release[32];
    if (!get_version || get_version(&version) != 0)
        return;
    ggscope_os_nvidia_release(release);
    snprintf(out->version, sizeof out->version, "CUDA %d.%d%s%s", version / 1000, version % 1000 / 10,
             release[0] ? ", NVIDIA " : "", release);
}

void ggscope_driver_query(const struct ggscope_ggml *ggml, struct ggml_backend_device *device,
                          struct ggscope_driver *out)
{
    *out = (struct ggscope_driver){ .version = "unknown" };
    enum ggscope_driver_api api = ggscope_traits_of_device(ggml, device)->driver_api;
    bool is_vulkan = api == GGSCOPE_DRIVER_API_VULKAN;
    if (api == GGSCOPE_DRIVER_API_NONE)
        return;
    /* The backend has loaded it already, perhaps from a folder that is not on the search path. */
    void *library = ggscope_os_library_open(is_vulkan ? "libvulkan.so.1" : "libcuda.so.1", GGSCOPE_OS_IF_LOADED);
    if (!library)
        return;
    if (is_vulkan)
        query_vulkan(library, ggml->backend_dev_description(device), out);
    else
        query_cuda(library, out);
    ggscope_os_library_close(library);
}
