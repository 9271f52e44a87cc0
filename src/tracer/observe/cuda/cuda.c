/* ggml's CUDA backend, through CUPTI's callbacks on the driver, which also see the launches inside cuBLAS. */
#include "tracer/observe/observer.h"

#ifdef GGSCOPE_HAVE_CUPTI

#include <errno.h>
#include <pthread.h>

#include "tracer/observe/compile.h"
#include "tracer/observe/cuda/calls.h"
#include "tracer/observe/cuda/replay.h"
#include "tracer/observe/cuda/timer.h"

static struct ggscope_cupti cupti;
static pthread_mutex_t captures_lock = PTHREAD_MUTEX_INITIALIZER;
static struct ggscope_captures captures;

/* While CUPTI is detached, replays are seen through the hook on the runtime. The code that asked about nodes in a run
 * that only replayed is the backend's dry run; a question from any other code means that launches are coming. */
static _Atomic(const void *) dry_run_caller;
static atomic_bool has_missed_launches;
static bool has_times;

static GGSCOPE_THREAD_LOCAL struct {
    bool listens;
    bool has_launched;
    bool has_replayed;
    bool is_in_hook;
} thread;

static void see_replay(struct ggscope_watch *watch, const void *executable)
{
    thread.has_replayed = true;
    pthread_mutex_lock(&captures_lock);
    ggscope_captures_launch(&captures, executable, &watch->run);
    pthread_mutex_unlock(&captures_lock);
}

static bool can_do_without_callbacks(const struct ggscope_watch *watch)
{
    return thread.is_in_hook && !thread.has_launched && !has_missed_launches &&
           watch->run.attribution != GGSCOPE_ATTRIBUTION_ALONE;
}

static void see_call(enum ggscope_cuda_role role, const CUpti_CallbackData *call)
{
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_cuda);
    struct ggscope_cuda_timer *timer = watch && watch->run.timed ? watch->data : NULL;
    bool is_entering = call->callbackSite == CUPTI_API_ENTER;

    if (!watch || !thread.listens)
        return;
    if (role == GGSCOPE_CUDA_LOAD && is_entering) {
        ggscope_compile_begin();
    } else if (role == GGSCOPE_CUDA_LOAD) {
        ggscope_compile_end(1);
    } else if (role == GGSCOPE_CUDA_REPLAY && is_entering) {
        see_replay(watch, ((const cuGraphLaunch_params *)call->functionParams)->hGraph);
        if (timer)
            ggscope_cuda_timer_replay(timer, call->correlationId, &watch->run);
    } else if (role == GGSCOPE_CUDA_REPLAY && can_do_without_callbacks(watch)) {
        dry_run_caller = watch->run.cursor_caller;
        ggscope_cuda_calls_detach_if_quiet();
    } else if (is_entering) {
        enum ggscope_launch_kind kind = role == GGSCOPE_CUDA_KERNEL ? GGSCOPE_LAUNCH_KERNEL : GGSCOPE_LAUNCH_TRANSFER;
        thread.has_launched = true;
        if (ggscope_run_launch(&watch->run, kind) && timer)
            ggscope_cuda_timer_launch(timer, call->correlationId, &watch->run);
    }
}

GGSCOPE_HOOK cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream);

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream)
{
    GGSCOPE_REAL(cudaGraphLaunch);
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_cuda);

    if (watch && !thread.listens) {
        int saved_errno = errno;
        see_replay(watch, executable);
        errno = saved_errno;
    }
    thread.is_in_hook = true;
    cudaError_t status = real(executable, stream);
    thread.is_in_hook = false;
    return status;
}

static void listen_if_walking(struct ggscope_watch *watch, const struct ggml_tensor *tensor, const void *caller)
{
    if (caller == dry_run_caller && (tensor != watch->run.nodes[0] || watch->run.cursor == GGSCOPE_NO_NODE))
        return;

    int saved_errno = errno;
    watch->on_is_empty = NULL;
    thread.listens = ggscope_cuda_calls_hold(true);
    errno = saved_errno;
}

static void begin(struct ggscope_watch *watch)
{
    /* A stepped node is timed from the host. */
    bool is_whole = watch->run.attribution != GGSCOPE_ATTRIBUTION_ALONE;

    thread.has_launched = thread.has_replayed = false;
    thread.listens = ggscope_cuda_calls_hold(!is_whole || has_missed_launches);
    if (!thread.listens)
        watch->on_is_empty = listen_if_walking;
    if (is_whole && watch->run.timed && (watch->data || (watch->data = ggscope_cuda_timer_new())))
        ggscope_cuda_timer_begin(watch->data);
    else if (has_times)
        ggscope_cuda_timing_pause();
}

static void end(struct ggscope_watch *watch)
{
    if (thread.listens)
        ggscope_cuda_calls_leave(thread.has_replayed && !thread.has_launched);
    else if (!thread.has_replayed)
        has_missed_launches = watch->run.incomplete = true;
    thread.listens = false;
}

static bool claim(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_observer_choice *choice)
{
    static bool was_tried;
    static const char *failure;

    if (!ggscope_backend_is(ggml, device, "CUDA"))
        return false;
    if (!was_tried) {
        was_tried = true;
        if (!ggscope_cupti_open(ggscope_backend_module(ggml, device), &cupti))
            failure = cupti.failure;
        else if (!ggscope_cuda_calls_start(&cupti, see_call, !timed))
            failure = "CUPTI would not start; another profiler may be using it, or it does not suit this driver";
        has_times = !failure && timed && ggscope_cuda_timing_start(&cupti);
    }
    choice->observer = failure ? NULL : &ggscope_observer_cuda;
    choice->must_step = !failure && timed && !has_times;
    choice->why = choice->must_step ? "CUPTI gives no activity records on this system" : failure;
    return true;
}

static bool collect(struct ggscope_watch *watch, bool urgent)
{
    return !watch->data || watch->run.attribution == GGSCOPE_ATTRIBUTION_ALONE ||
           ggscope_cuda_timer_read(watch->data, &watch->run, urgent);
}

static void release(struct ggscope_watch *watch)
{
    ggscope_cuda_timer_free(watch->data);
    watch->data = NULL;
}

const struct ggscope_observer ggscope_observer_cuda = {
    .name = "cuda",
    .attribution = GGSCOPE_ATTRIBUTION_WALK,
    .sample_period = 17,
    .claim = claim,
    .begin = begin,
    .end = end,
    .collect = collect,
    .release = release,
};

#else

static bool claim(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_observer_choice *choice)
{
    (void)timed;
    if (!ggscope_backend_is(ggml, device, "CUDA"))
        return false;
    choice->why = "ggscope was built without CUPTI's headers; install the CUDA toolkit and build it again";
    return true;
}

const struct ggscope_observer ggscope_observer_cuda = { .name = "cuda",
                                                        .attribution = GGSCOPE_ATTRIBUTION_NONE,
                                                        .claim = claim };

#endif
