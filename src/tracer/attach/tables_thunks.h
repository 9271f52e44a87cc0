/* What goes into a slot of ggml's tables. A thunk stands for one pair of a handler and a backend's function, so nothing
 * is kept for each backend or buffer, and it does not matter when they are freed. */
#ifndef GGSCOPE_TRACER_ATTACH_TABLES_THUNKS_H
#define GGSCOPE_TRACER_ATTACH_TABLES_THUNKS_H

#include "os/interpose.h"

/* A function that calls `handler` as hooks.h describes: with `real`, GGSCOPE_BOUND_CALLER and its own arguments, which
 * are at most five integers or pointers. NULL if `real` is neither NULL nor in a loaded library, or no thunk is left.
 */
void *ggscope_thunk_get(ggscope_os_function handler, void *real);

#endif
