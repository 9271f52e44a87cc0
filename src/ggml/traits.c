#include "ggml/traits.h"

#include <string.h>

const struct ggscope_backend_traits ggscope_traits_table[] = {
    { "BLAS", .survives_fork = true },
    { "CUDA", .driver_api = GGSCOPE_DRIVER_API_CUDA, .compiles_kernels = true },
    { "HIP", .compiles_kernels = true },
    { "MUSA", .compiles_kernels = true },
    { "OpenCL", .compiles_kernels = true },
    { "OPENVINO", .compiles_kernels = true },
    { "ROCm", .compiles_kernels = true },
    { "RPC", .is_remote = true, .starts_without_devices = true },
    { "SYCL", .compiles_kernels = true },
    { "Vulkan", .driver_api = GGSCOPE_DRIVER_API_VULKAN, .compiles_kernels = true, .compilation_is_seen = true,
      .has_partial_clear = true, .lowers_clock = true, .registry_symbol = "ggml_backend_vk_reg",
      .no_device_hint = "it needs a driver, and takes a software one only with GGML_VK_VISIBLE_DEVICES=0" },
    { "WebGPU", .compiles_kernels = true },
    { 0 },
};

const struct ggscope_backend_traits *ggscope_traits_of_backend(const char *registry_name)
{
    const struct ggscope_backend_traits *traits = ggscope_traits_table;
    while (traits->name && strcmp(traits->name, registry_name) != 0)
        traits++;
    return traits;
}

const struct ggscope_backend_traits *ggscope_traits_of_device(const struct ggscope_ggml *ggml,
                                                              struct ggml_backend_device *device)
{
    struct ggml_backend_reg *registry = ggml->backend_dev_backend_reg(device);
    return ggscope_traits_of_backend(registry ? ggml->backend_reg_name(registry) : "");
}
