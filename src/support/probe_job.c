/* The worker's side of a probe: build each case once, and ask each device. */
#include <string.h>

#include "catalog/catalog.h"
#include "ggml/guard.h"
#include "reason/reason.h"
#include "support/probe_protocol.h"

struct job {
    const struct ggscope_build *build;
    struct ggscope_channel *channel;
    struct ggscope_probe_request request;
    struct ggscope_probe_page *page;
    uint64_t question;
    struct ggml_context *context;
    struct ggscope_text neighbour;

    /* The current question, for the guarded calls. */
    struct ggml_backend_device *device;
    struct ggml_tensor *result;
    bool is_fused;            /* so every node is asked about, and not the result alone */
    struct ggml_tensor *node; /* the latest that was */
    bool is_accepted;
    struct ggscope_reason reason;
    struct ggscope_node accepted;
};

static void flush(struct job *job)
{
    struct ggscope_probe_page *page = job->page;
    (void)ggscope_channel_send(job->channel, page, offsetof(struct ggscope_probe_page, answers) + page->size);
    page->size = 0;
    page->first_question = job->question;
}

static void answer(struct job *job, int verdict, const char *reason, const char *neighbour)
{
    struct ggscope_probe_page *page = job->page;
    size_t reason_size = strlen(reason) + 1, neighbour_size = strlen(neighbour) + 1;
    _Static_assert(sizeof page->answers > sizeof(struct ggscope_error) + 2048, "the longest node's text must fit");
    if (page->size + 1 + reason_size + neighbour_size > sizeof page->answers)
        flush(job);
    char *at = page->answers + page->size;
    at[0] = (char)verdict;
    memcpy(at + 1, reason, reason_size);
    memcpy(at + 1 + reason_size, neighbour, neighbour_size);
    page->size += (uint32_t)(1 + reason_size + neighbour_size);
    job->question++;
}

static void query(void *user)
{
    struct job *job = user;
    const struct ggscope_ggml *ggml = &job->build->ggml;
    job->is_accepted = true;
    for (struct ggml_tensor *node = job->is_fused ? ggml->get_first_tensor(job->context) : job->result;
         node && job->is_accepted; node = job->is_fused ? ggml->get_next_tensor(job->context, node) : NULL) {
        job->node = node;
        job->is_accepted = (job->is_fused && ggscope_op_is_view(ggml->op_name(node->op))) ||
                           ggml->backend_dev_supports_op(job->device, node);
    }
}

static void find_reason(void *user)
{
    struct job *job = user;
    ggscope_reason_find(&job->build->ggml, job->device, job->node, &job->reason,
                        job->request.neighbours ? &job->accepted : NULL);
}

static void explain(struct job *job)
{
    struct ggscope_error error;
    job->page->stage = GGSCOPE_PROBE_EXPLAINING;
    if (ggscope_guard_call(find_reason, job, &error) != GGSCOPE_OK) {
        ggscope_error_set(&error, error.status, GGSCOPE_PROBE_SEARCH_FAILED "%s", error.message);
        answer(job, GGSCOPE_VERDICT_REFUSED, error.message, "");
        return;
    }
    ggscope_text_truncate(&job->neighbour, 0);
    if (job->reason.found && job->request.neighbours)
        ggscope_node_format_whole(&job->accepted, &job->neighbour);
    ggscope_error_set(&error, GGSCOPE_OK, "%s%s%s", job->is_fused ? job->build->ggml.op_desc(job->node) : "",
                      job->is_fused ? ": " : "", job->reason.text);
    answer(job, GGSCOPE_VERDICT_REFUSED, error.message,
           job->neighbour.failed ? "" : ggscope_text_string(&job->neighbour));
}

static void ask(struct job *job)
{
    struct ggscope_error error;
    job->page->stage = GGSCOPE_PROBE_ASKING;
    if (ggscope_guard_call(query, job, &error) != GGSCOPE_OK)
        answer(job, GGSCOPE_VERDICT_CRASHED, error.message, "");
    else if (!job->is_accepted && job->request.reasons)
        explain(job);
    else
        answer(job, job->is_accepted ? GGSCOPE_VERDICT_ACCEPTED : GGSCOPE_VERDICT_REFUSED, "", "");
}

static void probe_case(struct job *job, const char *op, const char *params)
{
    const struct ggscope_ggml *ggml = &job->build->ggml;
    struct ggscope_error error;
    job->page->stage = GGSCOPE_PROBE_BUILDING;
    ggml->reset(job->context);
    enum ggscope_status status = ggscope_catalog_build(ggml, job->context, op, params, &job->result, &error);
    job->is_fused = ggscope_catalog_is_fused(op, params);
    int flag = status == GGSCOPE_ERR_NO_TYPE ? GGSCOPE_PROBE_LACKS_TYPE : 0;
    /* After a crash the first question may be in the middle of a case. */
    for (size_t i = job->question % job->request.device_count; i < job->request.device_count; i++) {
        job->device = job->build->devices[job->request.devices[i]];
        if (status == GGSCOPE_OK)
            ask(job);
        else
            answer(job, GGSCOPE_VERDICT_UNPROBED | flag, error.message, "");
    }
}

static void probe_cases(struct job *job, const char *cases, const char *end)
{
    job->page->first_question = job->question = job->request.first_question;
    while (cases < end) {
        const char *params = cases + strlen(cases) + 1;
        probe_case(job, cases, params);
        cases = params + strlen(params) + 1;
    }
    job->page->stage = GGSCOPE_PROBE_IDLE;
    flush(job);
}

static bool send_unknown_ops(const struct job *job)
{
    struct ggscope_case_list ops = { 0 };
    struct ggscope_text reply = { 0 };
    bool fine = ggscope_probe_find_unknown_ops(&job->build->ggml, &ops);
    ggscope_case_list_encode(&ops, &reply);
    fine = fine && !reply.failed && ggscope_channel_send(job->channel, ggscope_text_string(&reply), reply.size);
    ggscope_text_free(&reply);
    ggscope_case_list_free(&ops);
    return fine;
}

void ggscope_probe_job(const struct ggscope_build *build, struct ggscope_channel *channel)
{
    const struct ggscope_ggml *ggml = &build->ggml;
    struct job job = { .build = build, .channel = channel, .page = ggscope_channel_shared(channel) };
    struct ggscope_text message = { 0 };
    job.context =
        ggml->init((struct ggml_init_params){ GGSCOPE_CASE_MAX_TENSORS * ggml->tensor_overhead(), NULL, true });
    while (job.context && ggscope_channel_receive(channel, &message)) {
        if (ggscope_selection_serve(build, channel, &message))
            continue;
        memcpy(&job.request, message.data, sizeof job.request);
        if (job.request.task == GGSCOPE_PROBE_ASK)
            probe_cases(&job, message.data + sizeof job.request, message.data + message.size);
        else if (!send_unknown_ops(&job))
            break;
    }
    ggml->free(job.context);
    ggscope_text_free(&job.neighbour);
    ggscope_text_free(&message);
}
