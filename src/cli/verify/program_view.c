/* The summary of `verify -- PROGRAM`: the first failure, what avoids it, the other findings, and what was covered. */
#include "cli/verify/program.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/utsname.h>

#include <ggscope/ggscope.h>

#include "cli/verify/view.h"
#include "node/group.h"
#include "output/escape.h"
#include "output/quantity.h"

#define NOTE(view, tone, ...) ggscope_printer_note((view)->printer, GGSCOPE_TONE_##tone, __VA_ARGS__)
#define EACH_RESULT(result, check)                                                                                \
    for (const struct ggscope_program_result *result = (check)->results; /* NOLINT(bugprone-macro-parentheses) */ \
         (result) < (check)->results + (check)->result_count; (result)++)

void ggscope_program_view_rows(struct ggscope_printer *printer, const struct ggscope_program_check *check,
                               uint64_t seed)
{
    ggscope_verify_place_table(printer);
    EACH_RESULT(result, check)
    ggscope_verify_place_print(printer, &result->record, &result->place, &result->process->ggml, seed);
}

/* "MUL attn_norm-0 (layer 0) on Vulkan0, graph 3, token 17, fused with RMS_NORM" */
static void add_place(const struct ggscope_program_result *result, struct ggscope_text *out)
{
    const struct ggscope_check_moment *moment = &result->row.moment;
    ggscope_text_printf(out, "%s%s%s", result->record.op, *result->place.tensor ? " " : "", result->place.tensor);
    if (result->place.layer >= 0)
        ggscope_text_printf(out, " (layer %d)", result->place.layer);
    ggscope_text_printf(out, " on %s, graph %" PRIu64, result->device->name, moment->graph);
    if (moment->first_position >= 0 && moment->first_position == moment->last_position)
        ggscope_text_printf(out, ", token %d", (int)moment->first_position);
    else if (moment->first_position >= 0)
        ggscope_text_printf(out, ", tokens %d to %d", (int)moment->first_position, (int)moment->last_position);
    if (*result->place.partners)
        ggscope_text_printf(out, ", %s %s", result->row.is_fused ? "fused with" : "in one call with",
                            result->place.partners);
}

static void show_place(const struct ggscope_program_view *view, const char *lead,
                       const struct ggscope_program_result *result, enum ggscope_tone tone)
{
    struct ggscope_text line = { 0 };
    add_place(result, &line);
    ggscope_printer_heading(view->printer, "%s: %s", lead, ggscope_text_string(&line));
    ggscope_printer_note(view->printer, tone, "%s", result->record.outcome.detail);
    ggscope_text_free(&line);
}

static void show_case(const struct ggscope_program_view *view, const char *op, const char *params)
{
    struct ggscope_text text = { 0 };
    ggscope_text_printf(&text, "%s(%s)", op, params);
    ggscope_printer_code(view->printer, ggscope_text_string(&text));
    ggscope_text_free(&text);
}

static void show_remedies(const struct ggscope_program_view *view)
{
    const struct ggscope_remedies *remedies = view->remedies;
    struct ggscope_text useless = { 0 };
    size_t helpful_count = 0;
    ggscope_printer_heading(view->printer, "What avoids it, tried on this node with its real inputs");
    if (remedies->obstacle.status != GGSCOPE_OK)
        NOTE(view, WARN, "Nothing could be tried: %s", remedies->obstacle.message);
    else if (remedies->alone.result == GGSCOPE_ROW_PASS)
        NOTE(view, WARN,
             "Alone in a new process it passes, so the fault needs more than these inputs: their addresses, "
             "what ran before, the number of threads, or timing.");
    else if (!ggscope_outcome_is_failure(&remedies->alone))
        NOTE(view, WARN, "Nothing was tried: %s",
             *remedies->alone.detail ? remedies->alone.detail : "it did not run alone");
    for (const struct ggscope_remedy *remedy = remedies->tried; remedy < remedies->tried + remedies->tried_count;
         remedy++) {
        helpful_count += remedy->result == GGSCOPE_ROW_PASS;
        if (remedy->result == GGSCOPE_ROW_PASS)
            NOTE(view, GOOD, "It passes %s.", remedy->change);
        else if (remedy->result != GGSCOPE_ROW_UNVERIFIED)
            ggscope_text_printf(&useless, "%s%s", useless.size ? "; " : "", remedy->change);
    }
    if (ggscope_outcome_is_failure(&remedies->alone) && !helpful_count)
        NOTE(view, PLAIN, "It fails alone too, and no change that was tried helps.");
    if (useless.size)
        NOTE(view, DIM, "It still fails %s.", useless.data);
    ggscope_text_free(&useless);
}

static void show_repeating(const struct ggscope_program_view *view, const struct ggscope_program_result *failure)
{
    bool is_shrunk = view->remedies && *failure->record.shrunk;
    ggscope_printer_heading(view->printer, "To repeat it");
    if (is_shrunk) {
        NOTE(view, PLAIN, "A smaller case fails in the same way on a part of the inputs:");
        show_case(view, view->remedies->kept->op, failure->record.shrunk);
    }
    if (view->keep_path)
        NOTE(view, WARN, "%s has %s with its real inputs. " GGSCOPE_KEPT_WARNING, view->keep_path,
             is_shrunk         ? "that smaller case"
             : *failure->group ? "the group"
                               : "the node");
    else if (view->remedies)
        NOTE(view, PLAIN, "--keep FILE saves it with its real inputs, for --replay. On seeded inputs, which may pass:");
    else
        NOTE(view, PLAIN, "The node alone, on seeded inputs, which may pass:");
    ggscope_printer_code(view->printer, failure->record.command);
}

static void show_first_failure(const struct ggscope_program_view *view, const struct ggscope_program_result *failure)
{
    const struct ggscope_check_row *row = &failure->row;
    show_place(view, "First failure", failure, GGSCOPE_TONE_BAD);
    if (row->has_values)
        NOTE(view, BAD,
             "Expected %.6g, found %.6g, at [%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64
             "]. The device is wrong: the reference had the same inputs.",
             row->expected, row->actual, row->worst[0], row->worst[1], row->worst[2], row->worst[3]);
    if (row->shared_source >= 0)
        NOTE(view, PLAIN, "The allocator put its result in the memory of src%d.", row->shared_source);
    if (failure->record.known)
        NOTE(view, PLAIN, "It matches the known fault %s, which the manual's known-faults.md describes.",
             failure->record.known);
    if (*failure->record.params)
        show_case(view, *failure->group ? GGSCOPE_GROUP_OP : failure->record.op,
                  *failure->group ? failure->group : failure->record.params);
    if (view->remedies)
        show_remedies(view);
    if (*failure->record.command)
        show_repeating(view, failure);
}

/* A NaN or infinity that no failure came before. */
static const struct ggscope_program_result *first_not_finite(const struct ggscope_program_check *check)
{
    EACH_RESULT(result, check)
    {
        if (ggscope_outcome_is_failure(&result->record.outcome))
            return NULL;
        if (result->row.excuse)
            return result;
    }
    return NULL;
}

/* Whether a node that was left out, or could not be judged, may have made the NaN or infinity that `result` was given.
 */
static bool may_be_inherited(const struct ggscope_program_check *check, const struct ggscope_program_result *result)
{
    const struct ggscope_check_settings *settings = &check->log->settings;
    bool has_gap = *settings->devices || *settings->ops || settings->first_graph > 1 || check->log->note_count;
    for (const struct ggscope_program_result *earlier = check->results; earlier < result; earlier++)
        has_gap |= earlier->row.result == GGSCOPE_CHECK_UNVERIFIED;
    return has_gap && result->row.excuse == GGSCOPE_NOT_FINITE_INPUT;
}

static void show_not_finite(const struct ggscope_program_view *view, const struct ggscope_program_result *result)
{
    if (may_be_inherited(view->check, result)) {
        show_place(view, "NaN or infinity of unknown origin, first seen in", result, GGSCOPE_TONE_WARN);
        NOTE(view, PLAIN,
             "Some earlier nodes were not checked, so a device may have made them. Leave out any -b, -o and --graphs "
             "to check more.");
        return;
    }
    show_place(view, "The model's own values are not finite, first in", result, GGSCOPE_TONE_WARN);
    NOTE(view, PLAIN, "%s",
         result->row.excuse == GGSCOPE_NOT_FINITE_INPUT
             ? "No node made them. They came from the weights, the program's input, or a copy between devices."
             : "This is no fault of the device. The reference comes to the same from these inputs.");
}

static bool are_alike(const struct ggscope_program_result *a, const struct ggscope_program_result *b)
{
    return a->record.device == b->record.device && strcmp(a->record.op, b->record.op) == 0 &&
           ggscope_outcomes_alike(&a->record.outcome, &b->record.outcome);
}

#define GROUP_COLUMNS(X)                                              \
    X(NULL, "Device", TEXT, .text = first->device->name)              \
    X(NULL, "Op", TEXT, .text = first->record.op)                     \
    X(NULL, "Runs", INTEGER, .integer = (int64_t)runs)                \
    X(NULL, "First in", TEXT, .text = first->place.tensor)            \
    X(NULL, "Graph", INTEGER, .integer = (int64_t)first->place.graph) \
    X(NULL, "Detail", TEXT, .text = first->record.outcome.detail)

/* Failures, or else unverified nodes, by device, op and kind. */
static void show_groups(const struct ggscope_program_view *view, const char *heading, bool of_failures)
{
    const struct ggscope_program_check *check = view->check;
    bool *is_counted = calloc(check->result_count, sizeof *is_counted), has_table = false;
    EACH_RESULT(first, check)
    {
        const struct ggscope_verify_outcome *outcome = &first->record.outcome;
        uint64_t runs = 0;
        if (!is_counted || is_counted[first - check->results] || first->was_under_way ||
            (of_failures ? !ggscope_outcome_is_failure(outcome) : outcome->result != GGSCOPE_ROW_UNVERIFIED))
            continue;
        EACH_RESULT(other, check)
        {
            is_counted[other - check->results] |= are_alike(first, other);
            runs += are_alike(first, other) ? other->place.runs : 0;
        }
        if (!has_table) {
            ggscope_printer_heading(view->printer, "%s", heading);
            GGSCOPE_PRINT_TABLE(view->printer, "groups", GROUP_COLUMNS);
        }
        has_table = true;
        GGSCOPE_PRINT_ROW(view->printer, GROUP_COLUMNS);
    }
    free(is_counted);
}

struct coverage {
    uint64_t nodes, judged, fused, failed;
    uint64_t outputs, compared, checksummed;
};

/* With no `device`, of all. */
static struct coverage add_up(const struct ggscope_program_check *check, const struct ggscope_machine_device *device)
{
    struct coverage sum = { 0 };
    EACH_RESULT(result, check)
    {
        if (device && result->record.device != device)
            continue;
        sum.nodes += result->row.nodes;
        sum.judged += result->row.result == GGSCOPE_CHECK_UNVERIFIED ? 0 : result->row.nodes;
        sum.fused += result->row.fused_nodes;
        sum.failed += ggscope_outcome_is_failure(&result->record.outcome) ? result->place.runs : 0;
        sum.outputs += result->row.outputs;
        sum.compared += result->row.compared;
        sum.checksummed += result->row.checksummed;
    }
    return sum;
}

static struct ggscope_check_device count_splits(const struct ggscope_program_check *check,
                                                const struct ggscope_machine_device *device)
{
    struct ggscope_check_device sum = { 0 };
    for (size_t i = 0; i < (size_t)check->log->process_count * GGSCOPE_CHECK_DEVICES; i++) {
        const struct ggscope_check_process *process = &check->log->processes[i / GGSCOPE_CHECK_DEVICES];
        const struct ggscope_check_device *logged = &process->devices[i % GGSCOPE_CHECK_DEVICES];
        if (i % GGSCOPE_CHECK_DEVICES >= process->device_count || strcmp(logged->name, device->name) != 0)
            continue;
        sum.same_splits += logged->same_splits;
        sum.rounded_splits += logged->rounded_splits;
        sum.other_splits += logged->other_splits;
        sum.largest_rounding = fmax(sum.largest_rounding, logged->largest_rounding);
    }
    return sum;
}

#define COVERAGE_COLUMNS(X)                                                       \
    X("backend_name", "Device", TEXT, .text = device->name)                       \
    X("nodes", "Nodes", INTEGER, .integer = (int64_t)sum.nodes)                   \
    X("fused", "Fused", INTEGER, .integer = (int64_t)sum.fused)                   \
    X("failed", "Failed", INTEGER, .integer = (int64_t)sum.failed,                \
      .tone = sum.failed ? GGSCOPE_TONE_BAD : GGSCOPE_TONE_PLAIN)                 \
    X("judged", NULL, INTEGER, .integer = (int64_t)sum.judged)                    \
    X(NULL, "Judged", TEXT, .text = shares[0].text)                               \
    X("outputs", "Outputs", INTEGER, .integer = (int64_t)sum.outputs)             \
    X("compared", NULL, INTEGER, .integer = (int64_t)sum.compared)                \
    X(NULL, "One by one", TEXT, .text = shares[1].text)                           \
    X("checksummed", NULL, INTEGER, .integer = (int64_t)sum.checksummed)          \
    X(NULL, "By checksum", TEXT, .text = shares[2].text)                          \
    X("same_splits", NULL, INTEGER, .integer = (int64_t)splits.same_splits)       \
    X("rounded_splits", NULL, INTEGER, .integer = (int64_t)splits.rounded_splits) \
    X("disagreeing_splits", NULL, INTEGER, .integer = (int64_t)splits.other_splits)

static void show_coverage(const struct ggscope_program_view *view)
{
    const struct ggscope_machine *machine = &view->check->machine;
    GGSCOPE_PRINT_TABLE(view->printer, "coverage", COVERAGE_COLUMNS);
    for (const struct ggscope_machine_device *device = machine->devices;
         device < machine->devices + machine->device_count; device++) {
        struct coverage sum = add_up(view->check, device);
        struct ggscope_check_device splits = count_splits(view->check, device);
        struct ggscope_quantity shares[] = { ggscope_quantity_percent(sum.judged, sum.nodes),
                                             ggscope_quantity_percent(sum.compared, sum.outputs),
                                             ggscope_quantity_percent(sum.checksummed, sum.outputs) };
        GGSCOPE_PRINT_ROW(view->printer, COVERAGE_COLUMNS);
    }
}

static void show_device(const struct ggscope_program_view *view, const struct ggscope_machine_device *device)
{
    struct ggscope_check_device splits = count_splits(view->check, device);
    uint64_t count = splits.same_splits + splits.rounded_splits + splits.other_splits;
    struct ggscope_text line = { 0 };
    ggscope_text_printf(&line, "%s is %s (%s backend", device->name, device->description, device->backend);
    if (strcmp(device->driver.version, "unknown") != 0)
        ggscope_text_printf(&line, ", driver %s", device->driver.version);
    ggscope_text_add(&line, ").");
    if (count)
        ggscope_text_printf(&line, " Whole and cut runs agreed in every bit in %" PRIu64 " of %s", splits.same_splits,
                            ggscope_quantity_count(count, "split", "splits").text);
    if (splits.rounded_splits)
        ggscope_text_printf(&line, ", and within rounding (up to %.2g of a result's size) in %" PRIu64,
                            splits.largest_rounding, splits.rounded_splits);
    NOTE(view, DIM, "%s%s", ggscope_text_string(&line), count ? "." : "");
    ggscope_text_free(&line);
}

static void show_totals(const struct ggscope_program_view *view, const struct ggscope_check_process *process)
{
    const struct ggscope_check_log *log = view->check->log;
    struct coverage sum = add_up(view->check, NULL);
    struct utsname system = { 0 };
    ggscope_printer_heading(
        view->printer, "%s: %s of %s and %s of their outputs were compared, in %" PRIu64 " of %s",
        !sum.judged  ? "Nothing could be checked"
        : sum.failed ? "Coverage"
                     : "No node went wrong",
        ggscope_quantity_percent(sum.judged, sum.nodes).text, ggscope_quantity_count(sum.nodes, "node", "nodes").text,
        ggscope_quantity_percent(sum.compared + sum.checksummed, sum.outputs).text, (uint64_t)log->checked_graph_count,
        ggscope_quantity_count(log->graph_count, "graph", "graphs").text);
    show_coverage(view);
    if (*log->settings.devices || *log->settings.ops)
        NOTE(view, WARN, "Only the nodes that%s%s%s%s chose are counted.", *log->settings.devices ? " -b " : "",
             log->settings.devices, *log->settings.ops ? " -o " : "", log->settings.ops);
    for (size_t i = 0; i < log->note_count && i < GGSCOPE_CHECK_NOTES; i++)
        NOTE(view, WARN, "%s", log->notes[i]);
    for (size_t i = 0; i < view->check->machine.device_count; i++)
        show_device(view, &view->check->machine.devices[i]);
    uname(&system);
    NOTE(view, DIM, "%s with ggml %s (commit %s) on %s %s, ggscope %s", process->name, process->ggml.version,
         process->ggml.commit, system.sysname, system.machine, ggscope_version());
    for (const char *setting = process->environment;
         setting < process->environment + sizeof process->environment && *setting; setting += strlen(setting) + 1)
        if (ggscope_starts_with(setting, "GGML_")) /* these choose kernels and devices */
            NOTE(view, DIM, "with %s", setting);
}

static void show_for_people(const struct ggscope_program_view *view)
{
    const struct ggscope_program_result *failure = ggscope_program_first_failure(view->check);
    const struct ggscope_program_result *not_finite = first_not_finite(view->check);
    if (failure)
        show_first_failure(view, failure);
    if (not_finite)
        show_not_finite(view, not_finite);
    EACH_RESULT(result, view->check)
    {
        if (result->was_under_way && result != failure)
            show_place(view, "Under way at the end", result, GGSCOPE_TONE_WARN);
    }
    show_groups(view, "All failures", true);
    show_groups(view, "Unverified", false);
    show_totals(view, failure ? failure->process : view->check->results[0].process);
}

static json_t *finding_json(const struct ggscope_program_view *view, const struct ggscope_program_result *result)
{
    if (!result)
        return json_null();

    const struct ggscope_check_row *row = &result->row;
    struct ggscope_text text = { 0 };
    char kind[128], values[2][32];
    add_place(result, &text);
    snprintf(kind, sizeof kind, "%.*s", (int)strcspn(result->record.outcome.detail, ":"),
             result->record.outcome.detail);
    snprintf(values[0], sizeof values[0], "%.9g", row->expected); /* as text, since JSON has no infinity */
    snprintf(values[1], sizeof values[1], "%.9g", row->actual);
    json_t *value = json_pack("{sI so so so so so}", "row", (json_int_t)(result - view->check->results), "text",
                              ggscope_json_text(ggscope_text_string(&text)), "kind", ggscope_json_text(kind), "group",
                              ggscope_json_text(*result->group ? result->group : NULL), "expected",
                              ggscope_json_text(row->has_values ? values[0] : NULL), "found",
                              ggscope_json_text(row->has_values ? values[1] : NULL));
    ggscope_text_free(&text);
    return value;
}

static void complete_document(const struct ggscope_program_view *view)
{
    const struct ggscope_program_check *check = view->check;
    struct ggscope_verify_summary *summaries = calloc(GGSCOPE_MAX_DEVICES, sizeof *summaries);
    struct ggscope_verify_setup setup = { .settings.seed = view->seed };
    json_t *remedies = json_array(), *notes = json_array();
    bool is_complete = true;
    EACH_RESULT(result, check)
    {
        is_complete &= !result->was_under_way;
        if (summaries)
            ggscope_verify_summary_add(&summaries[result->record.device - check->machine.devices], &result->record);
    }
    if (summaries)
        ggscope_verify_view_document(&(struct ggscope_verify_view){ view->printer, &check->machine, &setup, summaries,
                                                                    .is_complete = is_complete });
    for (size_t i = 0; summaries && i < GGSCOPE_MAX_DEVICES; i++)
        ggscope_verify_summary_free(&summaries[i]);
    free(summaries);

    for (size_t i = 0; view->remedies && i < view->remedies->tried_count; i++) {
        const struct ggscope_remedy *remedy = &view->remedies->tried[i];
        json_array_append_new(remedies,
                              json_pack("{ss so ss}", "kind", remedy->kind, "change", ggscope_json_text(remedy->change),
                                        "result", ggscope_row_verdict_name(remedy->result)));
    }
    for (size_t i = 0; i < check->log->note_count && i < GGSCOPE_CHECK_NOTES; i++)
        json_array_append_new(notes, ggscope_json_text(check->log->notes[i]));
    show_coverage(view);
    ggscope_printer_value(view->printer, "first_failure", finding_json(view, ggscope_program_first_failure(check)));
    ggscope_printer_value(view->printer, "first_not_finite", finding_json(view, first_not_finite(check)));
    ggscope_printer_value(view->printer, "remedies", remedies);
    ggscope_printer_value(view->printer, "kept", ggscope_json_text(view->keep_path));
    ggscope_printer_value(view->printer, "graphs", json_integer((json_int_t)check->log->graph_count));
    ggscope_printer_value(view->printer, "notes", notes);
}

void ggscope_program_view_show(const struct ggscope_program_view *view)
{
    if (ggscope_printer_is_for_people(view->printer)) {
        show_for_people(view);
        return;
    }
    ggscope_program_view_rows(view->printer, view->check, view->seed);
    if (ggscope_printer_is_document(view->printer))
        complete_document(view);
}
