/* What an output format implements. Only this folder includes it. */
#ifndef GGSCOPE_OUTPUT_FORMAT_H
#define GGSCOPE_OUTPUT_FORMAT_H

#include "output/printer.h"

enum ggscope_output_block {
    GGSCOPE_BLOCK_NONE,
    GGSCOPE_BLOCK_HEADING,
    GGSCOPE_BLOCK_NOTE,
    GGSCOPE_BLOCK_CODE,
    GGSCOPE_BLOCK_TABLE,
    GGSCOPE_BLOCK_VALUE
};

/* Each function appends to printer->out, and any may be NULL. */
struct ggscope_writer {
    bool for_people;
    void (*begin)(struct ggscope_printer *printer); /* before the first block */
    void (*end)(struct ggscope_printer *printer);
    void (*prose)(struct ggscope_printer *printer, enum ggscope_output_block block, enum ggscope_tone tone,
                  const char *text);
    void (*table_begin)(struct ggscope_printer *printer);
    void (*row)(struct ggscope_printer *printer, const struct ggscope_cell *cells);
    void (*table_end)(struct ggscope_printer *printer);
    void (*value)(struct ggscope_printer *printer, const char *name, const json_t *value);
};

struct ggscope_printer {
    const struct ggscope_writer *writer;
    enum ggscope_format format;
    const char *page;
    FILE *stream;
    bool colour;
    size_t width; /* of the terminal; SIZE_MAX for a file or a pipe */
    int write_error;
    struct ggscope_text out;            /* not yet written */
    struct ggscope_text held;           /* the writer's own, while a table is open */
    enum ggscope_output_block previous; /* the last block that the writer took */
    size_t table_count;                 /* begun so far, the open one included */

    /* The open table; `columns` is NULL between tables. */
    char table[64];
    const struct ggscope_column *columns;
    size_t column_count;
    size_t row_count; /* before the row being written */
};

extern const struct ggscope_writer ggscope_console_writer, ggscope_csv_writer, ggscope_json_writer,
    ggscope_markdown_writer, ggscope_sql_writer, ggscope_html_writer;

/* A cell as people read it, with `escape` applied to text. */
void ggscope_cell_show(struct ggscope_text *out, const struct ggscope_column *column, const struct ggscope_cell *cell,
                       void (*escape)(struct ggscope_text *, const char *));

/* How a machine-readable format spells its cells. */
struct ggscope_spelling {
    const char *null, *no, *yes;
    void (*escape)(struct ggscope_text *, const char *);
};

void ggscope_cell_write(struct ggscope_text *out, const struct ggscope_column *column, const struct ggscope_cell *cell,
                        const struct ggscope_spelling *spelling);
/* The open table's cells that have a key, with commas between. */
void ggscope_cells_write(struct ggscope_printer *printer, const struct ggscope_cell *cells,
                         const struct ggscope_spelling *spelling);

/* The json writer's parts, which the html writer wraps. */
void ggscope_json_begin(struct ggscope_printer *printer);
void ggscope_json_end(struct ggscope_printer *printer);
void ggscope_json_table_begin(struct ggscope_printer *printer);
void ggscope_json_row(struct ggscope_printer *printer, const struct ggscope_cell *cells);
void ggscope_json_table_end(struct ggscope_printer *printer);
void ggscope_json_value(struct ggscope_printer *printer, const char *name, const json_t *value);

#endif
