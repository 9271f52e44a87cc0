/* Standard SQL, in one transaction. Running it again on the same database adds rows. */
#include "output/escape.h"
#include "output/format.h"

static void begin(struct ggscope_printer *printer)
{
    ggscope_text_add(&printer->out, "BEGIN;\n");
}

static void end(struct ggscope_printer *printer)
{
    ggscope_text_add(&printer->out, "COMMIT;\n");
}

static void add_identifier(struct ggscope_text *out, const char *name)
{
    ggscope_text_add_char(out, '"');
    for (; *name; name++)
        ggscope_text_add_bytes(out, *name == '"' ? "\"\"" : name, *name == '"' ? 2 : 1);
    ggscope_text_add_char(out, '"');
}

static void add_table(const struct ggscope_printer *printer, bool with_types, struct ggscope_text *out)
{
    static const char *const types[] = {
        [GGSCOPE_KIND_TEXT] = " TEXT",
        [GGSCOPE_KIND_INTEGER] = " BIGINT",
        [GGSCOPE_KIND_REAL] = " DOUBLE PRECISION",
        [GGSCOPE_KIND_BOOLEAN] = " INTEGER",
    };
    add_identifier(out, printer->table);
    for (size_t i = 0, written = 0; i < printer->column_count; i++) {
        if (!printer->columns[i].key)
            continue;
        ggscope_text_add(out, written++ ? ", " : " (");
        add_identifier(out, printer->columns[i].key);
        ggscope_text_add(out, with_types ? types[printer->columns[i].kind] : "");
    }
    ggscope_text_add_char(out, ')');
}

static void begin_table(struct ggscope_printer *printer)
{
    ggscope_text_add(&printer->out, "CREATE TABLE IF NOT EXISTS ");
    add_table(printer, true, &printer->out);
    ggscope_text_add(&printer->out, ";\n");

    ggscope_text_truncate(&printer->held, 0);
    ggscope_text_add(&printer->held, "INSERT INTO ");
    add_table(printer, false, &printer->held);
    ggscope_text_add(&printer->held, " VALUES (");
}

static void write_row(struct ggscope_printer *printer, const struct ggscope_cell *cells)
{
    static const struct ggscope_spelling spelling = { "NULL", "0", "1", ggscope_escape_sql };
    ggscope_text_add_bytes(&printer->out, printer->held.data, printer->held.size);
    ggscope_cells_write(printer, cells, &spelling);
    ggscope_text_add(&printer->out, ");\n");
}

const struct ggscope_writer ggscope_sql_writer = {
    .begin = begin,
    .end = end,
    .table_begin = begin_table,
    .row = write_row,
};
