/* The last seconds of a trace, as a trace of their own. */
#ifndef GGSCOPE_RECORD_READ_WINDOW_H
#define GGSCOPE_RECORD_READ_WINDOW_H

#include "record/read/trace.h"

/* The window ends now if the trace is live, and otherwise with it. It starts on a step of the history, so it is longer
 * than `wanted_ns` by up to one step; it is shorter only if the run or its history is. Its header has both moments. */
enum ggscope_status ggscope_trace_window(const struct ggscope_trace *trace, uint64_t wanted_ns,
                                         struct ggscope_trace **out, struct ggscope_error *err);

#endif
