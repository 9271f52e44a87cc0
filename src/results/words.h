/* The parameters of many cases as numbered words: "type=f32,ne=[4,2]" is "type=f32" and "ne=[4,2]". This needs no
 * knowledge of the op, so it serves files from any version of ggml. */
#ifndef GGSCOPE_RESULTS_WORDS_H
#define GGSCOPE_RESULTS_WORDS_H

#include "base/intern.h"

/* Start from { 0 }. */
struct ggscope_words {
    struct ggscope_intern words, keys; /* a word with no "=" is its own key */
    uint32_t *key_of;                  /* by word */
    size_t case_count;
    /* Private: */
    size_t key_capacity;
    uint32_t *lists;
    size_t list_size, list_capacity;
    size_t *ends;
    size_t end_capacity;
};

/* Adds the case numbered `case_count`. False if memory ran out. */
bool ggscope_words_add(struct ggscope_words *words, const char *params);
/* A case's words, in the order of its text. */
const uint32_t *ggscope_words_of(const struct ggscope_words *words, size_t case_index, size_t *count);
/* What follows the "=", or "". */
const char *ggscope_word_value(const struct ggscope_words *words, uint32_t word);
void ggscope_words_free(struct ggscope_words *words);

#endif
