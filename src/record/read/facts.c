/* Looking up what a trace says of its machine. */
#include "record/read/trace.h"

#include <string.h>

const struct ggscope_trace_fact *ggscope_trace_fact(const struct ggscope_trace *trace, const char *subject,
                                                    const char *name)
{
    for (const struct ggscope_trace_fact *fact = trace->facts; fact < trace->facts + trace->fact_count; fact++)
        if (strcmp(fact->name, name) == 0 && (!subject || strcmp(fact->subject, subject) == 0))
            return fact;
    return NULL;
}

uint64_t ggscope_trace_number(const struct ggscope_trace *trace, const char *subject, const char *name)
{
    const struct ggscope_trace_fact *fact = ggscope_trace_fact(trace, subject, name);
    return fact ? fact->number : 0;
}
