/* A trace's timeline in the JSON trace-event format, which ui.perfetto.dev and chrome://tracing open. */
#ifndef GGSCOPE_REPORT_PERFETTO_H
#define GGSCOPE_REPORT_PERFETTO_H

#include <stdio.h>

#include "record/read/trace.h"

/* A trace with no timeline is an error. */
enum ggscope_status ggscope_trace_write_perfetto(const struct ggscope_trace *trace, FILE *stream,
                                                 struct ggscope_error *err);

#endif
