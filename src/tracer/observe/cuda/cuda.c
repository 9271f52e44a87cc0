/* ggml's CUDA backend, through the driver's calls, which include the launches inside cuBLAS.
 *
 * CUPTI's callbacks see those calls and its records time them, but it slows the program. So once our own hooks on the
 * driver have seen the same launches as CUPTI in a split of some sizes, they take its place in the untimed runs. */
#include "tracer/observe/observer.h"

#ifdef GGSCOPE_HAVE_CUPTI

#include <pthread.h>
#include <stdlib.h>

#include "tracer/observe/compile.h"
#include "tracer/observe/cuda/calls.h"
#include "tracer/observe/cuda/events.h"
#include "tracer/observe/cuda/functions.h"
#include "tracer/observe/cuda/replay.h"
#include "tracer/observe/cuda/timer.h"
#include "tracer/observe/cuda/twins.h"

/* What CUPTI's record of a launch costs the program, on an H100. */
#define RECORD_COST_NS 4000
#define CLASS_SLOTS 1021

/* A watch's `data`. */
struct timers {
    struct ggscope_cuda_timer *launches;
    struct ggscope_cuda_events busy;
};

static struct ggscope_cupti cupti;
static pthread_mutex_t captures_lock = PTHREAD_MUTEX_INITIALIZER;
static struct ggscope_captures captures;
static bool has_times;
/* The size classes in which the hooks have seen every launch. A library may have a way to the driver that passes them
 * by. */
static _Atomic uint64_t agreed_classes[CLASS_SLOTS];

/* Of the calling thread's run. */
static GGSCOPE_THREAD_LOCAL struct thread {
    bool hears_cupti; /* otherwise the hooks tell of the launches */
    bool has_kernel;
    bool should_detach;     /* as the current call leaves */
    const void *executable; /* the program's, while a replay is hooked */
    uint64_t timing_period; /* as that began */
    uint64_t hook_count, callback_count;
} thread;

static bool times_launches(const struct ggscope_watch *watch)
{
    /* A stepped node is timed from the host. */
    return watch->run.timed && watch->run.attribution != GGSCOPE_ATTRIBUTION_ALONE && watch->data;
}

static void see_call(struct ggscope_watch *watch, enum ggscope_cuda_role role, bool is_entering, const void *executable)
{
    if (role == GGSCOPE_CUDA_LOAD && is_entering) {
        ggscope_compile_begin();
    } else if (role == GGSCOPE_CUDA_LOAD) {
        ggscope_compile_end(1);
    } else if (role == GGSCOPE_CUDA_REPLAY && is_entering) {
        pthread_mutex_lock(&captures_lock);
        ggscope_captures_launch(&captures, executable, &watch->run);
        pthread_mutex_unlock(&captures_lock);
    } else if (is_entering) {
        ggscope_run_launch(&watch->run, role == GGSCOPE_CUDA_KERNEL ? GGSCOPE_LAUNCH_KERNEL : GGSCOPE_LAUNCH_TRANSFER);
    }
}

static void on_callback(enum ggscope_cuda_role role, const CUpti_CallbackData *call)
{
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_cuda);
    bool is_entering = call->callbackSite == CUPTI_API_ENTER, is_replay = role == GGSCOPE_CUDA_REPLAY;

    if (is_replay && !thread.executable && ggscope_cuda_timing_period() % 2 == 1)
        ggscope_cuda_calls_stay(); /* it has passed the hooks by, so CUPTI rewrites the program's own executable */
    if (!watch || !thread.hears_cupti)
        return;

    size_t launch_count = watch->run.launch_count;
    const void *executable = is_replay ? ((const cuGraphLaunch_params *)call->functionParams)->hGraph : NULL;
    see_call(watch, role, is_entering, thread.executable ? thread.executable : executable);
    thread.callback_count += is_entering && role != GGSCOPE_CUDA_LOAD;
    if (times_launches(watch) && is_entering && is_replay)
        ggscope_cuda_timer_replay(((struct timers *)watch->data)->launches, call->correlationId, &watch->run);
    else if (times_launches(watch) && watch->run.launch_count > launch_count)
        ggscope_cuda_timer_launch(((struct timers *)watch->data)->launches, call->correlationId, &watch->run);
    if (!is_entering && thread.should_detach && role != GGSCOPE_CUDA_LOAD)
        thread.hears_cupti = !ggscope_cuda_calls_detach();
}

static void follow_graphs(const struct ggscope_cuda_driver_call *call, bool is_in_run)
{
    if (call->is_entering && call->role != GGSCOPE_CUDA_INSTANTIATE)
        ggscope_twins_forget(call->first);
    else if (call->has_succeeded && is_in_run && call->role != GGSCOPE_CUDA_DISCARD)
        ggscope_twins_set_graph(call->role == GGSCOPE_CUDA_UPDATE ? call->first : *(void **)call->first, call->second);
}

/* This is for every replay in the process, since CUPTI rewrites them all. */
static void protect_executable(struct ggscope_cuda_driver_call *call)
{
    if (call->is_entering) {
        thread.executable = call->first;
        thread.timing_period = ggscope_cuda_timing_period();

        void *twin = thread.timing_period % 2 == 1 ? ggscope_twins_get(call->first) : NULL;
        call->first = twin ? twin : call->first;
        return;
    }

    bool was_recorded = thread.timing_period % 2 == 1 || thread.timing_period != ggscope_cuda_timing_period();
    if (was_recorded && call->first == thread.executable)
        ggscope_cuda_calls_stay();
    thread.executable = NULL;
}

/* The device's work starts with the run's first kernel, or if that is only captured, with the replay. */
static void see_start(struct ggscope_watch *watch, const struct ggscope_cuda_driver_call *call)
{
    if (watch->run.timed || ggscope_cuda_stream_may_be_capturing(call->stream))
        return;
    thread.should_detach = thread.hears_cupti && ggscope_cuda_timing_period() % 2 == 0 &&
                           ggscope_cuda_calls_prepare_to_detach(ggscope_twins_destroy_all);
    if (watch->run.measures_busy && watch->data) {
        /* CUPTI holds up a replay, and its own departure, while the device waits. */
        watch->run.busy_is_upper_bound =
            thread.should_detach || (thread.hears_cupti && call->role == GGSCOPE_CUDA_REPLAY);
        ggscope_cuda_events_begin(&((struct timers *)watch->data)->busy, call->stream);
    }
}

static void on_hook(struct ggscope_cuda_driver_call *call)
{
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_cuda);
    bool is_replay = call->role == GGSCOPE_CUDA_REPLAY;

    if (call->role > GGSCOPE_CUDA_LOAD) {
        follow_graphs(call, watch != NULL);
        return;
    }
    if (is_replay)
        protect_executable(call);
    if (!watch)
        return;
    if (!thread.hears_cupti)
        see_call(watch, call->role, call->is_entering, thread.executable);
    thread.should_detach = false;
    if (!call->is_entering || call->role == GGSCOPE_CUDA_LOAD)
        return;
    thread.hook_count++;
    if (is_replay || (call->role == GGSCOPE_CUDA_KERNEL && !thread.has_kernel))
        see_start(watch, call);
    thread.has_kernel = thread.has_kernel || call->role == GGSCOPE_CUDA_KERNEL;
}

static _Atomic uint64_t *slot_of(const struct ggscope_run *run)
{
    return &agreed_classes[run->size_class % CLASS_SLOTS];
}

static struct timers *new_timers(void)
{
    struct timers *timers = calloc(1, sizeof *timers);

    if (timers && (timers->launches = ggscope_cuda_timer_new()))
        return timers;
    free(timers);
    return NULL;
}

static void begin(struct ggscope_watch *watch)
{
    bool is_stepped = watch->run.attribution == GGSCOPE_ATTRIBUTION_ALONE;
    bool hooks_suffice = !is_stepped && watch->run.size_class && *slot_of(&watch->run) == watch->run.size_class;
    bool is_attached = ggscope_cuda_calls_hold(watch->run.timed || !hooks_suffice);

    thread = (struct thread){ .hears_cupti = is_attached };
    if (!watch->data && !is_stepped && (watch->run.timed || watch->run.measures_busy))
        watch->data = new_timers();
    if (times_launches(watch))
        ggscope_cuda_timer_begin(((struct timers *)watch->data)->launches);
    else if (has_times)
        ggscope_cuda_timing_pause();
}

static void end(struct ggscope_watch *watch)
{
    if (watch->run.measures_busy && watch->data)
        ggscope_cuda_events_end(&((struct timers *)watch->data)->busy);
    if (ggscope_run_has_node_without_launch(&watch->run)) {
        *slot_of(&watch->run) = 0;
        watch->run.incomplete |= !thread.hears_cupti; /* only CUPTI can tell a fallback from a launch that was missed */
    } else if (thread.hears_cupti && thread.hook_count != thread.callback_count) {
        *slot_of(&watch->run) = 0;
    } else if (thread.hears_cupti && (thread.has_kernel || watch->run.launch_count == thread.hook_count)) {
        *slot_of(&watch->run) = watch->run.size_class; /* a replay alone would prove nothing */
    }
    ggscope_cuda_calls_leave();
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
        else if (!ggscope_cuda_calls_start(&cupti, on_callback))
            failure = "CUPTI would not start; another profiler may be using it, or it does not suit this driver";
        has_times = !failure && timed && ggscope_cuda_timing_start(&cupti);
        if (!failure && ggscope_cuda_functions_find())
            ggscope_cuda_driver_listen(on_hook);
    }
    choice->observer = failure ? NULL : &ggscope_observer_cuda;
    choice->must_step = !failure && timed && !has_times;
    choice->why = choice->must_step ? "CUPTI gives no activity records on this system" : failure;
    return true;
}

static uint64_t timing_cost_ns(size_t launch_count)
{
    return launch_count * RECORD_COST_NS + ggscope_cuda_calls_switching_cost_ns();
}

static bool collect(struct ggscope_watch *watch, bool is_last_chance)
{
    struct timers *timers = watch->data;

    if (timers && watch->run.measures_busy)
        ggscope_cuda_events_read(&timers->busy, &watch->run);
    return !times_launches(watch) || ggscope_cuda_timer_read(timers->launches, &watch->run, is_last_chance);
}

static void release(struct ggscope_watch *watch)
{
    struct timers *timers = watch->data;

    ggscope_cuda_timer_free(timers->launches);
    ggscope_cuda_events_free(&timers->busy);
    free(timers);
    watch->data = NULL;
}

const struct ggscope_observer ggscope_observer_cuda = {
    .name = "cuda",
    .attribution = GGSCOPE_ATTRIBUTION_WALK,
    .claim = claim,
    .timing_cost_ns = timing_cost_ns,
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
