/* The result file of --save and --resume. Each record reaches the system before the next case starts. */
#ifndef GGSCOPE_VERIFY_JOURNAL_H
#define GGSCOPE_VERIFY_JOURNAL_H

#include "verify/record.h"

struct ggscope_journal;

struct ggscope_journal_options {
    const char *path;
    bool resume;        /* otherwise a file with content is refused */
    bool seed_is_given; /* if not, a resumed file sets it */
    uint64_t *seed;
    const struct ggscope_machine *machine;

    /* Gets the records that the file already has, once all of them are known to be of this build, these devices and
     * this seed. Their `device` points into `machine`. */
    enum ggscope_status (*record)(void *context, const struct ggscope_verify_record *record, struct ggscope_error *err);
    void (*warn)(void *context, const char *message);
    void *context;
};

/* A resumed file is replaced, in one step, by a clean copy that can be appended to. On failure it is untouched. */
enum ggscope_status ggscope_journal_open(const struct ggscope_journal_options *options, struct ggscope_journal **out,
                                         struct ggscope_error *err);
enum ggscope_status ggscope_journal_add(struct ggscope_journal *journal, const struct ggscope_verify_record *record,
                                        struct ggscope_error *err);
void ggscope_journal_close(struct ggscope_journal *journal);

#endif
