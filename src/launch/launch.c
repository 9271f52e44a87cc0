#include "launch/launch.h"

#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "os/process.h"
#include "os/system.h"

/* A signal for a group reaches its members one after another. */
#define WITNESS_PATIENCE_NS 20000000

static const int passed_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM };
static sigset_t callers_mask;
static int ending_signal;

/* A signal for our whole process group, from the terminal or from killpg, has reached the program already, and many
 * programs take a second one as "give up at once". Nothing in a signal says whom else it went to, so an idle member of
 * the group is asked whether it got one too. */
struct witness {
    pid_t pid;
    int socket;
};

static _Noreturn void serve_as_witness(int socket)
{
    /* Under another name, so that `pkill ggscope` does not look like a signal for the group. */
    ggscope_os_rename_process("signal-witness");
    int number;
    while (recv(socket, &number, sizeof number, 0) == sizeof number) {
        sigset_t one;
        sigemptyset(&one);
        sigaddset(&one, number);
        bool got = sigtimedwait(&one, NULL, &(struct timespec){ .tv_nsec = WITNESS_PATIENCE_NS }) == number;
        send(socket, &got, sizeof got, MSG_NOSIGNAL);
    }
    _exit(0);
}

static struct witness start_witness(void)
{
    int sockets[2];
    if (!ggscope_os_socket_pair(sockets))
        return (struct witness){ .pid = -1, .socket = -1 };
    pid_t pid = ggscope_os_fork();
    if (pid == 0) {
        close(sockets[0]);
        serve_as_witness(sockets[1]);
    }
    close(sockets[1]);
    return (struct witness){ .pid = pid, .socket = sockets[0] };
}

static void stop_witness(struct witness witness)
{
    if (witness.socket >= 0)
        close(witness.socket);
    ggscope_os_kill_and_wait(witness.pid);
}

static bool went_to_group(struct witness witness, int number)
{
    bool got = false;
    return send(witness.socket, &number, sizeof number, MSG_NOSIGNAL) == sizeof number &&
           recv(witness.socket, &got, sizeof got, 0) == sizeof got && got;
}

static sigset_t watched_signals(void)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGCHLD);
    for (size_t i = 0; i < GGSCOPE_COUNT(passed_signals); i++)
        sigaddset(&set, passed_signals[i]);
    return set;
}

static int wait_passing_signals(pid_t pid, struct witness witness, const struct ggscope_launch_watch *watch,
                                int *wait_status)
{
    sigset_t watched = watched_signals();
    pid_t ended;
    while ((ended = waitpid(pid, wait_status, WNOHANG)) == 0) {
        const struct timespec poll = { .tv_nsec = GGSCOPE_LAUNCH_POLL_MS * 1000000L };
        int number = watch ? sigtimedwait(&watched, NULL, &poll) : sigwaitinfo(&watched, NULL);
        if (watch && watch->is_over(watch->context)) {
            *wait_status = ggscope_os_kill_and_wait(pid);
            return 0;
        }
        if (number > 0 && number != SIGCHLD && !(went_to_group(witness, number) && getpgid(pid) == getpgrp()))
            kill(pid, number);
    }
    return ended < 0 ? errno : 0;
}

enum ggscope_status ggscope_launch(char *const *arguments, char *const *settings, int output, int *wait_status,
                                   struct ggscope_error *err)
{
    return ggscope_launch_watched(arguments, settings, output, NULL, wait_status, err);
}

enum ggscope_status ggscope_launch_watched(char *const *arguments, char *const *settings, int output,
                                           const struct ggscope_launch_watch *watch, int *wait_status,
                                           struct ggscope_error *err)
{
    sigset_t watched = watched_signals();
    sigprocmask(SIG_BLOCK, &watched, &callers_mask);

    static void (*on_pipe)(int), (*on_size)(int); /* the caller's dispositions, which every program inherits */
    static bool has_launched;
    if (has_launched) {
        signal(SIGPIPE, on_pipe);
        signal(SIGXFSZ, on_size);
    }
    has_launched = true;
    struct witness witness = start_witness();
    struct ggscope_os_command command = {
        .arguments = (const char *const *)arguments,
        .settings = (const char *const *)settings,
        .descriptors = { STDIN_FILENO, output ? output : STDOUT_FILENO },
        .descriptor_count = 2,
        .signal_mask = &callers_mask,
    };
    pid_t pid = 0;
    int failure = ggscope_os_spawn(&command, &pid);
    /* The program has inherited its own dispositions. A closed pipe or a size limit must not change our status. */
    on_pipe = signal(SIGPIPE, SIG_IGN);
    on_size = signal(SIGXFSZ, SIG_IGN);
    if (!failure)
        failure = wait_passing_signals(pid, witness, watch, wait_status);
    stop_witness(witness);
    return failure ? ggscope_fail(err, GGSCOPE_ERR_IO, "cannot run %s: %s", arguments[0], strerror(failure))
                   : GGSCOPE_OK;
}

void ggscope_launch_unblock(void)
{
    sigset_t watched = watched_signals();
    while (sigtimedwait(&watched, NULL, &(struct timespec){ 0 }) > 0)
        continue;
    sigprocmask(SIG_SETMASK, &callers_mask, NULL);
}

static void end_by_signal(void)
{
    fflush(NULL);
    ggscope_os_disable_core_dumps(); /* our core would replace the program's */
    sigset_t one;
    sigemptyset(&one);
    sigaddset(&one, ending_signal);
    signal(ending_signal, SIG_DFL);
    sigprocmask(SIG_UNBLOCK, &one, NULL);
    raise(ending_signal);
}

int ggscope_launch_pass_status(int wait_status)
{
    if (!WIFSIGNALED(wait_status))
        return WEXITSTATUS(wait_status);
    ending_signal = WTERMSIG(wait_status);
    atexit(end_by_signal);
    return 128 + ending_signal;
}
