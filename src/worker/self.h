/* Where this program is, and how to start it again. */
#ifndef GGSCOPE_WORKER_SELF_H
#define GGSCOPE_WORKER_SELF_H

#include "base/text.h"

#include <stddef.h>

/* main calls this first. */
void ggscope_self_init(int argc, char **argv);

/* The words that start this program, ending in NULL: its path, after a dynamic loader and that loader's options if it
 * was started through one. */
const char *const *ggscope_self_command(void);

/* The absolute path of the preloaded library: beside the program in a build tree, or where an install puts it. */
enum ggscope_status ggscope_self_tracer(char *path, size_t capacity, struct ggscope_error *err);

/* LD_PRELOAD has no quoting: the loader splits at the first two, and expands the third. */
#define GGSCOPE_LOADER_SPECIALS " :$"

/* Appends the two "NAME=value" settings that preload `tracer` into a child, after what the environment has. */
void ggscope_self_preload_settings(const char *tracer, struct ggscope_text *preload, struct ggscope_text *sanitizer);

#endif
