/* The command's side of a probe: it hands out the questions, and carries on past a worker that dies or hangs. */
#include "support/probe.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "ggml/rpc.h"
#include "support/probe_protocol.h"
#include "worker/supervisor.h"

struct run {
    const struct ggscope_probe_options *options;
    const struct ggscope_case_list *cases;
    struct ggscope_probe *probe;
    struct ggscope_supervisor supervisor;
    struct ggscope_probe_request request;
    uint64_t answered, question_count;
};

static const char *keep(struct ggscope_probe *probe, const char *text)
{
    return text[0] ? ggscope_intern_keep(&probe->strings, text, strlen(text)) : "";
}

static bool record(struct run *run, int verdict, const char *reason, const char *neighbour)
{
    uint32_t device = run->request.devices[run->answered % run->request.device_count];
    struct ggscope_answer *answer = &run->probe->answers[device][run->answered / run->request.device_count];
    if (verdict == GGSCOPE_VERDICT_ACCEPTED && run->probe->machine->devices[device].accepts_anything)
        reason = GGSCOPE_RPC_ACCEPTS_ANYTHING;
    *answer = (struct ggscope_answer){ verdict & ~GGSCOPE_PROBE_LACKS_TYPE, keep(run->probe, reason),
                                       keep(run->probe, neighbour), verdict & GGSCOPE_PROBE_LACKS_TYPE };
    run->answered++;
    return answer->reason && answer->neighbour;
}

/* False if memory ran out. */
static bool record_page(struct run *run, const struct ggscope_probe_page *page)
{
    /* A dead worker's page may be one that it had already sent, or one that a wild write has damaged. */
    size_t size = page->size;
    if (page->first_question != run->answered || size > sizeof page->answers)
        return true;
    const char *end = page->answers + size;
    for (const char *at = page->answers; at < end && run->answered < run->question_count;) {
        const char *reason_end = memchr(at + 1, '\0', (size_t)(end - at - 1));
        const char *neighbour_end = reason_end ? memchr(reason_end + 1, '\0', (size_t)(end - reason_end - 1)) : NULL;
        if (!neighbour_end || ((unsigned char)at[0] & ~GGSCOPE_PROBE_LACKS_TYPE) > GGSCOPE_VERDICT_ACCEPTED)
            break;
        if (!record(run, at[0], at + 1, reason_end + 1))
            return false;
        at = neighbour_end + 1;
    }
    return true;
}

/* Records the failure as the answer to the one question that was being worked on. */
static enum ggscope_status record_failure(struct run *run, const char *cause, struct ggscope_error *err)
{
    const struct ggscope_probe_page *page = ggscope_worker_shared(run->supervisor.worker);
    uint32_t stage = page->stage;
    bool fine = record_page(run, page);
    if (fine && run->answered == run->question_count)
        return GGSCOPE_OK;
    if (stage == GGSCOPE_PROBE_IDLE)
        return ggscope_fail(err, GGSCOPE_ERR_GGML, "the process that loads ggml failed: %s", cause);

    struct ggscope_error text;
    if (stage == GGSCOPE_PROBE_BUILDING) {
        ggscope_error_set(&text, GGSCOPE_ERR_GGML, "building the case failed: %s", cause);
        do
            fine = fine && record(run, GGSCOPE_VERDICT_UNPROBED, text.message, "");
        while (fine && run->answered % run->request.device_count != 0);
    } else if (stage == GGSCOPE_PROBE_EXPLAINING) {
        ggscope_error_set(&text, GGSCOPE_ERR_GGML, GGSCOPE_PROBE_SEARCH_FAILED "%s", cause);
        fine = fine && record(run, GGSCOPE_VERDICT_REFUSED, text.message, "");
    } else {
        fine = fine && record(run, GGSCOPE_VERDICT_CRASHED, cause, "");
    }
    return fine ? GGSCOPE_OK : ggscope_fail_memory(err);
}

/* The limit is for one question. */
static struct ggscope_supervisor_limit time_limit(const void *context)
{
    const struct run *run = context;
    const struct ggscope_probe_page *page = ggscope_worker_shared(run->supervisor.worker);
    double limit_s = (run->options->timeout_ms ? run->options->timeout_ms : GGSCOPE_PROBE_TIMEOUT_MS) / 1e3;
    bool is_idle = page->stage == GGSCOPE_PROBE_IDLE; /* still reading the request, which is no question's time */
    return (struct ggscope_supervisor_limit){ is_idle ? INFINITY : limit_s, .phase = is_idle, .step = page->size };
}

/* Sends the open questions. Returns when all are answered, or when the worker has died or hung. */
static enum ggscope_status ask(struct run *run, struct ggscope_error *err)
{
    struct ggscope_supervisor *supervisor = &run->supervisor;
    struct ggscope_text *message = &supervisor->message;
    run->request.task = GGSCOPE_PROBE_ASK;
    run->request.first_question = run->answered;
    ggscope_text_truncate(message, 0);
    ggscope_text_add_bytes(message, &run->request, sizeof run->request);
    for (size_t i = run->answered / run->request.device_count; i < run->cases->count; i++) {
        const struct ggscope_case *item = &run->cases->items[i];
        ggscope_text_add_bytes(message, item->op, strlen(item->op) + 1);
        ggscope_text_add_bytes(message, item->params, strlen(item->params) + 1);
    }
    if (message->failed)
        return ggscope_fail_memory(err);
    (void)ggscope_worker_send(supervisor->worker, message->data, message->size);

    while (run->answered < run->question_count) {
        enum ggscope_worker_event event = ggscope_supervisor_receive(supervisor, time_limit, run);
        if (event == GGSCOPE_WORKER_ENDED)
            return record_failure(run, ggscope_worker_end(supervisor->worker)->text, err);
        if (event == GGSCOPE_WORKER_TIMEOUT)
            return record_failure(run, "no answer in time", err);
        if (!record_page(run, (const void *)message->data))
            return ggscope_fail_memory(err);
    }
    return GGSCOPE_OK;
}

static enum ggscope_status fetch_unknown_ops(struct run *run, struct ggscope_error *err)
{
    struct ggscope_text *reply = &run->supervisor.message;
    run->request.task = GGSCOPE_PROBE_UNKNOWN_OPS;
    (void)ggscope_worker_send(run->supervisor.worker, &run->request, sizeof run->request);
    if (ggscope_worker_receive(run->supervisor.worker, GGSCOPE_WAIT_FOREVER, reply) == GGSCOPE_WORKER_MESSAGE)
        return ggscope_case_list_decode(&run->probe->unknown_ops, reply->data, reply->size) ? GGSCOPE_OK
                                                                                            : ggscope_fail_memory(err);
    /* The list is only a hint, and not worth failing for. */
    ggscope_supervisor_stop(&run->supervisor);
    return ggscope_supervisor_start(&run->supervisor, err);
}

static enum ggscope_status prepare(struct run *run, struct ggscope_selection *selection, struct ggscope_error *err)
{
    struct ggscope_probe *probe = run->probe;
    bool selected[GGSCOPE_MAX_DEVICES] = { 0 };
    if (!(probe->machine = malloc(sizeof *probe->machine)))
        return ggscope_fail_memory(err);
    *probe->machine = *ggscope_worker_machine(run->supervisor.worker);
    enum ggscope_status status = GGSCOPE_OK;
    if (!run->options->cases_only || run->options->devices)
        status = ggscope_machine_select(probe->machine, run->options->devices, selected, err);
    if (status == GGSCOPE_OK)
        status = fetch_unknown_ops(run, err);
    selection->only_asks = true;
    selection->unknown_ops = &probe->unknown_ops;
    if (status == GGSCOPE_OK)
        status = ggscope_selection_finish(selection, run->supervisor.worker, err);
    if (status != GGSCOPE_OK || run->options->cases_only)
        return status;

    for (uint32_t i = 0; i < probe->machine->device_count; i++) {
        if (!selected[i])
            continue;
        if (!(probe->answers[i] = calloc(selection->cases.count, sizeof *probe->answers[i])))
            return ggscope_fail_memory(err);
        run->request.devices[run->request.device_count++] = i;
        run->supervisor.devices[i] = &probe->machine->devices[i];
    }
    run->question_count = selection->cases.count * run->request.device_count;
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_probe_run(const struct ggscope_probe_options *options, struct ggscope_selection *selection,
                                      struct ggscope_probe *out, struct ggscope_error *err)
{
    struct run run = { .options = options, .cases = &selection->cases, .probe = out };
    run.request.reasons = options->reasons;
    run.request.neighbours = options->neighbours;
    run.supervisor.options = (struct ggscope_worker_options){ "support", options->ggml_path, NULL, options->details };
    enum ggscope_status status = ggscope_supervisor_start(&run.supervisor, err);
    if (status == GGSCOPE_OK)
        status = prepare(&run, selection, err);
    while (status == GGSCOPE_OK && run.answered < run.question_count) {
        status = ggscope_supervisor_start(&run.supervisor, err);
        if (status == GGSCOPE_OK)
            status = ask(&run, err);
        ggscope_supervisor_stop(&run.supervisor);
    }
    ggscope_supervisor_stop(&run.supervisor);
    return status;
}

void ggscope_probe_free(struct ggscope_probe *probe)
{
    for (size_t i = 0; i < GGSCOPE_MAX_DEVICES; i++)
        free(probe->answers[i]);
    free(probe->machine);
    ggscope_case_list_free(&probe->unknown_ops);
    ggscope_intern_free(&probe->strings);
    memset(probe, 0, sizeof *probe);
}
