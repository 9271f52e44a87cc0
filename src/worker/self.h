/* Where this program is, and how to start it again. */
#ifndef GGSCOPE_WORKER_SELF_H
#define GGSCOPE_WORKER_SELF_H

#include "base/text.h"

/* main calls this first. */
void ggscope_self_init(int argc, char **argv);

/* The words that start this program, ending in NULL: its path, after a dynamic loader and that loader's options if it
 * was started through one. */
const char *const *ggscope_self_command(void);

/* Appends the two "NAME=value" settings that preload the tracer into a child, after what the environment has. The
 * tracer is beside the program in a build tree, or where an install puts it. */
enum ggscope_status ggscope_self_preload_settings(struct ggscope_text *preload, struct ggscope_text *sanitizer,
                                                  struct ggscope_error *err);
/* The same for another of this program's libraries. With `is_for_self`, the program takes this process's place. */
enum ggscope_status ggscope_self_preload_library(const char *name, bool is_for_self, struct ggscope_text *preload,
                                                 struct ggscope_text *sanitizer, struct ggscope_error *err);

#endif
