/* Running a program under the tracer's support client, only until its devices have been asked about its graphs. */
#ifndef GGSCOPE_LAUNCH_PROBED_H
#define GGSCOPE_LAUNCH_PROBED_H

#include <stdbool.h>

#include "base/error.h"
#include "record/answers.h"

struct ggscope_probed_request {
    char *const *arguments; /* ending in NULL */
    bool asks_all;          /* see GGSCOPE_ENV_ANSWERS_ALL */
    int timeout_ms;         /* for one question */
    /* Gets each message, whose fields last for the call. False if memory ran out. */
    bool (*take)(void *context, enum ggscope_answer_kind kind, const char *const fields[GGSCOPE_ANSWER_FIELDS]);
    void (*still_waiting)(const char *program); /* called once, if no graph has come for a while */
    void *context;
};

struct ggscope_probed_result {
    bool was_ended;  /* by us; otherwise it ended by itself */
    bool timed_out;  /* in the last question */
    int wait_status; /* as waitpid gives it */
};

/* The program's standard output goes to standard error. It is killed, with all that it started, after the message that
 * a process ends with. */
enum ggscope_status ggscope_launch_probed(const struct ggscope_probed_request *request,
                                          struct ggscope_probed_result *out, struct ggscope_error *err);

#endif
