/* Trace files on disk, where a finished one is compressed. */
#include "record/read/trace.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

#include "base/file.h"

#define GZIP_WINDOW_BITS (15 + 16)

static enum ggscope_status read_bytes(const char *path, char *bytes, size_t *size, struct ggscope_error *err)
{
    gzFile file = gzopen(path, "rbe"); /* passes an uncompressed file through */
    if (!file)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "%s", strerror(errno));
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
    char *bytes = malloc(GGSCOPE_TRACE_FULL_SIZE + 1);
    if (!bytes)
        return ggscope_fail_memory(err);
    size_t size = 0;
    struct ggscope_error cause;
    enum ggscope_status status = read_bytes(path, bytes, &size, &cause);
    if (status == GGSCOPE_OK)
        status = ggscope_trace_parse(bytes, size, out, &cause);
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
