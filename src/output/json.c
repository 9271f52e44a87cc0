/* One JSON object, written as it comes, with a line for each row. */
#include <string.h>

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

/* In JSON a '<' stands only inside a string, where an escape keeps it from ending a page's script element. */
static int add_dumped(const char *bytes, size_t size, void *user)
{
    struct ggscope_text *out = user;
    for (const char *bracket; (bracket = memchr(bytes, '<', size));) {
        ggscope_text_add_bytes(out, bytes, (size_t)(bracket - bytes));
        ggscope_text_add(out, "\\u003c");
        size -= (size_t)(bracket - bytes) + 1;
        bytes = bracket + 1;
    }
    ggscope_text_add_bytes(out, bytes, size);
    return 0;
}

void ggscope_json_value(struct ggscope_printer *printer, const char *name, const json_t *value)
{
    size_t flags =
        JSON_ENCODE_ANY | JSON_REAL_PRECISION(9) | (printer->format == GGSCOPE_FORMAT_HTML ? JSON_COMPACT : 0);
    begin_member(printer, name);
    if (json_dump_callback(value, add_dumped, &printer->out, flags) != 0)
        printer->out.failed = true;
}

const struct ggscope_writer ggscope_json_writer = {
    .begin = ggscope_json_begin,
    .end = ggscope_json_end,
    .table_begin = ggscope_json_table_begin,
    .row = ggscope_json_row,
    .table_end = ggscope_json_table_end,
    .value = ggscope_json_value,
};
