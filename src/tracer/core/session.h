/* The tracer's state in one process: whether it is wanted, the ggml that it is bound to, and the recording. */
#ifndef GGSCOPE_TRACER_CORE_SESSION_H
#define GGSCOPE_TRACER_CORE_SESSION_H

#include "record/write/writer.h"
#include "tracer/attach/symbols.h"

/* Runs `function` on the variable when it goes out of scope, also when one of ggml's C++ exceptions passes through. */
#define GGSCOPE_CLEANUP(function) __attribute__((cleanup(function)))

/* Read-only once ggscope_session_open has succeeded; `ggml`, once ggscope_session_bind has. */
struct ggscope_session {
    struct ggscope_ggml ggml;
    bool is_recording; /* otherwise launches are only counted, for tracer/launches.h */
    bool is_timed;
    bool steps_all;
    /* Calls within ggml's core bypass the hooks, as after static linking, -Bsymbolic or inlining by clang. */
    bool core_is_sealed;
};

extern struct ggscope_session ggscope_session;

/* Set while a thread is in a graph or a copy, so that what ggml calls from there is passed straight on. */
extern GGSCOPE_THREAD_LOCAL bool ggscope_thread_is_busy;

/* Whether a call from `caller` is to be traced: a trace was asked for, the thread is not busy, and the caller's ggml is
 * the one that is traced, which is the first one seen. These functions leave errno alone. */
bool ggscope_session_bind(const void *caller);
/* Starts or joins the recording, when the first graph arrives. False if there is none to be had. */
bool ggscope_session_open(void);
bool ggscope_session_is_open(void);

/* Binds and opens for a program that linked the tracer in. GGSCOPE_ERR_MISSING if no trace was asked for. */
enum ggscope_status ggscope_session_start(const char *path, ggscope_resolver resolve, void *user,
                                          struct ggscope_error *err);

/* Stops tracing, with one warning. */
void ggscope_session_give_up(const char *why);

#endif
