#ifdef GGSCOPE_HAVE_CUPTI

#include "tracer/observe/cuda/events.h"

#include <cuda.h>

#include "base/clock.h"
#include "os/interpose.h"

static struct {
    CUresult (*create)(void **event, unsigned flags);
    CUresult (*destroy)(void *event);
    CUresult (*record)(void *event, void *stream);
    CUresult (*elapsed_time)(float *milliseconds, void *start, void *end);
    CUresult (*is_capturing)(void *stream, CUstreamCaptureStatus *status);
} driver;

void ggscope_cuda_events_start(void)
{
    void *library = ggscope_os_library_open("libcuda.so.1", GGSCOPE_OS_IF_LOADED);

#define FIND(member, name) \
    (driver.member = (__typeof__(driver.member))ggscope_os_function_at(ggscope_os_symbol(name, library)))
    if (library && FIND(create, "cuEventCreate") && FIND(destroy, "cuEventDestroy_v2") &&
        FIND(record, "cuEventRecord") && FIND(elapsed_time, "cuEventElapsedTime"))
        FIND(is_capturing, "cuStreamIsCapturing");
#undef FIND
    ggscope_os_loader_error();
}

bool ggscope_cuda_stream_may_be_capturing(void *stream)
{
    CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;

    return !stream || !driver.is_capturing || driver.is_capturing(stream, &status) != CUDA_SUCCESS ||
           status != CU_STREAM_CAPTURE_STATUS_NONE;
}

static bool record(void **event, void *stream)
{
    return (*event || driver.create(event, CU_EVENT_DEFAULT) == CUDA_SUCCESS) &&
           driver.record(*event, stream) == CUDA_SUCCESS;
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

    if (events->is_complete && driver.elapsed_time(&elapsed_ms, events->before, events->after) == CUDA_SUCCESS) {
        run->device_ns = run->busy_ns = (uint64_t)((double)elapsed_ms * 1e6);
        /* A device that finished soon after the last launch has probably been waiting for launches. */
        run->busy_is_upper_bound = run->busy_is_upper_bound || run->busy_ns < events->launching_ns * 5 / 4;
    }
    events->is_complete = false;
}

void ggscope_cuda_events_free(struct ggscope_cuda_events *events)
{
    if (events->before)
        driver.destroy(events->before);
    if (events->after)
        driver.destroy(events->after);
    *events = (struct ggscope_cuda_events){ 0 };
}

#endif
