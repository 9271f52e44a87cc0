/* Opening the public handle on the application's ggml. */
#include "api/handle.h"

#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdlib.h>
#include <string.h>

#include "base/text.h"

#define QUOTE(number) #number
#define VERSION(major, minor, patch) QUOTE(major) "." QUOTE(minor) "." QUOTE(patch)

const char *ggscope_version(void)
{
    return VERSION(GGSCOPE_VERSION_MAJOR, GGSCOPE_VERSION_MINOR, GGSCOPE_VERSION_PATCH);
}

enum ggscope_status ggscope_open_lookup(ggscope_lookup lookup, void *user, struct ggscope **out,
                                        struct ggscope_error *err)
{
    if (!lookup || !out)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot open ggscope: an argument is NULL");
    struct ggscope *scope = calloc(1, sizeof *scope);
    if (!scope)
        return ggscope_fail_memory(err);

    enum ggscope_status status = ggscope_ggml_bind(&scope->ggml, lookup, user, err);
    if (status != GGSCOPE_OK) {
        free(scope);
        return status;
    }
    *out = scope;
    return GGSCOPE_OK;
}

struct loaded_cores {
    size_t count;
    char path[PATH_MAX];
};

static int note_core(struct dl_phdr_info *info, size_t size, void *user)
{
    struct loaded_cores *cores = user;
    const char *slash = strrchr(info->dlpi_name, '/');

    (void)size;
    if (ggscope_starts_with(slash ? slash + 1 : info->dlpi_name, "libggml-base.so") && cores->count++ == 0)
        ggscope_copy_string(cores->path, sizeof cores->path, info->dlpi_name);
    return 0;
}

/* A library opened with RTLD_LOCAL is out of RTLD_DEFAULT's reach, but still in the loader's list. */
static enum ggscope_status open_local(struct ggscope **out, struct ggscope_error *err)
{
    struct loaded_cores cores = { 0 };

    dl_iterate_phdr(note_core, &cores);
    if (cores.count > 1)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                            "this process has loaded %zu copies of ggml; give ggscope_open the dlopen handle of one",
                            cores.count);
    void *library = cores.count ? dlopen(cores.path, RTLD_NOW | RTLD_LOCAL | RTLD_NOLOAD) : NULL;
    if (!library)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                            "this process has loaded no shared ggml; for a static one, call ggscope_open_static "
                            "from <ggscope/static.h>");

    enum ggscope_status status = ggscope_open_lookup(ggscope_resolve_dlsym, library, out, err);
    if (status == GGSCOPE_OK)
        (*out)->library = library;
    else
        dlclose(library);
    return status;
}

enum ggscope_status ggscope_open(void *library, struct ggscope **out, struct ggscope_error *err)
{
    if (library)
        return ggscope_open_lookup(ggscope_resolve_dlsym, library, out, err);
    if (dlsym(RTLD_DEFAULT, "ggml_init"))
        return ggscope_open_lookup(ggscope_resolve_dlsym, RTLD_DEFAULT, out, err);
    return open_local(out, err);
}

void ggscope_close(struct ggscope *scope)
{
    if (scope && scope->library)
        dlclose(scope->library);
    free(scope);
}
