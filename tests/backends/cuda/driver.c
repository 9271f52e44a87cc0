#ifdef GGSCOPE_HAVE_CUPTI

#include "mock.h"

#include <stdlib.h>
#include <string.h>

#pragma GCC visibility push(default)
#include <cupti.h>
#pragma GCC visibility pop

#define RECORD_COST_NS 2000
#define MOST_RECORDS 256

static const char *const functions[] = {
    [CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel] = "cuLaunchKernel",
    [CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeerAsync] = "cuMemcpyPeerAsync",
    [CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch] = "cuGraphLaunch",
};

union record {
    CUpti_ActivityKernel9 kernel;
    CUpti_ActivityMemcpyPtoP4 copy;
};

static struct cupti {
    CUpti_CallbackFunc callback;
    CUpti_BuffersCallbackRequestFunc give_buffer;
    CUpti_BuffersCallbackCompleteFunc take_buffer;
    bool records_kernels, records_peer_copies;
    struct {
        union record record;
        const struct mock_stream *unfinished_on;
    } held[MOST_RECORDS];
    size_t held_count, dropped_count;
} cupti;
static uint32_t call_id;
static uint64_t session = 1;

long mock_setting(const char *name)
{
    const char *value = getenv(name);

    return value ? strtol(value, NULL, 10) : 0;
}

bool mock_cupti_is_attached(void)
{
    return cupti.callback != NULL;
}

/* ---- The driver ---- */

static void call_back(CUpti_CallbackId function, CUpti_ApiCallbackSite site, const void *parameters)
{
    call_id += site == CUPTI_API_ENTER;

    const CUpti_CallbackData call = { .callbackSite = site, .functionParams = parameters, .correlationId = call_id };
    if (cupti.callback)
        cupti.callback(NULL, CUPTI_CB_DOMAIN_DRIVER_API, function, &call);
}

static void execute(const struct mock_kernel *kernel, struct mock_stream *stream, uint64_t order)
{
    bool is_recorded = kernel->is_peer_copy ? cupti.records_peer_copies : cupti.records_kernels;
    uint64_t start = order > 1 && mock_setting("MOCK_OVERLAP") ? stream->last_start_ns : stream->clock_ns;
    union record record;

    stream->last_start_ns = stream->clock_ns;
    stream->clock_ns += kernel->duration_ns + (is_recorded ? RECORD_COST_NS : 0);
    if (!is_recorded)
        return;
    if (cupti.held_count == MOST_RECORDS || (mock_setting("MOCK_DROP") && strcmp(kernel->name, "MUL_MAT") == 0)) {
        cupti.dropped_count++;
        return;
    }
#define FIELDS .start = start, .end = stream->clock_ns, .correlationId = call_id, .graphNodeId = order
    if (kernel->is_peer_copy)
        record.copy = (CUpti_ActivityMemcpyPtoP4){ .kind = CUPTI_ACTIVITY_KIND_MEMCPY2, FIELDS };
    else
        record.kernel =
            (CUpti_ActivityKernel9){ .kind = CUPTI_ACTIVITY_KIND_CONCURRENT_KERNEL, .name = kernel->name, FIELDS };
    cupti.held[cupti.held_count].record = record;
    cupti.held[cupti.held_count++].unfinished_on = stream;
}

int mock_launch(const struct mock_kernel *kernel, unsigned x, unsigned y, unsigned z, unsigned width, unsigned height,
                unsigned depth, unsigned shared_bytes, struct mock_stream *stream, void **parameters, void **extra)
{
    CUpti_CallbackId function =
        kernel->is_peer_copy ? CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeerAsync : CUPTI_DRIVER_TRACE_CBID_cuLaunchKernel;

    /* A hook must pass all eleven arguments on. */
    if (x != 1 || y != 2 || z != 3 || width != 4 || height != 5 || depth != 6 || shared_bytes != 7 ||
        parameters + 1 != extra)
        abort();
    call_back(function, CUPTI_API_ENTER, NULL);
    if (stream->capture)
        stream->capture->kernels[stream->capture->count++] = *kernel;
    else
        execute(kernel, stream, 0);
    call_back(function, CUPTI_API_EXIT, NULL);
    return 0;
}

static int upload(void)
{
    call_back(CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeerAsync, CUPTI_API_ENTER, NULL);
    call_back(CUPTI_DRIVER_TRACE_CBID_cuMemcpyPeerAsync, CUPTI_API_EXIT, NULL);
    return 0;
}

int mock_launch_graph(struct mock_graph *graph, struct mock_stream *stream)
{
    const cuGraphLaunch_params parameters = { .hGraph = (CUgraphExec)graph };

    call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, CUPTI_API_ENTER, &parameters);
    if (graph->rewritten_by && graph->rewritten_by != session)
        abort();
    if (cupti.records_kernels)
        graph->rewritten_by = session;
    else if (graph->rewritten_by)
        stream->clock_ns += graph->count * RECORD_COST_NS;
    for (size_t i = 0; i < graph->count; i++)
        execute(&graph->kernels[i], stream, i + 1);
    call_back(CUPTI_DRIVER_TRACE_CBID_cuGraphLaunch, CUPTI_API_EXIT, &parameters);
    return 0;
}

void mock_synchronize(struct mock_stream *stream)
{
    for (size_t i = 0; i < cupti.held_count; i++)
        cupti.held[i].unfinished_on = cupti.held[i].unfinished_on == stream ? NULL : cupti.held[i].unfinished_on;
}

/* NOLINTBEGIN(misc-unused-parameters,readability-*-parameter*) */
#pragma GCC diagnostic ignored "-Wunused-parameter"

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph, unsigned long long flags)
{
    static int count;
    struct mock_graph *copy = count++ && mock_setting("MOCK_NO_TWINS") ? NULL : malloc(sizeof *copy);

    if (!copy)
        return CUDA_ERROR_INVALID_VALUE;
    *copy = *(struct mock_graph *)graph;
    *executable = (CUgraphExec)copy;
    return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
    free(executable);
    return CUDA_SUCCESS;
}

CUresult cuGetProcAddress(const char *name, void **function, int version, cuuint64_t flags,
                          CUdriverProcAddressQueryResult *result)
{
    *function = strcmp(name, "cuGraphLaunch") == 0    ? (void *)mock_launch_graph
                : strcmp(name, "cuMemcpyAsync") == 0  ? (void *)upload
                : strcmp(name, "cuLaunchKernel") == 0 ? (void *)mock_launch
                                                      : (void *)cuGraphInstantiateWithFlags;
    return CUDA_SUCCESS;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus *status)
{
    *status = ((struct mock_stream *)stream)->capture ? CU_STREAM_CAPTURE_STATUS_ACTIVE : CU_STREAM_CAPTURE_STATUS_NONE;
    return CUDA_SUCCESS;
}

CUresult cuEventCreate(CUevent *event, unsigned flags)
{
    uint64_t *time_ns = calloc(1, sizeof *time_ns);

    *event = (CUevent)time_ns;
    return CUDA_SUCCESS;
}

CUresult cuEventDestroy(CUevent event)
{
    free(event);
    return CUDA_SUCCESS;
}

CUresult cuEventRecord(CUevent event, CUstream stream)
{
    if (((struct mock_stream *)stream)->capture)
        abort();
    *(uint64_t *)event = ((struct mock_stream *)stream)->clock_ns;
    return CUDA_SUCCESS;
}

#undef cuEventElapsedTime /* the drivers of CUDA 12 and 13 both have it under this name */
__attribute__((visibility("default"))) CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end);

CUresult cuEventElapsedTime(float *milliseconds, CUevent start, CUevent end)
{
    *milliseconds = (float)(*(uint64_t *)end - *(uint64_t *)start) / 1e6F;
    return CUDA_SUCCESS;
}

/* ---- CUPTI ---- */

#define DOES(name, parameters, statement) \
    CUptiResult cupti##name parameters    \
    {                                     \
        statement;                        \
        return CUPTI_SUCCESS;             \
    }

DOES(GetVersion, (uint32_t * version), *version = 130000)
DOES(GetResultString, (CUptiResult result, const char **text), *text = "a mock's result")
DOES(GetTimestamp, (uint64_t * now), *now = 1)
DOES(EnableCallback, (uint32_t on, CUpti_SubscriberHandle who, CUpti_CallbackDomain domain, CUpti_CallbackId id), )
DOES(Subscribe, (CUpti_SubscriberHandle * who, CUpti_CallbackFunc callback, void *user),
     (cupti.callback = callback, *who = (CUpti_SubscriberHandle)&cupti))
DOES(Unsubscribe, (CUpti_SubscriberHandle who), cupti.callback = NULL)
DOES(Finalize, (void), (memset(&cupti, 0, sizeof cupti), session++))
DOES(ActivityRegisterCallbacks, (CUpti_BuffersCallbackRequestFunc give, CUpti_BuffersCallbackCompleteFunc take),
     (cupti.give_buffer = give, cupti.take_buffer = take))
DOES(ActivityEnable, (CUpti_ActivityKind kind),
     (cupti.records_kernels = true, cupti.records_peer_copies |= kind == CUPTI_ACTIVITY_KIND_MEMCPY2))
DOES(ActivityDisable, (CUpti_ActivityKind kind), cupti.records_kernels = cupti.records_peer_copies = false)
DOES(ActivityGetNumDroppedRecords, (CUcontext context, uint32_t stream, size_t *count),
     (*count = cupti.dropped_count, cupti.dropped_count = 0))

CUptiResult cuptiGetCallbackName(CUpti_CallbackDomain domain, uint32_t id, const char **name)
{
    *name = id < sizeof functions / sizeof *functions ? functions[id] : NULL;
    return *name ? CUPTI_SUCCESS : CUPTI_ERROR_INVALID_PARAMETER;
}

CUptiResult cuptiActivityGetNextRecord(uint8_t *buffer, size_t size, CUpti_Activity **record)
{
    uint8_t *next = *record ? (uint8_t *)*record + sizeof(union record) : buffer;

    *record = (CUpti_Activity *)next;
    return next < buffer + size ? CUPTI_SUCCESS : CUPTI_ERROR_MAX_LIMIT_REACHED;
}

/* All devices share one buffer. Unforced, it is kept while any record is unfinished; forced, those have no times. */
CUptiResult cuptiActivityFlushAll(uint32_t flags)
{
    uint8_t *buffer = NULL;
    size_t size = 0, limit = 0;

    for (size_t i = 0; i < cupti.held_count; i++) {
        if (cupti.held[i].unfinished_on && flags != CUPTI_ACTIVITY_FLAG_FLUSH_FORCED)
            return CUPTI_SUCCESS;
        if (cupti.held[i].unfinished_on)
            cupti.held[i].record.kernel.start = cupti.held[i].record.kernel.end = 0;
    }
    cupti.give_buffer(&buffer, &size, &limit);
    for (size_t i = 0; i < cupti.held_count; i++)
        memcpy(buffer + i * sizeof(union record), &cupti.held[i].record, sizeof(union record));
    cupti.take_buffer(NULL, 0, buffer, size, cupti.held_count * sizeof(union record));
    cupti.held_count = 0;
    return CUPTI_SUCCESS;
}
/* NOLINTEND(misc-unused-parameters,readability-*-parameter*) */

#endif
