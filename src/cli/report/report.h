/* What `trace` and `report` share: printing a trace, and judging it. */
#ifndef GGSCOPE_CLI_REPORT_REPORT_H
#define GGSCOPE_CLI_REPORT_REPORT_H

#include "cli/command.h"
#include "report/summary.h"

#define GGSCOPE_GATE_OPTIONS                                                                                  \
    { .name = "--fail-on-fallback", .help = "exit with 1 if an op fell back to the CPU, placement apart" },   \
    {                                                                                                         \
        .name = "--allow", .value = "OPS", .help = "ops that may fall back, comma-separated", .repeats = true \
    }

#define GGSCOPE_REPORT_TOP 50

struct ggscope_report_view {
    enum ggscope_grouping by;
    bool closer;     /* --by was given: rates and names in the table, and little around it */
    const char *ops; /* the only ops in the table; NULL for all */
    size_t top;      /* the most rows that people are shown; 0 for all */
};

/* report_print.c: the whole report, and its parts */
enum ggscope_status ggscope_report_print(struct ggscope_printer *printer, const struct ggscope_trace *trace,
                                         const struct ggscope_report_view *view, struct ggscope_error *err);

/* report_verdict.c */
struct ggscope_report_verdict {
    struct ggscope_summary targets, fallbacks;
    struct ggscope_text sentence; /* "71.2% on Vulkan0, 28.8% on CPU, of 1.23 s; 1 op fell back" */
    enum ggscope_tone tone;
};

enum ggscope_status ggscope_report_verdict_make(const struct ggscope_trace *trace, struct ggscope_report_verdict *out,
                                                struct ggscope_error *err);
void ggscope_report_verdict_free(struct ggscope_report_verdict *verdict);
/* Appends why the fallback happened. */
void ggscope_fallback_reason(const struct ggscope_row *row, struct ggscope_text *out);
/* "850 us", "12.3 ms", "4.20 s". */
void ggscope_text_add_duration(struct ggscope_text *text, uint64_t elapsed_ns);
/* "28.8%"; a part is never rounded to all or to nothing. */
void ggscope_text_add_percent(struct ggscope_text *text, uint64_t part, uint64_t whole);
/* "1 run", "2 runs". */
void ggscope_text_add_count(struct ggscope_text *text, uint64_t count, const char *one, const char *many);

/* report_tables.c. The table's name is "ops", "shapes", "layers", "splits", "targets" or "fallbacks". */
void ggscope_report_table(struct ggscope_printer *printer, const struct ggscope_summary *summary,
                          const struct ggscope_report_view *view);
const char *ggscope_report_table_name(enum ggscope_grouping by);
/* Tells people that `count` rows were left out. */
void ggscope_report_omitted(struct ggscope_printer *printer, size_t count);

/* report_notes.c. Each sentence is shown to people, or else appended to `sentences`, which may be NULL. */
struct ggscope_sentences {
    json_t *notes;    /* all of them */
    json_t *warnings; /* those that cast doubt on the run or its figures */
};

/* How the program ended, if badly, and what was running then. */
void ggscope_report_ending(struct ggscope_printer *printer, const struct ggscope_trace *trace,
                           struct ggscope_sentences *sentences);
/* What limits the figures. */
void ggscope_report_caveats(struct ggscope_printer *printer, const struct ggscope_trace *trace,
                            struct ggscope_sentences *sentences);
/* For people, the small print; `sentences` gets it with the caveats. */
void ggscope_report_footnotes(struct ggscope_printer *printer, const struct ggscope_trace *trace, const char *label);

/* report_run.c: the program, its ggml, devices, graphs, copies and compilation */
void ggscope_report_run(struct ggscope_printer *printer, const struct ggscope_trace *trace);
/* One line on the copies between devices, which often cost more than the op that fell back. */
void ggscope_report_crossings(struct ggscope_printer *printer, const struct ggscope_trace *trace);
json_t *ggscope_report_run_json(const struct ggscope_trace *trace);

/* report_compare.c */
enum ggscope_status ggscope_report_compare(struct ggscope_printer *printer, char *const paths[2],
                                           struct ggscope_trace *const traces[2],
                                           const struct ggscope_report_view *view, struct ggscope_error *err);

/* report_gate.c: with --fail-on-fallback, names each forbidden fallback and sets the call's exit status. */
enum ggscope_status ggscope_report_gate(struct ggscope_call *call, const struct ggscope_trace *trace,
                                        struct ggscope_error *err);

#endif
