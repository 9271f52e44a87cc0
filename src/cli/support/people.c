/* `support` on the console and in Markdown. */
#include <string.h>

#include "base/array.h"
#include "cli/command.h"
#include "cli/support/view.h"

enum {
    RULES_IN_LINE = 4,
    RULES_IN_DEPTH = 12
};

static const struct ggscope_column op_columns[] = {
    { .title = "Device" },
    { .title = "Op" },
    { .title = "Support" },
    { .title = "Accepted", .kind = GGSCOPE_KIND_INTEGER },
    { .title = "Probed", .kind = GGSCOPE_KIND_INTEGER },
    { .title = "The rest" },
};

static const struct ggscope_column answer_columns[] = { { .title = "Device" },
                                                        { .title = "Answer" },
                                                        { .title = "Reason" } };

static enum ggscope_tone tone_of(const char *status)
{
    return strcmp(status, "full") == 0      ? GGSCOPE_TONE_GOOD
           : strcmp(status, "partial") == 0 ? GGSCOPE_TONE_WARN
           : strcmp(status, "none") == 0    ? GGSCOPE_TONE_BAD
                                            : GGSCOPE_TONE_DIM;
}

/* False for an op that is refused throughout, with "nothing near is accepted" as its only reason. */
static bool has_useful_rules(const struct ggscope_op_summary *op)
{
    const struct ggscope_intern *reasons = &op->rules.reasons;
    return op->counts[GGSCOPE_VERDICT_ACCEPTED] || reasons->count != 1 ||
           strcmp(ggscope_intern_key(reasons, 0), GGSCOPE_REASON_NONE) != 0;
}

static bool describe_rest(const struct ggscope_op_summary *op, bool with_rules, struct ggscope_text *out)
{
    struct ggscope_rule rules[RULES_IN_LINE];
    size_t count = 0;
    if (with_rules && has_useful_rules(op) && !ggscope_rules_sum(&op->rules, rules, RULES_IN_LINE, &count))
        return false;
    ggscope_text_truncate(out, 0);
    for (size_t i = 0; i < count; i++)
        ggscope_text_printf(out, "%s%llu %s", i ? ". " : "", (unsigned long long)rules[i].count, rules[i].text);
    size_t unanswered = op->counts[GGSCOPE_VERDICT_UNPROBED] + op->counts[GGSCOPE_VERDICT_CRASHED];
    if (unanswered)
        ggscope_text_printf(out, "%s%zu not probed%s %s", out->size ? ". " : "", unanswered,
                            unanswered > 1 ? ", such as:" : ":", op->problem);
    return !out->failed;
}

static bool print_ops(const struct ggscope_support_view *view, const char *device,
                      const struct ggscope_device_summary *summary, bool with_rules)
{
    struct ggscope_text rest = { 0 };
    bool fine = true;
    ggscope_printer_table(view->printer, "ops", op_columns, GGSCOPE_COUNT(op_columns));
    for (size_t i = 0; i < summary->op_count && fine; i++) {
        const struct ggscope_op_summary *op = &summary->ops[i];
        const char *status = ggscope_op_summary_status(op);
        size_t accepted = op->counts[GGSCOPE_VERDICT_ACCEPTED];
        fine = describe_rest(op, with_rules, &rest);
        const struct ggscope_cell cells[GGSCOPE_COUNT(op_columns)] = {
            { .text = device },
            { .text = op->op },
            { .text = status, .tone = tone_of(status) },
            { .integer = (int64_t)accepted },
            { .integer = (int64_t)(accepted + op->counts[GGSCOPE_VERDICT_REFUSED]) },
            { .text = ggscope_text_string(&rest) },
        };
        ggscope_printer_row(view->printer, cells);
    }
    for (size_t i = 0; view->is_whole_catalog && i < view->probe->unknown_ops.count; i++) {
        ggscope_text_truncate(&rest, 0);
        ggscope_text_printf(&rest, "not probed: %s", view->probe->unknown_ops.items[i].params);
        const struct ggscope_cell cells[GGSCOPE_COUNT(op_columns)] = {
            { .text = device },
            { .text = view->probe->unknown_ops.items[i].op },
            { .text = "unprobed", .tone = GGSCOPE_TONE_DIM },
            [5] = { .text = ggscope_text_string(&rest) },
        };
        ggscope_printer_row(view->printer, cells);
    }
    ggscope_text_free(&rest);
    return fine;
}

#define RULE_COLUMNS(X)                                              \
    X(NULL, "Device", TEXT, .text = device)                          \
    X(NULL, "Op", TEXT, .text = summary->ops[i].op)                  \
    X(NULL, "Cases", INTEGER, .integer = (int64_t)rules[rule].count) \
    X(NULL, "Rule", TEXT, .text = rules[rule].text)

static bool print_rules(const struct ggscope_support_view *view, const char *device,
                        const struct ggscope_device_summary *summary)
{
    bool has_table = false;
    for (size_t i = 0; i < summary->op_count; i++) {
        struct ggscope_rule rules[RULES_IN_DEPTH];
        size_t count = 0;
        if (has_useful_rules(&summary->ops[i]) &&
            !ggscope_rules_sum(&summary->ops[i].rules, rules, RULES_IN_DEPTH, &count))
            return false;
        if (count && !has_table)
            GGSCOPE_PRINT_TABLE(view->printer, "rules", RULE_COLUMNS);
        has_table |= count > 0;
        for (size_t rule = 0; rule < count; rule++) {
            GGSCOPE_PRINT_ROW(view->printer, RULE_COLUMNS);
        }
    }
    if (has_table)
        ggscope_printer_note(view->printer, GGSCOPE_TONE_DIM, GGSCOPE_RULES_NOTE);
    return true;
}

#define NODE_COLUMNS(X)                                          \
    X(NULL, "Op", TEXT, .text = item->op)                        \
    X(NULL, "Runs", INTEGER, .integer = (int64_t)item->count)    \
    X(NULL, "Shapes", TEXT, .text = ggscope_text_string(shapes)) \
    X(NULL, "Reason", TEXT, .text = answer->reason)

#define PROGRAM_NODE_COLUMNS(X)                                                         \
    X(NULL, "Op", TEXT, .text = item->op)                                               \
    X(NULL, "In a graph", INTEGER, .integer = (int64_t)item->count)                     \
    X(NULL, "Such as", TEXT, .text = view->program->tensors[item - view->cases->items]) \
    X(NULL, "Shapes", TEXT, .text = ggscope_text_string(shapes))                        \
    X(NULL, "Reason", TEXT, .text = answer->reason)

static void print_refused_node(const struct ggscope_support_view *view, const struct ggscope_case *item,
                               const struct ggscope_answer *answer, struct ggscope_text *shapes)
{
    struct ggscope_node node;
    ggscope_text_truncate(shapes, 0);
    if (ggscope_node_parse(item->op, item->params, &node, NULL) == GGSCOPE_OK)
        ggscope_node_summarize(&node, shapes);
    else
        ggscope_text_add(shapes, item->params);
    if (view->program)
        GGSCOPE_PRINT_ROW(view->printer, PROGRAM_NODE_COLUMNS);
    else
        GGSCOPE_PRINT_ROW(view->printer, NODE_COLUMNS);
}

static bool print_workload_verdict(const struct ggscope_support_view *view, size_t device_index,
                                   const struct ggscope_coverage *coverage)
{
    const char *device = view->probe->machine->devices[device_index].name;
    size_t refused = coverage->answered_cases - coverage->accepted_cases;
    size_t unanswered = view->cases->count - coverage->answered_cases;
    if (unanswered)
        ggscope_printer_note(view->printer, GGSCOPE_TONE_WARN, "%zu of the program's %zu nodes could not be probed.",
                             unanswered, view->cases->count);
    if (!refused) {
        ggscope_printer_note(view->printer, GGSCOPE_TONE_GOOD, "%s refuses none of the %zu nodes probed.", device,
                             coverage->answered_cases);
        return true;
    }
    ggscope_printer_note(view->printer, GGSCOPE_TONE_WARN, "%s refuses %zu of the %zu nodes probed:", device, refused,
                         coverage->answered_cases);
    struct ggscope_text shapes = { 0 };
    if (view->program)
        GGSCOPE_PRINT_TABLE(view->printer, "refused", PROGRAM_NODE_COLUMNS);
    else
        GGSCOPE_PRINT_TABLE(view->printer, "refused", NODE_COLUMNS);
    for (size_t i = 0; i < view->cases->count; i++)
        if (view->probe->answers[device_index][i].verdict == GGSCOPE_VERDICT_REFUSED)
            print_refused_node(view, &view->cases->items[i], &view->probe->answers[device_index][i], &shapes);
    bool fine = !shapes.failed;
    ggscope_text_free(&shapes);
    return fine;
}

static bool print_device(const struct ggscope_support_view *view, size_t device_index, bool in_depth)
{
    const struct ggscope_machine_device *device = &view->probe->machine->devices[device_index];
    struct ggscope_device_summary summary = { 0 };
    const struct ggscope_coverage *coverage = &summary.coverage;
    ggscope_printer_heading(view->printer, "%s: %s", device->name, device->description);
    if (device->accepts_anything) {
        ggscope_printer_note(view->printer, GGSCOPE_TONE_WARN, GGSCOPE_SUPPORT_NOT_KNOWN, device->name);
        return true;
    }
    bool is_aside = view->favours_gpus && device->type != GGSCOPE_DEVICE_GPU && device->type != GGSCOPE_DEVICE_IGPU;
    bool fine = ggscope_probe_summarize(view->probe, view->cases, device_index, &summary) &&
                (is_aside || print_ops(view, device->name, &summary, !in_depth && !view->is_workload));
    /* BLAS and its like are meant to refuse nearly everything. */
    if (fine && is_aside && device->type == GGSCOPE_DEVICE_ACCEL)
        ggscope_printer_note(view->printer, GGSCOPE_TONE_PLAIN,
                             "%s accepts %zu of the %zu nodes probed; -b lists them.", device->name,
                             coverage->accepted_cases, coverage->answered_cases);
    else if (fine && view->is_workload)
        fine = print_workload_verdict(view, device_index, coverage);
    else if (fine && in_depth)
        fine = print_rules(view, device->name, &summary);
    else if (fine)
        ggscope_printer_note(view->printer, GGSCOPE_TONE_PLAIN,
                             "%s accepts %zu of %zu cases: %zu op%s in full, %zu in part and %zu not at all.",
                             device->name, coverage->accepted_cases, coverage->answered_cases, coverage->full_ops,
                             ggscope_plural(coverage->full_ops), coverage->partial_ops, coverage->refused_ops);
    ggscope_device_summary_free(&summary);
    return fine;
}

bool ggscope_support_print_summary(const struct ggscope_support_view *view, bool in_depth)
{
    ggscope_print_build(view->printer, view->probe->machine);
    for (size_t i = 0; i < view->probe->machine->device_count; i++)
        if (view->probe->answers[i] && !print_device(view, i, in_depth))
            return false;
    return true;
}

static void print_case(const struct ggscope_support_view *view, size_t index)
{
    static const struct ggscope_cell verdicts[] = {
        [GGSCOPE_VERDICT_UNPROBED] = { .text = "unprobed", .tone = GGSCOPE_TONE_DIM },
        [GGSCOPE_VERDICT_CRASHED] = { .text = "crashed", .tone = GGSCOPE_TONE_WARN },
        [GGSCOPE_VERDICT_REFUSED] = { .text = "no", .tone = GGSCOPE_TONE_BAD },
        [GGSCOPE_VERDICT_ACCEPTED] = { .text = "yes", .tone = GGSCOPE_TONE_GOOD },
    };
    const struct ggscope_machine *machine = view->probe->machine;
    const struct ggscope_case *item = &view->cases->items[index];
    ggscope_printer_heading(view->printer, "%s(%s)", item->op, item->params);
    ggscope_printer_table(view->printer, "answers", answer_columns, GGSCOPE_COUNT(answer_columns));
    for (size_t i = 0; i < machine->device_count; i++) {
        if (!view->probe->answers[i])
            continue;
        const struct ggscope_answer *answer = &view->probe->answers[i][index];
        const struct ggscope_cell cells[] = { { .text = machine->devices[i].name },
                                              verdicts[answer->verdict],
                                              { .text = answer->reason } };
        ggscope_printer_row(view->printer, cells);
    }
    for (size_t i = 0; i < machine->device_count; i++) {
        if (!view->probe->answers[i] || !view->probe->answers[i][index].neighbour[0])
            continue;
        ggscope_printer_note(view->printer, GGSCOPE_TONE_PLAIN,
                             "The nearest node that %s accepts:", machine->devices[i].name);
        ggscope_printer_code(view->printer, view->probe->answers[i][index].neighbour);
    }
}

void ggscope_support_print_answers(const struct ggscope_support_view *view)
{
    ggscope_print_build(view->printer, view->probe->machine);
    for (size_t i = 0; i < view->cases->count; i++)
        print_case(view, i);
}
