/* From whatever the user names to the file of libggml-base. */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <link.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "ggml/build.h"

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

/* Starts ldd, which knows the run paths and LD_LIBRARY_PATH and does not run the program. */
static FILE *open_ldd(const char *file, pid_t *child)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return NULL;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDERR_FILENO);
    char *arguments[] = { "ldd", (char *)file, NULL };
    int error = posix_spawnp(child, "ldd", &actions, NULL, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    close(ends[1]);
    FILE *stream = error ? NULL : fdopen(ends[0], "r");
    if (!stream)
        close(ends[0]);
    return stream;
}

static enum ggscope_status find_linked(const char *file, char *library, size_t capacity, struct ggscope_error *err)
{
    pid_t child = 0;
    FILE *stream = open_ldd(file, &child);
    if (!stream)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "cannot run ldd on %s; name ggml's folder instead", file);
    enum ggscope_status status =
        ggscope_fail(err, GGSCOPE_ERR_LOAD,
                     "%s is not linked to " BASE_NAME ": if ggml is built into it statically, name a shared build "
                     "(-DBUILD_SHARED_LIBS=ON) instead",
                     file);
    char line[PATH_MAX + 256];
    while (fgets(line, sizeof line, stream)) {
        char *arrow = strstr(line, " => ");
        if (!arrow || !ggscope_starts_with(line + strspn(line, " \t"), BASE_NAME))
            continue;
        char *address = strrchr(arrow, '(');
        if (address)
            address[-1] = '\0';
        status =
            address && ggscope_copy_string(library, capacity, arrow + 4)
                ? GGSCOPE_OK
                : ggscope_fail(err, GGSCOPE_ERR_LOAD, "%s needs " BASE_NAME ", which the loader cannot find", file);
    }
    fclose(stream);
    while (waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    return status;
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

static bool find_by_loader(const char *soname, char *library, size_t capacity)
{
    void *handle = dlopen(soname, RTLD_LAZY | RTLD_LOCAL);
    struct link_map *map = NULL;
    bool found =
        handle && dlinfo(handle, RTLD_DI_LINKMAP, &map) == 0 && ggscope_copy_string(library, capacity, map->l_name);
    if (handle)
        dlclose(handle);
    return found;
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
        if (find_by_loader(sonames[i], library, capacity))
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
