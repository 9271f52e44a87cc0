/* Finding result files under folders. */
#include <dirent.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "results/layout.h"

#define MOST_DEPTH 64

struct walk {
    const struct ggscope_result_reader *reader;
    struct ggscope_intern visited; /* device and inode numbers, which also end a loop of links */
    struct ggscope_text path;
    size_t files_with_results;
    bool met_visited;
};

static bool has_extension(const char *name, const char *extension)
{
    size_t size = strlen(name);
    if (size > 3 && strcasecmp(name + size - 3, ".gz") == 0)
        size -= 3;
    return size > 4 && strncasecmp(name + size - 4, extension, 4) == 0;
}

/* Leaves out .git, and the "._" and lock files that macOS and spreadsheets put beside a CSV. */
static int is_visible(const struct dirent *entry)
{
    return entry->d_name[0] != '.' && !ggscope_starts_with(entry->d_name, "~$");
}

static int compare_entries(const struct dirent **a, const struct dirent **b)
{
    return strcmp((*a)->d_name, (*b)->d_name);
}

static enum ggscope_status visit(struct walk *walk, int depth, struct ggscope_error *err);

static enum ggscope_status visit_folder(struct walk *walk, int depth, struct ggscope_error *err)
{
    if (depth > MOST_DEPTH)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "folders are nested more than %d deep at %s", MOST_DEPTH,
                            walk->path.data);
    struct dirent **entries = NULL;
    int count = scandir(walk->path.data, &entries, is_visible, compare_entries);
    if (count < 0)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot list %s: %s", walk->path.data, strerror(errno));
    if (!ggscope_ends_with(walk->path.data, "/"))
        ggscope_text_add_char(&walk->path, '/');
    size_t folder_size = walk->path.size;
    enum ggscope_status status = GGSCOPE_OK;
    for (int i = 0; i < count; i++) {
        ggscope_text_truncate(&walk->path, folder_size);
        ggscope_text_add(&walk->path, entries[i]->d_name);
        if (status == GGSCOPE_OK)
            status = visit(walk, depth + 1, err);
        free(entries[i]);
    }
    free(entries);
    return status;
}

/* At depth 0 the user named the path, so it is read whatever it is called, and may be a pipe. */
static enum ggscope_status visit(struct walk *walk, int depth, struct ggscope_error *err)
{
    if (walk->path.failed)
        return ggscope_fail_memory(err);
    const char *path = ggscope_text_string(&walk->path);
    bool required = depth == 0 || has_extension(path, ".csv");
    struct stat info = { 0 };
    if (strcmp(path, "-") != 0 && stat(path, &info) != 0)
        return required ? ggscope_fail(err, GGSCOPE_ERR_IO, "cannot open %s: %s", path, strerror(errno)) : GGSCOPE_OK;
    bool wanted = required || has_extension(path, ".txt") || has_extension(path, ".tsv") ||
                  (walk->reader->cases_only && has_extension(path, ".log"));
    if (depth > 0 && !S_ISDIR(info.st_mode) && !(S_ISREG(info.st_mode) && wanted))
        return GGSCOPE_OK;

    const uint64_t identity[2] = { info.st_dev, info.st_ino };
    bool added = false;
    if (ggscope_intern_add(&walk->visited, identity, sizeof identity, &added) == GGSCOPE_NO_ID)
        return ggscope_fail_memory(err);
    walk->met_visited |= !added;
    if (!added)
        return GGSCOPE_OK;
    if (S_ISDIR(info.st_mode))
        return visit_folder(walk, depth, err);
    bool has_results = false;
    enum ggscope_status status = ggscope_results_read_found(path, !required, walk->reader, &has_results, err);
    walk->files_with_results += has_results;
    return status;
}

enum ggscope_status ggscope_results_read(const char *const *paths, size_t path_count,
                                         const struct ggscope_result_reader *reader, struct ggscope_error *err)
{
    struct walk walk = { .reader = reader };
    enum ggscope_status status = GGSCOPE_OK;
    for (size_t i = 0; i < path_count && status == GGSCOPE_OK; i++) {
        size_t before = walk.files_with_results;
        walk.met_visited = false;
        ggscope_text_truncate(&walk.path, 0);
        ggscope_text_add(&walk.path, paths[i]);
        status = visit(&walk, 0, err);
        bool found = walk.files_with_results > before || (walk.met_visited && before > 0);
        if (status == GGSCOPE_OK && !found && !reader->unfinished)
            status = ggscope_fail(err, GGSCOPE_ERR_INPUT,
                                  "%s holds no result file (.csv, .csv.gz or .txt); `ggscope support --output csv` "
                                  "writes one",
                                  paths[i]);
    }
    ggscope_intern_free(&walk.visited);
    ggscope_text_free(&walk.path);
    return status;
}
