/* Naming the CPU backend's spans where its calls to ggml_is_empty cannot be seen, from their number alone. */
#ifndef GGSCOPE_TRACER_OBSERVE_CPU_SPANS_H
#define GGSCOPE_TRACER_OBSERVE_CPU_SPANS_H

#include "tracer/observe/run.h"

/* For a run that finished and named no span. False if no known version of the graph loop makes that many. */
bool ggscope_cpu_spans_predict(struct ggscope_run *run);

#endif
