#ifdef GGSCOPE_HAVE_CUPTI

#include "tracer/observe/cuda/calls.h"

#include <errno.h>
#include <pthread.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/text.h"

#define MAX_CALLBACKS 2048

#define QUIET_RUNS 2

/* Detaching and attaching again costs about as much as 70 replays gain. It may take one part in so many of the time. */
#define SWITCHING_SHARE 25
#define SWITCHING_CREDIT_NS 1000000000U

/* By name, so that functions newer than our headers are seen too. */
static const struct {
    const char *prefix;
    enum ggscope_cuda_role role;
} roles_by_name[] = {
    { "cuLaunchKernel", GGSCOPE_CUDA_KERNEL }, { "cuLaunchCooperativeKernel", GGSCOPE_CUDA_KERNEL },
    { "cuMemcpy", GGSCOPE_CUDA_TRANSFER },     { "cuMemset", GGSCOPE_CUDA_TRANSFER },
    { "cuGraphLaunch", GGSCOPE_CUDA_REPLAY },  { "cuModuleLoad", GGSCOPE_CUDA_LOAD },
    { "cuLibraryLoad", GGSCOPE_CUDA_LOAD },
};

static const struct ggscope_cupti *cupti;
static ggscope_cuda_listener listener;
static unsigned char roles[MAX_CALLBACKS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_SubscriberHandle subscriber; /* NULL while the callbacks are off */
static bool can_detach;
static size_t holder_count;
static uint64_t quiet_count;
static uint64_t paid_off_ns; /* when the time spent switching will be down to its share */

static void CUPTIAPI on_call(void *user, CUpti_CallbackDomain domain, CUpti_CallbackId id, const void *data)
{
    int saved_errno = errno;

    (void)user;
    if (domain == CUPTI_CB_DOMAIN_DRIVER_API && id < MAX_CALLBACKS && roles[id] != GGSCOPE_CUDA_IGNORED)
        listener(roles[id], data);
    errno = saved_errno;
}

static enum ggscope_cuda_role role_of(CUpti_CallbackId id)
{
    const char *name = NULL;

    if (cupti->GetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS || !name)
        return GGSCOPE_CUDA_IGNORED;
    for (size_t i = 0; i < GGSCOPE_COUNT(roles_by_name); i++) {
        if (ggscope_starts_with(name, roles_by_name[i].prefix))
            return roles_by_name[i].role;
    }
    return GGSCOPE_CUDA_IGNORED;
}

static bool subscribe(void)
{
    bool sees_kernels = false;

    if (cupti->Subscribe(&subscriber, on_call, NULL) != CUPTI_SUCCESS) {
        subscriber = NULL;
        return false;
    }
    for (CUpti_CallbackId id = 1; id < MAX_CALLBACKS; id++) {
        if (roles[id] != GGSCOPE_CUDA_IGNORED &&
            cupti->EnableCallback(1, subscriber, CUPTI_CB_DOMAIN_DRIVER_API, id) == CUPTI_SUCCESS)
            sees_kernels = sees_kernels || roles[id] == GGSCOPE_CUDA_KERNEL;
    }
    return sees_kernels;
}

bool ggscope_cuda_calls_start(const struct ggscope_cupti *library, ggscope_cuda_listener function, bool may_detach)
{
    uint32_t version = 0;

    cupti = library;
    listener = function;
    /* Detaching is not known to be safe with graphs in older versions, and would end another user's session too. */
    can_detach = may_detach && !cupti->is_shared && cupti->GetVersion(&version) == CUPTI_SUCCESS && version >= 130000;
    for (CUpti_CallbackId id = 1; id < MAX_CALLBACKS; id++)
        roles[id] = (unsigned char)role_of(id);
    return subscribe();
}

static void charge_switching(uint64_t start_ns)
{
    paid_off_ns = (paid_off_ns > start_ns ? paid_off_ns : start_ns) + (ggscope_now_ns() - start_ns) * SWITCHING_SHARE;
}

bool ggscope_cuda_calls_hold(bool insist)
{
    pthread_mutex_lock(&lock);
    if (!subscriber && insist) {
        uint64_t start_ns = ggscope_now_ns();
        subscribe();
        charge_switching(start_ns);
    }

    bool is_attached = subscriber != NULL;
    holder_count += is_attached;
    pthread_mutex_unlock(&lock);
    return is_attached;
}

void ggscope_cuda_calls_leave(bool only_replayed)
{
    pthread_mutex_lock(&lock);
    holder_count--;
    quiet_count = only_replayed ? quiet_count + 1 : 0;
    pthread_mutex_unlock(&lock);
}

void ggscope_cuda_calls_detach_if_quiet(void)
{
    uint64_t start_ns = ggscope_now_ns();

    pthread_mutex_lock(&lock);
    if (can_detach && holder_count == 1 && quiet_count >= QUIET_RUNS && start_ns + SWITCHING_CREDIT_NS >= paid_off_ns) {
        can_detach = cupti->Finalize() == CUPTI_SUCCESS;
        subscriber = can_detach ? NULL : subscriber;
        charge_switching(start_ns);
    }
    pthread_mutex_unlock(&lock);
}

#endif
