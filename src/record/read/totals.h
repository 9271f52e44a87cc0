/* Sums that a trace is given once its records are read. */
#ifndef GGSCOPE_RECORD_READ_TOTALS_H
#define GGSCOPE_RECORD_READ_TOTALS_H

#include "record/read/trace.h"

void ggscope_trace_add_device_times(struct ggscope_trace *trace);

#endif
