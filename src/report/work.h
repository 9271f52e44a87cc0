/* From evidence to targets: the one place that decides where a node's runs count as having happened. */
#ifndef GGSCOPE_REPORT_WORK_H
#define GGSCOPE_REPORT_WORK_H

#include "record/read/trace.h"

#define GGSCOPE_TARGET_CPU "CPU"
#define GGSCOPE_TARGET_NONE "none"
#define GGSCOPE_TARGET_UNOBSERVED "unobserved"
/* Stands in the place of an op for launches and time that belong to no known node. */
#define GGSCOPE_OP_UNTIED "(untied)"

/* The runs of one site that left the same evidence, or what was left over in one split. */
struct ggscope_work {
    const struct ggscope_trace_site *site; /* NULL for what is untied */
    const struct ggscope_trace_split *split;
    const char *op, *target;
    enum ggscope_evidence evidence;
    enum ggscope_cause cause;
    bool observed; /* otherwise its launches are unknown */
    uint64_t runs, launches, transfers, elapsed_ns;
    uint64_t estimated_ns; /* the part of elapsed_ns that was taken over from sampled runs */
};

struct ggscope_work ggscope_site_work(const struct ggscope_trace_site *site, enum ggscope_evidence evidence);
struct ggscope_work ggscope_untied_work(const struct ggscope_trace_split *split);

bool ggscope_trace_device_is_cpu(const struct ggscope_trace_device *device);
bool ggscope_trace_device_is_gpu(const struct ggscope_trace_device *device);
/* The CPU backend, or BLAS. */
bool ggscope_trace_device_is_host(const struct ggscope_trace_device *device);
/* Whether some of the run is missing from it. */
bool ggscope_trace_is_partial(const struct ggscope_trace *trace);
/* Whether the program had initialised a GPU; without one, only `host` fallbacks arise. */
bool ggscope_trace_has_gpu(const struct ggscope_trace *trace);

/* Reads a site's `nearest`. */
bool ggscope_trace_parse_nearest(const char *text, struct ggscope_node *out);

/* "unsupported", "placement" or "host"; NULL for none. */
const char *ggscope_cause_name(enum ggscope_cause cause);

#endif
