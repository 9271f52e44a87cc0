/* Divides a process's time, from its first graph on, among what it was doing. Each function says what has changed, and
 * adds the time since the last change to one fact of the trace. They do nothing in a trace that is not timed. */
#ifndef GGSCOPE_TRACER_CLIENTS_RECORD_WALL_H
#define GGSCOPE_TRACER_CLIENTS_RECORD_WALL_H

#include "tracer/core/backend.h"

/* The tracer begins or ends work of its own on this thread. */
void ggscope_wall_tracing(bool is_tracing);
/* A backend is given work, which ends the tracer's; or is known to have finished, which begins it. */
void ggscope_wall_occupy(const struct ggscope_backend *backend);
void ggscope_wall_release(const struct ggscope_backend *backend);
/* A copy has just ended. */
void ggscope_wall_copied(uint64_t start_ns, uint64_t elapsed_ns);

#endif
