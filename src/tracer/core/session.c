#include "tracer/core/session.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/loader.h"
#include "tracer/launches.h"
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

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static _Atomic enum stage stage;
static atomic_bool is_introduced;
static bool only_observes;

/* A function that no tool is likely to hook. Where it is, there is the caller's ggml. */
static struct ggscope_hidden anchor = { .name = "ggml_tensor_overhead" };

static void after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    is_introduced = false;
}

static void decide(void)
{
    const char *observe = getenv(GGSCOPE_OBSERVE_VARIABLE);
    const char *trace = getenv(GGSCOPE_ENV_TRACE);

    only_observes = observe && strcmp(observe, "1") == 0;
    pthread_atfork(NULL, NULL, after_fork);
    stage = only_observes || (trace && *trace) ? WANTED : UNWANTED;
}

static enum stage current_stage(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;

    if (stage == UNDECIDED)
        pthread_once(&once, decide);
    return stage;
}

void ggscope_session_give_up(const char *why)
{
    char text[1200];

    if (atomic_exchange(&stage, STOPPED) == STOPPED)
        return;
    (void)snprintf(text, sizeof text, "Tracing stopped in %s: %s.", program_invocation_short_name, why);
    ggscope_record_note(text);
    dprintf(STDERR_FILENO, "ggscope: %s\n", text);
}

static bool is_sealed(const struct ggscope_ggml *ggml)
{
    const void *core = ggscope_function_address((ggscope_function)ggml->tensor_overhead);

    /* clang inlines calls within a file. Other files still import the first function, but none uses the second. */
    return !ggscope_hook_comes_first("ggml_backend_graph_compute_async") ||
           !ggscope_object_imports(core, "ggml_backend_graph_compute_async") ||
           !ggscope_object_imports(core, "ggml_backend_sched_get_tensor_backend");
}

static enum ggscope_status bind_locked(ggscope_resolver resolve, void *user, struct ggscope_error *err)
{
    struct ggscope_ggml *ggml = &ggscope_session.ggml;
    enum ggscope_status status = ggscope_ggml_bind(ggml, resolve, user, err);
    unsigned features = GGSCOPE_FEATURES_TRACING | GGSCOPE_FEATURES_REASONS | GGSCOPE_FEATURE_BUFFERS |
                        GGSCOPE_FEATURE_SCHEDULER | GGSCOPE_FEATURE_GRAPH_BUILDING;

    if (status == GGSCOPE_OK)
        status = ggscope_ggml_require(ggml, features, "tracing", err);
    if (status != GGSCOPE_OK)
        return status;
    ggscope_work_bind(ggml);
    ggscope_session.core_is_sealed = is_sealed(ggml);
    stage = BOUND;
    return GGSCOPE_OK;
}

static void bind_at(ggscope_function address)
{
    int saved_errno = errno;
    struct ggscope_error err;

    ggscope_thread_is_busy = true;
    pthread_mutex_lock(&lock);
    if (stage == WANTED &&
        bind_locked(ggscope_os_symbol, ggscope_object_pin(ggscope_function_address(address)), &err) != GGSCOPE_OK) {
        if (!only_observes)
            ggscope_record_open(NULL, GGSCOPE_TRACE_TIME, NULL); /* so that the report can say why */
        ggscope_session_give_up(err.message);
    }
    pthread_mutex_unlock(&lock);
    ggscope_thread_is_busy = false;
    errno = saved_errno;
}

bool ggscope_session_bind(const void *caller)
{
    enum stage now = current_stage();

    if (now == UNWANTED || now == STOPPED || ggscope_thread_is_busy)
        return false;

    ggscope_function theirs = ggscope_hidden_find(&anchor, caller);
    if (theirs && now == WANTED)
        bind_at(theirs);
    now = stage;
    if (!theirs || (now != BOUND && now != OPEN))
        return false;
    if (theirs == (ggscope_function)ggscope_session.ggml.tensor_overhead)
        return true;
    ggscope_record_note("A process has more than one ggml loaded. Only the one that it used first is traced.");
    return false;
}

static enum ggscope_status open_locked(const char *path, struct ggscope_error *err)
{
    if (!only_observes) {
        enum ggscope_status status = ggscope_record_open(path, GGSCOPE_TRACE_TIME, err);
        if (status != GGSCOPE_OK)
            return status;
        ggscope_session.is_recording = true;
        ggscope_session.is_timed = ggscope_record_mode() != GGSCOPE_TRACE_COUNTS;
        ggscope_session.steps_all = ggscope_record_mode() == GGSCOPE_TRACE_STEP;
    }
    stage = OPEN;
    return GGSCOPE_OK;
}

static void introduce_locked(void)
{
    static struct ggscope_identity identity;

    if (ggscope_session.is_recording) {
        if (!identity.version[0])
            ggscope_ggml_identify(&ggscope_session.ggml, &identity);
        ggscope_record_process(&identity);
    }
    is_introduced = true;
}

bool ggscope_session_open(void)
{
    if (!is_introduced) {
        int saved_errno = errno;
        struct ggscope_error err;

        pthread_mutex_lock(&lock);
        if (stage == BOUND && open_locked(NULL, &err) != GGSCOPE_OK)
            ggscope_session_give_up(err.message);
        if (stage == OPEN && !is_introduced)
            introduce_locked();
        pthread_mutex_unlock(&lock);
        errno = saved_errno;
    }
    return stage == OPEN;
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
    /* Under `ggscope trace`, its file and mode come first. */
    const char *asked = getenv(GGSCOPE_ENV_TRACE);
    if (stage == STOPPED)
        status = ggscope_fail(err, GGSCOPE_ERR_IO, "tracing has stopped in this process");
    enum stage before = stage;
    if (before == UNWANTED || before == WANTED)
        status = bind_locked(resolve, user, err);
    if (stage == BOUND)
        status = open_locked(asked && *asked ? NULL : path, err);
    if (status != GGSCOPE_OK)
        stage = before;
    pthread_mutex_unlock(&lock);
    return status;
}
