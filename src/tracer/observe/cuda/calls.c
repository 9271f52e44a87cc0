#ifdef GGSCOPE_HAVE_CUPTI

#include "tracer/observe/cuda/calls.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "base/clock.h"

#define MAX_CALLBACKS 2048

/* Detaching and attaching again may take one part in so many of the time. */
#define SWITCHING_SHARE 50
#define SWITCHING_CREDIT_NS 2000000000U

static const struct ggscope_cupti *cupti;
static ggscope_cuda_listener listener;
static unsigned char roles[MAX_CALLBACKS];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static CUpti_SubscriberHandle subscriber; /* NULL while the callbacks are off */
static atomic_bool can_detach;
static size_t holder_count;
static bool is_needed_by_holder;
static uint64_t attaching_ns, detaching_ns; /* the last time */
static uint64_t paid_off_ns;                /* when the time spent switching will be down to its share */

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

    if (cupti->GetCallbackName(CUPTI_CB_DOMAIN_DRIVER_API, id, &name) != CUPTI_SUCCESS ||
        ggscope_cuda_role_of(name) > GGSCOPE_CUDA_LOAD)
        return GGSCOPE_CUDA_IGNORED;
    return ggscope_cuda_role_of(name);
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

bool ggscope_cuda_calls_start(const struct ggscope_cupti *library, ggscope_cuda_listener function)
{
    uint32_t version = 0;

    cupti = library;
    listener = function;
    /* Detaching is not known to be safe with graphs in older versions, and would end another user's session too. */
    can_detach = !cupti->is_shared && cupti->GetVersion(&version) == CUPTI_SUCCESS && version >= 130000;
    for (CUpti_CallbackId id = 1; id < MAX_CALLBACKS; id++)
        roles[id] = (unsigned char)role_of(id);
    return subscribe();
}

/* Gives the time since `start_ns`. */
static uint64_t charge_switching(uint64_t start_ns)
{
    uint64_t elapsed_ns = ggscope_now_ns() - start_ns;

    paid_off_ns = (paid_off_ns > start_ns ? paid_off_ns : start_ns) + elapsed_ns * SWITCHING_SHARE;
    return elapsed_ns;
}

bool ggscope_cuda_calls_hold(bool is_needed)
{
    pthread_mutex_lock(&lock);
    if (!subscriber && is_needed) {
        uint64_t start_ns = ggscope_now_ns();
        subscribe();
        attaching_ns = charge_switching(start_ns);
    }

    bool is_attached = subscriber != NULL;
    is_needed_by_holder = is_needed || (is_needed_by_holder && holder_count > 0);
    holder_count++;
    pthread_mutex_unlock(&lock);
    return is_attached;
}

void ggscope_cuda_calls_leave(void)
{
    pthread_mutex_lock(&lock);
    holder_count--;
    pthread_mutex_unlock(&lock);
}

void ggscope_cuda_calls_stay(void)
{
    can_detach = false;
}

static bool should_detach(void)
{
    return subscriber && can_detach && holder_count == 1 && !is_needed_by_holder &&
           ggscope_now_ns() + SWITCHING_CREDIT_NS >= paid_off_ns;
}

bool ggscope_cuda_calls_prepare_to_detach(void (*prepare)(void))
{
    pthread_mutex_lock(&lock);
    bool result = should_detach();
    if (result)
        prepare();
    pthread_mutex_unlock(&lock);
    return result;
}

bool ggscope_cuda_calls_detach(void)
{
    uint64_t start_ns = ggscope_now_ns();

    pthread_mutex_lock(&lock);
    if (should_detach()) {
        if (cupti->Finalize() == CUPTI_SUCCESS)
            subscriber = NULL;
        else
            can_detach = false;
        detaching_ns = charge_switching(start_ns);
    }

    bool is_detached = !subscriber;
    pthread_mutex_unlock(&lock);
    return is_detached;
}

uint64_t ggscope_cuda_calls_switching_cost_ns(void)
{
    pthread_mutex_lock(&lock);
    /* Until CUPTI has been attached a second time, that is taken to cost as much as detaching. */
    uint64_t cost_ns = subscriber ? 0 : detaching_ns + (attaching_ns ? attaching_ns : detaching_ns);
    pthread_mutex_unlock(&lock);
    return cost_ns;
}

#endif
