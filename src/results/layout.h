/* What a result file's header says, and what the words in its rows mean. For the reader's own files. */
#ifndef GGSCOPE_RESULTS_LAYOUT_H
#define GGSCOPE_RESULTS_LAYOUT_H

#include "results/csv.h"
#include "results/reader.h"

enum ggscope_result_column {
    GGSCOPE_COLUMN_DEVICE,
    GGSCOPE_COLUMN_BACKEND,
    GGSCOPE_COLUMN_OP,
    GGSCOPE_COLUMN_PARAMS,
    GGSCOPE_COLUMN_MODE,
    GGSCOPE_COLUMN_SUPPORTED,
    GGSCOPE_COLUMN_MESSAGE,
    GGSCOPE_COLUMN_RESULT,
    GGSCOPE_COLUMN_MEDIAN,
    /* A row can do without those from here on. */
    GGSCOPE_COLUMN_DESCRIPTION,
    GGSCOPE_COLUMN_COMMIT,
    GGSCOPE_COLUMN_VERSION,
    GGSCOPE_COLUMN_TIME,
    GGSCOPE_COLUMN_REASON,
    GGSCOPE_COLUMN_DETAIL,
    GGSCOPE_COLUMN_TARGET,
    GGSCOPE_COLUMN_FORMAT,
    GGSCOPE_COLUMN_UNPROBED_OPS,
    GGSCOPE_COLUMN_COUNT
};

#define GGSCOPE_NO_COLUMN SIZE_MAX

struct ggscope_result_fields {
    const struct ggscope_csv *csv;
    char separator;
    bool quoted;            /* whether the header's first name is */
    size_t count;           /* of columns; 0 until a header was read */
    size_t essential_count; /* a row with fewer fields has lost part of its answer */
    size_t position[GGSCOPE_COLUMN_COUNT];
    char names[GGSCOPE_CSV_MAX_FIELDS][32]; /* lower-case letters and digits alone */
};

/* Sets `is_header`, and if so replaces the layout. A header that lacks a needed column is an error. */
enum ggscope_status ggscope_layout_read_header(struct ggscope_result_fields *layout, struct ggscope_csv *csv,
                                               bool cases_only, bool *is_header, struct ggscope_error *err);

/* A column of the record that was split last; empty if there is none such. */
static inline const struct ggscope_csv_field *ggscope_layout_field(const struct ggscope_result_fields *layout,
                                                                   enum ggscope_result_column column)
{
    static const struct ggscope_csv_field absent = { .text = "" };
    size_t position = layout->position[column];
    return position < layout->csv->field_count ? &layout->csv->fields[position] : &absent;
}

/* Sets the row's claim and verdict from the record that was split last. Returns NULL, or why it holds no answer. */
const char *ggscope_layout_read_answer(const struct ggscope_result_fields *layout, struct ggscope_result_row *row);

/* Whether a line is typical of what test-backend-ops or ggscope shows on a console. */
bool ggscope_line_is_console_output(const char *line, size_t size);

/* As ggscope_results_read_file. With `optional`, a file that has nothing to do with results only gets a warning. */
enum ggscope_status ggscope_results_read_found(const char *path, bool optional,
                                               const struct ggscope_result_reader *reader, bool *has_results,
                                               struct ggscope_error *err);

#endif
