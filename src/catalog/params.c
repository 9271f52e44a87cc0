#include "catalog/params.h"

#include <ctype.h>
#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "base/array.h"
#include "base/suggest.h"
#include "node/pairs.h"

#define MAX_QUOTED 60
#define MAX_TYPE_NAME 15
#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)
#define UP_TO " to " TEXT(GGSCOPE_MAX_NUMBER)

const struct ggscope_key ggscope_overwrite_key = { "overwrite", GGSCOPE_KEY_CHOICE, true,
                                                   "none",      "none/src0/src1",   false };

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
    { "b", "be1" },
    { "b_ne2", "ne_b_d" },
    { "d_inner", "n_head" },
    { "nr", "nr23" },
};

/* For "%.*s", so that one very long value cannot push the cause out of a message. */
static int quoted_length(struct ggscope_span span)
{
    return span.size < MAX_QUOTED ? (int)span.size : MAX_QUOTED;
}

static int find_exactly(const struct ggscope_key *keys, struct ggscope_span name)
{
    for (int i = 0; keys[i].name; i++)
        if (ggscope_span_is(name, keys[i].name))
            return i;
    return -1;
}

int ggscope_keys_find(const struct ggscope_key *keys, const char *name, size_t size)
{
    struct ggscope_span written = { name, size };
    int found = find_exactly(keys, written);
    for (int i = 0; found < 0 && keys[i].name; i++)
        if (ggscope_span_like(written, keys[i].name))
            found = i;
    for (size_t i = 0; found < 0 && i < GGSCOPE_COUNT(spellings); i++)
        if (ggscope_span_like(written, spellings[i].written))
            found = find_exactly(keys, ggscope_span_of(spellings[i].meant));
    return found;
}

/* The bytes of an x or a multiplication sign at this place, or 0. */
static size_t times_size(const char *at, const char *end)
{
    return *at == 'x' || *at == 'X' ? 1 : end - at >= 2 && memcmp(at, "\xc3\x97", 2) == 0 ? 2 : 0;
}

/* "[64,5,4]" or "64x5x4". */
static bool read_sizes(struct ggscope_span text, int capacity, int64_t least, int64_t out[4])
{
    out[0] = out[1] = out[2] = out[3] = 1;
    if (text.size > 0 && text.start[0] == '[')
        return ggscope_span_list(text, capacity, least, GGSCOPE_MAX_NUMBER, out) > 0;
    const char *end = text.start + text.size;
    for (const char *start = text.start; capacity-- > 0; out++) {
        const char *stop = start;
        while (stop < end && !times_size(stop, end))
            stop++;
        if (!ggscope_span_integer(ggscope_span_trim(start, stop), least, GGSCOPE_MAX_NUMBER, out))
            return false;
        if (stop == end)
            return true;
        start = stop + times_size(stop, end);
    }
    return false;
}

static bool read_axes(const struct ggscope_key *key, struct ggscope_span text, int64_t out[4])
{
    if (ggscope_span_is(text, "0"))
        return true;
    if (ggscope_span_is(text, "1"))
        text = ggscope_span_of(key->choices ? key->choices : "[1,0,2,3]");
    if (ggscope_span_list(text, 4, 0, 3, out) != 4)
        return false;
    unsigned seen = 1U << out[0] | 1U << out[1] | 1U << out[2] | 1U << out[3];
    return seen == 0xf || seen == 1;
}

static bool read_choice(const char *choices, struct ggscope_span text, int64_t *out)
{
    struct ggscope_span rest = ggscope_span_of(choices);
    for (*out = 0; rest.start; ++*out) {
        struct ggscope_span number = ggscope_span_take(&rest, '/');
        bool is_numbered = number.size > 0 && isdigit((unsigned char)number.start[number.size - 1]) &&
                           memchr(number.start, '=', number.size);
        struct ggscope_span name = ggscope_span_take(&number, is_numbered ? '=' : '/');
        if ((name.size == text.size && strncasecmp(name.start, text.start, name.size) == 0) ||
            (number.size > 0 && ggscope_span_same(number, text)))
            return number.size == 0 || ggscope_parse_integer(number.start, number.size, out);
    }
    return false;
}

static bool read_flag(struct ggscope_span text, int64_t *out)
{
    *out = ggscope_span_is(text, "1") || ggscope_span_like(text, "true");
    return *out || ggscope_span_is(text, "0") || ggscope_span_like(text, "false");
}

static bool is_type_name(struct ggscope_span text)
{
    for (const char *at = text.start; at < text.start + text.size; at++)
        if (!(*at >= '0' && *at <= '9') && !((*at | ' ') >= 'a' && (*at | ' ') <= 'z') && *at != '_')
            return false;
    return text.size > 0 && text.size <= MAX_TYPE_NAME;
}

/* NULL, or what the value should have been. */
static const char *read_value(const struct ggscope_key *key, struct ggscope_span text, struct ggscope_value *value)
{
    *value = (struct ggscope_value){ .text = text.start, .size = text.size };
    int64_t *numbers = value->numbers;
    switch (key->kind) {
    case GGSCOPE_KEY_TYPE:
        return is_type_name(text) ? NULL : "a type's name, such as f32 or q4_0";
    case GGSCOPE_KEY_SIZE:
        return ggscope_span_integer(text, 1, GGSCOPE_MAX_NUMBER, numbers) ? NULL : "a whole number from 1" UP_TO;
    case GGSCOPE_KEY_COUNT:
        return ggscope_span_integer(text, 0, GGSCOPE_MAX_NUMBER, numbers) ? NULL : "a whole number from 0" UP_TO;
    case GGSCOPE_KEY_INTEGER:
        return ggscope_span_integer(text, -GGSCOPE_MAX_NUMBER, GGSCOPE_MAX_NUMBER, numbers)
                   ? NULL
                   : "a whole number from -" TEXT(GGSCOPE_MAX_NUMBER) UP_TO;
    case GGSCOPE_KEY_FLAG:
    case GGSCOPE_KEY_WORD:
        return read_flag(text, numbers) ? NULL : "0 or 1";
    case GGSCOPE_KEY_REAL:
        return ggscope_span_float(text, &value->real) ? NULL : "a number that fits a float, such as 0.5";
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

static enum ggscope_status fail_unknown_key(const char *op, const struct ggscope_key *keys, struct ggscope_span name,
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

static enum ggscope_status read_item(const char *op, const struct ggscope_key *key, struct ggscope_span text,
                                     struct ggscope_value *value, struct ggscope_error *err)
{
    if (value->given)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s: %s is given twice", op, key->name);
    if (!text.start && key->kind != GGSCOPE_KEY_WORD && key->kind != GGSCOPE_KEY_FLAG &&
        key->kind != GGSCOPE_KEY_IGNORED)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s: %s has no value: write %s=...", op, key->name, key->name);
    if (!text.start)
        text = ggscope_span_of("1");
    /* Upstream's way to leave out an optional shape. */
    if (key->kind == GGSCOPE_KEY_SHAPE && !key->fallback && ggscope_span_is(text, "[-1,-1,-1,-1]"))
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
        int other = find_exactly(params->keys, ggscope_span_of(key->fallback + 1));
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
        read_value(key, ggscope_span_of(key->fallback), &params->values[index]);
}

enum ggscope_status ggscope_params_parse(const char *op, const struct ggscope_key *keys, const char *text,
                                         struct ggscope_case_params *out, struct ggscope_error *err)
{
    out->keys = keys;
    out->overwrite = (struct ggscope_value){ 0 };
    for (out->count = 0; keys[out->count].name; out->count++)
        out->values[out->count].given = false;

    /* Keys mostly come in the declared order. */
    int expected = 0;
    while (text) {
        struct ggscope_pair pair = ggscope_pair_read(&text);
        struct ggscope_span name = pair.key;
        if (name.size == 0 && !pair.value.start)
            continue;
        int index = keys[expected].name && ggscope_span_is(name, keys[expected].name)
                        ? expected
                        : ggscope_keys_find(keys, name.start, name.size);
        if (index < 0 && !ggscope_span_like(name, ggscope_overwrite_key.name))
            return fail_unknown_key(op, keys, name, err);
        enum ggscope_status status = index < 0 ? read_item(op, &ggscope_overwrite_key, pair.value, &out->overwrite, err)
                                               : read_item(op, &keys[index], pair.value, &out->values[index], err);
        if (status != GGSCOPE_OK)
            return status;
        expected = index + 1;
    }

    for (size_t i = 0; i < out->count; i++)
        if (!out->values[i].given)
            fall_back(out, i);
    return GGSCOPE_OK;
}

static void add_value(const struct ggscope_key *key, const struct ggscope_value *value, struct ggscope_text *out)
{
    /* Without a fallback, leaving a key out can mean something else than any value does. */
    if (key->kind == GGSCOPE_KEY_IGNORED || key->is_shorthand || (!key->fallback && !value->given))
        return;
    if (key->kind == GGSCOPE_KEY_TYPE)
        for (size_t i = 0; i < value->size; i++)
            ggscope_text_printf(out, "%c", tolower((unsigned char)value->text[i]));
    else if (key->kind == GGSCOPE_KEY_REAL)
        ggscope_text_printf(out, "%.9g", value->real);
    else
        ggscope_text_printf(out, "%" PRId64 " %" PRId64 " %" PRId64 " %" PRId64, value->numbers[0], value->numbers[1],
                            value->numbers[2], value->numbers[3]);
}

void ggscope_params_add_values(const struct ggscope_case_params *params, struct ggscope_text *out)
{
    for (size_t i = 0; i < params->count; i++) {
        add_value(&params->keys[i], &params->values[i], out);
        ggscope_text_add(out, ",");
    }
    add_value(&ggscope_overwrite_key, &params->overwrite, out);
}
