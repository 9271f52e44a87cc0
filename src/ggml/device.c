/* What ggml offers of a device or backend only through numbers and names that vary by build. */
#include <string.h>

#include "base/array.h"
#include "ggml/binding.h"

enum ggscope_device_type ggscope_ggml_device_type(const struct ggscope_ggml *ggml, struct ggml_backend_device *device)
{
    static const enum ggscope_device_type types[] = { GGSCOPE_DEVICE_CPU, GGSCOPE_DEVICE_GPU, GGSCOPE_DEVICE_IGPU,
                                                      GGSCOPE_DEVICE_ACCEL };
    int number = ggml->backend_dev_type(device);
    if (number < 0 || (size_t)number >= GGSCOPE_COUNT(types))
        return GGSCOPE_DEVICE_OTHER;

    /* A registration starts with its API version. Version 1 had no IGPU, and gave its number to ACCEL. */
    struct ggml_backend_reg *registration = ggml->backend_dev_backend_reg(device);
    int api_version = 0;
    if (registration)
        memcpy(&api_version, registration, sizeof api_version);
    return types[number] == GGSCOPE_DEVICE_IGPU && api_version == 1 ? GGSCOPE_DEVICE_ACCEL : types[number];
}

const char *ggscope_device_type_name(enum ggscope_device_type type)
{
    static const char *const names[] = { "cpu", "gpu", "igpu", "accel", "other" };
    return names[(size_t)type < GGSCOPE_COUNT(names) ? type : GGSCOPE_DEVICE_OTHER];
}

bool ggscope_ggml_is_host_memory(const struct ggscope_ggml *ggml, struct ggml_backend_buffer *buffer)
{
    if (ggml->backend_buffer_is_host(buffer))
        return true;
    struct ggml_backend_device *device = ggml->backend_buft_get_device(ggml->backend_buffer_get_type(buffer));
    /* Not by the device's type: ggml's CUDA backend takes a millisecond to tell that. */
    struct ggml_backend_reg *registration = device ? ggml->backend_dev_backend_reg(device) : NULL;
    return registration && strcmp(ggml->backend_reg_name(registration), "CPU") == 0;
}

void ggscope_ggml_set_threads(const struct ggscope_ggml *ggml, struct ggml_backend *backend, int thread_count)
{
    struct ggml_backend_device *device = ggml->backend_get_device(backend);
    struct ggml_backend_reg *registration = device ? ggml->backend_dev_backend_reg(device) : NULL;
    void *set = registration ? ggml->backend_reg_get_proc_address(registration, "ggml_backend_set_n_threads") : NULL;
    if (set)
        ((void (*)(struct ggml_backend *, int))set)(backend, thread_count);
}
