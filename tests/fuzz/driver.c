/* Runs a fuzz target without libFuzzer, on the same inputs every time: NAME ROUNDS [SAMPLE...]. Each round changes a
 * sample in a few places. If one fails, its input is left in NAME.input, and `NAME 0 NAME.input` repeats it. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <zlib.h>

#include "base/array.h"
#include "base/hash.h"
#include "base/text.h"

#define MOST_SAMPLES 16
#define ROOM_TO_GROW 4096

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);
__attribute__((weak)) int LLVMFuzzerInitialize(int *argc, char ***argv);
__attribute__((weak)) size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

static uint64_t state = 1;

static size_t below(size_t limit)
{
    return limit ? (size_t)(ggscope_random(&state) % limit) : 0;
}

/* Near either end more often than in the middle, and seldom in the zeros that fill most of a trace. */
static size_t choose_place(const uint8_t *data, size_t size)
{
    size_t at = 0;
    for (int tries = 0; tries < 8; tries++) {
        size_t distance = below((size >> below(3) * below(7)) + 1) % size;
        at = below(2) ? distance : size - 1 - distance;
        if (data[at])
            break;
    }
    return at;
}

static size_t insert(uint8_t *data, size_t size, size_t capacity, size_t at, const void *bytes, size_t count)
{
    if (count > capacity - size)
        return size;
    memmove(data + at + count, data + at, size - at);
    memcpy(data + at, bytes, count);
    return size + count;
}

static size_t change(uint8_t *data, size_t size, size_t capacity)
{
    static const char *const words[] = { "0",     "-",       "2147483648", "9223372036854775807",
                                         "1e308", "nan",     "\"",         ",",
                                         "(",     ")",       "[",          "]",
                                         "=",     "\n",      "\r",         " ",
                                         "\x1b[", "\xc2\x9b" };
    static const uint64_t numbers[] = { 0, 1, 8, 255, INT32_MAX, UINT32_MAX, 1ULL << 40, INT64_MAX, UINT64_MAX };
    uint8_t piece[64];
    size_t at = choose_place(data, size), length = 1 + below(size - at < sizeof piece ? size - at : sizeof piece);
    size_t aligned = at & ~(size_t)3, width = 4U << below(2);
    const char *word = words[below(GGSCOPE_COUNT(words))];
    switch (below(12)) {
    case 0:
        return below(4) ? size : at;
    case 1:
        memmove(data + at, data + at + length, size - at - length);
        return size - length;
    case 2:
        return insert(data, size, capacity, below(size), memcpy(piece, data + at, length), length);
    case 3:
    case 4:
        return insert(data, size, capacity, at, word, strlen(word));
    case 5:
    case 6:
        memcpy(data + aligned, &numbers[below(GGSCOPE_COUNT(numbers))],
               width < size - aligned ? width : size - aligned);
        return size;
    case 7:
    case 8:
        data[at] = (uint8_t)('0' + below(10));
        return size;
    default:
        data[at] ^= (uint8_t)(1U << below(8));
        return size;
    }
}

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity)
{
    for (size_t count = 1 + below(3); count > 0 && size > 0; count--)
        size = change(data, size, capacity);
    return size;
}

static void read_sample(const char *path, struct ggscope_text *out)
{
    char chunk[4096];
    gzFile file = gzopen(path, "rb");
    if (!file) {
        perror(path);
        exit(2);
    }
    for (int count; (count = gzread(file, chunk, sizeof chunk)) > 0;)
        ggscope_text_add_bytes(out, chunk, (size_t)count);
    gzclose(file);
}

/* From a block of just its size, so that the sanitizers see any reading past it. */
static void run(const void *data, size_t size)
{
    uint8_t *copy = malloc(size + !size);
    if (!copy)
        abort();
    LLVMFuzzerTestOneInput(memcpy(copy, data, size), size);
    free(copy);
}

int main(int argc, char **argv)
{
    static struct ggscope_text samples[MOST_SAMPLES], input;
    if (argc < 2 || argc > 2 + MOST_SAMPLES)
        return 2;
    if (LLVMFuzzerInitialize)
        LLVMFuzzerInitialize(&argc, &argv);
    size_t sample_count = (size_t)argc - 2, rounds = strtoul(argv[1], NULL, 10);
    for (size_t i = 0; i < sample_count; i++) {
        read_sample(argv[2 + i], &samples[i]);
        run(ggscope_text_string(&samples[i]), samples[i].size);
    }

    char path[4096];
    snprintf(path, sizeof path, "%s.input", argv[0]);
    int kept = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0666);
    for (size_t round = 0; round < rounds; round++) {
        /* With no sample, the target's own mutator starts afresh now and then. */
        if (sample_count) {
            const struct ggscope_text *sample = &samples[round % sample_count];
            ggscope_text_truncate(&input, 0);
            ggscope_text_add_bytes(&input, ggscope_text_string(sample), sample->size);
        }
        if (!ggscope_text_reserve(&input, ROOM_TO_GROW))
            abort();
        uint8_t *data = (uint8_t *)input.data;
        size_t capacity = input.size + ROOM_TO_GROW;
        input.size = LLVMFuzzerCustomMutator
                         ? LLVMFuzzerCustomMutator(data, input.size, capacity, (unsigned)ggscope_random(&state))
                         : LLVMFuzzerMutate(data, input.size, capacity);
        if (pwrite(kept, data, input.size, 0) < 0 || ftruncate(kept, (off_t)input.size) != 0) {
            perror(path);
            return 2;
        }
        run(data, input.size);
    }
    return rounds && unlink(path) != 0;
}
