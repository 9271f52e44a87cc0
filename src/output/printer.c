#include "output/printer.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "output/format.h"

#define DRAIN_SIZE 65536

static bool wants_colour(FILE *stream)
{
    const char *no_colour = getenv("NO_COLOR");
    const char *terminal = getenv("TERM");
    return isatty(fileno(stream)) && !(no_colour && no_colour[0]) && !(terminal && strcmp(terminal, "dumb") == 0);
}

static size_t terminal_width(FILE *stream)
{
    struct winsize window = { 0 };
    return ioctl(fileno(stream), TIOCGWINSZ, &window) == 0 && window.ws_col > 0 ? window.ws_col : SIZE_MAX;
}

struct ggscope_printer *ggscope_printer_open(enum ggscope_format format, const char *page, FILE *stream)
{
    static const struct ggscope_writer *const writers[] = {
        [GGSCOPE_FORMAT_CONSOLE] = &ggscope_console_writer, [GGSCOPE_FORMAT_CSV] = &ggscope_csv_writer,
        [GGSCOPE_FORMAT_JSON] = &ggscope_json_writer,       [GGSCOPE_FORMAT_MD] = &ggscope_markdown_writer,
        [GGSCOPE_FORMAT_SQL] = &ggscope_sql_writer,         [GGSCOPE_FORMAT_HTML] = &ggscope_html_writer,
    };
    struct ggscope_printer *printer = malloc(sizeof *printer);
    if (printer)
        *printer = (struct ggscope_printer){ .writer = writers[format],
                                             .format = format,
                                             .page = page,
                                             .stream = stream,
                                             .colour = wants_colour(stream),
                                             .width = terminal_width(stream) };
    return printer;
}

static void drain(struct ggscope_printer *printer)
{
    struct ggscope_text *out = &printer->out;
    if (out->size && fwrite(out->data, 1, out->size, printer->stream) != out->size && !printer->write_error)
        printer->write_error = errno;
    ggscope_text_truncate(out, 0);
}

static void end_table(struct ggscope_printer *printer)
{
    if (printer->columns && printer->writer->table_end)
        printer->writer->table_end(printer);
    printer->columns = NULL;
}

static void begin_block(struct ggscope_printer *printer)
{
    end_table(printer);
    if (printer->previous == GGSCOPE_BLOCK_NONE && printer->writer->begin)
        printer->writer->begin(printer);
}

static void add_prose(struct ggscope_printer *printer, enum ggscope_output_block block, enum ggscope_tone tone,
                      const char *text)
{
    end_table(printer);
    if (!printer->writer->prose)
        return;
    begin_block(printer);
    printer->writer->prose(printer, block, tone, text);
    printer->previous = block;
    drain(printer);
}

static void add_formatted(struct ggscope_printer *printer, enum ggscope_output_block block, enum ggscope_tone tone,
                          const char *format, va_list arguments)
{
    struct ggscope_text text = { 0 };
    ggscope_text_vprintf(&text, format, arguments);
    printer->out.failed |= text.failed;
    add_prose(printer, block, tone, ggscope_text_string(&text));
    ggscope_text_free(&text);
}

void ggscope_printer_heading(struct ggscope_printer *printer, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_formatted(printer, GGSCOPE_BLOCK_HEADING, GGSCOPE_TONE_PLAIN, format, arguments);
    va_end(arguments);
}

void ggscope_printer_note(struct ggscope_printer *printer, enum ggscope_tone tone, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    add_formatted(printer, GGSCOPE_BLOCK_NOTE, tone, format, arguments);
    va_end(arguments);
}

void ggscope_printer_code(struct ggscope_printer *printer, const char *text)
{
    add_prose(printer, GGSCOPE_BLOCK_CODE, GGSCOPE_TONE_PLAIN, text);
}

void ggscope_printer_table(struct ggscope_printer *printer, const char *name, const struct ggscope_column *columns,
                           size_t column_count)
{
    bool is_shown = false;
    for (size_t i = 0; i < column_count; i++)
        is_shown |= (printer->writer->for_people ? columns[i].title : columns[i].key) != NULL;
    end_table(printer);
    if (!is_shown)
        return;
    begin_block(printer);
    ggscope_copy_string(printer->table, sizeof printer->table, name);
    printer->columns = columns;
    printer->column_count = column_count;
    printer->row_count = 0;
    printer->table_count++;
    printer->writer->table_begin(printer);
    printer->previous = GGSCOPE_BLOCK_TABLE;
}

void ggscope_printer_row(struct ggscope_printer *printer, const struct ggscope_cell *cells)
{
    if (!printer->columns)
        return;
    printer->writer->row(printer, cells);
    printer->row_count++;
    if (printer->out.size >= DRAIN_SIZE)
        drain(printer);
}

void ggscope_printer_value(struct ggscope_printer *printer, const char *name, json_t *value)
{
    end_table(printer);
    if (!value) { /* Jansson's constructors return NULL when they fail */
        printer->out.failed = true;
    } else if (printer->writer->value) {
        begin_block(printer);
        printer->writer->value(printer, name, value);
        printer->previous = GGSCOPE_BLOCK_VALUE;
        drain(printer);
    }
    json_decref(value);
}

void ggscope_printer_flush(struct ggscope_printer *printer)
{
    if (printer->format == GGSCOPE_FORMAT_CONSOLE)
        end_table(printer);
    drain(printer);
    if (fflush(printer->stream) != 0 && !printer->write_error)
        printer->write_error = errno;
}

enum ggscope_status ggscope_printer_close(struct ggscope_printer *printer, struct ggscope_error *err)
{
    if (!printer)
        return GGSCOPE_OK;
    end_table(printer);
    if (printer->previous != GGSCOPE_BLOCK_NONE && printer->writer->end)
        printer->writer->end(printer);
    ggscope_printer_flush(printer);

    enum ggscope_status status = GGSCOPE_OK;
    if (printer->out.failed || printer->held.failed)
        status = ggscope_fail_memory(err);
    else if (printer->write_error || ferror(printer->stream))
        status = ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write the output: %s",
                              strerror(printer->write_error ? printer->write_error : EIO));
    ggscope_text_free(&printer->out);
    ggscope_text_free(&printer->held);
    free(printer);
    return status;
}

enum ggscope_format ggscope_printer_format(const struct ggscope_printer *printer)
{
    return printer->format;
}

bool ggscope_printer_is_for_people(const struct ggscope_printer *printer)
{
    return printer->writer->for_people;
}

bool ggscope_printer_is_document(const struct ggscope_printer *printer)
{
    return printer->format == GGSCOPE_FORMAT_JSON || printer->format == GGSCOPE_FORMAT_HTML;
}
