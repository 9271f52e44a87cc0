#ifdef GGSCOPE_HAVE_CUPTI

#include "tracer/observe/cuda/cupti_library.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "os/interpose.h"
#include "os/loader.h"

static void *open_below(const char *folder, int major)
{
    /* Beside the runtime; in a toolkit; in NVIDIA's Python packages. */
    static const char *const places[] = {
        ".",
        "lib64",
        "extras/CUPTI/lib64",
        "../extras/CUPTI/lib64",
        "../../../extras/CUPTI/lib64",
        "../../cuda_cupti/lib",
    };
    char path[PATH_MAX];
    void *library = NULL;

    for (size_t i = 0; folder && *folder && !library && i < GGSCOPE_COUNT(places); i++) {
        if (snprintf(path, sizeof path, "%s/%s/libcupti.so.%d", folder, places[i], major) < (int)sizeof path)
            library = ggscope_os_library_open(path, GGSCOPE_OS_LOCAL);
    }
    return library;
}

static void *open_version(int major, const char *runtime_folder)
{
    const char *folders[] = { runtime_folder, getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda",
                              "/opt/cuda" };
    char name[32];

    (void)snprintf(name, sizeof name, "libcupti.so.%d", major);
    void *library = ggscope_os_library_open(name, GGSCOPE_OS_LOCAL);
    for (size_t i = 0; !library && i < GGSCOPE_COUNT(folders); i++)
        library = open_below(folders[i], major);
    return library;
}

/* The runtime's major version and folder; 0 if it is linked statically. */
static int find_runtime(const void *module, char folder[PATH_MAX])
{
    void *handle = ggscope_os_object_pin(module);
    void *get_version = handle ? ggscope_os_symbol("cudaRuntimeGetVersion", handle) : NULL;
    int version = 0;
    struct ggscope_os_object runtime;

    folder[0] = '\0';
    if (!get_version || ((int (*)(int *))ggscope_os_function_at(get_version))(&version) != 0)
        return 0;
    const char *slash = ggscope_os_object_at(get_version, &runtime) ? strrchr(runtime.path, '/') : NULL;
    if (slash)
        (void)snprintf(folder, PATH_MAX, "%.*s", (int)(slash - runtime.path), runtime.path);
    return version / 1000;
}

static void *open_library(const void *module)
{
    const char *named = getenv("GGSCOPE_CUPTI");
    char folder[PATH_MAX];

    if (named && *named)
        return ggscope_os_library_open(named, GGSCOPE_OS_LOCAL);

    /* CUPTI works with the driver, not with the runtime, so another version will often do. */
    const int majors[] = { find_runtime(module, folder), 13, 12 };
    void *library = NULL;
    for (size_t i = 0; !library && i < GGSCOPE_COUNT(majors); i++)
        library = majors[i] >= 12 ? open_version(majors[i], folder) : NULL;
    return library;
}

bool ggscope_cupti_open(const void *module, struct ggscope_cupti *cupti)
{
    cupti->is_shared =
        ggscope_os_library_open("libcupti.so.13", GGSCOPE_OS_IF_LOADED) || ggscope_os_symbol("cuptiSubscribe", NULL);

    void *library = open_library(module);
    bool complete = library != NULL;

#define X(name)     \
    complete =      \
        complete && \
        (cupti->name = (__typeof__(cupti->name))ggscope_os_function_at(ggscope_os_symbol("cupti" #name, library)));
    GGSCOPE_CUPTI_FUNCTIONS(X)
#undef X
    ggscope_os_loader_error();
    return complete;
}

#endif
