/* Hooks on the calls that start another program, which only leave a note if the tracer will not be in it. They may run
 * after vfork, so they allocate nothing and find the real functions beforehand. */
#include <errno.h>
#include <spawn.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "ggml/embedded.h"
#include "record/write/file.h"
#include "tracer/attach/start.h"
#include "tracer/core/session.h"

static const struct ggscope_obstacle lost_variables = {
    "was started without the tracer's variables",
    "Pass LD_PRELOAD and GGSCOPE_TRACE* on to it.",
};

static const struct ggscope_obstacle other_user = {
    "was started as another user, who may not write to the trace",
    "Run ggscope as that user.",
};

static struct ggscope_os_interposed real_execve = { .name = "execve" }, real_execvpe = { .name = "execvpe" },
                                    real_posix_spawn = { .name = "posix_spawn" },
                                    real_posix_spawnp = { .name = "posix_spawnp" };
static struct ggscope_os_interposed real_execv = { .name = "execv" }, real_execvp = { .name = "execvp" };
static atomic_bool is_watching;
static uid_t first_user;

#define REAL(function) ((__typeof__(function) *)ggscope_os_interposed_require(&real_##function, NULL))

static bool keeps_tracer(char *const *environment)
{
    bool preloads = false, records = false;

    for (; environment && *environment; environment++) {
        preloads |= ggscope_starts_with(*environment, "LD_PRELOAD=") &&
                    (strstr(*environment, "libggscope-") || strstr(*environment, "/proc/"));
        records |= ggscope_starts_with(*environment, GGSCOPE_ENV_TRACE "=");
    }
    return preloads && records;
}

void ggscope_children_watch(void)
{
    (void)REAL(execve);
    (void)REAL(execvpe);
    (void)REAL(execv);
    (void)REAL(execvp);
    (void)REAL(posix_spawn);
    (void)REAL(posix_spawnp);
    first_user = geteuid();
    is_watching = keeps_tracer(environ); /* a program that only links the tracer in has none to pass on */
}

/* Whether it is a script or a program that is known to run others, so that it may come to a ggml after all. */
static bool is_interpreter(const char *name, const struct ggscope_os_executable *file)
{
    static const char *const names[] = { "sh", "bash", "dash", "env", "sudo", "node", "java" };

    for (size_t i = 0; i < GGSCOPE_COUNT(names); i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return !file->is_binary || ggscope_starts_with(name, "python");
}

static const struct ggscope_obstacle *find_obstacle(const struct ggscope_os_executable *file, char *const *environment)
{
    const struct ggscope_obstacle *obstacle = ggscope_obstacle_to_preloading(file);
    const char *trace = getenv(GGSCOPE_ENV_TRACE);

    if (obstacle)
        return obstacle;
    if (!keeps_tracer(environment))
        return &lost_variables;
    return geteuid() != first_user && (!trace || eaccess(trace, W_OK) != 0) ? &other_user : NULL;
}

/* One that shows no sign of ggml gets a footnote. If it is static it gets none, as it passes the variables on. */
static void examine_file(const char *path, char *const *environment)
{
    struct ggscope_os_executable file;
    char text[600];

    if (access(path, X_OK) != 0 || !ggscope_os_executable_map(path, &file))
        return;

    const struct ggscope_obstacle *obstacle = find_obstacle(&file, environment);
    bool uses_ggml = obstacle && ggscope_file_uses_ggml(&file);
    if (uses_ggml || (obstacle && !file.is_static)) {
        snprintf(text, sizeof text, "%s %s, so it could not be traced. %s", basename(path), obstacle->why,
                 obstacle->cure);
        GGSCOPE_EMIT(note, text, !uses_ggml && !is_interpreter(basename(path), &file));
    }
    ggscope_os_executable_unmap(&file);
}

static void examine(const char *name, bool searches, char *const *environment)
{
    int saved_errno = errno;
    char path[PATH_MAX];

    if (is_watching && name && (!searches || ggscope_program_find(name, path, sizeof path)))
        examine_file(searches ? path : name, environment);
    errno = saved_errno;
}

/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name) */

GGSCOPE_HOOK int execve(const char *path, char *const arguments[], char *const environment[])
{
    examine(path, false, environment);
    return REAL(execve)(path, arguments, environment);
}

GGSCOPE_HOOK int execvpe(const char *name, char *const arguments[], char *const environment[])
{
    examine(name, true, environment);
    return REAL(execvpe)(name, arguments, environment);
}

GGSCOPE_HOOK int execv(const char *path, char *const arguments[])
{
    examine(path, false, environ);
    return REAL(execv)(path, arguments);
}

GGSCOPE_HOOK int execvp(const char *name, char *const arguments[])
{
    examine(name, true, environ);
    return REAL(execvp)(name, arguments);
}

/* `listed` has the arguments after the first, a NULL, and with `has_environment` that too. */
static int execute_listed(const char *name, const char *first, va_list listed, bool searches, bool has_environment)
{
    va_list counted;
    size_t count = 1;

    va_copy(counted, listed);
    for (const char *word = first; word; word = va_arg(counted, const char *))
        count++;
    va_end(counted);

    char *arguments[count];
    arguments[0] = (char *)first;
    for (size_t i = 1; i < count; i++)
        arguments[i] = va_arg(listed, char *);
    return (searches ? execvpe : execve)(name, arguments, has_environment ? va_arg(listed, char **) : environ);
}

#define LISTED(function, searches, has_environment)                                  \
    GGSCOPE_HOOK int function(const char *name, const char *first, ...)              \
    {                                                                                \
        va_list listed;                                                              \
        va_start(listed, first);                                                     \
        int result = execute_listed(name, first, listed, searches, has_environment); \
        va_end(listed);                                                              \
        return result;                                                               \
    }
LISTED(execl, false, false)
LISTED(execlp, true, false)
LISTED(execle, false, true)

#define SPAWN(function, searches)                                                                                      \
    GGSCOPE_HOOK int function(pid_t *child, const char *name, const posix_spawn_file_actions_t *actions,               \
                              const posix_spawnattr_t *attributes, char *const arguments[], char *const environment[]) \
    {                                                                                                                  \
        examine(name, searches, environment);                                                                          \
        return REAL(function)(child, name, actions, attributes, arguments, environment);                               \
    }
SPAWN(posix_spawn, false)
SPAWN(posix_spawnp, true)

/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */
