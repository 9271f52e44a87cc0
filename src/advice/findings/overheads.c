/* compilation, copies and host-bound: parts of the wall time in which no device computes. */
#include "advice/adviser.h"

#include <string.h>

#include "base/array.h"

/* Less is lost in any run's start. */
#define LEAST_NS 1000000000
#define LEAST_COPYING_NS 100000000
/* Compiling or copying is a finding from one part in so many of the time at work. */
#define LEAST_PART 5

/* A server's waiting for requests and the loading of a model do not thin out a cost. */
static uint64_t working_ns(const struct ggscope_wall *wall)
{
    return wall->kind_ns[GGSCOPE_WALL_COMPUTING] + wall->kind_ns[GGSCOPE_WALL_COPYING] +
           wall->kind_ns[GGSCOPE_WALL_WAITING];
}

static bool turn_cache_on(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding, const char *backend)
{
    static const struct {
        const char *backend, *name, *values;
    } switches[] = { { "CUDA", "CUDA_CACHE_DISABLE", "1" },
                     { "Vulkan", "MESA_SHADER_CACHE_DISABLE", "1 true" },
                     { "Vulkan", "__GL_SHADER_DISK_CACHE", "0 false" } };
    for (size_t i = 0; i < GGSCOPE_COUNT(switches); i++) {
        const char *value = ggscope_invocation_variable(&adviser->invocation, switches[i].name);
        if (!value || strcmp(backend, switches[i].backend) != 0 || !ggscope_program_lists(switches[i].values, value))
            continue;
        ggscope_finding_say(finding, "It is paid in every run, because %s=%s turns the driver's cache off.",
                            switches[i].name, value);
        if (adviser->invocation.program)
            ggscope_invocation_set_variable(&adviser->invocation, switches[i].name, NULL, &finding->fix);
        return true;
    }
    return false;
}

static void find_compilation(struct ggscope_adviser *adviser)
{
    const struct ggscope_trace *trace = adviser->trace;
    const struct ggscope_wall *wall = &adviser->report->wall;
    const struct ggscope_trace_device *device = trace->devices;
    uint64_t elapsed_ns = wall->kind_ns[GGSCOPE_WALL_COMPILING], count = 0;
    if (elapsed_ns < LEAST_NS || elapsed_ns < (elapsed_ns + working_ns(wall)) / LEAST_PART)
        return;
    for (size_t i = 0; i < trace->device_count; i++) {
        count += trace->devices[i].compile_count;
        device = trace->devices[i].compile_ns > device->compile_ns ? &trace->devices[i] : device;
    }
    struct ggscope_advice_finding *finding = ggscope_adviser_add(adviser, GGSCOPE_FINDING_COMPILATION, elapsed_ns);
    bool is_cuda = strcmp(device->backend, "CUDA") == 0;
    ggscope_finding_say(
        finding, "The driver of %s took %s to compile and load %s.", device->name,
        ggscope_quantity_duration(elapsed_ns).text,
        ggscope_quantity_count(count, is_cuda ? "module" : "shader", is_cuda ? "modules" : "shaders").text);
    if (!turn_cache_on(adviser, finding, device->backend))
        ggscope_finding_say(finding,
                            "It normally keeps the result in %s, and then most of that is paid once: run again. A new "
                            "container, driver or build pays again.",
                            is_cuda ? "~/.nv/ComputeCache" : "its shader cache under ~/.cache");
}

static void find_copies(struct ggscope_adviser *adviser)
{
    const struct ggscope_placement_cost *cost = &adviser->placement.costs[GGSCOPE_FINDING_COPIES];
    const struct ggscope_report *report = adviser->report;
    if (cost->copy_ns < LEAST_COPYING_NS || cost->copy_ns < working_ns(&report->wall) / LEAST_PART ||
        !report->route_count)
        return;
    const struct ggscope_report_route *slowest = report->routes;
    for (size_t i = 0; i < report->route_count; i++)
        slowest = report->routes[i].elapsed_ns > slowest->elapsed_ns ? &report->routes[i] : slowest;
    struct ggscope_advice_finding *finding = ggscope_adviser_add(adviser, GGSCOPE_FINDING_COPIES, cost->copy_ns);
    ggscope_finding_say(finding, "%s of %s in all took %s, most of it from %s to %s",
                        ggscope_quantity_count(cost->copy_count, "copy", "copies").text,
                        ggscope_quantity_size((double)cost->copy_bytes).text,
                        ggscope_quantity_duration(cost->copy_ns).text, slowest->largest->from, slowest->largest->to);
    if (slowest->largest->name[0])
        ggscope_finding_say(finding, ", where \"%s\" is the largest", slowest->largest->name);
    ggscope_finding_say(finding, ".");
    if (ggscope_adviser_has(adviser, GGSCOPE_SETTING_WEIGHTS_IN_HOST_MEMORY, "on"))
        ggscope_finding_say(finding,
                            "The command keeps the weights in host memory, and has them uploaded for each use.");
}

static void find_host_bound(struct ggscope_adviser *adviser)
{
    const struct ggscope_wall *wall = &adviser->report->wall;
    uint64_t waiting_ns = wall->kind_ns[GGSCOPE_WALL_WAITING];
    uint64_t computing_ns = ggscope_adviser_computing_ns(adviser, ggscope_trace_device_is_gpu);
    bool is_estimated = false;
    /* A graph that keeps leaving the GPU makes it wait too, and that cause has its own finding. */
    for (size_t i = 0; i < GGSCOPE_FINDING_COUNT; i++)
        if (adviser->placement.costs[i].split_runs >= adviser->trace->header->graph_count)
            return;
    if (!adviser->gpu || waiting_ns < LEAST_NS || waiting_ns < computing_ns || adviser->gpu->stepped)
        return;
    /* That much comes from a split that began before the window, and may have compiled there. */
    if (adviser->trace->window_ns && waiting_ns > adviser->report->wall_ns)
        return;
    for (size_t i = 0; i < wall->count; i++)
        is_estimated |= wall->parts[i].kind == GGSCOPE_WALL_WAITING && wall->parts[i].is_estimated;
    uint64_t between_ns = ggscope_trace_number(adviser->trace, "", GGSCOPE_FACT_BETWEEN_NS);
    struct ggscope_advice_finding *finding = ggscope_adviser_add(adviser, GGSCOPE_FINDING_HOST_BOUND, waiting_ns);
    ggscope_finding_say(finding, "%s computed for %s and waited %s for the host%s.", adviser->gpu->name,
                        ggscope_quantity_duration(computing_ns).text, ggscope_quantity_duration(waiting_ns).text,
                        is_estimated ? ", as estimated from sampled runs" : "");
    if (between_ns > waiting_ns / 2)
        ggscope_finding_say(finding, "Of that, %s lay between graphs, in the program's own work, such as sampling.",
                            ggscope_quantity_duration(between_ns).text);
    else
        ggscope_finding_say(finding, "Most of that lay inside graphs, whose kernels end sooner than the host launches "
                                     "the next. Tracing adds to it.");
    if (between_ns <= waiting_ns / 2 && strcmp(adviser->gpu->backend, "CUDA") == 0 && adviser->invocation.program &&
        ggscope_invocation_variable(&adviser->invocation, "GGML_CUDA_DISABLE_GRAPHS"))
        ggscope_invocation_set_variable(&adviser->invocation, "GGML_CUDA_DISABLE_GRAPHS", NULL, &finding->fix);
    else
        ggscope_finding_say(finding, "A faster GPU would not help; more work in each graph would.");
}

void ggscope_find_overheads(struct ggscope_adviser *adviser)
{
    find_compilation(adviser);
    find_copies(adviser);
    find_host_bound(adviser);
}
