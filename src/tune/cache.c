/* Reading the cache, and changing it under a lock: re-read, merge, write a temporary file, rename. */
#include "tune/cache.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/file.h"
#include "os/file.h"

#define HEADER "ggscope tune cache, version "
#define VERSION 1
#define LOCK_PATIENCE_NS 10000000000U

/* One pass over the file. */
struct scan {
    void (*visit)(const struct ggscope_entry *entry, void *user); /* for a pass that only reads */
    bool (*keeps)(const struct ggscope_entry *entry, void *user); /* for one that rewrites */
    void *user;
    struct ggscope_text content;
    struct ggscope_text *kept; /* gets the lines that stay; may be NULL */
    int64_t version;           /* 0 until the header has been seen */
    size_t damaged_count;
    size_t first_damaged; /* its line number */
};

enum ggscope_status ggscope_cache_default_path(char *path, size_t capacity, struct ggscope_error *err)
{
    return ggscope_cache_folder_path("tune.txt", path, capacity, err);
}

/* Whether the line stays. The header may come again, so that caches can be joined with cat. */
static bool scan_line(struct scan *scan, const char *line, size_t size, size_t number)
{
    const size_t header_size = strlen(HEADER);
    struct ggscope_entry entry;
    int64_t version = 0;

    if (size == 0 || line[0] == '#')
        return size > 0;
    if (size > header_size && memcmp(line, HEADER, header_size) == 0 &&
        ggscope_parse_integer(line + header_size, size - header_size, &version) && version > 0) {
        scan->version = version;
        return false;
    }

    enum ggscope_line kind = scan->version ? ggscope_entry_parse(line, size, &entry) : GGSCOPE_LINE_DAMAGED;
    if (kind == GGSCOPE_LINE_DAMAGED && scan->damaged_count++ == 0)
        scan->first_damaged = number;
    if (kind == GGSCOPE_LINE_ENTRY && scan->visit)
        scan->visit(&entry, scan->user);
    return kind == GGSCOPE_LINE_ENTRY && scan->keeps ? scan->keeps(&entry, scan->user) : kind == GGSCOPE_LINE_FOREIGN;
}

static bool is_blank(char c)
{
    return c == ' ' || c == '\t' || c == '\r' || c == '\x1a';
}

static void scan_lines(struct scan *scan)
{
    const char *at = ggscope_text_string(&scan->content);
    const char *end = at + scan->content.size;

    for (size_t number = 1; at < end && scan->version <= VERSION; number++) {
        const char *newline = memchr(at, '\n', (size_t)(end - at));
        const char *stop = newline ? newline : end;
        if (ggscope_starts_with(at, "\xef\xbb\xbf"))
            at += 3;
        while (at < stop && is_blank(*at))
            at++;
        while (at < stop && is_blank(stop[-1]))
            stop--;
        if (scan_line(scan, at, (size_t)(stop - at), number) && scan->kept) {
            ggscope_text_add_bytes(scan->kept, at, (size_t)(stop - at));
            ggscope_text_add_char(scan->kept, '\n');
        }
        at = newline ? newline + 1 : end;
    }
}

static enum ggscope_status scan_file(struct scan *scan, const char *path, struct ggscope_error *err)
{
    struct stat info;

    if (stat(path, &info) != 0)
        return errno == ENOENT ? GGSCOPE_OK
                               : ggscope_fail(err, GGSCOPE_ERR_IO, "cannot read %s: %s", path, strerror(errno));
    if (!S_ISREG(info.st_mode))
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s is not a regular file", path);
    if (info.st_size > GGSCOPE_CACHE_MAX_BYTES)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s is larger than a tune cache may be (16 MiB)", path);
    enum ggscope_status status = ggscope_file_read(path, GGSCOPE_CACHE_MAX_BYTES, &scan->content, err);
    if (status != GGSCOPE_OK)
        return status;

    scan_lines(scan);
    if (scan->version > VERSION)
        return ggscope_fail(err, GGSCOPE_ERR_MISSING,
                            "%s is a tune cache of version %" PRId64 ", and this ggscope reads up to version %d", path,
                            scan->version, VERSION);
    return GGSCOPE_OK;
}

static enum ggscope_status report_damage(const struct scan *scan, const char *path, struct ggscope_error *err)
{
    if (scan->damaged_count == 0)
        return GGSCOPE_OK;
    if (scan->version == 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is damaged, or not a tune cache: it lacks the line \"%s%d\"",
                            path, HEADER, VERSION);
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is damaged at line %zu (%zu in all)", path, scan->first_damaged,
                        scan->damaged_count);
}

enum ggscope_status ggscope_cache_read(const char *path, void (*visit)(const struct ggscope_entry *entry, void *user),
                                       void *user, struct ggscope_error *err)
{
    struct scan scan = { .visit = visit, .user = user };
    enum ggscope_status status = scan_file(&scan, path, err);

    ggscope_text_free(&scan.content);
    return status == GGSCOPE_OK ? report_damage(&scan, path, err) : status;
}

/* A rename would replace a read-only file, and root may write anywhere, so the mode is looked at too. */
static bool is_read_only(const char *path, const struct stat *info)
{
    return !(info->st_mode & (S_IWUSR | S_IWGRP | S_IWOTH)) || access(path, W_OK) != 0;
}

/* Whatever lies at the default path is ours, however damaged. */
static bool is_another_kind_of_file(const char *path)
{
    char default_path[PATH_MAX];
    if (ggscope_cache_default_path(default_path, sizeof default_path, NULL) == GGSCOPE_OK &&
        strcmp(path, default_path) == 0)
        return false;
    struct ggscope_text content = { 0 };
    bool is_other = ggscope_file_read(path, GGSCOPE_CACHE_MAX_BYTES, &content, NULL) == GGSCOPE_OK &&
                    strspn(ggscope_text_string(&content), " \t\r\n\xef\xbb\xbf") < content.size;
    for (size_t at = 0; is_other && at < content.size; at += strcspn(content.data + at, "\n") + 1)
        is_other = !ggscope_starts_with(content.data + at + strspn(content.data + at, " \t\xef\xbb\xbf"), HEADER);
    ggscope_text_free(&content);
    return is_other;
}

enum ggscope_status ggscope_cache_prepare(const char *path, struct ggscope_error *err)
{
    const char *slash = strrchr(path, '/');
    char folder[PATH_MAX] = ".";
    struct stat info;

    if (stat(path, &info) == 0 && (!S_ISREG(info.st_mode) || is_read_only(path, &info)))
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s is %s", path,
                            S_ISREG(info.st_mode) ? "read-only" : "not a regular file");
    if (is_another_kind_of_file(path))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is not a tune cache, so it is left alone", path);
    if (slash)
        snprintf(folder, sizeof folder, "%.*s", slash == path ? 1 : (int)(slash - path), path);
    enum ggscope_status status = ggscope_folder_create(folder, err);
    if (status == GGSCOPE_OK && stat(folder, &info) == 0 && is_read_only(folder, &info))
        return ggscope_fail(err, GGSCOPE_ERR_IO, "the folder of %s is read-only", path);
    return status;
}

/* The system lets go of the lock when its holder dies. A holder that is only stopped is not awaited for ever. */
static enum ggscope_status lock(const char *path, int *descriptor, struct ggscope_error *err)
{
    char real[PATH_MAX];
    char lock_path[PATH_MAX + 8];
    uint64_t start_ns = ggscope_now_ns();

    enum ggscope_status status = ggscope_cache_prepare(path, err);
    if (status != GGSCOPE_OK)
        return status;
    snprintf(lock_path, sizeof lock_path, "%s.lock", realpath(path, real) ? real : path);
    *descriptor = open(lock_path, O_RDWR | O_CREAT | O_CLOEXEC, 0666);
    if (*descriptor < 0 && errno == EACCES)
        *descriptor = open(lock_path, O_RDONLY | O_CLOEXEC); /* another user made it */
    while (*descriptor < 0 || !ggscope_os_file_lock(*descriptor, false)) {
        if (*descriptor < 0 || (errno != EWOULDBLOCK && errno != EINTR))
            return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot lock %s: %s", lock_path, strerror(errno));
        if (ggscope_now_ns() - start_ns > LOCK_PATIENCE_NS)
            return ggscope_fail(err, GGSCOPE_ERR_IO, "another process has held %s for 10 s", lock_path);
        nanosleep(&(struct timespec){ .tv_nsec = 1000000 }, NULL);
    }
    return GGSCOPE_OK;
}

static enum ggscope_status write_back(const struct scan *scan, const char *path, struct ggscope_error *err)
{
    if (scan->kept->failed)
        return ggscope_fail_memory(err);
    if (scan->kept->size > GGSCOPE_CACHE_MAX_BYTES)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s is full (16 MiB); empty it with ggscope tune --clear", path);
    if (scan->damaged_count) {
        char copy[PATH_MAX + 8];
        snprintf(copy, sizeof copy, "%s.damaged", path);
        enum ggscope_status status = ggscope_file_replace(copy, scan->content.data, scan->content.size, err);
        if (status != GGSCOPE_OK)
            return status;
    }
    return ggscope_file_replace(path, scan->kept->data, scan->kept->size, err);
}

/* `finish` sees the scanned file, may change what is kept, and says whether to write that. */
static enum ggscope_status change(const char *path, struct scan *scan, bool (*finish)(struct scan *scan),
                                  struct ggscope_error *err)
{
    struct ggscope_text kept = { 0 };
    int descriptor = -1;

    scan->kept = &kept;
    ggscope_text_printf(&kept, "%s%d\n", HEADER, VERSION);
    enum ggscope_status status = lock(path, &descriptor, err);
    if (status == GGSCOPE_OK)
        status = scan_file(scan, path, err);
    if (status == GGSCOPE_OK && finish(scan))
        status = write_back(scan, path, err);

    if (descriptor >= 0) {
        ggscope_os_file_unlock(descriptor); /* closing would not, if another thread has forked meanwhile */
        close(descriptor);
    }
    ggscope_text_free(&scan->content);
    ggscope_text_free(&kept);
    scan->kept = NULL;
    return status;
}

struct addition {
    struct ggscope_entry *entry;
    bool overwrite;
    bool was_there;
};

/* Entries made under memory limits that rule out different candidates are kept side by side. */
static bool has_same_key(const struct ggscope_entry *a, const struct ggscope_entry *b)
{
    for (int side = 0; side < 2; side++) {
        if ((a->decision.findings[side].outcome == GGSCOPE_OUTCOME_OVER_LIMIT) !=
            (b->decision.findings[side].outcome == GGSCOPE_OUTCOME_OVER_LIMIT))
            return false;
    }
    return ggscope_entry_is_about(a, b);
}

static bool is_kept_on_addition(const struct ggscope_entry *old, void *user)
{
    struct addition *addition = user;
    double old_limit_s = old->decision.ran_out_at_s;
    double new_limit_s = addition->entry->decision.ran_out_at_s;

    if (addition->was_there || !has_same_key(old, addition->entry))
        return true;
    bool had_more_time = old_limit_s > 0 && (new_limit_s == 0 || new_limit_s > old_limit_s);
    if (addition->overwrite || old->decision.is_pending || had_more_time)
        return false;
    *addition->entry = *old;
    addition->was_there = true;
    return true;
}

static bool finish_addition(struct scan *scan)
{
    const struct addition *addition = scan->user;

    ggscope_entry_format(addition->entry, scan->kept);
    return !addition->was_there;
}

enum ggscope_status ggscope_cache_store(const char *path, struct ggscope_entry *entry, bool overwrite,
                                        struct ggscope_error *err)
{
    struct addition addition = { entry, overwrite, false };
    struct scan scan = { .keeps = is_kept_on_addition, .user = &addition };

    return change(path, &scan, finish_addition, err);
}

struct removal {
    bool (*picks)(const struct ggscope_entry *entry, void *user);
    void *user;
    size_t count;
};

static bool is_kept_on_removal(const struct ggscope_entry *entry, void *user)
{
    struct removal *removal = user;
    bool goes = !removal->picks || removal->picks(entry, removal->user);

    removal->count += goes;
    return !goes;
}

static bool finish_removal(struct scan *scan)
{
    const struct removal *removal = scan->user;

    if (!removal->picks && !scan->kept->failed)
        ggscope_text_truncate(scan->kept, strcspn(scan->kept->data, "\n") + 1);
    return scan->version > 0;
}

enum ggscope_status ggscope_cache_remove(const char *path, bool (*picks)(const struct ggscope_entry *entry, void *user),
                                         void *user, size_t *removed, struct ggscope_error *err)
{
    struct removal removal = { picks, user, 0 };
    struct scan scan = { .keeps = is_kept_on_removal, .user = &removal };
    bool is_absent = access(path, F_OK) != 0 && errno == ENOENT;

    enum ggscope_status status = is_absent ? GGSCOPE_OK : change(path, &scan, finish_removal, err);
    if (status == GGSCOPE_OK && scan.version == 0)
        status = report_damage(&scan, path, err);
    if (status == GGSCOPE_OK)
        *removed = removal.count;
    return status;
}
