#include "base/hash.h"

#include <string.h>

static uint64_t absorb(uint64_t state, uint64_t word)
{
    state = (state ^ word) * 0x9fb21c651e98df25U;
    return state ^ (state >> 29);
}

uint64_t ggscope_hash(const void *bytes, size_t size, uint64_t seed)
{
    const unsigned char *at = bytes;
    uint64_t state = absorb(seed + 0x2545f4914f6cdd1dU, size);
    for (; size >= 8; at += 8, size -= 8) {
        uint64_t word;
        memcpy(&word, at, 8);
        state = absorb(state, word);
    }
    uint64_t tail = 0;
    for (size_t i = 0; i < size; i++)
        tail |= (uint64_t)at[i] << (8 * i);
    state = absorb(state, tail);
    return ggscope_random(&state);
}

uint64_t ggscope_hash_string(const char *string, uint64_t seed)
{
    return ggscope_hash(string, strlen(string), seed);
}
