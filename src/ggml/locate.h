/* What the files that look for a build share. */
#ifndef GGSCOPE_GGML_LOCATE_H
#define GGSCOPE_GGML_LOCATE_H

#include <glob.h>

#include "base/text.h"

#define GGSCOPE_BASE_NAME "libggml-base"

/* The files that hold a ggml's core, one for each build. Start from { 0 }. */
struct ggscope_cores {
    struct ggscope_text paths; /* each ends in a NUL */
    size_t count;
};

/* Does nothing if the list has that file already, under any name. */
void ggscope_cores_add(struct ggscope_cores *cores, const char *path);

/* Whether a file's name is that of a shared core: libggml-base.so.0, or in a wheel libggml-base-319ad4fb.so.0.13.1. */
bool ggscope_is_shared_core(const char *path);
/* Whether the file has a static ggml, with or without symbols. */
bool ggscope_has_static_core(const char *path);

/* Expands `pattern` after `folder`, which is taken as it is. Free the matches with globfree. */
void ggscope_glob_below(const char *folder, const char *pattern, glob_t *matches);

/* Adds the core of each Python distribution in a site-packages folder; with `package`, only of the one that installed
 * the folder of that name. */
void ggscope_packages_search(const char *site_packages, const char *package, struct ggscope_cores *cores);
/* The same for every site-packages folder of a virtual environment or an install prefix. */
void ggscope_packages_search_prefix(const char *prefix, struct ggscope_cores *cores);
/* The Python that can load an extension module: that of its environment, or else the first on $PATH. */
bool ggscope_packages_find_python(const char *module, char *python, size_t capacity);

#endif
