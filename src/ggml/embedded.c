#include "ggml/embedded.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"

/* A message of ggml's allocator, which no stripping or garbage collection of sections removes. */
#define CORE_MESSAGE "not enough space in the context's memory pool"
/* A function that every ggml keeps, being too large to be inlined everywhere. */
#define CORE_FUNCTION "ggml_abort"
/* How the names of static variables within ggml_backend_cpu_reg begin. */
#define CPU_REG_VARIABLE "_ZZ20ggml_backend_cpu_regE"

const struct ggscope_obstacle ggscope_obstacle_stripped = {
    "has ggml linked in statically, and was stripped of its symbol table",
    "Use the file from before stripping, link it without -s, or build it with -DBUILD_SHARED_LIBS=ON.",
};

const struct ggscope_obstacle *ggscope_obstacle_to_preloading(const struct ggscope_os_executable *program)
{
    static const struct ggscope_obstacle privileged = {
        "gains privileges when it starts, which makes the loader ignore LD_PRELOAD",
        "Use a copy that has no setuid or setgid bit and no capabilities.",
    };
    static const struct ggscope_obstacle foreign = {
        "is built for another architecture or word size than ggscope",
        "Use a ggscope that was built for the same architecture.",
    };
    static const struct ggscope_obstacle is_static = {
        "is statically linked (-static) and takes no preloaded library",
        "Link it without -static; its ggml may stay static.",
    };
    return program->gains_privileges ? &privileged
           : program->is_foreign     ? &foreign
           : program->is_static      ? &is_static
                                     : NULL;
}

static void notice_core(const struct ggscope_os_symbol *symbol, void *found)
{
    size_t length = strlen(CORE_FUNCTION);
    if (strncmp(symbol->name, CORE_FUNCTION, length) == 0 && (!symbol->name[length] || symbol->name[length] == '.'))
        *(bool *)found = true;
}

static bool names_core(const struct ggscope_os_executable *file, enum ggscope_os_symbol_table table)
{
    bool found = false;
    if (ggscope_os_symbols_mention(file, table, CORE_FUNCTION))
        ggscope_os_symbols_visit(file, table, notice_core, &found);
    return found;
}

enum ggscope_embedding ggscope_embedding_of(const struct ggscope_os_executable *file)
{
    /* ggml starts a debugger with execlp. Few libraries import that, so few are searched. */
    if (!file->is_binary || (!file->is_static && !file->is_foreign &&
                             !ggscope_os_symbols_mention(file, GGSCOPE_OS_DYNAMIC_SYMBOLS, "execlp")))
        return GGSCOPE_EMBEDDING_NONE;
    if (names_core(file, GGSCOPE_OS_ALL_SYMBOLS) || names_core(file, GGSCOPE_OS_DYNAMIC_SYMBOLS))
        return GGSCOPE_EMBEDDING_NAMED;
    if (!ggscope_os_executable_contains(file, CORE_MESSAGE) ||
        ggscope_os_executable_contains(file, ggscope_obstacle_stripped.why))
        return GGSCOPE_EMBEDDING_NONE; /* the second is ggscope itself, which holds the message too */
    return ggscope_os_executable_contains(file, "github.com/ollama/ollama") ? GGSCOPE_EMBEDDING_OLLAMA
                                                                            : GGSCOPE_EMBEDDING_STRIPPED;
}

bool ggscope_file_uses_ggml(const struct ggscope_os_executable *file)
{
    const char *library;
    for (size_t i = 0; (library = ggscope_os_needed_library(file, i)); i++) {
        if (ggscope_starts_with(library, "libggml") || ggscope_starts_with(library, "libllama") ||
            ggscope_starts_with(library, "libwhisper") || ggscope_starts_with(library, "libstable-diffusion"))
            return true;
    }
    return ggscope_embedding_of(file) != GGSCOPE_EMBEDDING_NONE;
}

/* ---- Symbols ---- */

/* The name in the source, or NULL. Of compilers' suffixes, only these two mean the function itself and not a part of it
 * or a copy with other parameters. */
static const char *plain_name(const char *name, size_t *length)
{
    const char *suffix = name + strcspn(name, ".");
    *length = (size_t)(suffix - name);
    if (*suffix && !ggscope_starts_with(suffix, ".lto_priv.") && !ggscope_starts_with(suffix, ".llvm."))
        return NULL;
    if (*suffix && strchr(strchr(suffix + 1, '.') + 1, '.'))
        return NULL;
    if (!ggscope_starts_with(name, "_Z"))
        return name;
    if (ggscope_starts_with(name, CPU_REG_VARIABLE))
        name += strlen(CPU_REG_VARIABLE) - strlen("_Z");
    char *rest = NULL;
    *length = strtoul(name + (name[2] == 'L' ? 3 : 2), &rest, 10);
    return rest <= suffix && *length <= (size_t)(suffix - rest) ? rest : NULL;
}

struct reading {
    const struct ggscope_os_object *object;
    struct ggscope_embedded *embedded;
    bool failed;
};

static void keep(const struct ggscope_os_symbol *symbol, void *user)
{
    struct reading *reading = user;
    struct ggscope_embedded *embedded = reading->embedded;
    size_t length = 0;
    const char *name = plain_name(symbol->name, &length);
    uintptr_t address = reading->object->bias + symbol->offset;
    if (!name || length < 5 || address < embedded->start || address >= embedded->end ||
        symbol->size > embedded->end - address)
        return;
    if (!ggscope_starts_with(name, "ggml_") && !ggscope_starts_with(name, "gguf_") &&
        !ggscope_starts_with(name, "GGML_") && !ggscope_starts_with(name, "type_traits"))
        return;
    /* A C++ overload is not the C function of that name. */
    if (symbol->is_function && name != symbol->name && symbol->name[2] != 'L' && !strchr(symbol->name, '.'))
        return;
    char *copy =
        GGSCOPE_RESERVE(embedded->symbols, embedded->capacity, embedded->count + 1) ? strndup(name, length) : NULL;
    if (copy)
        embedded->symbols[embedded->count++] = (struct ggscope_embedded_symbol){
            .name = copy,
            .address = (void *)address,
            .size = symbol->size,
            .is_function = symbol->is_function,
            .is_mangled = name != symbol->name,
        };
    reading->failed |= !copy;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct ggscope_embedded_symbol *)a)->name, ((const struct ggscope_embedded_symbol *)b)->name);
}

static int compare_symbols(const void *a, const void *b)
{
    int order = compare_names(a, b);
    return order ? order
                 : ((const struct ggscope_embedded_symbol *)a)->is_mangled -
                       ((const struct ggscope_embedded_symbol *)b)->is_mangled;
}

bool ggscope_embedded_read(const struct ggscope_os_object *object, const struct ggscope_os_executable *file,
                           struct ggscope_embedded *out)
{
    struct reading reading = { object, out, false };
    *out = (struct ggscope_embedded){ .start = object->start, .end = object->end };
    ggscope_os_symbols_visit(
        file, names_core(file, GGSCOPE_OS_ALL_SYMBOLS) ? GGSCOPE_OS_ALL_SYMBOLS : GGSCOPE_OS_DYNAMIC_SYMBOLS, keep,
        &reading);
    if (out->count > 0)
        qsort(out->symbols, out->count, sizeof *out->symbols, compare_symbols);
    return !reading.failed;
}

const struct ggscope_embedded_symbol *ggscope_embedded_find(const struct ggscope_embedded *embedded, const char *name)
{
    const struct ggscope_embedded_symbol key = { .name = (char *)name };
    const struct ggscope_embedded_symbol *found =
        embedded->count ? bsearch(&key, embedded->symbols, embedded->count, sizeof key, compare_names) : NULL;
    while (found && found > embedded->symbols && compare_names(found - 1, found) == 0)
        found--;
    return found;
}

void *ggscope_embedded_address(const struct ggscope_embedded *embedded, const char *name)
{
    const struct ggscope_embedded_symbol *symbol = ggscope_embedded_find(embedded, name);
    return symbol ? symbol->address : NULL;
}

bool ggscope_embedded_backend_of(const struct ggscope_embedded *embedded, const struct ggscope_embedded_symbol *symbol,
                                 const char *ending, char word[32])
{
    int length = 0;
    char compute[80];
    if (!symbol->is_function || sscanf(symbol->name, "ggml_backend_%31[a-z0-9]_%n", word, &length) != 1 || !length ||
        strcmp(symbol->name + length, ending) != 0)
        return false;
    snprintf(compute, sizeof compute, "ggml_backend_%s_graph_compute", word);
    return strcmp(word, "sched") != 0 && ggscope_embedded_find(embedded, compute);
}

static void *find_substitute(const struct ggscope_substitute *row, const char *name)
{
    while (row->name && strcmp(row->name, name) != 0)
        row++;
    for (size_t i = 0; i < GGSCOPE_COUNT(row->needs); i++) {
        if (row->needs[i] && !*row->needs[i])
            return NULL;
    }
    return (void *)row->function;
}

void *ggscope_embedded_resolve(const char *symbol, void *embedded)
{
    const struct ggscope_embedded_symbol *own = ggscope_embedded_find(embedded, symbol);
    if (own && !own->is_mangled)
        return own->address;
    if (ggscope_starts_with(symbol, "ggml_backend_") || ggscope_starts_with(symbol, "ggml_gallocr_"))
        return find_substitute(ggscope_backend_substitutes(embedded), symbol);
    void *substitute = find_substitute(ggscope_tensor_substitutes(embedded), symbol);
    return substitute ? substitute : find_substitute(ggscope_context_substitutes, symbol);
}
