/* Running a list of cases on one device, with one thread and one worker for each job. */
#ifndef GGSCOPE_VERIFY_RUN_H
#define GGSCOPE_VERIFY_RUN_H

#include "verify/record.h"

#define GGSCOPE_MAX_JOBS 64

enum ggscope_shrink_scope {
    GGSCOPE_SHRINK_NONE,
    GGSCOPE_SHRINK_FIRST, /* the first failure of each op with each symptom */
    GGSCOPE_SHRINK_EACH
};

struct ggscope_verify_run {
    struct ggscope_verify_setup setup;
    const struct ggscope_case *const *cases;
    size_t case_count;
    size_t job_count;
    enum ggscope_shrink_scope shrink;

    /* Both are called from several threads, but never at the same time. An error ends the run. */
    enum ggscope_status (*record)(void *context, const struct ggscope_verify_record *record, struct ggscope_error *err);
    void (*tick)(void *context, const char *current_op); /* a few times a second */
    void *context;
};

/* Returns when every case has a record, or soon after `setup.stop` is set. */
enum ggscope_status ggscope_verify_run(const struct ggscope_verify_run *run, struct ggscope_error *err);

#endif
