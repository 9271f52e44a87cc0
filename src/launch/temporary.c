#include "launch/temporary.h"

#include <errno.h>
#include <fcntl.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "os/file.h"

#define PREFIX "/ggscope-temporary-"

static size_t removed_count;

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *place)
{
    (void)status;
    (void)kind;
    removed_count += place->level > 0 && remove(path) == 0;
    return 0;
}

/* Whether it held anything. */
static bool empty(const char *path)
{
    removed_count = 0;
    nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS | FTW_MOUNT);
    return removed_count > 0;
}

static int open_folder(const char *path)
{
    return open(path, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
}

/* A folder that is new and empty may be about to be locked. */
static void sweep(const char *path, const char *suffix, double age_s)
{
    int lock = strlen(suffix) == strlen("XXXXXX") ? open_folder(path) : -1;
    if (lock < 0)
        return;
    if (ggscope_os_file_lock(lock, false) && (empty(path) || age_s > GGSCOPE_LEFTOVER_AGE_S))
        rmdir(path);
    close(lock);
}

int ggscope_temporary_folder(char path[PATH_MAX], int *lock)
{
    const char *parents[] = { getenv("TMPDIR"), "/tmp", "/dev/shm" };
    int failure = ENOENT;
    for (size_t i = 0; i < GGSCOPE_COUNT(parents); i++) {
        if (!parents[i] || parents[i][0] != '/')
            continue;
        snprintf(path, PATH_MAX, "%s" PREFIX, parents[i]);
        ggscope_file_find_own(path, sweep);
        snprintf(path, PATH_MAX, "%s" PREFIX "XXXXXX", parents[i]);
        bool is_made = mkdtemp(path) != NULL;
        if (is_made && (*lock = open_folder(path)) >= 0) {
            ggscope_os_file_lock(*lock, true); /* where there are no locks, there is no sweep either */
            return 0;
        }
        failure = errno;
        if (is_made)
            rmdir(path);
    }
    path[0] = '\0';
    return failure;
}

void ggscope_temporary_folder_remove(const char *path, int lock)
{
    if (!path[0])
        return;
    empty(path);
    rmdir(path);
    close(lock);
}
