#include "ggml/driver.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

#include "base/text.h"
#include "ggml/traits.h"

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
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)dlsym(library, "vkCreateInstance");
    PFN_vkDestroyInstance destroy = (PFN_vkDestroyInstance)dlsym(library, "vkDestroyInstance");
    PFN_vkEnumeratePhysicalDevices list = (PFN_vkEnumeratePhysicalDevices)dlsym(library, "vkEnumeratePhysicalDevices");
    PFN_vkGetPhysicalDeviceProperties2 get_properties =
        (PFN_vkGetPhysicalDeviceProperties2)dlsym(library, "vkGetPhysicalDeviceProperties2");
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

/* The CUDA driver tells only the API level that it offers; its release is in the kernel module's version line. */
static void read_nvidia_release(char release[32])
{
    char word[64];
    FILE *stream = fopen("/proc/driver/nvidia/version", "re");
    while (stream && !release[0] && fscanf(stream, "%63s", word) == 1)
        if (strchr(word, '.') && !word[strspn(word, "0123456789.")])
            ggscope_copy_string(release, 32, word);
    if (stream)
        fclose(stream);
}

static void query_cuda(void *library, struct ggscope_driver *out)
{
    int (*get_version)(int *) = (int (*)(int *))dlsym(library, "cuDriverGetVersion");
    int version = 0;
    char release[32] = "";
    if (!get_version || get_version(&version) != 0)
        return;
    read_nvidia_release(release);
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
    void *library = dlopen(is_vulkan ? "libvulkan.so.1" : "libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!library)
        return;
    if (is_vulkan)
        query_vulkan(library, ggml->backend_dev_description(device), out);
    else
        query_cuda(library, out);
    dlclose(library);
}
