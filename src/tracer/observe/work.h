/* Which nodes ask anything of a backend. */
#ifndef GGSCOPE_TRACER_OBSERVE_WORK_H
#define GGSCOPE_TRACER_OBSERVE_WORK_H

#include "ggml/binding.h"

/* Names the ggml whose tensors ggscope_has_work will be given. */
void ggscope_work_bind(const struct ggscope_ggml *ggml);

/* False for a view, a reshape, an empty result, an update with nothing, and a node not flagged for computing. */
bool ggscope_has_work(const struct ggml_tensor *node);

#endif
