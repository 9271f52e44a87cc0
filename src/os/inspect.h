/* What the system shows of another process. */
#ifndef GGSCOPE_OS_INSPECT_H
#define GGSCOPE_OS_INSPECT_H

#include <limits.h>
#include <sys/types.h>

#include "base/text.h"

/* In the texts, each word ends in a NUL. */
struct ggscope_os_process {
    pid_t parent;
    struct ggscope_text arguments;
    struct ggscope_text variables; /* those that it started with */
    bool shows_variables;          /* another user's process does not, and then has no `folder` either */
    char folder[PATH_MAX];
    char service[256]; /* "ollama.service", if systemd started it as one */
    bool is_user_service;
};

/* False if there is no such process. Free it whatever the result. */
bool ggscope_os_inspect(pid_t pid, struct ggscope_os_process *out);
void ggscope_os_process_free(struct ggscope_os_process *process);

#endif
