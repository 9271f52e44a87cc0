#include "tracer/core/session.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#include "base/array.h"
#include "os/loader.h"
#include "os/system.h"
#include "tracer/observe/work.h"

enum stage {
    UNDECIDED,
    UNWANTED,
    WANTED,
    BOUND,
    OPEN,
    STOPPED
};

struct ggscope_session ggscope_session;
GGSCOPE_THREAD_LOCAL bool ggscope_thread_is_busy;

const struct ggscope_way_in *const ggscope_ways_in[] = {
#define GGSCOPE_WAY_IN(name) &ggscope_way_in_##name,
#include "tracer/parts.def"
    NULL
};

static const struct ggscope_client *const all_clients[] = {
#define GGSCOPE_CLIENT(name) &ggscope_client_##name,
#include "tracer/parts.def"
};
const struct ggscope_client *ggscope_clients[GGSCOPE_COUNT(all_clients) + 1];

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum stage stage;
static atomic_bool is_introduced;
static ggscope_resolver resolver;
static void *resolver_user;

/* A function that no tool is likely to hook. Where it is, there is the caller's ggml. */
static struct ggscope_os_interposed anchor = { .name = "ggml_tensor_overhead" };

static void after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    is_introduced = false;
}

static enum stage choose_clients(void)
{
    size_t count = 0;

    for (size_t i = 0; i < GGSCOPE_COUNT(all_clients); i++) {
        if (all_clients[i]->is_wanted()) {
            ggscope_clients[count++] = all_clients[i];
            ggscope_session.needs_nodes |= all_clients[i]->needs_nodes;
        }
    }
    return count > 0 ? WANTED : UNWANTED;
}

static void decide(void)
{
    pthread_atfork(NULL, NULL, after_fork);
    stage = choose_clients();
}

static enum stage current_stage(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (stage == UNDECIDED)
        pthread_once(&once, decide);
    return stage;
}

bool ggscope_session_prepare(void)
{
    bool is_wanted = false;

    for (size_t i = 0; i < GGSCOPE_COUNT(all_clients); i++)
        is_wanted = is_wanted || all_clients[i]->is_wanted();
    /* Otherwise the program may still set the variables itself. */
    if (!is_wanted || current_stage() == UNWANTED)
        return false;
    GGSCOPE_EMIT(loaded, );
    return true;
}

void ggscope_session_give_up(const char *why)
{
    char text[1200];

    if (atomic_exchange(&stage, STOPPED) == STOPPED)
        return;
    (void)snprintf(text, sizeof text, "Tracing stopped in %s: %s.", ggscope_os_program_name(), why);
    ggscope_session_note(text);
    dprintf(STDERR_FILENO, "ggscope: %s\n", text);
}

bool ggscope_session_can(unsigned features, const char *purpose)
{
    struct ggscope_error err;

    if (ggscope_ggml_require(&ggscope_session.ggml, features, purpose, &err) == GGSCOPE_OK)
        return true;
    ggscope_error_set(&err, err.status, "This trace is incomplete: %s.", err.message);
    ggscope_session_note(err.message);
    return false;
}

static enum ggscope_status start_clients(struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;

    for (const struct ggscope_client **client = ggscope_clients; *client && status == GGSCOPE_OK; client++)
        status = (*client)->start ? (*client)->start(err) : GGSCOPE_OK;
    return status;
}

static enum ggscope_status bind_locked(ggscope_resolver resolve, void *user, struct ggscope_error *err)
{
    struct ggscope_ggml *ggml = &ggscope_session.ggml;
    enum ggscope_status status = ggscope_ggml_bind(ggml, resolve, user, err);

    if (status == GGSCOPE_OK)
        status = ggscope_ggml_require(ggml, GGSCOPE_FEATURES_TRACING, "tracing", err);
    if (status != GGSCOPE_OK)
        return status;
    ggscope_work_bind(ggml);
    resolver = resolve;
    resolver_user = user;
    ggscope_session.misses_splits = true;
    for (const struct ggscope_way_in *const *way = ggscope_ways_in; *way; way++)
        ggscope_session.misses_splits &= !((*way)->attach && (*way)->attach(ggml));
    stage = BOUND;
    return GGSCOPE_OK;
}

static void bind_once(ggscope_resolver resolve, void *user, const char *advice)
{
    int saved_errno = errno;
    struct ggscope_error err;

    ggscope_thread_is_busy = true;
    pthread_mutex_lock(&lock);
    if (stage == WANTED && bind_locked(resolve, user, &err) != GGSCOPE_OK) {
        start_clients(NULL); /* so that they hear why */
        ggscope_error_set(&err, err.status, "%s%s", err.message, advice);
        ggscope_session_give_up(err.message);
    }
    pthread_mutex_unlock(&lock);
    ggscope_thread_is_busy = false;
    errno = saved_errno;
}

bool ggscope_session_bind_with(ggscope_resolver resolve, void *user, const char *advice)
{
    if (current_stage() == WANTED && !ggscope_thread_is_busy)
        bind_once(resolve, user, advice);
    return ggscope_session_bind(GGSCOPE_BOUND_CALLER);
}

bool ggscope_session_bind(const void *caller)
{
    enum stage now = current_stage();

    if (now == UNWANTED || now == STOPPED || ggscope_thread_is_busy)
        return false;
    if (caller == GGSCOPE_BOUND_CALLER)
        return now != WANTED;

    ggscope_os_function theirs = ggscope_os_interposed_find(&anchor, caller);
    if (theirs && now == WANTED) {
        int saved_errno = errno;
        bind_once(ggscope_os_symbol, ggscope_os_object_pin(ggscope_os_function_address(theirs)), "");
        errno = saved_errno;
    }
    now = stage;
    if (!theirs || (now != BOUND && now != OPEN))
        return false;
    if (theirs == (ggscope_os_function)ggscope_session.ggml.tensor_overhead)
        return true;
    ggscope_session_note(GGSCOPE_NOTE_SECOND_GGML);
    return false;
}

bool ggscope_session_enter(const void *caller)
{
    if (!ggscope_session_bind(caller))
        return false;
    if (!is_introduced) {
        int saved_errno = errno;
        struct ggscope_error err;

        pthread_mutex_lock(&lock);
        if (stage == BOUND && start_clients(&err) != GGSCOPE_OK)
            ggscope_session_give_up(err.message);
        if (stage == BOUND)
            stage = OPEN;
        if (stage == OPEN && !is_introduced)
            GGSCOPE_EMIT(process_began, );
        is_introduced = true;
        pthread_mutex_unlock(&lock);
        errno = saved_errno;
    }
    return stage == OPEN;
}

void *ggscope_session_lookup(const char *symbol)
{
    return resolver(symbol, resolver_user);
}

bool ggscope_session_meet(struct ggml_backend *backend)
{
    bool is_seen = !ggscope_session.misses_splits;

    for (const struct ggscope_way_in *const *way = ggscope_ways_in; *way; way++)
        is_seen = (!(*way)->meet_backend || (*way)->meet_backend(backend)) && is_seen;
    return is_seen;
}

bool ggscope_session_needs_nodes(void)
{
    return current_stage() != UNWANTED && ggscope_session.needs_nodes;
}

bool ggscope_session_is_open(void)
{
    return stage == OPEN;
}

enum ggscope_status ggscope_session_start(const char *path, ggscope_resolver resolve, void *user,
                                          struct ggscope_error *err)
{
    enum ggscope_status status = GGSCOPE_OK;

    if (current_stage() == UNWANTED && !path)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "no trace was asked for");
    pthread_mutex_lock(&lock);
    ggscope_session.trace_path = path;
    if (stage == STOPPED)
        status = ggscope_fail(err, GGSCOPE_ERR_IO, "tracing has stopped in this process");
    enum stage before = stage;
    if (before == UNWANTED)
        choose_clients();
    if (before == UNWANTED || before == WANTED)
        status = bind_locked(resolve, user, err);
    if (stage == BOUND)
        status = start_clients(err);
    if (status != GGSCOPE_OK || stage == BOUND)
        stage = status == GGSCOPE_OK ? OPEN : before;
    ggscope_session.trace_path = NULL;
    pthread_mutex_unlock(&lock);
    return status;
}
