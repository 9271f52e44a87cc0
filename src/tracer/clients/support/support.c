/* `support -- PROGRAM`: asks the program's devices about each graph that it prepares, and ends it before it computes.
 * Unlike the other clients it is no guest, since the process is not meant to survive it. */
#include <pthread.h>
#include <signal.h>
#include <time.h>
#include <unistd.h>

#include "ggml/guard.h"
#include "os/process.h"
#include "tracer/clients/support/messages.h"
#include "tracer/clients/support/questions.h"
#include "tracer/core/session.h"

/* A program is idle, and so has finished loading, when it uses a processor for less than this in a second. */
#define IDLE_CPU_NS 5000000

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct ggscope_text abort_message;
static struct sigaction earlier_abort_action;

/* The command kills the program and all that it started. Waiting for that keeps a script from going on to its next
 * line, and a server from starting its runner again. */
static _Noreturn void await_end(void)
{
    for (unsigned left_s = 2; left_s > 0;)
        left_s = sleep(left_s);
    _exit(0);
}

static void on_abort(int number)
{
    (void)number;
    ggscope_answers_write(&abort_message); /* NOLINT(bugprone-signal-handler): it only opens, writes and closes */
    await_end();
}

static void expect_abort(const struct ggscope_offer *offer)
{
    ggscope_text_truncate(&abort_message, 0);
    ggscope_answers_format(GGSCOPE_ANSWER_ABORTED, (const char *[GGSCOPE_ANSWER_FIELDS]){ offer->explanation.data },
                           &abort_message);
    sigaction(SIGABRT, &(struct sigaction){ .sa_handler = on_abort }, &earlier_abort_action);
}

static void abort_averted(void)
{
    sigaction(SIGABRT, &earlier_abort_action, NULL);
}

/* A server that does not warm up computes nothing until it gets a request. */
static void *await_idleness(void *unused)
{
    uint64_t before_ns, after_ns = ggscope_os_cpu_time_ns(getpid());

    do {
        for (struct timespec left = { .tv_sec = 1 }; nanosleep(&left, &left) != 0;)
            continue;
        before_ns = after_ns;
        after_ns = ggscope_os_cpu_time_ns(getpid());
    } while (after_ns - before_ns >= IDLE_CPU_NS);
    pthread_mutex_lock(&lock);
    GGSCOPE_ANSWER(IDLE, NULL);
    await_end();
    return unused;
}

static void introduce(void)
{
    static struct ggscope_identity identity;

    if (identity.version[0])
        return;
    ggscope_ggml_identify(&ggscope_session.ggml, &identity);
    ggscope_guard_install(&ggscope_session.ggml);
    GGSCOPE_ANSWER(BUILD, identity.version, identity.commit, identity.path);
}

static void graph_offered(const struct ggscope_offer *offer)
{
    static pid_t watched; /* a forked child has no threads of its parent's */
    pthread_t watcher;

    pthread_mutex_lock(&lock);
    introduce();
    if (!offer->is_repeat && ggscope_session_can(GGSCOPE_FEATURES_REASONS, "asking its devices"))
        ggscope_questions_ask(offer);
    if (offer->unplaceable) {
        expect_abort(offer);
    } else if (offer->purpose == GGSCOPE_OFFER_COMPUTE) {
        if (!watched)
            GGSCOPE_ANSWER(NOTE, "These are the nodes of the program's first graph. It was not seen to reserve any, "
                                 "so its later graphs are not known.");
        GGSCOPE_ANSWER(COMPUTES, NULL);
        await_end();
    }
    if (offer->purpose == GGSCOPE_OFFER_MEMORY && watched != getpid() &&
        pthread_create(&watcher, NULL, await_idleness, NULL) == 0)
        watched = getpid();
    pthread_mutex_unlock(&lock);
}

static void note(const char *text, bool is_footnote)
{
    if (!is_footnote)
        GGSCOPE_ANSWER(NOTE, text);
}

const struct ggscope_client ggscope_client_support = {
    .is_wanted = ggscope_answers_are_wanted,
    .needs_nodes = true, /* for every way in */
    .note = note,
    .graph_offered = graph_offered,
    .abort_averted = abort_averted,
};
