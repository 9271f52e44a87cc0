#include "report/work.h"

#include <string.h>

#include "node/case.h"

bool ggscope_trace_device_is_cpu(const struct ggscope_trace_device *device)
{
    return strcmp(device->type, "cpu") == 0;
}

bool ggscope_trace_device_is_gpu(const struct ggscope_trace_device *device)
{
    return strcmp(device->type, "gpu") == 0 || strcmp(device->type, "igpu") == 0;
}

bool ggscope_trace_device_is_host(const struct ggscope_trace_device *device)
{
    return ggscope_trace_device_is_cpu(device) || strcmp(device->backend, "BLAS") == 0;
}

bool ggscope_trace_is_partial(const struct ggscope_trace *trace)
{
    for (size_t i = 0; i < trace->note_count; i++)
        if (!trace->notes[i].is_footnote)
            return true;
    return trace->header->flags & GGSCOPE_TRACE_LOST;
}

bool ggscope_trace_has_gpu(const struct ggscope_trace *trace)
{
    for (size_t i = 0; i < trace->device_count; i++)
        if (ggscope_trace_device_is_gpu(&trace->devices[i]))
            return true;
    return false;
}

bool ggscope_trace_parse_nearest(const char *text, struct ggscope_node *out)
{
    struct ggscope_case_list list = { 0 };
    bool is_read = *text && ggscope_case_list_add_text(&list, text, NULL) == GGSCOPE_OK && list.count &&
                   ggscope_node_parse(list.items[0].op, list.items[0].params, out, NULL) == GGSCOPE_OK;
    ggscope_case_list_free(&list);
    return is_read;
}

const char *ggscope_cause_name(enum ggscope_cause cause)
{
    static const char *const names[] = { [GGSCOPE_CAUSE_UNSUPPORTED] = "unsupported",
                                         [GGSCOPE_CAUSE_PLACEMENT] = "placement",
                                         [GGSCOPE_CAUSE_HOST] = "host" };
    return names[cause];
}

static void attribute(struct ggscope_work *work)
{
    const struct ggscope_trace_device *device = work->split->device;
    work->observed = true;
    if (work->evidence == GGSCOPE_EVIDENCE_NO_WORK) {
        work->target = GGSCOPE_TARGET_NONE;
    } else if (ggscope_trace_device_is_cpu(device)) {
        /* Runs whose time went unseen have a row of their own, so that they do not count as taking none. */
        work->observed = work->evidence != GGSCOPE_EVIDENCE_UNKNOWN;
        work->target = work->observed ? GGSCOPE_TARGET_CPU : GGSCOPE_TARGET_UNOBSERVED;
        if (work->site && work->evidence != GGSCOPE_EVIDENCE_FUSED)
            work->cause = (enum ggscope_cause)work->site->stored->cause;
    } else if (!work->split->has_observer || work->evidence == GGSCOPE_EVIDENCE_UNKNOWN) {
        work->target = GGSCOPE_TARGET_UNOBSERVED;
        work->observed = false;
    } else if (work->evidence == GGSCOPE_EVIDENCE_HOST) {
        work->target = GGSCOPE_TARGET_CPU;
        work->cause = GGSCOPE_CAUSE_HOST;
    } else {
        work->target = device->name;
    }
}

struct ggscope_work ggscope_site_work(const struct ggscope_trace_site *site, enum ggscope_evidence evidence)
{
    bool launched = evidence == GGSCOPE_EVIDENCE_RAN;
    struct ggscope_work work = {
        .site = site,
        .split = site->split,
        .op = site->op,
        .evidence = evidence,
        .runs = site->stored->seen[evidence].runs,
        .launches = launched ? site->stored->kernels : 0,
        .transfers = launched ? site->stored->transfers : 0,
        .elapsed_ns = site->stored->seen[evidence].elapsed_ns,
        .estimated_ns = launched ? site->estimated_ns : 0,
    };
    attribute(&work);
    return work;
}

struct ggscope_work ggscope_untied_work(const struct ggscope_trace_split *split)
{
    struct ggscope_work work = {
        .split = split,
        .op = GGSCOPE_OP_UNTIED,
        .launches = split->stored->untied_kernels,
        .transfers = split->stored->untied_transfers,
        .elapsed_ns = split->stored->untied_ns,
        .estimated_ns = split->estimated_ns,
    };
    attribute(&work);
    return work;
}
