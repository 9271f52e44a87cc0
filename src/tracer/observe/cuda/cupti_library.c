#ifdef GGSCOPE_HAVE_CUPTI

#include "tracer/observe/cuda/cupti_library.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "tracer/attach/symbols.h"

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
            library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    }
    return library;
}

static void *open_version(int major, const char *runtime_folder)
{
    const char *folders[] = { runtime_folder, getenv("CUDA_HOME"), getenv("CUDA_PATH"), "/usr/local/cuda",
                              "/opt/cuda" };
    char name[32];

    (void)snprintf(name, sizeof name, "libcupti.so.%d", major);
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    for (size_t i = 0; !library && i < GGSCOPE_COUNT(folders); i++)
        library = open_below(folders[i], major);
    return library;
}

/* The runtime's major version and folder; 0 if it is linked statically. */
static int find_runtime(const void *module, char folder[PATH_MAX])
{
    void *handle = ggscope_object_pin(module);
    void *get_version = handle ? dlsym(handle, "cudaRuntimeGetVersion") : NULL;
    int version = 0;
    Dl_info info;

    folder[0] = '\0';
    if (!get_version || ((int (*)(int *))ggscope_function_at(get_version))(&version) != 0)
        return 0;
    const char *slash = dladdr(get_version, &info) ? strrchr(info.dli_fname, '/') : NULL;
    if (slash)
        (void)snprintf(folder, PATH_MAX, "%.*s", (int)(slash - info.dli_fname), info.dli_fname);
    return version / 1000;
}

static void *open_library(const void *module)
{
    const char *named = getenv("GGSCOPE_CUPTI");
    char folder[PATH_MAX];

    if (named && *named)
        return dlopen(named, RTLD_NOW | RTLD_LOCAL);

    /* CUPTI works with the driver, not with the runtime, so another version will often do. */
    const int majors[] = { find_runtime(module, folder), 13, 12 };
    void *library = NULL;
    for (size_t i = 0; !library && i < GGSCOPE_COUNT(majors); i++)
        library = majors[i] >= 12 ? open_version(majors[i], folder) : NULL;
    return library;
}

bool ggscope_cupti_open(const void *module, struct ggscope_cupti *cupti)
{
    cupti->is_shared = dlopen("libcupti.so.13", RTLD_LAZY | RTLD_NOLOAD) || dlsym(RTLD_DEFAULT, "cuptiSubscribe");

    void *library = open_library(module);
    bool complete = library != NULL;

#define X(name)                                                                                              \
    complete = complete && (cupti->name = (__typeof__(cupti->name))ggscope_function_at(dlsym(library, "cupt" \
                                                                                                      "i" #name)));
    GGSCOPE_CUPTI_FUNCTIONS(X)
#undef X
    dlerror();
    return complete;
}

#endif
