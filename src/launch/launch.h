/* Running a program as if nothing stood between it and its caller. */
#ifndef GGSCOPE_LAUNCH_LAUNCH_H
#define GGSCOPE_LAUNCH_LAUNCH_H

#include <stdbool.h>

#include "base/error.h"

/* Runs `arguments` as a shell would, with the NAME=VALUE `settings` added to its environment, and gives its status as
 * waitpid does. Signals sent to this process reach it once. They stay blocked afterwards, so that a second Ctrl-C
 * cannot cost the trace: call ggscope_launch_unblock when it is safe. `output` is a descriptor for its standard
 * output, or 0 for ours. */
enum ggscope_status ggscope_launch(char *const *arguments, char *const *settings, int output, int *wait_status,
                                   struct ggscope_error *err);

#define GGSCOPE_LAUNCH_POLL_MS 20

struct ggscope_launch_watch {
    bool (*is_over)(void *context); /* asked at each poll; true has the program killed */
    void *context;
};

/* The same, with a `watch` that may be NULL. */
enum ggscope_status ggscope_launch_watched(char *const *arguments, char *const *settings, int output,
                                           const struct ggscope_launch_watch *watch, int *wait_status,
                                           struct ggscope_error *err);
void ggscope_launch_unblock(void);

/* The exit status that stands for `wait_status`. If a signal ended the program it ends this process too, at exit,
 * since that is what makes a shell leave its loop after Ctrl-C. */
int ggscope_launch_pass_status(int wait_status);

#endif
