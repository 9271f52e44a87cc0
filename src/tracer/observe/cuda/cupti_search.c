#include "tracer/observe/cuda/cupti_search.h"

#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "ggml/locate.h"
#include "os/loader.h"
#include "os/system.h"

#define NAME "libcupti.so."
#define FILES "/" NAME "[1-9][0-9]"

/* Patterns for the files below each kind of folder. NVIDIA's wheels use cuda_cupti up to CUDA 12, and cu13 after it. */
#define IN_PACKAGES "/nvidia/{cuda_cupti,cu[1-9][0-9]}/lib" FILES
#define IN_PYTHON "/{lib,lib64,local/lib}/python3*/{site,dist}-packages" IN_PACKAGES
#define IN_PREFIX "/{lib64,lib,extras/CUPTI/lib64,targets/*/lib,lib/*-linux-gnu}" FILES
#define NEAR_RUNTIME "/{.,../extras/CUPTI/lib64,../../../extras/CUPTI/lib64,../../cuda_cupti/lib}" FILES

/* Below the user's cache folder, for those whose ggscope has no Python environment to install into. */
#define CACHE_FOLDER "cupti"

int ggscope_cupti_major(const char *path)
{
    const char *name = basename(path);
    int64_t major = 0;

    return ggscope_starts_with(name, NAME) && strlen(name) == strlen(NAME) + 2 &&
                   ggscope_parse_integer(name + strlen(NAME), 2, &major)
               ? (int)major
               : 0;
}

static void add_file(const char *path, struct ggscope_text *paths)
{
    struct stat added, listed;

    if (stat(path, &added) != 0)
        return;
    for (size_t at = 0; at < paths->size; at += strlen(paths->data + at) + 1) {
        if (stat(paths->data + at, &listed) == 0 && listed.st_dev == added.st_dev && listed.st_ino == added.st_ino)
            return;
    }
    ggscope_text_add_bytes(paths, path, strlen(path) + 1);
}

/* Where several match, as with cuda-12.4 and cuda-12.9, the highest comes first. */
static int compare_newest_first(const void *one, const void *other)
{
    return strverscmp(*(char *const *)other, *(char *const *)one);
}

/* A relative folder is passed over: code is never loaded from wherever the program happens to run. */
static void add_below(const char *folder, const char *pattern, struct ggscope_text *paths)
{
    glob_t matches;

    if (!folder || folder[0] != '/')
        return;
    ggscope_glob_below(folder, pattern, &matches);
    if (matches.gl_pathc > 1)
        qsort(matches.gl_pathv, matches.gl_pathc, sizeof *matches.gl_pathv, compare_newest_first);
    for (size_t i = 0; i < matches.gl_pathc; i++)
        add_file(matches.gl_pathv[i], paths);
    globfree(&matches);
}

static void add_prefix(const char *prefix, struct ggscope_text *paths)
{
    add_below(prefix, IN_PYTHON, paths);
    add_below(prefix, IN_PREFIX, paths);
}

/* `list` is a search path, with colons between its folders. */
static void add_below_each(const char *list, const char *pattern, struct ggscope_text *paths)
{
    char folder[PATH_MAX];

    while (list && *list) {
        size_t length = strcspn(list, ":");
        (void)snprintf(folder, sizeof folder, "%.*s", (int)length, list);
        add_below(folder, pattern, paths);
        list += length + (list[length] == ':');
    }
}

/* The folder above the one that holds `file`. A link at the end is not followed: a virtual environment's Python is one.
 */
static bool prefix_of(const char *file, char prefix[PATH_MAX])
{
    char above[PATH_MAX + 4];
    const char *name = basename(file);

    (void)snprintf(above, sizeof above, "%.*s..", (int)(name - file), file);
    return name != file && realpath(above, prefix);
}

static bool own_prefix(char prefix[PATH_MAX])
{
    static const char inside = 0;
    struct ggscope_os_object tracer;
    char path[PATH_MAX];

    return ggscope_os_object_at(&inside, &tracer) && realpath(tracer.path, path) && prefix_of(path, prefix);
}

/* The folders from which a Python program has loaded packages. They show its environment however it was started. */
static void add_loaded_packages(struct ggscope_text *paths)
{
    static const char ending[] = "-packages/";
    struct ggscope_os_object object;
    char last[PATH_MAX] = "";

    for (size_t i = 0; ggscope_os_object_get(i, &object); i++) {
        char *end = strstr(object.path, ending);
        if (!end)
            continue;
        end[strlen(ending) - 1] = '\0';
        if (strcmp(object.path, last) != 0)
            add_below(object.path, IN_PACKAGES, paths);
        ggscope_copy_string(last, sizeof last, object.path);
    }
}

void ggscope_cupti_search(const char *runtime_folder, struct ggscope_text *paths)
{
    char folder[PATH_MAX];

    add_below_each(ggscope_os_library_search_path(), FILES, paths);
    if (realpath(runtime_folder, folder))
        add_below(folder, NEAR_RUNTIME, paths);

    add_loaded_packages(paths);
    if (prefix_of(ggscope_os_program_as_started(), folder))
        add_prefix(folder, paths);
    add_below_each(getenv("PYTHONPATH"), IN_PACKAGES, paths);
    add_prefix(getenv("VIRTUAL_ENV"), paths);
    add_prefix(getenv("CONDA_PREFIX"), paths);

    if (own_prefix(folder)) {
        add_prefix(folder, paths);
        add_below(folder, IN_PACKAGES, paths); /* pip install --target */
    }
    if (ggscope_cache_folder_path(CACHE_FOLDER, folder, sizeof folder, NULL) == GGSCOPE_OK)
        add_below(folder, "/*" IN_PACKAGES, paths);

    add_prefix(getenv("CUDA_HOME"), paths);
    add_prefix(getenv("CUDA_PATH"), paths);
    add_below(getenv("HOME"), "/.local" IN_PYTHON, paths);
    add_below_each(getenv("PATH"), "/.." IN_PYTHON, paths);
    add_below_each(getenv("PATH"), "/.." IN_PREFIX, paths);
    add_below("/usr/local", "/cuda" IN_PREFIX, paths);
    add_below("/usr/local", "/cuda-*" IN_PREFIX, paths);
    add_prefix("/opt/cuda", paths);
    add_prefix("/usr", paths);

    struct ggscope_text registered = { 0 };
    ggscope_os_library_registered_folders(&registered);
    add_below_each(ggscope_text_string(&registered), FILES, paths);
    ggscope_text_free(&registered);
}

static bool has_file(const char *folder, const char *name)
{
    char path[2 * PATH_MAX];

    (void)snprintf(path, sizeof path, "%s/%s", folder, name);
    return access(path, F_OK) == 0;
}

static bool has_program(const char *name)
{
    char path[PATH_MAX];

    return ggscope_program_find(name, path, sizeof path);
}

static bool own_environment(char prefix[PATH_MAX])
{
    return own_prefix(prefix) && (has_file(prefix, "pyvenv.cfg") || has_file(prefix, "conda-meta"));
}

static bool is_below(const char *path, const char *folder)
{
    return ggscope_starts_with(path, folder) && path[strlen(folder)] == '/';
}

bool ggscope_cupti_is_from_command(const char *path)
{
    char folder[PATH_MAX];

    return (own_environment(folder) && is_below(path, folder) && strstr(path, "/nvidia/")) ||
           (ggscope_cache_folder_path(CACHE_FOLDER, folder, sizeof folder, NULL) == GGSCOPE_OK &&
            is_below(path, folder));
}

static void add_installer(int major, struct ggscope_text *command)
{
    char prefix[PATH_MAX], name[32], path[PATH_MAX + 16];
    bool is_in_environment = own_environment(prefix);

    (void)snprintf(name, sizeof name, CACHE_FOLDER "/%d", major);
    if (is_in_environment && has_file(prefix, "pipx_metadata.json")) {
        ggscope_text_add(command, "pipx inject ");
        ggscope_text_add_shell_word(command, basename(prefix));
    } else if (is_in_environment && has_file(prefix, "bin/pip")) {
        (void)snprintf(path, sizeof path, "%s/bin/pip", prefix);
        ggscope_text_add_shell_word(command, path);
        ggscope_text_add(command, " install");
    } else if (ggscope_cache_folder_path(name, path, sizeof path, NULL) == GGSCOPE_OK) {
        /* With --target, a system's Python does not refuse, and nothing else is changed. */
        ggscope_text_printf(command, "%s pip install --upgrade --target ", has_program("uv") ? "uv" : "python3 -m");
        ggscope_text_add_shell_word(command, path);
    } else {
        ggscope_text_add(command, "python3 -m pip install");
    }
}

void ggscope_cupti_install_command(int major, int driver, struct ggscope_text *command)
{
    add_installer(major, command);
    ggscope_text_printf(command, " 'nvidia-cuda-cupti%s==%d.*", major == 12 ? "-cu12" : "", major);
    if (driver / 1000 == major)
        ggscope_text_printf(command, ",<%d.%d", major, driver % 1000 / 10 + 1);
    ggscope_text_add_char(command, '\'');
}
