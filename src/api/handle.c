/* Opening the public handle on the application's ggml. */
#include "api/handle.h"

#include <stdlib.h>
#include <string.h>

#include "os/loader.h"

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

/* A library that was opened locally is not in the global scope, but still in the loader's list. */
static enum ggscope_status open_local(struct ggscope **out, struct ggscope_error *err)
{
    struct ggscope_os_object object;
    char path[PATH_MAX];
    size_t count = 0;

    for (size_t i = 0; ggscope_os_object_get(i, &object); i++) {
        const char *slash = strrchr(object.path, '/');
        if (ggscope_starts_with(slash ? slash + 1 : object.path, "libggml-base.so") && count++ == 0)
            ggscope_copy_string(path, sizeof path, object.path);
    }
    if (count > 1)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                            "this process has loaded %zu copies of ggml; give ggscope_open the dlopen handle of one",
                            count);
    void *library = count ? ggscope_os_library_open(path, GGSCOPE_OS_IF_LOADED) : NULL;
    if (!library)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                            "this process has loaded no shared ggml; for a static one, call ggscope_open_static "
                            "from <ggscope/static.h>");

    enum ggscope_status status = ggscope_open_lookup(ggscope_os_symbol, library, out, err);
    if (status == GGSCOPE_OK)
        (*out)->library = library;
    else
        ggscope_os_library_close(library);
    return status;
}

enum ggscope_status ggscope_open(void *library, struct ggscope **out, struct ggscope_error *err)
{
    if (library || ggscope_os_symbol("ggml_init", NULL))
        return ggscope_open_lookup(ggscope_os_symbol, library, out, err);
    return open_local(out, err);
}

void ggscope_close(struct ggscope *scope)
{
    if (scope)
        ggscope_os_library_close(scope->library);
    free(scope);
}
