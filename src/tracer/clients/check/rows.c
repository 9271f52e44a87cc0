/* Adds findings to the log. Those that repeat share a row, so the log does not grow with the run. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/hash.h"
#include "node/group.h"
#include "node/names.h"
#include "tracer/clients/check/checker.h"

enum {
    SLOT_COUNT = 2 * GGSCOPE_CHECK_ROWS,
    LAYER_DISTANCE = 6 /* how many sources back an unnamed node's layer is looked for */
};

static const struct ggscope_ggml *const ggml = &ggscope_checker.ggml;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct slot {
    uint64_t key;
    struct ggscope_check_row *row;
} * slots;

void ggscope_check_rows_begin(void)
{
    pthread_mutex_init(&lock, NULL);
    free(slots);
    slots = calloc(SLOT_COUNT, sizeof *slots);
}

void ggscope_check_note(const char *format, ...)
{
    struct ggscope_check_log *log = ggscope_checker.log;
    char text[sizeof log->notes[0]];
    va_list arguments;

    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    for (uint32_t i = 0; i < log->note_count; i++) {
        if (i == GGSCOPE_CHECK_NOTES - 1 || strcmp(log->notes[i], text) == 0)
            return;
    }
    ggscope_copy_string(log->notes[log->note_count++ % GGSCOPE_CHECK_NOTES], sizeof text, text);
}

static const char *find_layer_name(const struct ggml_tensor *tensor, int distance)
{
    const char *name = ggml->get_name(tensor);

    if (ggscope_name_layer(name) != GGSCOPE_NO_LAYER)
        return name;
    for (int i = 0; i < 2; i++) {
        if (tensor->src[i] && ggscope_ends_with(ggml->get_name(tensor->src[i]), ".weight"))
            return ggml->get_name(tensor->src[i]);
    }
    for (int i = 0; i < 2 && distance > 0 && ggscope_name_is_made_up(name); i++) {
        const char *found = tensor->src[i] ? find_layer_name(tensor->src[i], distance - 1) : "";
        if (*found)
            return found;
    }
    return "";
}

const char *ggscope_check_layer_name(const struct ggml_tensor *node)
{
    return find_layer_name(node, LAYER_DISTANCE);
}

static void format_node(const struct ggml_tensor *tensor, struct ggscope_text *out)
{
    struct ggscope_node node;

    ggscope_node_capture_placed(ggml, tensor, &node);
    ggscope_node_decode(&node);
    ggscope_node_format(&node, out);
}

const char *ggscope_check_format_case(const struct ggscope_check_finding *finding, struct ggscope_text *params)
{
    struct ggscope_group *group = finding->node_count > 1 ? malloc(sizeof *group) : NULL;
    bool is_group = group && ggscope_group_capture(ggml, finding->nodes, finding->node_count, group);

    if (is_group)
        ggscope_group_format(group, params);
    else
        format_node(finding->subject, params);
    free(group);
    return is_group ? GGSCOPE_GROUP_OP : ggml->op_desc(finding->subject);
}

static uint32_t store(const char *text)
{
    struct ggscope_check_log *log = ggscope_checker.log;
    uint32_t size = (uint32_t)strlen(text) + 1;
    uint32_t place = size > 1 && log->text_size < GGSCOPE_CHECK_TEXT_SIZE ? atomic_fetch_add(&log->text_size, size) : 0;

    if (place == 0 || place + size > GGSCOPE_CHECK_TEXT_SIZE)
        return 0;
    memcpy(log->text + place, text, size);
    return place;
}

static uint32_t store_and_clear(struct ggscope_text *text)
{
    uint32_t place = store(ggscope_text_string(text));

    ggscope_text_free(text);
    return place;
}

static void describe_node(const struct ggscope_check_finding *finding, struct ggscope_check_row *row)
{
    const struct ggml_tensor *subject = finding->subject;
    struct ggscope_text text = { 0 };

    format_node(subject, &text);
    row->params = store_and_clear(&text);
    row->tensor = store(ggml->get_name(subject));
    row->layer_name = store(ggscope_check_layer_name(subject));
    for (size_t i = 0; i < finding->node_count; i++) {
        if (finding->nodes[i] != subject && ggscope_check_has_work(finding->nodes[i]))
            ggscope_text_printf(&text, "%s%s", text.size ? "," : "", ggml->op_desc(finding->nodes[i]));
    }
    row->partners = store_and_clear(&text);
    row->is_fused = finding->is_fused;
    if (row->partners && finding->result >= GGSCOPE_CHECK_WRONG &&
        strcmp(ggscope_check_format_case(finding, &text), GGSCOPE_GROUP_OP) == 0)
        row->group = store_and_clear(&text);
    ggscope_text_free(&text);
    for (int8_t i = GGSCOPE_MAX_SRC - 1; i >= 0 && !subject->view_src; i--) {
        const struct ggml_tensor *source = subject->src[i];
        if (source && source != subject && source->data == subject->data && source->buffer == subject->buffer)
            row->shared_source = i;
    }
}

static void describe_verdict(const struct ggscope_check_finding *finding, struct ggscope_check_row *row)
{
    const struct ggscope_reference_verdict *verdict = finding->verdict;

    row->moment = finding->moment;
    if (!verdict)
        return;
    row->excuse = verdict->excuse;
    row->has_values = verdict->judgement == GGSCOPE_JUDGED_WRONG; /* by the reference, so of one element */
    memcpy(row->worst, verdict->worst, sizeof row->worst);
    row->expected = verdict->expected;
    row->actual = verdict->actual;
}

/* Offsets are left out, since they move through a cache from token to token. */
static uint64_t hash_node(const struct ggml_tensor *node, uint64_t hash)
{
    hash = ggscope_hash_string(ggml->get_name(node), hash + (uint64_t)node->op);
    for (int i = -1; i < GGSCOPE_MAX_SRC; i++) {
        const struct ggml_tensor *tensor = i < 0 ? node : node->src[i];
        if (tensor)
            hash = ggscope_hash(tensor->ne, sizeof tensor->ne, hash + (uint64_t)tensor->type);
    }
    return hash;
}

static struct slot *find_slot(uint64_t key)
{
    size_t index = key % SLOT_COUNT;

    while (slots[index].row && slots[index].key != key)
        index = (index + 1) % SLOT_COUNT;
    return &slots[index];
}

/* Of each eight parts of the log, passes may fill six and failures seven. After that, nodes share a row by op. */
static bool has_room(enum ggscope_check_result result)
{
    const struct ggscope_check_log *log = ggscope_checker.log;
    uint32_t eighths = result >= GGSCOPE_CHECK_WRONG ? 7 : 6;

    return log->row_count < GGSCOPE_CHECK_ROWS / 8 * eighths && log->text_size < GGSCOPE_CHECK_TEXT_SIZE / 8 * eighths;
}

static struct ggscope_check_row *find_row(const struct ggscope_check_finding *finding)
{
    struct ggscope_check_log *log = ggscope_checker.log;
    const char *op = ggml->op_desc(finding->subject);
    uint64_t kind = ggscope_hash(finding->detail, strcspn(finding->detail, ":"), finding->result);
    uint64_t op_key = ggscope_hash_string(op, kind + finding->device->index);
    uint64_t key = hash_node(finding->subject, op_key + finding->node_count);

    if (!find_slot(key)->row && !has_room(finding->result))
        key = op_key;

    struct slot *slot = find_slot(key);
    if (slot->row || log->row_count >= GGSCOPE_CHECK_ROWS)
        return slot->row;

    uint32_t index = log->row_count++;
    if (index >= GGSCOPE_CHECK_ROWS)
        return NULL;
    *slot = (struct slot){ key, &log->rows[index] };
    log->rows[index] = (struct ggscope_check_row){ .process = (uint16_t)(ggscope_checker.process - log->processes),
                                                   .device = finding->device->index,
                                                   .result = finding->result,
                                                   .shared_source = -1,
                                                   .op = store(op),
                                                   .error = NAN,
                                                   .tolerance = NAN };
    if (key != op_key)
        describe_node(finding, &log->rows[index]);
    return slot->row;
}

static void add(const struct ggscope_check_receipt *receipt, uint64_t factor)
{
    receipt->row->nodes += factor * receipt->nodes;
    receipt->row->fused_nodes += factor * receipt->fused_nodes;
    receipt->row->outputs += factor * receipt->outputs;
    receipt->row->compared += factor * receipt->compared;
    receipt->row->checksummed += factor * receipt->checksummed;
    receipt->row->runs += factor;
}

static void update(struct ggscope_check_row *row, const struct ggscope_check_finding *finding)
{
    const struct ggscope_reference_verdict *verdict = finding->verdict;
    bool is_first = row->runs == 0 || finding->moment.order < row->moment.order;

    if (is_first)
        describe_verdict(finding, row);
    if (is_first && strcmp(ggscope_checker.log->text + row->detail, finding->detail) != 0)
        row->detail = store(finding->detail);
    if (!verdict || finding->result == GGSCOPE_CHECK_UNVERIFIED)
        return;
    if (is_first ||
        (finding->result == GGSCOPE_CHECK_PASS && verdict->error * row->tolerance > row->error * verdict->tolerance)) {
        row->error = verdict->error;
        row->tolerance = verdict->tolerance;
    }
}

struct ggscope_check_receipt ggscope_check_record(const struct ggscope_check_finding *finding)
{
    const struct ggscope_reference_verdict *verdict = finding->verdict;
    struct ggscope_check_receipt receipt = { .fused_nodes = finding->fused_count };

    for (size_t i = 0; i < finding->node_count; i++)
        receipt.nodes += ggscope_check_has_work(finding->nodes[i]);
    if (verdict && finding->result != GGSCOPE_CHECK_UNVERIFIED) {
        receipt.outputs = verdict->total;
        receipt.compared = verdict->checked;
        receipt.checksummed = verdict->checksummed;
    } else {
        const struct ggml_tensor *subject = finding->subject;
        const int64_t *ne = subject->view_src && subject->src[0] ? subject->src[0]->ne : subject->ne;
        receipt.outputs = (uint64_t)(ne[0] * ne[1] * ne[2] * ne[3]);
    }
    pthread_mutex_lock(&lock);
    receipt.row = slots ? find_row(finding) : NULL;
    if (receipt.row) {
        update(receipt.row, finding);
        add(&receipt, 1);
    } else {
        ggscope_check_note("There was no room for some results, which are missing from these figures.");
    }
    pthread_mutex_unlock(&lock);
    return receipt;
}

void ggscope_check_retract(struct ggscope_check_receipt *receipt)
{
    pthread_mutex_lock(&lock);
    if (receipt->row)
        add(receipt, UINT64_MAX);
    receipt->row = NULL;
    pthread_mutex_unlock(&lock);
}
