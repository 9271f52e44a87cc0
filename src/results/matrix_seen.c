#include "results/matrix_seen.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/hash.h"

#define PAGE_CASES 1024
#define FIRST_SLOT_COUNT 4096
#define MOST_SLOTS (UINT64_C(1) << 31)

/* Two independent chains of multiplications, which the processor overlaps: twice as fast as ggscope_hash. */
static uint64_t hash_case(uint64_t op, const char *params, size_t size)
{
    uint64_t chains[2] = { ggscope_random(&op), size };
    uint64_t words[2];
    if (size < sizeof words)
        return ggscope_hash(params, size, chains[0]);
    for (size_t at = 0; at < size; at += sizeof words) {
        memcpy(words, params + (at + sizeof words <= size ? at : size - sizeof words), sizeof words);
        for (size_t i = 0; i < 2; i++) {
            chains[i] = (chains[i] ^ words[i]) * 0x9fb21c651e98df25U;
            chains[i] ^= chains[i] >> 29;
        }
    }
    chains[0] += ggscope_random(&chains[1]);
    return ggscope_random(&chains[0]);
}

static uint32_t *slot_of(const struct ggscope_case_numbers *numbers, uint64_t hash)
{
    size_t mask = numbers->slot_count - 1;
    size_t at = hash & mask;
    while (numbers->slots[at] && numbers->hashes[numbers->slots[at] - 1] != hash)
        at = (at + 1) & mask;
    return &numbers->slots[at];
}

/* `hashes` is not zeroed, so that the part not yet used takes no memory. */
static bool grow(struct ggscope_case_numbers *numbers)
{
    size_t slot_count = numbers->slot_count ? 2 * numbers->slot_count : FIRST_SLOT_COUNT;
    uint64_t *hashes = slot_count <= MOST_SLOTS ? realloc(numbers->hashes, slot_count * sizeof *hashes) : NULL;
    if (!hashes)
        return false;
    numbers->hashes = hashes;
    uint32_t *slots = calloc(slot_count, sizeof *slots);
    if (!slots)
        return false;
    free(numbers->slots);
    numbers->slots = slots;
    numbers->slot_count = slot_count;
    for (size_t number = 0; number < numbers->count; number++)
        *slot_of(numbers, hashes[number]) = (uint32_t)number + 1;
    return true;
}

/* Devices are asked the same cases in the same order, so the guess is mostly right, and then no look-up has to wait
 * for memory. */
static bool number_of(struct ggscope_case_numbers *numbers, uint64_t hash, size_t *out)
{
    if (numbers->expected >= numbers->count || numbers->hashes[numbers->expected] != hash) {
        if (numbers->count * 3 >= numbers->slot_count * 2 && !grow(numbers))
            return false;
        uint32_t *slot = slot_of(numbers, hash);
        if (*slot == 0) {
            numbers->hashes[numbers->count++] = hash;
            *slot = (uint32_t)numbers->count;
        }
        numbers->expected = *slot - 1;
    }
    *out = numbers->expected++;
    return true;
}

uint8_t *ggscope_case_flags_find(struct ggscope_case_flags *flags, struct ggscope_case_numbers *numbers, uint32_t op,
                                 const char *params, size_t params_size)
{
    size_t number = 0;
    if (!number_of(numbers, hash_case(op, params, params_size), &number))
        return NULL;
    size_t page = number / PAGE_CASES;
    if (page >= flags->page_capacity && !GGSCOPE_RESERVE(flags->pages, flags->page_capacity, page + 1))
        return NULL;
    if (!flags->pages[page])
        flags->pages[page] = calloc(PAGE_CASES, 1);
    return flags->pages[page] ? &flags->pages[page][number % PAGE_CASES] : NULL;
}

void ggscope_case_flags_free(struct ggscope_case_flags *flags)
{
    for (size_t page = 0; page < flags->page_capacity; page++)
        free(flags->pages[page]);
    free(flags->pages);
}

void ggscope_case_numbers_free(struct ggscope_case_numbers *numbers)
{
    free(numbers->hashes);
    free(numbers->slots);
}
