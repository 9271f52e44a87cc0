/* Which cases a command works on: those named by --case, --cases, --test-file and --workload, or else the catalogue's,
 * and of these the ones that -o and -p let through. cli/selection.h has the options. */
#ifndef GGSCOPE_SELECTION_SELECTION_H
#define GGSCOPE_SELECTION_SELECTION_H

#include "node/case.h"
#include "worker/channel.h"
#include "worker/worker.h"

/* Start from { 0 } and set the filters, add any sources, then finish. */
struct ggscope_selection {
    const char *ops;     /* -o: comma-separated, in any letter case; NULL for all. Borrowed. */
    const char *pattern; /* -p: an extended regular expression to find in the parameters; NULL for all. Borrowed. */
    bool keeps_repeats;  /* a case that one device's rows of a result file repeat is listed as often */
    bool only_asks; /* nothing is computed: no groups of a workload, and of the catalogue no cases that differ only in
                       placement, nor fused ones that `ops` does not name */
    const struct ggscope_case_list *unknown_ops; /* the build's ops that have no cases, or NULL. Borrowed. */

    struct ggscope_case_list cases; /* in order of mention, with their text unchanged; distinct but for those repeats */
    bool has_source;                /* false means the catalogue */
    size_t unreadable_count;        /* cases of a result file that were left out */
    struct ggscope_text warnings;   /* lines for the user; they name those cases */

    /* Private: the distinct cases, and where each first stands in `cases`. */
    struct ggscope_intern seen;
    size_t *places, place_capacity;
    struct ggscope_text op_names;   /* from ggscope_selection_set_ops */
    struct ggscope_text test_files; /* each path and each text ends with a NUL */
};

/* -o's value. Names alone become `ops`. Whole cases become a source, and names beside them add the catalogue's cases.
 */
enum ggscope_status ggscope_selection_set_ops(struct ggscope_selection *selection, const char *value,
                                              struct ggscope_error *err);
/* "OP(key=value,...)": cases, nodes or groups, typed or pasted. Text that cannot be read is an error. */
enum ggscope_status ggscope_selection_add_case(struct ggscope_selection *selection, const char *text,
                                               struct ggscope_error *err);
/* The cases of a result file, a saved log or a list. */
enum ggscope_status ggscope_selection_add_results(struct ggscope_selection *selection, const char *path,
                                                  struct ggscope_error *err);
/* The nodes of a file for test-backend-ops' --test-file. They come last, when the selection is finished. */
enum ggscope_status ggscope_selection_add_test_file(struct ggscope_selection *selection, const char *path,
                                                    struct ggscope_error *err);
/* The nodes of a saved trace that do work, and then the groups that were fused, with their counts. */
enum ggscope_status ggscope_selection_add_workload(struct ggscope_selection *selection, const char *path,
                                                   struct ggscope_error *err);

/* Applies the filters. First it fetches from `worker`'s build the catalogue, if there is no source, and the nodes of
 * test files. The worker's job must pass its messages to ggscope_selection_serve. A mistyped op is an error with a
 * suggestion, and so is a selection with nothing left in it. */
enum ggscope_status ggscope_selection_finish(struct ggscope_selection *selection, struct ggscope_worker *worker,
                                             struct ggscope_error *err);

/* In a job: if `message` is the request above, answers it and returns true. That request starts with the bytes
 * "catalogue", so a job's own messages must not. */
bool ggscope_selection_serve(const struct ggscope_build *build, struct ggscope_channel *channel,
                             const struct ggscope_text *message);

void ggscope_selection_free(struct ggscope_selection *selection);

#endif
