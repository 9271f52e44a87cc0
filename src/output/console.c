/* Aligned text. A table's cells wait in printer->held, each as a tone byte and a string, until the widths are known. */
#include <stdlib.h>
#include <string.h>

#include "output/escape.h"
#include "output/format.h"

#define BOLD (GGSCOPE_TONE_DIM + 1)
#define GAP 2

static void add_styled(struct ggscope_printer *printer, int style, const char *escaped)
{
    static const char *const codes[] = {
        [GGSCOPE_TONE_GOOD] = "32",
        [GGSCOPE_TONE_WARN] = "33",
        [GGSCOPE_TONE_BAD] = "31",
        [GGSCOPE_TONE_DIM] = "2",
        [BOLD] = "1",
    };
    if (printer->colour && style != GGSCOPE_TONE_PLAIN && escaped[0])
        ggscope_text_printf(&printer->out, "\033[%sm%s\033[0m", codes[style], escaped);
    else
        ggscope_text_add(&printer->out, escaped);
}

/* A blank line stands before a heading, and on both sides of a table that no heading introduces. */
static void separate(struct ggscope_printer *printer, enum ggscope_block block)
{
    if (printer->previous == GGSCOPE_BLOCK_NONE || printer->previous == GGSCOPE_BLOCK_HEADING)
        return;
    if (block == GGSCOPE_BLOCK_HEADING || block == GGSCOPE_BLOCK_TABLE || printer->previous == GGSCOPE_BLOCK_TABLE)
        ggscope_text_add_char(&printer->out, '\n');
}

static void write_prose(struct ggscope_printer *printer, enum ggscope_block block, enum ggscope_tone tone,
                        const char *text)
{
    struct ggscope_text line = { 0 };
    struct ggscope_text escaped = { 0 };
    separate(printer, block);
    do {
        size_t length = block == GGSCOPE_BLOCK_CODE ? strcspn(text, "\n") : strlen(text);
        ggscope_text_truncate(&line, 0);
        ggscope_text_add_bytes(&line, text, length);
        ggscope_text_truncate(&escaped, 0);
        ggscope_text_add(&escaped, block == GGSCOPE_BLOCK_CODE ? "    " : "");
        ggscope_escape_console(&escaped, ggscope_text_string(&line));
        add_styled(printer, block == GGSCOPE_BLOCK_HEADING ? BOLD : (int)tone, ggscope_text_string(&escaped));
        ggscope_text_add_char(&printer->out, '\n');
        text += length + (text[length] != '\0');
    } while (*text);
    printer->out.failed |= line.failed || escaped.failed;
    ggscope_text_free(&line);
    ggscope_text_free(&escaped);
}

static void begin_table(struct ggscope_printer *printer)
{
    separate(printer, GGSCOPE_BLOCK_TABLE);
    ggscope_text_truncate(&printer->held, 0);
    for (size_t i = 0; i < printer->column_count; i++) {
        if (!printer->columns[i].title)
            continue;
        ggscope_text_add_char(&printer->held, BOLD);
        ggscope_escape_console(&printer->held, printer->columns[i].title);
        ggscope_text_add_char(&printer->held, '\0');
    }
}

static void hold_row(struct ggscope_printer *printer, const struct ggscope_cell *cells)
{
    for (size_t i = 0; i < printer->column_count; i++) {
        if (!printer->columns[i].title)
            continue;
        ggscope_text_add_char(&printer->held, (char)cells[i].tone);
        ggscope_cell_show(&printer->held, &printer->columns[i], &cells[i], ggscope_escape_console);
        ggscope_text_add_char(&printer->held, '\0');
    }
}

static const char *measure_row(const struct ggscope_printer *printer, const char *cell, size_t *widths)
{
    for (size_t i = 0; i < printer->column_count; i++) {
        if (!printer->columns[i].title)
            continue;
        size_t width = ggscope_display_width(cell + 1);
        if (width > widths[i])
            widths[i] = width;
        cell += strlen(cell + 1) + 2;
    }
    return cell;
}

static const char *write_row(struct ggscope_printer *printer, const char *cell, const size_t *widths)
{
    size_t spaces = 0; /* owed, and written only if more text follows */
    for (size_t i = 0; i < printer->column_count; i++) {
        if (!printer->columns[i].title)
            continue;
        enum ggscope_kind kind = printer->columns[i].kind;
        bool is_number = kind == GGSCOPE_KIND_INTEGER || kind == GGSCOPE_KIND_REAL;
        size_t padding = widths[i] - ggscope_display_width(cell + 1);
        spaces += is_number ? padding : 0;
        for (; cell[1] && spaces > 0; spaces--)
            ggscope_text_add_char(&printer->out, ' ');
        add_styled(printer, cell[0], cell + 1);
        spaces += (is_number ? 0 : padding) + GAP;
        cell += strlen(cell + 1) + 2;
    }
    ggscope_text_add_char(&printer->out, '\n');
    return cell;
}

static void end_table(struct ggscope_printer *printer)
{
    size_t *widths = calloc(printer->column_count, sizeof *widths);
    if (widths && !printer->held.failed) {
        const char *end = printer->held.data + printer->held.size;
        for (const char *cell = printer->held.data; cell < end;)
            cell = measure_row(printer, cell, widths);
        for (const char *cell = printer->held.data; cell < end;)
            cell = write_row(printer, cell, widths);
    }
    printer->out.failed |= !widths;
    free(widths);
}

const struct ggscope_writer ggscope_console_writer = {
    .for_people = true,
    .prose = write_prose,
    .table_begin = begin_table,
    .row = hold_row,
    .table_end = end_table,
};
