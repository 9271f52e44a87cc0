#include "record/read/totals.h"

void ggscope_trace_add_device_times(struct ggscope_trace *trace)
{
    for (const struct ggscope_trace_split *split = trace->splits; split < trace->splits + trace->split_count; split++) {
        struct ggscope_trace_device *device = &trace->devices[split->device - trace->devices];
        device->elapsed_ns += split->stored->untied_ns;
        device->estimated_ns += split->estimated_ns;
    }
    for (const struct ggscope_trace_site *site = trace->sites; site < trace->sites + trace->site_count; site++) {
        struct ggscope_trace_device *device = &trace->devices[site->split->device - trace->devices];
        for (size_t i = 0; i < GGSCOPE_EVIDENCE_COUNT; i++)
            device->elapsed_ns += site->stored->seen[i].elapsed_ns;
        device->estimated_ns += site->estimated_ns;
    }
}
