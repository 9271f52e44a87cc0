#include "results/words.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "node/pairs.h"

static bool add_word(struct ggscope_words *words, struct ggscope_pair pair)
{
    bool added = false;
    uint32_t word = ggscope_intern_add(&words->words, pair.whole.start, pair.whole.size, &added);
    if (word == GGSCOPE_NO_ID || !GGSCOPE_RESERVE(words->lists, words->list_capacity, words->list_size + 1))
        return false;
    words->lists[words->list_size++] = word;
    if (!added)
        return true;
    if (!GGSCOPE_RESERVE(words->key_of, words->key_capacity, (size_t)word + 1))
        return false;
    words->key_of[word] = ggscope_intern_add(&words->keys, pair.key.start, pair.key.size, NULL);
    return words->key_of[word] != GGSCOPE_NO_ID;
}

bool ggscope_words_add(struct ggscope_words *words, const char *params)
{
    if (!GGSCOPE_RESERVE(words->ends, words->end_capacity, words->case_count + 1))
        return false;
    for (const char *rest = *params ? params : NULL; rest;)
        if (!add_word(words, ggscope_pair_read(&rest)))
            return false;
    words->ends[words->case_count++] = words->list_size;
    return true;
}

const uint32_t *ggscope_words_of(const struct ggscope_words *words, size_t case_index, size_t *count)
{
    size_t start = case_index > 0 ? words->ends[case_index - 1] : 0;
    *count = words->ends[case_index] - start;
    return *count > 0 ? words->lists + start : NULL;
}

const char *ggscope_word_value(const struct ggscope_words *words, uint32_t word)
{
    const char *equals = strchr(ggscope_intern_key(&words->words, word), '=');
    return equals ? equals + 1 : "";
}

void ggscope_words_free(struct ggscope_words *words)
{
    ggscope_intern_free(&words->words);
    ggscope_intern_free(&words->keys);
    free(words->key_of);
    free(words->lists);
    free(words->ends);
    *words = (struct ggscope_words){ 0 };
}
