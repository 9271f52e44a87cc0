/* From whatever the user names to the file that holds ggml's core. */
#include "ggml/locate.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "ggml/build.h"
#include "ggml/embedded.h"
#include "os/system.h"

/* Each row is one build's places below a folder, in the order of preference: an install prefix, ollama's part of one, a
 * build folder, and an unpacked system package. */
static const char *const layouts[] = {
    "/{lib,lib64,lib/*-linux-*,bin,src,ggml/src}",
    "/lib/ollama{,/*}",
    "/usr/{lib/*-linux-*,lib,lib64}",
    "/usr/lib/ollama{,/*}",
};

void ggscope_glob_below(const char *folder, const char *pattern, glob_t *matches)
{
    struct ggscope_text whole = { 0 };
    for (const char *c = folder; *c; c++) {
        if (strchr("*?[{},\\", *c))
            ggscope_text_add_char(&whole, '\\');
        ggscope_text_add_char(&whole, *c);
    }
    ggscope_text_add(&whole, pattern);
    *matches = (glob_t){ 0 };
    if (!whole.failed)
        glob(whole.data, GLOB_BRACE, NULL, matches);
    ggscope_text_free(&whole);
}

void ggscope_cores_add(struct ggscope_cores *cores, const char *path)
{
    struct stat added, listed;
    if (stat(path, &added) != 0)
        return;
    for (size_t at = 0; at < cores->paths.size; at += strlen(cores->paths.data + at) + 1) {
        if (stat(cores->paths.data + at, &listed) == 0 && listed.st_dev == added.st_dev &&
            listed.st_ino == added.st_ino)
            return;
    }
    ggscope_text_add_bytes(&cores->paths, path, strlen(path) + 1);
    cores->count += !cores->paths.failed;
}

bool ggscope_is_shared_core(const char *path)
{
    const char *rest = basename(path);
    if (!ggscope_starts_with(rest, GGSCOPE_BASE_NAME))
        return false;
    rest += strlen(GGSCOPE_BASE_NAME);
    if (rest[0] == '-')
        rest += strspn(rest, "-0123456789abcdef");
    return ggscope_starts_with(rest, ".so") && !rest[3 + strspn(rest + 3, ".0123456789")];
}

static enum ggscope_embedding embedding_at(const char *path)
{
    struct ggscope_os_executable file;
    if (!ggscope_os_executable_map(path, &file))
        return GGSCOPE_EMBEDDING_NONE;
    enum ggscope_embedding embedding = ggscope_embedding_of(&file);
    ggscope_os_executable_unmap(&file);
    return embedding;
}

bool ggscope_has_static_core(const char *path)
{
    enum ggscope_embedding embedding = embedding_at(path);
    return embedding == GGSCOPE_EMBEDDING_NAMED || embedding == GGSCOPE_EMBEDDING_STRIPPED;
}

/* ---- Folders ---- */

/* In the first of the subfolders that has any: the development link if there is one, else the highest version. */
static bool add_shared(const char *folder, const char *subfolders, struct ggscope_cores *cores)
{
    char pattern[128];
    glob_t matches;
    const char *best = NULL;
    snprintf(pattern, sizeof pattern, "%s/" GGSCOPE_BASE_NAME "*", subfolders);
    ggscope_glob_below(folder, pattern, &matches);
    for (size_t i = 0; i < matches.gl_pathc && !(best && ggscope_ends_with(best, ".so")); i++) {
        const char *match = matches.gl_pathv[i];
        if (best && strncmp(match, best, (size_t)(basename(best) - best) + strlen(GGSCOPE_BASE_NAME)) != 0)
            break;
        if (ggscope_is_shared_core(match) && access(match, F_OK) == 0 && (!best || strverscmp(match, best) > 0))
            best = match;
    }
    if (best)
        ggscope_cores_add(cores, best);
    globfree(&matches);
    return best != NULL;
}

/* The programs of one build share a ggml. One with symbols stands for it, and of those the largest has the most. */
static void add_static(const char *folder, struct ggscope_cores *cores)
{
    glob_t matches;
    struct stat info;
    const char *best = NULL;
    off_t best_rank = -1;
    ggscope_glob_below(folder, "{,/bin,/lib}/*", &matches);
    for (size_t i = 0; i < matches.gl_pathc; i++) {
        const char *path = matches.gl_pathv[i];
        if (stat(path, &info) != 0 || !S_ISREG(info.st_mode) || !ggscope_has_static_core(path))
            continue;
        off_t rank = embedding_at(path) == GGSCOPE_EMBEDDING_NAMED ? info.st_size : 0;
        best = rank > best_rank ? path : best;
        best_rank = rank > best_rank ? rank : best_rank;
    }
    if (best)
        ggscope_cores_add(cores, best);
    globfree(&matches);
}

static void search_prefix(const char *folder, struct ggscope_cores *cores)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(layouts); i++)
        add_shared(folder, layouts[i], cores);
    ggscope_packages_search_prefix(folder, cores);
}

static void search_build_folders(const char *source_tree, struct ggscope_cores *cores)
{
    glob_t folders;
    ggscope_glob_below(source_tree, "/build*/", &folders);
    for (size_t i = 0; i < folders.gl_pathc; i++) {
        folders.gl_pathv[i][strlen(folders.gl_pathv[i]) - 1] = '\0';
        if (!add_shared(folders.gl_pathv[i], "/{bin,src,ggml/src}", cores))
            add_static(folders.gl_pathv[i], cores);
    }
    globfree(&folders);
}

static void search_folder(const char *folder, struct ggscope_cores *cores)
{
    char parent[PATH_MAX];
    ggscope_packages_search(folder, NULL, cores);
    if (cores->count > 0 || add_shared(folder, "", cores) || !realpath(folder, parent))
        return;
    char *name = basename(parent);
    name[-1] = '\0';
    ggscope_packages_search(parent, name, cores);
    if (cores->count > 0 || (strcmp(name, "ollama") == 0 && add_shared(folder, "/*", cores)))
        return;
    search_prefix(folder, cores);
    search_build_folders(folder, cores);
    /* The folder of programs, in a build tree or a prefix. */
    if (cores->count == 0 && strcmp(name, "bin") == 0)
        add_shared(parent, layouts[0], cores);
    if (cores->count == 0)
        add_static(folder, cores);
}

/* ---- Files ---- */

/* A link is not followed: the Python of a virtual environment is one to another prefix. */
static enum ggscope_status search_python(const char *python, struct ggscope_cores *cores, struct ggscope_error *err)
{
    char above[PATH_MAX + 4], prefix[PATH_MAX];
    snprintf(above, sizeof above, "%.*s..", (int)(basename(python) - python), python);
    if (realpath(above, prefix)) {
        ggscope_packages_search_prefix(prefix, cores);
        if (cores->count == 0)
            search_prefix(prefix, cores);
    }
    return cores->count ? GGSCOPE_OK : ggscope_fail(err, GGSCOPE_ERR_LOAD, "no package of %s has a ggml", python);
}

static enum ggscope_status search_file(const char *file, struct ggscope_cores *cores, struct ggscope_error *err)
{
    char path[PATH_MAX], linked[PATH_MAX];
    if (ggscope_starts_with(basename(file), "python"))
        return search_python(file, cores, err);
    if (!realpath(file, path))
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "cannot open %s: %s", file, strerror(errno));
    if (ggscope_ends_with(path, ".whl"))
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "%s is an archive; install or unzip it, and name that folder", file);
    bool is_core = ggscope_is_shared_core(path) || ggscope_has_static_core(path);
    int failure = is_core ? 0 : ggscope_os_library_find_linked(path, GGSCOPE_BASE_NAME, linked, sizeof linked);
    if (!failure) {
        ggscope_cores_add(cores, is_core ? path : linked);
        return GGSCOPE_OK;
    }

    /* ollama opens its libraries by itself, and a library may have no run path to its neighbour. */
    char *name = basename(path);
    name[-1] = '\0';
    if (ggscope_starts_with(name, "ollama") ? add_shared(path, "/../lib/ollama{,/*}", cores)
                                            : ggscope_starts_with(name, "lib") && add_shared(path, "", cores))
        return GGSCOPE_OK;
    if (failure == ENOEXEC)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "cannot run ldd on %s; name ggml's folder instead", file);
    if (failure == ENOLINK)
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "%s needs " GGSCOPE_BASE_NAME ".so, which the loader cannot find",
                            file);
    return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                        "%s is not linked to " GGSCOPE_BASE_NAME ".so, and has no ggml of its own", file);
}

static enum ggscope_status search_named(const char *path, struct ggscope_cores *cores, struct ggscope_error *err)
{
    struct stat info;
    char program[PATH_MAX];
    if (stat(path, &info) != 0) {
        int error = errno;
        if (ggscope_program_find(path, program, sizeof program))
            return search_file(program, cores, err);
        return ggscope_fail(err, GGSCOPE_ERR_LOAD, "cannot find ggml at '%s': %s", path, strerror(error));
    }
    if (!S_ISDIR(info.st_mode))
        return search_file(path, cores, err);
    search_folder(path, cores);
    if (cores->count > 0)
        return GGSCOPE_OK;
    return ggscope_fail(err, GGSCOPE_ERR_LOAD,
                        "no " GGSCOPE_BASE_NAME
                        ".so in %s, its lib, bin and build folders or its Python packages, nor a "
                        "program with a static ggml; name the library or the program itself",
                        path);
}

/* ---- With no path ---- */

static bool search_program(const char *name, struct ggscope_cores *cores)
{
    char program[PATH_MAX];
    return ggscope_program_find(name, program, sizeof program) && embedding_at(program) != GGSCOPE_EMBEDDING_STRIPPED &&
           search_file(program, cores, NULL) == GGSCOPE_OK;
}

static bool search_environment(const char *variable, struct ggscope_cores *cores)
{
    const char *prefix = getenv(variable);
    if (prefix && prefix[0])
        ggscope_packages_search_prefix(prefix, cores);
    return cores->count > 0;
}

/* The packages that were installed beside this program, as by pip. `mark` is a file that its prefix must have. */
static bool search_own_prefix(const char *mark, struct ggscope_cores *cores)
{
    char prefix[PATH_MAX], marked[PATH_MAX + 16];
    char *bin = ggscope_os_program_path(prefix) ? strrchr(prefix, '/') : NULL;
    if (!bin)
        return false;
    *bin = '\0';
    if (!ggscope_ends_with(prefix, "/bin"))
        return false;
    *strrchr(prefix, '/') = '\0';
    snprintf(marked, sizeof marked, "%s/%s", prefix, mark);
    if (access(marked, F_OK) == 0)
        ggscope_packages_search_prefix(prefix, cores);
    return cores->count > 0;
}

static bool search_installed(struct ggscope_cores *cores)
{
    static const char *const programs[] = { "llama-bench", "llama-cli", "llama-server", "whisper-cli",
                                            "whisper-server" };
    static const char *const sonames[] = { GGSCOPE_BASE_NAME ".so", GGSCOPE_BASE_NAME ".so.1",
                                           GGSCOPE_BASE_NAME ".so.0" };
    static const char *const prefixes[] = { "/usr/local", "/usr" };
    char library[PATH_MAX];
    bool found = search_own_prefix("pyvenv.cfg", cores) || search_environment("VIRTUAL_ENV", cores);
    for (size_t i = 0; !found && i < GGSCOPE_COUNT(programs); i++)
        found = search_program(programs[i], cores);
    for (size_t i = 0; !found && i < GGSCOPE_COUNT(sonames); i++)
        if ((found = ggscope_os_library_find(sonames[i], library, sizeof library)))
            ggscope_cores_add(cores, library);
    for (size_t i = 0; !found && i < GGSCOPE_COUNT(prefixes); i++)
        found = add_shared(prefixes[i], layouts[0], cores) || add_shared(prefixes[i], layouts[1], cores);
    return found || search_program("ollama", cores) || search_environment("CONDA_PREFIX", cores) ||
           search_program("sd-cli", cores) || search_own_prefix("", cores);
}

static enum ggscope_status choose(const struct ggscope_cores *cores, char *core, size_t capacity,
                                  struct ggscope_error *err)
{
    if (cores->count == 1 && ggscope_copy_string(core, capacity, cores->paths.data))
        return GGSCOPE_OK;
    if (cores->count <= 1)
        return ggscope_fail_memory(err);
    struct ggscope_text list = { 0 };
    for (size_t at = 0; at < cores->paths.size; at += strlen(cores->paths.data + at) + 1) {
        ggscope_text_add(&list, at ? " or --ggml " : " --ggml ");
        ggscope_text_add_shell_word(&list, cores->paths.data + at);
    }
    ggscope_error_set(err, GGSCOPE_ERR_INPUT, "%zu builds of ggml are in reach; name one:%s", cores->count,
                      ggscope_text_string(&list));
    ggscope_text_free(&list);
    return GGSCOPE_ERR_INPUT;
}

enum ggscope_status ggscope_build_locate(const char *path, char *core, size_t capacity, struct ggscope_error *err)
{
    struct ggscope_cores cores = { 0 };
    const char *setting = path ? NULL : getenv("GGSCOPE_GGML");
    bool is_set = setting && setting[0];
    enum ggscope_status status = GGSCOPE_OK;
    if (path || is_set)
        status = search_named(path ? path : setting, &cores, err);
    else if (!search_installed(&cores))
        status =
            ggscope_fail(err, GGSCOPE_ERR_LOAD,
                         "found no ggml behind a llama.cpp or whisper.cpp program on PATH, in this or an activated "
                         "virtual environment, nor among the system's libraries; name a folder or a program with "
                         "--ggml PATH or GGSCOPE_GGML");
    if (status == GGSCOPE_OK)
        status = choose(&cores, core, capacity, err);
    if (status != GGSCOPE_OK && is_set && err)
        ggscope_error_set(err, status, "GGSCOPE_GGML: %s", err->message);
    ggscope_text_free(&cores.paths);
    return status;
}
