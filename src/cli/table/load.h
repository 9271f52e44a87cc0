/* What table, diff and gaps share: reading their operands, with warnings on standard error. */
#ifndef GGSCOPE_CLI_TABLE_LOAD_H
#define GGSCOPE_CLI_TABLE_LOAD_H

#include "cli/command.h"
#include "results/matrix.h"

struct ggscope_matrix_options ggscope_table_options(bool keep_cases);
/* Every operand, as one matrix. */
enum ggscope_status ggscope_call_matrix(const struct ggscope_call *call, bool keep_cases, struct ggscope_matrix **out,
                                        struct ggscope_error *err);
/* The error for a name that is none of the backends of these matrices. `second` may be NULL. */
enum ggscope_status ggscope_fail_unknown_backend(const struct ggscope_matrix *first,
                                                 const struct ggscope_matrix *second, const char *name,
                                                 struct ggscope_error *err);

#endif
