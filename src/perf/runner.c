#include "perf/runner.h"

#include <stdio.h>
#include <string.h>

#include "ggml/rpc.h"
#include "ggml/traits.h"
#include "tracer/launches.h"
#include "worker/self.h"

#define LONG_LIMIT_S 600

bool ggscope_perf_runner_can_run(const struct ggscope_perf_runner *runner)
{
    return runner->err.status == GGSCOPE_OK && !*runner->settings.stop;
}

static bool start(struct ggscope_perf_runner *runner)
{
    struct ggscope_supervisor *supervisor = &runner->supervisor;
    if (supervisor->worker || !ggscope_perf_runner_can_run(runner))
        return ggscope_perf_runner_can_run(runner);

    struct ggscope_text preload = { 0 }, sanitizer = { 0 };
    bool wants_clock = !runner->settings.uses_host_clock && !runner->has_lost_clock &&
                       ggscope_traits_of_backend(runner->device->backend)->driver_api != GGSCOPE_DRIVER_API_NONE;
    runner->is_observed = wants_clock && ggscope_self_preload_settings(&preload, &sanitizer, NULL) == GGSCOPE_OK;
    runner->has_lost_clock |= wants_clock && !runner->is_observed;
    char server[sizeof GGSCOPE_RPC_VARIABLE + sizeof runner->device->description];
    snprintf(server, sizeof server, GGSCOPE_RPC_VARIABLE "=%s",
             runner->device->is_remote ? runner->device->description : "");
    const char *environment[] = {
        "GGML_NO_BACKTRACE=1", server,         runner->is_observed ? GGSCOPE_OBSERVE_VARIABLE "=time" : NULL,
        preload.data,          sanitizer.data, NULL
    };
    supervisor->options = (struct ggscope_worker_options){ "perf", runner->ggml_path, environment, false };
    supervisor->devices[runner->device->lone_index] = runner->device;
    supervisor->interrupted = runner->settings.stop;
    ggscope_supervisor_start(supervisor, &runner->err);
    supervisor->options.environment = NULL;
    if (*runner->settings.stop)
        runner->err.status = GGSCOPE_OK; /* Ctrl-C kills a worker that is still starting */
    ggscope_text_free(&preload);
    ggscope_text_free(&sanitizer);
    return ggscope_perf_runner_can_run(runner);
}

static bool is_in_device(const struct ggscope_verify_progress *progress)
{
    return progress->phase == GGSCOPE_PHASE_ASK || progress->phase == GGSCOPE_PHASE_DEVICE;
}

static struct ggscope_supervisor_limit time_limit(const void *context)
{
    const struct ggscope_perf_runner *runner = context;
    const struct ggscope_verify_progress *progress = ggscope_worker_shared(runner->supervisor.worker);
    double timeout_s = runner->settings.verify.timeout_s;
    return (struct ggscope_supervisor_limit){
        .seconds = is_in_device(progress) ? timeout_s : fmax(timeout_s, LONG_LIMIT_S),
        .compile_seconds = ggscope_traits_of_backend(runner->device->backend)->compiles_kernels ? LONG_LIMIT_S : 0,
        .phase = is_in_device(progress),
        .step = progress->number,
    };
}

/* A crash or a timeout is the device's only if the device's code was running. */
static void blame(struct ggscope_perf_runner *runner, enum ggscope_worker_event event)
{
    const struct ggscope_verify_progress *progress = ggscope_worker_shared(runner->supervisor.worker);
    struct ggscope_verify_outcome *outcome = &runner->reply.outcome;
    const char *how = event == GGSCOPE_WORKER_ENDED ? ggscope_worker_end(runner->supervisor.worker)->text
                                                    : "no result within the time limit";
    if (progress->phase == GGSCOPE_PHASE_OPEN)
        ggscope_error_set(&runner->err, GGSCOPE_ERR_GGML, "cannot start %s: %s", runner->device->name, how);
    else if (is_in_device(progress))
        ggscope_outcome_set(outcome, event == GGSCOPE_WORKER_ENDED ? GGSCOPE_ROW_CRASH : GGSCOPE_ROW_TIMEOUT, "%s",
                            how);
    else
        ggscope_outcome_set(outcome, GGSCOPE_ROW_UNVERIFIED, "preparing or judging it failed: %s", how);
}

static bool ask(struct ggscope_perf_runner *runner, const struct ggscope_case *item, int repeats, double seconds)
{
    struct ggscope_supervisor *supervisor = &runner->supervisor;
    struct ggscope_text *message = &supervisor->message;
    const struct ggscope_perf_request request = {
        .verify = { .device = (uint32_t)runner->device->lone_index, .settings = runner->settings.verify },
        .keeps_cached = runner->settings.keeps_cached,
        .warms_up =
            ggscope_traits_of_backend(runner->device->backend)->lowers_clock && !runner->device->driver.is_software,
        .repeats = repeats,
        .seconds = seconds,
    };
    runner->reply.outcome = ggscope_outcome_empty();
    if (!start(runner))
        return false;
    ggscope_text_truncate(message, 0);
    ggscope_text_add_bytes(message, &request, sizeof request);
    if (item) {
        ggscope_text_add_bytes(message, item->op, strlen(item->op) + 1);
        ggscope_text_add_bytes(message, item->params, strlen(item->params) + 1);
    }
    if (message->failed) {
        (void)ggscope_fail_memory(&runner->err);
        return false;
    }
    ggscope_worker_pause(supervisor->worker, false);
    ggscope_worker_send(supervisor->worker, message->data, message->size);
    supervisor->is_used = true;

    enum ggscope_worker_event event = ggscope_supervisor_receive(supervisor, time_limit, runner);
    bool has_reply = event == GGSCOPE_WORKER_MESSAGE && message->size == sizeof runner->reply;
    if (has_reply)
        memcpy(&runner->reply, message->data, sizeof runner->reply);
    else if (event != GGSCOPE_WORKER_INTERRUPTED)
        blame(runner, event);
    if (has_reply && runner->reply.has_no_device)
        ggscope_error_set(&runner->err, GGSCOPE_ERR_GGML, "cannot start %s", runner->device->name);
    /* A case that failed may have damaged the process. */
    if (!has_reply || ggscope_outcome_is_failure(&runner->reply.outcome))
        ggscope_supervisor_stop(supervisor);
    return runner->reply.outcome.result == GGSCOPE_ROW_PASS;
}

bool ggscope_perf_runner_prepare(struct ggscope_perf_runner *runner, const struct ggscope_case *item, int repeats)
{
    bool was_used = runner->supervisor.is_used;
    bool passed = ask(runner, item, repeats, 0);
    /* Only a fresh process is believed, since an earlier case may be the cause. */
    if (was_used && ggscope_outcome_is_failure(&runner->reply.outcome) &&
        runner->reply.outcome.result != GGSCOPE_ROW_TIMEOUT)
        passed = ask(runner, item, repeats, 0);
    /* A tracer that cannot read the device's clock would only slow the host's. */
    if (passed && runner->is_observed && !runner->reply.is_timed) {
        runner->has_lost_clock = true;
        ggscope_perf_runner_close(runner);
        passed = ask(runner, item, repeats, 0);
    }
    return passed;
}

bool ggscope_perf_runner_sample(struct ggscope_perf_runner *runner, double seconds)
{
    return ask(runner, NULL, 0, seconds);
}

void ggscope_perf_runner_pause(struct ggscope_perf_runner *runner)
{
    if (runner->supervisor.worker)
        ggscope_worker_pause(runner->supervisor.worker, true);
}

void ggscope_perf_runner_close(struct ggscope_perf_runner *runner)
{
    ggscope_supervisor_stop(&runner->supervisor);
}
