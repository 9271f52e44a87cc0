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
#include "base/hash.h"
#include "os/file.h"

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
    snprintf(out, GGSCOPE_TRACE_PATH_SIZE, "%.*s.ggscope-%016" PRIx64, folder_size, path, run);
}

static int map(int descriptor, size_t size, int mark, struct ggscope_live_file *out)
{
    void *address = ggscope_os_map_shared(descriptor, size);
    if (!address)
        return errno;
    /* Where the file system has no locks, only joining a recording by hand stops working. */
    ggscope_os_file_mark_in_use(descriptor, mark);
    *out = (struct ggscope_live_file){ .header = address, .size = size, .descriptor = descriptor };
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

/* `size` is three times a power of two, which makes every capacity a power of two. */
static void lay_out(struct ggscope_trace_header *header, struct ggscope_stored_ring *rings, uint32_t size)
{
    header->timeline_start = sizeof *header + GGSCOPE_RING_COUNT * sizeof *rings;
    header->timeline_capacity = size / 64 / sizeof(struct ggscope_stored_event);
    header->records_start = header->timeline_start + size / 64;
    header->records_end = header->records_start;
    uint32_t end = size;
    for (size_t ring = GGSCOPE_RING_COUNT; ring-- > 0;) {
        uint32_t share = size / (ring < GGSCOPE_RING_HISTORY ? 192 : 12);
        end -= share;
        rings[ring] = (struct ggscope_stored_ring){ end, share / (uint32_t)ggscope_ring_entry_size(ring), 0 };
    }
    header->index_capacity = size / 24 / sizeof(uint32_t);
    header->index_start = end - size / 24;
}

int ggscope_live_file_create(const char *path, enum ggscope_trace_mode mode, struct ggscope_live_file *out)
{
    uint64_t state = ggscope_now_ns() ^ ((uint64_t)getpid() << 40);
    uint64_t run = ggscope_random(&state) | 1;
    char pending[GGSCOPE_TRACE_PATH_SIZE];
    ggscope_live_file_pending_path(path, run, pending);
    int descriptor = open(pending, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    if (descriptor < 0)
        return errno;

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
    header->mode = mode;
    header->run = out->run = run;
    header->start_ns = ggscope_now_ns();
    ggscope_date_now(header->date);
    lay_out(header, GGSCOPE_TRACE_RINGS(header), (uint32_t)size);
    return 0;
}

static bool is_recording(int descriptor, uint64_t run, size_t *size)
{
    struct stat status;
    struct ggscope_trace_header header;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size < GGSCOPE_TRACE_LEAST_SIZE ||
        status.st_size > GGSCOPE_TRACE_FULL_SIZE || pread(descriptor, &header, sizeof header, 0) != sizeof header)
        return false;
    *size = (size_t)status.st_size;
    struct ggscope_trace_header expected;
    struct ggscope_stored_ring rings[GGSCOPE_RING_COUNT];
    lay_out(&expected, rings, (uint32_t)*size);
    return memcmp(header.magic, GGSCOPE_TRACE_MAGIC, sizeof header.magic) == 0 &&
           header.version == GGSCOPE_TRACE_VERSION && header.index_start == expected.index_start &&
           header.index_capacity == expected.index_capacity &&
           (run ? header.run == run : ggscope_os_file_is_used_by_others(descriptor, RECORDS));
}

static int join(const char *path, uint64_t run, int mark, struct ggscope_live_file *out)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return errno;
    size_t size = 0;
    int failure = is_recording(descriptor, run, &size) ? map(descriptor, size, mark, out) : ESTALE;
    if (failure)
        close(descriptor);
    return failure;
}

int ggscope_live_file_join(const char *path, uint64_t run, struct ggscope_live_file *out)
{
    return join(path, run, RECORDS, out);
}

struct ggscope_trace_header *ggscope_live_file_attend(const char *path, uint64_t run)
{
    char pending[GGSCOPE_TRACE_PATH_SIZE];
    struct ggscope_live_file file = { 0 };
    ggscope_live_file_pending_path(path, run, pending);
    if (join(pending, run, ATTENDS, &file) == 0 || join(path, run, ATTENDS, &file) == 0)
        close(file.descriptor); /* the mapping keeps the mark */
    return file.header;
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

void ggscope_live_file_close(struct ggscope_live_file *file)
{
    if (!file->header)
        return;
    ggscope_os_unmap(file->header, file->size);
    close(file->descriptor);
    file->header = NULL;
}
