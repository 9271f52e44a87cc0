/* Symbol interposition: hooking other libraries' functions through the dynamic loader. For preloaded libraries. */
#ifndef GGSCOPE_OS_INTERPOSE_H
#define GGSCOPE_OS_INTERPOSE_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "os/loader.h"

#define GGSCOPE_HOOK __attribute__((visibility("default")))
#define GGSCOPE_CALLER __builtin_return_address(0)

/* The library is loaded with the program, so its thread-local variables can use the model that costs one load. */
#define GGSCOPE_THREAD_LOCAL _Thread_local __attribute__((tls_model("initial-exec")))

#define GGSCOPE_MAX_SCOPES 16

typedef void (*ggscope_os_function)(void);

/* A function that this library interposes. Give only the name. */
struct ggscope_os_interposed {
    const char *name;
    _Atomic(ggscope_os_function) global;
    /* Libraries opened with RTLD_LOCAL may each have their own copy, as NumPy has of BLAS. */
    struct ggscope_os_scope {
        uintptr_t start;
        uintptr_t end;
        _Atomic(ggscope_os_function) function;
    } scopes[GGSCOPE_MAX_SCOPES];
    atomic_size_t scope_count;
};

/* What the code at `caller` would have called without this library, or NULL. Leaves errno alone. */
ggscope_os_function ggscope_os_interposed_find(struct ggscope_os_interposed *interposed, const void *caller);
/* The same, but where there is none it ends the program as the loader would have. */
ggscope_os_function ggscope_os_interposed_require(struct ggscope_os_interposed *interposed, const void *caller);

/* Mostly there is one definition for all callers. Some hooks run for every node, so that case takes no call. */
static inline ggscope_os_function ggscope_os_interposed_real(struct ggscope_os_interposed *interposed,
                                                             const void *caller)
{
    ggscope_os_function global = atomic_load_explicit(&interposed->global, memory_order_acquire);

    return global && atomic_load_explicit(&interposed->scope_count, memory_order_relaxed) == 0
               ? global
               : ggscope_os_interposed_require(interposed, caller);
}

/* While it is set, calls that this library makes to its own hooks count as made from this address. */
extern GGSCOPE_THREAD_LOCAL const void *ggscope_os_thread_caller;

/* In a hook, declares `real` as the function that it interposes. */
#define GGSCOPE_REAL(function)                                              \
    static struct ggscope_os_interposed interposed = { .name = #function }; \
    __typeof__(function) *real = (__typeof__(function) *)ggscope_os_interposed_real(&interposed, GGSCOPE_CALLER)

bool ggscope_os_code_is_ours(const void *address);
bool ggscope_os_code_is_exported(const void *address);

/* A dlopen handle on the object that holds `address`, which from now on stays loaded; NULL if there is none. */
void *ggscope_os_object_pin(const void *address);

/* Start from { 0 }. */
struct ggscope_os_seen_objects {
    _Atomic uint64_t loaded, unloaded;
    atomic_size_t count;
};

/* Visits the objects that were loaded since the last call; after an unloading, or on two threads, some again. It does
 * nothing when it is called from `visit`, and leaves errno alone. */
void ggscope_os_objects_visit_new(struct ggscope_os_seen_objects *seen,
                                  void (*visit)(const struct ggscope_os_object *object));

/* Whether the object that holds `address` leaves it to the loader to find `name`. */
bool ggscope_os_object_imports(const void *address, const char *name);
/* Whether it does, and yet gets another definition than the first, as with RTLD_DEEPBIND. Where binding is lazy, that
 * may show only after the first call. */
bool ggscope_os_object_bypasses_hook(const void *address, const char *name);
#define GGSCOPE_OS_WHY_BYPASSED "it was opened with RTLD_DEEPBIND, so its calls pass the tracer by"
/* Whether its calls of `name` come to this library's hook. */
bool ggscope_os_object_calls_hook(const void *address, const char *name);

/* Whether the aligned word at `address` can be written to. It is left as it is. */
bool ggscope_os_word_is_writable(void *address);

/* Whether the loader binds `name` to this library, or to another preloaded one that can pass calls on. */
bool ggscope_os_hook_comes_first(const char *name);

/* ISO C has no cast between these. */
ggscope_os_function ggscope_os_function_at(void *address);
void *ggscope_os_function_address(ggscope_os_function function);

#endif
