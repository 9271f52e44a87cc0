#include "base/file.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"

#define READ_CHUNK 65536

static enum ggscope_status too_large(const char *path, size_t limit_bytes, struct ggscope_error *err)
{
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is larger than the limit of %zu bytes", path, limit_bytes);
}

static enum ggscope_status read_rest(int descriptor, const char *path, size_t limit_bytes, struct ggscope_text *out,
                                     struct ggscope_error *err)
{
    struct stat info;
    if (fstat(descriptor, &info) == 0 && S_ISREG(info.st_mode) && (uint64_t)info.st_size > limit_bytes)
        return too_large(path, limit_bytes, err);

    for (size_t total = 0; total <= limit_bytes;) {
        if (!ggscope_text_reserve(out, READ_CHUNK))
            return ggscope_fail_memory(err);
        ssize_t count = read(descriptor, out->data + out->size, READ_CHUNK);
        if (count == 0)
            return GGSCOPE_OK;
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot read %s: %s", path, strerror(errno));
        total += (size_t)count;
        out->size += (size_t)count;
        out->data[out->size] = '\0';
    }
    return too_large(path, limit_bytes, err);
}

enum ggscope_status ggscope_file_read(const char *path, size_t limit_bytes, struct ggscope_text *out,
                                      struct ggscope_error *err)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot read %s: %s", path, strerror(errno));
    enum ggscope_status status = read_rest(descriptor, path, limit_bytes, out, err);
    close(descriptor);
    return status;
}

bool ggscope_write_all(int descriptor, const void *bytes, size_t size)
{
    for (const char *at = bytes; size > 0;) {
        ssize_t count = write(descriptor, at, size);
        if (count < 0 && errno == EINTR)
            continue;
        if (count < 0)
            return false;
        at += count;
        size -= (size_t)count;
    }
    return true;
}

/* Closes the descriptor. Returns 0 or an errno. */
static int fill_and_close(int descriptor, const void *bytes, size_t size, bool sync)
{
    if (descriptor < 0)
        return errno;
    int error = ggscope_write_all(descriptor, bytes, size) && (!sync || fsync(descriptor) == 0) ? 0 : errno;
    return close(descriptor) != 0 && !error ? errno : error;
}

void ggscope_file_find_own(const char *start, void (*visit)(const char *path, const char *rest, double age_s))
{
    const char *slash = strrchr(start, '/'), *prefix = slash ? slash + 1 : start;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*s.", (int)(prefix - start), start);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *entry; (entry = readdir(folder));) {
        if (!ggscope_starts_with(entry->d_name, prefix))
            continue;
        const char *rest = entry->d_name + strlen(prefix);
        struct stat info;
        if (snprintf(path, sizeof path, "%s%s", start, rest) < PATH_MAX && lstat(path, &info) == 0 &&
            info.st_uid == geteuid() && !S_ISLNK(info.st_mode))
            visit(path, rest, difftime(time(NULL), info.st_mtime));
    }
    closedir(folder);
}

static void sweep_temporary(const char *path, const char *rest, double age_s)
{
    if (age_s > GGSCOPE_LEFTOVER_AGE_S && strcmp(rest + strspn(rest, "0123456789abcdef-"), ".tmp") == 0)
        unlink(path);
}

int ggscope_file_open_temporary(const char *path, char temporary[PATH_MAX + 64])
{
    snprintf(temporary, PATH_MAX + 64, "%s.ggscope-", path);
    ggscope_file_find_own(temporary, sweep_temporary);
    snprintf(temporary, PATH_MAX + 64, "%s.ggscope-%ld-%llx.tmp", path, (long)getpid(),
             (unsigned long long)ggscope_now_ns());
    return open(temporary, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
}

static int replace(const char *path, const void *bytes, size_t size)
{
    struct stat info;
    bool exists = stat(path, &info) == 0;
    if (exists && !S_ISREG(info.st_mode)) /* renaming over /dev/stdout or a pipe would destroy it */
        return fill_and_close(open(path, O_WRONLY | O_CLOEXEC), bytes, size, false);

    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY && size > limit.rlim_cur)
        return EFBIG; /* trying would raise SIGXFSZ, which kills */

    char resolved[PATH_MAX];
    if (exists && realpath(path, resolved))
        path = resolved;
    char temporary[PATH_MAX + 64];
    int descriptor = ggscope_file_open_temporary(path, temporary);
    if (descriptor < 0)
        return errno;
    if (exists)
        fchmod(descriptor, info.st_mode & 0777);
    int error = fill_and_close(descriptor, bytes, size, true);
    if (!error && rename(temporary, path) != 0)
        error = errno;
    if (error)
        unlink(temporary);
    return error;
}

enum ggscope_status ggscope_file_check_replace(const char *path, struct ggscope_error *err)
{
    const char *slash = strrchr(path, '/');
    char folder[PATH_MAX];
    struct stat info;
    bool exists = stat(path, &info) == 0;
    if (!*path || (exists && !S_ISREG(info.st_mode)))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "cannot write '%s': it is not a regular file", path);
    snprintf(folder, sizeof folder, "%.*s.", slash ? (int)(slash + 1 - path) : 0, path);
    if (access(folder, W_OK) != 0 || (exists && access(path, W_OK) != 0))
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write %s: %s", path, strerror(errno));
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_file_replace(const char *path, const void *bytes, size_t size, struct ggscope_error *err)
{
    int error = replace(path, bytes, size);
    return error ? ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write %s: %s", path, strerror(error)) : GGSCOPE_OK;
}

enum ggscope_status ggscope_folder_create(const char *path, struct ggscope_error *err)
{
    char partial[PATH_MAX];
    if (!ggscope_copy_string(partial, sizeof partial, path))
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot create %s: %s", path, strerror(ENAMETOOLONG));
    size_t length = strlen(partial);
    for (size_t end = 1; end <= length; end++) {
        if (end < length && path[end] != '/')
            continue;
        partial[end] = '\0';
        struct stat info;
        int error = mkdir(partial, 0700) == 0 ? 0 : errno;
        if (error && !(stat(partial, &info) == 0 && S_ISDIR(info.st_mode)))
            return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot create the folder %s: %s", partial, strerror(error));
        partial[end] = path[end];
    }
    return GGSCOPE_OK;
}

static bool is_program(const char *path)
{
    struct stat info;
    return stat(path, &info) == 0 && S_ISREG(info.st_mode) && access(path, X_OK) == 0;
}

bool ggscope_program_find(const char *name, char *path, size_t capacity)
{
    if (strchr(name, '/'))
        return ggscope_copy_string(path, capacity, name) && is_program(path);
    const char *folder = getenv("PATH");
    for (folder = folder ? folder : "/usr/local/bin:/usr/bin:/bin";; folder++) {
        int length = (int)strcspn(folder, ":");
        int size = snprintf(path, capacity, "%.*s/%s", length ? length : 1, length ? folder : ".", name);
        if (size > 0 && (size_t)size < capacity && is_program(path))
            return true;
        folder += length;
        if (!*folder)
            return false;
    }
}

enum ggscope_status ggscope_cache_folder_path(const char *name, char *path, size_t capacity, struct ggscope_error *err)
{
    const char *folder = getenv("XDG_CACHE_HOME");
    const char *home = getenv("HOME");
    bool has_folder = folder && folder[0] == '/';

    if (!has_folder && (!home || !home[0]))
        return ggscope_fail(err, GGSCOPE_ERR_IO, "there is no cache folder: neither XDG_CACHE_HOME nor HOME is set");
    int size =
        snprintf(path, capacity, "%s%s/ggscope/%s", has_folder ? folder : home, has_folder ? "" : "/.cache", name);
    if (size < 0 || (size_t)size >= capacity)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "the path of the cache folder is too long");
    return GGSCOPE_OK;
}
