/* One result file: which lines are rows, and what is said of the others. */
#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "results/tester.h"

#define MOST_LINES_BEFORE_HEADER 100000
#define MOST_WARNINGS 20 /* for one file, one by one; further lines are only listed */
#define MOST_LISTED_BYTES 400

static const char not_a_row[] = "it is not a result row";

/* Line numbers as "4, 9-12". */
struct line_list {
    struct ggscope_text text;
    size_t first, last; /* the run that is not in `text` yet */
    size_t count;
};

struct reading {
    const struct ggscope_result_reader *reader;
    struct ggscope_csv csv;
    struct ggscope_result_fields layout;
    size_t row_count;
    struct ggscope_text device, backend; /* as in the latest row */
    struct ggscope_text derived_backend;
    size_t broken_line;      /* a damaged row that no whole one has followed */
    const char *first_fault; /* of a line that had the shape of a row */
    bool saw_console_output;
    bool saw_test_file;
    struct ggscope_text figures;     /* that the tester printed before this line's row */
    struct ggscope_case_list logged; /* the cases before any header; they count if none comes */
    struct line_list cut_cases;      /* the lines on which such a case is not whole */
    /* Warnings wait for the end of the file, so that one which is no result file at all gets a single message. */
    struct ggscope_text warnings; /* each ends with a NUL */
    size_t warning_count;
    struct line_list skipped, contradictory;
};

static void line_list_close_run(struct line_list *list)
{
    if (list->first == 0 || list->text.size > MOST_LISTED_BYTES)
        return;
    ggscope_text_printf(&list->text, "%s%zu", list->text.size > 0 ? ", " : "", list->first);
    if (list->last > list->first)
        ggscope_text_printf(&list->text, "-%zu", list->last);
    if (list->text.size > MOST_LISTED_BYTES)
        ggscope_text_add(&list->text, ", ...");
}

static void line_list_add(struct line_list *list, size_t line)
{
    if (list->count++ == 0 || line != list->last + 1) {
        line_list_close_run(list);
        list->first = line;
    }
    list->last = line;
}

static void note_line(struct reading *reading, struct line_list *overflow, size_t line, const char *what,
                      const char *why)
{
    if (reading->warning_count++ < MOST_WARNINGS) {
        ggscope_text_printf(&reading->warnings, "%s:%zu: %s: %s", reading->csv.path, line, what, why);
        ggscope_text_add_char(&reading->warnings, '\0');
        return;
    }
    line_list_add(overflow, line);
}

static void note_overflow(struct reading *reading, struct line_list *list, const char *what)
{
    if (list->count == 0)
        return;
    line_list_close_run(list);
    ggscope_text_printf(&reading->warnings, "%s: %s (%zu): %s", reading->csv.path, what, list->count,
                        ggscope_text_string(&list->text));
    ggscope_text_add_char(&reading->warnings, '\0');
}

static void deliver_warnings(struct reading *reading)
{
    note_overflow(reading, &reading->skipped, "further lines skipped");
    note_overflow(reading, &reading->contradictory, "further lines that contradict themselves");
    const struct ggscope_text *all = &reading->warnings;
    for (size_t at = 0; reading->reader->warn && at < all->size; at += strlen(all->data + at) + 1)
        reading->reader->warn(reading->reader->warn_context, all->data + at);
}

static const struct ggscope_csv_field *field(const struct reading *reading, enum ggscope_result_column column)
{
    return ggscope_layout_field(&reading->layout, column);
}

static bool equals(const struct ggscope_csv_field *given, const struct ggscope_text *known)
{
    return given->size == known->size && memcmp(given->text, ggscope_text_string(known), given->size) == 0;
}

static bool is_start_of(const struct ggscope_csv_field *given, const struct ggscope_text *known)
{
    return given->size < known->size && memcmp(given->text, known->data, given->size) == 0;
}

static void remember(struct ggscope_text *known, const struct ggscope_csv_field *given)
{
    if (equals(given, known))
        return;
    ggscope_text_truncate(known, 0);
    ggscope_text_add_bytes(known, given->text, given->size);
}

/* A last line with no line break may be whole, or cut inside its last field. Without quotes, the previous row decides.
 */
static bool last_field_is_cut(const struct reading *reading)
{
    const struct ggscope_csv *csv = &reading->csv;
    const struct ggscope_csv_field *last = &csv->fields[csv->field_count - 1];
    if (last->quoted)
        return false;
    if (last == field(reading, GGSCOPE_COLUMN_FORMAT))
        return last->size == 0;
    if (last != field(reading, GGSCOPE_COLUMN_BACKEND))
        return last->size == 0 && csv->field_count <= reading->layout.essential_count && csv->fields[0].quoted;
    if (last->size == 0 && csv->fields[0].quoted)
        return true;
    return equals(field(reading, GGSCOPE_COLUMN_DEVICE), &reading->device) && is_start_of(last, &reading->backend);
}

/* Spreadsheets, which quote little, add and drop empty fields at the end of a row. */
static bool has_every_field(const struct reading *reading)
{
    const struct ggscope_csv *csv = &reading->csv;
    for (size_t i = reading->layout.count; i < csv->field_count; i++) {
        if (csv->fields[i].size > 0)
            return false;
    }
    if (!csv->terminated)
        return !reading->reader->unfinished && csv->field_count >= reading->layout.count && !last_field_is_cut(reading);
    return csv->field_count >= (csv->fields[0].quoted ? reading->layout.count : reading->layout.essential_count);
}

static bool has_line_break(const struct ggscope_csv_field *given)
{
    return memchr(given->text, '\n', given->size) != NULL;
}

/* Returns NULL if the record that starts on this line is a row, or else why it is not. */
static const char *examine(struct reading *reading, struct ggscope_result_row *row)
{
    struct ggscope_csv *csv = &reading->csv;
    if (reading->layout.count == 0 || !ggscope_csv_split(csv, reading->layout.separator) || !has_every_field(reading))
        return not_a_row;
    const struct ggscope_csv_field *op = field(reading, GGSCOPE_COLUMN_OP);
    if (op->size == 0)
        return not_a_row;
    /* Standard error, redirected into the same file, can land in the middle of a row. */
    if (csv->extra_lines > 0 && (has_line_break(op) || has_line_break(field(reading, GGSCOPE_COLUMN_PARAMS))))
        return not_a_row;
    if ((op->size == 13 && !memcmp(op->text, "CONTEXT_ERROR", 13)) ||
        (op->size == 11 && !memcmp(op->text, "BUILD_ERROR", 11)))
        return "it records an error, not an op";
    const char *fault = ggscope_layout_read_answer(&reading->layout, row);
    if (reading->reader->cases_only)
        return NULL;
    if (!fault && field(reading, GGSCOPE_COLUMN_DEVICE)->size == 0 && field(reading, GGSCOPE_COLUMN_BACKEND)->size == 0)
        return "it names no backend";
    if (!fault && row->verdict == GGSCOPE_ROW_UNSUPPORTED && field(reading, GGSCOPE_COLUMN_RESULT)->size == 0 &&
        field(reading, GGSCOPE_COLUMN_DEVICE)->size > 0)
        return ggscope_tester_find_device(&csv->fields[reading->layout.position[GGSCOPE_COLUMN_DEVICE]],
                                          &reading->device, row);
    return fault;
}

static const char *backend_of_device(struct reading *reading, const struct ggscope_csv_field *device)
{
    size_t size = device->size;
    while (size > 1 && isdigit((unsigned char)device->text[size - 1]))
        size--;
    ggscope_text_truncate(&reading->derived_backend, 0);
    ggscope_text_add_bytes(&reading->derived_backend, device->text, size);
    return ggscope_text_string(&reading->derived_backend);
}

static const char *reason_of(const struct reading *reading, const struct ggscope_result_row *row)
{
    if (reading->figures.size > 0)
        return reading->figures.data;
    if (field(reading, GGSCOPE_COLUMN_REASON)->size > 0)
        return field(reading, GGSCOPE_COLUMN_REASON)->text;
    if (field(reading, GGSCOPE_COLUMN_DETAIL)->size > 0)
        return field(reading, GGSCOPE_COLUMN_DETAIL)->text;
    return row->claim == GGSCOPE_CLAIM_UNKNOWN ? field(reading, GGSCOPE_COLUMN_MESSAGE)->text : "";
}

/* Text that could be no op's name stays as it is. */
static const char *in_upper_case(const struct ggscope_csv_field *op)
{
    bool has_lower_case = false;
    for (const char *at = op->text; *at; at++) {
        if (*at >= 'a' && *at <= 'z')
            has_lower_case = true;
        else if (!(*at >= 'A' && *at <= 'Z') && *at != '_' && !(*at >= '0' && *at <= '9'))
            return op->text;
    }
    for (char *at = op->text; has_lower_case && *at; at++)
        *at = (char)toupper((unsigned char)*at);
    return op->text;
}

static enum ggscope_status deliver_row(struct reading *reading, struct ggscope_result_row *row,
                                       struct ggscope_error *err)
{
    row->path = reading->csv.path;
    row->line = reading->csv.line_number;
    if (!ggscope_csv_accept(&reading->csv))
        return ggscope_fail_memory(err);
    const struct ggscope_csv_field *device = field(reading, GGSCOPE_COLUMN_DEVICE);
    const struct ggscope_csv_field *backend = field(reading, GGSCOPE_COLUMN_BACKEND);
    const struct ggscope_csv_field earlier = { reading->device.data, reading->device.size, false, false };
    if (device->size == 0 && backend->size == 0 && earlier.size > 0)
        device = &earlier; /* see ggscope_tester_find_device */
    remember(&reading->device, device);
    remember(&reading->backend, backend);
    row->device = device->size > 0 ? device->text : backend->text;
    row->backend = backend->size > 0 ? backend->text : backend_of_device(reading, device);
    row->description = field(reading, GGSCOPE_COLUMN_DESCRIPTION)->text;
    row->op = in_upper_case(field(reading, GGSCOPE_COLUMN_OP));
    row->is_upstream_support = row->verdict == GGSCOPE_ROW_NOT_RUN && field(reading, GGSCOPE_COLUMN_FORMAT)->size == 0;
    row->params = field(reading, GGSCOPE_COLUMN_PARAMS)->text;
    row->params_size = field(reading, GGSCOPE_COLUMN_PARAMS)->size;
    row->commit = field(reading, GGSCOPE_COLUMN_COMMIT)->text;
    row->version = field(reading, GGSCOPE_COLUMN_VERSION)->text;
    row->time = field(reading, GGSCOPE_COLUMN_TIME)->text;
    row->target = field(reading, GGSCOPE_COLUMN_TARGET)->text;
    row->unprobed_ops = field(reading, GGSCOPE_COLUMN_UNPROBED_OPS)->text;
    row->reason = reason_of(reading, row);
    row->fields = &reading->layout;
    if (reading->derived_backend.failed)
        return ggscope_fail_memory(err);

    if (row->claim == GGSCOPE_CLAIM_BOTH && !reading->reader->cases_only)
        note_line(reading, &reading->contradictory, row->line, "the row contradicts itself",
                  "it says both yes and no, and both answers count");
    reading->row_count++;
    reading->broken_line = 0;
    return reading->reader->row(reading->reader->context, row, err);
}

/* Empty, a spreadsheet's empty row, or the line that tells Excel the separator. */
static bool is_filler(const struct ggscope_csv *csv)
{
    if (csv->line_size >= 5 && csv->line_size <= 6 && memcmp(csv->line, "sep=", 4) == 0)
        return true;
    size_t quotes = 0;
    for (size_t i = 0; i < csv->line_size; i++) {
        if (csv->line[i] == '\0' || !strchr(" \t\r,;\"\x1a", csv->line[i]))
            return false;
        quotes += csv->line[i] == '"';
    }
    return quotes % 2 == 0;
}

/* Whether a line is a damaged row rather than a log line or a footer. */
static bool is_broken_row(struct reading *reading)
{
    struct ggscope_csv *csv = &reading->csv;
    bool well_formed = ggscope_csv_split(csv, reading->layout.separator);
    if (well_formed && csv->terminated && csv->extra_lines == 0 && csv->field_count >= reading->layout.count)
        return false;
    const struct ggscope_csv_field *device = field(reading, GGSCOPE_COLUMN_DEVICE);
    if (device->size > 0 && equals(device, &reading->device))
        return true;
    if (csv->line[0] == '"' && (!csv->terminated || (reading->layout.quoted && (!well_formed || csv->field_count > 1))))
        return true;
    if (csv->terminated)
        return false;
    const struct ggscope_csv_field *op = field(reading, GGSCOPE_COLUMN_OP);
    return reading->row_count == 0 || (device->size > 0 && is_start_of(device, &reading->device)) ||
           (op->size > 1 && isupper((unsigned char)op->text[0]) && isupper((unsigned char)op->text[1]));
}

static void skip_line(struct reading *reading, const char *fault)
{
    const struct ggscope_csv *csv = &reading->csv;
    if (is_filler(csv))
        return;
    if (reading->layout.count == 0) {
        reading->saw_console_output |= ggscope_line_is_console_output(csv->line, csv->line_size);
        fault = "it comes before the header";
    } else if (fault != not_a_row) {
        reading->first_fault = reading->first_fault ? reading->first_fault : fault;
        reading->broken_line = 0;
    } else if (is_broken_row(reading)) {
        reading->broken_line = reading->broken_line ? reading->broken_line : csv->line_number;
        fault = "the row is incomplete";
    }
    note_line(reading, &reading->skipped, csv->line_number, "line skipped", fault);
}

/* Asked of every line that splits like a row: in a newer format its answer may be one that would be skipped. */
static enum ggscope_status check_version(const struct reading *reading, struct ggscope_error *err)
{
    const struct ggscope_csv_field *given = field(reading, GGSCOPE_COLUMN_FORMAT);
    int64_t version = 0;
    if (given->size == 0 || !ggscope_parse_integer(given->text, given->size, &version) ||
        version <= GGSCOPE_RESULTS_VERSION)
        return GGSCOPE_OK;
    return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                        "%s:%zu: format_version %lld is from a newer ggscope; this one reads up to %d",
                        reading->csv.path, reading->csv.line_number, (long long)version, GGSCOPE_RESULTS_VERSION);
}

static enum ggscope_status read_logged(struct reading *reading, struct ggscope_error *err)
{
    const struct ggscope_csv *csv = &reading->csv;
    size_t numbers = 0;
    while (numbers < csv->line_size && (isdigit((unsigned char)csv->line[numbers]) || csv->line[numbers] == ' '))
        numbers++;
    reading->saw_test_file |= numbers > 16 && isdigit((unsigned char)csv->line[0]);
    enum ggscope_status status = ggscope_case_list_add_line(&reading->logged, csv->line, csv->line_size, NULL);
    if (status == GGSCOPE_ERR_INPUT)
        line_list_add(&reading->cut_cases, csv->line_number);
    return status == GGSCOPE_ERR_MEMORY ? ggscope_fail_memory(err) : GGSCOPE_OK;
}

static enum ggscope_status read_line(struct reading *reading, struct ggscope_error *err)
{
    struct ggscope_result_row row;
    bool cases_only = reading->reader->cases_only;
    ggscope_tester_take_figures(&reading->csv, &reading->figures);
    const char *fault = examine(reading, &row);
    enum ggscope_status status = fault == not_a_row ? GGSCOPE_OK : check_version(reading, err);
    if (status != GGSCOPE_OK)
        return status;
    /* When no answer column is needed, a repeated header looks like a row; unlike most rows, it has no key=value. */
    bool lenient = !fault && (cases_only || row.claim == GGSCOPE_CLAIM_UNKNOWN);
    if (fault || (lenient && !memchr(reading->csv.line, '=', reading->csv.line_size))) {
        bool is_header = false;
        status = ggscope_layout_read_header(&reading->layout, &reading->csv, cases_only, &is_header, err);
        if (is_header)
            ggscope_text_truncate(&reading->device, 0);
        if (status != GGSCOPE_OK || is_header)
            return status;
        fault = examine(reading, &row); /* the search for a header has split the line in other ways */
    }
    if (!fault)
        return deliver_row(reading, &row, err);
    skip_line(reading, fault);
    return cases_only && reading->layout.count == 0 ? read_logged(reading, err) : GGSCOPE_OK;
}

static enum ggscope_status explain_missing_header(const struct reading *reading, struct ggscope_error *err)
{
    const char *path = reading->csv.path;
    if (reading->csv.line_number == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is empty", path);
    if (reading->saw_test_file)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s holds no case; it looks like a file for --test-file", path);
    if (reading->reader->cases_only)
        return ggscope_fail(
            err, GGSCOPE_ERR_INPUT,
            "%s has no header with op_name and op_params, and no line with a case such as ADD(type=f32)", path);
    if (reading->saw_console_output)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "%s is saved console output, not a result file; run the command again with --output csv",
                            path);
    return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                        "%s has no header with op_name and op_params; result files are written with --output csv",
                        path);
}

static enum ggscope_status conclude(struct reading *reading, bool optional, struct ggscope_error *err)
{
    const char *path = reading->csv.path;
    if (reading->layout.count == 0 && reading->logged.count > 0) {
        reading->row_count = reading->logged.count;
        /* In a log, other lines are to be expected. */
        ggscope_text_truncate(&reading->warnings, 0);
        reading->skipped.count = 0;
        note_overflow(reading, &reading->cut_cases, "lines skipped, whose case does not end with \")\"");
        deliver_warnings(reading);
        return ggscope_tester_deliver_log(&reading->logged, path, reading->reader, err);
    }
    if (reading->layout.count == 0 && optional && !reading->saw_console_output) {
        char message[4200];
        snprintf(message, sizeof message, "%s: file skipped: it holds no results", path);
        if (reading->reader->warn)
            reading->reader->warn(reading->reader->warn_context, message);
        return GGSCOPE_OK;
    }
    if (reading->layout.count == 0)
        return reading->reader->unfinished && reading->csv.line_number == 0 ? GGSCOPE_OK
                                                                            : explain_missing_header(reading, err);
    if (reading->broken_line > 0 && !reading->reader->unfinished)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT,
                            "%s:%zu: the file is cut off in the middle of a row; copy it or make it again", path,
                            reading->broken_line);
    if (reading->row_count == 0 && reading->first_fault)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s has no usable row: the first is skipped because %s", path,
                            reading->first_fault);
    deliver_warnings(reading);
    if (reading->row_count == 0 && !reading->reader->unfinished)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s has a header but no usable row", path);
    return GGSCOPE_OK;
}

static enum ggscope_status read_lines(struct reading *reading, struct ggscope_error *err)
{
    struct ggscope_csv *csv = &reading->csv;
    for (;;) {
        enum ggscope_status status = ggscope_csv_next(csv, err);
        if (status != GGSCOPE_OK || !csv->line)
            return status;
        status = read_line(reading, err);
        if (status != GGSCOPE_OK ||
            (reading->layout.count == 0 && reading->logged.count == 0 && csv->line_number >= MOST_LINES_BEFORE_HEADER))
            return status;
    }
}

enum ggscope_status ggscope_results_read_found(const char *path, bool optional,
                                               const struct ggscope_result_reader *reader, bool *has_results,
                                               struct ggscope_error *err)
{
    struct reading *reading = calloc(1, sizeof *reading);
    if (!reading)
        return ggscope_fail_memory(err);
    reading->reader = reader;
    reading->csv.may_be_unfinished = reader->unfinished;
    enum ggscope_status status = ggscope_csv_open(&reading->csv, path, err);
    if (status == GGSCOPE_OK)
        status = read_lines(reading, err);
    if (status == GGSCOPE_OK)
        status = conclude(reading, optional, err);
    *has_results = reading->row_count > 0;

    ggscope_csv_close(&reading->csv);
    ggscope_text_free(&reading->device);
    ggscope_text_free(&reading->backend);
    ggscope_text_free(&reading->derived_backend);
    ggscope_text_free(&reading->figures);
    ggscope_text_free(&reading->cut_cases.text);
    ggscope_case_list_free(&reading->logged);
    ggscope_text_free(&reading->warnings);
    ggscope_text_free(&reading->skipped.text);
    ggscope_text_free(&reading->contradictory.text);
    free(reading);
    return status;
}

enum ggscope_status ggscope_results_read_file(const char *path, const struct ggscope_result_reader *reader,
                                              struct ggscope_error *err)
{
    bool has_results;
    return ggscope_results_read_found(path, false, reader, &has_results, err);
}
