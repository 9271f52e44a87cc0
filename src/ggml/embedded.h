/* A ggml that was linked statically into a program or a library, and its functions by that file's symbol table. */
#ifndef GGSCOPE_GGML_EMBEDDED_H
#define GGSCOPE_GGML_EMBEDDED_H

#include "ggml/binding.h"
#include "os/symbols.h"

enum ggscope_embedding {
    GGSCOPE_EMBEDDING_NONE,
    GGSCOPE_EMBEDDING_NAMED, /* by the symbol table, or by what the file exports */
    GGSCOPE_EMBEDDING_STRIPPED,
    GGSCOPE_EMBEDDING_OLLAMA /* stripped too, but its backend modules come with a shared ggml */
};

/* Whether the file has a ggml of its own. Quick for one that has none, and allocates nothing. */
enum ggscope_embedding ggscope_embedding_of(const struct ggscope_os_executable *file);
/* Whether the file has a ggml, or names a shared one or a library that is known to use it. Allocates nothing. */
bool ggscope_file_uses_ggml(const struct ggscope_os_executable *file);

#define GGSCOPE_EMBEDDED_ADVICE "the linker dropped functions; link the program without -flto and --gc-sections"

/* Why a file is out of reach, to follow its name, and what to do about it. */
struct ggscope_obstacle {
    const char *why, *cure;
};

extern const struct ggscope_obstacle ggscope_obstacle_stripped;
/* What keeps the loader from preloading a library into this program, or NULL. */
const struct ggscope_obstacle *ggscope_obstacle_to_preloading(const struct ggscope_os_executable *program);

struct ggscope_embedded_symbol {
    char *name; /* as in the source: without C++'s mangling, or the suffix that link-time optimisation adds */
    void *address;
    size_t size;
    bool is_function;
    bool is_mangled; /* a static one of a C++ file, as those in a backend's tables are */
};

/* It lasts as long as the process. */
struct ggscope_embedded {
    uintptr_t start, end; /* the memory of the program or library */
    struct ggscope_embedded_symbol *symbols;
    size_t count, capacity;
};

/* Reads ggml's symbols from `file`, which is that of the loaded `object`. False if memory ran out. */
bool ggscope_embedded_read(const struct ggscope_os_object *object, const struct ggscope_os_executable *file,
                           struct ggscope_embedded *out);
const struct ggscope_embedded_symbol *ggscope_embedded_find(const struct ggscope_embedded *embedded, const char *name);
/* NULL if there is no such symbol. */
void *ggscope_embedded_address(const struct ggscope_embedded *embedded, const char *name);
/* If the symbol is the function ggml_backend_WORD_`ending` of one of the backends, such as "vk", gives that word. */
bool ggscope_embedded_backend_of(const struct ggscope_embedded *embedded, const struct ggscope_embedded_symbol *symbol,
                                 const char *ending, char word[32]);

/* ggml's table of types, and unless `count` is NULL its length; NULL if it has no symbol. */
const struct ggml_type_traits *ggscope_embedded_type_table(const struct ggscope_embedded *embedded, size_t *count);
/* What ggml_is_empty answers. */
bool ggscope_tensor_is_empty(const struct ggml_tensor *tensor);

/* A ggscope_resolver, whose `user` is the struct ggscope_embedded. Where the linker dropped a function that only reads
 * a field or calls through a table, it gives a substitute. Those serve one ggml in a process: the last one asked. */
void *ggscope_embedded_resolve(const char *symbol, void *embedded);

/* The functions below check the layouts that substitutes rely on, and give a list that ends in a row with no name. */
struct ggscope_substitute {
    const char *name;
    void (*function)(void);
    const int *needs[3]; /* it works if none of these is 0 */
};

/* clang-format off */
#define GGSCOPE_SUBSTITUTE(name, ...) { "ggml_" #name, (void (*)(void))(name), { __VA_ARGS__ } }
/* clang-format on */

/* `context` has just had the two tensors made in it, and nothing else. NULL forgets an earlier check. */
void ggscope_context_substitutes_check(const struct ggscope_embedded *embedded, struct ggml_context *context,
                                       struct ggml_tensor *first, struct ggml_tensor *second);
/* Valid after ggscope_tensor_substitutes, which makes that check. */
extern const struct ggscope_substitute ggscope_context_substitutes[];
const struct ggscope_substitute *ggscope_tensor_substitutes(const struct ggscope_embedded *embedded);
const struct ggscope_substitute *ggscope_backend_substitutes(const struct ggscope_embedded *embedded);

#endif
