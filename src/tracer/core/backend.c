#include "tracer/core/backend.h"

#include <stdlib.h>

#include "tracer/core/session.h"

/* A program that bypasses the hooks frees backends unseen. Past this many, states are taken back. */
#define STATE_LIMIT 256

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic(struct ggscope_backend *) states; /* only ever added to, at the front */
static const char no_backend_key = 0;

/* The parent's states may be locked by threads that the child lacks, and their submissions are the parent's to record.
 */
static void after_fork(void)
{
    pthread_mutex_init(&list_lock, NULL);
    states = NULL;
}

/* The program's backends may be gone by now, so this waits for none of them. */
static void at_exit(void)
{
    for (struct ggscope_backend *state = states; state; state = state->next) {
        if (pthread_mutex_trylock(&state->lock) == 0) {
            ggscope_submissions_collect(&state->submissions, GGSCOPE_LAST_CHANCE);
            GGSCOPE_EMIT(backend_idle, state);
            pthread_mutex_unlock(&state->lock);
        }
    }
}

static void clear(struct ggscope_backend *state)
{
    ggscope_submissions_collect(&state->submissions, GGSCOPE_LAST_CHANCE);
    ggscope_submissions_free(&state->submissions);
    ggscope_plans_free(&state->plans);
    GGSCOPE_EMIT(backend_idle, state);
    state->data = (struct ggscope_client_data){ 0 };
    state->device = NULL;
}

static struct ggscope_backend *try_key(const void *key)
{
    for (struct ggscope_backend *state = states; state; state = state->next) {
        if (state->key != key || pthread_mutex_trylock(&state->lock) != 0)
            continue;
        if (state->key == key)
            return state;
        pthread_mutex_unlock(&state->lock);
    }
    return NULL;
}

static struct ggscope_backend *find_key(const void *key)
{
    struct ggscope_backend *state = states;

    while (state && state->key != key)
        state = state->next;
    return state;
}

/* Gives it locked. */
static struct ggscope_backend *find_spare(void)
{
    static size_t turn;
    struct ggscope_backend *state = try_key(NULL);
    struct ggscope_backend *evicted = NULL;
    size_t count = 0;

    if (state)
        return state;
    for (state = states; state; state = state->next, count++)
        evicted = count == turn % STATE_LIMIT ? state : evicted;
    turn++;
    if (count >= STATE_LIMIT && pthread_mutex_trylock(&evicted->lock) == 0) {
        clear(evicted);
        return evicted;
    }
    if (!(state = calloc(1, sizeof *state)))
        return NULL;
    if (!states)
        pthread_atfork(NULL, NULL, after_fork);
    pthread_mutex_init(&state->lock, NULL);
    pthread_mutex_lock(&state->lock);
    state->next = states;
    states = state;
    return state;
}

static struct ggscope_backend *lock_key(const void *key)
{
    struct ggscope_backend *state = try_key(key);

    while (!state) {
        pthread_mutex_lock(&list_lock);
        struct ggscope_backend *taken = key == &no_backend_key ? NULL : find_key(key);
        if (!taken && (state = find_spare()))
            state->key = key;
        pthread_mutex_unlock(&list_lock);
        if (!taken)
            return state;
        pthread_mutex_lock(&taken->lock);
        if (taken->key == key)
            return taken;
        pthread_mutex_unlock(&taken->lock);
    }
    return state;
}

struct ggscope_backend *ggscope_backend_lock(struct ggml_backend *handle, struct ggml_backend_device *device)
{
    struct ggscope_backend *state = lock_key(handle ? (const void *)handle : &no_backend_key);

    if (!state || (state->device && state->device->handle == device))
        return state;

    clear(state); /* it is new, or another backend had this address */
    state->handle = handle;
    state->device = ggscope_device_get(device);
    if (!state->device) {
        ggscope_backend_unlock(&state);
        return NULL;
    }
    ggscope_devices_prepare();

    /* Registered after the driver's own handlers, so that it runs before them. */
    static atomic_bool watches_exit;
    const struct ggscope_observer *observer = state->device->choice.observer;
    if (observer && observer->collect && !atomic_exchange(&watches_exit, true))
        (void)atexit(at_exit);
    return state;
}

struct ggscope_backend *ggscope_backend_try_lock(struct ggml_backend *handle)
{
    return handle ? try_key(handle) : NULL;
}

void ggscope_backend_unlock(struct ggscope_backend **backend)
{
    if (*backend)
        pthread_mutex_unlock(&(*backend)->lock);
    *backend = NULL;
}

void ggscope_backend_idle(struct ggscope_backend *backend, enum ggscope_urgency urgency)
{
    GGSCOPE_EMIT(backend_finished, backend);
    ggscope_submissions_complete(&backend->submissions);
    ggscope_submissions_collect(&backend->submissions, urgency);
    GGSCOPE_EMIT(backend_idle, backend);
}

void ggscope_backend_retire(struct ggscope_backend *backend)
{
    if (ggscope_submissions_are_pending(&backend->submissions))
        ggscope_session.ggml.backend_synchronize(backend->handle);
    ggscope_backend_idle(backend, GGSCOPE_LAST_CHANCE);
    clear(backend);
    backend->key = NULL;
}

struct ggml_cgraph *ggscope_backend_step_graph(struct ggscope_backend *backend, struct ggml_tensor *node)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;

    if (!backend->step_graph) {
        if (!ggscope_session_can(GGSCOPE_FEATURE_GRAPH_BUILDING, "running nodes one at a time"))
            return NULL;
        struct ggml_init_params params = { .mem_size = ggml->graph_overhead_custom(1, false), .no_alloc = true };
        if (!(backend->step_context = ggml->init(params)))
            return NULL;
        backend->step_graph = ggml->new_graph_custom(backend->step_context, 1, false);
    }
    ggml->graph_clear(backend->step_graph);
    ggml->graph_add_node(backend->step_graph, node);
    return backend->step_graph;
}
