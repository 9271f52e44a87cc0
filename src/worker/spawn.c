#include "worker/spawn.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "os/file.h"
#include "os/process.h"
#include "worker/channel.h"
#include "worker/protocol.h"
#include "worker/self.h"

#define MAX_ARGUMENTS 32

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
    struct ggscope_os_command command = {
        .arguments = arguments,
        .settings = options->environment,
        .descriptors = { -1, log, log, [GGSCOPE_CHANNEL_DESCRIPTOR] = channel, [GGSCOPE_SHARED_DESCRIPTOR] = shared },
        .descriptor_count = GGSCOPE_SHARED_DESCRIPTOR + 1,
    };
    return ggscope_os_spawn(&command, id);
}

int ggscope_process_start(const struct ggscope_worker_options *options, struct ggscope_process *process)
{
    int channel[2] = { -1, -1 };
    int log[2] = { -1, -1 };
    int shared = ggscope_os_memory_file(NULL);
    *process = (struct ggscope_process){ 0 };
    if (shared >= 0 && ftruncate(shared, GGSCOPE_WORKER_SHARED_SIZE) == 0)
        process->shared = ggscope_os_map_shared(shared, GGSCOPE_WORKER_SHARED_SIZE);
    int error = process->shared && ggscope_os_socket_pair(channel) && ggscope_os_pipe(log) ? 0 : errno;
    process->channel = channel[0];
    process->log = log[0];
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
    ggscope_os_kill_and_wait(process->id);
    close_if_open(process->channel);
    close_if_open(process->log);
    ggscope_os_unmap(process->shared, GGSCOPE_WORKER_SHARED_SIZE);
}
