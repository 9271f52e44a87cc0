/* Trace files on disk, where a finished one is compressed. */
#include "record/read/trace.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/file.h"
#include "record/write/file.h"

#define GZIP_WINDOW_BITS (15 + 16)

static bool read_part(int descriptor, char *bytes, size_t size, uint64_t start, uint64_t length)
{
    return start <= size && length <= size - start &&
           pread(descriptor, bytes + start, length, (off_t)start) == (ssize_t)length;
}

/* Most of a live file is empty, and `top` reads it every second. False if it has to be read whole after all. */
static bool read_used_parts(int descriptor, char *bytes, size_t *size)
{
    const struct ggscope_trace_header *header = (const void *)bytes;
    const struct ggscope_stored_ring *rings = (const void *)(header + 1);
    struct stat status;
    if (fstat(descriptor, &status) != 0 || !S_ISREG(status.st_mode) || status.st_size > GGSCOPE_TRACE_FULL_SIZE)
        return false;
    *size = (size_t)status.st_size;
    /* The rings' counts are read after the records, so that the history covers each change that those show. */
    bool is_read = read_part(descriptor, bytes, *size, 0, sizeof *header) &&
                   memcmp(header->magic, GGSCOPE_TRACE_MAGIC, sizeof header->magic) == 0 &&
                   header->version == GGSCOPE_TRACE_VERSION &&
                   read_part(descriptor, bytes, *size, sizeof *header, header->records_end - sizeof *header) &&
                   read_part(descriptor, bytes, *size, sizeof *header, GGSCOPE_RING_COUNT * sizeof *rings);
    for (size_t i = 0; is_read && i < GGSCOPE_RING_COUNT; i++) {
        uint64_t used = rings[i].count < rings[i].capacity ? rings[i].count : rings[i].capacity;
        is_read = read_part(descriptor, bytes, *size, rings[i].start, used * ggscope_ring_entry_size(i));
    }
    return is_read;
}

static enum ggscope_status read_bytes(const char *path, char *bytes, size_t *size, bool *is_in_use,
                                      struct ggscope_error *err)
{
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    if (descriptor < 0)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s", strerror(errno));
    if (read_used_parts(descriptor, bytes, size)) {
        *is_in_use = ggscope_live_file_is_in_use(descriptor);
        close(descriptor);
        return GGSCOPE_OK;
    }
    gzFile file = gzdopen(descriptor, "rb"); /* passes an uncompressed file through */
    if (!file) {
        close(descriptor);
        return ggscope_fail_memory(err);
    }
    int count = gzread(file, bytes, GGSCOPE_TRACE_FULL_SIZE + 1);
    int system_error = errno;
    int code = Z_OK;
    gzerror(file, &code);
    gzclose(file);
    if (code == Z_ERRNO)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s", strerror(system_error));
    if (code == Z_BUF_ERROR)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the file is cut short");
    if (code != Z_OK || count < 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "its compressed data is damaged");
    *size = (size_t)count;
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_trace_load(const char *path, struct ggscope_trace **out, struct ggscope_error *err)
{
    char *bytes = calloc(1, GGSCOPE_TRACE_FULL_SIZE + 1);
    if (!bytes)
        return ggscope_fail_memory(err);
    size_t size = 0;
    struct ggscope_error cause;
    bool is_in_use = false;
    enum ggscope_status status = read_bytes(path, bytes, &size, &is_in_use, &cause);
    if (status == GGSCOPE_OK)
        status = ggscope_trace_parse(bytes, size, out, &cause);
    if (status == GGSCOPE_OK)
        (*out)->is_live = is_in_use && (*out)->header->ending == GGSCOPE_ENDING_UNKNOWN;
    free(bytes);
    return status == GGSCOPE_OK ? status : ggscope_fail(err, status, "cannot read %s: %s", path, cause.message);
}

enum ggscope_status ggscope_trace_save(const struct ggscope_trace *trace, const char *path, struct ggscope_error *err)
{
    z_stream stream = { .next_in = (const Bytef *)trace->header, .avail_in = (uInt)trace->size };
    if (deflateInit2(&stream, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS, 8, Z_DEFAULT_STRATEGY) != Z_OK)
        return ggscope_fail_memory(err);
    stream.avail_out = (uInt)deflateBound(&stream, stream.avail_in);
    Bytef *compressed = stream.next_out = malloc(stream.avail_out);
    enum ggscope_status status = compressed && deflate(&stream, Z_FINISH) == Z_STREAM_END
                                     ? ggscope_file_replace(path, compressed, stream.total_out, err)
                                     : ggscope_fail_memory(err);
    deflateEnd(&stream);
    free(compressed);
    return status;
}
