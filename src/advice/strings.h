/* Lists of words, such as a command's arguments. */
#ifndef GGSCOPE_ADVICE_STRINGS_H
#define GGSCOPE_ADVICE_STRINGS_H

#include "base/text.h"

/* Start from { 0 }. It owns its words, and `items` ends in NULL once it has any. When memory runs out, `failed` stays
 * set. */
struct ggscope_strings {
    char **items;
    size_t count, capacity;
    bool failed;
};

GGSCOPE_PRINTF(3) void ggscope_strings_insert(struct ggscope_strings *words, size_t index, const char *format, ...);
/* `more` ends in NULL, or is NULL. */
void ggscope_strings_add_all(struct ggscope_strings *words, const char *const *more);
void ggscope_strings_remove(struct ggscope_strings *words, size_t index);
/* The first word that starts with `name` and then `separator`, which may be NUL; `count` if there is none. */
size_t ggscope_strings_find(const struct ggscope_strings *words, const char *name, char separator);
/* Takes apart a command whose words ggscope_text_add_shell_word wrote. */
void ggscope_strings_add_command(struct ggscope_strings *words, const char *command);
void ggscope_strings_free(struct ggscope_strings *words);

#define GGSCOPE_STRINGS_ITEMS(words) ((const char *const *)(words)->items)

#endif
