/* The json document inside a page that draws it. */
#include "output/html.h"

#include <string.h>

#include "output/format.h"

static void add_file(struct ggscope_printer *printer, const char *name)
{
    for (const struct ggscope_page_file *file = ggscope_page_files; file->name; file++)
        if (strcmp(file->name, name) == 0)
            ggscope_text_add(&printer->out, file->text);
}

static void begin(struct ggscope_printer *printer)
{
    add_file(printer, "head.html");
    ggscope_json_begin(printer);
}

static void end(struct ggscope_printer *printer)
{
    ggscope_json_end(printer);
    ggscope_text_add(&printer->out, "</script>\n<script>\n");
    add_file(printer, "plain.js");
    ggscope_text_add(&printer->out, "</script>\n");
}

const struct ggscope_writer ggscope_html_writer = {
    .begin = begin,
    .end = end,
    .table_begin = ggscope_json_table_begin,
    .row = ggscope_json_row,
    .table_end = ggscope_json_table_end,
    .value = ggscope_json_value,
};
