#include "results/csv_source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/array.h"

#define MOST_BYTES (UINT64_C(4) << 30)
#define REPLACEMENT 0xfffd

enum encoding {
    UTF8,
    UTF16_LITTLE,
    UTF16_BIG
};

struct ggscope_source {
    const char *path;
    gzFile file; /* zlib passes a file that is not gzipped through */
    bool may_be_unfinished;
    enum encoding encoding;
    uint64_t total_bytes;
    unsigned char pending[GGSCOPE_SOURCE_LEAST_READ / 2]; /* read, and not yet decoded */
    size_t pending_size;
};

static enum ggscope_status read_bytes(struct ggscope_source *source, void *out, size_t capacity, size_t *size,
                                      struct ggscope_error *err)
{
    int count = gzread(source->file, out, (unsigned)capacity);
    int code = Z_OK;
    if (count <= 0)
        gzerror(source->file, &code);
    if (code == Z_ERRNO)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot read %s: %s", source->path, strerror(errno));
    if (code == Z_MEM_ERROR)
        return ggscope_fail_memory(err);
    if ((code != Z_OK && !(code == Z_BUF_ERROR && source->may_be_unfinished)) || count < 0)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s: the gzip data is %s", source->path,
                            code == Z_BUF_ERROR ? "cut off" : "damaged");
    source->total_bytes += (uint64_t)count;
    if (source->total_bytes > MOST_BYTES)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is larger than 4 GiB, the limit for a result file",
                            source->path);
    *size = (size_t)count;
    return GGSCOPE_OK;
}

static enum ggscope_status fill_pending(struct ggscope_source *source, size_t *added, struct ggscope_error *err)
{
    *added = 0;
    enum ggscope_status status = read_bytes(source, source->pending + source->pending_size,
                                            sizeof source->pending - source->pending_size, added, err);
    source->pending_size += *added;
    return status;
}

static const char *foreign_format(const unsigned char *bytes, size_t size)
{
    static const struct {
        const char *magic;
        size_t size;
        const char *advice;
    } formats[] = {
        { "PK\3\4", 4, "a workbook or a zip archive; save the sheet as CSV, or unpack the archive" },
        { "\xd0\xcf\x11\xe0", 4, "an Excel workbook; save the sheet as CSV" },
        { "\xfd\x37zXZ", 5, "packed with xz; unpack it, or use gzip" },
        { "\x28\xb5\x2f\xfd", 4, "packed with zstd; unpack it, or use gzip" },
        { "BZh9", 4, "packed with bzip2; unpack it, or use gzip" },
        { "\xff\xfe\0\0", 4, "UTF-32 text; save it as UTF-8" },
        { "\0\0\xfe\xff", 4, "UTF-32 text; save it as UTF-8" },
        { "\177ELF", 4, "a program or a library, not a result file" },
        { "version https://git-lfs", 23, "a Git LFS pointer; run `git lfs pull`" },
    };
    for (size_t i = 0; i < GGSCOPE_COUNT(formats); i++) {
        if (size >= formats[i].size && memcmp(bytes, formats[i].magic, formats[i].size) == 0)
            return formats[i].advice;
    }
    return NULL;
}

/* The byte-order mark stays in the text, where it is dropped like those that `cat` leaves in mid-file. */
static enum encoding detect_encoding(const unsigned char *bytes, size_t size)
{
    if (size < 4)
        return UTF8;
    if ((bytes[0] == 0xff && bytes[1] == 0xfe) || (bytes[0] && !bytes[1] && bytes[2] && !bytes[3]))
        return UTF16_LITTLE;
    if ((bytes[0] == 0xfe && bytes[1] == 0xff) || (!bytes[0] && bytes[1] && !bytes[2] && bytes[3]))
        return UTF16_BIG;
    return UTF8;
}

static enum ggscope_status open_file(struct ggscope_source *source, struct ggscope_error *err)
{
    int descriptor = strcmp(source->path, "-") == 0 ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0)
                                                    : open(source->path, O_RDONLY | O_CLOEXEC);
    if (descriptor < 0)
        return ggscope_fail(err, GGSCOPE_ERR_IO, "cannot open %s: %s", source->path, strerror(errno));
    source->file = gzdopen(descriptor, "rb");
    if (!source->file) {
        close(descriptor);
        return ggscope_fail_memory(err);
    }
    size_t added;
    enum ggscope_status status = fill_pending(source, &added, err);
    if (status != GGSCOPE_OK)
        return status;
    const char *advice = foreign_format(source->pending, source->pending_size);
    if (advice)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is %s", source->path, advice);
    source->encoding = detect_encoding(source->pending, source->pending_size);
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_source_open(const char *path, bool may_be_unfinished, struct ggscope_source **out,
                                        struct ggscope_error *err)
{
    struct ggscope_source *source = calloc(1, sizeof *source);
    if (!source)
        return ggscope_fail_memory(err);
    source->path = path;
    source->may_be_unfinished = may_be_unfinished;
    enum ggscope_status status = open_file(source, err);
    if (status == GGSCOPE_OK)
        *out = source;
    else
        ggscope_source_free(source);
    return status;
}

static size_t put_utf8(char *out, uint32_t point)
{
    if (point < 0x80) {
        out[0] = (char)point;
        return 1;
    }
    size_t size = point < 0x800 ? 2 : point < 0x10000 ? 3 : 4;
    for (size_t i = size - 1; i > 0; i--, point >>= 6)
        out[i] = (char)(0x80 | (point & 0x3f));
    out[0] = (char)((0xf00U >> size) | point);
    return size;
}

static uint32_t unit_at(const struct ggscope_source *source, size_t offset)
{
    size_t high = source->encoding == UTF16_LITTLE;
    return (uint32_t)source->pending[offset + high] << 8 | source->pending[offset + 1 - high];
}

/* Decodes every whole character of `pending`, and leaves the start of an unfinished one there. */
static size_t decode_pending(struct ggscope_source *source, char *out)
{
    size_t size = 0;
    size_t offset = 0;
    for (; offset + 2 <= source->pending_size; offset += 2) {
        uint32_t point = unit_at(source, offset);
        if ((point & 0xfc00) == 0xd800) {
            if (offset + 4 > source->pending_size)
                break;
            uint32_t low = unit_at(source, offset + 2);
            if ((low & 0xfc00) == 0xdc00) {
                point = 0x10000 + ((point & 0x3ff) << 10) + (low & 0x3ff);
                offset += 2;
            }
        }
        size += put_utf8(out + size, point >= 0xd800 && point <= 0xdfff ? REPLACEMENT : point);
    }
    source->pending_size -= offset;
    memmove(source->pending, source->pending + offset, source->pending_size);
    return size;
}

static enum ggscope_status read_utf16(struct ggscope_source *source, char *out, size_t *size, struct ggscope_error *err)
{
    while ((*size = decode_pending(source, out)) == 0) {
        size_t added;
        enum ggscope_status status = fill_pending(source, &added, err);
        if (status != GGSCOPE_OK)
            return status;
        if (added == 0 && source->pending_size > 0)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is cut off in the middle of a UTF-16 character",
                                source->path);
        if (added == 0)
            break;
    }
    return GGSCOPE_OK;
}

enum ggscope_status ggscope_source_read(struct ggscope_source *source, char *out, size_t capacity, size_t *size,
                                        struct ggscope_error *err)
{
    if (source->encoding != UTF8)
        return read_utf16(source, out, size, err);
    if (source->pending_size == 0)
        return read_bytes(source, out, capacity, size, err);
    memcpy(out, source->pending, source->pending_size);
    *size = source->pending_size;
    source->pending_size = 0;
    return GGSCOPE_OK;
}

void ggscope_source_free(struct ggscope_source *source)
{
    if (source && source->file)
        gzclose(source->file);
    free(source);
}

static bool looks_like_utf8(const unsigned char *text, size_t size)
{
    for (size_t i = 0; i < size;) {
        unsigned char lead = text[i++];
        if (lead >= 0x80 && (lead < 0xc2 || lead > 0xf4))
            return false;
        for (int rest = (lead >= 0xc0) + (lead >= 0xe0) + (lead >= 0xf0); rest > 0; rest--) {
            if (i == size || (text[i++] & 0xc0) != 0x80)
                return false;
        }
    }
    return true;
}

size_t ggscope_recode_legacy(const char *text, size_t size, char *out)
{
    /* Windows-1252 differs from Latin-1 only from 0x80 to 0x9f. */
    static const uint16_t upper[32] = { 0x20ac, 0xfffd, 0x201a, 0x0192, 0x201e, 0x2026, 0x2020, 0x2021,
                                        0x02c6, 0x2030, 0x0160, 0x2039, 0x0152, 0xfffd, 0x017d, 0xfffd,
                                        0xfffd, 0x2018, 0x2019, 0x201c, 0x201d, 0x2022, 0x2013, 0x2014,
                                        0x02dc, 0x2122, 0x0161, 0x203a, 0x0153, 0xfffd, 0x017e, 0x0178 };
    const unsigned char *bytes = (const unsigned char *)text;
    if (looks_like_utf8(bytes, size))
        return 0;
    size_t written = 0;
    for (size_t i = 0; i < size; i++)
        written += put_utf8(out + written, bytes[i] >= 0x80 && bytes[i] < 0xa0 ? upper[bytes[i] - 0x80] : bytes[i]);
    return written;
}
