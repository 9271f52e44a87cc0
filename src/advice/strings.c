#include "advice/strings.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

void ggscope_strings_insert(struct ggscope_strings *words, size_t index, const char *format, ...)
{
    struct ggscope_text word = { 0 };
    va_list arguments;
    va_start(arguments, format);
    ggscope_text_vprintf(&word, format, arguments);
    va_end(arguments);
    char *copy = word.failed ? NULL : strdup(ggscope_text_string(&word));
    ggscope_text_free(&word);
    if (!copy || index > words->count || !GGSCOPE_RESERVE(words->items, words->capacity, words->count + 2)) {
        words->failed = true;
        free(copy);
        return;
    }
    memmove((void *)&words->items[index + 1], (void *)&words->items[index], (words->count++ - index) * sizeof copy);
    words->items[index] = copy;
}

void ggscope_strings_add_all(struct ggscope_strings *words, const char *const *more)
{
    for (; more && *more; more++)
        ggscope_strings_insert(words, words->count, "%s", *more);
}

void ggscope_strings_remove(struct ggscope_strings *words, size_t index)
{
    if (index >= words->count)
        return;
    free(words->items[index]);
    memmove((void *)&words->items[index], (void *)&words->items[index + 1], (words->count-- - index) * sizeof(char *));
}

size_t ggscope_strings_find(const struct ggscope_strings *words, const char *name, char separator)
{
    size_t i = 0;
    while (i < words->count &&
           !(ggscope_starts_with(words->items[i], name) && words->items[i][strlen(name)] == separator))
        i++;
    return i;
}

void ggscope_strings_add_command(struct ggscope_strings *words, const char *command)
{
    struct ggscope_text word = { 0 };
    for (const char *at = command; *at; at += *at == ' ') {
        for (bool is_quoted = false; *at && (is_quoted || *at != ' '); at++) {
            if (*at == '\'')
                is_quoted = !is_quoted;
            else if (*at == '\\' && !is_quoted && at[1])
                ggscope_text_add_char(&word, *++at);
            else
                ggscope_text_add_char(&word, *at);
        }
        ggscope_strings_insert(words, words->count, "%s", ggscope_text_string(&word));
        ggscope_text_truncate(&word, 0);
    }
    words->failed |= word.failed;
    ggscope_text_free(&word);
}

void ggscope_strings_free(struct ggscope_strings *words)
{
    for (size_t i = 0; i < words->count; i++)
        free(words->items[i]);
    free((void *)words->items);
    *words = (struct ggscope_strings){ 0 };
}
