#include "results/layout.h"

#include <ctype.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "results/tester.h"

static const char *const column_names[GGSCOPE_COLUMN_COUNT] = {
    [GGSCOPE_COLUMN_DEVICE] = "backendname",
    [GGSCOPE_COLUMN_BACKEND] = "backendregname",
    [GGSCOPE_COLUMN_OP] = "opname",
    [GGSCOPE_COLUMN_PARAMS] = "opparams",
    [GGSCOPE_COLUMN_MODE] = "testmode",
    [GGSCOPE_COLUMN_SUPPORTED] = "supported",
    [GGSCOPE_COLUMN_MESSAGE] = "errormessage",
    [GGSCOPE_COLUMN_RESULT] = "result",
    [GGSCOPE_COLUMN_MEDIAN] = "medianus",
    [GGSCOPE_COLUMN_DESCRIPTION] = "devicedescription",
    [GGSCOPE_COLUMN_COMMIT] = "buildcommit",
    [GGSCOPE_COLUMN_VERSION] = "ggmlversion",
    [GGSCOPE_COLUMN_TIME] = "testtime",
    [GGSCOPE_COLUMN_REASON] = "reason",
    [GGSCOPE_COLUMN_DETAIL] = "detail",
    [GGSCOPE_COLUMN_TARGET] = "target",
    [GGSCOPE_COLUMN_FORMAT] = "formatversion",
    [GGSCOPE_COLUMN_UNPROBED_OPS] = "unprobedops",
};

static const char *const verdict_names[] = {
    [GGSCOPE_ROW_NOT_RUN] = "",
    [GGSCOPE_ROW_PASS] = "pass",
    [GGSCOPE_ROW_WRONG] = "wrong",
    [GGSCOPE_ROW_CRASH] = "crash",
    [GGSCOPE_ROW_TIMEOUT] = "timeout",
    [GGSCOPE_ROW_UNSUPPORTED] = "unsupported",
    [GGSCOPE_ROW_UNVERIFIED] = "unverified",
};

const char *ggscope_row_verdict_name(enum ggscope_row_verdict verdict)
{
    return verdict_names[verdict];
}

/* "Op Name", "op-name" and "OP_NAME" are all "opname". */
static void plain_name(const char *text, size_t size, char *out, size_t capacity)
{
    size_t length = 0;
    for (size_t i = 0; i < size && length + 1 < capacity; i++) {
        if (isalnum((unsigned char)text[i]))
            out[length++] = (char)tolower((unsigned char)text[i]);
    }
    out[length] = '\0';
}

const char *ggscope_result_field(const struct ggscope_result_row *row, const char *column)
{
    const struct ggscope_result_fields *layout = row->fields;
    if (!layout)
        return NULL;
    char name[sizeof layout->names[0]];
    plain_name(column, strlen(column), name, sizeof name);
    for (size_t i = 0; i < layout->count; i++) {
        if (strcmp(layout->names[i], name) == 0)
            return i < layout->csv->field_count ? layout->csv->fields[i].text : "";
    }
    return NULL;
}

const char *ggscope_result_text(const struct ggscope_result_row *row, const char *column)
{
    const char *text = ggscope_result_field(row, column);
    return text ? text : "";
}

double ggscope_result_real(const struct ggscope_result_row *row, const char *column)
{
    char text[64];
    ggscope_copy_string(text, sizeof text, ggscope_result_text(row, column));
    char *comma = strchr(text, ','); /* a decimal comma from a spreadsheet; we never group digits */
    if (comma)
        *comma = '.';
    double value;
    return ggscope_parse_real(text, strlen(text), &value) ? value : NAN;
}

static enum ggscope_result_column column_of(const struct ggscope_csv_field *field)
{
    char name[32];
    plain_name(field->text, field->size, name, sizeof name);
    int column = 0;
    while (column < GGSCOPE_COLUMN_COUNT && strcmp(name, column_names[column]) != 0)
        column++;
    return (enum ggscope_result_column)column;
}

static bool splits_as_header(struct ggscope_csv *csv, char separator, bool *is_too_wide)
{
    if (!memchr(csv->line, separator, csv->line_size))
        return false;
    *is_too_wide = !ggscope_csv_split(csv, separator);
    if ((*is_too_wide && csv->field_count < GGSCOPE_CSV_MAX_FIELDS) || csv->extra_lines > 0)
        return false;
    if (csv->line_size > 7 && memcmp(csv->line, "INSERT ", 7) == 0) /* --output sql lists the same names */
        return false;
    size_t known = 0;
    bool has_op = false;
    for (size_t i = 0; i < csv->field_count; i++) {
        enum ggscope_result_column column = column_of(&csv->fields[i]);
        known += column != GGSCOPE_COLUMN_COUNT;
        has_op |= column == GGSCOPE_COLUMN_OP;
    }
    /* The names that it is known by may all lie past the last column that was split. */
    for (size_t at = 0; *is_too_wide && at + strlen("op_params") <= csv->line_size; at++)
        if (memcmp(csv->line + at, "op_params", strlen("op_params")) == 0 && !memchr(csv->line, '=', csv->line_size))
            return true;
    return known >= (has_op ? 2 : 4);
}

static const char *missing_column(const struct ggscope_result_fields *layout, bool cases_only)
{
    bool has[GGSCOPE_COLUMN_COUNT];
    for (size_t i = 0; i < GGSCOPE_COLUMN_COUNT; i++)
        has[i] = layout->position[i] != GGSCOPE_NO_COLUMN;
    if (!has[GGSCOPE_COLUMN_OP])
        return "op_name";
    if (cases_only)
        return has[GGSCOPE_COLUMN_PARAMS] ? NULL : "op_params";
    if (!has[GGSCOPE_COLUMN_DEVICE] && !has[GGSCOPE_COLUMN_BACKEND])
        return "backend_name";
    if (has[GGSCOPE_COLUMN_MEDIAN])
        return NULL;
    return has[GGSCOPE_COLUMN_SUPPORTED] || has[GGSCOPE_COLUMN_MESSAGE] || has[GGSCOPE_COLUMN_RESULT] ? NULL
                                                                                                      : "supported";
}

enum ggscope_status ggscope_layout_read_header(struct ggscope_result_fields *layout, struct ggscope_csv *csv,
                                               bool cases_only, bool *is_header, struct ggscope_error *err)
{
    const char *separator = ",;\t|";
    bool is_too_wide = false;
    while (*separator && !splits_as_header(csv, *separator, &is_too_wide))
        separator++;
    *is_header = *separator != '\0';
    if (!*is_header)
        return GGSCOPE_OK;
    if (is_too_wide)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s:%zu: the header has more than the limit of %d columns",
                            csv->path, csv->line_number, GGSCOPE_CSV_MAX_FIELDS);

    layout->csv = csv;
    layout->separator = *separator;
    layout->quoted = csv->fields[0].quoted;
    layout->count = layout->essential_count = 0;
    for (size_t i = 0; i < GGSCOPE_COLUMN_COUNT; i++)
        layout->position[i] = GGSCOPE_NO_COLUMN;
    for (size_t i = 0; i < csv->field_count; i++) {
        const struct ggscope_csv_field *field = &csv->fields[i];
        plain_name(field->text, field->size, layout->names[i], sizeof layout->names[i]);
        layout->count = field->size > 0 ? i + 1 : layout->count;
        enum ggscope_result_column column = column_of(field);
        if (column == GGSCOPE_COLUMN_COUNT)
            continue;
        if (layout->position[column] != GGSCOPE_NO_COLUMN)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s:%zu: the header has two columns named %.*s", csv->path,
                                csv->line_number, (int)field->size, field->text);
        layout->position[column] = i;
        if (column < GGSCOPE_COLUMN_DESCRIPTION)
            layout->essential_count = i + 1;
    }
    const char *missing = missing_column(layout, cases_only);
    if (missing)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s:%zu: the header has no %s column", csv->path, csv->line_number,
                            missing);
    return GGSCOPE_OK;
}

/* `word` is lower-case. Inlined, the length is a constant, which settles most calls. */
static inline bool is_word(const struct ggscope_csv_field *field, const char *word)
{
    size_t size = strlen(word);
    if (field->size != size)
        return false;
    if (memcmp(field->text, word, size) == 0)
        return true;
    for (size_t i = 0; i < size; i++) {
        if (tolower((unsigned char)field->text[i]) != word[i])
            return false;
    }
    return true;
}

/* Spreadsheets and data frames rewrite a column of ones and zeros, some in their user's language. */
static enum ggscope_claim claim_of_rewritten(const struct ggscope_csv_field *field)
{
    static const char *const pairs[][2] = {
        { "true", "false" }, { "y", "n" }, { "wahr", "falsch" }, { "vrai", "faux" }, { "verdadero", "falso" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(pairs); i++) {
        if (is_word(field, pairs[i][0]) || is_word(field, pairs[i][1]))
            return is_word(field, pairs[i][0]) ? GGSCOPE_CLAIM_YES : GGSCOPE_CLAIM_NO;
    }
    char number[16];
    double value = 0;
    for (size_t i = 0; i < field->size && i < sizeof number; i++)
        number[i] = field->text[i] == ',' ? '.' : field->text[i];
    if (field->size > sizeof number || !ggscope_parse_real(number, field->size, &value))
        return GGSCOPE_CLAIM_UNKNOWN;
    return value == 1 ? GGSCOPE_CLAIM_YES : value == 0 ? GGSCOPE_CLAIM_NO : GGSCOPE_CLAIM_UNKNOWN;
}

static inline enum ggscope_claim claim_of(const struct ggscope_csv_field *field)
{
    if (is_word(field, "1") || is_word(field, "yes"))
        return GGSCOPE_CLAIM_YES;
    if (is_word(field, "0") || is_word(field, "no"))
        return GGSCOPE_CLAIM_NO;
    return field->size > 0 ? claim_of_rewritten(field) : GGSCOPE_CLAIM_UNKNOWN;
}

static const char *read_verdict(const struct ggscope_result_fields *layout, struct ggscope_result_row *row)
{
    const struct ggscope_csv_field *result = ggscope_layout_field(layout, GGSCOPE_COLUMN_RESULT);
    for (size_t i = GGSCOPE_ROW_PASS; i < GGSCOPE_COUNT(verdict_names); i++) {
        if (is_word(result, verdict_names[i]))
            row->verdict = (enum ggscope_row_verdict)i;
    }
    if (row->verdict == GGSCOPE_ROW_NOT_RUN)
        return "its result is none of verify's";
    /* A case may be unverified, or crash, before the device is asked. `supported` is then empty. */
    bool states_claim = layout->position[GGSCOPE_COLUMN_SUPPORTED] != GGSCOPE_NO_COLUMN;
    if (row->verdict == GGSCOPE_ROW_UNSUPPORTED)
        row->claim |= GGSCOPE_CLAIM_NO;
    else if (!states_claim || row->verdict == GGSCOPE_ROW_PASS || row->verdict == GGSCOPE_ROW_WRONG)
        row->claim |= GGSCOPE_CLAIM_YES;
    row->crashed_when_asked = row->claim == GGSCOPE_CLAIM_UNKNOWN &&
                              (row->verdict == GGSCOPE_ROW_CRASH || row->verdict == GGSCOPE_ROW_TIMEOUT);
    return NULL;
}

const char *ggscope_layout_read_answer(const struct ggscope_result_fields *layout, struct ggscope_result_row *row)
{
    const struct ggscope_csv_field *supported = ggscope_layout_field(layout, GGSCOPE_COLUMN_SUPPORTED);
    row->verdict = GGSCOPE_ROW_NOT_RUN;
    row->crashed_when_asked = false;
    row->claim = claim_of(supported);
    if (row->claim == GGSCOPE_CLAIM_UNKNOWN && supported->size > 0)
        return "supported is neither 1 nor 0";
    if (ggscope_layout_field(layout, GGSCOPE_COLUMN_RESULT)->size > 0)
        return read_verdict(layout, row);
    if (ggscope_layout_field(layout, GGSCOPE_COLUMN_MEDIAN)->size > 0) {
        row->claim = GGSCOPE_CLAIM_YES;
        return NULL;
    }

    const struct ggscope_csv_field *mode = ggscope_layout_field(layout, GGSCOPE_COLUMN_MODE);
    const struct ggscope_csv_field *message = ggscope_layout_field(layout, GGSCOPE_COLUMN_MESSAGE);
    if (mode->size > 0 && !is_word(mode, "support")) {
        if (!is_word(mode, "test"))
            return "its test_mode is not support or test";
        /* Without the message, a failure could not be told from a pass. */
        if (layout->position[GGSCOPE_COLUMN_MESSAGE] == GGSCOPE_NO_COLUMN ||
            (row->claim == GGSCOPE_CLAIM_UNKNOWN && message->size == 0))
            return "its test_mode is test, and it lacks `supported` or `error_message`";
        ggscope_tester_read_verdict(message, row);
        return NULL;
    }
    row->claim |= claim_of(message);
    row->crashed_when_asked = row->claim == GGSCOPE_CLAIM_UNKNOWN && is_word(message, "crashed");
    return row->claim == GGSCOPE_CLAIM_UNKNOWN && message->size == 0 && mode->size == 0 ? "it holds no answer" : NULL;
}

static bool contains(const char *line, size_t size, const char *part)
{
    return memmem(line, size, part, strlen(part)) != NULL;
}

bool ggscope_line_is_console_output(const char *line, size_t size)
{
    if (contains(line, size, "): ") &&
        (contains(line, size, "SUPPORTED") || contains(line, size, "not supported") || contains(line, size, "OK")))
        return true;
    if (contains(line, size, "Backend 1/") || contains(line, size, "Device description:"))
        return true;
    /* ggscope's own: an op in capitals, and its status in a later column. */
    bool has_op = false;
    for (size_t i = 0; i + 3 <= size && !has_op; i++)
        has_op = isupper((unsigned char)line[i]) && isupper((unsigned char)line[i + 1]) && line[i + 2] == ' ';
    return has_op &&
           (contains(line, size, "  full ") || contains(line, size, "  partial ") || contains(line, size, "  none "));
}
