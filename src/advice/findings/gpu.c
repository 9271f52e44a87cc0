/* no-gpu and software-driver. */
#include "advice/adviser.h"

#include <stdlib.h>
#include <string.h>

#define LIBRARY_PREFIX "libggml-"

/* A trace of the released format has only the description to go by. */
static bool is_software(const struct ggscope_trace *trace, const char *name, const char *description)
{
    return ggscope_trace_number(trace, name, GGSCOPE_FACT_DRIVER) || ggscope_starts_with(description, "llvmpipe") ||
           ggscope_starts_with(description, "SwiftShader");
}

static void find_software_driver(struct ggscope_adviser *adviser)
{
    const struct ggscope_trace *trace = adviser->trace;
    const struct ggscope_wall *wall = &adviser->report->wall;
    const struct ggscope_trace_device *first = NULL;
    uint64_t elapsed_ns = 0;
    bool is_estimated = false;
    for (const struct ggscope_trace_device *device = trace->devices;
         !first && device < trace->devices + trace->device_count; device++)
        if (device->used && ggscope_trace_device_is_gpu(device) &&
            is_software(trace, device->name, device->description))
            first = device;
    if (!first)
        return;
    for (size_t i = 0; i < wall->count; i++) {
        const struct ggscope_trace_device *device = wall->parts[i].device;
        if (device && ggscope_trace_device_is_gpu(device) && is_software(trace, device->name, device->description)) {
            elapsed_ns += wall->parts[i].elapsed_ns;
            is_estimated |= wall->parts[i].is_estimated;
        }
    }
    struct ggscope_advice_finding *finding = ggscope_adviser_add(adviser, GGSCOPE_FINDING_SOFTWARE_DRIVER, elapsed_ns);
    ggscope_finding_say(finding, "%s is no GPU but the processor, through the software driver %s.", first->name,
                        first->description);
    if (elapsed_ns)
        ggscope_finding_say(finding, "It computed for %s%s.", ggscope_quantity_duration(elapsed_ns).text,
                            is_estimated ? ", which is partly estimated" : "");
    ggscope_finding_say(finding, "Moving work to it gains nothing: install a GPU's driver, or run on the CPU backend.");
}

/* The program had a GPU to use. */
static void say_unused(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding, const char *name,
                       const char *description)
{
    ggscope_finding_say(finding, ", although the program had %s (%s): ", name, description);
    if (ggscope_adviser_has(adviser, GGSCOPE_SETTING_USE_GPU, "off")) {
        ggscope_finding_say(finding, "the command turns it off.");
        ggscope_adviser_fix(adviser, finding, GGSCOPE_SETTING_USE_GPU, "on");
    } else if (ggscope_adviser_has(adviser, GGSCOPE_SETTING_DEVICES, "none")) {
        ggscope_finding_say(finding, "the command asks for no device.");
        ggscope_adviser_fix(adviser, finding, GGSCOPE_SETTING_DEVICES, NULL);
        if (ggscope_adviser_has(adviser, GGSCOPE_SETTING_GPU_LAYERS, "0"))
            ggscope_adviser_offload_layers(adviser, finding);
    } else if (adviser->placement.layer_count) {
        ggscope_finding_say(finding, ggscope_adviser_has(adviser, GGSCOPE_SETTING_GPU_LAYERS, "0")
                                         ? "the command asks for no layers on it."
                                         : "it put no layers there.");
        ggscope_adviser_offload_layers(adviser, finding);
    } else {
        ggscope_finding_say(finding, "it gave it no work.");
    }
    if (is_software(adviser->trace, name, description))
        ggscope_finding_say(finding, "That device is a software driver, though, and will not be faster.");
}

static void say_hidden_devices(const struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                               const char *backend)
{
    const char *name = strcmp(backend, "vulkan") == 0 ? "GGML_VK_VISIBLE_DEVICES"
                       : strcmp(backend, "hip") == 0  ? "HIP_VISIBLE_DEVICES"
                                                      : "CUDA_VISIBLE_DEVICES";
    const char *value = ggscope_invocation_variable(&adviser->invocation, name);
    if (value)
        ggscope_finding_say(finding, "%s is set to \"%s\", which may hide one.", name, value);
}

static void say_backend(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                        const struct ggscope_trace_fact *library, bool has_driver)
{
    const char *backend =
        library->subject + (ggscope_starts_with(library->subject, LIBRARY_PREFIX) ? strlen(LIBRARY_PREFIX) : 0);
    const char *title = !strcmp(backend, "vulkan") ? "Vulkan" : !strcmp(backend, "cuda") ? "CUDA" : backend;
    if (!library->number)
        ggscope_finding_say(finding,
                            ": the build's %s module, %s, did not load. A library that it needs may be missing, or it "
                            "found no driver; `ggscope devices` on this build says which.",
                            title, library->text);
    else if (ggscope_trace_fact(adviser->trace, "", GGSCOPE_FACT_REGISTRY))
        ggscope_finding_say(finding, ": the build's %s backend found no driver with a device that it can use.", title);
    else
        ggscope_finding_say(finding, ": the build has a %s backend, but the program started no device of it.", title);
    say_hidden_devices(adviser, finding, backend);
    if (has_driver && !library->number && strcmp(backend, "vulkan") == 0)
        ggscope_adviser_fix(adviser, finding, GGSCOPE_SETTING_USE_VULKAN, "on");
}

/* One that was loaded, or else any. */
static const struct ggscope_trace_fact *find_backend(const struct ggscope_trace *trace)
{
    const struct ggscope_trace_fact *found = NULL;
    for (const struct ggscope_trace_fact *fact = trace->facts; fact < trace->facts + trace->fact_count; fact++)
        if (strcmp(fact->name, GGSCOPE_FACT_BACKEND) == 0 && (!found || fact->number > found->number))
            found = fact;
    return found;
}

/* The program had none. */
static void say_absent(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding)
{
    const struct ggscope_trace *trace = adviser->trace;
    const struct ggscope_trace_fact *backend = find_backend(trace);
    const struct ggscope_trace_fact *driver = ggscope_trace_fact(trace, "", GGSCOPE_FACT_GPU_DRIVER);
    bool chose_cpu = ggscope_adviser_has(adviser, GGSCOPE_SETTING_GPU_LAYERS, "0") ||
                     ggscope_adviser_has(adviser, GGSCOPE_SETTING_DEVICES, "none") ||
                     ggscope_adviser_has(adviser, GGSCOPE_SETTING_USE_GPU, "off");
    bool asked = !chose_cpu && ggscope_adviser_has(adviser, GGSCOPE_SETTING_GPU_LAYERS, NULL);
    if (asked)
        ggscope_finding_say(finding, ", although the command asks for %s layers there",
                            ggscope_invocation_get(&adviser->invocation, GGSCOPE_SETTING_GPU_LAYERS).text);
    if (!ggscope_trace_fact(trace, "", GGSCOPE_FACT_PROCESSES)) {
        ggscope_finding_say(finding, ". This trace does not record why.");
        return;
    }
    if (backend)
        say_backend(adviser, finding, backend, driver != NULL);
    else if (ggscope_trace_fact(trace, "", GGSCOPE_FACT_SHARED_BACKENDS))
        ggscope_finding_say(finding, ": this build has no GPU backend.");
    else
        ggscope_finding_say(finding, ": the program started none, and its ggml does not show which backends it has.");
    if (driver)
        ggscope_finding_say(finding, "The machine does have a GPU's driver (%s)%s.", driver->text,
                            backend ? "" : ", so a build with CUDA, ROCm or Vulkan may use it");
    else
        ggscope_finding_say(finding, "The machine shows no GPU.");
    if (!driver && (chose_cpu || (!backend && !asked))) {
        finding->is_harmless = true;
        finding->elapsed_ns = 0;
        finding->share *= 0; /* NaN stays */
    }
}

static void find_no_gpu(struct ggscope_adviser *adviser)
{
    const struct ggscope_trace *trace = adviser->trace;
    const struct ggscope_trace_device *idle = NULL;
    for (const struct ggscope_trace_device *device = trace->devices; device < trace->devices + trace->device_count;
         device++) {
        if (device->used && !ggscope_trace_device_is_host(device))
            return;
        if (!idle && ggscope_trace_device_is_gpu(device))
            idle = device;
    }
    if (ggscope_trace_is_partial(trace)) /* the part that is missing may have run on one */
        return;
    uint64_t elapsed_ns = ggscope_adviser_computing_ns(adviser, ggscope_trace_device_is_host);
    const struct ggscope_trace_fact *offered = ggscope_trace_fact(trace, NULL, GGSCOPE_FACT_OFFERED);
    struct ggscope_advice_finding *finding = ggscope_adviser_add(adviser, GGSCOPE_FINDING_NO_GPU, elapsed_ns);
    ggscope_finding_say(finding, "Nothing ran on a GPU");
    if (idle || offered)
        say_unused(adviser, finding, idle ? idle->name : offered->subject, idle ? idle->description : offered->text);
    else
        say_absent(adviser, finding);
    if (finding->elapsed_ns)
        ggscope_finding_say(finding, "The processor computed for %s.", ggscope_quantity_duration(elapsed_ns).text);
}

void ggscope_find_gpu_causes(struct ggscope_adviser *adviser)
{
    find_no_gpu(adviser);
    find_software_driver(adviser);
}
