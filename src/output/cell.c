/* One cell as text. */
#include <math.h>

#include "output/format.h"

static bool is_null(const struct ggscope_column *column, const struct ggscope_cell *cell)
{
    return cell->is_null || (column->kind == GGSCOPE_KIND_TEXT && !cell->text) ||
           (column->kind == GGSCOPE_KIND_REAL && !isfinite(cell->real));
}

void ggscope_cell_write(struct ggscope_text *out, const struct ggscope_column *column, const struct ggscope_cell *cell,
                        const struct ggscope_spelling *spelling)
{
    if (is_null(column, cell))
        ggscope_text_add(out, spelling->null);
    else if (column->kind == GGSCOPE_KIND_TEXT)
        spelling->escape(out, cell->text);
    else if (column->kind == GGSCOPE_KIND_INTEGER)
        ggscope_text_add_integer(out, cell->integer);
    else if (column->kind == GGSCOPE_KIND_BOOLEAN)
        ggscope_text_add(out, cell->integer ? spelling->yes : spelling->no);
    else
        ggscope_text_printf(out, "%.9g", cell->real);
}

void ggscope_cells_write(struct ggscope_printer *printer, const struct ggscope_cell *cells,
                         const struct ggscope_spelling *spelling)
{
    for (size_t i = 0, written = 0; i < printer->column_count; i++) {
        if (!printer->columns[i].key)
            continue;
        if (written++)
            ggscope_text_add_char(&printer->out, ',');
        ggscope_cell_write(&printer->out, &printer->columns[i], &cells[i], spelling);
    }
}

void ggscope_cell_show(struct ggscope_text *out, const struct ggscope_column *column, const struct ggscope_cell *cell,
                       void (*escape)(struct ggscope_text *, const char *))
{
    if (column->kind != GGSCOPE_KIND_REAL || is_null(column, cell))
        ggscope_cell_write(out, column, cell, &(struct ggscope_spelling){ "-", "no", "yes", escape });
    else if (column->decimals >= 0)
        ggscope_text_printf(out, "%.*f", column->decimals, cell->real);
    else
        ggscope_text_printf(out, fabs(cell->real) >= 999.5 && fabs(cell->real) < 1e9 ? "%.0f" : "%.3g", cell->real);
}
