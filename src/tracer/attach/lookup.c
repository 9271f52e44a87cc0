/* The hook on dlsym, through which a way in can replace what the program looks up in a library.
 *
 * What dlsym finds depends on its return address, so every other request must reach it by a tail call. The build
 * optimises this file for that reason, and architectures that may not make such a call go without. */
#include <dlfcn.h>

#include "base/array.h"
#include "tracer/attach/start.h"
#include "tracer/core/session.h"

#if defined(__GLIBC__) && defined(__LP64__) && defined(__x86_64__)
#define DLSYM_VERSION "GLIBC_2.2.5"
#elif defined(__GLIBC__) && defined(__aarch64__)
#define DLSYM_VERSION "GLIBC_2.17"
#endif

#ifdef DLSYM_VERSION

static const struct ggscope_way_in *find_way_in(const char *symbol, const void *caller)
{
    for (const struct ggscope_way_in *const *way = ggscope_ways_in; *way; way++) {
        if ((*way)->wants_symbol && (*way)->wants_symbol(symbol, caller))
            return !ggscope_os_code_is_ours(caller) && ggscope_session_needs_nodes() ? *way : NULL;
    }
    return NULL;
}

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name) */
GGSCOPE_HOOK void *dlsym(void *restrict library, const char *restrict name)
{
    static _Atomic(void *) address;

    if (!address)
        address = dlvsym(RTLD_NEXT, "dlsym", DLSYM_VERSION);

    void *(*real)(void *, const char *) = (void *(*)(void *, const char *))ggscope_os_function_at(address);
    if (library != RTLD_NEXT && !ggscope_os_code_is_ours(GGSCOPE_CALLER))
        ggscope_start_notice_libraries();
    /* Sanitizers ask for RTLD_NEXT before even strcmp works. */
    const struct ggscope_way_in *way =
        library == RTLD_NEXT || library == RTLD_DEFAULT ? NULL : find_way_in(name, GGSCOPE_CALLER);
    if (!way)
        return real(library, name);

    void *found = real(library, name);
    return found && !ggscope_os_code_is_ours(found) ? way->replace_symbol(name, found) : found;
}

#endif
