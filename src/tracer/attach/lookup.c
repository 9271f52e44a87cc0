/* Bindings such as Python's ctypes ask dlsym for ggml's functions by library, which goes past every hook. So dlsym is
 * hooked too, and for a hooked function gives a stand-in that leads to the hook.
 *
 * What dlsym finds depends on its return address, so every other request must reach it by a tail call. The build
 * optimises this file for that reason, and architectures that may not make such a call go without. */
#include <dlfcn.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "tracer/core/session.h"

#if defined(__GLIBC__) && defined(__LP64__) && defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#elif defined(__GLIBC__) && defined(__aarch64__)
#define DLSYM_VERSION "GLIBC_2.17"
#endif

#ifdef DLSYM_VERSION

/* Each takes at most five integers or pointers, which travel in registers, so one signature serves them all. */
#define ENTRANCES(X)                          \
    X(ggml_backend_dev_init)                  \
    X(ggml_backend_free)                      \
    X(ggml_backend_graph_compute)             \
    X(ggml_backend_graph_compute_async)       \
    X(ggml_backend_sched_graph_compute)       \
    X(ggml_backend_sched_graph_compute_async) \
    X(ggml_backend_sched_set_eval_callback)   \
    X(ggml_backend_synchronize)               \
    X(ggml_backend_tensor_copy)               \
    X(ggml_backend_tensor_copy_async)         \
    X(ggml_backend_tensor_get)                \
    X(ggml_backend_tensor_get_async)          \
    X(ggml_backend_tensor_set)                \
    X(ggml_backend_tensor_set_async)          \
    X(ggml_graph_compute)

typedef intptr_t (*any_function)(intptr_t, intptr_t, intptr_t, intptr_t, intptr_t);
typedef void *(*dlsym_function)(void *, const char *);

struct entrance {
    const char *name;
    any_function stand_in;
    _Atomic(void *) target; /* the first that was looked up; another ggml's is handed out as it is */
    _Atomic(void *) hook;
};

static dlsym_function real_dlsym(void)
{
    static _Atomic(void *) address;

    if (!address)
        address = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);
    return (dlsym_function)ggscope_function_at(address);
}

static intptr_t enter(const struct entrance *entrance, intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e)
{
    const void *outer = ggscope_thread_caller;
    int saved_errno = errno;
    /* A hook would call a global definition, which may be another ggml's or another tool's. */
    void *global = real_dlsym()(RTLD_NEXT, entrance->name);
    void *function = global && global != entrance->target ? entrance->target : entrance->hook;

    dlerror();
    errno = saved_errno;
    ggscope_thread_caller = entrance->target;

    intptr_t result = ((any_function)ggscope_function_at(function))(a, b, c, d, e);
    ggscope_thread_caller = outer;
    return result;
}

#define DEFINE(function)                                                                            \
    static struct entrance function##_entrance;                                                     \
    static intptr_t function##_stand_in(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e) \
    {                                                                                               \
        return enter(&function##_entrance, a, b, c, d, e);                                          \
    }                                                                                               \
    static struct entrance function##_entrance = { .name = #function, .stand_in = function##_stand_in };
ENTRANCES(DEFINE)

#define LIST(function) &function##_entrance,
static struct entrance *const entrances[] = { ENTRANCES(LIST) };

static struct entrance *find_entrance(const char *name, const void *caller)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(entrances); i++) {
        if (strcmp(name, entrances[i]->name) == 0)
            return getenv(GGSCOPE_ENV_TRACE) && !ggscope_code_is_ours(caller) ? entrances[i] : NULL;
    }
    return NULL;
}

static void *look_up(struct entrance *entrance, void *library)
{
    void *found = real_dlsym()(library, entrance->name);
    void *first = NULL;

    if (!found || ggscope_code_is_ours(found))
        return found;
    if (!entrance->hook)
        entrance->hook = real_dlsym()(ggscope_object_pin(entrance), entrance->name);
    if (atomic_compare_exchange_strong(&entrance->target, &first, found))
        ggscope_object_pin(found);
    if (entrance->target == found)
        return ggscope_function_address((ggscope_function)entrance->stand_in);
    if (ggscope_session_is_open())
        ggscope_session_bind(found); /* for its note on a second ggml */
    return found;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
GGSCOPE_HOOK void *dlsym(void *restrict library, const char *restrict name)
{
    /* Sanitizers ask for RTLD_NEXT before even strcmp works. */
    struct entrance *entrance =
        library == RTLD_NEXT || library == RTLD_DEFAULT ? NULL : find_entrance(name, GGSCOPE_CALLER);

    if (entrance)
        return look_up(entrance, library);
    return real_dlsym()(library, name);
}

#endif
