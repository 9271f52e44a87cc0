/* Reading the setting from ggml, the driver and the environment. */
#include "tune/setting.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/text.h"
#include "ggml/driver.h"

/* Each release adds variables, so all count except these, which pick devices, place nodes or help with debugging. */
static const char *const harmless_variables[] = {
    "GGML_BACKEND_PATH=",   "GGML_NO_BACKTRACE=",        "GGML_BACKTRACE_",
    "GGML_SCHED_DEBUG",     "GGML_OP_OFFLOAD_",          "GGML_VK_VISIBLE_DEVICES=",
    "GGML_DISABLE_VULKAN=", "GGML_OPENCL_KERNEL_CACHE_", "GGML_OPENVINO_CACHE_DIR=",
};

static bool can_change_kernels(const char *variable)
{
    if (!ggscope_starts_with(variable, "GGML_"))
        return false;
    for (size_t i = 0; i < GGSCOPE_COUNT(harmless_variables); i++) {
        if (ggscope_starts_with(variable, harmless_variables[i]))
            return false;
    }
    return true;
}

static const char *variable_after(const char *previous)
{
    const char *next = NULL;

    for (char **variable = environ; variable && *variable; variable++) {
        if (can_change_kernels(*variable) && strcmp(*variable, previous) > 0 && (!next || strcmp(*variable, next) < 0))
            next = *variable;
    }
    return next;
}

static void read_environment(char *out, size_t capacity)
{
    uint64_t hash = 0;
    size_t size = 0;

    out[0] = '\0';
    for (const char *variable = variable_after(""); variable; variable = variable_after(variable)) {
        hash = ggscope_hash_string(variable, hash);
        if (size < capacity)
            size += (size_t)snprintf(out + size, capacity - size, "%s%s", size ? " " : "", variable);
    }
    if (size >= capacity)
        snprintf(out, capacity, "too many to list: %016" PRIx64, hash);
}

/* One commit can be compiled with or without AVX2, or for other GPUs, and a build of modules holds several. */
static uint32_t hash_features(const struct ggscope_ggml *ggml, struct ggml_backend_reg *registry)
{
    struct ggml_backend_feature *(*get_features)(struct ggml_backend_reg *) = NULL;
    void *address = ggml->backend_reg_get_proc_address(registry, "ggml_backend_get_features");
    uint64_t hash = 0;

    memcpy(&get_features, &address, sizeof address);
    for (const struct ggml_backend_feature *feature = get_features ? get_features(registry) : NULL;
         feature && feature->name; feature++)
        hash = ggscope_hash_string(feature->value ? feature->value : "", ggscope_hash_string(feature->name, hash));
    return (uint32_t)hash;
}

void ggscope_setting_read(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, int threads,
                          double min_gain, struct ggscope_setting *out, bool *is_software)
{
    struct ggml_backend_reg *registry = ggml->backend_dev_backend_reg(device);
    struct ggscope_identity identity;
    struct ggscope_driver driver;
    uint32_t features = hash_features(ggml, registry);

    ggscope_ggml_identify(ggml, &identity);
    ggscope_driver_query(ggml, device, &driver);
    *out = (struct ggscope_setting){ .min_gain = min_gain };
    snprintf(out->device, sizeof out->device, "%s: %s", ggml->backend_reg_name(registry),
             ggml->backend_dev_description(device));
    ggscope_copy_string(out->driver, sizeof out->driver, driver.version);
    snprintf(out->ggml, sizeof out->ggml, features ? "%s %s features-%08" PRIx32 : "%s %s", identity.version,
             identity.commit, features);
    read_environment(out->environment, sizeof out->environment);
    if (ggml->backend_reg_get_proc_address(registry, "ggml_backend_set_n_threads"))
        out->threads = threads;
    *is_software = driver.is_software;
}

bool ggscope_setting_equals(const struct ggscope_setting *a, const struct ggscope_setting *b)
{
    /* The gain has been through a file, with six digits. */
    return a->threads == b->threads && fabs(a->min_gain - b->min_gain) < 1e-6 && strcmp(a->device, b->device) == 0 &&
           strcmp(a->driver, b->driver) == 0 && strcmp(a->ggml, b->ggml) == 0 &&
           strcmp(a->environment, b->environment) == 0;
}
