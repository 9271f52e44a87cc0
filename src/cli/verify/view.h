/* What `verify` shows besides its rows. */
#ifndef GGSCOPE_CLI_VERIFY_VIEW_H
#define GGSCOPE_CLI_VERIFY_VIEW_H

#include "cli/command.h"
#include "record/kept/kept.h"
#include "verify/summary.h"

struct ggscope_verify_view {
    struct ggscope_printer *printer;
    const struct ggscope_machine *machine;
    const struct ggscope_verify_setup *setup;       /* its device does not matter */
    const struct ggscope_verify_summary *summaries; /* by device; those with no case are passed over */
    bool lists_cases;                               /* people get a row for each case */
    bool has_baseline;
    bool is_complete;
    bool has_begun;
    const struct ggscope_kept_description *kept; /* for --replay, or NULL */
};

void ggscope_verify_view_record(struct ggscope_verify_view *view, const struct ggscope_verify_record *record);
void ggscope_verify_view_end(struct ggscope_verify_view *view);
/* What json and html have besides the rows. */
void ggscope_verify_view_document(const struct ggscope_verify_view *view);

#endif
