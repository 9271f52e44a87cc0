/* RFC 4180 with LF line ends. A file has one header, so only the first table is written. */
#include "output/escape.h"
#include "output/format.h"

static void begin_table(struct ggscope_printer *printer)
{
    if (printer->table_count > 1)
        return;
    for (size_t i = 0, written = 0; i < printer->column_count; i++) {
        if (!printer->columns[i].key)
            continue;
        if (written++)
            ggscope_text_add_char(&printer->out, ',');
        ggscope_escape_csv(&printer->out, printer->columns[i].key);
    }
    ggscope_text_add_char(&printer->out, '\n');
}

static void write_row(struct ggscope_printer *printer, const struct ggscope_cell *cells)
{
    /* A last field in quotes lets a reader tell a whole row from one that was cut off. */
    static const struct ggscope_spelling spelling = { "\"\"", "0", "1", ggscope_escape_csv };
    if (printer->table_count > 1)
        return;
    ggscope_cells_write(printer, cells, &spelling);
    ggscope_text_add_char(&printer->out, '\n');
}

const struct ggscope_writer ggscope_csv_writer = { .table_begin = begin_table, .row = write_row };
