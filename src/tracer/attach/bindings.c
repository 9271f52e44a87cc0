/* The way in for bindings such as Python's ctypes. They ask dlsym for ggml's functions by library, which bypasses the
 * preloaded hooks, so they are given wrappers that lead to the tracer. */
#include <dlfcn.h>
#include <errno.h>
#include <string.h>

#include "base/array.h"
#include "tracer/core/session.h"

/* The arguments of every hook travel in registers, so one signature serves them all. */
typedef intptr_t (*any_function)(intptr_t, intptr_t, intptr_t, intptr_t, intptr_t);

struct wrapper {
    const char *symbol;
    any_function function;
    _Atomic(void *) target; /* the first that was looked up; another ggml's is handed out as it is */
    _Atomic(void *) hook;
};

static intptr_t call(const struct wrapper *wrapper, intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e)
{
    const void *outer = ggscope_os_thread_caller;
    int saved_errno = errno;
    /* The hook would call a global definition, which may be another ggml's or another tool's. */
    void *global = dlsym(RTLD_NEXT, wrapper->symbol);
    void *function = global && global != wrapper->target ? wrapper->target : wrapper->hook;

    dlerror();
    errno = saved_errno;
    ggscope_os_thread_caller = wrapper->target;

    intptr_t result = ((any_function)ggscope_os_function_at(function))(a, b, c, d, e);
    ggscope_os_thread_caller = outer;
    return result;
}

#define X(result, name, parameters, arguments, caller) caller(name)
#define GGML(name)
#define PROGRAM(name)                                                                       \
    static struct wrapper name##_wrapper;                                                   \
    static intptr_t call_##name(intptr_t a, intptr_t b, intptr_t c, intptr_t d, intptr_t e) \
    {                                                                                       \
        return call(&name##_wrapper, a, b, c, d, e);                                        \
    }                                                                                       \
    static struct wrapper name##_wrapper = { .symbol = "ggml_" #name, .function = call_##name };
#include "tracer/hooks.def"
#undef PROGRAM

static struct wrapper *find_wrapper(const char *symbol)
{
#define X(result, name, parameters, arguments, caller) caller(name)
#define PROGRAM(name) &name##_wrapper,
    static struct wrapper *const wrappers[] = {
#include "tracer/hooks.def"
    };

    for (size_t i = 0; i < GGSCOPE_COUNT(wrappers); i++) {
        if (strcmp(symbol, wrappers[i]->symbol) == 0)
            return wrappers[i];
    }
    return NULL;
}

static bool wants_symbol(const char *symbol, const void *caller)
{
    (void)caller;
    return find_wrapper(symbol) != NULL;
}

static void *replace_symbol(const char *symbol, void *found)
{
    struct wrapper *wrapper = find_wrapper(symbol);
    void *first = NULL;

    if (!wrapper->hook)
        wrapper->hook = dlsym(ggscope_os_object_pin(wrapper), symbol);
    if (atomic_compare_exchange_strong(&wrapper->target, &first, found))
        ggscope_os_object_pin(found);
    if (wrapper->target == found)
        return ggscope_os_function_address((ggscope_os_function)wrapper->function);
    if (ggscope_session_is_open())
        ggscope_session_bind(found); /* for its note on a second ggml */
    return found;
}

const struct ggscope_way_in ggscope_way_in_bindings = { .wants_symbol = wants_symbol,
                                                        .replace_symbol = replace_symbol };
