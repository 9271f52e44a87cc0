#include "os/interpose.h"

#include <dlfcn.h>
#include <errno.h>
#include <linux/futex.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "os/imports.h"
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

void ggscope_os_objects_visit_new(struct ggscope_os_seen_objects *seen,
                                  void (*visit)(const struct ggscope_os_object *object))
{
    static GGSCOPE_THREAD_LOCAL bool is_visiting;
    uint64_t loaded, unloaded;
    struct ggscope_os_object object;

    ggscope_os_object_changes(&loaded, &unloaded);
    if (loaded == seen->loaded || is_visiting)
        return;

    int saved_errno = errno;
    size_t index = unloaded == seen->unloaded ? seen->count : 0;
    is_visiting = true;
    for (; ggscope_os_object_get(index, &object); index++)
        visit(&object);
    is_visiting = false;
    seen->count = index;
    seen->unloaded = unloaded;
    seen->loaded = loaded;
    errno = saved_errno;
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

/* `version` may be NULL. A definition that has none suits any, as it does for the loader. */
static void *find_version(void *handle, const char *name, const char *version)
{
    void *address = dlsym(handle, name);

    return version && address && ggscope_os_code_has_versions(address) ? dlvsym(handle, name, version) : address;
}

/* Searches the object and what it links to. On success they stay loaded, so that the result can be kept. */
static ggscope_os_function find_from(const struct ggscope_os_object *object, const char *name, const char *version)
{
    void *handle = ggscope_os_library_open(object->path, GGSCOPE_OS_IF_LOADED);
    void *address = handle ? find_version(handle, name, version) : NULL;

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
        function = find_from(object, name, NULL);
    for (size_t i = 0; !function && ggscope_os_object_get(i, object); i++)
        function = find_from(object, name, NULL);
    return function;
}

static ggscope_os_function resolve(struct ggscope_os_interposed *interposed, const void *caller)
{
    struct ggscope_os_object object;
    struct ggscope_os_import import = { 0 };
    void *first = dlsym(RTLD_NEXT, interposed->name);

    if (first && !ggscope_os_code_has_versions(first)) {
        ggscope_os_object_pin(first);
        atomic_store(&interposed->global, ggscope_os_function_at(first));
        return ggscope_os_function_at(first);
    }

    /* Each caller may want another version, as of CUDA's runtime. */
    bool has_object = ggscope_os_object_at(caller, &object);
    if (has_object)
        ggscope_os_import_find(&object, interposed->name, &import);

    void *global = first ? find_version(RTLD_NEXT, interposed->name, import.version) : NULL;
    ggscope_os_function function = ggscope_os_function_at(global);
    ggscope_os_object_pin(global);
    if (!function && has_object)
        function = find_from(&object, interposed->name, import.version);
    if (!function)
        return find_anywhere(interposed->name, &object);
    if (has_object)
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

static void *first_definition(const char *name)
{
    /* From this library, which is linked with -Bsymbolic, RTLD_DEFAULT would always find its own. */
    void *program = dlopen(NULL, RTLD_LAZY);

    return program ? dlsym(program, name) : NULL;
}

bool ggscope_os_hook_comes_first(const char *name)
{
    void *first = first_definition(name);
    const char *preloaded = getenv("LD_PRELOAD");
    Dl_info info;

    if (!first || !dladdr(first, &info))
        return false;
    const char *file = basename(info.dli_fname);
    return ggscope_os_code_is_ours(first) || (preloaded && file[0] && strstr(preloaded, file));
}

bool ggscope_os_object_imports(const void *address, const char *name)
{
    struct ggscope_os_object object;
    struct ggscope_os_import import;

    return ggscope_os_object_at(address, &object) && ggscope_os_import_find(&object, name, &import);
}

bool ggscope_os_object_bypasses_hook(const void *address, const char *name)
{
    struct ggscope_os_object object;
    struct ggscope_os_import import;

    if (!ggscope_os_object_at(address, &object) || !ggscope_os_import_find(&object, name, &import) || !import.target)
        return false;
    return !ggscope_os_code_is_ours(import.target) && import.target != first_definition(name);
}

bool ggscope_os_object_calls_hook(const void *address, const char *name)
{
    return ggscope_os_object_imports(address, name) && ggscope_os_hook_comes_first(name) &&
           !ggscope_os_object_bypasses_hook(address, name);
}

/* The kernel does an atomic OR with 0 there, and fails instead of faulting. */
bool ggscope_os_word_is_writable(void *address)
{
    uint32_t unused = 0;

    return syscall(SYS_futex, &unused, FUTEX_WAKE_OP_PRIVATE, 0, NULL, address,
                   FUTEX_OP(FUTEX_OP_OR, 0, FUTEX_OP_CMP_EQ, 0)) >= 0 ||
           errno != EFAULT;
}
