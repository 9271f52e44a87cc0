/* GitHub's Markdown. */
#include <string.h>

#include "output/escape.h"
#include "output/format.h"

static void separate(struct ggscope_printer *printer)
{
    if (printer->previous != GGSCOPE_BLOCK_NONE)
        ggscope_text_add_char(&printer->out, '\n');
}

/* Longer than any run of backticks in the text, which therefore cannot close it. */
static void add_fence(struct ggscope_text *out, const char *text)
{
    size_t length = 3;
    for (const char *run = strchr(text, '`'); run; run = strchr(run + strspn(run, "`"), '`'))
        if (strspn(run, "`") >= length)
            length = strspn(run, "`") + 1;
    while (length--)
        ggscope_text_add_char(out, '`');
}

static void write_prose(struct ggscope_printer *printer, enum ggscope_output_block block, enum ggscope_tone tone,
                        const char *text)
{
    (void)tone;
    separate(printer);
    if (block == GGSCOPE_BLOCK_CODE) {
        add_fence(&printer->out, text);
        ggscope_text_add_char(&printer->out, '\n');
        ggscope_escape_lines(&printer->out, text);
        ggscope_text_add(&printer->out, ggscope_ends_with(text, "\n") ? "" : "\n");
        add_fence(&printer->out, text);
    } else {
        ggscope_text_add(&printer->out, block == GGSCOPE_BLOCK_HEADING ? "### " : "");
        ggscope_escape_markdown(&printer->out, text + strspn(text, " "));
    }
    ggscope_text_add_char(&printer->out, '\n');
}

static void begin_table(struct ggscope_printer *printer)
{
    separate(printer);
    for (size_t i = 0; i < printer->column_count; i++) {
        if (!printer->columns[i].title)
            continue;
        ggscope_text_add(&printer->out, "| ");
        ggscope_escape_markdown(&printer->out, printer->columns[i].title);
        ggscope_text_add_char(&printer->out, ' ');
    }
    ggscope_text_add(&printer->out, "|\n");
    for (size_t i = 0; i < printer->column_count; i++) {
        enum ggscope_kind kind = printer->columns[i].kind;
        if (printer->columns[i].title)
            ggscope_text_add(&printer->out,
                             kind == GGSCOPE_KIND_INTEGER || kind == GGSCOPE_KIND_REAL ? "|--:" : "|---");
    }
    ggscope_text_add(&printer->out, "|\n");
}

static void write_row(struct ggscope_printer *printer, const struct ggscope_cell *cells)
{
    for (size_t i = 0; i < printer->column_count; i++) {
        if (!printer->columns[i].title)
            continue;
        ggscope_text_add(&printer->out, "| ");
        ggscope_cell_show(&printer->out, &printer->columns[i], &cells[i], ggscope_escape_markdown);
        ggscope_text_add_char(&printer->out, ' ');
    }
    ggscope_text_add(&printer->out, "|\n");
}

const struct ggscope_writer ggscope_markdown_writer = {
    .for_people = true,
    .prose = write_prose,
    .table_begin = begin_table,
    .row = write_row,
};
