/* The dynamic loader: opening libraries, finding symbols, and what is loaded where. */
#ifndef GGSCOPE_OS_LOADER_H
#define GGSCOPE_OS_LOADER_H

#include <limits.h>

#include "base/text.h"

enum ggscope_os_open_mode {
    GGSCOPE_OS_LOCAL,
    GGSCOPE_OS_GLOBAL,   /* libraries that are opened later bind to its symbols */
    GGSCOPE_OS_IF_LOADED /* only finds a library that is in the process already */
};

/* `name` is a path or a soname, or "" for the program. NULL on failure. */
void *ggscope_os_library_open(const char *name, enum ggscope_os_open_mode mode);
void ggscope_os_library_close(void *library);
/* Searches `library` and what it links to; with NULL, the global scope. It can serve as a ggscope_resolver. */
void *ggscope_os_symbol(const char *name, void *library);
/* Why this thread's last call failed, or NULL. Reading it clears it, so the host program does not find it later. */
const char *ggscope_os_loader_error(void);

/* The program, or a library that is loaded into it. */
struct ggscope_os_object {
    uintptr_t start, end;                 /* all of its memory */
    uintptr_t segment_start, segment_end; /* the mapped part around the address that was asked for */
    uintptr_t bias;                       /* what the loader added to the addresses in its file */
    const void *dynamic;                  /* its ELF dynamic section */
    const void *segments;                 /* its ELF program headers */
    size_t segment_count;
    char path[PATH_MAX]; /* as it was opened; "" for the program */
};

bool ggscope_os_object_at(const void *address, struct ggscope_os_object *out);
/* In the order of loading, from 0. False past the last. */
bool ggscope_os_object_get(size_t index, struct ggscope_os_object *out);
/* How many objects have been loaded and unloaded so far. */
void ggscope_os_object_changes(uint64_t *loaded, uint64_t *unloaded);

/* The folders that the environment asks the loader to search, with colons between them; NULL if there are none. */
const char *ggscope_os_library_search_path(void);
/* Appends the folders that the system has registered with the loader, each followed by a colon. */
void ggscope_os_library_registered_folders(struct ggscope_text *folders);
/* The file that the loader would take for a soname. */
bool ggscope_os_library_find(const char *soname, char *path, size_t capacity);
/* The file that `program` would get for the library whose soname starts with `prefix`, without running it. Returns 0;
 * ENOENT if it links to none; ENOLINK if it does and the loader cannot find it; ENOEXEC if there is no way to ask. */
int ggscope_os_library_find_linked(const char *program, const char *prefix, char *path, size_t capacity);

/* Appends the "NAME=value" that preloads `library` after what the environment preloads: into a child, or with
 * `is_for_self` into a program that takes this process's place. */
void ggscope_os_preload_setting(const char *library, bool is_for_self, struct ggscope_text *setting);

#endif
