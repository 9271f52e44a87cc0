#include "worker/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "worker/channel.h"
#include "worker/protocol.h"
#include "worker/self.h"

#define MAX_ARGUMENTS 32

static size_t count_strings(const char *const *strings)
{
    size_t count = 0;
    while (strings && strings[count])
        count++;
    return count;
}

/* This process's environment, with `settings` in place of those of the same name. */
static const char **merge_environment(const char *const *settings)
{
    const char *const *inherited = (const char *const *)environ;
    size_t setting_count = count_strings(settings);
    const char **merged = calloc(setting_count + count_strings(inherited) + 1, sizeof *merged);
    if (!merged)
        return NULL;
    size_t count = 0;
    for (; count < setting_count; count++)
        merged[count] = settings[count];
    for (; inherited && *inherited; inherited++) {
        bool replaced = false;
        for (size_t i = 0; i < setting_count; i++)
            replaced |= strncmp(*inherited, settings[i], strcspn(settings[i], "=") + 1) == 0;
        if (!replaced)
            merged[count++] = *inherited;
    }
    return merged;
}

/* Moves a descriptor above those that the child is given, so that handing over one cannot overwrite another. */
static int lift(int descriptor)
{
    if (descriptor < 0 || descriptor > GGSCOPE_SHARED_DESCRIPTOR)
        return descriptor;
    int lifted = fcntl(descriptor, F_DUPFD_CLOEXEC, GGSCOPE_SHARED_DESCRIPTOR + 1);
    close(descriptor);
    return lifted;
}

static void close_if_open(int descriptor)
{
    if (descriptor >= 0)
        close(descriptor);
}

static int execute(const struct ggscope_worker_options *options, int channel, int log, int shared, pid_t *id)
{
    const char *arguments[MAX_ARGUMENTS];
    size_t count = 0;
    for (const char *const *word = ggscope_self_command(); *word; word++)
        arguments[count++] = *word;
    arguments[count++] = GGSCOPE_WORKER_OPTION;
    arguments[count++] = options->job;
    arguments[count++] = options->details ? "details" : "plain";
    arguments[count++] = options->ggml_path;
    arguments[count] = NULL;
    const char **environment = merge_environment(options->environment);
    if (!environment)
        return ENOMEM;

    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, log, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, log, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, channel, GGSCOPE_CHANNEL_DESCRIPTOR);
    posix_spawn_file_actions_adddup2(&actions, shared, GGSCOPE_SHARED_DESCRIPTOR);
    int error = posix_spawn(id, arguments[0], &actions, NULL, (char *const *)arguments, (char *const *)environment);
    posix_spawn_file_actions_destroy(&actions);
    free(environment);
    if (error)
        *id = 0;
    return error;
}

static void *map_shared(int descriptor)
{
    if (descriptor < 0 || ftruncate(descriptor, GGSCOPE_WORKER_SHARED_SIZE) != 0)
        return NULL;
    void *shared = mmap(NULL, GGSCOPE_WORKER_SHARED_SIZE, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    return shared == MAP_FAILED ? NULL : shared;
}

int ggscope_process_start(const struct ggscope_worker_options *options, struct ggscope_process *process)
{
    int channel[2] = { -1, -1 };
    int log[2] = { -1, -1 };
    int shared = lift(memfd_create("ggscope-worker", MFD_CLOEXEC));
    *process = (struct ggscope_process){ .shared = map_shared(shared) };
    bool opened =
        process->shared && socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, channel) == 0 && !pipe2(log, O_CLOEXEC);
    int error = opened ? 0 : errno;
    process->channel = lift(channel[0]);
    process->log = lift(log[0]);
    channel[1] = lift(channel[1]);
    log[1] = lift(log[1]);
    if (!error) {
        fcntl(process->log, F_SETFL, O_NONBLOCK);
        error = execute(options, channel[1], log[1], shared, &process->id);
    }
    close_if_open(channel[1]);
    close_if_open(log[1]);
    close_if_open(shared);
    return error;
}

void ggscope_process_stop(struct ggscope_process *process)
{
    if (process->id > 0) {
        kill(process->id, SIGKILL);
        while (waitpid(process->id, NULL, 0) < 0 && errno == EINTR) {
        }
    }
    close_if_open(process->channel);
    close_if_open(process->log);
    if (process->shared)
        munmap(process->shared, GGSCOPE_WORKER_SHARED_SIZE);
}
