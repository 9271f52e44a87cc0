/* The symbol table in a program's or library's file, which also names what the file does not export. */
#ifndef GGSCOPE_OS_SYMBOLS_H
#define GGSCOPE_OS_SYMBOLS_H

#include "os/executable.h"
#include "os/loader.h"

struct ggscope_os_symbol {
    const char *name; /* lasts while the file is mapped */
    uintptr_t offset; /* its address, less the bias of the loaded object */
    size_t size;
    bool is_function;
};

enum ggscope_os_symbol_table {
    GGSCOPE_OS_ALL_SYMBOLS, /* a stripped file has none */
    GGSCOPE_OS_DYNAMIC_SYMBOLS
};

/* Visits the functions and variables that the file defines. A damaged table counts as an empty one. */
void ggscope_os_symbols_visit(const struct ggscope_os_executable *file, enum ggscope_os_symbol_table table,
                              void (*visit)(const struct ggscope_os_symbol *symbol, void *user), void *user);
/* Whether some name in the table holds `text`, be it defined or imported. Much faster than a visit. */
bool ggscope_os_symbols_mention(const struct ggscope_os_executable *file, enum ggscope_os_symbol_table table,
                                const char *text);

/* The name of the library that the file links to in place `index`; NULL past the last. */
const char *ggscope_os_needed_library(const struct ggscope_os_executable *file, size_t index);

/* The program or loaded library that came from this file, under any name. */
bool ggscope_os_object_of_file(const char *path, struct ggscope_os_object *out);
/* Maps the file that `object` was loaded from. False if it is gone, or another has taken its place. */
bool ggscope_os_object_map_file(const struct ggscope_os_object *object, struct ggscope_os_executable *out);

#endif
