#include "worker/channel.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/file.h"
#include "ggml/guard.h"
#include "os/file.h"
#include "worker/host.h"
#include "worker/protocol.h"
#include "worker/servers.h"
#include "worker/worker.h"

struct ggscope_channel {
    void *shared;
};

static bool read_all(void *bytes, size_t size)
{
    for (char *at = bytes; size > 0;) {
        ssize_t count = read(GGSCOPE_CHANNEL_DESCRIPTOR, at, size);
        if (count < 0 && errno == EINTR)
            continue;
        if (count <= 0)
            return false;
        at += count;
        size -= (size_t)count;
    }
    return true;
}

bool ggscope_channel_receive(struct ggscope_channel *channel, struct ggscope_text *message)
{
    (void)channel;
    uint64_t size = 0;
    ggscope_text_truncate(message, 0);
    if (!read_all(&size, sizeof size) || !ggscope_text_reserve(message, size) || !read_all(message->data, size))
        return false;
    message->size = size;
    message->data[size] = '\0';
    return true;
}

bool ggscope_channel_send(struct ggscope_channel *channel, const void *bytes, size_t size)
{
    (void)channel;
    /* One call, so that the command wakes once. */
    uint64_t header = size;
    struct iovec parts[2] = { { &header, sizeof header }, { (void *)bytes, size } };
    ssize_t count = writev(GGSCOPE_CHANNEL_DESCRIPTOR, parts, 2);
    size_t sent = count > 0 ? (size_t)count : 0;
    for (size_t i = 0; i < 2; i++) {
        size_t done = sent < parts[i].iov_len ? sent : parts[i].iov_len;
        if (done < parts[i].iov_len &&
            !ggscope_write_all(GGSCOPE_CHANNEL_DESCRIPTOR, (char *)parts[i].iov_base + done, parts[i].iov_len - done))
            return false;
        sent -= done;
    }
    return true;
}

void *ggscope_channel_shared(struct ggscope_channel *channel)
{
    return channel->shared;
}

static void set_up_process(void)
{
    /* Crashes are routine here. A limit of 1, unlike 0, also stops dumps that are piped to a collector. */
    struct rlimit core;
    if (getrlimit(RLIMIT_CORE, &core) == 0) {
        core.rlim_cur = core.rlim_max > 0;
        setrlimit(RLIMIT_CORE, &core);
    }
    fcntl(GGSCOPE_CHANNEL_DESCRIPTOR, F_SETFD, FD_CLOEXEC);
}

/* A worker that moves into a host comes here again, with the same descriptors. */
static bool find_core(char *const *words, char core[PATH_MAX], struct ggscope_error *err)
{
    if (ggscope_host_is_reached())
        return ggscope_copy_string(core, PATH_MAX, getenv(GGSCOPE_HOST_VARIABLE));
    return ggscope_build_locate(words[3], core, PATH_MAX, err) == GGSCOPE_OK &&
           ggscope_host_enter(core, words, err) == GGSCOPE_OK;
}

_Noreturn void ggscope_channel_serve(ggscope_job job, const struct ggscope_build_use *use, char *const *words)
{
    static struct ggscope_build build;
    static struct ggscope_greeting greeting;
    struct ggscope_channel channel = { ggscope_os_map_shared(GGSCOPE_SHARED_DESCRIPTOR, GGSCOPE_WORKER_SHARED_SIZE) };
    if (!channel.shared) {
        fputs("ggscope: " GGSCOPE_WORKER_OPTION " is how ggscope starts its own workers\n", stderr);
        _exit(2);
    }
    struct ggscope_error error = { GGSCOPE_ERR_LOAD, "the path of ggml is too long" };
    char core[PATH_MAX];
    signal(SIGINT, SIG_IGN); /* Ctrl-C is the command's to handle; dying of it here would look like a crash. */
    bool is_found = find_core(words, core, &error);
    close(GGSCOPE_SHARED_DESCRIPTOR);
    set_up_process();

    bool loaded = is_found && ggscope_build_load_core(core, use, &build, &error) == GGSCOPE_OK &&
                  ggscope_servers_connect(&build, channel.shared, &error) == GGSCOPE_OK;
    if (loaded) {
        ggscope_guard_install(&build.ggml);
        ggscope_machine_describe(&build, strcmp(words[2], "details") == 0, &greeting.machine);
    } else {
        greeting.error = error;
    }
    memset(channel.shared, 0, GGSCOPE_RPC_ENDPOINT_SIZE);
    if (ggscope_channel_send(&channel, &greeting, sizeof greeting) && loaded && job)
        job(&build, &channel);
    /* Drivers' exit handlers are slow, and some crash. */
    fflush(NULL);
    _exit(0);
}
