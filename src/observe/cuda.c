/* ggml's CUDA backend, through CUPTI's callbacks on the driver, which also see the launches inside cuBLAS. */
#include "observe/observer.h"

#ifdef GGSCOPE_HAVE_CUPTI

#include <errno.h>
#include <pthread.h>
#include <string.h>

#include "base/array.h"
#include "base/text.h"
#include "observe/compile.h"
#include "observe/cuda_timer.h"
#include "observe/replay.h"

#define MAX_CALLBACKS 2048

enum role {
    IGNORED,
    KERNEL,
    TRANSFER,
    REPLAY,
    LOAD
};

/* By name, so that functions newer than our headers are seen too. */
static const struct {
    const char *prefix;
    enum role role;
} roles_by_name[] = {
    { "cuLaunchKernel", KERNEL },   { "cuLaunchCooperativeKernel", KERNEL },
    { "cuMemcpy", TRANSFER },       { "cuMemset", TRANSFER },
    { "cuGraphLaunch", REPLAY },    { "cuModuleLoad", LOAD },
    { "cuLibraryLoad", LOAD },      { "cuLibraryGetModule", LOAD },
    { "cuLibraryGetKernel", LOAD },
};

static struct ggscope_cupti cupti;
static unsigned char roles[MAX_CALLBACKS];
static pthread_mutex_t captures_lock = PTHREAD_MUTEX_INITIALIZER;
static struct ggscope_captures captures;

static void see_launch(struct ggscope_watch *watch, enum role role, const CUpti_CallbackData *call)
{
    struct ggscope_cuda_timer *timer = watch->run.timed ? watch->data : NULL;

    if (role == REPLAY) {
        pthread_mutex_lock(&captures_lock);
        ggscope_captures_launch(&captures, ((const cuGraphLaunch_params *)call->functionParams)->hGraph, &watch->run);
        pthread_mutex_unlock(&captures_lock);
        if (timer)
            ggscope_cuda_timer_replay(timer, call->correlationId, &watch->run);
    } else if (ggscope_run_launch(&watch->run, role == KERNEL ? GGSCOPE_LAUNCH_KERNEL : GGSCOPE_LAUNCH_TRANSFER) &&
               timer) {
        ggscope_cuda_timer_launch(timer, call->correlationId, &watch->run);
    }
}

static void CUPTIAPI on_call(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    struct ggscope_watch *watch = ggscope_watch_of(&ggscope_observer_cuda);
    const CUpti_CallbackData *call = data;
    int saved_errno = errno;

    (void)user;
    if (!watch || domain != CUPTI_CB_DOMAIN_DRIVER_API || id >= MAX_CALLBACKS)
        return;
    if (roles[id] == LOAD && call->callbackSite == CUPTI_API_ENTER)
        ggscope_compile_begin();
    else if (roles[id] == LOAD)
        ggscope_compile_end(1);
    else if (call->callbackSite == CUPTI_API_ENTER)
        see_launch(watch, roles[id], call);
    errno = saved_errno;
}

static enum role role_of(CUpti_CallbackId id)
{
    const char *name = NULL;

    if (cupti.GetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS || !name)
        return IGNORED;
    for (size_t i = 0; i < GGSCOPE_COUNT(roles_by_name); i++) {
        if (ggscope_starts_with(name, roles_by_name[i].prefix))
            return roles_by_name[i].role;
    }
    return IGNORED;
}

/* NULL, or why it failed. */
static const char *subscribe(const void *module)
{
    CUpti_SubscriberHandle subscriber;
    bool sees_kernels = false;

    if (!ggscope_cupti_open(module, &cupti))
        return "NVIDIA's libcupti was not found; install it (cuda-cupti), or name its file in GGSCOPE_CUPTI";
    if (cupti.Subscribe(&subscriber, on_call, NULL) != CUPTI_SUCCESS)
        return "CUPTI would not start; another profiler may be using it, or it does not suit this driver";
    for (CUpti_CallbackId id = 1; id < MAX_CALLBACKS; id++) {
        roles[id] = (unsigned char)role_of(id);
        if (roles[id] != IGNORED &&
            cupti.EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id) == CUPTI_SUCCESS)
            sees_kernels = sees_kernels || roles[id] == KERNEL;
    }
    return sees_kernels ? NULL : "CUPTI offers no callback for launches";
}

static bool claim(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_sight *sight)
{
    static bool was_tried;
    static const char *failure;
    static bool has_times;

    if (!ggscope_backend_is(ggml, device, "CUDA"))
        return false;
    if (!was_tried) {
        was_tried = true;
        failure = subscribe(ggml->backend_reg_name(ggml->backend_dev_backend_reg(device)));
        has_times = !failure && timed && ggscope_cuda_timing_start(&cupti);
    }
    sight->observer = failure ? NULL : &ggscope_observer_cuda;
    sight->must_step = !failure && timed && !has_times;
    sight->why = sight->must_step ? "CUPTI gives no activity records on this system" : failure;
    return true;
}

static void begin(struct ggscope_watch *watch)
{
    /* A stepped node is timed from the host. */
    if (watch->run.timed && watch->run.clue != GGSCOPE_CLUE_ALONE && !watch->data)
        watch->data = ggscope_cuda_timer_new();
}

static bool collect(struct ggscope_watch *watch, bool urgent)
{
    return !watch->data || ggscope_cuda_timer_read(watch->data, &watch->run, urgent);
}

static void release(struct ggscope_watch *watch)
{
    ggscope_cuda_timer_free(watch->data);
    watch->data = NULL;
}

const struct ggscope_observer ggscope_observer_cuda = {
    .name = "cuda",
    .clue = GGSCOPE_CLUE_WALK,
    .claim = claim,
    .begin = begin,
    .collect = collect,
    .release = release,
};

#else

static bool claim(const struct ggscope_ggml *ggml, struct ggml_backend_device *device, bool timed,
                  struct ggscope_sight *sight)
{
    (void)timed;
    if (!ggscope_backend_is(ggml, device, "CUDA"))
        return false;
    sight->why = "ggscope was built without CUPTI's headers; install the CUDA toolkit and build it again";
    return true;
}

const struct ggscope_observer ggscope_observer_cuda = { .name = "cuda", .clue = GGSCOPE_CLUE_NONE, .claim = claim };

#endif
