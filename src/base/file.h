/* Whole files: reading within a limit, and replacing without a moment at which the content is half there. */
#ifndef GGSCOPE_BASE_FILE_H
#define GGSCOPE_BASE_FILE_H

#include "base/text.h"

/* Appends the file's bytes to `out`. */
enum ggscope_status ggscope_file_read(const char *path, size_t limit_bytes, struct ggscope_text *out,
                                      struct ggscope_error *err);
/* Writes a temporary file beside `path`, syncs it and renames it. Keeps the mode, and follows a symbolic link. */
enum ggscope_status ggscope_file_replace(const char *path, const void *bytes, size_t size, struct ggscope_error *err);
/* Whether ggscope_file_replace has the rights that it needs, for telling before long work. */
enum ggscope_status ggscope_file_check_replace(const char *path, struct ggscope_error *err);
/* Like mkdir -p. */
enum ggscope_status ggscope_folder_create(const char *path, struct ggscope_error *err);
/* The path of a file in ggscope's part of the user's cache folder, which need not exist yet. */
enum ggscope_status ggscope_cache_folder_path(const char *name, char *path, size_t capacity, struct ggscope_error *err);
/* Retries short and interrupted writes. False with errno set. */
bool ggscope_write_all(int descriptor, const void *bytes, size_t size);
/* Finds an executable as a shell would: through $PATH, unless the name has a slash. */
bool ggscope_program_find(const char *name, char *path, size_t capacity);

#endif
