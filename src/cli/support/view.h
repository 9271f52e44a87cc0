/* How `support` shows a finished probe. */
#ifndef GGSCOPE_CLI_SUPPORT_VIEW_H
#define GGSCOPE_CLI_SUPPORT_VIEW_H

#include "cli/command.h"
#include "ggml/rpc.h"
#include "support/probe_summary.h"
#include "support/program.h"

/* A format, for the name of a device that accepts anything. */
#define GGSCOPE_SUPPORT_NOT_KNOWN                                                                                      \
    "What %s can run is not known: " GGSCOPE_RPC_ACCEPTS_ANYTHING ". Run support on the server's machine, or compute " \
    "cases with verify --rpc."

struct ggscope_support_view {
    struct ggscope_printer *printer;
    const struct ggscope_probe *probe;
    const struct ggscope_case_list *cases;
    bool is_whole_catalog; /* so the ops that it lacks are worth naming */
    bool is_workload;
    const struct ggscope_program_probe *program; /* with -- PROGRAM, whose nodes are a workload that never ran */
    bool favours_gpus;                           /* people get only a line on each other device */
};

/* For people: a line for each device and op. With `in_depth`, each rule then gets a line of its own. False if
 * memory ran out. */
bool ggscope_support_print_summary(const struct ggscope_support_view *view, bool in_depth);
/* For people: the answer to each case. */
void ggscope_support_print_answers(const struct ggscope_support_view *view);
/* For programs: a row for each device and case, and in json the summary too. False if memory ran out. */
bool ggscope_support_print_data(const struct ggscope_support_view *view);

#endif
