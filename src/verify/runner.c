#include "verify/runner.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "ggml/traits.h"

enum {
    POLL_MS = 50,
    PATIENCE_S = 120 /* for what --timeout is not about: compiling, starting a device, our own work */
};

/* Divides the time of one case between its phases and shader compilation. */
struct stopwatch {
    uint64_t start_ns;
    uint64_t last_ns;
    uint64_t cpu_ns;
    uint64_t busy_seen_ns;
    double compiling_s;
    double phase_s[GGSCOPE_PHASE_CPU_REFERENCE + 1];
};

static bool compiles_unseen(const struct ggscope_machine_device *device, const struct ggscope_verify_progress *note)
{
    const struct ggscope_backend_traits *traits = ggscope_traits_of_backend(device->backend);
    return traits->compiles_kernels && !(traits->compilation_is_seen && note->is_observed);
}

/* How long a busy worker may be taken for compiling. Seeing a pipeline created is not the end of it, because drivers
 * such as lavapipe leave most of the work to the first dispatch. */
static double compile_allowance_s(const struct ggscope_verify_runner *runner,
                                  const struct ggscope_verify_progress *note, const struct stopwatch *watch)
{
    double brief_s = 2 * runner->setup->settings.timeout_s;
    if (note->is_copy)
        return 0;
    if (note->compile_seen_ns > watch->start_ns || compiles_unseen(runner->setup->device, note))
        return fmax(brief_s, PATIENCE_S);
    return brief_s;
}

static double limit_s(const struct ggscope_verify_runner *runner, int phase)
{
    double timeout_s = runner->setup->settings.timeout_s;
    return phase == GGSCOPE_PHASE_ASK || phase == GGSCOPE_PHASE_DEVICE ? timeout_s : fmax(timeout_s, PATIENCE_S);
}

static bool is_overdue(const struct ggscope_verify_runner *runner, const struct ggscope_verify_progress *note,
                       int phase, struct stopwatch *watch)
{
    uint64_t now_ns = ggscope_now_ns();
    /* A long gap is this process having been stopped, with Ctrl-Z or a closed lid. */
    double elapsed_s = fmin((double)(now_ns - watch->last_ns) / 1e9, 10 * POLL_MS / 1e3);
    watch->last_ns = now_ns;

    uint64_t cpu_ns = ggscope_worker_cpu_ns(runner->worker);
    if (watch->cpu_ns && (double)(cpu_ns - watch->cpu_ns) > elapsed_s * 1e9 / 20)
        watch->busy_seen_ns = now_ns;
    watch->cpu_ns = cpu_ns;

    bool is_busy = now_ns - watch->busy_seen_ns < 500000000;
    if (phase == GGSCOPE_PHASE_DEVICE && is_busy && watch->compiling_s < compile_allowance_s(runner, note, watch))
        watch->compiling_s += elapsed_s;
    else
        watch->phase_s[phase] += elapsed_s;
    return watch->phase_s[phase] > limit_s(runner, phase);
}

/* A dying worker may have scribbled on what it shares. */
static int phase_of(const struct ggscope_verify_progress *note)
{
    int phase = note->phase;
    return phase >= 0 && phase <= GGSCOPE_PHASE_CPU_REFERENCE ? phase : GGSCOPE_PHASE_DEVICE;
}

static struct ggscope_verify_outcome partial_outcome(const struct ggscope_verify_progress *note)
{
    struct ggscope_verify_outcome outcome = ggscope_outcome_empty();
    outcome.claim = note->outcome.claim == GGSCOPE_CLAIM_YES ? GGSCOPE_CLAIM_YES : GGSCOPE_CLAIM_UNKNOWN;
    outcome.is_host = note->outcome.is_host;
    outcome.bytes = note->outcome.bytes;
    outcome.device_ns = note->outcome.device_ns;
    memcpy(outcome.target, note->outcome.target, sizeof outcome.target - 1);
    return outcome;
}

/* Only the device's own code can earn it a crash or a timeout. */
static enum ggscope_status blame(const struct ggscope_verify_runner *runner, enum ggscope_row_verdict result,
                                 const char *how, struct ggscope_verify_outcome *out, struct ggscope_error *err)
{
    const struct ggscope_verify_progress *note = ggscope_worker_shared(runner->worker);
    const char *verb = result == GGSCOPE_ROW_CRASH ? "crashed" : "did not finish";
    *out = partial_outcome(note);
    switch (phase_of(note)) {
    case GGSCOPE_PHASE_OPEN:
        return ggscope_fail(err, GGSCOPE_ERR_GGML, "cannot start %s: %s", runner->setup->device->name, how);
    case GGSCOPE_PHASE_ASK:
        ggscope_outcome_set(out, result, "in supports_op, %s", how);
        break;
    case GGSCOPE_PHASE_DEVICE:
        ggscope_outcome_set(out, result, "%s", how);
        break;
    case GGSCOPE_PHASE_CPU_REFERENCE:
        ggscope_outcome_set(out, GGSCOPE_ROW_UNVERIFIED, "the CPU reference %s: %s", verb, how);
        break;
    case GGSCOPE_PHASE_JUDGE:
        ggscope_outcome_set(out, GGSCOPE_ROW_UNVERIFIED, "judging %s: %s", verb, how);
        break;
    default:
        ggscope_outcome_set(out, GGSCOPE_ROW_UNVERIFIED, "preparing it %s: %s", verb, how);
    }
    return GGSCOPE_OK;
}

static void drop_worker(struct ggscope_verify_runner *runner)
{
    ggscope_worker_free(runner->worker);
    runner->worker = NULL;
    runner->is_used = false;
}

static bool send_request(struct ggscope_verify_runner *runner, enum ggscope_request_kind kind,
                         const struct ggscope_case *item)
{
    struct ggscope_request request = { kind, runner->setup->device_index, ++runner->request_count,
                                       runner->setup->settings };
    ggscope_text_truncate(&runner->message, 0);
    ggscope_text_add_bytes(&runner->message, &request, sizeof request);
    ggscope_text_add_bytes(&runner->message, item->op, strlen(item->op) + 1);
    ggscope_text_add_bytes(&runner->message, item->params, strlen(item->params) + 1);
    if (!runner->message.failed)
        ggscope_worker_send(runner->worker, runner->message.data, runner->message.size);
    return !runner->message.failed;
}

static bool read_reply(const struct ggscope_verify_runner *runner, struct ggscope_reply *reply)
{
    if (runner->message.size != sizeof *reply)
        return false;
    memcpy(reply, runner->message.data, sizeof *reply);
    reply->outcome.detail[sizeof reply->outcome.detail - 1] = '\0';
    return true;
}

void ggscope_verify_runner_renew(struct ggscope_verify_runner *runner)
{
    if (!runner->is_used)
        return;
    const struct ggscope_verify_progress *note = ggscope_worker_shared(runner->worker);
    struct ggscope_reply reply;
    runner->is_used = false;
    if (!note->is_copy || !send_request(runner, GGSCOPE_REQUEST_RENEW, &(struct ggscope_case){ "", "", 0 }) ||
        ggscope_worker_receive(runner->worker, 20 * POLL_MS, &runner->message) != GGSCOPE_WORKER_MESSAGE ||
        !read_reply(runner, &reply) || reply.kind != GGSCOPE_REPLY_COPY_ENDED || note->number != runner->request_count)
        drop_worker(runner);
}

void ggscope_verify_runner_close(struct ggscope_verify_runner *runner)
{
    ggscope_verify_runner_renew(runner); /* so that a forked copy is waited for, and not left to init */
    drop_worker(runner);
    ggscope_text_free(&runner->message);
}

static enum ggscope_status start_worker(struct ggscope_verify_runner *runner, struct ggscope_error *err)
{
    const struct ggscope_verify_setup *setup = runner->setup;
    struct ggscope_worker_options options = { "verify", setup->ggml_path, setup->environment, false };
    enum ggscope_status status = ggscope_worker_start(&options, &runner->worker, err);
    if (status != GGSCOPE_OK)
        return status;
    const struct ggscope_machine *machine = ggscope_worker_machine(runner->worker);
    if (setup->device_index < machine->device_count &&
        strcmp(machine->devices[setup->device_index].name, setup->device->name) == 0)
        return GGSCOPE_OK;
    drop_worker(runner);
    return ggscope_fail(err, GGSCOPE_ERR_GGML, "%s is no longer there", setup->device->name);
}

static enum ggscope_status take_reply(struct ggscope_verify_runner *runner, struct ggscope_verify_outcome *out,
                                      bool *died, struct ggscope_error *err)
{
    const struct ggscope_verify_progress *note = ggscope_worker_shared(runner->worker);
    struct ggscope_reply reply;
    if (!read_reply(runner, &reply))
        return ggscope_fail_memory(err);
    if (reply.kind == GGSCOPE_REPLY_NO_DEVICE)
        return ggscope_fail(err, GGSCOPE_ERR_GGML, "cannot start %s: %s", runner->setup->device->name,
                            reply.outcome.detail);
    if (reply.kind == GGSCOPE_REPLY_COPY_ENDED) {
        *died = true;
        runner->is_used = false;
        struct ggscope_worker_end end;
        ggscope_worker_describe_child(runner->worker, reply.wait_status, &end);
        enum ggscope_status status = blame(runner, GGSCOPE_ROW_CRASH, end.text, out, err);
        /* If the copy died before reading the request, the next copy would answer it. */
        if (note->number != runner->request_count)
            drop_worker(runner);
        return status;
    }
    *out = reply.outcome;
    if (reply.kind == GGSCOPE_REPLY_DONE_DAMAGED)
        ggscope_verify_runner_renew(runner);
    return GGSCOPE_OK;
}

static enum ggscope_status await_outcome(struct ggscope_verify_runner *runner, struct ggscope_verify_outcome *out,
                                         bool *died, struct ggscope_error *err)
{
    const struct ggscope_verify_progress *note = ggscope_worker_shared(runner->worker);
    uint64_t now_ns = ggscope_now_ns();
    struct stopwatch watch = { .start_ns = now_ns, .last_ns = now_ns };
    enum ggscope_status status = GGSCOPE_OK;
    for (;;) {
        enum ggscope_worker_event event = ggscope_worker_receive(runner->worker, POLL_MS, &runner->message);
        int phase = phase_of(note);
        /* Ctrl-C may have reached the worker too, and that is no crash. */
        if (*runner->setup->stop)
            break;
        if (event == GGSCOPE_WORKER_MESSAGE)
            return take_reply(runner, out, died, err);
        if (event == GGSCOPE_WORKER_ENDED) {
            *died = true;
            status = blame(runner, GGSCOPE_ROW_CRASH, ggscope_worker_end(runner->worker)->text, out, err);
            break;
        }
        if (is_overdue(runner, note, phase, &watch)) {
            char how[64];
            snprintf(how, sizeof how, "no result after %g s", limit_s(runner, phase));
            status = blame(runner, GGSCOPE_ROW_TIMEOUT, how, out, err);
            break;
        }
    }
    drop_worker(runner);
    return status;
}

enum ggscope_status ggscope_verify_runner_run(struct ggscope_verify_runner *runner, const struct ggscope_case *item,
                                              struct ggscope_verify_outcome *out, bool *died, struct ggscope_error *err)
{
    *out = ggscope_outcome_empty();
    *died = false;
    enum ggscope_status status = runner->worker || *runner->setup->stop ? GGSCOPE_OK : start_worker(runner, err);
    if (*runner->setup->stop)
        return GGSCOPE_OK;
    if (status != GGSCOPE_OK)
        return status;

    struct ggscope_verify_progress *note = ggscope_worker_shared(runner->worker);
    note->phase = GGSCOPE_PHASE_IDLE;
    note->outcome = ggscope_outcome_empty();
    if (!send_request(runner, GGSCOPE_REQUEST_RUN, item))
        return ggscope_fail_memory(err);
    runner->is_used = true;
    return await_outcome(runner, out, died, err);
}
