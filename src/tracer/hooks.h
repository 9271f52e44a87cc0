/* Where the ways into a program meet the tracer. For ggml_NAME in hooks.def, a way in calls ggscope_on_NAME with ggml's
 * own function, the address that the call came from, and the arguments. That calls `real`, and preserves errno. */
#ifndef GGSCOPE_TRACER_HOOKS_H
#define GGSCOPE_TRACER_HOOKS_H

#include "ggml/binding.h"

struct ggml_cplan;
struct ggml_threadpool;

#define GGSCOPE_UNWRAP(...) __VA_ARGS__
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define X(result, name, parameters, ...)             \
    typedef result(*ggscope_real_##name) parameters; \
    result ggscope_on_##name(ggscope_real_##name real, const void *caller, GGSCOPE_UNWRAP parameters);
#define WIDE(name, parameters, arguments) X(void, name, parameters, arguments)
#include "tracer/hooks.def"
/* NOLINTEND(bugprone-macro-parentheses) */

/* A way into a program. Each member may be NULL. */
struct ggscope_way_in {
    /* Called once ggml is bound. Tells whether this way will see each split that ggml's core gives to a backend. */
    bool (*attach)(const struct ggscope_ggml *ggml);
    /* A hook has come across this backend, which may be about to get a graph. False if its splits will be missed. */
    bool (*meet_backend)(struct ggml_backend *backend);
    /* Whether to answer the dlsym that the code at `caller` makes, and the answer, given what the library has. */
    bool (*wants_symbol)(const char *symbol, const void *caller);
    void *(*replace_symbol)(const char *symbol, void *found);
};

#define GGSCOPE_WAY_IN(name) extern const struct ggscope_way_in ggscope_way_in_##name;
#include "tracer/parts.def"

#endif
