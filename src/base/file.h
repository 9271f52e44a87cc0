/* Whole files: reading within a limit, and replacing without a moment at which the content is half there. */
#ifndef GGSCOPE_BASE_FILE_H
#define GGSCOPE_BASE_FILE_H

#include <limits.h>

#include "base/text.h"

/* A temporary file that nobody has changed for so long is not about to be finished. */
#define GGSCOPE_LEFTOVER_AGE_S 600

/* Appends the file's bytes to `out`. */
enum ggscope_status ggscope_file_read(const char *path, size_t limit_bytes, struct ggscope_text *out,
                                      struct ggscope_error *err);
/* Writes a temporary file beside `path`, syncs it and renames it. Keeps the mode, and follows a symbolic link. */
enum ggscope_status ggscope_file_replace(const char *path, const void *bytes, size_t size, struct ggscope_error *err);
/* Whether ggscope_file_replace has the rights that it needs, for telling before long work. */
enum ggscope_status ggscope_file_check_replace(const char *path, struct ggscope_error *err);
/* Opens a new file beside `path`, to be renamed to it, and removes any such that a killed process has left. Gives a
 * descriptor, or -1 with errno set. */
int ggscope_file_open_temporary(const char *path, char temporary[PATH_MAX + 64]);
/* Visits this user's files and folders whose paths begin with `start`. `rest` is what follows that in the name. */
void ggscope_file_find_own(const char *start, void (*visit)(const char *path, const char *rest, double age_s));
/* Like mkdir -p, for this user alone, as XDG asks of a cache folder. */
enum ggscope_status ggscope_folder_create(const char *path, struct ggscope_error *err);
/* The path of a file in ggscope's part of the user's cache folder, which need not exist yet. */
enum ggscope_status ggscope_cache_folder_path(const char *name, char *path, size_t capacity, struct ggscope_error *err);
/* Retries short and interrupted writes. False with errno set. */
bool ggscope_write_all(int descriptor, const void *bytes, size_t size);
/* Finds an executable as a shell would: through $PATH, unless the name has a slash. */
bool ggscope_program_find(const char *name, char *path, size_t capacity);

#endif
