/* Keeps one worker available to a job: it restarts it, and holds it to the job's time limits. It has no global state,
 * so a command may have several. */
#ifndef GGSCOPE_WORKER_SUPERVISOR_H
#define GGSCOPE_WORKER_SUPERVISOR_H

#include <stdatomic.h>

#include "worker/worker.h"

#define GGSCOPE_SUPERVISOR_PHASES 8

/* The limit on what the worker is doing now. A job works it out from the shared memory. */
struct ggscope_supervisor_limit {
    double seconds;
    double compile_seconds; /* granted first, but only while the worker uses the processor, as a shader compiler does */
    unsigned phase;         /* below GGSCOPE_SUPERVISOR_PHASES; each phase is timed apart */
    uint64_t step;          /* when it changes, the worker has made progress and all timing starts again */
};

/* Start from { .options }. */
struct ggscope_supervisor {
    struct ggscope_worker_options options;
    const struct ggscope_machine_device *devices[GGSCOPE_MAX_DEVICES]; /* what must be at each index, or NULL */
    const atomic_int *interrupted;                                     /* not 0 after Ctrl-C; may be NULL */

    struct ggscope_worker *worker; /* NULL until it is started, and after it is stopped */
    struct ggscope_text message;   /* the last one received; the job may reuse it for a request */
    bool is_used;     /* the job sets it after work that could damage the process, and stopping clears it */
    double compile_s; /* after a timeout, how much of the limit's compile_seconds was granted */
};

/* Starts a worker unless there is one. It is an error if the worker's devices are not `devices`. */
enum ggscope_status ggscope_supervisor_start(struct ggscope_supervisor *supervisor, struct ggscope_error *err);
/* Waits for a message. After any other event, read what the worker left (its shared memory, and ggscope_worker_end
 * if it ended), then stop it. */
enum ggscope_worker_event ggscope_supervisor_receive(struct ggscope_supervisor *supervisor,
                                                     struct ggscope_supervisor_limit (*limit)(const void *context),
                                                     const void *context);
/* Kills the worker and frees everything. The supervisor can be started again. */
void ggscope_supervisor_stop(struct ggscope_supervisor *supervisor);

#endif
