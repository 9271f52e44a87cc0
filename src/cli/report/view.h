/* What `trace` and `report` share: printing a report. */
#ifndef GGSCOPE_CLI_REPORT_VIEW_H
#define GGSCOPE_CLI_REPORT_VIEW_H

#include "advice/advice.h"
#include "cli/command.h"
#include "launch/traced.h"

#define GGSCOPE_GATE_OPTIONS                                                                                    \
    { .name = "--fail-on",                                                                                      \
      .value = "IDS",                                                                                           \
      .help = "exit with 1 on these findings, comma-separated, or on all",                                      \
      .repeats = true },                                                                                        \
        { .name = "--fail-on-fallback", .help = "exit with 1 if an op fell back to the CPU, placement apart" }, \
    {                                                                                                           \
        .name = "--allow", .value = "OPS", .help = "ops that may fall back, comma-separated", .repeats = true   \
    }

#define GGSCOPE_REPORT_TOP 50

/* Tables that stand in the place of a grouping's. */
enum ggscope_report_listing {
    GGSCOPE_LIST_NOTHING,
    GGSCOPE_LIST_PHASES,
    GGSCOPE_LIST_REQUESTS,
    GGSCOPE_LIST_KERNELS
};

struct ggscope_report_view {
    enum ggscope_grouping by;
    enum ggscope_report_listing listing;
    bool is_detailed; /* --by was given: rates and names in the table, and little around it */
    const char *ops;  /* the only ops in the table; NULL for all */
    size_t top;       /* the most rows that people are shown; 0 for all */
};

/* print.c: the whole report, and its notes */
enum ggscope_status ggscope_report_print(struct ggscope_printer *printer, const struct ggscope_report *report,
                                         const struct ggscope_report_view *view, struct ggscope_error *err);
/* People get all but the footnotes. csv and sql have no place for notes, so there all go to standard error. */
void ggscope_report_print_notes(struct ggscope_printer *printer, const struct ggscope_report *report);
void ggscope_report_print_footnotes(struct ggscope_printer *printer, const struct ggscope_report *report,
                                    const char *label);
json_t *ggscope_report_notes_json(const struct ggscope_report_notes *notes, bool only_warnings);

/* findings.c. `is_brief` gives people one line. csv has no place for findings, so there they go to standard error. */
void ggscope_report_print_findings(struct ggscope_printer *printer, const struct ggscope_report *report,
                                   const struct ggscope_advice *advice, bool is_brief);
void ggscope_report_inform_findings(const struct ggscope_advice *advice); /* on standard error */
void ggscope_report_print_wall(struct ggscope_printer *printer, const struct ggscope_wall *wall);

/* tables.c. The table's name is "ops", "shapes", "layers", "splits", "targets" or "fallbacks". */
void ggscope_report_table(struct ggscope_printer *printer, const struct ggscope_summary *summary,
                          const struct ggscope_report_view *view);
const char *ggscope_report_table_name(enum ggscope_grouping by);
/* Tells people that `count` rows were left out. */
void ggscope_report_omitted(struct ggscope_printer *printer, size_t count);

/* phases.c. The first appends "42.1 tokens/s: 128 tokens in 128 graphs, 3.04 s"; the second is such lines for people.
 */
void ggscope_phase_describe(const struct ggscope_phase *phase, struct ggscope_text *out);
void ggscope_report_tell_phases(struct ggscope_printer *printer, const struct ggscope_phases *phases);
void ggscope_report_print_phases(struct ggscope_printer *printer, const struct ggscope_report *report,
                                 const struct ggscope_report_view *view);
void ggscope_report_print_requests(struct ggscope_printer *printer, const struct ggscope_report *report,
                                   const struct ggscope_report_view *view);
enum ggscope_status ggscope_report_print_kernels(struct ggscope_printer *printer, const struct ggscope_report *report,
                                                 const struct ggscope_report_view *view, struct ggscope_error *err);

/* metrics.c: --output openmetrics */
enum ggscope_status ggscope_report_write_metrics(const struct ggscope_report *report, FILE *stream,
                                                 struct ggscope_error *err);

/* process.c. An operand that names no file may be the id of a process, and then `path` gets that process's trace. If it
 * has none, the error follows advice on how to restart it. */
enum ggscope_status ggscope_trace_locate(const char *operand, char path[GGSCOPE_TRACE_PATH_SIZE],
                                         struct ggscope_error *err);

/* trace.c: what `trace` does before and after the program. The second frees the result's trace. */
void ggscope_call_prepare_trace(char *const *program, const struct ggscope_recording *recording);
enum ggscope_status ggscope_call_finish_trace(struct ggscope_call *call, char *const *program,
                                              enum ggscope_status status, struct ggscope_launch_result *result,
                                              struct ggscope_error *err);

/* run.c: the program, its ggml, devices, graphs, copies and compilation */
void ggscope_report_print_run(struct ggscope_printer *printer, const struct ggscope_report *report);
/* Appends "12, 1.5 GiB, 4.20 s". */
void ggscope_report_route_totals(const struct ggscope_report_route *route, struct ggscope_text *out);
json_t *ggscope_report_run_json(const struct ggscope_report *report);

/* compare.c */
enum ggscope_status ggscope_report_print_comparison(struct ggscope_printer *printer, char *const paths[2],
                                                    const struct ggscope_report reports[2],
                                                    const struct ggscope_report_view *view, struct ggscope_error *err);

/* gate.c: the findings that --fail-on names, as bits. A bad name should be found before a long run. */
enum ggscope_status ggscope_call_forbidden(const struct ggscope_call *call, unsigned *ids, struct ggscope_error *err);
/* With --fail-on or --fail-on-fallback, prints what the gates say and sets the call's exit status. */
enum ggscope_status ggscope_call_gate(struct ggscope_call *call, const struct ggscope_report *report,
                                      struct ggscope_error *err);

#endif
