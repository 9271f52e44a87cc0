/* Child processes: starting, waiting, ending and measuring them. */
#ifndef GGSCOPE_OS_PROCESS_H
#define GGSCOPE_OS_PROCESS_H

#include <signal.h>
#include <sys/types.h>

#include "base/text.h"

#define GGSCOPE_OS_MAX_DESCRIPTORS 5

struct ggscope_os_command {
    const char *const *arguments; /* ending in NULL; the first is found as a shell would find it */
    const char *const *settings;  /* "NAME=value" on top of this process's environment, ending in NULL; or NULL */
    int descriptors[GGSCOPE_OS_MAX_DESCRIPTORS]; /* what the child gets as 0, 1, 2...; -1 is empty input */
    int descriptor_count;                        /* it inherits those after these */
    const sigset_t *signal_mask;                 /* NULL for this thread's */
};

/* Like fork. Every child is killed when the thread that started it ends, since SIGKILL cannot be passed on. */
pid_t ggscope_os_fork(void);
/* Forks and runs the command. Returns 0, or an errno with `*child` 0. */
int ggscope_os_spawn(const struct ggscope_os_command *command, pid_t *child);
/* Runs a program in this process's place, with `settings` as in a command. Returns an errno. */
int ggscope_os_replace_process(const char *const *arguments, const char *const *settings);
/* These give the status as waitpid does. For a `child` of 0 or less they do nothing. */
int ggscope_os_wait(pid_t child);
int ggscope_os_kill_and_wait(pid_t child);
/* Of all its threads; 0 if unknown. */
uint64_t ggscope_os_cpu_time_ns(pid_t child);

/* From now on, a descendant whose parent ends becomes this process's child. It declines if there are children already,
 * as a shell can leave them before an exec, since their orphans could not be told from ours. */
bool ggscope_os_adopt_orphans(void);
/* After that: kills and waits for every child, then for their children, and so on. */
void ggscope_os_kill_descendants(void);

/* Moves a descriptor to GGSCOPE_OS_MAX_DESCRIPTORS or above, as a command's must be, so that handing over one cannot
 * overwrite another. -1 stays -1. */
int ggscope_os_descriptor_raise(int descriptor);
/* The ends are raised, and close on exec. False with errno set. */
bool ggscope_os_pipe(int ends[2]);
bool ggscope_os_socket_pair(int ends[2]);

/* Appends the "NAME=value" that adds `item` to this process's colon-separated list of that name. */
void ggscope_os_extend_setting(const char *name, const char *item, struct ggscope_text *setting);

#endif
