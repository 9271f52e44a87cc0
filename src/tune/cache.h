/* The file of remembered choices. Readers need no lock, since writers replace it whole. */
#ifndef GGSCOPE_TUNE_CACHE_H
#define GGSCOPE_TUNE_CACHE_H

#include "tune/entry.h"

#define GGSCOPE_CACHE_MAX_BYTES (16 << 20)

/* ggscope/tune.txt in $XDG_CACHE_HOME, or in ~/.cache. */
enum ggscope_status ggscope_cache_default_path(char *path, size_t capacity, struct ggscope_error *err);

/* Visits each entry in order, if `visit` is not NULL. A file that does not exist is empty. If some of it is damaged,
 * the rest is visited and the result is GGSCOPE_ERR_INPUT; that of a newer version is GGSCOPE_ERR_MISSING. */
enum ggscope_status ggscope_cache_read(const char *path, void (*visit)(const struct ggscope_entry *entry, void *user),
                                       void *user, struct ggscope_error *err);

/* Adds an entry. If another process has decided the same thing meanwhile, its choice stands and is copied to `entry`,
 * unless `overwrite` is set. A file with damage is first copied to PATH.damaged. */
enum ggscope_status ggscope_cache_store(const char *path, struct ggscope_entry *entry, bool overwrite,
                                        struct ggscope_error *err);

/* Drops the entries that `picks` is true for, or all of the file's lines if it is NULL. It refuses a file that is not a
 * cache. */
enum ggscope_status ggscope_cache_remove(const char *path, bool (*picks)(const struct ggscope_entry *entry, void *user),
                                         void *user, size_t *removed, struct ggscope_error *err);

/* Makes the cache's folder, and fails if the file or the folder is read-only. */
enum ggscope_status ggscope_cache_prepare(const char *path, struct ggscope_error *err);

#endif
