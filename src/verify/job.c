/* The worker's side of `verify`: it answers requests, itself or through a forked child. */
#include <errno.h>
#include <pthread.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "ggml/traits.h"
#include "os/process.h"
#include "selection/selection.h"
#include "verify/trial.h"

_Static_assert(sizeof(struct ggscope_verify_progress) <= GGSCOPE_WORKER_SHARED_SIZE,
               "the progress must fit the shared memory");

enum {
    WATCH_INTERVAL_NS = 20 * 1000 * 1000
};

static void *watch_compiler(void *argument)
{
    const struct ggscope_trial *trial = argument;
    for (uint64_t compile_ns = 0;;) {
        struct ggscope_launches launches;
        trial->launches(NULL, &launches);
        if (launches.compiling || launches.compile_ns != compile_ns)
            trial->note->has_compiled = true;
        compile_ns = launches.compile_ns;
        nanosleep(&(struct timespec){ .tv_nsec = WATCH_INTERVAL_NS }, NULL);
    }
    return NULL;
}

static bool open_device(struct ggscope_trial *trial)
{
    trial->note->phase = GGSCOPE_PHASE_OPEN;
    bool is_open = ggscope_run_open(&trial->run);
    pthread_t watcher;
    if (is_open && trial->launches && !trial->note->is_forked &&
        pthread_create(&watcher, NULL, watch_compiler, trial) == 0)
        pthread_detach(watcher);
    return is_open;
}

static bool send_no_device(struct ggscope_channel *channel, const char *why)
{
    struct ggscope_reply reply = { .kind = GGSCOPE_REPLY_NO_DEVICE };
    ggscope_copy_string(reply.outcome.detail, sizeof reply.outcome.detail, why);
    return ggscope_channel_send(channel, &reply, sizeof reply);
}

static bool read_request(const struct ggscope_text *message, struct ggscope_request *request)
{
    if (message->size < sizeof *request + 4)
        return false;
    memcpy(request, message->data, sizeof *request);
    return true;
}

/* False when this process should exit. */
static bool answer(struct ggscope_trial *trial, struct ggscope_channel *channel, const struct ggscope_text *message)
{
    struct ggscope_request request;
    if (!read_request(message, &request))
        return false;
    trial->note->number = request.number;
    if (request.kind == GGSCOPE_REQUEST_RENEW)
        return false;
    if (!trial->run.backend && !open_device(trial))
        return send_no_device(channel, "ggml_backend_dev_init failed");

    const char *op = message->data + sizeof request;
    const char *params = op + strlen(op) + 1;
    trial->replay_path = params + strlen(params) + 1;
    trial->keep_path = trial->replay_path + strlen(trial->replay_path) + 1;
    ggscope_trial_run(trial, op, params);
    struct ggscope_reply reply = { .kind = trial->is_damaged ? GGSCOPE_REPLY_DONE_DAMAGED : GGSCOPE_REPLY_DONE,
                                   .outcome = trial->note->outcome };
    return ggscope_channel_send(channel, &reply, sizeof reply);
}

static _Noreturn void serve_from(struct ggscope_trial *trial, struct ggscope_channel *channel,
                                 struct ggscope_text *message)
{
    while (answer(trial, channel, message) && ggscope_channel_receive(channel, message))
        continue;
    _exit(0);
}

/* Loading ggml takes far longer than a case, and many cases abort. So this process stays as it was loaded, and forked
 * children compute. A GPU's driver does not survive a fork, so there the whole worker restarts instead. */
static bool serve_in_child(struct ggscope_trial *trial, struct ggscope_channel *channel, struct ggscope_text *message)
{
    trial->note->is_forked = true;
    pid_t child = ggscope_os_fork();
    if (child < 0)
        return send_no_device(channel, strerror(errno));
    if (child == 0)
        serve_from(trial, channel, message);
    struct ggscope_reply reply = { .kind = GGSCOPE_REPLY_CHILD_ENDED, .wait_status = ggscope_os_wait(child) };
    return ggscope_channel_send(channel, &reply, sizeof reply);
}

void ggscope_verify_job(const struct ggscope_build *build, struct ggscope_channel *channel)
{
    struct ggscope_text message = { 0 };
    struct ggscope_trial *trial = NULL; /* lasts as long as the process */
    for (bool goes_on = true; goes_on && ggscope_channel_receive(channel, &message);) {
        struct ggscope_request request;
        if (ggscope_selection_serve(build, channel, &message))
            continue;
        if (!read_request(&message, &request) || request.device >= build->device_count)
            break;
        if (!trial && !(trial = ggscope_trial_new(build, &request, ggscope_channel_shared(channel))))
            goes_on = send_no_device(channel, "out of memory");
        else if (trial->check.is_cpu || ggscope_traits_of_device(trial->run.ggml, trial->run.device)->survives_fork)
            goes_on = serve_in_child(trial, channel, &message);
        else
            serve_from(trial, channel, &message);
    }
    ggscope_text_free(&message);
}
