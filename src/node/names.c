#include "node/names.h"

#include <stdlib.h>
#include <string.h>

#include "base/array.h"

#define DIGITS "0123456789"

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

/* The scheduler calls its copy of a tensor "CUDA0#NAME#0". */
static const char *without_device(const char *name)
{
    const char *mark = strchr(name, '#');
    return mark && strchr(mark + 1, '#') ? mark + 1 : name;
}

static const char *plain_end(const char *name)
{
    const char *end = name + strcspn(name, "#"), *ending = strstr(name, " (");
    return ending && ending < end ? ending : end;
}

void ggscope_name_plain(const char *name, struct ggscope_text *out)
{
    name = without_device(name);
    ggscope_text_add_bytes(out, name, (size_t)(plain_end(name) - name));
}

void ggscope_name_pattern(const char *name, struct ggscope_text *out)
{
    name = without_device(name);
    const char *end = plain_end(name);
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
    name = without_device(name);
    bool numbered = ggscope_starts_with(name, "node_") || ggscope_starts_with(name, "leaf_");
    return !*name || *name == ' ' || *name == '#' || (numbered && strspn(name + strlen("node_"), DIGITS));
}
