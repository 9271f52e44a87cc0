#include "record/write/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "base/hash.h"
#include "os/file.h"

#define PENDING_PREFIX ".ggscope-"

/* The marks that a process puts on the file. */
enum {
    RECORDS,
    ATTENDS
};

const char *ggscope_trace_mode_name(enum ggscope_trace_mode mode)
{
    return mode == GGSCOPE_TRACE_COUNTS ? "counts" : mode == GGSCOPE_TRACE_STEP ? "step" : "time";
}

void ggscope_live_file_pending_path(const char *path, uint64_t run, char out[GGSCOPE_TRACE_PATH_SIZE])
{
    const char *slash = strrchr(path, '/');
    int folder_size = slash ? (int)(slash + 1 - path) : 0;
    snprintf(out, GGSCOPE_TRACE_PATH_SIZE, "%.*s" PENDING_PREFIX "%016" PRIx64, folder_size, path, run);
}

/* `size` is three times a power of two, which makes every capacity a power of two. */
static void lay_out(struct ggscope_live_layout *layout, uint32_t size)
{
    layout->timeline_start = sizeof(struct ggscope_trace_header) + sizeof layout->rings;
    layout->timeline_capacity = size / 64 / sizeof(struct ggscope_stored_event);
    layout->records_start = layout->timeline_start + size / 64;
    uint32_t end = size;
    for (size_t ring = GGSCOPE_RING_COUNT; ring-- > 0;) {
        uint32_t share = size / (ring < GGSCOPE_RING_HISTORY ? 192 : 12);
        end -= share;
        layout->rings[ring] = (struct ggscope_stored_ring){ end, share / (uint32_t)ggscope_ring_entry_size(ring), 0 };
    }
    layout->index_capacity = size / 24 / sizeof(uint32_t);
    layout->index_start = end - size / 24;
}

static int map(int descriptor, size_t size, int mark, struct ggscope_live_file *out)
{
    void *address = ggscope_os_map_shared(descriptor, size);
    if (!address)
        return errno;
    /* Where the file system has no locks, only joining a recording by hand stops working. */
    ggscope_os_file_mark_in_use(descriptor, mark);
    *out = (struct ggscope_live_file){ .header = address, .size = size, .descriptor = descriptor };
    lay_out(&out->layout, (uint32_t)size);
    return 0;
}

static int allocate(int descriptor, size_t *size)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0)
        return errno;
    int failure = EFBIG;
    for (*size = GGSCOPE_TRACE_FULL_SIZE; *size >= GGSCOPE_TRACE_LEAST_SIZE; *size /= 2) {
        if (limit.rlim_cur != RLIM_INFINITY && *size > limit.rlim_cur)
            continue; /* trying would raise SIGXFSZ */
        failure = ggscope_os_file_allocate(descriptor, *size);
        if (failure != ENOSPC && failure != EDQUOT && failure != EFBIG)
            break;
        if (ftruncate(descriptor, 0) != 0)
            return errno;
    }
    return failure;
}

static void sweep_pending(const char *path, const char *run, double age_s)
{
    bool is_pending = strlen(run) == 16 && strspn(run, "0123456789abcdef") == 16;
    int descriptor = is_pending ? open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK) : -1;
    if (descriptor < 0)
        return;
    if ((lseek(descriptor, 0, SEEK_END) > 0 || age_s > GGSCOPE_LEFTOVER_AGE_S) &&
        ggscope_os_file_is_surely_unused(descriptor))
        unlink(path);
    close(descriptor);
}

/* Removes the pending files beside `path` that killed processes have left. */
static void sweep(const char *path)
{
    char start[GGSCOPE_TRACE_PATH_SIZE];
    const char *slash = strrchr(path, '/');
    snprintf(start, sizeof start, "%.*s" PENDING_PREFIX, slash ? (int)(slash + 1 - path) : 0, path);
    ggscope_file_find_own(start, sweep_pending);
}

int ggscope_live_file_create(const char *path, enum ggscope_trace_mode mode, struct ggscope_live_file *out)
{
    uint64_t state = ggscope_now_ns() ^ ((uint64_t)getpid() << 40);
    uint64_t run = ggscope_random(&state) | 1;
    char pending[GGSCOPE_TRACE_PATH_SIZE];
    ggscope_live_file_pending_path(path, run, pending);
    sweep(path);
    int descriptor = open(pending, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return errno;

    ggscope_os_file_mark_in_use(descriptor, RECORDS); /* before it has a size, which is what a sweep goes by */
    size_t size = 0;
    int failure = allocate(descriptor, &size);
    if (!failure)
        failure = map(descriptor, size, RECORDS, out);
    if (failure) {
        close(descriptor);
        unlink(pending);
        return failure;
    }

    struct ggscope_trace_header *header = out->header;
    memcpy(header->magic, GGSCOPE_TRACE_MAGIC, sizeof header->magic);
    header->version = GGSCOPE_TRACE_VERSION;
    header->mode = out->mode = mode;
    header->run = out->run = run;
    header->start_ns = ggscope_now_ns();
    ggscope_date_now(header->date);
    header->timeline_start = out->layout.timeline_start;
    header->timeline_capacity = out->layout.timeline_capacity;
    header->records_start = header->records_end = out->layout.records_start;
    header->index_start = out->layout.index_start;
    header->index_capacity = out->layout.index_capacity;
    memcpy(GGSCOPE_TRACE_RINGS(header), out->layout.rings, sizeof out->layout.rings);
    return 0;
}

static bool is_recording(int descriptor, struct ggscope_trace_header *header, size_t *size)
{
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) ||
        pread(descriptor, header, sizeof *header, 0) != sizeof *header)
        return false;
    for (*size = GGSCOPE_TRACE_FULL_SIZE; *size > GGSCOPE_TRACE_LEAST_SIZE && (off_t)*size > status.st_size;)
        *size /= 2;
    struct ggscope_live_layout expected;
    lay_out(&expected, (uint32_t)*size);
    return (off_t)*size <= status.st_size && memcmp(header->magic, GGSCOPE_TRACE_MAGIC, sizeof header->magic) == 0 &&
           header->version == GGSCOPE_TRACE_VERSION && header->index_start == expected.index_start &&
           header->index_capacity == expected.index_capacity && header->mode <= GGSCOPE_TRACE_STEP;
}

static int join(const char *path, uint64_t run, int mark, struct ggscope_live_file *out)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY | O_NONBLOCK);
    if (descriptor < 0)
        return errno;
    struct ggscope_trace_header header;
    size_t size = 0;
    bool is_wanted = is_recording(descriptor, &header, &size) &&
                     (run ? header.run == run : ggscope_os_file_is_used_by_others(descriptor, RECORDS));
    int failure = is_wanted ? map(descriptor, size, mark, out) : ESTALE;
    if (failure) {
        close(descriptor);
        return failure;
    }
    out->run = header.run;
    out->mode = (enum ggscope_trace_mode)header.mode;
    return 0;
}

int ggscope_live_file_join(const char *path, uint64_t run, struct ggscope_live_file *out)
{
    return join(path, run, RECORDS, out);
}

void ggscope_live_file_attend(const char *path, uint64_t run, struct ggscope_live_file *out)
{
    char pending[GGSCOPE_TRACE_PATH_SIZE];
    ggscope_live_file_pending_path(path, run, pending);
    if (join(pending, run, ATTENDS, out) == 0 || join(path, run, ATTENDS, out) == 0)
        close(out->descriptor); /* the mapping keeps the mark */
}

bool ggscope_live_file_is_attended(const struct ggscope_live_file *file)
{
    return ggscope_os_file_is_used_by_others(file->descriptor, ATTENDS);
}

bool ggscope_live_file_is_shared(const struct ggscope_live_file *file)
{
    return ggscope_live_file_is_in_use(file->descriptor);
}

bool ggscope_live_file_is_in_use(int descriptor)
{
    return ggscope_os_file_is_used_by_others(descriptor, RECORDS);
}

bool ggscope_live_file_is_intact(const struct ggscope_live_file *file)
{
    struct ggscope_trace_header header;
    size_t size = 0;
    return is_recording(file->descriptor, &header, &size) && size == file->size && header.run == file->run;
}

void ggscope_live_file_close(struct ggscope_live_file *file)
{
    if (!file->header)
        return;
    ggscope_os_unmap(file->header, file->size);
    close(file->descriptor);
    file->header = NULL;
}
