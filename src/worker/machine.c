#include "worker/machine.h"

#include <string.h>
#include <strings.h>

#include "base/suggest.h"
#include "ggml/cpu_features.h"
#include "ggml/rpc.h"
#include "ggml/traits.h"

static void find_warning(const struct ggscope_ggml *ggml, struct ggml_backend_device *handle,
                         struct ggscope_machine_device *device)
{
    struct ggscope_text unused = { 0 };
    struct ggscope_text warning = { 0 };
    if (device->type == GGSCOPE_DEVICE_CPU)
        ggscope_cpu_unused_features(ggml, handle, &unused);
    if (unused.size)
        ggscope_text_printf(&warning, "this build does not use %s, which the processor has", unused.data);
    if (device->driver.is_software)
        ggscope_text_add(&warning, "this is a software driver: it runs on the processor, not on a GPU");
    if (device->accepts_anything)
        ggscope_text_add(&warning, GGSCOPE_RPC_ACCEPTS_ANYTHING);
    ggscope_copy_string(device->warning, sizeof device->warning, warning.data);
    ggscope_text_free(&unused);
    ggscope_text_free(&warning);
}

static void describe_device(const struct ggscope_ggml *ggml, struct ggml_backend_device *handle, bool details,
                            struct ggscope_machine_device *device)
{
    struct ggml_backend_reg *registration = ggml->backend_dev_backend_reg(handle);
    ggscope_copy_string(device->name, sizeof device->name, ggml->backend_dev_name(handle));
    ggscope_copy_string(device->backend, sizeof device->backend,
                        registration ? ggml->backend_reg_name(registration) : device->name);
    ggscope_copy_string(device->description, sizeof device->description, ggml->backend_dev_description(handle));
    device->type = ggscope_ggml_device_type(ggml, handle);
    device->is_remote = ggscope_traits_of_device(ggml, handle)->is_remote;
    device->accepts_anything = ggscope_rpc_accepts_anything(ggml, handle);
    if (!details)
        return;
    /* On CUDA this creates a context, which takes a large part of a second. */
    size_t free_bytes = 0;
    size_t total_bytes = 0;
    ggml->backend_dev_memory(handle, &free_bytes, &total_bytes);
    device->free_bytes = free_bytes;
    device->total_bytes = total_bytes;
    ggscope_driver_query(ggml, handle, &device->driver);
    find_warning(ggml, handle, device);
}

void ggscope_machine_describe(const struct ggscope_build *build, bool details, struct ggscope_machine *out)
{
    memset(out, 0, sizeof *out);
    out->ggml = build->identity;
    out->device_count = build->device_count;
    for (size_t i = 0; i < build->device_count; i++) {
        struct ggscope_machine_device *device = &out->devices[i];
        describe_device(&build->ggml, build->devices[i], details, device);
        for (const struct ggscope_machine_device *earlier = out->devices; earlier < device; earlier++)
            device->lone_index += !earlier->is_remote || strcmp(earlier->description, device->description) == 0;
    }
    ggscope_copy_string(out->warnings, sizeof out->warnings, build->warnings.data);
    ggscope_copy_string(out->idle_backends, sizeof out->idle_backends, build->idle_backends.data);
}

static bool is_idle_backend(const struct ggscope_machine *machine, const char *name)
{
    for (const char *line = machine->idle_backends; *line; line += strspn(line, "\n")) {
        size_t length = strcspn(line, "\n");
        if (strncasecmp(line, name, length) == 0 && !name[length + strspn(name + length, "0123456789")])
            return true;
        line += length;
    }
    return false;
}

static enum ggscope_status refuse(const struct ggscope_machine *machine, const char *name, struct ggscope_error *err)
{
    struct ggscope_suggestion suggestion = { .typed = name };
    struct ggscope_text known = { 0 };
    for (size_t i = 0; i < machine->device_count; i++) {
        ggscope_suggestion_offer(&suggestion, machine->devices[i].name);
        ggscope_suggestion_offer(&suggestion, machine->devices[i].backend);
        ggscope_text_printf(&known, "%s%s", i ? ", " : "", machine->devices[i].name);
    }
    ggscope_error_set(err, GGSCOPE_ERR_INPUT, "no device or backend '%s' among %s%s", name, ggscope_text_string(&known),
                      is_idle_backend(machine, name) ? "; that backend is loaded, but found no device"
                                                     : suggestion.phrase);
    ggscope_text_free(&known);
    return GGSCOPE_ERR_INPUT;
}

static bool select_name(const struct ggscope_machine *machine, const char *name, bool *selected)
{
    bool found = false;
    for (size_t i = 0; i < machine->device_count; i++) {
        const struct ggscope_machine_device *device = &machine->devices[i];
        if (strcasecmp(name, device->name) == 0 || strcasecmp(name, device->backend) == 0)
            selected[i] = found = true;
    }
    return found;
}

enum ggscope_status ggscope_machine_select(const struct ggscope_machine *machine, const char *names,
                                           bool selected[GGSCOPE_MAX_DEVICES], struct ggscope_error *err)
{
    for (size_t i = 0; i < GGSCOPE_MAX_DEVICES; i++)
        selected[i] = !names && i < machine->device_count;
    if (!names || select_name(machine, names, selected)) /* a device's own name may hold a comma */
        return GGSCOPE_OK;
    do {
        char name[sizeof machine->devices[0].name];
        names += strspn(names, " ");
        size_t length = strcspn(names, ",");
        size_t kept = length < sizeof name ? length : sizeof name - 1;
        while (kept > 0 && names[kept - 1] == ' ')
            kept--;
        ggscope_copy_string(name, kept + 1, names);
        if (!select_name(machine, name, selected))
            return refuse(machine, name, err);
        names += length;
    } while (*names++);
    return GGSCOPE_OK;
}

const struct ggscope_machine_device *ggscope_machine_main_device(const struct ggscope_machine *machine)
{
    const struct ggscope_machine_device *device = machine->devices;
    while (device < machine->devices + machine->device_count - 1 && device->type != GGSCOPE_DEVICE_GPU &&
           device->type != GGSCOPE_DEVICE_IGPU)
        device++;
    return device;
}
