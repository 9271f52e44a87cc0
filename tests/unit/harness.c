#include "harness.h"

#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "ggml/guard.h"

#define SKIPPED_STATUS 77
#define CONTEXT_TENSORS 1024

static bool skipped;
static char scratch_folder[PATH_MAX / 2];

static const char *setting(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && value[0] ? value : otherwise;
}

_Noreturn void harness_skip(const char *why)
{
    print_message("skipped: %s\n", why);
    skipped = true;
    skip();
    abort();
}

_Noreturn void harness_fail(const char *file, int line, const char *text, const char *missing_part)
{
    if (missing_part)
        print_error("%s:%d: \"%s\" is not in \"%s\"\n", file, line, missing_part, text);
    else
        print_error("%s:%d: %s\n", file, line, text);
    fail();
    abort();
}

void harness_check_contains(const char *file, int line, const char *text, const char *part)
{
    if (!text || !strstr(text, part))
        harness_fail(file, line, text ? text : "(null)", part);
}

/* Listing the types makes ggml complain of each hole. */
static enum ggscope_status load_quietly(const char *path, struct ggscope_build *build, struct ggscope_error *err)
{
    FILE *sink = tmpfile();
    int saved = dup(STDERR_FILENO);
    if (sink)
        dup2(fileno(sink), STDERR_FILENO);
    enum ggscope_status status = ggscope_build_load(path, build, err);
    dup2(saved, STDERR_FILENO);
    close(saved);
    if (sink)
        fclose(sink);
    return status;
}

const char *harness_build_path(void)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s", setting("GGSCOPE_DEPS", SOURCE_DIR "/.deps"),
             setting("GGSCOPE_TEST_BUILD", "llama-9222"));
    if (access(path, F_OK) != 0)
        harness_skip("the ggml for tests is not installed; `make test` fetches it");
    return path;
}

const struct ggscope_build *harness_build(void)
{
    static struct ggscope_build build;
    if (build.device_count > 0)
        return &build;
    const char *path = harness_build_path();
    setenv("VK_DRIVER_FILES", "/dev/null", 1);
    setenv("VK_ICD_FILENAMES", "/dev/null", 1);
    unsetenv("GGML_VK_VISIBLE_DEVICES");
    struct ggscope_error err;
    assert_ok(load_quietly(path, &build, &err), &err);
    ggscope_guard_install(&build.ggml);
    return &build;
}

struct ggml_backend_device *harness_cpu(void)
{
    const struct ggscope_build *build = harness_build();
    for (size_t i = 0; i < build->device_count; i++)
        if (ggscope_ggml_device_type(&build->ggml, build->devices[i]) == GGSCOPE_DEVICE_CPU)
            return build->devices[i];
    harness_fail(__FILE__, __LINE__, "the build has no CPU device", NULL);
}

struct ggml_context *harness_context(void)
{
    static struct ggml_context *context;
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    size_t size = CONTEXT_TENSORS * ggml->tensor_overhead() + ggml->graph_overhead_custom(4 * CONTEXT_TENSORS, false);
    if (!context)
        context = ggml->init((struct ggml_init_params){ .mem_size = size, .no_alloc = true });
    ggml->reset(context);
    return context;
}

const char *harness_scratch(const char *name)
{
    static char paths[8][PATH_MAX];
    static size_t turn;
    if (!scratch_folder[0]) {
        snprintf(scratch_folder, sizeof scratch_folder, "%s/ggscope-test-XXXXXX", setting("TMPDIR", "/tmp"));
        assert_non_null(mkdtemp(scratch_folder));
    }
    char *path = paths[turn++ % 8];
    snprintf(path, PATH_MAX, "%s/%s", scratch_folder, name);
    return path;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *position)
{
    (void)info;
    (void)kind;
    (void)position;
    return remove(path);
}

int harness_finish(int failure_count)
{
    if (scratch_folder[0])
        nftw(scratch_folder, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
    if (failure_count || (skipped && setting("CI", NULL)))
        return EXIT_FAILURE;
    return skipped ? SKIPPED_STATUS : EXIT_SUCCESS;
}
