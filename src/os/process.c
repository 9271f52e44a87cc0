#include "os/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"

pid_t ggscope_os_fork(void)
{
    pid_t parent = getpid();
    pid_t child = fork();
    if (child == 0 && prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && getppid() != parent)
        raise(SIGKILL);
    return child;
}

static size_t count_strings(const char *const *strings)
{
    size_t count = 0;
    while (strings && strings[count])
        count++;
    return count;
}

/* This process's environment and then `settings`, without any that a later setting replaces. */
static const char **merge_environment(const char *const *settings)
{
    size_t inherited_count = count_strings((const char *const *)environ);
    size_t total = inherited_count + count_strings(settings);
    const char **merged = calloc(total + 1, sizeof *merged);
    for (size_t i = 0, count = 0; merged && i < total; i++) {
        const char *entry = i < inherited_count ? environ[i] : settings[i - inherited_count];
        bool replaced = false;
        for (size_t later = i < inherited_count ? 0 : i - inherited_count + 1; later < total - inherited_count; later++)
            replaced |= strncmp(entry, settings[later], strcspn(settings[later], "=") + 1) == 0;
        if (!replaced)
            merged[count++] = entry;
    }
    return merged;
}

/* Runs in the child, where other threads' locks may be held for good, so it allocates nothing. */
static _Noreturn void execute(const struct ggscope_os_command *command, const char **environment, int failure_pipe)
{
    bool is_ready = true;
    for (int i = 0; is_ready && i < command->descriptor_count; i++) {
        int given = command->descriptors[i];
        if (given < 0)
            given = ggscope_os_descriptor_raise(open("/dev/null", O_RDONLY | O_CLOEXEC));
        is_ready = given == i || dup2(given, i) == i;
    }
    if (is_ready && sigprocmask(SIG_SETMASK, command->signal_mask, NULL) == 0)
        execvpe(command->arguments[0], (char *const *)command->arguments, (char *const *)environment);
    int failure = errno;
    _exit(write(failure_pipe, &failure, sizeof failure) < 0);
}

int ggscope_os_spawn(const struct ggscope_os_command *command, pid_t *child)
{
    int ends[2];
    *child = 0;
    if (!ggscope_os_pipe(ends))
        return errno;
    const char **environment = merge_environment(command->settings);
    pid_t started = environment ? ggscope_os_fork() : -1;
    int failure = started < 0 ? errno : 0;
    if (started == 0)
        execute(command, environment, ends[1]);
    free(environment);
    close(ends[1]);
    while (started > 0 && read(ends[0], &failure, sizeof failure) < 0 && errno == EINTR)
        continue;
    close(ends[0]);
    if (failure)
        ggscope_os_wait(started);
    else
        *child = started;
    return failure;
}

int ggscope_os_replace_process(const char *const *arguments, const char *const *settings)
{
    const char **environment = merge_environment(settings);
    if (environment)
        execve(arguments[0], (char *const *)arguments, (char *const *)environment);
    int failure = errno;
    free(environment);
    return failure;
}

int ggscope_os_wait(pid_t child)
{
    int status = 0;
    while (child > 0 && waitpid(child, &status, 0) < 0 && errno == EINTR)
        continue;
    return status;
}

int ggscope_os_kill_and_wait(pid_t child)
{
    if (child > 0)
        kill(child, SIGKILL);
    return ggscope_os_wait(child);
}

uint64_t ggscope_os_cpu_time_ns(pid_t child)
{
    clockid_t clock;
    struct timespec used;
    if (child <= 0 || clock_getcpuclockid(child, &clock) != 0 || clock_gettime(clock, &used) != 0)
        return 0;
    return (uint64_t)used.tv_sec * 1000000000U + (uint64_t)used.tv_nsec;
}

struct children {
    pid_t ids[256];
    size_t count;
};

static void list_children(struct children *out)
{
    char path[64];
    struct ggscope_text list = { 0 };
    snprintf(path, sizeof path, "/proc/self/task/%d/children", (int)getpid());
    ggscope_file_read(path, 1 << 20, &list, NULL);
    out->count = 0;
    for (char *at = list.data; at && out->count < GGSCOPE_COUNT(out->ids); out->count++)
        if ((out->ids[out->count] = (pid_t)strtol(at, &at, 10)) <= 0)
            break;
    ggscope_text_free(&list);
}

bool ggscope_os_adopt_orphans(void)
{
    struct children earlier;
    list_children(&earlier);
    return earlier.count == 0 && prctl(PR_SET_CHILD_SUBREAPER, 1) == 0;
}

void ggscope_os_kill_descendants(void)
{
    for (bool has_killed = true; has_killed;) {
        struct children children;
        list_children(&children);
        has_killed = false;
        for (size_t i = 0; i < children.count; i++) {
            if (kill(children.ids[i], SIGKILL) != 0) /* it has become another user's */
                continue;
            ggscope_os_wait(children.ids[i]);
            has_killed = true;
        }
    }
}

int ggscope_os_descriptor_raise(int descriptor)
{
    if (descriptor < 0 || descriptor >= GGSCOPE_OS_MAX_DESCRIPTORS)
        return descriptor;
    int raised = fcntl(descriptor, F_DUPFD_CLOEXEC, GGSCOPE_OS_MAX_DESCRIPTORS);
    close(descriptor);
    if (raised < 0)
        errno = EMFILE; /* also where the limit is so low that fcntl calls the request invalid */
    return raised;
}

static bool raise_both(int ends[2])
{
    ends[0] = ggscope_os_descriptor_raise(ends[0]);
    ends[1] = ggscope_os_descriptor_raise(ends[1]);
    if (ends[0] >= 0 && ends[1] >= 0)
        return true;
    close(ends[ends[0] < 0]);
    ends[0] = ends[1] = -1;
    errno = EMFILE;
    return false;
}

bool ggscope_os_pipe(int ends[2])
{
    return pipe2(ends, O_CLOEXEC) == 0 && raise_both(ends);
}

bool ggscope_os_socket_pair(int ends[2])
{
    return socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 && raise_both(ends);
}

void ggscope_os_extend_setting(const char *name, const char *item, struct ggscope_text *setting)
{
    const char *list = getenv(name);
    ggscope_text_printf(setting, "%s=%s%s%s", name, list ? list : "", list && list[0] ? ":" : "", item);
}
