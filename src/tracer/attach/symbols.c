#include "tracer/attach/symbols.h"

#include <dlfcn.h>
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

struct object {
    uintptr_t start;
    uintptr_t end;
    uintptr_t bias;
    const ElfW(Dyn) * dynamic;
    char path[PATH_MAX];
};

/* Finds the object that holds `address` or, if that is 0, the one after `skip` others. */
struct search {
    uintptr_t address;
    size_t skip;
    struct object *found;
};

/* After a tail call the return address says nothing of who called. Most likely it was this function. */
static GGSCOPE_THREAD_LOCAL ggscope_function last_local;

GGSCOPE_THREAD_LOCAL const void *ggscope_thread_caller;

ggscope_function ggscope_function_at(void *address)
{
    ggscope_function function;

    memcpy(&function, &address, sizeof function);
    return function;
}

void *ggscope_function_address(ggscope_function function)
{
    void *address;

    memcpy(&address, &function, sizeof address);
    return address;
}

static int examine(struct dl_phdr_info *info, size_t size, void *user)
{
    struct search *search = user;
    struct object *object = search->found;

    (void)size;
    object->start = UINTPTR_MAX;
    object->end = 0;
    object->bias = info->dlpi_addr;
    object->dynamic = NULL;
    for (int i = 0; i < info->dlpi_phnum; i++) {
        const ElfW(Phdr) *header = &info->dlpi_phdr[i];
        uintptr_t start = info->dlpi_addr + header->p_vaddr;

        if (header->p_type == PT_DYNAMIC)
            object->dynamic = (const ElfW(Dyn) *)start;
        if (header->p_type == PT_LOAD && start < object->start)
            object->start = start;
        if (header->p_type == PT_LOAD && start + header->p_memsz > object->end)
            object->end = start + header->p_memsz;
    }
    if (search->address ? search->address < object->start || search->address >= object->end : search->skip-- > 0)
        return 0;
    (void)snprintf(object->path, sizeof object->path, "%s", info->dlpi_name);
    return 1;
}

static bool find_object(const void *address, size_t skip, struct object *out)
{
    struct search search = { (uintptr_t)address, skip, out };

    return dl_iterate_phdr(examine, &search) == 1;
}

static void *open_object(const struct object *object)
{
    return dlopen(object->path[0] ? object->path : NULL, RTLD_LAZY | RTLD_NOLOAD);
}

void *ggscope_object_pin(const void *address)
{
    struct object object;

    return address && find_object(address, 0, &object) ? open_object(&object) : NULL;
}

bool ggscope_code_is_ours(const void *address)
{
    /* The linker's names for where this library begins, and where its code ends. */
    extern const char start[] __asm__("__ehdr_start") __attribute__((visibility("hidden")));
    extern const char end[] __asm__("__etext") __attribute__((visibility("hidden")));

    return (uintptr_t)address >= (uintptr_t)start && (uintptr_t)address < (uintptr_t)end;
}

/* Searches the object and what it links to. On success they stay loaded, so that the result can be kept. */
static ggscope_function find_from(const struct object *object, const char *name)
{
    void *handle = open_object(object);
    void *address = handle ? dlsym(handle, name) : NULL;

    if (address && !ggscope_code_is_ours(address))
        return ggscope_function_at(address);
    if (handle)
        dlclose(handle);
    return NULL;
}

static void remember(struct ggscope_hidden *hidden, const struct object *object, ggscope_function function)
{
    if (atomic_load(&hidden->scope_count) >= GGSCOPE_MAX_SCOPES)
        return;

    size_t index = atomic_fetch_add(&hidden->scope_count, 1);
    if (index < GGSCOPE_MAX_SCOPES) {
        hidden->scopes[index].start = object->start;
        hidden->scopes[index].end = object->end;
        atomic_store(&hidden->scopes[index].function, function);
    }
}

static ggscope_function find_anywhere(const char *name, struct object *object)
{
    ggscope_function function = NULL;

    if (last_local && find_object(ggscope_function_address(last_local), 0, object))
        function = find_from(object, name);
    for (size_t i = 0; !function && find_object(NULL, i, object); i++)
        function = find_from(object, name);
    return function;
}

static ggscope_function resolve(struct ggscope_hidden *hidden, const void *caller)
{
    struct object object;
    void *global = dlsym(RTLD_NEXT, hidden->name);

    if (global) {
        ggscope_object_pin(global);
        atomic_store(&hidden->global, ggscope_function_at(global));
        return ggscope_function_at(global);
    }

    ggscope_function function = caller && find_object(caller, 0, &object) ? find_from(&object, hidden->name) : NULL;
    if (!function)
        return find_anywhere(hidden->name, &object);
    remember(hidden, &object, function);
    return last_local = function;
}

ggscope_function ggscope_hidden_find(struct ggscope_hidden *hidden, const void *caller)
{
    size_t count = atomic_load_explicit(&hidden->scope_count, memory_order_relaxed);

    if (ggscope_thread_caller && ggscope_code_is_ours(caller))
        caller = ggscope_thread_caller;
    for (size_t i = 0; i < count && i < GGSCOPE_MAX_SCOPES; i++) {
        struct ggscope_scope *scope = &hidden->scopes[i];
        ggscope_function function = atomic_load_explicit(&scope->function, memory_order_acquire);

        if (function && (uintptr_t)caller >= scope->start && (uintptr_t)caller < scope->end)
            return last_local = function;
    }

    ggscope_function function = atomic_load_explicit(&hidden->global, memory_order_acquire);
    if (!function) {
        int saved_errno = errno;
        function = resolve(hidden, caller);
        dlerror();
        errno = saved_errno;
    }
    return function;
}

ggscope_function ggscope_hidden_require(struct ggscope_hidden *hidden, const void *caller)
{
    ggscope_function function = ggscope_hidden_find(hidden, caller);

    if (!function) {
        dprintf(STDERR_FILENO, "ggscope: the program called %s, which none of its libraries defines\n", hidden->name);
        _exit(127);
    }
    return function;
}

bool ggscope_hook_comes_first(const char *name)
{
    /* From this library, which is linked with -Bsymbolic, RTLD_DEFAULT would always find its own. */
    void *program = dlopen(NULL, RTLD_LAZY);
    void *first = program ? dlsym(program, name) : NULL;
    const char *preloaded = getenv("LD_PRELOAD");
    Dl_info info;

    if (!first || !dladdr(first, &info))
        return false;
    const char *file = basename(info.dli_fname);
    return ggscope_code_is_ours(first) || (preloaded && file[0] && strstr(preloaded, file));
}

/* ---- Relocations ---- */

static uintptr_t dynamic_value(const struct object *object, ElfW(Sxword) tag)
{
    for (const ElfW(Dyn) *entry = object->dynamic; entry && entry->d_tag != DT_NULL; entry++) {
        if (entry->d_tag == tag)
            return entry->d_un.d_ptr;
    }
    return 0;
}

/* Whether the loader has added the bias to these addresses depends on the architecture. */
static const void *dynamic_table(const struct object *object, ElfW(Sxword) tag)
{
    uintptr_t address = dynamic_value(object, tag);

    return (const void *)(address && address < object->bias ? address + object->bias : address);
}

static bool relocates(const struct object *object, ElfW(Sxword) table_tag, ElfW(Sxword) size_tag, const char *name)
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

bool ggscope_object_imports(const void *address, const char *name)
{
    struct object object;

    return address && find_object(address, 0, &object) &&
           (relocates(&object, DT_JMPREL, DT_PLTRELSZ, name) || relocates(&object, DT_RELA, DT_RELASZ, name));
}
