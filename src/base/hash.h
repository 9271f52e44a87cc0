/* Hashing and seeded random numbers. Files and seeds depend on these values, so they never change. */
#ifndef GGSCOPE_BASE_HASH_H
#define GGSCOPE_BASE_HASH_H

#include <stddef.h>
#include <stdint.h>

uint64_t ggscope_hash(const void *bytes, size_t size, uint64_t seed);
uint64_t ggscope_hash_string(const char *string, uint64_t seed);

/* The next number of the SplitMix64 sequence; any value is a good first state. */
static inline uint64_t ggscope_random(uint64_t *state)
{
    uint64_t z = (*state += 0x9e3779b97f4a7c15U);
    z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9U;
    z = (z ^ (z >> 27)) * 0x94d049bb133111ebU;
    return z ^ (z >> 31);
}

#endif
