#include "tracer/core/device.h"

#include <pthread.h>
#include <stdlib.h>

#include "tracer/core/session.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ggscope_tracer_device head; /* only its `next` is used */
static struct ggscope_tracer_device *last_prepared = &head;
static atomic_bool has_unprepared;

static struct ggscope_tracer_device *after(const struct ggscope_tracer_device *device)
{
    return __atomic_load_n(&device->next, __ATOMIC_ACQUIRE);
}

static void after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
}

static struct ggscope_tracer_device *describe(struct ggml_backend_device *handle)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggscope_tracer_device *device = calloc(1, sizeof *device);

    if (!device)
        return NULL;
    /* A GPU is asked about nodes even after the program is done with it, so its module must stay. */
    ggscope_os_object_pin(ggscope_backend_module(ggml, handle));
    device->handle = handle;
    device->name = ggml->backend_dev_name(handle);
    device->type = ggscope_ggml_device_type(ggml, handle);
    return device;
}

/* The device, or else the last one. */
static struct ggscope_tracer_device *search(const struct ggml_backend_device *handle)
{
    struct ggscope_tracer_device *device = &head;

    while (device->handle != handle && after(device))
        device = after(device);
    return device;
}

bool ggscope_device_is_meta(struct ggml_backend_device *handle)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;

    return !ggml->backend_dev_backend_reg(handle) && ggscope_ggml_device_type(ggml, handle) == GGSCOPE_DEVICE_OTHER;
}

void ggscope_device_note_hidden_by_meta(void)
{
    ggscope_session_note(
        "This ggml hides the devices within a tensor-parallel one. Their work is missing from this trace.");
}

struct ggscope_tracer_device *ggscope_device_get(struct ggml_backend_device *handle)
{
    if (!handle)
        return NULL;

    struct ggscope_tracer_device *device = search(handle);
    if (device->handle == handle)
        return device;
    if (ggscope_device_is_meta(handle))
        return NULL;

    pthread_mutex_lock(&lock);
    struct ggscope_tracer_device *last = device = search(handle);
    if (last->handle != handle && (device = describe(handle))) {
        if (last == &head)
            pthread_atfork(NULL, NULL, after_fork);
        has_unprepared = true;
        __atomic_store_n(&last->next, device, __ATOMIC_RELEASE);
    }
    pthread_mutex_unlock(&lock);
    return device;
}

static void announce(struct ggscope_tracer_device *device, bool is_stepped, const char *why)
{
    GGSCOPE_EMIT(device_changed, device, is_stepped, why);
    device->is_stepped = is_stepped;
}

/* Whether it is known beforehand that the backend's calls to ggml_is_empty will not be seen. */
static bool hides_walk(const struct ggscope_tracer_device *device)
{
    const struct ggscope_observer *observer = device->choice.observer;

    if (!observer || observer->attribution != GGSCOPE_ATTRIBUTION_WALK)
        return false;

    const void *module = ggscope_backend_module(&ggscope_session.ggml, device->handle);
    return ggscope_session.needs_tables ? !ggscope_os_object_calls_hook(module, "ggml_is_empty")
                                        : ggscope_os_object_bypasses_hook(module, "ggml_is_empty");
}

static void prepare(struct ggscope_tracer_device *device)
{
    const struct ggscope_session *session = &ggscope_session;
    struct ggscope_observer_choice *choice = &device->choice;

    ggscope_observer_choose(&session->ggml, device->handle, session->is_timed && !session->steps_all, choice);
    if (choice->observer && session->misses_splits && !session->steps_all)
        announce(device, true, "this ggml hides its own calls, and its backends' tables could not be used");
    else if (hides_walk(device) && !session->steps_all)
        announce(device, true, "it is linked or opened in a way that hides which node it has reached");
    else
        announce(device, session->steps_all || session->misses_splits || choice->must_step, choice->why);
}

void ggscope_devices_prepare(void)
{
    if (!has_unprepared)
        return;
    pthread_mutex_lock(&lock);
    while (last_prepared->next)
        prepare(last_prepared = last_prepared->next);
    has_unprepared = false;
    pthread_mutex_unlock(&lock);
}

void ggscope_device_step(struct ggscope_tracer_device *device, const char *why)
{
    if (!device->is_stepped)
        announce(device, true, why);
}

const struct ggscope_tracer_device *ggscope_device_after(const struct ggscope_tracer_device *previous)
{
    return after(previous ? previous : &head);
}

const struct ggscope_tracer_device *ggscope_gpu_after(const struct ggscope_tracer_device *previous)
{
    const struct ggscope_tracer_device *device = after(previous ? previous : &head);

    while (device && device->type != GGSCOPE_DEVICE_GPU && device->type != GGSCOPE_DEVICE_IGPU)
        device = after(device);
    return device;
}
