#include "ggml/build.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

#include "os/loader.h"

enum ggscope_status ggscope_build_load(const char *path, struct ggscope_build *build, struct ggscope_error *err)
{
    char library[PATH_MAX];
    struct ggscope_error cause;
    memset(build, 0, sizeof *build);
    enum ggscope_status status = ggscope_build_locate(path, library, sizeof library, err);
    if (status != GGSCOPE_OK)
        return status;

    /* Otherwise a failed assertion starts a debugger. */
    setenv("GGML_NO_BACKTRACE", "1", 1);
    /* Loaded first and globally, it is the core that libggml and every module then bind to. */
    void *handle = ggscope_os_library_open(library, GGSCOPE_OS_GLOBAL);
    if (!handle)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "cannot load %s: %s", library, ggscope_os_loader_error());

    status = ggscope_ggml_bind(&build->ggml, ggscope_os_symbol, handle, &cause);
    if (status == GGSCOPE_OK)
        status = ggscope_ggml_require(&build->ggml, GGSCOPE_FEATURES_CASES, "ggscope", &cause);
    if (status == GGSCOPE_OK)
        status = ggscope_ggml_list_types(&build->ggml, &cause);
    if (status != GGSCOPE_OK)
        return ggscope_fail(err, status, "cannot use %s: %s%s", library, cause.message,
                            build->ggml.missing ? " (use a ggml from June 2025 or later)" : "");
    ggscope_ggml_identify(&build->ggml, &build->identity);

    ggscope_backends_load(build, library);
    if (build->device_count > 0)
        return GGSCOPE_OK;
    if (build->warnings.size == 0)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                            "found no backend that works here near %s; if its modules, such as libggml-cpu.so, are "
                            "elsewhere, name one in GGML_BACKEND_PATH",
                            library);
    ggscope_text_truncate(&build->warnings, build->warnings.size - 1);
    return ggscope_fail(err, GGSCOPE_ERR_LOAD, "%s has no backend that works here: %s", library,
                        ggscope_text_string(&build->warnings));
}
