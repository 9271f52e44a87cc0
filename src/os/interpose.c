#include "os/interpose.h"

#include <dlfcn.h>
#include <errno.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/loader.h"

/* After a tail call the return address says nothing of who called. Most likely it was this function. */
static GGSCOPE_THREAD_LOCAL ggscope_os_function last_local;

GGSCOPE_THREAD_LOCAL const void *ggscope_os_thread_caller;

ggscope_os_function ggscope_os_function_at(void *address)
{
    ggscope_os_function function;

    memcpy(&function, &address, sizeof function);
    return function;
}

void *ggscope_os_function_address(ggscope_os_function function)
{
    void *address;

    memcpy(&address, &function, sizeof address);
    return address;
}

void *ggscope_os_object_pin(const void *address)
{
    struct ggscope_os_object object;

    return ggscope_os_object_at(address, &object) ? ggscope_os_library_open(object.path, GGSCOPE_OS_IF_LOADED) : NULL;
}

bool ggscope_os_code_is_exported(const void *address)
{
    Dl_info info;

    return dladdr(address, &info) && info.dli_sname;
}

bool ggscope_os_code_is_ours(const void *address)
{
    /* The linker's names for where this library begins, and where its code ends. */
    extern const char start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
    extern const char end[] __asm__("__etext") __attribute__((visibility("hidden")));

    return (uintptr_t)address >= (uintptr_t)start && (uintptr_t)address < (uintptr_t)end;
}

/* Searches the object and what it links to. On success they stay loaded, so that the result can be kept. */
static ggscope_os_function find_from(const struct ggscope_os_object *object, const char *name)
{
    void *handle = ggscope_os_library_open(object->path, GGSCOPE_OS_IF_LOADED);
    void *address = handle ? dlsym(handle, name) : NULL;

    if (address && !ggscope_os_code_is_ours(address))
        return ggscope_os_function_at(address);
    ggscope_os_library_close(handle);
    return NULL;
}

static void remember(struct ggscope_os_interposed *interposed, const struct ggscope_os_object *object,
                     ggscope_os_function function)
{
    if (atomic_load(&interposed->scope_count) >= GGSCOPE_MAX_SCOPES)
        return;

    size_t index = atomic_fetch_add(&interposed->scope_count, 1);
    if (index < GGSCOPE_MAX_SCOPES) {
        interposed->scopes[index].start = object->start;
        interposed->scopes[index].end = object->end;
        atomic_store(&interposed->scopes[index].function, function);
    }
}

static ggscope_os_function find_anywhere(const char *name, struct ggscope_os_object *object)
{
    ggscope_os_function function = NULL;

    if (ggscope_os_object_at(ggscope_os_function_address(last_local), object))
        function = find_from(object, name);
    for (size_t i = 0; !function && ggscope_os_object_get(i, object); i++)
        function = find_from(object, name);
    return function;
}

static ggscope_os_function resolve(struct ggscope_os_interposed *interposed, const void *caller)
{
    struct ggscope_os_object object;
    void *global = dlsym(RTLD_NEXT, interposed->name);

    if (global) {
        ggscope_os_object_pin(global);
        atomic_store(&interposed->global, ggscope_os_function_at(global));
        return ggscope_os_function_at(global);
    }

    ggscope_os_function function = ggscope_os_object_at(caller, &object) ? find_from(&object, interposed->name) : NULL;
    if (!function)
        return find_anywhere(interposed->name, &object);
    remember(interposed, &object, function);
    return last_local = function;
}

ggscope_os_function ggscope_os_interposed_find(struct ggscope_os_interposed *interposed, const void *caller)
{
    size_t count = atomic_load_explicit(&interposed->scope_count, memory_order_relaxed);

    if (ggscope_os_thread_caller && ggscope_os_code_is_ours(caller))
        caller = ggscope_os_thread_caller;
    for (size_t i = 0; i < count && i < GGSCOPE_MAX_SCOPES; i++) {
        struct ggscope_os_scope *scope = &interposed->scopes[i];
        ggscope_os_function function = atomic_load_explicit(&scope->function, memory_order_acquire);

        if (function && (uintptr_t)caller >= scope->start && (uintptr_t)caller < scope->end)
            return last_local = function;
    }

    ggscope_os_function function = atomic_load_explicit(&interposed->global, memory_order_acquire);
    if (!function) {
        int saved_errno = errno;
        function = resolve(interposed, caller);
        dlerror();
        errno = saved_errno;
    }
    return function;
}

ggscope_os_function ggscope_os_interposed_require(struct ggscope_os_interposed *interposed, const void *caller)
{
    ggscope_os_function function = ggscope_os_interposed_find(interposed, caller);

    if (!function) {
        dprintf(STDERR_FILENO, "ggscope: the program called %s, which none of its libraries defines\n",
                interposed->name);
        _exit(127);
    }
    return function;
}

bool ggscope_os_hook_comes_first(const char *name)
{
    /* From this library, which is linked with -Bsymbolic, RTLD_DEFAULT would always find its own. */
    void *program = dlopen(NULL, RTLD_LAZY);
    void *first = program ? dlsym(program, name) : NULL;
    const char *preloaded = getenv("LD_PRELOAD");
    Dl_info info;

    if (!first || !dladdr(first, &info))
        return false;
    const char *file = basename(info.dli_fname);
    return ggscope_os_code_is_ours(first) || (preloaded && file[0] && strstr(preloaded, file));
}

/* ---- Relocations ---- */

static uintptr_t dynamic_value(const struct ggscope_os_object *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    }
    return 0;
}

/* Whether the loader has added the bias to these addresses depends on the architecture. */
static const void *dynamic_table(const struct ggscope_os_object *object, ElfW(Sxword) tag)
{
    uintptr_t address = dynamic_value(object, tag);

    return (const void *)(address && address < object->bias ? address + object->bias : address);
}

static bool relocates(const struct ggscope_os_object *object, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag,
                      const char *name)
{
    const ElfW(Rela) *relocations = dynamic_table(object, table_tag);
    const ElfW(Sym) *symbols = dynamic_table(object, DT_SYMTAB);
    const char *names = dynamic_table(object, DT_STRTAB);

    if (!relocations || !symbols || !names)
        return false;
    for (size_t i = dynamic_value(object, size_tag) / sizeof *relocations; i-- > 0;) {
        size_t symbol = ELF64_R_SYM(relocations[i].r_info);
        if (symbol != 0 && strcmp(names + symbols[symbol].st_name, name) == 0)
            return true;
    }
    return false;
}

bool ggscope_os_object_imports(const void *address, const char *name)
{
    struct ggscope_os_object object;

    return ggscope_os_object_at(address, &object) &&
           (relocates(&object, DT_JMPREL, DT_PLTRELSZ, name) || relocates(&object, DT_RELA, DT_RELASZ, name));
}
