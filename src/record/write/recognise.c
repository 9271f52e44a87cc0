/* The tracer links libc alone, so the first bytes of a compressed file are decoded here (RFC 1952 and 1951). The magic
 * repeats no three bytes, so any compressor writes it as literals. */
#include "record/write/recognise.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "record/format.h"

#define MAGIC_SIZE (sizeof GGSCOPE_TRACE_MAGIC - 1)
#define LITERAL_CODES 288
#define LENGTH_CODES 19
#define LONGEST_CODE 15

struct bits {
    unsigned char bytes[1024];
    size_t at; /* in bits; past the end they are all 0 */
};

static unsigned take(struct bits *bits, unsigned count)
{
    unsigned value = 0;
    for (unsigned i = 0; i < count; i++, bits->at++)
        if (bits->at / 8 < sizeof bits->bytes)
            value |= (bits->bytes[bits->at / 8] >> bits->at % 8 & 1U) << i;
    return value;
}

/* Codes are handed out by length, and within a length by symbol. Gives `count` if the bits are no code. */
static size_t take_symbol(struct bits *bits, const unsigned char *lengths, size_t count)
{
    unsigned code = 0, next = 0;
    for (unsigned length = 1; length <= LONGEST_CODE; length++, next *= 2) {
        code = code * 2 + take(bits, 1);
        for (size_t symbol = 0; symbol < count; symbol++)
            if (lengths[symbol] == length && next++ == code)
                return symbol;
    }
    return count;
}

/* The lengths of a dynamic block's literal codes. Gives their number, or 0 if the block is damaged. */
static size_t take_lengths(struct bits *bits, unsigned char lengths[2 * LITERAL_CODES])
{
    static const unsigned char order[] = { 16, 17, 18, 0, 8, 7, 9, 6, 10, 5, 11, 4, 12, 3, 13, 2, 14, 1, 15 };
    unsigned char of_lengths[LENGTH_CODES] = { 0 };
    size_t literal_count = 257 + take(bits, 5);
    size_t total = literal_count + 1 + take(bits, 5);
    for (size_t i = 0, count = 4 + take(bits, 4); i < count; i++)
        of_lengths[order[i]] = (unsigned char)take(bits, 3);
    for (size_t at = 0; at < total;) {
        size_t symbol = take_symbol(bits, of_lengths, LENGTH_CODES);
        if (symbol == LENGTH_CODES || (symbol == 16 && !at))
            return 0;
        size_t repeats = symbol < 16 ? 1 : symbol == 18 ? 11 + take(bits, 7) : 3 + take(bits, symbol == 16 ? 2 : 3);
        memset(lengths + at, symbol < 16 ? (int)symbol : symbol == 16 ? lengths[at - 1] : 0, repeats);
        at += repeats;
    }
    return literal_count;
}

static bool is_compressed_trace(struct bits *bits)
{
    if (take(bits, 24) != 0x088b1f)
        return false;
    bool has_name = take(bits, 8) & 8;
    bits->at += 48; /* the time, the level and the system */
    while (has_name && take(bits, 8))
        continue;
    unsigned block_type = take(bits, 3) >> 1;
    unsigned char lengths[2 * LITERAL_CODES] = { 0 };
    size_t count = block_type == 2 ? take_lengths(bits, lengths) : LITERAL_CODES;
    for (size_t i = 0; block_type == 1 && i < count; i++)
        lengths[i] = i < 144 || i >= 280 ? 8 : i < 256 ? 9 : 7;
    if (block_type == 0) /* stored, after two lengths */
        bits->at += 5 + 32;
    for (size_t i = 0; i < MAGIC_SIZE; i++)
        if ((block_type ? take_symbol(bits, lengths, count) : take(bits, 8)) != (size_t)GGSCOPE_TRACE_MAGIC[i])
            return false;
    return true;
}

bool ggscope_trace_may_replace(const char *path)
{
    struct stat status;
    if (stat(path, &status) != 0)
        return errno == ENOENT;
    int descriptor = S_ISREG(status.st_mode) ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    if (descriptor < 0)
        return false;
    struct bits bits = { 0 };
    ssize_t size = read(descriptor, bits.bytes, sizeof bits.bytes);
    close(descriptor);
    return size == 0 || memcmp(bits.bytes, GGSCOPE_TRACE_MAGIC, MAGIC_SIZE) == 0 || is_compressed_trace(&bits);
}
