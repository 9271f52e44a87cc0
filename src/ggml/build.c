#include "ggml/build.h"

#include <stdlib.h>
#include <string.h>

#include "ggml/embedded.h"
#include "ggml/guard.h"
#include "ggml/locate.h"

static enum ggscope_status load_shared(const char *core, struct ggscope_build *build, struct ggscope_error *err)
{
    /* Loaded first and globally, it is the core that libggml and every module then bind to. */
    void *handle = ggscope_os_library_open(core, GGSCOPE_OS_GLOBAL);
    if (!handle)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "%s", ggscope_os_loader_error());
    return ggscope_ggml_bind(&build->ggml, ggscope_os_symbol, handle, err);
}

/* A library is loaded here. A program must be this very process. */
static bool find_object(const char *core, struct ggscope_os_object *object, struct ggscope_error *err)
{
    struct ggscope_os_executable file;
    bool is_library = ggscope_os_executable_map(core, &file) && file.is_library;
    ggscope_os_executable_unmap(&file);
    void *handle = is_library ? ggscope_os_library_open(core, GGSCOPE_OS_GLOBAL) : NULL;
    if (is_library && !handle) {
        ggscope_error_set(err, GGSCOPE_ERR_LOAD, "%s", ggscope_os_loader_error());
        return false;
    }
    /* A tracer that is preloaded to count launches finds the library at this call. */
    (void)ggscope_os_symbol("ggml_init", handle);
    if (ggscope_os_object_of_file(core, object))
        return true;
    ggscope_error_set(err, GGSCOPE_ERR_LOAD, "its ggml can only be used from inside it");
    return false;
}

/* Some builders are told apart by whether a younger one exists, which says nothing once the linker has dropped any. */
static void forget_doubtful_builders(struct ggscope_ggml *ggml)
{
    if (!ggml->geglu_erf)
        ggml->ssm_scan = NULL;
    if (!ggml->conv_3d_direct)
        ggml->conv_3d = NULL;
    if (!ggml->pad_ext)
        ggml->pad = NULL;
}

static enum ggscope_status load_static(const char *core, struct ggscope_build *build, struct ggscope_error *err)
{
    static struct ggscope_embedded embedded;
    struct ggscope_os_object object;
    struct ggscope_os_executable file;
    if (!find_object(core, &object, err))
        return GGSCOPE_ERR_LOAD;
    if (!ggscope_os_object_map_file(&object, &file))
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "it changed while it was being loaded");
    bool is_read = ggscope_embedded_read(&object, &file, &embedded);
    ggscope_os_executable_unmap(&file);
    if (!is_read)
        return ggscope_fail_memory(err);
    build->embedded = &embedded;
    return ggscope_ggml_bind(&build->ggml, ggscope_embedded_resolve, &embedded, err);
}

/* No program calls this function, and every release has it. */
static bool has_lost_functions(const struct ggscope_build *build)
{
    return build->embedded && !ggscope_embedded_find(build->embedded, "ggml_graph_dump_dot");
}

static enum ggscope_status prepare(const char *core, const struct ggscope_build_use *use, struct ggscope_build *build,
                                   struct ggscope_error *err)
{
    enum ggscope_status status =
        ggscope_is_shared_core(core) ? load_shared(core, build, err) : load_static(core, build, err);
    if (status == GGSCOPE_OK)
        status = ggscope_ggml_require(&build->ggml, use->features, use->purpose, err);
    if (status != GGSCOPE_OK || !(use->features & GGSCOPE_FEATURE_CONTEXTS))
        return status;
    if (has_lost_functions(build)) {
        ggscope_guard_catch_dropped_builders();
        forget_doubtful_builders(&build->ggml);
        ggscope_text_printf(
            &build->warnings,
            "the linker dropped the parts of ggml that %s does not call, so cases that need them cannot be built\n",
            core);
    }
    size_t count = 0;
    const struct ggml_type_traits *types =
        build->embedded ? ggscope_embedded_type_table(build->embedded, &count) : NULL;
    for (size_t i = 0; types && i < count && i < GGSCOPE_MAX_TYPES; i++)
        build->ggml.type_names[i] = types[i].blck_size > 0 ? types[i].type_name : NULL;
    return types ? GGSCOPE_OK : ggscope_ggml_list_types(&build->ggml, err);
}

enum ggscope_status ggscope_build_load_core(const char *core, const struct ggscope_build_use *use,
                                            struct ggscope_build *build, struct ggscope_error *err)
{
    struct ggscope_error cause;
    memset(build, 0, sizeof *build);
    /* Otherwise a failed assertion starts a debugger. */
    setenv("GGML_NO_BACKTRACE", "1", 1);
    enum ggscope_status status = prepare(core, use, build, &cause);
    if (status != GGSCOPE_OK && !build->ggml.tensor_overhead && !build->ggml.missing)
        return ggscope_fail(err, status, "cannot load %s: %s", core, cause.message);
    if (status != GGSCOPE_OK)
        return ggscope_fail(err, status, "cannot use %s: %s%s", core, cause.message,
                            ggscope_ggml_has(&build->ggml, use->features) ? ""
                            : has_lost_functions(build)                   ? " (" GGSCOPE_EMBEDDED_ADVICE ")"
                                                                          : " (use a ggml from June 2025 or later)");
    ggscope_ggml_identify(&build->ggml, &build->identity);

    ggscope_backends_load(build, core);
    if (build->device_count > 0)
        return GGSCOPE_OK;
    if (build->warnings.size == 0 && build->idle_backends.size > 0)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "%s has no CPU module, and its %.*s backend found no device", core,
                            (int)strcspn(build->idle_backends.data, "\n"), build->idle_backends.data);
    if (build->warnings.size == 0)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                            "found no backend that works here near %s; if its modules, such as libggml-cpu.so, are "
                            "elsewhere, name one in GGML_BACKEND_PATH",
                            core);
    ggscope_text_truncate(&build->warnings, build->warnings.size - 1);
    return ggscope_fail(err, GGSCOPE_ERR_LOAD, "%s has no backend that works here: %s", core,
                        ggscope_text_string(&build->warnings));
}

enum ggscope_status ggscope_build_load(const char *path, struct ggscope_build *build, struct ggscope_error *err)
{
    char core[PATH_MAX];
    enum ggscope_status status = ggscope_build_locate(path, core, sizeof core, err);
    const struct ggscope_build_use use = { GGSCOPE_FEATURES_CASES, "ggscope" };
    return status == GGSCOPE_OK ? ggscope_build_load_core(core, &use, build, err) : status;
}
