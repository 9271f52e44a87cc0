/* A marker holds one digit, the side to blame, and then the pending entry's line. */
#include "tune/marker.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "base/array.h"
#include "base/file.h"
#include "os/file.h"
#include "tune/cache.h"

#define INFIX ".running-"
#define RANDOM_PART "XXXXXX"
#define MAX_BYTES 65536
/* An empty marker that is younger than this may belong to a process that is about to lock it. */
#define EMPTY_GRACE_S 60

/* These come from a user or a service manager, never from a candidate. */
static const int ending_signals[] = { SIGHUP, SIGINT, SIGQUIT, SIGTERM };
static char placed_path[sizeof((struct ggscope_marker *)0)->path];
static pid_t placed_by;

static void remove_and_end(int number)
{
    if (getpid() == placed_by)
        unlink(placed_path);
    signal(number, SIG_DFL);
    raise(number);
}

/* Only where the handler is `from`, so an application's own is never touched. */
static void swap_handlers(void (*from)(int), void (*to)(int))
{
    for (size_t i = 0; i < GGSCOPE_COUNT(ending_signals); i++) {
        struct sigaction action;
        if (sigaction(ending_signals[i], NULL, &action) == 0 && action.sa_handler == from)
            sigaction(ending_signals[i], &(struct sigaction){ .sa_handler = to, .sa_flags = SA_ONSTACK }, NULL);
    }
}

enum ggscope_status ggscope_marker_place(struct ggscope_marker *marker, const char *cache_path,
                                         const struct ggscope_entry *entry, enum ggscope_side side,
                                         struct ggscope_error *err)
{
    struct ggscope_text content = { 0 };

    enum ggscope_status status = ggscope_cache_prepare(cache_path, err);
    if (status != GGSCOPE_OK)
        return status;
    snprintf(marker->path, sizeof marker->path, "%s" INFIX RANDOM_PART, cache_path);
    marker->descriptor = mkostemp(marker->path, O_CLOEXEC);
    marker->is_placed = marker->descriptor >= 0;
    marker->side = side;
    if (marker->is_placed) {
        memcpy(placed_path, marker->path, sizeof placed_path);
        placed_by = getpid();
        swap_handlers(SIG_DFL, remove_and_end);
    }

    ggscope_text_add_char(&content, (char)('0' + side));
    ggscope_entry_format(entry, &content);
    if (!marker->is_placed || content.failed || !ggscope_os_file_lock(marker->descriptor, true) ||
        !ggscope_write_all(marker->descriptor, content.data, content.size)) {
        status = ggscope_fail(err, GGSCOPE_ERR_IO, "cannot write beside %s: %s", cache_path, strerror(errno));
        ggscope_marker_remove(marker);
    }
    ggscope_text_free(&content);
    return status;
}

void ggscope_marker_blame_on(struct ggscope_marker *marker)
{
    if (!marker->is_placed || marker->side == GGSCOPE_ON)
        return;
    marker->side = GGSCOPE_ON;
    /* No marker is better than one that blames the other candidate. */
    if (pwrite(marker->descriptor, "1", 1, 0) != 1)
        ggscope_marker_remove(marker);
}

void ggscope_marker_remove(struct ggscope_marker *marker)
{
    if (!marker->is_placed)
        return;
    unlink(marker->path);
    swap_handlers(remove_and_end, SIG_DFL);
    close(marker->descriptor);
    marker->is_placed = false;
}

/* False if the marker should stay for another try. */
static bool record_death(const char *cache_path, const struct ggscope_text *content)
{
    struct ggscope_entry entry;
    struct ggscope_text why = { 0 };

    if (content->size < 2 || (content->data[0] != '0' && content->data[0] != '1') ||
        ggscope_entry_parse(content->data + 1, content->size - 2, &entry) != GGSCOPE_LINE_ENTRY)
        return true;

    struct ggscope_decision *decision = &entry.decision;
    int side = content->data[0] - '0';
    struct ggscope_finding *suspect = &decision->findings[side];
    const char *name = ggscope_shape_family(&decision->shape)->candidates[side];
    decision->is_pending = true;
    decision->basis = GGSCOPE_BASIS_INCOMPLETE;
    if (suspect->deaths == 0) {
        suspect->deaths = 1;
        ggscope_text_printf(&why, "a process ended while trying %s, which will be tried again", name);
    } else {
        ggscope_finding_set(suspect, GGSCOPE_OUTCOME_CRASHED,
                            "for the second time, a process died while trying it on %.10s "
                            "(ggscope tune --clear forgets this)",
                            entry.date);
        ggscope_finding_describe(suspect, name, &why);
    }
    ggscope_copy_string(decision->why, sizeof decision->why, ggscope_text_string(&why));
    ggscope_text_free(&why);
    return ggscope_cache_store(cache_path, &entry, false, NULL) == GGSCOPE_OK;
}

static void collect_one(const char *cache_path, const char *path)
{
    struct ggscope_text content = { 0 };
    struct stat info;
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOFOLLOW);

    if (descriptor < 0)
        return;
    /* Reading by name, once locked, fails for a marker that its living owner has just removed. */
    if (fstat(descriptor, &info) == 0 && S_ISREG(info.st_mode) &&
        (info.st_size > 0 || time(NULL) - info.st_mtime > EMPTY_GRACE_S) && ggscope_os_file_lock(descriptor, false) &&
        ggscope_file_read(path, MAX_BYTES, &content, NULL) == GGSCOPE_OK && record_death(cache_path, &content))
        unlink(path);
    ggscope_text_free(&content);
    close(descriptor);
}

void ggscope_marker_collect(const char *cache_path)
{
    const char *slash = strrchr(cache_path, '/');
    const char *name = slash ? slash + 1 : cache_path;
    size_t name_size = strlen(name);
    char path[PATH_MAX + NAME_MAX + 2];

    snprintf(path, sizeof path, "%.*s.", (int)(name - cache_path), cache_path);
    DIR *folder = opendir(path);
    if (!folder)
        return;
    for (const struct dirent *item; (item = readdir(folder));) {
        if (strlen(item->d_name) == name_size + strlen(INFIX RANDOM_PART) && ggscope_starts_with(item->d_name, name) &&
            ggscope_starts_with(item->d_name + name_size, INFIX)) {
            snprintf(path, sizeof path, "%s%s", cache_path, item->d_name + name_size);
            collect_one(cache_path, path);
        }
    }
    closedir(folder);
}
