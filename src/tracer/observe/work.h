/* ggscope_node_tensor_has_work, for the traced program's ggml. */
#ifndef GGSCOPE_TRACER_OBSERVE_WORK_H
#define GGSCOPE_TRACER_OBSERVE_WORK_H

#include "node/node.h"

/* Names the ggml whose tensors ggscope_has_work will be given. */
void ggscope_work_bind(const struct ggscope_ggml *ggml);
bool ggscope_has_work(const struct ggml_tensor *node);

#endif
