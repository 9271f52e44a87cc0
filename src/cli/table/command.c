/* ggscope table: result files into one table. */
#include <errno.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "cli/perf/view.h"
#include "cli/table/print.h"
#include "results/page.h"

/* Shares of different lists of cases cannot be compared, so people get these cells apart, and by their counts alone. */
static void print_grown_cells(struct ggscope_printer *printer, const struct ggscope_page_check *check)
{
    static const struct ggscope_column columns[] = { { .title = "Op" }, { .title = "Backend" }, { .title = "Cases" } };
    bool has_table = false;
    for (const struct ggscope_page_difference *item = check->items; item < check->items + check->cell_count; item++) {
        if (!item->only_grew)
            continue;
        if (!has_table) {
            ggscope_printer_heading(printer, "More cases, and no fewer accepted");
            ggscope_printer_table(printer, "grown", columns, GGSCOPE_COUNT(columns));
        }
        has_table = true;
        ggscope_printer_row(printer, (struct ggscope_cell[]){
                                         { .text = item->op }, { .text = item->backend }, { .text = item->cases } });
    }
    if (has_table)
        ggscope_printer_note(printer, GGSCOPE_TONE_PLAIN,
                             "That happens when the catalogue grows, and is no sign of lost support. `ggscope diff` on "
                             "the old and new results compares case by case.");
}

/* "**ABS on Vulkan**: 28 of 36 accepted..." repeats its cell. */
static bool is_about_grown_cell(const struct ggscope_page_check *check, const char *line)
{
    struct ggscope_text start = { 0 };
    bool is_about = false;
    for (size_t i = 0; i < check->cell_count && !is_about; i++) {
        const struct ggscope_page_difference *cell = &check->items[i];
        if (!cell->only_grew)
            continue;
        ggscope_text_truncate(&start, 0);
        ggscope_text_printf(&start, GGSCOPE_PAGE_FACT "%s on %s**: ", cell->op, cell->backend);
        if (!start.failed && ggscope_starts_with(line, start.data))
            is_about = ggscope_starts_with(line + start.size + strspn(line + start.size, "0123456789 of"), "accepted.");
    }
    ggscope_text_free(&start);
    return is_about;
}

static void print_differences(struct ggscope_printer *printer, const struct ggscope_page_check *check)
{
    static const struct ggscope_column columns[] = {
        { .key = "op", .title = "Op" },
        { .key = "backend", .title = "Backend" },
        { .key = "page", .title = "The page has" },
        { .key = "results", .title = "The results give" },
        { .key = "cases", .title = "Cases" },
    };
    bool for_people = ggscope_printer_is_for_people(printer), has_table = !for_people;
    for (size_t i = 0; i < check->cell_count; i++)
        has_table |= !check->items[i].only_grew;
    if (has_table)
        ggscope_printer_table(printer, "differences", columns, GGSCOPE_COUNT(columns));
    for (size_t i = 0; i < check->count; i++) {
        const struct ggscope_page_difference *item = &check->items[i];
        const struct ggscope_cell cells[] = {
            { .text = item->op },
            { .text = item->backend },
            { .text = item->saved, .tone = GGSCOPE_TONE_BAD },
            { .text = item->fresh, .tone = GGSCOPE_TONE_GOOD },
            { .text = item->cases },
        };
        const char *line = item->saved ? item->saved : item->fresh;
        if (!for_people || (i < check->cell_count && !item->only_grew))
            ggscope_printer_row(printer, cells);
        else if (i >= check->cell_count && !is_about_grown_cell(check, line))
            ggscope_printer_note(printer, item->saved ? GGSCOPE_TONE_BAD : GGSCOPE_TONE_GOOD, "%s %s",
                                 item->saved ? "Only in the page:   " : "Only in the results:", line + strlen("- "));
    }
    if (for_people)
        print_grown_cells(printer, check);
}

static void advise_on_stale_page(const struct ggscope_call *call, const char *path,
                                 const struct ggscope_page_check *check)
{
    struct ggscope_text command = { 0 };
    ggscope_text_add(&command, "ggscope table");
    for (size_t i = 0; i < call->operand_count; i++) {
        ggscope_text_add_char(&command, ' ');
        ggscope_text_add_shell_word(&command, call->operands[i]);
    }
    ggscope_text_add(&command, ggscope_call_has(call, "--by-build") ? " --by-build" : "");
    ggscope_text_add(&command, ggscope_call_has(call, "--upstream") ? " --upstream --write " : " --write ");
    ggscope_text_add_shell_word(&command, path);
    size_t lines = check->count - check->cell_count;
    ggscope_printer_flush(call->printer);
    if (check->has_table)
        ggscope_inform("%s is stale in %zu cell%s and %zu other line%s; renew it with: %s", path, check->cell_count,
                       ggscope_plural(check->cell_count), lines, ggscope_plural(lines), ggscope_text_string(&command));
    else
        ggscope_inform("%s holds no support table", path);
    ggscope_text_free(&command);
}

static enum ggscope_status check_page(struct ggscope_call *call, const char *path, const struct ggscope_text *page,
                                      struct ggscope_error *err)
{
    struct ggscope_page_check check = { 0 };
    enum ggscope_status status = ggscope_page_check(path, page, &check, err);
    if (status == GGSCOPE_OK) {
        ggscope_printer_value(call->printer, "stale", json_boolean(check.count > 0));
        if (check.has_table || !ggscope_printer_is_for_people(call->printer))
            print_differences(call->printer, &check);
        if (check.count > 0) {
            advise_on_stale_page(call, path, &check);
            call->exit_status = GGSCOPE_EXIT_FINDING;
        } else {
            ggscope_printer_note(call->printer, GGSCOPE_TONE_GOOD, "%s is up to date.", path);
        }
    }
    ggscope_page_check_free(&check);
    return status;
}

static enum ggscope_status use_page(struct ggscope_call *call, const struct ggscope_matrix *matrix,
                                    struct ggscope_error *err)
{
    struct ggscope_text page = { 0 };
    ggscope_page_write(matrix, ggscope_call_has(call, "--upstream"), &page);
    enum ggscope_status status = GGSCOPE_OK;
    if (page.failed)
        status = ggscope_fail_memory(err);
    else if (ggscope_call_has(call, "--check"))
        status = check_page(call, ggscope_call_value(call, "--check"), &page, err);
    else if (ggscope_call_has(call, "--write"))
        status = ggscope_page_save(ggscope_call_value(call, "--write"), &page, err);
    else if (!ggscope_write_all(STDOUT_FILENO, page.data, page.size))
        status = ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write the page: %s", strerror(errno));
    ggscope_text_free(&page);
    return status;
}

static void mention_mixed_builds(const struct ggscope_matrix *matrix)
{
    for (size_t i = 0; i < matrix->device_count; i++)
        if (strstr(matrix->devices[i].build, ", "))
            ggscope_inform("the results of %s are from several builds: %s; --by-build gives each a column",
                           matrix->devices[i].name, matrix->devices[i].build);
}

static enum ggscope_status run(struct ggscope_call *call, struct ggscope_error *err)
{
    enum ggscope_format format = ggscope_printer_format(call->printer);
    bool checks = ggscope_call_has(call, "--check");
    bool writes = ggscope_call_has(call, "--write");
    if (checks && writes)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "give --check or --write, not both");
    if (writes && call->output && format != GGSCOPE_FORMAT_MD)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "--write makes the Markdown page; redirect --output %s to a file",
                            call->output);
    bool wants_page = checks || writes || format == GGSCOPE_FORMAT_MD || (!call->output && !isatty(STDOUT_FILENO));

    struct ggscope_matrix *matrix = NULL;
    struct ggscope_perf_rows times = { 0 };
    const struct ggscope_matrix_options options = { .keep_cases = format == GGSCOPE_FORMAT_HTML && !wants_page,
                                                    .perf_rows = checks || writes ? NULL : &times };
    enum ggscope_status status = ggscope_call_matrix(call, options, &matrix, err);
    bool has_only_times = times.count > 0 && times.other_count == 0;
    if (status == GGSCOPE_OK && !has_only_times && !ggscope_call_has(call, "--by-build"))
        mention_mixed_builds(matrix);
    if (status == GGSCOPE_OK && has_only_times)
        ggscope_perf_print(call->printer, &times);
    else if (status == GGSCOPE_OK && wants_page)
        status = use_page(call, matrix, err);
    else if (status == GGSCOPE_OK && !ggscope_table_print(call->printer, matrix, ggscope_call_has(call, "--upstream")))
        status = ggscope_fail_memory(err);
    ggscope_matrix_free(matrix);
    ggscope_perf_rows_free(&times);
    return status;
}

static const struct ggscope_option options[] = {
    { .name = "--check",
      .value = "PAGE",
      .help = "show the cells in which this page is stale, and exit with 1 if any" },
    { .name = "--write", .value = "PAGE", .help = "replace this page, only once all the results were read" },
    { .name = "--by-build", .help = "a column for each ggml build of a backend" },
    { .name = "--upstream", .help = "llama.cpp's layout, in which not probed counts as not supported" },
    { 0 },
};

static const struct ggscope_example examples[] = {
    { "Show this machine's table", "ggscope support --output csv | ggscope table -" },
    { "Make the Markdown page from a folder", "ggscope table docs/ops --write docs/ops.md" },
    { "Fail if the page is stale", "ggscope table docs/ops --check docs/ops.md" },
    { "Browse every case", "ggscope table docs/ops --output html > ops.html" },
    { 0 },
};

const struct ggscope_command ggscope_command_table = {
    .name = "table",
    .operands = "PATH...",
    .summary = "merge result files into a table of ops by backends",
    .description =
        "Reads the CSV that `ggscope support`, `ggscope verify` or test-backend-ops wrote, from files, from "
        "folders or with - from standard input. Each op is full, partial, none or not probed on each backend, "
        "and a claim that verify proved false is marked. Files of `ggscope perf` alone give their times, and in HTML "
        "their roofline.\n"
        "A terminal gets aligned columns; a file or a pipe gets the Markdown page.",
    .options = options,
    .examples = examples,
    .run = run,
};
