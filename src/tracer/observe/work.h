/* ggscope_node_tensor_has_work, for the traced program's ggml. */
#ifndef GGSCOPE_TRACER_OBSERVE_WORK_H
#define GGSCOPE_TRACER_OBSERVE_WORK_H

#include "node/node.h"

/* Names the ggml whose tensors ggscope_has_work will be given. */
void ggscope_work_bind(const struct ggscope_ggml *ggml);
bool ggscope_has_work(const struct ggml_tensor *node);
/* Whether a node with no work lacks it only because a tensor is empty. The CPU backend's loop does not skip those. */
bool ggscope_is_empty_op(const struct ggml_tensor *node);
const char *ggscope_op_of(const struct ggml_tensor *node);

#endif
