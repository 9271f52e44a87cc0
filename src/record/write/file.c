#include "record/write/file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <linux/fs.h>
#include <stdio.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/hash.h"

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

static int map(int descriptor, size_t size, struct ggscope_live_file *out)
{
    void *address = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (address == MAP_FAILED)
        return errno;
    /* Without locks only joining by hand is lost. */
    struct flock lock = { .l_type = F_RDLCK, .l_whence = SEEK_SET };
    fcntl(descriptor, F_OFD_SETLK, &lock);
    *out = (struct ggscope_live_file){ .header = address, .size = size, .descriptor = descriptor };
    return 0;
}

/* Btrfs would need fresh space for every page that is written twice. */
static void forbid_copy_on_write(int descriptor)
{
    int flags[2] = { 0 }; /* declared as a long, used as an int */
    if (ioctl(descriptor, FS_IOC_GETFLAGS, flags) == 0) {
        flags[0] |= FS_NOCOW_FL;
        ioctl(descriptor, FS_IOC_SETFLAGS, flags);
    }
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
        do
            failure = posix_fallocate(descriptor, 0, (off_t)*size);
        while (failure == EINTR);
        if (failure != ENOSPC && failure != EDQUOT && failure != EFBIG)
            break;
        if (ftruncate(descriptor, 0) != 0)
            return errno;
    }
    return failure;
}

static void lay_out(struct ggscope_trace_header *header, uint32_t size)
{
    header->timeline_start = sizeof *header;
    header->timeline_capacity = size / 16 / sizeof(struct ggscope_stored_event);
    header->records_start = header->timeline_start + size / 16;
    header->records_end = header->records_start;
    header->index_capacity = size / 12 / sizeof(uint32_t);
    header->index_start = size - size / 12;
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

    forbid_copy_on_write(descriptor);
    size_t size = 0;
    int failure = allocate(descriptor, &size);
    if (!failure)
        failure = map(descriptor, size, out);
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
    lay_out(header, (uint32_t)size);
    return 0;
}

static bool is_locked(int descriptor)
{
    struct flock lock = { .l_type = F_WRLCK, .l_whence = SEEK_SET };
    return fcntl(descriptor, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK;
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
    lay_out(&expected, (uint32_t)*size);
    return memcmp(header.magic, GGSCOPE_TRACE_MAGIC, sizeof header.magic) == 0 &&
           header.version == GGSCOPE_TRACE_VERSION && header.index_start == expected.index_start &&
           header.index_capacity == expected.index_capacity && (run ? header.run == run : is_locked(descriptor));
}

int ggscope_live_file_join(const char *path, uint64_t run, struct ggscope_live_file *out)
{
    int descriptor = open(path, O_RDWR | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return errno;
    size_t size = 0;
    int failure = is_recording(descriptor, run, &size) ? map(descriptor, size, out) : ESTALE;
    if (failure)
        close(descriptor);
    return failure;
}

bool ggscope_live_file_is_shared(const struct ggscope_live_file *file)
{
    return is_locked(file->descriptor);
}

void ggscope_live_file_close(struct ggscope_live_file *file)
{
    if (!file->header)
        return;
    munmap(file->header, file->size);
    close(file->descriptor);
    file->header = NULL;
}
