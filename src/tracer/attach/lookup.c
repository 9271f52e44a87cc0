/* The hook on dlsym, through which a way in can replace what the program looks up in a library.
 *
 * What dlsym finds depends on its return address, so every other request must reach it by a tail call. The build
 * optimises this file for that reason, and architectures that may not make such a call go without. */
#include <dlfcn.h>

#include "os/interpose.h"
#include "tracer/attach/start.h"
#include "tracer/hooks.h"

#if defined(__GLIBC__) && defined(__LP64__) && defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#elif defined(__GLIBC__) && defined(__aarch64__)
#define DLSYM_VERSION "GLIBC_2.17"
#endif

#ifdef DLSYM_VERSION

typedef void *(*lookup_function)(void *library, const char *name);

/* The tracer and libggscope-apply.so both have this hook, and the one that comes first passes requests to the other. */
GGSCOPE_HOOK void *ggscope_dlsym(void *restrict library, const char *restrict name)
    __attribute__((alias("dlsym"), nothrow, leaf, nonnull(2)));

static lookup_function find_next(lookup_function real)
{
    static _Atomic(lookup_function) next;

    if (!next) {
        void *address = real(RTLD_NEXT, "ggscope_dlsym");
        dlerror();
        next = address ? (lookup_function)ggscope_os_function_at(address) : real;
    }
    return next;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
GGSCOPE_HOOK void *dlsym(void *restrict library, const char *restrict name)
{
    static _Atomic(void *) address;

    if (!address)
        address = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);

    lookup_function real = (lookup_function)ggscope_os_function_at(address);
    if (library != RTLD_NEXT && !ggscope_os_code_is_ours(GGSCOPE_CALLER)) {
        ggscope_start_notice_libraries();
        real = find_next(real);
    }
    /* Sanitizers ask for RTLD_NEXT before even strcmp works. */
    const struct ggscope_way_in *way =
        library == RTLD_NEXT || library == RTLD_DEFAULT ? NULL : ggscope_start_find_way_in(name, GGSCOPE_CALLER);
    if (!way)
        return real(library, name);

    void *found = real(library, name);
    return found && !ggscope_os_code_is_ours(found) ? way->replace_symbol(name, found) : found;
}

#endif
