/* Looking into a program's file without running it. */
#ifndef GGSCOPE_OS_EXECUTABLE_H
#define GGSCOPE_OS_EXECUTABLE_H

#include <stdbool.h>
#include <stddef.h>

struct ggscope_os_executable {
    const char *bytes; /* the whole file */
    size_t size;
    bool gains_privileges; /* by setuid, setgid or capabilities */
    bool is_binary;        /* not a script; the fields below are false otherwise */
    bool is_foreign;       /* for another architecture or word size */
    bool is_static;        /* no dynamic loader starts it */
    bool is_library;       /* it links to others, and cannot be started */
};

/* False if the file cannot be read, or is too short for a binary. */
bool ggscope_os_executable_map(const char *path, struct ggscope_os_executable *out);
void ggscope_os_executable_unmap(struct ggscope_os_executable *executable);
bool ggscope_os_executable_contains(const struct ggscope_os_executable *executable, const char *text);

#endif
