#include "tracer/observe/cuda/events.h"

#include "base/clock.h"
#include "tracer/observe/cuda/functions.h"

static bool record(void **event, void *stream)
{
    return (*event || ggscope_cuda.create_event(event, 0) == 0) && ggscope_cuda.record_event(*event, stream) == 0;
}

void ggscope_cuda_events_begin(struct ggscope_cuda_events *events, void *stream)
{
    events->stream = record(&events->before, stream) ? stream : NULL;
    events->began_ns = ggscope_now_ns();
}

void ggscope_cuda_events_end(struct ggscope_cuda_events *events)
{
    events->launching_ns = ggscope_now_ns() - events->began_ns;
    events->is_complete =
        !ggscope_cuda_stream_may_be_capturing(events->stream) && record(&events->after, events->stream);
    events->stream = NULL;
}

void ggscope_cuda_events_read(struct ggscope_cuda_events *events, struct ggscope_run *run)
{
    float elapsed_ms = 0;

    if (events->is_complete && ggscope_cuda.elapsed_time(&elapsed_ms, events->before, events->after) == 0) {
        run->device_ns = run->busy_ns = (uint64_t)((double)elapsed_ms * 1e6);
        /* A device that finished soon after the last launch has probably been waiting for launches. */
        run->busy_is_upper_bound = run->busy_is_upper_bound || run->busy_ns < events->launching_ns * 5 / 4;
    }
    events->is_complete = false;
}

void ggscope_cuda_events_free(struct ggscope_cuda_events *events)
{
    if (events->before)
        ggscope_cuda.destroy_event(events->before);
    if (events->after)
        ggscope_cuda.destroy_event(events->after);
    *events = (struct ggscope_cuda_events){ 0 };
}
