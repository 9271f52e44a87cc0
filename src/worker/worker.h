/* A child process that loads ggml and serves one job, so that a crash or a hang there costs the command nothing.
 * It is this program, started again by exec. Both sides are the same binary, so messages may be plain structs. */
#ifndef GGSCOPE_WORKER_WORKER_H
#define GGSCOPE_WORKER_WORKER_H

#include "worker/machine.h"

#define GGSCOPE_WAIT_FOREVER (-1)
#define GGSCOPE_WORKER_POLL_MS 50
#define GGSCOPE_WORKER_SHARED_SIZE 4096

struct ggscope_worker;

struct ggscope_worker_options {
    const char *job;                /* a name in cli/commands.def */
    const char *ggml_path;          /* as for ggscope_build_locate */
    const char *const *environment; /* further "NAME=value" settings, ending in NULL; may be NULL */
    bool details;                   /* also ask for each device's driver and warning */
};

/* Returns once the worker has loaded ggml, or with the reason why it could not. Jobs use worker/supervisor.h. */
enum ggscope_status ggscope_worker_start(const struct ggscope_worker_options *options, struct ggscope_worker **out,
                                         struct ggscope_error *err);
/* Kills the process if it still runs. */
void ggscope_worker_free(struct ggscope_worker *worker);

const struct ggscope_machine *ggscope_worker_machine(const struct ggscope_worker *worker);

/* False if the worker is gone; the next receive says why. It blocks while the worker is not reading. */
bool ggscope_worker_send(struct ggscope_worker *worker, const void *bytes, size_t size);

enum ggscope_worker_event {
    GGSCOPE_WORKER_MESSAGE,
    GGSCOPE_WORKER_TIMEOUT,    /* it still runs */
    GGSCOPE_WORKER_ENDED,      /* comes after every message that it sent */
    GGSCOPE_WORKER_INTERRUPTED /* by the user; only a supervisor reports it */
};

/* Replaces the content of `message` with the next message. Time in which this process is suspended does not count. */
enum ggscope_worker_event ggscope_worker_receive(struct ggscope_worker *worker, int timeout_ms,
                                                 struct ggscope_text *message);

struct ggscope_worker_end {
    int signal;       /* 0 if it exited */
    int exit_status;  /* when `signal` is 0 */
    bool is_external; /* a user or the system ended it (SIGKILL, SIGTERM...), so its work may not be at fault */
    char text[512];   /* such as "SIGABRT: ops.cpp:3712: fatal error" */
};

/* After GGSCOPE_WORKER_ENDED. */
const struct ggscope_worker_end *ggscope_worker_end(const struct ggscope_worker *worker);

/* For a job that forks: how its child ended, from the child's wait status and what was printed since the last call. */
void ggscope_worker_describe_child(struct ggscope_worker *worker, int wait_status, struct ggscope_worker_end *out);

/* Stops all its threads, or lets them go on. */
void ggscope_worker_pause(const struct ggscope_worker *worker, bool is_paused);

/* Processor time so far, on all its threads: a compiling worker is busy, a deadlocked one is not. */
uint64_t ggscope_worker_cpu_ns(const struct ggscope_worker *worker);

/* GGSCOPE_WORKER_SHARED_SIZE zeroed bytes that both sides map. The worker writes there what it is doing, at no cost,
 * and they can still be read after its death. */
void *ggscope_worker_shared(struct ggscope_worker *worker);

/* How a process ended, in words. `wait_status` is waitpid's; `log` is the last of what the process printed. */
void ggscope_ending_describe(int wait_status, const char *log, struct ggscope_worker_end *out);

#endif
