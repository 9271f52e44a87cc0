#include "worker/worker.h"

#include <errno.h>
#include <math.h>
#include <poll.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/file.h"
#include "os/process.h"
#include "worker/protocol.h"
#include "worker/servers.h"
#include "worker/spawn.h"

#define LOG_KEPT 8192
#define READ_CHUNK 65536
#define START_TIMEOUT_S 300

struct ggscope_worker {
    struct ggscope_process process;
    struct ggscope_greeting greeting;
    struct ggscope_text inbox; /* received bytes, of which the first `taken` have been handed over */
    size_t taken;
    char log[LOG_KEPT + 1]; /* the last of what it printed */
    size_t log_size;
    bool log_closed;
    bool echo_log;
    bool channel_closed;
    bool has_hung_up; /* it closed the channel, as opposed to our giving up on it */
    struct ggscope_worker_end end;
};

static void read_log(struct ggscope_worker *worker)
{
    /* Bounded, so that a worker that prints without end still meets its time limit. */
    for (int round = 0; round < 64 && !worker->log_closed; round++) {
        if (worker->log_size > LOG_KEPT * 3 / 4) {
            memmove(worker->log, worker->log + worker->log_size - LOG_KEPT / 2, LOG_KEPT / 2 + 1);
            worker->log_size = LOG_KEPT / 2;
        }
        ssize_t count = read(worker->process.log, worker->log + worker->log_size, LOG_KEPT - worker->log_size);
        worker->log_closed = count == 0;
        if (count <= 0)
            return;
        if (worker->echo_log)
            ggscope_write_all(STDERR_FILENO, worker->log + worker->log_size, (size_t)count);
        worker->log_size += (size_t)count;
        worker->log[worker->log_size] = '\0';
    }
}

static void forget_log(struct ggscope_worker *worker)
{
    worker->log_size = 0;
    worker->log[0] = '\0';
}

static void read_channel(struct ggscope_worker *worker)
{
    struct ggscope_text *inbox = &worker->inbox;
    if (worker->taken > 0) {
        memmove(inbox->data, inbox->data + worker->taken, inbox->size - worker->taken);
        inbox->size -= worker->taken;
        worker->taken = 0;
    }
    if (!ggscope_text_reserve(inbox, READ_CHUNK)) {
        worker->channel_closed = true;
        return;
    }
    ssize_t count =
        recv(worker->process.channel, inbox->data + inbox->size, inbox->capacity - inbox->size - 1, MSG_DONTWAIT);
    if (count > 0)
        inbox->size += (size_t)count;
    else if (count == 0 || (errno != EAGAIN && errno != EINTR))
        worker->channel_closed = worker->has_hung_up = true;
}

/* Whether a whole message has arrived, and its size. */
static bool has_message(struct ggscope_worker *worker, uint64_t *size)
{
    size_t available = worker->inbox.size - worker->taken;
    if (available < sizeof *size)
        return false;
    memcpy(size, worker->inbox.data + worker->taken, sizeof *size);
    if (*size > GGSCOPE_LARGEST_MESSAGE)
        worker->channel_closed = true;
    return *size <= available - sizeof *size;
}

/* Waits once, and takes in whatever came. With `writing` it also wakes when the channel has room. */
static void pump(struct ggscope_worker *worker, bool writing, int timeout_ms)
{
    struct pollfd waits[] = {
        { worker->process.channel, POLLIN | (writing ? POLLOUT : 0), 0 },
        { worker->log_closed ? -1 : worker->process.log, POLLIN, 0 },
    };
    if (poll(waits, GGSCOPE_COUNT(waits), timeout_ms) <= 0)
        return;
    if (waits[1].revents)
        read_log(worker);
    if (waits[0].revents & ~POLLOUT)
        read_channel(worker);
}

/* Until the worker has sent something or ended. False after the timeout. */
static bool await_event(struct ggscope_worker *worker, int timeout_ms)
{
    uint64_t size = 0;
    for (double left_ms = timeout_ms < 0 ? INFINITY : (double)timeout_ms;
         !has_message(worker, &size) && !worker->channel_closed;) {
        if (left_ms <= 0)
            return false;
        /* A poll that overruns was suspended, by Ctrl-Z for one, so none counts for more than was asked. */
        double poll_ms = ceil(fmin(left_ms, GGSCOPE_WORKER_POLL_MS));
        uint64_t start_ns = ggscope_now_ns();
        pump(worker, false, (int)poll_ms);
        left_ms -= fmin((double)(ggscope_now_ns() - start_ns) / 1e6, poll_ms);
    }
    return true;
}

static void describe_end(struct ggscope_worker *worker, int wait_status, struct ggscope_worker_end *out)
{
    read_log(worker);
    ggscope_ending_describe(wait_status, worker->log, out);
    out->is_external = out->signal == SIGKILL || out->signal == SIGTERM || out->signal == SIGHUP ||
                       out->signal == SIGINT || out->signal == SIGQUIT;
}

static void reap(struct ggscope_worker *worker)
{
    if (worker->process.id == 0)
        return;
    /* A process that has closed its channel by dying keeps its own status. One that broke the protocol is ended. */
    int status = ggscope_os_kill_and_wait(worker->process.id);
    worker->process.id = 0;
    describe_end(worker, status, &worker->end);
    worker->end.is_external &= worker->has_hung_up; /* otherwise the SIGKILL was ours */
}

enum ggscope_worker_event ggscope_worker_receive(struct ggscope_worker *worker, int timeout_ms,
                                                 struct ggscope_text *message)
{
    if (!await_event(worker, timeout_ms))
        return GGSCOPE_WORKER_TIMEOUT;
    uint64_t size = 0;
    if (has_message(worker, &size)) {
        ggscope_text_truncate(message, 0);
        ggscope_text_add_bytes(message, worker->inbox.data + worker->taken + sizeof size, size);
        worker->taken += sizeof size + size;
        if (!message->failed)
            return GGSCOPE_WORKER_MESSAGE;
    }
    reap(worker);
    return GGSCOPE_WORKER_ENDED;
}

static bool send_all(struct ggscope_worker *worker, const char *bytes, size_t size)
{
    while (size > 0 && !worker->channel_closed) {
        ssize_t count = send(worker->process.channel, bytes, size, MSG_NOSIGNAL | MSG_DONTWAIT);
        if (count >= 0) {
            bytes += count;
            size -= (size_t)count;
        } else if (errno == EAGAIN || errno == EINTR) {
            pump(worker, true, -1); /* it may be waiting for us to read */
        } else {
            return false;
        }
    }
    return size == 0;
}

bool ggscope_worker_send(struct ggscope_worker *worker, const void *bytes, size_t size)
{
    uint64_t header = size;
    return send_all(worker, (const char *)&header, sizeof header) && send_all(worker, bytes, size);
}

/* Waits for the first message. `server` gets the RPC server that the worker was last talking to, or "". */
static enum ggscope_worker_event await_start(struct ggscope_worker *worker, struct ggscope_text *message,
                                             char server[GGSCOPE_RPC_ENDPOINT_SIZE])
{
    enum ggscope_worker_event event = GGSCOPE_WORKER_TIMEOUT;
    for (int waited_ms = 0; event == GGSCOPE_WORKER_TIMEOUT; waited_ms += GGSCOPE_WORKER_POLL_MS) {
        if (waited_ms >= 1000 * (server[0] ? GGSCOPE_SERVER_TIMEOUT_S : START_TIMEOUT_S))
            break;
        event = ggscope_worker_receive(worker, GGSCOPE_WORKER_POLL_MS, message);
        if (memcmp(server, worker->process.shared, GGSCOPE_RPC_ENDPOINT_SIZE - 1) != 0)
            waited_ms = 0;
        memcpy(server, worker->process.shared, GGSCOPE_RPC_ENDPOINT_SIZE - 1);
    }
    return event;
}

static enum ggscope_status await_greeting(struct ggscope_worker *worker, struct ggscope_error *err)
{
    struct ggscope_text message = { 0 };
    char server[GGSCOPE_RPC_ENDPOINT_SIZE] = "";
    enum ggscope_worker_event event = await_start(worker, &message, server);
    bool greeted = event == GGSCOPE_WORKER_MESSAGE && message.size == sizeof worker->greeting;
    if (greeted)
        memcpy(&worker->greeting, message.data, sizeof worker->greeting);
    ggscope_text_free(&message);

    if (!greeted && server[0])
        return ggscope_servers_explain(server, worker->log, event == GGSCOPE_WORKER_ENDED ? worker->end.text : NULL,
                                       err);
    if (event == GGSCOPE_WORKER_TIMEOUT)
        return ggscope_fail(err, GGSCOPE_ERR_GGML, "ggml and its backends did not load within %d s", START_TIMEOUT_S);
    if (!greeted)
        return ggscope_fail(err, GGSCOPE_ERR_GGML,
                            "ggml or one of its backends died while loading (%s); GGSCOPE_VERBOSE=1 shows its output",
                            worker->end.text);
    const struct ggscope_error *error = &worker->greeting.error;
    if (error->status != GGSCOPE_OK)
        return ggscope_fail(err, error->status, "%s", error->message);
    read_log(worker);
    forget_log(worker);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_worker_start(const struct ggscope_worker_options *options, struct ggscope_worker **out,
                                         struct ggscope_error *err)
{
    struct ggscope_worker *worker = calloc(1, sizeof *worker);
    if (!worker)
        return ggscope_fail_memory(err);
    const char *verbose = getenv("GGSCOPE_VERBOSE");
    worker->echo_log = verbose && verbose[0] && strcmp(verbose, "0") != 0;

    int error = ggscope_process_start(options, &worker->process);
    enum ggscope_status status = error ? ggscope_fail(err, GGSCOPE_ERR_IO, "cannot start a worker: %s", strerror(error))
                                       : await_greeting(worker, err);
    if (status == GGSCOPE_OK)
        *out = worker;
    else
        ggscope_worker_free(worker);
    return status;
}

void ggscope_worker_free(struct ggscope_worker *worker)
{
    if (!worker)
        return;
    if (worker->echo_log && worker->process.log >= 0)
        read_log(worker);
    ggscope_process_stop(&worker->process);
    ggscope_text_free(&worker->inbox);
    free(worker);
}

const struct ggscope_machine *ggscope_worker_machine(const struct ggscope_worker *worker)
{
    return &worker->greeting.machine;
}

const struct ggscope_worker_end *ggscope_worker_end(const struct ggscope_worker *worker)
{
    return &worker->end;
}

void ggscope_worker_describe_child(struct ggscope_worker *worker, int wait_status, struct ggscope_worker_end *out)
{
    describe_end(worker, wait_status, out);
    forget_log(worker);
}

void ggscope_worker_pause(const struct ggscope_worker *worker, bool is_paused)
{
    if (worker->process.id > 0)
        kill(worker->process.id, is_paused ? SIGSTOP : SIGCONT);
}

uint64_t ggscope_worker_cpu_ns(const struct ggscope_worker *worker)
{
    return ggscope_os_cpu_time_ns(worker->process.id);
}

void *ggscope_worker_shared(struct ggscope_worker *worker)
{
    return worker->process.shared;
}
