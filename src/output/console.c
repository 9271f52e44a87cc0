/* Aligned text. A table's cells wait in printer->held, each as a tone byte and a string, until the widths are known. */
#include <stdlib.h>
#include <string.h>

#include "output/escape.h"
#include "output/format.h"

#define BOLD (GGSCOPE_TONE_DIM + 1)
#define GAP 2
#define INDENT 4
/* For wrapping a table's last column beside the others, rather than under them. */
#define LEAST_ROOM 20
#define AMPLE_ROOM 40

struct shown_column {
    size_t width;
    bool is_number, is_used;
};

/* A table that is wider than the terminal is written in bands, each of which repeats column 0. */
struct band {
    size_t first, end; /* its other columns */
    size_t wraps_at;   /* the indent of its last column's lines; 0 if that is not wrapped */
    bool starts_below;
};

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

/* The cursor is at `column`. Lines break only at spaces, so that a path or a case can still be copied whole. */
static void add_wrapped(struct ggscope_printer *printer, int style, const char *escaped, size_t column, size_t indent)
{
    struct ggscope_text wrapped = { 0 };
    struct ggscope_text word = { 0 };
    while (*escaped) {
        size_t blanks = strspn(escaped, " ");
        size_t size = blanks + strcspn(escaped + blanks, " ");
        ggscope_text_truncate(&word, 0);
        ggscope_text_add_bytes(&word, escaped, size);
        size_t width = ggscope_display_width(ggscope_text_string(&word));
        column += width;
        if (wrapped.size > 0 && column > printer->width) {
            ggscope_text_printf(&wrapped, "\n%*s%.*s", (int)indent, "", (int)(size - blanks), escaped + blanks);
            column = indent + width - blanks;
        } else {
            ggscope_text_add_bytes(&wrapped, escaped, size);
        }
        escaped += size;
    }
    add_styled(printer, style, ggscope_text_string(&wrapped));
    printer->out.failed |= wrapped.failed || word.failed;
    ggscope_text_free(&wrapped);
    ggscope_text_free(&word);
}

/* A blank line stands before a heading, and on both sides of a table that no heading introduces. */
static void separate(struct ggscope_printer *printer, enum ggscope_output_block block)
{
    if (printer->previous == GGSCOPE_BLOCK_NONE || printer->previous == GGSCOPE_BLOCK_HEADING)
        return;
    if (block == GGSCOPE_BLOCK_HEADING || block == GGSCOPE_BLOCK_TABLE || printer->previous == GGSCOPE_BLOCK_TABLE)
        ggscope_text_add_char(&printer->out, '\n');
}

static void write_prose(struct ggscope_printer *printer, enum ggscope_output_block block, enum ggscope_tone tone,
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
        if (block == GGSCOPE_BLOCK_NOTE)
            add_wrapped(printer, (int)tone, ggscope_text_string(&escaped), 0,
                        strspn(ggscope_text_string(&line), " ") + GAP);
        else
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

static const char *next_cell(const char *cell)
{
    return cell + strlen(cell + 1) + 2;
}

/* Fills in the columns that have a title, and counts them. */
static size_t measure(const struct ggscope_printer *printer, struct shown_column *shown)
{
    size_t count = 0;
    for (size_t i = 0; i < printer->column_count; i++) {
        enum ggscope_kind kind = printer->columns[i].kind;
        if (printer->columns[i].title)
            shown[count++].is_number = kind == GGSCOPE_KIND_INTEGER || kind == GGSCOPE_KIND_REAL;
    }
    const char *end = printer->held.data + printer->held.size;
    size_t index = 0;
    for (const char *cell = printer->held.data; count > 0 && cell < end; cell = next_cell(cell), index++) {
        struct shown_column *column = &shown[index % count];
        size_t width = ggscope_display_width(cell + 1);
        column->width = width > column->width ? width : column->width;
        column->is_used |= index >= count && width > 0;
    }
    return count;
}

/* As many columns from `first` on as fit the terminal, and a last column of text if wrapping it is worth while. */
static struct band plan_band(const struct ggscope_printer *printer, const struct shown_column *shown, size_t first,
                             size_t count)
{
    struct band band = { .first = first, .end = first };
    size_t column = shown[0].width + GAP;
    while (band.end < count && column + shown[band.end].width <= printer->width)
        column += shown[band.end++].width + GAP;
    if (band.end + 1 == count && !shown[band.end].is_number) {
        size_t width = shown[band.end].width;
        size_t room = printer->width > column ? printer->width - column : 0;
        bool has_room = room >= AMPLE_ROOM || (room >= LEAST_ROOM && width <= 3 * room);
        if (has_room || width > AMPLE_ROOM)
            return (struct band){ first, count, .wraps_at = has_room ? column : INDENT, .starts_below = !has_room };
    }
    if (band.end == first && first < count)
        band.end++; /* too wide for any band */
    return band;
}

static void write_band(struct ggscope_printer *printer, const struct shown_column *shown, size_t count,
                       const struct band *band)
{
    const char *end = printer->held.data + printer->held.size;
    for (const char *cell = printer->held.data; cell < end;) {
        size_t spaces = 0; /* padding, written only if more text follows */
        for (size_t i = 0; i < count; i++, cell = next_cell(cell)) {
            if (i > 0 && (i < band->first || i >= band->end))
                continue;
            bool wraps = band->wraps_at > 0 && i + 1 == band->end;
            size_t padding = shown[i].width - ggscope_display_width(cell + 1);
            spaces += shown[i].is_number ? padding : 0;
            if (wraps && band->starts_below && cell[1]) {
                ggscope_text_add_char(&printer->out, '\n');
                spaces = INDENT;
            }
            for (; cell[1] && spaces > 0; spaces--)
                ggscope_text_add_char(&printer->out, ' ');
            if (wraps)
                add_wrapped(printer, cell[0], cell + 1, band->wraps_at, band->wraps_at);
            else
                add_styled(printer, cell[0], cell + 1);
            spaces += (shown[i].is_number ? 0 : padding) + GAP;
        }
        ggscope_text_add_char(&printer->out, '\n');
    }
}

static void end_table(struct ggscope_printer *printer)
{
    struct shown_column *shown = calloc(printer->column_count, sizeof *shown);
    size_t count = shown && !printer->held.failed ? measure(printer, shown) : 0;
    /* A last column that is blank in every row is left out. */
    size_t wanted = count > 1 && printer->row_count > 0 && !shown[count - 1].is_used ? count - 1 : count;
    for (struct band band = { .end = 1 }; count > 0;) {
        band = plan_band(printer, shown, band.end, wanted);
        write_band(printer, shown, count, &band);
        if (band.end >= wanted)
            break;
        ggscope_text_add_char(&printer->out, '\n');
    }
    printer->out.failed |= !shown;
    free(shown);
}

const struct ggscope_writer ggscope_console_writer = {
    .for_people = true,
    .prose = write_prose,
    .table_begin = begin_table,
    .row = hold_row,
    .table_end = end_table,
};
