/* One JSON object, written as it comes, with a line for each row. */
#include <stdlib.h>

#include "output/escape.h"
#include "output/format.h"

void ggscope_json_begin(struct ggscope_printer *printer)
{
    ggscope_text_add_char(&printer->out, '{');
}

void ggscope_json_end(struct ggscope_printer *printer)
{
    ggscope_text_add(&printer->out, "\n}\n");
}

static void begin_member(struct ggscope_printer *printer, const char *name)
{
    ggscope_text_add(&printer->out, printer->previous == GGSCOPE_BLOCK_NONE ? "\n  " : ",\n  ");
    ggscope_escape_json(&printer->out, name);
    ggscope_text_add(&printer->out, ": ");
}

void ggscope_json_table_begin(struct ggscope_printer *printer)
{
    begin_member(printer, printer->table);
    ggscope_text_add_char(&printer->out, '[');
}

void ggscope_json_row(struct ggscope_printer *printer, const struct ggscope_cell *cells)
{
    static const struct ggscope_spelling spelling = { "null", "false", "true", ggscope_escape_json };
    ggscope_text_add(&printer->out, printer->row_count ? ",\n    {" : "\n    {");
    for (size_t i = 0, written = 0; i < printer->column_count; i++) {
        if (!printer->columns[i].key)
            continue;
        ggscope_text_add(&printer->out, written++ ? ", " : "");
        ggscope_escape_json(&printer->out, printer->columns[i].key);
        ggscope_text_add(&printer->out, ": ");
        ggscope_cell_write(&printer->out, &printer->columns[i], &cells[i], &spelling);
    }
    ggscope_text_add_char(&printer->out, '}');
}

void ggscope_json_table_end(struct ggscope_printer *printer)
{
    ggscope_text_add(&printer->out, printer->row_count ? "\n  ]" : "]");
}

void ggscope_json_value(struct ggscope_printer *printer, const char *name, const json_t *value)
{
    size_t flags =
        JSON_ENCODE_ANY | JSON_REAL_PRECISION(9) | (printer->format == GGSCOPE_FORMAT_HTML ? JSON_COMPACT : 0);
    begin_member(printer, name);
    char *dumped = json_dumps(value, flags);
    if (dumped)
        ggscope_escape_dumped_json(&printer->out, dumped);
    else
        printer->out.failed = true;
    free(dumped);
}

const struct ggscope_writer ggscope_json_writer = {
    .begin = ggscope_json_begin,
    .end = ggscope_json_end,
    .table_begin = ggscope_json_table_begin,
    .row = ggscope_json_row,
    .table_end = ggscope_json_table_end,
    .value = ggscope_json_value,
};
