/* A problem to decide: a family and its sizes, with the text form "w=64,h=64,ic=320,oc=320,k=3". */
#ifndef GGSCOPE_TUNE_SHAPE_H
#define GGSCOPE_TUNE_SHAPE_H

#include "base/text.h"

#define GGSCOPE_SHAPE_SLOTS 20
#define GGSCOPE_SHAPE_TEXT_SIZE 320
#define GGSCOPE_SHAPE_MAX_SIZE (1 << 24)

struct ggscope_family;

/* Plain data with no padding and unused slots zeroed, so shapes can be hashed, compared and sent as bytes. */
struct ggscope_tune_shape {
    int64_t family;                     /* its place in ggscope_families */
    int64_t value[GGSCOPE_SHAPE_SLOTS]; /* the family says what each slot means */
};

struct ggscope_shape_key {
    const char *name;
    int slot;
    int axes; /* if above 1, it fills that many slots, and is written 3 or 3x1 */
    int64_t least;
    int64_t most;
    bool optional;
    const char *const *words; /* if not NULL, values are written as words[value] */
};

void ggscope_shape_init(struct ggscope_tune_shape *shape, const struct ggscope_family *family);
const struct ggscope_family *ggscope_shape_family(const struct ggscope_tune_shape *shape);

/* Whether every value is in range and they fit together, so that no ggml builder will abort on them. */
enum ggscope_status ggscope_shape_check(const struct ggscope_tune_shape *shape, struct ggscope_error *err);

/* Keys may come in any order, with spaces around them. The result has been checked. */
enum ggscope_status ggscope_shape_parse(const struct ggscope_family *family, const char *text,
                                        struct ggscope_tune_shape *out, struct ggscope_error *err);
/* Leaves out the keys that have their usual value. */
void ggscope_shape_format(const struct ggscope_tune_shape *shape, char out[GGSCOPE_SHAPE_TEXT_SIZE]);

/* The place of `word` in a list that ends in NULL, in any letter case, or -1. */
int ggscope_word_index(const char *const *words, const char *word, size_t size);

#endif
