/* Surviving a failed assertion in one of ggml's builders or support queries. */
#ifndef GGSCOPE_GGML_GUARD_H
#define GGSCOPE_GGML_GUARD_H

#include "ggml/binding.h"

/* Takes over the process's aborts, so it is for workers and tests, never for a host program. */
void ggscope_guard_install(const struct ggscope_ggml *ggml);

/* For a worker whose ggml has lost functions to the linker. Cases count on any builder that is older than their op's
 * own, so from now on a call of one that is NULL fails the guarded call, as an assertion does. */
void ggscope_guard_catch_dropped_builders(void);

/* Calls run(user). If ggml aborts on this thread meanwhile, jumps back and returns GGSCOPE_ERR_GGML with the
 * assertion's text; `run` must therefore hold no lock and own no memory. It costs a few nanoseconds, and an abort
 * under a microsecond. Computing is not safe to jump out of: let that kill the worker. Calls may nest. Without
 * ggscope_guard_install it only calls `run`. */
enum ggscope_status ggscope_guard_call(void (*run)(void *user), void *user, struct ggscope_error *err);

#endif
