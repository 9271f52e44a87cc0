/* A refusal for a tensor's size in bytes. A smaller type would be accepted too, but the type is not the cause. */
#ifndef GGSCOPE_REASON_LIMIT_H
#define GGSCOPE_REASON_LIMIT_H

#include "reason/draft.h"

/* If that is why the device refuses the draft, gives the reason's text and a change of size that it accepts. */
bool ggscope_limit_find(struct ggscope_draft *draft, struct ggml_backend_device *device,
                        struct ggscope_change *accepted, char *text, size_t capacity);

#endif
