/* Putting into words how a process ended. */
#ifndef GGSCOPE_WORKER_ENDING_H
#define GGSCOPE_WORKER_ENDING_H

#include "worker/worker.h"

/* `wait_status` is waitpid's; `log` is the last of what the process printed. */
void ggscope_ending_describe(int wait_status, const char *log, struct ggscope_worker_end *out);

#endif
