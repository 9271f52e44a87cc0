#include "worker/host.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "ggml/embedded.h"
#include "ggml/locate.h"
#include "os/process.h"
#include "worker/self.h"

#define MAX_ARGUMENTS 8

static enum ggscope_status refuse(const char *file, const struct ggscope_obstacle *obstacle, struct ggscope_error *err)
{
    return ggscope_fail(err, GGSCOPE_ERR_LOAD, "%s %s. %s", file, obstacle->why, obstacle->cure);
}

/* Leaves `host` empty for a library that any process can load. */
static enum ggscope_status choose_host(const char *core, char host[PATH_MAX], struct ggscope_error *err)
{
    struct ggscope_os_executable file;
    if (!ggscope_os_executable_map(core, &file))
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "cannot read %s: %s", core, strerror(errno));
    const struct ggscope_obstacle *obstacle = ggscope_obstacle_to_preloading(&file);
    if (!obstacle && ggscope_embedding_of(&file) != GGSCOPE_EMBEDDING_NAMED)
        obstacle = &ggscope_obstacle_stripped;
    bool is_library = file.is_library;
    bool is_extension = is_library && ggscope_os_symbols_mention(&file, GGSCOPE_OS_DYNAMIC_SYMBOLS, "PyInit_");
    ggscope_os_executable_unmap(&file);

    if (obstacle)
        return refuse(core, obstacle, err);
    ggscope_copy_string(host, PATH_MAX, is_library ? "" : core);
    if (is_extension && !ggscope_packages_find_python(core, host, PATH_MAX))
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "%s is a Python extension, and there is no python3 on PATH", core);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_host_enter(const char *core, char *const *arguments, struct ggscope_error *err)
{
    char host[PATH_MAX] = "";
    enum ggscope_status status = ggscope_is_shared_core(core) ? GGSCOPE_OK : choose_host(core, host, err);
    if (status != GGSCOPE_OK || !host[0])
        return status;

    struct ggscope_text preload = { 0 }, sanitizer = { 0 }, named = { 0 };
    const char *words[MAX_ARGUMENTS + 2] = { host };
    for (size_t i = 0; i < MAX_ARGUMENTS && arguments[i]; i++)
        words[i + 1] = arguments[i];
    ggscope_text_printf(&named, GGSCOPE_HOST_VARIABLE "=%s", core);
    status = ggscope_self_preload_library("libggscope-worker.so", true, &preload, &sanitizer, err);
    if (status == GGSCOPE_OK && (preload.failed || sanitizer.failed || named.failed))
        status = ggscope_fail_memory(err);
    if (status == GGSCOPE_OK) {
        int failure =
            ggscope_os_replace_process(words, (const char *[]){ preload.data, sanitizer.data, named.data, NULL });
        status = ggscope_fail(err, GGSCOPE_ERR_LOAD, "cannot run %s, inside which its ggml is used: %s", host,
                              strerror(failure));
    }
    ggscope_text_free(&preload);
    ggscope_text_free(&sanitizer);
    ggscope_text_free(&named);
    return status;
}

bool ggscope_host_is_reached(void)
{
    const char *core = getenv(GGSCOPE_HOST_VARIABLE);
    struct ggscope_os_object object;
    return core && (ggscope_os_object_of_file(core, &object) || ggscope_os_symbol("Py_Initialize", NULL));
}
