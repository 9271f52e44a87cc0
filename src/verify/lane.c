#include "verify/lane.h"

#include <stdio.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"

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

static bool compiles_unseen(const struct ggscope_device *device, const struct ggscope_note *note)
{
    static const char *const compilers[] = { "CUDA", "ROCm", "HIP", "MUSA", "SYCL", "OpenCL", "WebGPU", "OPENVINO" };
    for (size_t i = 0; i < GGSCOPE_COUNT(compilers); i++)
        if (strcmp(device->backend, compilers[i]) == 0)
            return true;
    return strcmp(device->backend, "Vulkan") == 0 && !note->is_observed;
}

/* How long a busy worker may be taken for compiling. Seeing a pipeline created is not the end of it, because drivers
 * such as lavapipe leave most of the work to the first dispatch. */
static double compile_allowance_s(const struct ggscope_lane *lane, const struct ggscope_note *note,
                                  const struct stopwatch *watch)
{
    double brief_s = 2 * lane->setup->settings.timeout_s;
    if (note->is_copy)
        return 0;
    if (note->compile_seen_ns > watch->start_ns || compiles_unseen(lane->setup->device, note))
        return fmax(brief_s, PATIENCE_S);
    return brief_s;
}

static double limit_s(const struct ggscope_lane *lane, int phase)
{
    double timeout_s = lane->setup->settings.timeout_s;
    return phase == GGSCOPE_PHASE_ASK || phase == GGSCOPE_PHASE_DEVICE ? timeout_s : fmax(timeout_s, PATIENCE_S);
}

static bool is_overdue(const struct ggscope_lane *lane, const struct ggscope_note *note, int phase,
                       struct stopwatch *watch)
{
    uint64_t now_ns = ggscope_now_ns();
    /* A long gap is this process having been stopped, with Ctrl-Z or a closed lid. */
    double elapsed_s = fmin((double)(now_ns - watch->last_ns) / 1e9, 10 * POLL_MS / 1e3);
    watch->last_ns = now_ns;

    uint64_t cpu_ns = ggscope_worker_cpu_ns(lane->worker);
    if (watch->cpu_ns && (double)(cpu_ns - watch->cpu_ns) > elapsed_s * 1e9 / 20)
        watch->busy_seen_ns = now_ns;
    watch->cpu_ns = cpu_ns;

    bool is_busy = now_ns - watch->busy_seen_ns < 500000000;
    if (phase == GGSCOPE_PHASE_DEVICE && is_busy && watch->compiling_s < compile_allowance_s(lane, note, watch))
        watch->compiling_s += elapsed_s;
    else
        watch->phase_s[phase] += elapsed_s;
    return watch->phase_s[phase] > limit_s(lane, phase);
}

/* A dying worker may have scribbled on what it shares. */
static int phase_of(const struct ggscope_note *note)
{
    int phase = note->phase;
    return phase >= 0 && phase <= GGSCOPE_PHASE_CPU_REFERENCE ? phase : GGSCOPE_PHASE_DEVICE;
}

static struct ggscope_outcome partial_outcome(const struct ggscope_note *note)
{
    struct ggscope_outcome outcome = ggscope_outcome_empty();
    outcome.claim = note->outcome.claim == GGSCOPE_CLAIM_YES ? GGSCOPE_CLAIM_YES : GGSCOPE_CLAIM_UNKNOWN;
    outcome.is_host = note->outcome.is_host;
    outcome.bytes = note->outcome.bytes;
    outcome.device_ns = note->outcome.device_ns;
    memcpy(outcome.target, note->outcome.target, sizeof outcome.target - 1);
    return outcome;
}

/* Only the device's own code can earn it a crash or a timeout. */
static enum ggscope_status blame(const struct ggscope_lane *lane, enum ggscope_row_verdict result, const char *how,
                                 struct ggscope_outcome *out, struct ggscope_error *err)
{
    const struct ggscope_note *note = ggscope_worker_shared(lane->worker);
    const char *verb = result == GGSCOPE_ROW_CRASH ? "crashed" : "did not finish";
    *out = partial_outcome(note);
    switch (phase_of(note)) {
    case GGSCOPE_PHASE_OPEN:
        return ggscope_fail(err, GGSCOPE_ERR_GGML, "cannot start %s: %s", lane->setup->device->name, how);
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

static void drop_worker(struct ggscope_lane *lane)
{
    ggscope_worker_free(lane->worker);
    lane->worker = NULL;
    lane->is_used = false;
}

static bool send_request(struct ggscope_lane *lane, enum ggscope_request_kind kind, const struct ggscope_case *item)
{
    struct ggscope_request request = { kind, lane->setup->device_index, ++lane->request_count, lane->setup->settings };
    ggscope_text_truncate(&lane->message, 0);
    ggscope_text_add_bytes(&lane->message, &request, sizeof request);
    ggscope_text_add_bytes(&lane->message, item->op, strlen(item->op) + 1);
    ggscope_text_add_bytes(&lane->message, item->params, strlen(item->params) + 1);
    if (!lane->message.failed)
        ggscope_worker_send(lane->worker, lane->message.data, lane->message.size);
    return !lane->message.failed;
}

static bool read_reply(const struct ggscope_lane *lane, struct ggscope_reply *reply)
{
    if (lane->message.size != sizeof *reply)
        return false;
    memcpy(reply, lane->message.data, sizeof *reply);
    reply->outcome.detail[sizeof reply->outcome.detail - 1] = '\0';
    return true;
}

void ggscope_lane_renew(struct ggscope_lane *lane)
{
    if (!lane->is_used)
        return;
    const struct ggscope_note *note = ggscope_worker_shared(lane->worker);
    struct ggscope_reply reply;
    lane->is_used = false;
    if (!note->is_copy || !send_request(lane, GGSCOPE_REQUEST_RENEW, &(struct ggscope_case){ "", "", 0 }) ||
        ggscope_worker_receive(lane->worker, 20 * POLL_MS, &lane->message) != GGSCOPE_WORKER_MESSAGE ||
        !read_reply(lane, &reply) || reply.kind != GGSCOPE_REPLY_COPY_ENDED || note->number != lane->request_count)
        drop_worker(lane);
}

void ggscope_lane_close(struct ggscope_lane *lane)
{
    ggscope_lane_renew(lane); /* so that a forked copy is waited for, and not left to init */
    drop_worker(lane);
    ggscope_text_free(&lane->message);
}

static enum ggscope_status start_worker(struct ggscope_lane *lane, struct ggscope_error *err)
{
    const struct ggscope_verify_setup *setup = lane->setup;
    struct ggscope_worker_options options = { "verify", setup->ggml_path, setup->environment, false };
    enum ggscope_status status = ggscope_worker_start(&options, &lane->worker, err);
    if (status != GGSCOPE_OK)
        return status;
    const struct ggscope_machine *machine = ggscope_worker_machine(lane->worker);
    if (setup->device_index < machine->device_count &&
        strcmp(machine->devices[setup->device_index].name, setup->device->name) == 0)
        return GGSCOPE_OK;
    drop_worker(lane);
    return ggscope_fail(err, GGSCOPE_ERR_GGML, "%s is no longer there", setup->device->name);
}

static enum ggscope_status take_reply(struct ggscope_lane *lane, struct ggscope_outcome *out, bool *died,
                                      struct ggscope_error *err)
{
    const struct ggscope_note *note = ggscope_worker_shared(lane->worker);
    struct ggscope_reply reply;
    if (!read_reply(lane, &reply))
        return ggscope_fail_memory(err);
    if (reply.kind == GGSCOPE_REPLY_NO_DEVICE)
        return ggscope_fail(err, GGSCOPE_ERR_GGML, "cannot start %s: %s", lane->setup->device->name,
                            reply.outcome.detail);
    if (reply.kind == GGSCOPE_REPLY_COPY_ENDED) {
        *died = true;
        lane->is_used = false;
        struct ggscope_worker_end end;
        ggscope_worker_describe_child(lane->worker, reply.wait_status, &end);
        enum ggscope_status status = blame(lane, GGSCOPE_ROW_CRASH, end.text, out, err);
        /* If the copy died before reading the request, the next copy would answer it. */
        if (note->number != lane->request_count)
            drop_worker(lane);
        return status;
    }
    *out = reply.outcome;
    if (reply.kind == GGSCOPE_REPLY_DONE_DAMAGED)
        ggscope_lane_renew(lane);
    return GGSCOPE_OK;
}

static enum ggscope_status await_outcome(struct ggscope_lane *lane, struct ggscope_outcome *out, bool *died,
                                         struct ggscope_error *err)
{
    const struct ggscope_note *note = ggscope_worker_shared(lane->worker);
    uint64_t now_ns = ggscope_now_ns();
    struct stopwatch watch = { .start_ns = now_ns, .last_ns = now_ns };
    enum ggscope_status status = GGSCOPE_OK;
    for (;;) {
        enum ggscope_worker_event event = ggscope_worker_receive(lane->worker, POLL_MS, &lane->message);
        int phase = phase_of(note);
        /* Ctrl-C may have reached the worker too, and that is no crash. */
        if (*lane->setup->stop)
            break;
        if (event == GGSCOPE_WORKER_MESSAGE)
            return take_reply(lane, out, died, err);
        if (event == GGSCOPE_WORKER_ENDED) {
            *died = true;
            status = blame(lane, GGSCOPE_ROW_CRASH, ggscope_worker_end(lane->worker)->text, out, err);
            break;
        }
        if (is_overdue(lane, note, phase, &watch)) {
            char how[64];
            snprintf(how, sizeof how, "no result after %g s", limit_s(lane, phase));
            status = blame(lane, GGSCOPE_ROW_TIMEOUT, how, out, err);
            break;
        }
    }
    drop_worker(lane);
    return status;
}

enum ggscope_status ggscope_lane_run(struct ggscope_lane *lane, const struct ggscope_case *item,
                                     struct ggscope_outcome *out, bool *died, struct ggscope_error *err)
{
    *out = ggscope_outcome_empty();
    *died = false;
    enum ggscope_status status = lane->worker || *lane->setup->stop ? GGSCOPE_OK : start_worker(lane, err);
    if (*lane->setup->stop)
        return GGSCOPE_OK;
    if (status != GGSCOPE_OK)
        return status;

    struct ggscope_note *note = ggscope_worker_shared(lane->worker);
    note->phase = GGSCOPE_PHASE_IDLE;
    note->outcome = ggscope_outcome_empty();
    if (!send_request(lane, GGSCOPE_REQUEST_RUN, item))
        return ggscope_fail_memory(err);
    lane->is_used = true;
    return await_outcome(lane, out, died, err);
}
