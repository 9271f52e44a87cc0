#include "tracer/clients/support/questions.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/intern.h"
#include "ggml/guard.h"
#include "ggml/rpc.h"
#include "reason/reason.h"
#include "tracer/clients/support/messages.h"
#include "tracer/core/session.h"
#include "tracer/observe/work.h"

struct distinct_node {
    const struct ggml_tensor *tensor; /* the first of its kind */
    uint64_t count;
    char op[GGSCOPE_OP_NAME_SIZE];
    struct ggscope_text params;
};

struct distinct_nodes {
    struct distinct_node *items;
    size_t count, capacity;
};

struct question {
    struct ggml_backend_device *device;
    const struct ggml_tensor *tensor;
    bool was_answered, is_accepted;
    struct ggscope_reason reason;
    struct ggscope_node nearest;
};

struct number {
    char text[24];
};

static struct number number(uint64_t value)
{
    struct number result;

    snprintf(result.text, sizeof result.text, "%" PRIu64, value);
    return result;
}

/* ggml's Meta device only stands for real ones, which are asked themselves. */
static bool is_real(const struct ggscope_tracer_device *device)
{
    return device->type != GGSCOPE_DEVICE_OTHER || ggscope_session.ggml.backend_dev_backend_reg(device->handle);
}

/* The registry is in libggml, beside the core that is bound. */
static void add_loaded_devices(void)
{
    static struct ggscope_os_interposed counter = { .name = "ggml_backend_dev_count" };
    static struct ggscope_os_interposed getter = { .name = "ggml_backend_dev_get" };
    size_t (*count)(void) = (size_t(*)(void))ggscope_os_interposed_find(&counter, NULL);
    struct ggml_backend_device *(*get)(size_t) =
        (struct ggml_backend_device * (*)(size_t)) ggscope_os_interposed_find(&getter, NULL);

    for (size_t i = 0; count && get && i < count(); i++)
        ggscope_device_get(get(i));
}

static void send_devices(void)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    const char *asks_all = getenv(GGSCOPE_ENV_ANSWERS_ALL);

    if (asks_all && asks_all[0])
        add_loaded_devices();
    for (const struct ggscope_tracer_device *device = NULL; (device = ggscope_device_after(device));) {
        struct ggml_backend_reg *reg = ggml->backend_dev_backend_reg(device->handle);
        if (is_real(device))
            GGSCOPE_ANSWER(DEVICE, device->name, reg ? ggml->backend_reg_name(reg) : device->name,
                           ggml->backend_dev_description(device->handle), number(device->type).text,
                           ggscope_rpc_accepts_anything(ggml, device->handle) ? "1" : "");
    }
}

static void query(void *user)
{
    struct question *question = user;

    question->is_accepted = ggscope_session.ggml.backend_dev_supports_op(question->device, question->tensor);
    question->was_answered = true;
    if (!question->is_accepted)
        ggscope_reason_find(&ggscope_session.ggml, question->device, question->tensor, &question->reason,
                            &question->nearest);
}

static void ask(const struct ggscope_offer *offer, const struct ggscope_tracer_device *device,
                const struct ggml_tensor *tensor, const char *op, const char *params)
{
    struct question question = { .device = device->handle, .tensor = tensor };
    struct ggscope_text nearest = { 0 };
    struct ggscope_error error;

    GGSCOPE_ANSWER(QUESTION, op, params, device->name);
    if (ggscope_guard_call(query, &question, &error) != GGSCOPE_OK) {
        if (question.was_answered)
            GGSCOPE_ANSWER(REFUSED, op, params, device->name, "refused; asking about a nearby node failed");
        else
            GGSCOPE_ANSWER(CRASHED, op, params, device->name, error.message);
        return;
    }
    /* With two GPUs, each may refuse what lies in the other's memory. That is no answer about the node. */
    if (question.is_accepted ||
        (tensor != offer->unplaceable && strcmp(question.reason.text, GGSCOPE_REASON_ELSEWHERE) == 0)) {
        GGSCOPE_ANSWER(ACCEPTED, op, params, device->name);
        return;
    }
    if (question.reason.found)
        ggscope_node_format_whole(&question.nearest, &nearest);
    GGSCOPE_ANSWER(REFUSED, op, params, device->name, question.reason.text, nearest.failed ? NULL : nearest.data);
    ggscope_text_free(&nearest);
}

/* False if memory ran out. */
static bool find_distinct(const struct ggscope_offer *offer, struct distinct_nodes *out)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggml_tensor **nodes = ggml->graph_nodes(offer->graph);
    struct ggscope_intern keys = { 0 };
    bool fine = true;

    for (int i = 0; fine && i < ggml->graph_n_nodes(offer->graph); i++) {
        struct ggscope_node node;
        bool is_new = false;
        if (!ggscope_has_work(nodes[i]))
            continue;
        ggscope_node_capture(ggml, nodes[i], &node);
        ggscope_node_decode(&node);
        uint32_t id = ggscope_intern_add(&keys, &node, sizeof node, &is_new);
        fine = id != GGSCOPE_NO_ID && GGSCOPE_RESERVE(out->items, out->capacity, keys.count);
        if (!fine)
            break;
        struct distinct_node *distinct = &out->items[id];
        if (is_new) {
            memcpy(distinct->op, node.op, sizeof node.op);
            ggscope_node_format(&node, &distinct->params);
            fine = !distinct->params.failed;
            out->count++;
        }
        if (distinct->count++ == 0 || nodes[i] == offer->unplaceable)
            distinct->tensor = nodes[i];
    }
    ggscope_intern_free(&keys);
    return fine;
}

/* All the nodes come before any question, so that a device's crash leaves the rest known as not probed. */
static void send_nodes(const struct ggscope_offer *offer)
{
    bool is_trial = offer->purpose == GGSCOPE_OFFER_TRIAL && !offer->unplaceable;
    struct distinct_nodes nodes = { 0 };
    bool is_complete = find_distinct(offer, &nodes);
    size_t count = is_complete ? nodes.count : 0;

    if (!is_complete)
        GGSCOPE_ANSWER(NOTE, "Memory ran out in the program, so one of its graphs is missing.");
    for (size_t i = 0; i < count; i++)
        GGSCOPE_ANSWER(NODE, nodes.items[i].op, nodes.items[i].params.data,
                       ggscope_session.ggml.get_name(nodes.items[i].tensor), number(nodes.items[i].count).text,
                       is_trial ? "1" : "");
    for (size_t i = 0; i < count; i++) {
        for (const struct ggscope_tracer_device *device = NULL; (device = ggscope_device_after(device));) {
            if (is_real(device))
                ask(offer, device, nodes.items[i].tensor, nodes.items[i].op, nodes.items[i].params.data);
        }
    }
    for (size_t i = 0; i < nodes.count; i++)
        ggscope_text_free(&nodes.items[i].params);
    free(nodes.items);
}

/* Embedding tables are left out: llama.cpp keeps them in host memory however much it offloads. */
static void send_weights(struct ggml_cgraph *graph)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    struct ggml_tensor **nodes = ggml->graph_nodes(graph);
    uint64_t host_bytes = 0, total_bytes = 0;

    for (int i = 0; i < ggml->graph_n_nodes(graph); i++) {
        for (int j = strcmp(ggml->op_desc(nodes[i]), "GET_ROWS") == 0; j < GGSCOPE_MAX_SRC; j++) {
            const struct ggml_tensor *source = nodes[i]->src[j];
            if (!source || source->op || !source->buffer ||
                ggml->backend_buffer_get_usage(source->buffer) != GGSCOPE_BUFFER_USAGE_WEIGHTS)
                continue;
            total_bytes += ggml->nbytes(source);
            host_bytes += ggscope_ggml_is_host_memory(ggml, source->buffer) ? ggml->nbytes(source) : 0;
        }
    }
    GGSCOPE_ANSWER(WEIGHTS, number(host_bytes).text, number(total_bytes).text);
}

void ggscope_questions_ask(const struct ggscope_offer *offer)
{
    send_devices();
    send_nodes(offer);
    if (offer->purpose != GGSCOPE_OFFER_TRIAL && ggscope_ggml_has(&ggscope_session.ggml, GGSCOPE_FEATURE_BUFFERS))
        send_weights(offer->graph);
}
