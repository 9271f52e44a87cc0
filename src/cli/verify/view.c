#include "cli/verify/view.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <ggscope/ggscope.h>

#include "base/array.h"
#include "output/escape.h"

static const struct ggscope_column tally_columns[] = {
    { "backend_name", NULL, GGSCOPE_KIND_TEXT, 0 },
    { "op_name", "Op", GGSCOPE_KIND_TEXT, 0 },
    { "pass", "Pass", GGSCOPE_KIND_INTEGER, 0 },
    { "wrong", "Wrong", GGSCOPE_KIND_INTEGER, 0 },
    { "crash", "Crash", GGSCOPE_KIND_INTEGER, 0 },
    { "timeout", "Timeout", GGSCOPE_KIND_INTEGER, 0 },
    { "unverified", "Unverified", GGSCOPE_KIND_INTEGER, 0 },
    { "unsupported", "Unsupported", GGSCOPE_KIND_INTEGER, 0 },
    { "host", "On host", GGSCOPE_KIND_INTEGER, 0 },
    { "series", NULL, GGSCOPE_KIND_INTEGER, 0 },
    { "lost", NULL, GGSCOPE_KIND_INTEGER, 0 },
};

static const enum ggscope_row_verdict shown_results[] = { GGSCOPE_ROW_PASS,       GGSCOPE_ROW_WRONG,
                                                          GGSCOPE_ROW_CRASH,      GGSCOPE_ROW_TIMEOUT,
                                                          GGSCOPE_ROW_UNVERIFIED, GGSCOPE_ROW_UNSUPPORTED };

static enum ggscope_tone tone_of(enum ggscope_row_verdict result)
{
    switch (result) {
    case GGSCOPE_ROW_PASS:
        return GGSCOPE_TONE_GOOD;
    case GGSCOPE_ROW_UNVERIFIED:
        return GGSCOPE_TONE_WARN;
    case GGSCOPE_ROW_UNSUPPORTED:
        return GGSCOPE_TONE_DIM;
    default:
        return GGSCOPE_TONE_BAD;
    }
}

static void show_build(const struct ggscope_verify_view *view)
{
    const struct ggscope_identity *ggml = &view->machine->ggml;
    struct utsname system = { 0 };
    uname(&system);
    ggscope_printer_note(view->printer, GGSCOPE_TONE_PLAIN, "ggml %s (commit %s) on %s %s, ggscope %s, seed %" PRIu64,
                         ggml->version, ggml->commit, system.sysname, system.machine, ggscope_version(),
                         view->setup->settings.seed);
    for (char **setting = environ; *setting; setting++)
        if (ggscope_starts_with(*setting, "GGML_")) /* these choose kernels and devices */
            ggscope_printer_note(view->printer, GGSCOPE_TONE_DIM, "with %s", *setting);
}

#define CASE_COLUMNS(X)                                                                                          \
    X(NULL, "Device", TEXT, .text = record->device->name)                                                        \
    X(NULL, "Result", TEXT, .text = ggscope_row_verdict_name(outcome->result), .tone = tone_of(outcome->result)) \
    X(NULL, "Target", TEXT, .text = target[0] ? target : NULL,                                                   \
      .tone = outcome->is_host ? GGSCOPE_TONE_WARN : GGSCOPE_TONE_PLAIN)                                         \
    X(NULL, "Error", REAL, .real = outcome->error)                                                               \
    X(NULL, "Tolerance", REAL, .real = outcome->tolerance)                                                       \
    X(NULL, "Reference", TEXT, .text = outcome->reference[0] ? outcome->reference : NULL)                        \
    X(NULL, "Compared", TEXT, .text = outcome->outputs ? compared : NULL)                                        \
    X(NULL, "Case", TEXT, .text = ggscope_text_string(&name))

static void begin(struct ggscope_verify_view *view)
{
    if (view->has_begun)
        return;
    view->has_begun = true;
    if (!ggscope_printer_is_for_people(view->printer)) {
        ggscope_verify_record_table(view->printer);
        return;
    }
    show_build(view);
    if (view->kept)
        ggscope_printer_note(view->printer, GGSCOPE_TONE_PLAIN,
                             "The inputs are those of %s in graph %" PRIu64
                             " of a program. On %s, with ggml %s, it had %s",
                             *view->kept->tensor ? view->kept->tensor : "a node", view->kept->graph, view->kept->device,
                             view->kept->ggml, view->kept->detail);
    if (view->lists_cases)
        GGSCOPE_PRINT_TABLE(view->printer, "results", CASE_COLUMNS);
}

static void show_case(const struct ggscope_verify_view *view, const struct ggscope_verify_record *record)
{
    const struct ggscope_verify_outcome *outcome = &record->outcome;
    struct ggscope_text name = { 0 };
    ggscope_text_printf(&name, "%s(%s)", record->op, record->params);
    const char *target = outcome->is_host ? "CPU (host)" : outcome->target;
    char compared[80];
    snprintf(compared, sizeof compared, "%" PRIu64 " of %" PRIu64 "%s", outcome->compared, outcome->outputs,
             outcome->checksummed ? ", the rest by checksum" : "");
    GGSCOPE_PRINT_ROW(view->printer, CASE_COLUMNS);
    ggscope_text_free(&name);
}

void ggscope_verify_view_record(struct ggscope_verify_view *view, const struct ggscope_verify_record *record)
{
    begin(view);
    if (!ggscope_printer_is_for_people(view->printer)) {
        ggscope_verify_record_print(view->printer, record, &view->machine->ggml, view->setup->settings.seed);
        ggscope_printer_flush(view->printer);
    } else if (view->lists_cases) {
        show_case(view, record);
    }
}

static void add_shrunk_command(const struct ggscope_verify_view *view, const struct ggscope_verify_record *record,
                               struct ggscope_text *out)
{
    struct ggscope_verify_setup setup = *view->setup;
    setup.device = record->device;
    ggscope_verify_command(out, &setup);
    ggscope_verify_command_add_case(out, record->op, record->shrunk);
}

static void show_finding(const struct ggscope_verify_view *view, const struct ggscope_verify_group *group)
{
    const struct ggscope_verify_record *record = &group->example;
    const struct ggscope_verify_outcome *outcome = &record->outcome;
    struct ggscope_text line = { 0 };
    ggscope_text_add(&line, record->op);
    if (ggscope_outcome_is_failure(outcome) && !ggscope_starts_with(outcome->detail, "wrong "))
        ggscope_text_printf(&line, " %s", ggscope_row_verdict_name(outcome->result));
    if (group->count > 1)
        ggscope_text_printf(&line, " in %" PRIu64 " cases, such as this", group->count);
    ggscope_text_printf(&line, ": %s", outcome->detail);
    if (outcome->result == GGSCOPE_ROW_WRONG && isfinite(outcome->error) && outcome->error > outcome->tolerance)
        ggscope_text_printf(&line, " (error %.3g, tolerance %.3g, %s reference)", outcome->error, outcome->tolerance,
                            outcome->reference);
    if (record->known)
        ggscope_text_printf(&line, " [known: %s]", record->known);
    if (record->baseline)
        ggscope_text_add(&line, record->baseline == GGSCOPE_BASELINE_NEW ? " [new]" : " [in the baseline]");
    bool is_expected = record->baseline ? record->baseline == GGSCOPE_BASELINE_OLD : record->known != NULL;
    ggscope_printer_note(view->printer, is_expected ? GGSCOPE_TONE_WARN : GGSCOPE_TONE_BAD, "%s",
                         ggscope_text_string(&line));

    ggscope_printer_code(view->printer, record->command);
    if (record->shrunk[0]) {
        ggscope_text_truncate(&line, 0);
        add_shrunk_command(view, record, &line);
        ggscope_printer_note(view->printer, GGSCOPE_TONE_PLAIN, "A smaller case that fails in the same way:");
        ggscope_printer_code(view->printer, ggscope_text_string(&line));
    }
    ggscope_text_free(&line);
}

static void show_lost(const struct ggscope_verify_view *view, const struct ggscope_verify_group *group)
{
    const struct ggscope_verify_record *record = &group->example;
    char others[48] = "";
    if (group->count > 1)
        snprintf(others, sizeof others, " and %" PRIu64 " more", group->count - 1);
    ggscope_printer_note(view->printer, GGSCOPE_TONE_BAD, "%s(%s)%s passed in the baseline, and %s now %s%s%s [lost]",
                         record->op, record->params, others, group->count > 1 ? "are" : "is",
                         ggscope_row_verdict_name(record->outcome.result), *record->outcome.detail ? ": " : "",
                         record->outcome.detail);
}

/* By gravity, and within it the known faults last. What the baseline has follows all that, or is left out. */
static int rank_of(const struct ggscope_verify_record *record)
{
    int gravity = ggscope_outcome_gravity(&record->outcome);
    return 2 * (gravity + (record->baseline == GGSCOPE_BASELINE_OLD ? GGSCOPE_GRAVITY_COUNT : 0)) +
           (record->known != NULL);
}

static void show_groups(const struct ggscope_verify_view *view, const struct ggscope_verify_summary *summary)
{
    size_t count = summary->group_keys.count;
    for (int rank = 0; rank < (summary->lists_each ? 4 : 2) * GGSCOPE_GRAVITY_COUNT; rank++)
        for (const struct ggscope_verify_group *group = summary->groups; count && group < summary->groups + count;
             group++)
            if (ggscope_verify_record_is_finding(&group->example) && rank_of(&group->example) == rank)
                show_finding(view, group);
    for (size_t i = 0; i < count; i++) {
        const struct ggscope_verify_group *group = &summary->groups[i];
        if (group->example.baseline == GGSCOPE_BASELINE_LOST)
            show_lost(view, group);
        else if (!ggscope_verify_record_is_finding(&group->example))
            ggscope_printer_note(view->printer, GGSCOPE_TONE_WARN, "%s unverified in %" PRIu64 " case%s: %s",
                                 group->example.op, group->count, ggscope_plural(group->count),
                                 group->example.outcome.detail);
    }
}

static struct ggscope_cell count_cell(const struct ggscope_verify_view *view, uint64_t count, enum ggscope_tone tone)
{
    return (struct ggscope_cell){ .integer = (int64_t)count,
                                  .is_null = count == 0 && ggscope_printer_is_for_people(view->printer),
                                  .tone = count ? tone : GGSCOPE_TONE_DIM };
}

static void show_tally(const struct ggscope_verify_view *view, const struct ggscope_machine_device *device,
                       const struct ggscope_verify_tally *tally)
{
    struct ggscope_cell cells[GGSCOPE_COUNT(tally_columns)] = { { .text = device->name }, { .text = tally->op } };
    size_t at = 2;
    for (size_t i = 0; i < GGSCOPE_COUNT(shown_results); i++)
        cells[at++] = count_cell(view, tally->results[shown_results[i]], tone_of(shown_results[i]));
    cells[at++] = count_cell(view, tally->host, GGSCOPE_TONE_WARN);
    cells[at++] = count_cell(view, tally->series, GGSCOPE_TONE_BAD);
    cells[at] = count_cell(view, tally->baseline[GGSCOPE_BASELINE_LOST], GGSCOPE_TONE_BAD);
    ggscope_printer_row(view->printer, cells);
}

/* Ops of which the device accepts nothing only add to the total. */
static void show_ops(const struct ggscope_verify_view *view, const struct ggscope_machine_device *device,
                     const struct ggscope_verify_summary *summary)
{
    bool has_table = false;
    for (size_t i = 0; i < summary->op_names.count; i++) {
        const struct ggscope_verify_tally *tally = &summary->ops[i];
        if (tally->results[GGSCOPE_ROW_UNSUPPORTED] == ggscope_verify_tally_cases(tally))
            continue;
        if (!has_table)
            ggscope_printer_table(view->printer, "summary", tally_columns, GGSCOPE_COUNT(tally_columns));
        has_table = true;
        show_tally(view, device, tally);
    }
}

static void add_total(const struct ggscope_verify_view *view, const struct ggscope_machine_device *device,
                      const struct ggscope_verify_tally *total, struct ggscope_text *line)
{
    uint64_t count = ggscope_verify_tally_cases(total);
    ggscope_text_printf(line, "%s: %" PRIu64 " case%s", device->name, count, ggscope_plural(count));
    const char *separator = ": ";
    for (size_t i = 0; i < GGSCOPE_COUNT(shown_results); i++) {
        if (total->results[shown_results[i]] == 0)
            continue;
        ggscope_text_printf(line, "%s%" PRIu64 " %s", separator, total->results[shown_results[i]],
                            ggscope_row_verdict_name(shown_results[i]));
        separator = ", ";
    }
    if (total->checksummed)
        ggscope_text_printf(line, "; %" PRIu64 " passed partly by checksum", total->checksummed);
    if (total->sampled)
        ggscope_text_printf(line, "; %" PRIu64 " passed on a sample of the outputs", total->sampled);
    if (total->unrepacked)
        ggscope_text_printf(line, "; %" PRIu64 " passed with weights " GGSCOPE_NOT_REPACKED, total->unrepacked);
    if (total->series)
        ggscope_text_printf(line, "; %" PRIu64 " crashed only after a series of others", total->series);
    if (total->host)
        ggscope_text_printf(line, "; %" PRIu64 " accepted but computed on the host", total->host);
    if (total->known)
        ggscope_text_printf(line, "; known faults match %" PRIu64 " of the %" PRIu64 " failure%s", total->known,
                            ggscope_verify_tally_findings(total), ggscope_plural(ggscope_verify_tally_findings(total)));
    if (view->has_baseline)
        ggscope_text_printf(
            line, "; against the baseline %" PRIu64 " new, %" PRIu64 " old, %" PRIu64 " mended, %" PRIu64 " lost",
            total->baseline[GGSCOPE_BASELINE_NEW], total->baseline[GGSCOPE_BASELINE_OLD],
            total->baseline[GGSCOPE_BASELINE_MENDED], total->baseline[GGSCOPE_BASELINE_LOST]);
}

static void show_devices(const struct ggscope_verify_view *view)
{
    for (size_t i = 0; i < view->machine->device_count; i++) {
        const struct ggscope_machine_device *device = &view->machine->devices[i];
        const struct ggscope_verify_summary *summary = &view->summaries[i];
        if (summary->op_names.count == 0)
            continue;
        bool has_driver = device->driver.version[0] && strcmp(device->driver.version, "unknown") != 0;
        ggscope_printer_heading(view->printer, "%s: %s (%s backend%s%s)", device->name, device->description,
                                device->backend, has_driver ? ", driver " : "",
                                has_driver ? device->driver.version : "");
        show_groups(view, summary);
        if (!summary->lists_each || summary->total.host || ggscope_verify_tally_cases(&summary->total) > 1)
            show_ops(view, device, summary);
        uint64_t refused = summary->total.results[GGSCOPE_ROW_UNSUPPORTED];
        if (refused)
            ggscope_printer_note(view->printer, GGSCOPE_TONE_DIM,
                                 "%s refuses %" PRIu64 " case%s; `ggscope support` says why.", device->name, refused,
                                 ggscope_plural(refused));
    }
}

/* A file of rows has no place for them, so there they go to standard error. */
static void show_totals(const struct ggscope_verify_view *view)
{
    bool has_known = false;
    for (size_t i = 0; i < view->machine->device_count; i++) {
        const struct ggscope_verify_tally *total = &view->summaries[i].total;
        has_known |= total->known > 0;
        if (ggscope_verify_tally_cases(total) == 0)
            continue;
        struct ggscope_text line = { 0 };
        add_total(view, &view->machine->devices[i], total, &line);
        if (ggscope_printer_is_for_people(view->printer))
            ggscope_printer_note(view->printer,
                                 ggscope_verify_tally_findings(total) > total->baseline[GGSCOPE_BASELINE_OLD] ||
                                         total->baseline[GGSCOPE_BASELINE_LOST]
                                     ? GGSCOPE_TONE_BAD
                                     : GGSCOPE_TONE_PLAIN,
                                 "%s", ggscope_text_string(&line));
        else
            ggscope_inform("%s", ggscope_text_string(&line));
        ggscope_text_free(&line);
    }
    if (has_known && !view->has_baseline)
        ggscope_printer_note(view->printer, GGSCOPE_TONE_DIM,
                             "The manual's known-faults.md describes each known fault; most need an unusual type or "
                             "layout. --baseline accepts a saved run's failures, and --workload TRACE checks only what "
                             "a program ran.");
}

static json_t *group_json(const struct ggscope_verify_view *view, const struct ggscope_verify_group *group)
{
    const struct ggscope_verify_record *record = &group->example;
    struct ggscope_text shrunk = { 0 };
    if (record->shrunk[0])
        add_shrunk_command(view, record, &shrunk);
    json_t *value = json_pack(
        "{so so ss sI so so so so ss? ss? si}", "backend_name", ggscope_json_text(record->device->name), "op_name",
        ggscope_json_text(record->op), "result",
        ggscope_outcome_is_failure(&record->outcome) ? ggscope_row_verdict_name(record->outcome.result) : "series",
        "cases", (json_int_t)group->count, "op_params", ggscope_json_text(record->params), "detail",
        ggscope_json_text(record->outcome.detail), "command", ggscope_json_text(record->command), "shrunk_command",
        ggscope_json_text(shrunk.data), "known", record->known, "baseline",
        ggscope_baseline_state_name(record->baseline), "gravity", ggscope_outcome_gravity(&record->outcome));
    ggscope_text_free(&shrunk);
    return value;
}

static json_t *device_json(const struct ggscope_machine_device *device)
{
    return json_pack("{so so so ss so}", "name", ggscope_json_text(device->name), "backend",
                     ggscope_json_text(device->backend), "description", ggscope_json_text(device->description), "type",
                     ggscope_device_type_name(device->type), "driver", ggscope_json_text(device->driver.version));
}

void ggscope_verify_view_document(const struct ggscope_verify_view *view)
{
    json_t *devices = json_array();
    json_t *failures = json_array();
    ggscope_printer_table(view->printer, "summary", tally_columns, GGSCOPE_COUNT(tally_columns));
    for (size_t i = 0; i < view->machine->device_count; i++) {
        const struct ggscope_verify_summary *summary = &view->summaries[i];
        if (summary->op_names.count > 0)
            json_array_append_new(devices, device_json(&view->machine->devices[i]));
        for (size_t op = 0; op < summary->op_names.count; op++)
            show_tally(view, &view->machine->devices[i], &summary->ops[op]);
        for (size_t group = 0; group < summary->group_keys.count; group++)
            if (ggscope_verify_record_is_finding(&summary->groups[group].example))
                json_array_append_new(failures, group_json(view, &summary->groups[group]));
    }
    ggscope_printer_value(view->printer, "failures", failures);
    ggscope_printer_value(view->printer, "ggml", ggscope_identity_json(&view->machine->ggml));
    ggscope_printer_value(view->printer, "devices", devices);
    ggscope_printer_value(view->printer, "seed", json_integer((json_int_t)view->setup->settings.seed));
    ggscope_printer_value(view->printer, "complete", json_boolean(view->is_complete));
}

void ggscope_verify_view_end(struct ggscope_verify_view *view)
{
    begin(view);
    if (ggscope_printer_is_for_people(view->printer)) {
        show_devices(view);
        ggscope_printer_heading(view->printer, view->is_complete ? "Total" : "Total until the run was stopped");
    } else if (ggscope_printer_is_document(view->printer)) {
        ggscope_verify_view_document(view);
    }
    show_totals(view);
    ggscope_printer_flush(view->printer);
}
