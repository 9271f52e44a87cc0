#include "results/pairing.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/hash.h"
#include "results/words.h"

/* Cases that look alike are compared each with each. Past this, the shared keys say too little to pair by. */
#define MOST_COMPARISONS 10000
#define BOTH_SIDES 3

struct candidate {
    uint64_t shared_hash; /* of the words whose keys both sides use, in any order */
    size_t side, index;
};

struct key_use {
    unsigned sides;
    uint32_t value_count;
    size_t case_count;
};

struct pairing {
    struct ggscope_pairing_side *sides;
    struct ggscope_words words; /* side 0's cases, then side 1's */
    struct key_use *keys;
};

static void join(struct ggscope_pairing_side sides[2], size_t side, size_t index, size_t other_index)
{
    sides[side].partners[index] = other_index;
    sides[!side].partners[other_index] = index;
}

static size_t pair_equal_texts(struct ggscope_pairing_side sides[2])
{
    size_t paired = 0;
    for (size_t a = 0, b = 0; a < sides[0].count && b < sides[1].count;) {
        int order = strcmp(sides[0].cases[a].params, sides[1].cases[b].params);
        if (order == 0)
            join(sides, 0, a, b);
        paired += order == 0;
        a += order <= 0;
        b += order >= 0;
    }
    return paired;
}

static const uint32_t *words_of(const struct pairing *pairing, const struct candidate *candidate, size_t *count)
{
    return ggscope_words_of(&pairing->words, candidate->index + (candidate->side ? pairing->sides[0].count : 0), count);
}

static bool is_shared(const struct pairing *pairing, uint32_t word)
{
    return pairing->keys[pairing->words.key_of[word]].sides == BOTH_SIDES;
}

static bool survey_keys(struct pairing *pairing)
{
    struct ggscope_words *words = &pairing->words;
    for (size_t side = 0; side < 2; side++) {
        for (size_t i = 0; i < pairing->sides[side].count; i++) {
            if (!ggscope_words_add(words, pairing->sides[side].cases[i].params))
                return false;
        }
    }
    pairing->keys = calloc((size_t)words->keys.count + 1, sizeof *pairing->keys);
    if (!pairing->keys)
        return false;
    for (uint32_t word = 0; word < words->words.count; word++)
        pairing->keys[words->key_of[word]].value_count++;
    for (size_t i = 0; i < words->case_count; i++) {
        size_t count;
        const uint32_t *list = ggscope_words_of(words, i, &count);
        while (count-- > 0) {
            pairing->keys[words->key_of[list[count]]].sides |= i < pairing->sides[0].count ? 1 : 2;
            pairing->keys[words->key_of[list[count]]].case_count++;
        }
    }
    return true;
}

/* A value that a new parameter would take in the cases that were there before it. */
static bool is_default(const struct pairing *pairing, const struct candidate *candidate, uint32_t word)
{
    static const char *const plain[] = { "false", "none", "def", "default", "[0,1,2,3]" };
    const char *value = ggscope_word_value(&pairing->words, word);
    for (size_t i = 0; i < GGSCOPE_COUNT(plain); i++) {
        if (strcmp(value, plain[i]) == 0)
            return true;
    }
    const struct key_use *use = &pairing->keys[pairing->words.key_of[word]];
    return (*value && value[strspn(value, "0.,[]")] == '\0') ||
           (use->value_count == 1 && use->case_count == pairing->sides[candidate->side].count);
}

/* Whether a key that only this side has holds the value, as it would if the key was renamed. */
static bool has_own_value(const struct pairing *pairing, const struct candidate *candidate, const char *value)
{
    size_t count;
    const uint32_t *list = words_of(pairing, candidate, &count);
    for (size_t i = 0; i < count; i++) {
        if (!is_shared(pairing, list[i]) && strcmp(ggscope_word_value(&pairing->words, list[i]), value) == 0)
            return true;
    }
    return false;
}

/* How badly a case's one-sided words fit the other case. `stray` is set if one is neither renamed nor a default. */
static size_t misfit(const struct pairing *pairing, const struct candidate *one, const struct candidate *other,
                     bool *stray)
{
    size_t count;
    size_t cost = 0;
    const uint32_t *list = words_of(pairing, one, &count);
    *stray = false;
    for (size_t i = 0; i < count; i++) {
        const char *value = ggscope_word_value(&pairing->words, list[i]);
        if (is_shared(pairing, list[i]) || has_own_value(pairing, other, value))
            continue;
        bool plain = is_default(pairing, one, list[i]);
        bool usual = strcmp(value, "f32") == 0 || strcmp(value, "1") == 0 || strcmp(value, "-1") == 0;
        cost += plain ? 1 : usual ? 8 : 16;
        *stray |= !plain;
    }
    return cost;
}

static void pair_group(struct pairing *pairing, const struct candidate *few, size_t few_count,
                       const struct candidate *many, size_t many_count)
{
    for (const struct candidate *one = few; one < few + few_count; one++) {
        const struct candidate *best = NULL;
        size_t best_cost = SIZE_MAX;
        for (const struct candidate *other = many; other < many + many_count; other++) {
            if (pairing->sides[other->side].partners[other->index] != GGSCOPE_UNPAIRED)
                continue;
            bool one_strays, other_strays;
            size_t cost = misfit(pairing, one, other, &one_strays) + misfit(pairing, other, one, &other_strays);
            if (cost < best_cost && !(one_strays && other_strays)) {
                best = other;
                best_cost = cost;
            }
        }
        if (best)
            join(pairing->sides, one->side, one->index, best->index);
    }
}

static int compare_candidates(const void *first, const void *second)
{
    const struct candidate *a = first;
    const struct candidate *b = second;
    if (a->shared_hash != b->shared_hash)
        return a->shared_hash < b->shared_hash ? -1 : 1;
    if (a->side != b->side)
        return a->side < b->side ? -1 : 1;
    return (a->index > b->index) - (a->index < b->index);
}

/* Leaves out a case with no shared key: there is nothing to pair it by. */
static size_t list_candidates(const struct pairing *pairing, struct candidate *out)
{
    size_t listed = 0;
    for (size_t side = 0; side < 2; side++) {
        for (size_t index = 0; index < pairing->sides[side].count; index++) {
            struct candidate candidate = { .side = side, .index = index };
            size_t count;
            const uint32_t *list = words_of(pairing, &candidate, &count);
            for (size_t i = 0; i < count; i++) {
                uint64_t state = list[i];
                candidate.shared_hash += is_shared(pairing, list[i]) ? ggscope_random(&state) : 0;
            }
            if (pairing->sides[side].partners[index] == GGSCOPE_UNPAIRED && candidate.shared_hash != 0)
                out[listed++] = candidate;
        }
    }
    qsort(out, listed, sizeof *out, compare_candidates);
    return listed;
}

static bool pair_by_shared_keys(struct ggscope_pairing_side sides[2])
{
    struct pairing pairing = { .sides = sides };
    struct candidate *candidates = calloc(sides[0].count + sides[1].count, sizeof *candidates);
    bool fine = candidates && survey_keys(&pairing);
    size_t count = fine ? list_candidates(&pairing, candidates) : 0;
    for (size_t start = 0, end = 0; start < count; start = end) {
        size_t sizes[2] = { 0, 0 };
        for (; end < count && candidates[end].shared_hash == candidates[start].shared_hash; end++)
            sizes[candidates[end].side != 0]++;
        const struct candidate *groups[2] = { &candidates[start], &candidates[start + sizes[0]] };
        size_t few = sizes[1] < sizes[0];
        if (sizes[0] * sizes[1] <= MOST_COMPARISONS)
            pair_group(&pairing, groups[few], sizes[few], groups[!few], sizes[!few]);
    }
    free(candidates);
    free(pairing.keys);
    ggscope_words_free(&pairing.words);
    return fine;
}

bool ggscope_pair_cases(struct ggscope_pairing_side sides[2])
{
    for (size_t side = 0; side < 2; side++) {
        sides[side].partners = calloc(sides[side].count + 1, sizeof *sides[side].partners);
        if (!sides[side].partners)
            return false;
        for (size_t i = 0; i < sides[side].count; i++)
            sides[side].partners[i] = GGSCOPE_UNPAIRED;
    }
    size_t paired = pair_equal_texts(sides);
    return paired == sides[0].count || paired == sides[1].count || pair_by_shared_keys(sides);
}
