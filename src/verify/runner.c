#include "verify/runner.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "ggml/traits.h"

enum {
    RENEW_TIMEOUT_MS = 1000,
    LONG_LIMIT_S = 120 /* for what --timeout is not about: compiling, starting a device, our own work */
};

_Static_assert(GGSCOPE_PHASE_CPU_REFERENCE < GGSCOPE_SUPERVISOR_PHASES, "the supervisor must time each phase");

static bool compiles_unseen(const struct ggscope_machine_device *device, const struct ggscope_verify_progress *progress)
{
    const struct ggscope_backend_traits *traits = ggscope_traits_of_backend(device->backend);
    return traits->compiles_kernels && !(traits->compilation_is_seen && progress->is_observed);
}

/* A dying worker may have overwritten what it shares. */
static unsigned phase_of(const struct ggscope_verify_progress *progress)
{
    unsigned phase = (unsigned)progress->phase;
    return phase <= GGSCOPE_PHASE_CPU_REFERENCE ? phase : GGSCOPE_PHASE_DEVICE;
}

static struct ggscope_supervisor_limit time_limit(const void *context)
{
    const struct ggscope_verify_runner *runner = context;
    const struct ggscope_verify_progress *progress = ggscope_worker_shared(runner->supervisor.worker);
    double timeout_s = runner->setup->settings.timeout_s;
    struct ggscope_supervisor_limit limit = { .seconds = timeout_s, .phase = phase_of(progress) };
    if (limit.phase != GGSCOPE_PHASE_ASK && limit.phase != GGSCOPE_PHASE_DEVICE)
        limit.seconds = fmax(timeout_s, LONG_LIMIT_S);
    /* Compiling does not end with a pipeline's creation: lavapipe leaves most of it to the first dispatch. */
    bool compiles = progress->has_compiled || compiles_unseen(runner->setup->device, progress);
    if (limit.phase == GGSCOPE_PHASE_DEVICE && !progress->is_forked)
        limit.compile_seconds = fmax(2 * timeout_s, compiles ? LONG_LIMIT_S : 0);
    return limit;
}

/* A crash or a timeout is the device's only if the device's code was running. */
static struct ggscope_verify_outcome blame(struct ggscope_verify_runner *runner, enum ggscope_row_verdict result,
                                           const char *how)
{
    const struct ggscope_verify_progress *progress = ggscope_worker_shared(runner->supervisor.worker);
    struct ggscope_verify_outcome outcome = ggscope_outcome_empty();
    outcome.claim = progress->outcome.claim == GGSCOPE_CLAIM_YES ? GGSCOPE_CLAIM_YES : GGSCOPE_CLAIM_UNKNOWN;
    outcome.is_host = progress->outcome.is_host;
    outcome.suspects = progress->outcome.suspects;
    outcome.bytes = progress->outcome.bytes;
    outcome.device_ns = progress->outcome.device_ns;
    memcpy(outcome.target, progress->outcome.target, sizeof outcome.target - 1);

    unsigned phase = phase_of(progress);
    const char *work = phase == GGSCOPE_PHASE_CPU_REFERENCE ? "the CPU reference"
                       : phase == GGSCOPE_PHASE_JUDGE       ? "judging"
                                                            : "preparing it";
    runner->has_died = result == GGSCOPE_ROW_CRASH;
    if (phase == GGSCOPE_PHASE_OPEN)
        ggscope_error_set(&runner->err, GGSCOPE_ERR_GGML, "cannot start %s: %s", runner->setup->device->name, how);
    else if (phase == GGSCOPE_PHASE_ASK || phase == GGSCOPE_PHASE_DEVICE)
        ggscope_outcome_set(&outcome, result, "%s%s", phase == GGSCOPE_PHASE_ASK ? "in supports_op, " : "", how);
    else
        ggscope_outcome_set(&outcome, GGSCOPE_ROW_UNVERIFIED, "%s %s: %s", work,
                            runner->has_died ? "crashed" : "did not finish", how);
    return outcome;
}

/* From outside, a kernel that spins looks the same as a slow compiler. */
static struct ggscope_verify_outcome blame_for_timeout(struct ggscope_verify_runner *runner)
{
    const struct ggscope_supervisor_limit limit = time_limit(runner);
    char how[192];
    if (limit.compile_seconds > 0 && runner->supervisor.compile_s >= limit.compile_seconds)
        snprintf(how, sizeof how,
                 "no result after %g s, and %g s more of using the processor; if it was compiling, raise --timeout",
                 limit.seconds, limit.compile_seconds);
    else
        snprintf(how, sizeof how, "no result after %g s", limit.seconds);
    return blame(runner, GGSCOPE_ROW_TIMEOUT, how);
}

static bool send_request(struct ggscope_verify_runner *runner, enum ggscope_request_kind kind,
                         const struct ggscope_case *item)
{
    struct ggscope_request request = { kind, (uint32_t)runner->setup->device->lone_index, ++runner->request_count,
                                       runner->setup->settings };
    struct ggscope_text *message = &runner->supervisor.message;
    ggscope_text_truncate(message, 0);
    ggscope_text_add_bytes(message, &request, sizeof request);
    const char *texts[] = { item->op, item->params, runner->setup->replay_path, runner->setup->keep_path };
    for (size_t i = 0; i < GGSCOPE_COUNT(texts); i++) {
        ggscope_text_add(message, texts[i] ? texts[i] : "");
        ggscope_text_add_char(message, '\0');
    }
    if (!message->failed)
        ggscope_worker_send(runner->supervisor.worker, message->data, message->size);
    return !message->failed;
}

static bool read_reply(const struct ggscope_text *message, struct ggscope_reply *reply)
{
    if (message->size != sizeof *reply)
        return false;
    memcpy(reply, message->data, sizeof *reply);
    reply->outcome.detail[sizeof reply->outcome.detail - 1] = '\0';
    return true;
}

void ggscope_verify_runner_renew(struct ggscope_verify_runner *runner)
{
    struct ggscope_supervisor *supervisor = &runner->supervisor;
    if (!supervisor->is_used)
        return;
    const struct ggscope_verify_progress *progress = ggscope_worker_shared(supervisor->worker);
    struct ggscope_reply reply;
    supervisor->is_used = false;
    if (!progress->is_forked || !send_request(runner, GGSCOPE_REQUEST_RENEW, &(struct ggscope_case){ "", "", 0 }) ||
        ggscope_worker_receive(supervisor->worker, RENEW_TIMEOUT_MS, &supervisor->message) != GGSCOPE_WORKER_MESSAGE ||
        !read_reply(&supervisor->message, &reply) || reply.kind != GGSCOPE_REPLY_CHILD_ENDED ||
        progress->number != runner->request_count)
        ggscope_supervisor_stop(supervisor);
}

void ggscope_verify_runner_close(struct ggscope_verify_runner *runner)
{
    ggscope_verify_runner_renew(runner); /* so that a forked child is waited for, and not left to init */
    ggscope_supervisor_stop(&runner->supervisor);
}

static void take_reply(struct ggscope_verify_runner *runner, struct ggscope_verify_outcome *out)
{
    struct ggscope_supervisor *supervisor = &runner->supervisor;
    const struct ggscope_verify_progress *progress = ggscope_worker_shared(supervisor->worker);
    struct ggscope_reply reply;
    if (!read_reply(&supervisor->message, &reply)) {
        (void)ggscope_fail_memory(&runner->err);
    } else if (reply.kind == GGSCOPE_REPLY_NO_DEVICE) {
        ggscope_error_set(&runner->err, GGSCOPE_ERR_GGML, "cannot start %s: %s", runner->setup->device->name,
                          reply.outcome.detail);
    } else if (reply.kind == GGSCOPE_REPLY_CHILD_ENDED) {
        struct ggscope_worker_end end;
        ggscope_worker_describe_child(supervisor->worker, reply.wait_status, &end);
        *out = blame(runner, GGSCOPE_ROW_CRASH, end.text);
        supervisor->is_used = false;
        /* If the child died before reading the request, the next child would answer it. */
        if (progress->number != runner->request_count)
            ggscope_supervisor_stop(supervisor);
    } else {
        *out = reply.outcome;
        if (reply.kind == GGSCOPE_REPLY_DONE_DAMAGED)
            ggscope_verify_runner_renew(runner);
    }
}

bool ggscope_verify_runner_can_run(const struct ggscope_verify_runner *runner)
{
    return runner->err.status == GGSCOPE_OK && !*runner->setup->stop;
}

static bool start_case(struct ggscope_verify_runner *runner, const struct ggscope_case *item)
{
    const struct ggscope_verify_setup *setup = runner->setup;
    struct ggscope_supervisor *supervisor = &runner->supervisor;
    supervisor->options = (struct ggscope_worker_options){ "verify", setup->ggml_path, setup->environment, false };
    supervisor->devices[setup->device->lone_index] = setup->device;
    supervisor->interrupted = setup->stop;
    ggscope_supervisor_start(supervisor, &runner->err);
    if (*setup->stop)
        runner->err.status = GGSCOPE_OK; /* Ctrl-C kills a worker that is still starting */
    if (!ggscope_verify_runner_can_run(runner))
        return false;

    struct ggscope_verify_progress *progress = ggscope_worker_shared(supervisor->worker);
    progress->phase = GGSCOPE_PHASE_IDLE;
    progress->has_compiled = false;
    progress->outcome = ggscope_outcome_empty();
    supervisor->is_used = true;
    if (!send_request(runner, GGSCOPE_REQUEST_RUN, item))
        (void)ggscope_fail_memory(&runner->err);
    return runner->err.status == GGSCOPE_OK;
}

struct ggscope_verify_outcome ggscope_verify_runner_run(struct ggscope_verify_runner *runner,
                                                        const struct ggscope_case *item)
{
    struct ggscope_verify_outcome outcome = ggscope_outcome_empty();
    runner->has_died = false;
    if (!ggscope_verify_runner_can_run(runner) || !start_case(runner, item))
        return outcome;

    enum ggscope_worker_event event = ggscope_supervisor_receive(&runner->supervisor, time_limit, runner);
    if (event == GGSCOPE_WORKER_MESSAGE) {
        take_reply(runner, &outcome);
    } else if (event == GGSCOPE_WORKER_ENDED) {
        outcome = blame(runner, GGSCOPE_ROW_CRASH, ggscope_worker_end(runner->supervisor.worker)->text);
    } else if (event == GGSCOPE_WORKER_TIMEOUT) {
        outcome = blame_for_timeout(runner);
    }
    if (event != GGSCOPE_WORKER_MESSAGE)
        ggscope_supervisor_stop(&runner->supervisor);
    return outcome;
}
