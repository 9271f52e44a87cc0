#include "support/program.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "ggml/rpc.h"
#include "launch/diagnose.h"
#include "launch/probed.h"
#include "output/quantity.h"

struct node {
    const char *op, *params, *tensor;
    uint64_t count;
    bool is_kept;                                       /* some graph that has it was no trial */
    struct ggscope_answer answers[GGSCOPE_MAX_DEVICES]; /* without a `reason` until the device is asked */
};

struct gathering {
    struct ggscope_probe *probe;
    struct ggscope_program_probe *out;
    struct ggscope_intern keys; /* numbers the nodes */
    struct ggscope_text key;
    struct node *nodes;
    size_t node_capacity;
    bool has_kept_graph;
    struct ggscope_answer *open_question; /* nodes are added only while there is none */
    uint64_t host_bytes, weight_bytes;    /* of the graph with the most weights */
    enum ggscope_answer_kind last;
};

static const char *keep(struct gathering *all, const char *text)
{
    return ggscope_intern_keep(&all->probe->strings, text, strlen(text));
}

/* NULL if memory ran out. */
static struct node *node_of(struct gathering *all, const char *op, const char *params)
{
    ggscope_text_truncate(&all->key, 0);
    ggscope_text_printf(&all->key, "%s(%s)", op, params);
    uint32_t id = all->key.failed ? GGSCOPE_NO_ID : ggscope_intern_add_string(&all->keys, all->key.data, NULL);
    all->open_question = NULL;
    if (id == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(all->nodes, all->node_capacity, all->keys.count))
        return NULL;
    struct node *node = &all->nodes[id];
    if (!node->op)
        *node = (struct node){ .op = keep(all, op), .params = keep(all, params), .tensor = "" };
    return node->op && node->params ? node : NULL;
}

/* Its index, or the count of devices. */
static size_t find_device(const struct ggscope_machine *machine, const char *name)
{
    size_t index = 0;
    while (index < machine->device_count &&
           strncmp(machine->devices[index].name, name, sizeof machine->devices[index].name - 1) != 0)
        index++;
    return index;
}

static void take_device(struct ggscope_machine *machine, const char *const *fields)
{
    if (find_device(machine, fields[0]) < machine->device_count || machine->device_count == GGSCOPE_MAX_DEVICES)
        return;
    struct ggscope_machine_device *device = &machine->devices[machine->device_count++];
    ggscope_copy_string(device->name, sizeof device->name, fields[0]);
    ggscope_copy_string(device->backend, sizeof device->backend, fields[1]);
    ggscope_copy_string(device->description, sizeof device->description, fields[2]);
    device->type = (enum ggscope_device_type)strtoul(fields[3], NULL, 10);
    device->accepts_anything = fields[4][0];
}

static bool take_node(struct gathering *all, const char *const *fields)
{
    struct node *node = node_of(all, fields[0], fields[1]);
    uint64_t count = strtoull(fields[3], NULL, 10);
    if (!node)
        return false;
    if (count > node->count) {
        node->count = count;
        node->tensor = keep(all, fields[2]);
    }
    node->is_kept |= !fields[4][0];
    all->has_kept_graph |= node->is_kept;
    return node->tensor != NULL;
}

static bool take_answer(struct gathering *all, enum ggscope_probe_verdict verdict, const char *const *fields)
{
    const struct ggscope_machine *machine = all->probe->machine;
    struct node *node = node_of(all, fields[0], fields[1]);
    size_t device = find_device(machine, fields[2]);
    if (!node || device == machine->device_count)
        return node != NULL;
    bool is_unasked = verdict == GGSCOPE_VERDICT_ACCEPTED && machine->devices[device].accepts_anything;
    struct ggscope_answer *answer = &node->answers[device];
    *answer = (struct ggscope_answer){ verdict, is_unasked ? GGSCOPE_RPC_ACCEPTS_ANYTHING : keep(all, fields[3]),
                                       keep(all, fields[4]), false };
    all->open_question = all->last == GGSCOPE_ANSWER_QUESTION ? answer : NULL;
    return answer->reason && answer->neighbour;
}

static bool take(void *context, enum ggscope_answer_kind kind, const char *const fields[GGSCOPE_ANSWER_FIELDS])
{
    struct gathering *all = context;
    struct ggscope_identity *build = &all->probe->machine->ggml;
    switch (all->last = kind) {
    case GGSCOPE_ANSWER_BUILD:
        ggscope_copy_string(build->version, sizeof build->version, fields[0]);
        ggscope_copy_string(build->commit, sizeof build->commit, fields[1]);
        ggscope_copy_string(build->path, sizeof build->path, fields[2]);
        return true;
    case GGSCOPE_ANSWER_DEVICE:
        take_device(all->probe->machine, fields);
        return true;
    case GGSCOPE_ANSWER_NODE:
        return take_node(all, fields);
    case GGSCOPE_ANSWER_QUESTION: /* a crash, unless an answer follows */
    case GGSCOPE_ANSWER_CRASHED:
        return take_answer(all, GGSCOPE_VERDICT_CRASHED, fields);
    case GGSCOPE_ANSWER_ACCEPTED:
        return take_answer(all, GGSCOPE_VERDICT_ACCEPTED, fields);
    case GGSCOPE_ANSWER_REFUSED:
        return take_answer(all, GGSCOPE_VERDICT_REFUSED, fields);
    case GGSCOPE_ANSWER_WEIGHTS:
        if (strtoull(fields[1], NULL, 10) >= all->weight_bytes) {
            all->host_bytes = strtoull(fields[0], NULL, 10);
            all->weight_bytes = strtoull(fields[1], NULL, 10);
        }
        return true;
    case GGSCOPE_ANSWER_NOTE:
        if (!strstr(ggscope_text_string(&all->out->notes), fields[0]))
            ggscope_text_printf(&all->out->notes, "%s\n", fields[0]);
        return true;
    case GGSCOPE_ANSWER_ABORTED:
        ggscope_text_add(&all->out->abort, fields[0]);
        return true;
    default:
        return true;
    }
}

static enum ggscope_status explain_no_graph(const struct gathering *all, const char *program, int wait_status,
                                            struct ggscope_error *err)
{
    struct ggscope_diagnosis diagnosis = ggscope_trace_diagnose(program);
    const char *notes = ggscope_text_string(&all->out->notes);
    struct ggscope_worker_end end;
    ggscope_ending_describe(wait_status, "", &end);
    if (notes[0] || all->out->abort.size)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "no node of %s could be asked about. %.*s%s", program,
                            (int)strcspn(notes, "\n"), notes, ggscope_text_string(&all->out->abort));
    if (all->last)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the first graph of %s has no node with work", program);
    if (wait_status != 0 && !diagnosis.is_out_of_reach)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s ended (%s) before any ggml graph was seen", program, end.text);
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "there is no graph to ask about: %s %s. %s", program, diagnosis.why,
                        diagnosis.advice);
}

static bool is_gpu(const struct ggscope_machine_device *device)
{
    return device->type == GGSCOPE_DEVICE_GPU || device->type == GGSCOPE_DEVICE_IGPU;
}

static bool is_listed(const struct gathering *all, const struct node *node)
{
    return node->is_kept || !all->has_kept_graph;
}

static bool has_listed_op(const struct gathering *all, const char *op)
{
    for (const struct node *node = all->nodes; node < all->nodes + all->keys.count; node++)
        if (is_listed(all, node) && strcmp(node->op, op) == 0)
            return true;
    return false;
}

/* llama.cpp's "auto" for flash attention splits a graph with it, and does without if that would fall back. */
static void note_dropped_ops(const struct gathering *all, const bool *selected, struct ggscope_text *notes)
{
    const struct ggscope_machine *machine = all->probe->machine;
    for (const struct node *node = all->nodes; node < all->nodes + all->keys.count; node++) {
        for (size_t i = 0; i < machine->device_count; i++) {
            if (!selected[i] || !is_gpu(&machine->devices[i]) || node->answers[i].verdict != GGSCOPE_VERDICT_REFUSED ||
                has_listed_op(all, node->op))
                continue;
            struct ggscope_error start;
            ggscope_error_set(&start, GGSCOPE_OK,
                              "The program tried a graph with %s, and then did without that op. %s:", node->op,
                              machine->devices[i].name);
            if (!strstr(ggscope_text_string(notes), start.message))
                ggscope_text_printf(notes, "%s %s.\n", start.message, node->answers[i].reason);
        }
    }
}

static void add_notes(struct gathering *all, const struct ggscope_probed_result *result, const bool *selected)
{
    struct ggscope_text *notes = &all->out->notes;
    struct ggscope_worker_end end;
    ggscope_ending_describe(result->wait_status, "", &end);
    if (all->open_question)
        all->open_question->reason = result->timed_out ? "no answer in time" : keep(all, end.text);

    note_dropped_ops(all, selected, notes);
    all->out->has_gpu = is_gpu(ggscope_machine_main_device(all->probe->machine));
    if (!all->out->has_gpu) {
        ggscope_text_add(notes,
                         "The program started no GPU, so none was asked. -b asks one that it has only loaded.\n");
    } else if (all->host_bytes) {
        ggscope_text_printf(notes,
                            "%s of the weights are in host memory, embedding tables aside, so nodes that a GPU "
                            "accepts may still run on the CPU.\n",
                            ggscope_quantity_percent(all->host_bytes, all->weight_bytes).text);
    }
    if (!all->has_kept_graph)
        ggscope_text_add(notes, "These are the nodes of graphs that the program only measured or split.\n");
    if (all->last == GGSCOPE_ANSWER_IDLE)
        ggscope_text_add(notes, "The program went idle, and was ended. Graphs that it builds only for a request are "
                                "not among these.\n");
    else if (result->timed_out)
        ggscope_text_add(notes, "The program was ended when a device hung, so some of its graphs may be missing.\n");
    else if (!result->was_ended && result->wait_status != 0)
        ggscope_text_printf(notes, "The program ended (%s) before it computed, so some of its graphs may be missing.\n",
                            end.text);
}

/* Gives the probe the answers for the cases that the selection kept. False if memory ran out. */
static bool fill_answers(struct gathering *all, const struct ggscope_case_list *cases, const bool *selected,
                         bool with_reasons)
{
    static const struct ggscope_answer unasked = { GGSCOPE_VERDICT_UNPROBED,
                                                   "the program ended, or had yet to start this device", "", false };
    struct ggscope_probe *probe = all->probe;
    if (!(all->out->tensors = calloc(cases->count, sizeof *all->out->tensors)))
        return false;
    for (size_t device = 0; device < probe->machine->device_count; device++)
        if (selected[device] && !(probe->answers[device] = calloc(cases->count, sizeof **probe->answers)))
            return false;
    for (size_t i = 0; i < cases->count; i++) {
        const struct node *node = node_of(all, cases->items[i].op, cases->items[i].params);
        if (!node)
            return false;
        all->out->tensors[i] = node->tensor;
        for (size_t device = 0; device < probe->machine->device_count; device++) {
            struct ggscope_answer answer = node->answers[device].reason ? node->answers[device] : unasked;
            if (answer.verdict == GGSCOPE_VERDICT_REFUSED && !with_reasons)
                answer.reason = answer.neighbour = "";
            if (selected[device])
                probe->answers[device][i] = answer;
        }
    }
    return true;
}

static enum ggscope_status conclude(struct gathering *all, const struct ggscope_probe_options *options,
                                    const struct ggscope_probed_result *result, struct ggscope_selection *selection,
                                    struct ggscope_error *err)
{
    bool selected[GGSCOPE_MAX_DEVICES];
    if (ggscope_machine_select(all->probe->machine, options->devices, selected, err) != GGSCOPE_OK)
        return err->status;
    add_notes(all, result, selected);
    selection->has_source = true;
    for (const struct node *node = all->nodes; node < all->nodes + all->keys.count; node++)
        if (is_listed(all, node) && !ggscope_case_list_add(&selection->cases, node->op, node->params, node->count))
            return ggscope_fail_memory(err);
    if (ggscope_selection_finish(selection, NULL, err) != GGSCOPE_OK)
        return err->status;
    bool fine = fill_answers(all, &selection->cases, selected, options->reasons);
    return fine && !all->out->notes.failed && !all->out->abort.failed ? GGSCOPE_OK : ggscope_fail_memory(err);
}

enum ggscope_status ggscope_program_probe_run(char *const *arguments, const struct ggscope_probe_options *options,
                                              void (*still_waiting)(const char *program),
                                              struct ggscope_selection *selection, struct ggscope_probe *probe,
                                              struct ggscope_program_probe *out, struct ggscope_error *err)
{
    struct gathering all = { .probe = probe, .out = out };
    const struct ggscope_probed_request request = {
        .arguments = arguments,
        .asks_all = options->devices != NULL,
        .timeout_ms = options->timeout_ms ? options->timeout_ms : GGSCOPE_PROBE_TIMEOUT_MS,
        .take = take,
        .still_waiting = still_waiting,
        .context = &all,
    };
    struct ggscope_probed_result result;
    struct ggscope_diagnosis diagnosis = ggscope_trace_diagnose(arguments[0]);
    if (diagnosis.is_out_of_reach && diagnosis.has_ggml) /* nothing would keep it from computing */
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s %s, so it was not started. %s", arguments[0], diagnosis.why,
                            diagnosis.advice);
    if (!(probe->machine = calloc(1, sizeof *probe->machine)))
        return ggscope_fail_memory(err);
    enum ggscope_status status = ggscope_launch_probed(&request, &result, err);
    if (status == GGSCOPE_OK)
        status = all.keys.count && probe->machine->device_count
                     ? conclude(&all, options, &result, selection, err)
                     : explain_no_graph(&all, arguments[0], result.wait_status, err);
    free(all.nodes);
    ggscope_intern_free(&all.keys);
    ggscope_text_free(&all.key);
    return status;
}

void ggscope_program_probe_free(struct ggscope_program_probe *program)
{
    free(program->tensors);
    ggscope_text_free(&program->abort);
    ggscope_text_free(&program->notes);
}
