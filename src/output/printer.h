/* Results in any format. A command describes tables, and the printer lays them out and escapes their text.
 *
 *   format    heading, note   table                               value
 *   console   shown           aligned, coloured on a terminal     -
 *   md        shown           a pipe table                        -
 *   csv       -               header and rows; first table only   -
 *   sql       -               CREATE TABLE and INSERTs            -
 *   json      -               "name": [{"key": cell}]             "name": the value
 *   html      -               the json document, inside the page that draws it
 *
 * Every format but the console writes rows as they come. */
#ifndef GGSCOPE_OUTPUT_PRINTER_H
#define GGSCOPE_OUTPUT_PRINTER_H

#include <jansson.h>
#include <stdio.h>

#include "base/text.h"

enum ggscope_format {
    GGSCOPE_FORMAT_CONSOLE,
    GGSCOPE_FORMAT_CSV,
    GGSCOPE_FORMAT_JSON,
    GGSCOPE_FORMAT_MD,
    GGSCOPE_FORMAT_SQL,
    GGSCOPE_FORMAT_HTML
};

enum ggscope_kind {
    GGSCOPE_KIND_TEXT,
    GGSCOPE_KIND_INTEGER,
    GGSCOPE_KIND_REAL,
    GGSCOPE_KIND_BOOLEAN
};

/* Colour on a terminal. It never carries meaning that the text lacks. */
enum ggscope_tone {
    GGSCOPE_TONE_PLAIN,
    GGSCOPE_TONE_GOOD,
    GGSCOPE_TONE_WARN,
    GGSCOPE_TONE_BAD,
    GGSCOPE_TONE_DIM
};

struct ggscope_column {
    const char *key;   /* for csv, json and sql; NULL leaves the column out of them */
    const char *title; /* for console and md; NULL leaves the column out of them */
    enum ggscope_kind kind;
    int decimals; /* of a real on console and md; -1 for three significant digits. Other formats keep nine digits. */
};

/* The field that matches the column's kind is read; a boolean is `integer`. */
struct ggscope_cell {
    const char *text;
    int64_t integer;
    double real;
    bool is_null; /* as are a NULL text and a real that is not finite: null, an empty field, or "-" */
    enum ggscope_tone tone;
};

struct ggscope_printer;

/* `page` names the command, for html. NULL if memory ran out. */
struct ggscope_printer *ggscope_printer_open(enum ggscope_format format, const char *page, FILE *stream);
/* Frees the printer, and reports any write that failed. A printer that was given nothing writes nothing. */
enum ggscope_status ggscope_printer_close(struct ggscope_printer *printer, struct ggscope_error *err);

enum ggscope_format ggscope_printer_format(const struct ggscope_printer *printer);
/* True for console and md. */
bool ggscope_printer_is_for_people(const struct ggscope_printer *printer);
/* True for json and html, which can hold nested values. */
bool ggscope_printer_is_document(const struct ggscope_printer *printer);

GGSCOPE_PRINTF(2) void ggscope_printer_heading(struct ggscope_printer *printer, const char *format, ...);
/* One line of plain text; it is escaped like a cell. */
GGSCOPE_PRINTF(3)
void ggscope_printer_note(struct ggscope_printer *printer, enum ggscope_tone tone, const char *format, ...);
/* Text to copy, such as a command: indented on the console, fenced in md. */
void ggscope_printer_code(struct ggscope_printer *printer, const char *text);

/* Starts a table, which the next table, heading, note, code or value ends. `columns` must last until then. */
void ggscope_printer_table(struct ggscope_printer *printer, const char *name, const struct ggscope_column *columns,
                           size_t column_count);
/* One cell for each column. */
void ggscope_printer_row(struct ggscope_printer *printer, const struct ggscope_cell *cells);

/* A long table keeps each column beside its cell, in one list of X(key, title, KIND, members of the cell). The members
 * are evaluated only where a row is printed. People get reals to three significant digits. */
#define GGSCOPE_LISTED_COLUMN(key, title, kind, ...) { key, title, GGSCOPE_KIND_##kind, -1 },
#define GGSCOPE_LISTED_CELL(key, title, kind, ...) { __VA_ARGS__ },
#define GGSCOPE_PRINT_ROW(printer, list) \
    ggscope_printer_row(printer, (struct ggscope_cell[]){ list(GGSCOPE_LISTED_CELL) })
#define GGSCOPE_PRINT_TABLE(printer, name, list)                                       \
    do {                                                                               \
        static const struct ggscope_column listed[] = { list(GGSCOPE_LISTED_COLUMN) }; \
        ggscope_printer_table(printer, name, listed, sizeof listed / sizeof *listed);  \
    } while (0)

/* For what is not a flat table. Takes over the reference to `value`. */
void ggscope_printer_value(struct ggscope_printer *printer, const char *name, json_t *value);

/* Hands everything so far to the system. On the console it ends the open table. */
void ggscope_printer_flush(struct ggscope_printer *printer);

#endif
