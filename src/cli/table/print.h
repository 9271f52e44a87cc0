/* The table in every format but the Markdown page. */
#ifndef GGSCOPE_CLI_TABLE_PRINT_H
#define GGSCOPE_CLI_TABLE_PRINT_H

#include "output/printer.h"
#include "results/matrix.h"

/* False if memory ran out. */
bool ggscope_table_print(struct ggscope_printer *printer, const struct ggscope_matrix *matrix, bool upstream);

#endif
