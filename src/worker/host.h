/* A ggml that is linked into a program, or into a Python extension, works only inside that program or inside Python.
 * So the worker replaces itself by that host, with libggscope-worker.so preloaded to run in the place of its main(). */
#ifndef GGSCOPE_WORKER_HOST_H
#define GGSCOPE_WORKER_HOST_H

#include <stdbool.h>

#include "base/error.h"

/* Names the file that holds ggml, in the environment of a host. */
#define GGSCOPE_HOST_VARIABLE "GGSCOPE_WORKER_CORE"

/* Returns only if `core` needs no host, or with the reason why it cannot have one. `arguments` follow the host's name.
 */
enum ggscope_status ggscope_host_enter(const char *core, char *const *arguments, struct ggscope_error *err);
/* In a host: whether this process is the one that was meant, and not a script on the way to it. */
bool ggscope_host_is_reached(void);

#endif
