#include "tracer/observe/cuda/names.h"

#include <string.h>

#include "base/array.h"
#include "base/intern.h"
#include "os/loader.h"

#define MOST_NAMES 16384

static char *(*demangle)(const char *symbol, char *buffer, size_t *size, int *status);
static struct ggscope_intern symbols;
static const char **names; /* by the number of the symbol */
static size_t name_capacity;

void ggscope_kernel_names_start(void)
{
    void *library = ggscope_os_library_open("libstdc++.so.6", GGSCOPE_OS_IF_LOADED);
    void *address = ggscope_os_symbol("__cxa_demangle", library);

    memcpy((void *)&demangle, (const void *)&address, sizeof demangle);
    ggscope_os_loader_error();
}

const char *ggscope_kernel_name_keep(const char *symbol)
{
    uint32_t id = symbol ? ggscope_intern_find(&symbols, symbol, strlen(symbol)) : GGSCOPE_NO_ID;

    if (id != GGSCOPE_NO_ID)
        return names[id];
    if (!symbol || symbols.count == MOST_NAMES || !GGSCOPE_RESERVE(names, name_capacity, symbols.count + 1) ||
        (id = ggscope_intern_add_string(&symbols, symbol, NULL)) == GGSCOPE_NO_ID)
        return NULL;

    int status = 0;
    const char *plain = demangle && ggscope_starts_with(symbol, "_Z") ? demangle(symbol, NULL, NULL, &status) : NULL;
    return names[id] = plain ? plain : ggscope_intern_key(&symbols, id);
}
