/* From whatever the user names to the file of libggml-base. */
#include <errno.h>
#include <glob.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "ggml/build.h"
#include "os/loader.h"

#define BASE_NAME "libggml-base.so"

/* Where prefixes, build folders, source trees and unpacked packages keep it. */
static const char *const subfolders[] = {
    "",         "/lib",       "/lib64",          "/lib/*-linux-*", "/lib/ollama",     "/bin",
    "/src",     "/ggml/src",  "/build/bin",      "/build/src",     "/build/ggml/src", "/usr/lib/*-linux-*",
    "/usr/lib", "/usr/lib64", "/usr/lib/ollama",
};

/* The development link if there is one, else the highest version. */
static bool find_in_pattern(const char *pattern, char *library, size_t capacity)
{
    glob_t matches = { 0 };
    const char *best = NULL;
    if (glob(pattern, 0, NULL, &matches) == 0) {
        for (size_t i = 0; i < matches.gl_pathc && !(best && ggscope_ends_with(best, ".so")); i++) {
            const char *match = matches.gl_pathv[i];
            const char *suffix = strrchr(match, '/') + sizeof BASE_NAME;
            if (!suffix[strspn(suffix, ".0123456789")] && access(match, F_OK) == 0 &&
                (!best || strverscmp(match, best) > 0))
                best = match;
        }
    }
    bool found = best && ggscope_copy_string(library, capacity, best);
    globfree(&matches);
    return found;
}

static bool find_below(const char *folder, const char *subfolder, char *library, size_t capacity)
{
    struct ggscope_text pattern = { 0 };
    for (const char *c = folder; *c; c++) {
        if (strchr("*?[\\", *c))
            ggscope_text_add_char(&pattern, '\\');
        ggscope_text_add_char(&pattern, *c);
    }
    ggscope_text_printf(&pattern, "%s/" BASE_NAME "*", subfolder);
    bool found = !pattern.failed && find_in_pattern(pattern.data, library, capacity);
    ggscope_text_free(&pattern);
    return found;
}

static bool find_in_folder(const char *folder, char *library, size_t capacity)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(subfolders); i++)
        if (find_below(folder, subfolders[i], library, capacity))
            return true;
    return false;
}

static enum ggscope_status find_linked(const char *file, char *library, size_t capacity, struct ggscope_error *err)
{
    int failure = ggscope_os_library_find_linked(file, BASE_NAME, library, capacity);
    if (failure == ENOEXEC)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "cannot run ldd on %s; name ggml's folder instead", file);
    if (failure == ENOLINK)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "%s needs " BASE_NAME ", which the loader cannot find", file);
    if (failure)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                            "%s is not linked to " BASE_NAME ": if ggml is built into it statically, name a shared "
                            "build (-DBUILD_SHARED_LIBS=ON) instead",
                            file);
    return GGSCOPE_OK;
}

static enum ggscope_status find_for_file(const char *file, char *library, size_t capacity, struct ggscope_error *err)
{
    char folder[PATH_MAX];
    if (!realpath(file, folder))
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "cannot open %s: %s", file, strerror(errno));
    char *name = strrchr(folder, '/') + 1;
    if (ggscope_starts_with(name, BASE_NAME) && ggscope_copy_string(library, capacity, folder))
        return GGSCOPE_OK;
    enum ggscope_status status = find_linked(folder, library, capacity, err);
    if (status == GGSCOPE_OK)
        return status;

    /* ollama opens its libraries by itself, and a library may have no run path to its neighbour. */
    name[-1] = '\0';
    const char *subfolder = ggscope_starts_with(name, "ollama") ? "/../lib/ollama" : "";
    bool may_be_near = subfolder[0] || ggscope_starts_with(name, "lib");
    return may_be_near && find_below(folder, subfolder, library, capacity) ? GGSCOPE_OK : status;
}

static enum ggscope_status find_named(const char *path, char *library, size_t capacity, struct ggscope_error *err)
{
    struct stat info;
    char program[PATH_MAX];
    if (stat(path, &info) != 0) {
        int error = errno;
        if (ggscope_program_find(path, program, sizeof program))
            return find_for_file(program, library, capacity, err);
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "cannot find ggml at '%s': %s", path, strerror(error));
    }
    if (!S_ISDIR(info.st_mode))
        return find_for_file(path, library, capacity, err);
    if (find_in_folder(path, library, capacity))
        return GGSCOPE_OK;
    return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                        "no " BASE_NAME " in %s or its lib, bin and build folders; a static build has none, so build "
                        "ggml with -DBUILD_SHARED_LIBS=ON",
                        path);
}

static bool find_installed(char *library, size_t capacity)
{
    static const char *const programs[] = { "llama-bench", "llama-cli", "llama-server", "whisper-cli",
                                            "whisper-server" };
    static const char *const sonames[] = { BASE_NAME, BASE_NAME ".1", BASE_NAME ".0" };
    char program[PATH_MAX];
    for (size_t i = 0; i < GGSCOPE_COUNT(programs); i++)
        if (ggscope_program_find(programs[i], program, sizeof program) &&
            find_for_file(program, library, capacity, NULL) == GGSCOPE_OK)
            return true;
    for (size_t i = 0; i < GGSCOPE_COUNT(sonames); i++)
        if (ggscope_os_library_find(sonames[i], library, capacity))
            return true;
    return find_in_folder("/usr/local", library, capacity) || find_in_folder("/usr", library, capacity) ||
           (ggscope_program_find("ollama", program, sizeof program) &&
            find_for_file(program, library, capacity, NULL) == GGSCOPE_OK);
}

enum ggscope_status ggscope_build_locate(const char *path, char *library, size_t capacity, struct ggscope_error *err)
{
    if (path)
        return find_named(path, library, capacity, err);
    path = getenv("GGSCOPE_GGML");
    if (path && path[0]) {
        enum ggscope_status status = find_named(path, library, capacity, err);
        if (status != GGSCOPE_OK && err)
            ggscope_error_set(err, status, "GGSCOPE_GGML: %s", err->message);
        return status;
    }
    if (find_installed(library, capacity))
        return GGSCOPE_OK;
    return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                        "found no ggml behind a llama.cpp or whisper.cpp program on PATH, nor among the system's "
                        "libraries; name a folder or a program with --ggml PATH or GGSCOPE_GGML");
}
