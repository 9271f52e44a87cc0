/* One run of `verify`: the chosen cases on each chosen device, with the result file and the summaries. */
#ifndef GGSCOPE_VERIFY_SESSION_H
#define GGSCOPE_VERIFY_SESSION_H

#include "selection/selection.h"
#include "verify/baseline.h"
#include "verify/journal.h"
#include "verify/run.h"
#include "verify/summary.h"

/* Start from { 0 }, and fill in the first group. */
struct ggscope_verify_session {
    struct ggscope_machine machine;
    bool is_selected[GGSCOPE_MAX_DEVICES];
    struct ggscope_selection selection;
    struct ggscope_verify_baseline baseline; /* empty if there is none */
    bool has_typed_cases;                    /* a case that makes no sense is then an error */
    struct ggscope_verify_run run;           /* all but its device, cases and `record`; its `context` is this session */
    /* `is_new` is false for a record of the resumed file. An error ends the run. */
    enum ggscope_status (*show)(void *context, const struct ggscope_verify_record *record, bool is_new,
                                struct ggscope_error *err);
    void (*warn)(void *context, const char *message);

    struct ggscope_verify_summary summaries[GGSCOPE_MAX_DEVICES];
    struct ggscope_journal *journal;
    struct ggscope_intern resumed, wanted; /* the cases that the file has a result for, and the selection */
    struct ggscope_text scratch;
    size_t done_count; /* on the current device, since `start_ns` */
    uint64_t start_ns;
};

/* For --save or --resume. The session uses the first three of the options, and supplies the rest. */
enum ggscope_status ggscope_verify_session_open(struct ggscope_verify_session *session,
                                                struct ggscope_journal_options options, struct ggscope_error *err);
/* Finishes the summaries whatever the result. A device that does not start is an error, but the others still run. */
enum ggscope_status ggscope_verify_session_run(struct ggscope_verify_session *session, struct ggscope_error *err);
void ggscope_verify_session_free(struct ggscope_verify_session *session);

/* For --quick: keeps each op's first case and a few more, spread evenly over the rest. False if memory ran out. */
bool ggscope_quick_sample(struct ggscope_case_list *list);

#endif
