/* What a trace says about its run as a whole, as plain data: the command line only prints it. */
#ifndef GGSCOPE_REPORT_REPORT_H
#define GGSCOPE_REPORT_REPORT_H

#include "output/printer.h"
#include "output/quantity.h"
#include "report/phases.h"
#include "report/summary.h"
#include "report/wall.h"

struct ggscope_report_note {
    struct ggscope_text text;
    enum ggscope_tone tone; /* WARN and BAD cast doubt on the run or its figures */
    bool is_footnote;
};

/* Sentences for the reader. Start from { 0 }. When memory runs out, `failed` stays set. */
struct ggscope_report_notes {
    struct ggscope_report_note *items;
    size_t count, capacity;
    bool failed;
};

/* All the copies from one place to another. */
struct ggscope_report_route {
    const struct ggscope_trace_copy *largest; /* the tensor with the most bytes */
    uint64_t count, bytes, elapsed_ns;
};

/* It points into the trace. */
struct ggscope_report {
    const struct ggscope_trace *trace;
    struct ggscope_summary targets, fallbacks;
    struct ggscope_wall wall;
    struct ggscope_phases phases;
    struct ggscope_report_note verdict;  /* "71.2% of 1.23 s on Vulkan0, 28.8% on CPU; 1 op fell back to the CPU" */
    struct ggscope_report_notes notes;   /* how the program ended, if badly, then what limits the figures */
    struct ggscope_report_route *routes; /* most bytes first */
    size_t route_count;
    struct ggscope_report_route between_devices; /* the copies that neither start nor end in the host's memory */
    uint64_t split_runs, wall_ns;                /* `wall_ns` is 0 if the trace has no end */
};

/* Free the report whatever the result. */
enum ggscope_status ggscope_report_make(const struct ggscope_trace *trace, struct ggscope_report *out,
                                        struct ggscope_error *err);
void ggscope_report_free(struct ggscope_report *report);

/* verdict.c. The first is a step of ggscope_report_make; the second appends why a fallback happened. */
void ggscope_report_add_verdict(struct ggscope_report *report);
void ggscope_fallback_reason(const struct ggscope_row *row, struct ggscope_text *out);

/* verdict.c: the site of a tensor that ggml's scheduler could not place, and aborted at; or NULL. Its reason is a
 * whole sentence. */
const struct ggscope_trace_site *ggscope_trace_unplaceable(const struct ggscope_trace *trace);

/* notes.c. The first is a step of ggscope_report_make. */
void ggscope_report_add_notes(struct ggscope_report *report);
GGSCOPE_PRINTF(3)
void ggscope_report_notes_add(struct ggscope_report_notes *notes, enum ggscope_tone tone, const char *format, ...);
void ggscope_report_notes_free(struct ggscope_report_notes *notes);

/* gate.c: --fail-on-fallback. `allowed` is a comma-separated list of ops. `notes` gets each forbidden fallback or, if
 * the run passes, what could not be judged. A trace that is too incomplete to pass is an error. */
enum ggscope_status ggscope_report_gate(const struct ggscope_report *report, const char *allowed, bool *passes,
                                        struct ggscope_report_notes *notes, struct ggscope_error *err);

#endif
