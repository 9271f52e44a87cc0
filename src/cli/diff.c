/* ggscope diff: what changed between two sets of results, or two ggml builds. */
#include "results/diff.h"

#include <string.h>

#include "base/array.h"
#include "cli/perf/view.h"
#include "output/escape.h"
#include "support/probe_matrix.h"

/* Past this, people get counts by op. --all and the formats for scripts list every case. */
#define FEW_CASES 20

static const char *const kind_names[] = { "changed", "added", "removed" };

static enum ggscope_tone tone_of(const struct ggscope_diff_change *change)
{
    if (ggscope_diff_is_regression(change))
        return GGSCOPE_TONE_BAD;
    return change->latest->verdict == GGSCOPE_ROW_UNVERIFIED ? GGSCOPE_TONE_WARN : GGSCOPE_TONE_GOOD;
}

#define CHANGE_COLUMNS(X)                                                                                     \
    X("change", NULL, TEXT, .text = kind_names[kind])                                                         \
    X("backend", NULL, TEXT, .text = change->backend)                                                         \
    X("device", "Device", TEXT, .text = change->device)                                                       \
    X("op", "Op", TEXT, .text = change->op)                                                                   \
    X("old", "Old", TEXT, .text = change->before ? ggscope_answer_name(change->before, change->after) : NULL) \
    X("new", "New", TEXT, .text = change->after ? ggscope_answer_name(change->after, change->before) : NULL,  \
      .tone = tone_of(change))                                                                                \
    X("params", "Parameters", TEXT, .text = latest->params)                                                   \
    X("old_params", NULL, TEXT, .text = respelled ? change->before->params : NULL)                            \
    X("reason", NULL, TEXT, .text = latest->reason, .is_null = !*latest->reason)

static void print_change(struct ggscope_printer *printer, size_t kind, const struct ggscope_diff_change *change)
{
    const struct ggscope_matrix_case *latest = change->latest;
    bool respelled = change->before && strcmp(change->before->params, latest->params) != 0;
    GGSCOPE_PRINT_ROW(printer, CHANGE_COLUMNS);
}

/* csv and sql get one table, so that a script sees all three kinds. */
static void print_for_scripts(struct ggscope_printer *printer, const struct ggscope_diff *diff)
{
    enum ggscope_format format = ggscope_printer_format(printer);
    bool flat = format == GGSCOPE_FORMAT_CSV || format == GGSCOPE_FORMAT_SQL;
    ggscope_printer_value(printer, "unchanged", json_integer((json_int_t)diff->unchanged_count));
    ggscope_printer_value(printer, "regressions", json_integer((json_int_t)diff->regression_count));
    for (size_t kind = 0; kind < GGSCOPE_CHANGE_KINDS; kind++) {
        if (!flat || kind == 0)
            GGSCOPE_PRINT_TABLE(printer, flat ? "changes" : kind_names[kind], CHANGE_COLUMNS);
        for (size_t i = 0; i < diff->lists[kind].count; i++)
            print_change(printer, kind, &diff->lists[kind].items[i]);
    }
}

static void print_counts(struct ggscope_printer *printer, size_t kind, const struct ggscope_diff_change *at,
                         const struct ggscope_diff_change *end)
{
    static const struct ggscope_column answer_columns[] = {
        { .title = "Device" },
        { .title = "Op" },
        { .title = "Worse", .kind = GGSCOPE_KIND_INTEGER },
        { .title = "Not worse", .kind = GGSCOPE_KIND_INTEGER },
        { .title = "For example" },
    };
    static const struct ggscope_column case_columns[] = {
        { .title = "Device" },
        { .title = "Op" },
        { .title = "Refused", .kind = GGSCOPE_KIND_INTEGER },
        { .title = "Accepted", .kind = GGSCOPE_KIND_INTEGER },
    };
    bool answers = kind == GGSCOPE_CHANGE_ANSWER;
    ggscope_printer_table(printer, kind_names[kind], answers ? answer_columns : case_columns,
                          answers ? GGSCOPE_COUNT(answer_columns) : GGSCOPE_COUNT(case_columns));
    for (struct ggscope_diff_group group; at < end; at += group.count) {
        group = ggscope_diff_group(at, end);
        const struct ggscope_cell cells[] = {
            { .text = at->device },
            { .text = at->op },
            { .integer = group.bad_count, .tone = answers && group.bad_count ? GGSCOPE_TONE_BAD : GGSCOPE_TONE_PLAIN },
            { .integer = group.count - group.bad_count },
            { .text = group.example },
        };
        ggscope_printer_row(printer, cells);
    }
}

static void print_for_people(struct ggscope_printer *printer, const struct ggscope_diff *diff, bool all)
{
    static const char *const headings[] = { "Changed answers", "Added cases", "Removed cases" };
    bool abridged = false;
    for (size_t kind = 0; kind < GGSCOPE_CHANGE_KINDS; kind++) {
        size_t count = diff->lists[kind].count;
        if (count == 0)
            continue;
        const struct ggscope_diff_change *changes = diff->lists[kind].items;
        ggscope_printer_heading(printer, "%s", headings[kind]);
        if (!all && count > FEW_CASES) {
            abridged = true;
            print_counts(printer, kind, changes, changes + count);
            continue;
        }
        GGSCOPE_PRINT_TABLE(printer, kind_names[kind], CHANGE_COLUMNS);
        for (size_t i = 0; i < count; i++)
            print_change(printer, kind, &changes[i]);
    }
    ggscope_printer_note(printer, diff->regression_count > 0 ? GGSCOPE_TONE_BAD : GGSCOPE_TONE_PLAIN,
                         "%zu changed (%zu for the worse), %zu added, %zu removed, %zu unchanged.%s",
                         diff->lists[GGSCOPE_CHANGE_ANSWER].count, diff->regression_count,
                         diff->lists[GGSCOPE_CHANGE_ADDED].count, diff->lists[GGSCOPE_CHANGE_REMOVED].count,
                         diff->unchanged_count, abridged ? " --all lists every case." : "");
}

static void name_side(struct ggscope_call *call, size_t side, const struct ggscope_matrix *matrix)
{
    struct ggscope_intern seen = { 0 };
    struct ggscope_text builds = { 0 };
    for (size_t i = 0; i < matrix->device_count; i++) {
        bool is_new = false;
        if (*matrix->devices[i].build)
            ggscope_intern_add_string(&seen, matrix->devices[i].build, &is_new);
        if (is_new)
            ggscope_text_printf(&builds, "%s%s", builds.size ? ", " : "", matrix->devices[i].build);
    }
    ggscope_printer_value(
        call->printer, side ? "new" : "old",
        json_pack("{so so}", "path", ggscope_json_text(call->operands[side]), "ggml", ggscope_json_text(builds.data)));
    ggscope_printer_note(call->printer, GGSCOPE_TONE_DIM, "%s: %s, ggml %s", side ? "New" : "Old", call->operands[side],
                         builds.size ? builds.data : "version not recorded");
    ggscope_intern_free(&seen);
    ggscope_text_free(&builds);
}

static enum ggscope_status compare_times(struct ggscope_call *call, const struct ggscope_perf_rows times[2],
                                         const char *backend, struct ggscope_error *err)
{
    struct ggscope_perf_rows compared = { 0 };
    bool fine = ggscope_perf_rows_compare(&times[0], &times[1], backend, &compared);
    if (fine) {
        ggscope_perf_print(call->printer, &compared);
        ggscope_printer_note(call->printer, GGSCOPE_TONE_DIM,
                             "Separate runs also differ by what else the machine was doing. `ggscope perf --against` "
                             "times two builds in turns.");
    }
    enum ggscope_status status = fine ? ggscope_perf_gate(call, &compared, err) : ggscope_fail_memory(err);
    ggscope_perf_rows_free(&compared);
    return status;
}

static bool is_only_times(const struct ggscope_perf_rows *rows)
{
    return rows->count > 0 && rows->other_count == 0;
}

static enum ggscope_status compare(struct ggscope_call *call, const struct ggscope_matrix *before,
                                   const struct ggscope_matrix *after, const struct ggscope_perf_rows times[2],
                                   struct ggscope_error *err)
{
    const char *name = ggscope_call_value(call, "-b");
    const struct ggscope_matrix_backend *only = NULL;
    if (name && ggscope_matrix_choose_backend(before, after, name, &only, err) != GGSCOPE_OK)
        return GGSCOPE_ERR_INPUT;

    static const char unlike[] = "times are compared only if both sides are results of `ggscope perf` alone";
    bool has_times = times[0].count + times[1].count > 0;
    bool are_times = is_only_times(&times[0]) && is_only_times(&times[1]);
    if (has_times && !are_times && ggscope_call_has(call, "--fail-on-regression"))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s, and %s is not", unlike,
                            call->operands[is_only_times(&times[0])]);

    name_side(call, 0, before);
    name_side(call, 1, after);
    if (are_times)
        return compare_times(call, times, only ? only->name : NULL, err);
    if (has_times)
        ggscope_warn(unlike);

    struct ggscope_diff diff = { 0 };
    bool fine = ggscope_diff_matrices(before, after, only ? only->name : NULL, &diff);
    if (fine && ggscope_printer_is_for_people(call->printer))
        print_for_people(call->printer, &diff, ggscope_call_has(call, "--all"));
    else if (fine)
        print_for_scripts(call->printer, &diff);
    if (fine && diff.unchanged_count + diff.lists[GGSCOPE_CHANGE_ANSWER].count == 0)
        ggscope_warn("the two sides have no case on the same backend in common, so no answer was compared");
    if (diff.regression_count > 0 && ggscope_call_has(call, "--fail-on-regression"))
        call->exit_status = GGSCOPE_EXIT_FINDING;
    ggscope_diff_free(&diff);
    return fine ? GGSCOPE_OK : ggscope_fail_memory(err);
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    if (call->operand_count != 2)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "diff needs OLD and NEW: each a result file, a folder of them, or a ggml build");
    struct ggscope_perf_rows times[2] = { 0 };
    struct ggscope_matrix_options options = {
        .keep_cases = true, .perf_rows = &times[0], .keep_crashes = true, .warn = ggscope_warn_callback
    };
    struct ggscope_matrix *before = NULL, *after = NULL;
    enum ggscope_status status = ggscope_matrix_load_or_probe(call->operands[0], &options, &before, err);
    options.perf_rows = &times[1];
    if (status == GGSCOPE_OK)
        status = ggscope_matrix_load_or_probe(call->operands[1], &options, &after, err);
    if (status == GGSCOPE_OK)
        status = compare(call, before, after, times, err);
    ggscope_perf_rows_free(&times[0]);
    ggscope_perf_rows_free(&times[1]);
    ggscope_matrix_free(before);
    ggscope_matrix_free(after);
    return status;
}

static const struct ggscope_option options[] = {
    { .name = "-b", .value = "NAME", .help = "only this backend, by its own name or a device's" },
    { .name = "--all", .help = "list every case on the console and in md, not counts and examples" },
    { .name = "--fail-on-regression", .help = "exit with 1 if a case that worked is now refused, fails or is slower" },
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "Compare two result files", "ggscope diff old.csv new.csv" },
    { "Compare two ggml builds", "ggscope diff build-master build-branch" },
    { "Guard a backend in CI", "ggscope diff Vulkan0.csv build -b vulkan --fail-on-regression" },
    { 0 },
};

const struct ggscope_command ggscope_command_diff = {
    .name = "diff",
    .operands = "OLD NEW",
    .summary = "compare two sets of results, or two ggml builds",
    .description =
        "Separates changed answers from cases that only one side has. Each side is a result file, a folder of "
        "them, or a ggml build as --ggml takes it, which is then probed. A case is recognised even if one side "
        "has gained, lost or renamed a parameter. Of two results of `ggscope perf`, the times are compared.",
    .options = options,
    .examples = examples,
    .run = run,
};
