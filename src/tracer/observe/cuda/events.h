/* How long a run keeps its device busy, from an event before its first kernel and one after its last. */
#ifndef GGSCOPE_TRACER_OBSERVE_CUDA_EVENTS_H
#define GGSCOPE_TRACER_OBSERVE_CUDA_EVENTS_H

#include "tracer/observe/run.h"

/* Those of one run at a time. Start from { 0 }. */
struct ggscope_cuda_events {
    void *before, *after;
    void *stream; /* NULL until `before` is recorded */
    uint64_t began_ns, launching_ns;
    bool is_complete;
};

/* `stream` must not be capturing, or the event would become part of the graph. */
void ggscope_cuda_events_begin(struct ggscope_cuda_events *events, void *stream);
void ggscope_cuda_events_end(struct ggscope_cuda_events *events);

/* Once the device has finished: fills in the run's busy time if it was measured, and is ready for another run. */
void ggscope_cuda_events_read(struct ggscope_cuda_events *events, struct ggscope_run *run);
void ggscope_cuda_events_free(struct ggscope_cuda_events *events);

#endif
