/* Starting a worker's process, with its channel, log and shared memory. */
#ifndef GGSCOPE_WORKER_SPAWN_H
#define GGSCOPE_WORKER_SPAWN_H

#include <sys/types.h>

#include "worker/worker.h"

/* What is not there is 0, -1 or NULL. */
struct ggscope_process {
    pid_t id;
    int channel;  /* a socket to the worker */
    int log;      /* its standard output and error */
    void *shared; /* GGSCOPE_WORKER_SHARED_SIZE bytes */
};

/* Returns 0 or an errno. Stop the process either way. */
int ggscope_process_start(const struct ggscope_worker_options *options, struct ggscope_process *process);
/* Kills it unless it has been waited for, and releases the rest. */
void ggscope_process_stop(struct ggscope_process *process);

#endif
