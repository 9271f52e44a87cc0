/* Copies into, out of and between devices. */
#ifndef GGSCOPE_TRACER_CORE_COPIES_H
#define GGSCOPE_TRACER_CORE_COPIES_H

#include "tracer/core/schedule.h"

/* Tells the clients of the inputs that reached `destination` through the backend's own asynchronous copy. */
void ggscope_copies_emit_unseen(struct ggscope_schedule *schedule, struct ggml_backend *destination);

#endif
