/* The launcher's side of a recording: its file before and after the run, and the environment that leads to it. */
#ifndef GGSCOPE_LAUNCH_RECORDING_H
#define GGSCOPE_LAUNCH_RECORDING_H

#include <limits.h>

#include "record/read/trace.h"
#include "record/write/file.h"

#define GGSCOPE_SETTING_COUNT 5

/* Start from { 0 }. */
struct ggscope_recording {
    struct ggscope_live_file file; /* its header is NULL if there was no room anywhere */
    int failure;                   /* the errno that says why */
    char save_path[PATH_MAX];      /* absolute; "" if the trace is not kept */
    char path[PATH_MAX + 32];      /* `save_path`, or a file in `folder` */
    char folder[PATH_MAX];         /* private and temporary; "" until it is needed */
    int folder_lock;
    char *settings[GGSCOPE_SETTING_COUNT + 1]; /* for the program's environment, ending in NULL */
};

/* `save_path` may be NULL. A lack of space is no error, since the program is to run all the same. */
enum ggscope_status ggscope_recording_start(struct ggscope_recording *recording, const char *save_path,
                                            enum ggscope_trace_mode mode, char *const *arguments,
                                            struct ggscope_error *err);
/* Notes how the program ended, and reads what was recorded. */
enum ggscope_status ggscope_recording_finish(struct ggscope_recording *recording, int wait_status,
                                             struct ggscope_trace **out, struct ggscope_error *err);
enum ggscope_status ggscope_recording_save(struct ggscope_recording *recording, const struct ggscope_trace *trace,
                                           struct ggscope_error *err);
/* Removes every temporary file. */
void ggscope_recording_free(struct ggscope_recording *recording);

#endif
