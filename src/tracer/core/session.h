/* The tracer's state in one process: which clients want it, and the ggml that it is bound to. */
#ifndef GGSCOPE_TRACER_CORE_SESSION_H
#define GGSCOPE_TRACER_CORE_SESSION_H

#include "os/interpose.h"
#include "tracer/core/client.h"
#include "tracer/hooks.h"

/* Runs `function` on the variable when it goes out of scope, also when one of ggml's C++ exceptions passes through. */
#define GGSCOPE_CLEANUP(function) __attribute__((cleanup(function)))

/* Read-only once the session is open; `ggml`, once it is bound. */
struct ggscope_session {
    struct ggscope_ggml ggml;
    const char *trace_path; /* while ggscope_session_start runs: the file that the program asks for, or NULL */
    bool needs_nodes;       /* some client does */
    void *cpu_reg;          /* ggml_backend_cpu_reg, where the loader cannot find it; or NULL */
    bool is_timed;
    bool times_all; /* every launch of every run is timed */
    bool steps_all;
    bool misses_splits; /* no way in sees the splits that ggml's core gives to backends */
    bool needs_tables;  /* they are seen only through the backends' tables */
    /* The program loads modules with a core of its own, as ollama does, whose calls come to no hook. */
    atomic_bool has_own_core;
};

extern struct ggscope_session ggscope_session;
extern const struct ggscope_way_in *const ggscope_ways_in[]; /* ends in NULL */

/* The `caller` of a call that is known to be to the ggml that is bound. */
#define GGSCOPE_BOUND_CALLER ((const void *)&ggscope_session)

/* Set while a thread is in a graph or a copy, so that what ggml calls from there is passed straight on. */
extern GGSCOPE_THREAD_LOCAL bool ggscope_thread_is_busy;

#define GGSCOPE_NOTE_SECOND_GGML "A process has more than one ggml loaded. Only the one that it used first is traced."

/* As the tracer is loaded: if the environment asks for any client, settles on those and tells them. */
bool ggscope_session_prepare(void);

/* Whether a call from `caller` is to be traced: a client is wanted, the thread is not busy, and the caller's ggml is
 * the one that is traced, which is the first one seen. These functions leave errno alone. */
bool ggscope_session_bind(const void *caller);
/* For a way in that has a resolver of its own: binds with that, unless a ggml is bound already. Tells whether one is.
 * If binding fails, `advice` follows the reason. */
bool ggscope_session_bind_with(ggscope_resolver resolve, void *user, const char *advice);
/* Like ggscope_session_bind, for a call that brings a graph. The first opens the session, which starts the clients. */
bool ggscope_session_enter(const void *caller);
bool ggscope_session_is_open(void);
bool ggscope_session_needs_nodes(void);

/* For `attach`: a function of the ggml that is being bound, or NULL. */
void *ggscope_session_lookup(const char *symbol);
/* Shows a backend to the ways in. False if its splits will be missed. */
bool ggscope_session_meet(struct ggml_backend *backend);

/* Binds and opens for a program that linked the tracer in. GGSCOPE_ERR_MISSING if no trace was asked for. */
enum ggscope_status ggscope_session_start(const char *path, ggscope_resolver resolve, void *user,
                                          struct ggscope_error *err);

#define ggscope_session_note(text) GGSCOPE_EMIT(note, text, false)
#define ggscope_session_footnote(text) GGSCOPE_EMIT(note, text, true)

/* Whether the bound ggml has `features`, beyond GGSCOPE_FEATURES_TRACING. If not, a note says what `purpose` lacks. */
bool ggscope_session_can(unsigned features, const char *purpose);

/* Stops tracing, with one warning. */
void ggscope_session_give_up(const char *why);

#endif
