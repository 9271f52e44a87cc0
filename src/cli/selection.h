/* The options that choose cases, for every command that works on cases. */
#ifndef GGSCOPE_CLI_SELECTION_H
#define GGSCOPE_CLI_SELECTION_H

#include "cli/command.h"
#include "selection/selection.h"

/* Rows for a command's option table. */
/* clang-format off */
#define GGSCOPE_SELECTION_OPTIONS                                                                                      \
    { .name = "-o", .value = "OPS", .help = "only these ops or whole cases, comma-separated" },                        \
    { .name = "-p", .value = "PATTERN", .help = "only cases whose parameters match this regular expression" },         \
    { .name = "--case", .value = "TEXT", .help = "this case or node: OP(key=value,...)", .repeats = true },            \
    { .name = "--cases", .value = "FILE", .help = "the cases of a result file, a log or a list", .repeats = true },    \
    { .name = "--test-file", .value = "FILE", .help = "the nodes that test-export-graph-ops wrote", .repeats = true }, \
    { .name = "--workload", .value = "TRACE", .help = "the nodes that a traced program ran", .repeats = true }
/* clang-format on */

/* Sets the filters, adds the sources and prints their warnings. The caller then finishes and frees the selection. */
enum ggscope_status ggscope_call_selection(const struct ggscope_call *call, struct ggscope_selection *selection,
                                           struct ggscope_error *err);
/* Whether every case was given on the command line. */
bool ggscope_call_has_typed_cases(const struct ggscope_call *call, const struct ggscope_selection *selection);

#endif
