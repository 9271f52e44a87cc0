/* Perf's rows in any format, for `perf` itself and for `diff` and `table` on its files. */
#ifndef GGSCOPE_CLI_PERF_VIEW_H
#define GGSCOPE_CLI_PERF_VIEW_H

#include "cli/command.h"
#include "results/perf_rows.h"

void ggscope_perf_print(struct ggscope_printer *printer, const struct ggscope_perf_rows *rows);
/* With --fail-on-regression, sets the exit status if a row is one, and fails if nothing at all was compared. */
enum ggscope_status ggscope_perf_gate(struct ggscope_call *call, const struct ggscope_perf_rows *rows,
                                      struct ggscope_error *err);

#endif
