#include "catalog/params.h"

#include <float.h>
#include <math.h>
#include <string.h>

#include "base/array.h"
#include "base/suggest.h"

#define MAX_QUOTED 60
#define MAX_TYPE_NAME 15
#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)
#define UP_TO " to " TEXT(GGSCOPE_MAX_NUMBER)

struct span {
    const char *start;
    const char *end;
};

/* Upstream's names for one thing differ by op and by version. A spelling counts only if the op has no such key. */
static const struct {
    const char *written;
    const char *meant;
} spellings[] = {
    { "ne", "ne_a" },
    { "ne", "ne_input" },
    { "ne_a", "ne" },
    { "ne_a", "ne_input" },
    { "ne_src", "ne" },
    { "type", "type_input" },
    { "type", "type_src" },
    { "type", "type_a" },
    { "type_dst", "type" },
    { "permute", "permute_src" },
    { "type_kernel", "kernel_type" },
};

static size_t length(struct span span)
{
    return (size_t)(span.end - span.start);
}

/* For "%.*s", so that one absurd value cannot push the cause out of a message. */
static int quoted_length(struct span span)
{
    return length(span) < MAX_QUOTED ? (int)length(span) : MAX_QUOTED;
}

static bool is_space(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

static struct span trim(const char *start, const char *end)
{
    while (start < end && is_space(*start))
        start++;
    while (end > start && is_space(end[-1]))
        end--;
    return (struct span){ start, end };
}

static bool equals(struct span span, const char *string)
{
    while (span.start < span.end && *span.start == *string) {
        span.start++;
        string++;
    }
    return span.start == span.end && *string == '\0';
}

static bool same(struct span a, struct span b)
{
    return length(a) == length(b) && memcmp(a.start, b.start, length(a)) == 0;
}

static struct span span_of(const char *string)
{
    return (struct span){ string, string + strlen(string) };
}

static int find_exactly(const struct ggscope_key *keys, struct span name)
{
    for (int i = 0; keys[i].name; i++)
        if (equals(name, keys[i].name))
            return i;
    return -1;
}

int ggscope_keys_find(const struct ggscope_key *keys, const char *name, size_t size)
{
    struct span written = { name, name + size };
    int found = find_exactly(keys, written);
    for (size_t i = 0; found < 0 && i < GGSCOPE_COUNT(spellings); i++)
        if (equals(written, spellings[i].written))
            found = find_exactly(keys, span_of(spellings[i].meant));
    return found;
}

static bool read_number(struct span text, int64_t least, int64_t most, int64_t *out)
{
    return ggscope_parse_integer(text.start, length(text), out) && *out >= least && *out <= most;
}

/* How many numbers the list has, or 0 if it is no such list. */
static int read_list(struct span text, int capacity, int64_t least, int64_t most, int64_t out[4])
{
    if (length(text) < 3 || text.start[0] != '[' || text.end[-1] != ']')
        return 0;
    const char *at = text.start + 1;
    const char *end = text.end - 1;
    for (int count = 0; count < capacity; count++) {
        const char *stop = at;
        while (stop < end && *stop != ',')
            stop++;
        if (!read_number(trim(at, stop), least, most, &out[count]))
            return 0;
        if (stop == end)
            return count + 1;
        at = stop + 1;
    }
    return 0;
}

static bool read_sizes(struct span text, int capacity, int64_t least, int64_t out[4])
{
    out[0] = out[1] = out[2] = out[3] = 1;
    return read_list(text, capacity, least, GGSCOPE_MAX_NUMBER, out) > 0;
}

static bool read_axes(const struct ggscope_key *key, struct span text, int64_t out[4])
{
    if (equals(text, "0"))
        return true;
    if (equals(text, "1"))
        text = span_of(key->choices ? key->choices : "[1,0,2,3]");
    if (read_list(text, 4, 0, 3, out) != 4)
        return false;
    unsigned seen = 1U << out[0] | 1U << out[1] | 1U << out[2] | 1U << out[3];
    return seen == 0xf || seen == 1;
}

static bool read_choice(const char *choices, struct span text, int64_t *out)
{
    for (*out = 0;; ++*out) {
        struct span name = { choices, choices + strcspn(choices, "=/") };
        struct span number = { name.end + (*name.end == '='), name.end + strcspn(name.end, "/") };
        if (same(name, text) || (length(number) > 0 && same(number, text)))
            return length(number) == 0 || ggscope_parse_integer(number.start, length(number), out);
        if (*number.end == '\0')
            return false;
        choices = number.end + 1;
    }
}

static bool read_flag(struct span text, int64_t *out)
{
    *out = equals(text, "1") || equals(text, "true");
    return *out || equals(text, "0") || equals(text, "false");
}

static bool read_real(struct span text, float *out)
{
    double real;
    if (equals(text, "inf") || equals(text, "-inf"))
        real = *text.start == '-' ? -INFINITY : INFINITY;
    else if (!ggscope_parse_real(text.start, length(text), &real) || !(fabs(real) <= FLT_MAX))
        return false;
    *out = (float)real;
    return true;
}

static bool is_type_name(struct span text)
{
    for (const char *at = text.start; at < text.end; at++)
        if (!(*at >= '0' && *at <= '9') && !((*at | ' ') >= 'a' && (*at | ' ') <= 'z') && *at != '_')
            return false;
    return length(text) > 0 && length(text) <= MAX_TYPE_NAME;
}

/* NULL, or what the value should have been. */
static const char *read_value(const struct ggscope_key *key, struct span text, struct ggscope_value *value)
{
    *value = (struct ggscope_value){ .text = text.start, .size = length(text) };
    int64_t *numbers = value->numbers;
    switch (key->kind) {
    case GGSCOPE_KEY_TYPE:
        return is_type_name(text) ? NULL : "a type's name, such as f32 or q4_0";
    case GGSCOPE_KEY_SIZE:
        return read_number(text, 1, GGSCOPE_MAX_NUMBER, numbers) ? NULL : "a whole number from 1" UP_TO;
    case GGSCOPE_KEY_COUNT:
        return read_number(text, 0, GGSCOPE_MAX_NUMBER, numbers) ? NULL : "a whole number from 0" UP_TO;
    case GGSCOPE_KEY_INTEGER:
        return read_number(text, -GGSCOPE_MAX_NUMBER, GGSCOPE_MAX_NUMBER, numbers)
                   ? NULL
                   : "a whole number from -" TEXT(GGSCOPE_MAX_NUMBER) UP_TO;
    case GGSCOPE_KEY_FLAG:
    case GGSCOPE_KEY_WORD:
        return read_flag(text, numbers) ? NULL : "0 or 1";
    case GGSCOPE_KEY_REAL:
        return read_real(text, &value->real) ? NULL : "a number that fits a float, such as 0.5";
    case GGSCOPE_KEY_PAIR:
        return read_sizes(text, 2, 1, numbers) ? NULL : "a list such as [2,3], of up to two numbers from 1" UP_TO;
    case GGSCOPE_KEY_SHAPE:
        return read_sizes(text, 4, 1, numbers) ? NULL : "a list such as [64,5,4,3], of up to four numbers from 1" UP_TO;
    case GGSCOPE_KEY_EXTENT:
        return read_sizes(text, 4, 0, numbers) ? NULL : "a list such as [64,5,4,3], of up to four numbers from 0" UP_TO;
    case GGSCOPE_KEY_AXES:
        return read_axes(key, text, numbers) ? NULL : "0, 1, or an order of the four axes such as [1,0,2,3]";
    case GGSCOPE_KEY_CHOICE:
        return read_choice(key->choices, text, numbers) ? NULL : "one of ";
    case GGSCOPE_KEY_IGNORED:
        break;
    }
    return NULL;
}

static enum ggscope_status fail_unknown_key(const char *op, const struct ggscope_key *keys, struct span name,
                                            struct ggscope_error *err)
{
    char typed[MAX_QUOTED + 1] = { 0 };
    memcpy(typed, name.start, (size_t)quoted_length(name));
    struct ggscope_suggestion suggestion = { .typed = typed };
    struct ggscope_text known = { 0 };
    for (const struct ggscope_key *key = keys; key->name; key++) {
        if (key->kind == GGSCOPE_KEY_IGNORED)
            continue;
        ggscope_suggestion_offer(&suggestion, key->name);
        ggscope_text_printf(&known, "%s%s", known.size ? ", " : "", key->name);
    }
    ggscope_error_set(err, GGSCOPE_ERR_INPUT, "%s has no key \"%s\"%s (its keys: %s)", op, typed, suggestion.phrase,
                      ggscope_text_string(&known));
    ggscope_text_free(&known);
    return GGSCOPE_ERR_INPUT;
}

/* Takes the text up to the next comma outside brackets. `text` is empty, at NULL, if there is no equals sign. */
static const char *next_item(const char *at, struct span *name, struct span *text)
{
    const char *start = at;
    while (*at && *at != '=' && *at != ',')
        at++;
    *name = trim(start, at);
    *text = (struct span){ NULL, NULL };
    if (*at == '=') {
        start = ++at;
        for (bool inside = false; *at && (inside || *at != ','); at++)
            inside = *at == '[' || (inside && *at != ']');
        *text = trim(start, at);
    }
    return *at ? at + 1 : at;
}

static enum ggscope_status read_item(const char *op, const struct ggscope_key *key, struct span text,
                                     struct ggscope_value *value, struct ggscope_error *err)
{
    if (value->given)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s: %s is given twice", op, key->name);
    if (!text.start && key->kind != GGSCOPE_KEY_WORD && key->kind != GGSCOPE_KEY_FLAG &&
        key->kind != GGSCOPE_KEY_IGNORED)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s: %s has no value: write %s=...", op, key->name, key->name);
    if (!text.start)
        text = span_of("1");
    /* Upstream's way to leave out an optional shape. */
    if (key->kind == GGSCOPE_KEY_SHAPE && !key->fallback && equals(text, "[-1,-1,-1,-1]"))
        return GGSCOPE_OK;
    const char *expected = read_value(key, text, value);
    if (expected)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s: %s must be %s%s, not \"%.*s\"", op, key->name, expected,
                            key->kind == GGSCOPE_KEY_CHOICE ? key->choices : "", quoted_length(text), text.start);
    value->given = true;
    return GGSCOPE_OK;
}

static void fall_back(struct ggscope_case_params *params, size_t index)
{
    const struct ggscope_key *key = &params->keys[index];
    while (key->fallback && key->fallback[0] == '=') {
        int other = find_exactly(params->keys, span_of(key->fallback + 1));
        if (params->values[other].given) {
            params->values[index] = params->values[other];
            params->values[index].given = false;
            return;
        }
        key = &params->keys[other];
    }
    /* Most fallbacks are this one, which is all zeros for every kind that allows it. */
    if (!key->fallback || (key->fallback[0] == '0' && key->fallback[1] == '\0'))
        params->values[index] = (struct ggscope_value){ 0 };
    else
        read_value(key, span_of(key->fallback), &params->values[index]);
}

enum ggscope_status ggscope_params_parse(const char *op, const struct ggscope_key *keys, const char *text,
                                         struct ggscope_case_params *out, struct ggscope_error *err)
{
    out->keys = keys;
    for (out->count = 0; keys[out->count].name; out->count++)
        out->values[out->count].given = false;

    /* Keys mostly come in the declared order. */
    int expected = 0;
    while (*text) {
        struct span name;
        struct span value;
        text = next_item(text, &name, &value);
        if (length(name) == 0 && !value.start)
            continue;
        int index = keys[expected].name && equals(name, keys[expected].name)
                        ? expected
                        : ggscope_keys_find(keys, name.start, length(name));
        if (index < 0)
            return fail_unknown_key(op, keys, name, err);
        enum ggscope_status status = read_item(op, &keys[index], value, &out->values[index], err);
        if (status != GGSCOPE_OK)
            return status;
        expected = index + 1;
    }

    for (size_t i = 0; i < out->count; i++)
        if (!out->values[i].given)
            fall_back(out, i);
    return GGSCOPE_OK;
}
