/* What a loaded object asks the dynamic loader for, read from its ELF tables. */
#ifndef GGSCOPE_OS_IMPORTS_H
#define GGSCOPE_OS_IMPORTS_H

#include "os/loader.h"

struct ggscope_os_import {
    const char *version; /* the one that it asks for, or NULL */
    const void *target;  /* where its calls go; NULL while the loader has yet to decide */
};

/* False if the object does not leave it to the loader to find `name`. */
bool ggscope_os_import_find(const struct ggscope_os_object *object, const char *name, struct ggscope_os_import *out);

/* Whether the object that holds `address` gives versions to its symbols. */
bool ggscope_os_code_has_versions(const void *address);

#endif
