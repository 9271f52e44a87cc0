#include "node/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

#define DIGITS "0123456789"
#define LONGEST_NAME 63 /* ggml cuts a name there */

/* Where the layer's digits start, or NULL. */
static const char *find_layer(const char *name)
{
    static const char *const prefixes[] = { "blk.", "blocks.", "layers.", "layer.", "_l", "-" };
    for (size_t i = 0; i < GGSCOPE_COUNT(prefixes); i++) {
        for (const char *at = name; (at = strstr(at, prefixes[i])); at++) {
            const char *digits = at + strlen(prefixes[i]);
            size_t count = strspn(digits, DIGITS);
            if (count >= 1 && count <= 4 && strchr(" .#", digits[count])) /* or the end */
                return digits;
        }
    }
    return NULL;
}

int ggscope_name_layer(const char *name)
{
    const char *digits = find_layer(name);
    return digits ? (int)strtol(digits, NULL, 10) : GGSCOPE_NO_LAYER;
}

/* The scheduler calls its copy of a tensor "CUDA0#NAME#0". Gives the end of NAME, or NULL for any other name. */
static const char *copied_end(const char *name)
{
    const char *first = strchr(name, '#');
    if (!first || first == name)
        return NULL;
    for (const char *mark = first; (mark = strchr(mark + 1, '#'));) {
        const char *after = mark + 1 + strspn(mark + 1, DIGITS);
        if (after > mark + 1 && (!*after || *after == '#' || ggscope_starts_with(after, " (")))
            return mark;
    }
    size_t size = strlen(name);
    return size >= LONGEST_NAME ? name + size - (name[size - 1] == '#' && first < name + size - 1) : NULL;
}

bool ggscope_name_is_copy(const char *name)
{
    return copied_end(name) != NULL;
}

static const char *without_device(const char *name)
{
    return ggscope_name_is_copy(name) ? strchr(name, '#') + 1 : name;
}

/* Before the copy's number, and before what ggml appends to the name of a view, which may be cut short. */
static const char *plain_end(const char *name)
{
    static const char *const endings[] = { " (view)", " (reshaped)", " (permuted)", " (transposed)",
                                           " (cont)", " (copy)",     " (copy of ",  " (clone)" };
    const char *end = ggscope_name_is_copy(name) ? copied_end(name) : name + strlen(name);
    for (const char *at = without_device(name); (at = strstr(at, " (")) && at < end; at++)
        for (size_t i = 0; i < GGSCOPE_COUNT(endings); i++)
            if (ggscope_starts_with(at, endings[i]) || strncmp(at, endings[i], (size_t)(end - at)) == 0)
                return at;
    return end;
}

void ggscope_name_plain(const char *name, struct ggscope_text *out)
{
    const char *start = without_device(name);
    ggscope_text_add_bytes(out, start, (size_t)(plain_end(name) - start));
}

void ggscope_name_pattern(const char *name, struct ggscope_text *out)
{
    const char *end = plain_end(name);
    name = without_device(name);
    const char *digits = find_layer(name);
    if (digits && digits < end) {
        ggscope_text_add_bytes(out, name, (size_t)(digits - name));
        ggscope_text_add_char(out, '*');
        name = digits + strspn(digits, DIGITS);
    }
    ggscope_text_add_bytes(out, name, (size_t)(end - name));
}

bool ggscope_name_is_made_up(const char *name)
{
    const char *end = plain_end(name);
    name = without_device(name);
    bool numbered = ggscope_starts_with(name, "node_") || ggscope_starts_with(name, "leaf_");
    return name == end || *name == ' ' || (numbered && strspn(name + strlen("node_"), DIGITS));
}
