/* The ggml in Python packages. A distribution's RECORD lists its files, so no tree is walked, and the copies of one
 * build that a wheel often holds count once. */
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/file.h"
#include "ggml/locate.h"

/* How well a library stands for its distribution; 0 if it has no core. */
static int rank_of(const char *listed, const char *path)
{
    /* CMake's install step leaves copies that the package does not load, at the top or in lib. */
    int is_in_package =
        strchr(listed, '/') && !ggscope_starts_with(listed, "lib/") && !ggscope_starts_with(listed, "lib64/");
    if (access(path, F_OK) != 0)
        return 0;
    if (ggscope_is_shared_core(path))
        return strstr(listed, ".libs/") ? 5 : 3 + is_in_package;
    return ggscope_has_static_core(path) ? 1 + is_in_package : 0;
}

static void search_record(const char *site_packages, const char *record, const char *package,
                          struct ggscope_cores *cores)
{
    char line[PATH_MAX + 256], path[3 * PATH_MAX], best[sizeof path];
    int best_rank = 0;
    bool is_wanted = !package;
    FILE *stream = fopen(record, "re");
    while (stream && fgets(line, sizeof line, stream)) {
        line[strcspn(line, ",")] = '\0';
        is_wanted = is_wanted || (ggscope_starts_with(line, package) && line[strlen(package)] == '/');
        if (!strstr(line, ".so") || !(ggscope_ends_with(line, ".so") || ggscope_is_shared_core(line)))
            continue;
        snprintf(path, sizeof path, "%s/%s", site_packages, line);
        int rank = rank_of(line, path);
        if (rank > best_rank) {
            best_rank = rank;
            memcpy(best, path, sizeof best);
        }
    }
    if (stream)
        fclose(stream);
    if (best_rank > 0 && is_wanted)
        ggscope_cores_add(cores, best);
}

void ggscope_packages_search(const char *site_packages, const char *package, struct ggscope_cores *cores)
{
    glob_t records;
    ggscope_glob_below(site_packages, "/*.dist-info/RECORD", &records);
    for (size_t i = 0; i < records.gl_pathc; i++)
        search_record(site_packages, records.gl_pathv[i], package, cores);
    globfree(&records);
}

void ggscope_packages_search_prefix(const char *prefix, struct ggscope_cores *cores)
{
    glob_t folders;
    ggscope_glob_below(prefix, "/{lib,lib64,local/lib}/python3*/{site,dist}-packages", &folders);
    for (size_t i = 0; i < folders.gl_pathc; i++)
        ggscope_packages_search(folders.gl_pathv[i], NULL, cores);
    globfree(&folders);
}

bool ggscope_packages_find_python(const char *module, char *python, size_t capacity)
{
    /* PREFIX/lib/python3.11/site-packages/... is loaded by PREFIX/bin/python3.11. */
    for (const char *name = module; (name = strstr(name + 1, "/python3"));) {
        const char *lib = memrchr(module, '/', (size_t)(name - module));
        int length = snprintf(python, capacity, "%.*s/bin%.*s", lib ? (int)(lib - module) : 0, module,
                              1 + (int)strcspn(name + 1, "/"), name);
        if (lib && (size_t)length < capacity && access(python, X_OK) == 0)
            return true;
    }
    return ggscope_program_find("python3", python, capacity);
}
