/* Running a program under the tracer, from the empty trace file to the trace in memory. */
#ifndef GGSCOPE_LAUNCH_TRACED_H
#define GGSCOPE_LAUNCH_TRACED_H

#include "launch/launch.h"
#include "launch/recording.h"

struct ggscope_launch_request {
    char *const *arguments; /* ending in NULL */
    char *const *settings;  /* NAME=VALUE besides the tracer's own, ending in NULL; or NULL */
    int output;             /* a descriptor for the program's standard output; 0 for this process's */
    enum ggscope_trace_mode mode;
    const char *save_path; /* NULL if the trace is not kept */
    /* Called just before the program starts, when the live trace exists if there was room for it. May be NULL. */
    void (*starting)(void *context, const struct ggscope_recording *recording);
    void *context;
    const struct ggscope_launch_watch *watch; /* may be NULL */
};

struct ggscope_launch_result {
    int wait_status;                 /* as waitpid gives it; 0 if the program did not start */
    struct ggscope_trace *trace;     /* the caller frees it; NULL on failure */
    struct ggscope_error save_error; /* a trace that could not be saved is still returned */
};

/* Signals pass to the program as for ggscope_launch. `out` is filled in on failure too. */
enum ggscope_status ggscope_launch_traced(const struct ggscope_launch_request *request,
                                          struct ggscope_launch_result *out, struct ggscope_error *err);

#endif
