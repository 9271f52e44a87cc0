/* `support` as csv, sql and json. */
#include "base/array.h"
#include "base/clock.h"
#include "cli/support/view.h"
#include "output/escape.h"

#define FORMAT_VERSION "1"

enum {
    RULES_IN_JSON = 12
};

/* The first seven are test-backend-ops's own. */
/* clang-format off */
#define COMMON_COLUMNS                                                                                         \
    { .key = "backend_name" }, { .key = "op_name" }, { .key = "op_params" }, { .key = "test_mode" },           \
    { .key = "supported", .kind = GGSCOPE_KIND_BOOLEAN }, { .key = "error_message" },                          \
    { .key = "backend_reg_name" }, { .key = "device_description" }, { .key = "build_commit" },                 \
    { .key = "ggml_version" }, { .key = "test_time" }, { .key = "reason" }
/* clang-format on */

static const struct ggscope_column columns[] = {
    COMMON_COLUMNS,
    { .key = "nearest" },
    { .key = "runs", .kind = GGSCOPE_KIND_INTEGER },
};
/* An op without cases gets no row, since scripts take each row for a case that the device answered. */
static const struct ggscope_column csv_columns[] = {
    COMMON_COLUMNS,
    { .key = "unprobed_ops" },
    { .key = "format_version" },
};

/* `unprobed_ops` is NULL unless the format is csv. */
static void print_rows(const struct ggscope_support_view *view, size_t device_index, const char *date,
                       const char *unprobed_ops)
{
    static const char *const messages[] = {
        [GGSCOPE_VERDICT_UNPROBED] = "unprobed",
        [GGSCOPE_VERDICT_CRASHED] = "crashed",
        [GGSCOPE_VERDICT_REFUSED] = "no",
        [GGSCOPE_VERDICT_ACCEPTED] = "yes",
    };
    const struct ggscope_machine *machine = view->probe->machine;
    const struct ggscope_machine_device *device = &machine->devices[device_index];
    struct ggscope_cell cells[GGSCOPE_COUNT(columns)] = {
        { .text = device->name },
        [6] = { .text = device->backend },
        { .text = device->description },
        { .text = machine->ggml.commit },
        { .text = machine->ggml.version },
        { .text = date },
        [13] = { .text = unprobed_ops ? FORMAT_VERSION : NULL,
                 .is_null = !unprobed_ops && (!view->is_workload || view->program) },
    };
    for (size_t i = 0; i < view->cases->count; i++) {
        const struct ggscope_case *item = &view->cases->items[i];
        const struct ggscope_answer *answer = &view->probe->answers[device_index][i];
        bool has_answer = answer->verdict >= GGSCOPE_VERDICT_REFUSED;
        cells[1].text = item->op;
        cells[2].text = item->params;
        /* Upstream's script takes every row of the mode "support" that does not say yes for a no. */
        cells[3].text = has_answer ? "support" : "";
        cells[4] =
            (struct ggscope_cell){ .integer = answer->verdict == GGSCOPE_VERDICT_ACCEPTED, .is_null = !has_answer };
        cells[5].text = messages[answer->verdict];
        cells[11].text = answer->reason;
        if (unprobed_ops)
            cells[12].text = i == 0 ? unprobed_ops : "";
        else
            cells[12].text = answer->neighbour[0] ? answer->neighbour : NULL;
        cells[13].integer = (int64_t)item->count;
        ggscope_printer_row(view->printer, cells);
    }
}

static json_t *op_json(const struct ggscope_op_summary *op)
{
    struct ggscope_rule rules[RULES_IN_JSON];
    size_t count = 0;
    json_t *list = ggscope_rules_sum(&op->rules, rules, RULES_IN_JSON, &count) ? json_array() : NULL;
    for (size_t i = 0; i < count; i++)
        list = ggscope_json_append(list, json_pack("{s:o, s:I}", "text", ggscope_json_text(rules[i].text), "count",
                                                   (json_int_t)rules[i].count));
    json_int_t accepted = (json_int_t)op->counts[GGSCOPE_VERDICT_ACCEPTED];
    return json_pack("{s:o, s:s, s:I, s:I, s:I, s:I, s:o}", "op", ggscope_json_text(op->op), "status",
                     ggscope_op_summary_status(op), "supported", accepted, "probed",
                     accepted + (json_int_t)op->counts[GGSCOPE_VERDICT_REFUSED], "unprobed",
                     (json_int_t)op->counts[GGSCOPE_VERDICT_UNPROBED], "crashed",
                     (json_int_t)op->counts[GGSCOPE_VERDICT_CRASHED], "rules", list);
}

static json_t *device_json(const struct ggscope_support_view *view, size_t device_index)
{
    const struct ggscope_machine_device *device = &view->probe->machine->devices[device_index];
    struct ggscope_device_summary summary = { 0 };
    json_t *ops = ggscope_probe_summarize(view->probe, view->cases, device_index, &summary) ? json_array() : NULL;
    for (size_t i = 0; i < summary.op_count; i++)
        ops = ggscope_json_append(ops, op_json(&summary.ops[i]));
    json_t *value =
        json_pack("{s:o, s:o, s:o, s:s, s:I, s:I, s:o}", "name", ggscope_json_text(device->name), "backend",
                  ggscope_json_text(device->backend), "description", ggscope_json_text(device->description), "type",
                  ggscope_device_type_name(device->type), "supported", (json_int_t)summary.coverage.accepted_cases,
                  "probed", (json_int_t)summary.coverage.answered_cases, "ops", ops);
    ggscope_device_summary_free(&summary);
    return value;
}

static void print_summary(const struct ggscope_support_view *view)
{
    const struct ggscope_probe *probe = view->probe;
    json_t *devices = json_array();
    json_t *unknown_ops = json_array();
    for (size_t i = 0; i < probe->machine->device_count; i++)
        if (probe->answers[i])
            devices = ggscope_json_append(devices, device_json(view, i));
    for (size_t i = 0; i < probe->unknown_ops.count; i++)
        unknown_ops = ggscope_json_append(unknown_ops, ggscope_json_text(probe->unknown_ops.items[i].op));
    ggscope_printer_value(view->printer, "ggml", ggscope_identity_json(&probe->machine->ggml));
    ggscope_printer_value(view->printer, "devices", devices);
    ggscope_printer_value(view->printer, "unprobed_ops", unknown_ops);
}

bool ggscope_support_print_data(const struct ggscope_support_view *view)
{
    bool is_csv = ggscope_printer_format(view->printer) == GGSCOPE_FORMAT_CSV;
    struct ggscope_text unprobed_ops = { 0 };
    for (size_t i = 0; view->is_whole_catalog && i < view->probe->unknown_ops.count; i++)
        ggscope_text_printf(&unprobed_ops, "%s%s", i ? " " : "", view->probe->unknown_ops.items[i].op);
    char date[GGSCOPE_DATE_SIZE];
    ggscope_date_now(date);
    if (ggscope_printer_is_document(view->printer))
        print_summary(view);
    ggscope_printer_table(view->printer, "results", is_csv ? csv_columns : columns,
                          is_csv ? GGSCOPE_COUNT(csv_columns) : GGSCOPE_COUNT(columns));
    for (size_t i = 0; i < view->probe->machine->device_count; i++)
        if (view->probe->answers[i])
            print_rows(view, i, date, is_csv ? ggscope_text_string(&unprobed_ops) : NULL);
    bool fine = !unprobed_ops.failed;
    ggscope_text_free(&unprobed_ops);
    return fine;
}
