/* Standing in for other libraries' functions, with the GNU dynamic loader. */
#ifndef GGSCOPE_TRACER_ATTACH_SYMBOLS_H
#define GGSCOPE_TRACER_ATTACH_SYMBOLS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GGSCOPE_HOOK __attribute__((visibility("default")))
#define GGSCOPE_CALLER __builtin_return_address(0)

/* The library is loaded with the program, so its thread-local variables can use the model that costs one load. */
#define GGSCOPE_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define GGSCOPE_MAX_SCOPES 16

typedef void (*ggscope_function)(void);

/* A function that this library hides. Give only the name. */
struct ggscope_hidden {
    const char *name;
    _Atomic(ggscope_function) global;
    /* Libraries opened with RTLD_LOCAL may each have their own copy, as NumPy has of BLAS. */
    struct ggscope_scope {
        uintptr_t start;
        uintptr_t end;
        _Atomic(ggscope_function) function;
    } scopes[GGSCOPE_MAX_SCOPES];
    atomic_size_t scope_count;
};

/* What the code at `caller` would have called without this library, or NULL. Leaves errno alone. */
ggscope_function ggscope_hidden_find(struct ggscope_hidden *hidden, const void *caller);
/* The same, but where there is none it ends the program as the loader would have. */
ggscope_function ggscope_hidden_require(struct ggscope_hidden *hidden, const void *caller);

/* While it is set, calls that this library makes to its own hooks count as made from this address. */
extern GGSCOPE_THREAD_LOCAL const void *ggscope_thread_caller;

/* In a hook, declares `real` as the function that it hides. */
#define GGSCOPE_REAL(function)                                   \
    static struct ggscope_hidden hidden = { .name = #function }; \
    __typeof__(function) *real = (__typeof__(function) *)ggscope_hidden_require(&hidden, GGSCOPE_CALLER)

bool ggscope_code_is_ours(const void *address);

/* A dlopen handle on the object that holds `address`, which from now on stays loaded; NULL if there is none. */
void *ggscope_object_pin(const void *address);

/* Whether the object that holds `address` leaves it to the loader to find `name`, so that a hook can see the calls. */
bool ggscope_object_imports(const void *address, const char *name);

/* Whether the loader binds `name` to this library, or to another preloaded one that can pass calls on. */
bool ggscope_hook_comes_first(const char *name);

/* ISO C has no cast between these. */
ggscope_function ggscope_function_at(void *address);
void *ggscope_function_address(ggscope_function function);

#endif
