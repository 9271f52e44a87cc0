/* Reading and writing shapes, by their family's table of keys. */
#include "tune/shape.h"

#include <inttypes.h>
#include <string.h>
#include <strings.h>

#include "node/pairs.h"
#include "tune/family.h"

void ggscope_shape_init(struct ggscope_tune_shape *shape, const struct ggscope_family *family)
{
    *shape = (struct ggscope_tune_shape){ 0 };
    while (ggscope_families[shape->family] != family)
        shape->family++;
}

const struct ggscope_family *ggscope_shape_family(const struct ggscope_tune_shape *shape)
{
    return ggscope_families[shape->family];
}

static bool is_word(const char *word, struct ggscope_span text)
{
    return strlen(word) == text.size && strncasecmp(word, text.start, text.size) == 0;
}

int ggscope_word_index(const char *const *words, const char *word, size_t size)
{
    for (int i = 0; words[i]; i++) {
        if (is_word(words[i], (struct ggscope_span){ word, size }))
            return i;
    }
    return -1;
}

enum ggscope_status ggscope_shape_check(const struct ggscope_tune_shape *shape, struct ggscope_error *err)
{
    const struct ggscope_family *family = ggscope_shape_family(shape);

    for (const struct ggscope_shape_key *key = family->keys; key->name; key++) {
        for (int axis = 0; axis < key->axes; axis++) {
            int64_t value = shape->value[key->slot + axis];
            if (value < key->least || value > key->most)
                return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s must be from %" PRId64 " to %" PRId64 ", not %" PRId64,
                                    key->name, key->least, key->most, value);
        }
    }
    return family->check(shape, err);
}

static enum ggscope_status parse_word(const struct ggscope_shape_key *key, struct ggscope_span text, int64_t *value,
                                      struct ggscope_error *err)
{
    *value = ggscope_word_index(key->words, text.start, text.size);
    if (*value >= 0)
        return GGSCOPE_OK;

    struct ggscope_text known = { 0 };
    for (size_t i = 0; key->words[i]; i++)
        ggscope_text_printf(&known, "%s%s", i ? ", " : "", key->words[i]);
    ggscope_error_set(err, GGSCOPE_ERR_INPUT, "%s must be one of %s, not \"%.*s\"", key->name,
                      ggscope_text_string(&known), (int)text.size, text.start);
    ggscope_text_free(&known);
    return GGSCOPE_ERR_INPUT;
}

static enum ggscope_status parse_numbers(const struct ggscope_shape_key *key, struct ggscope_span text, int64_t *values,
                                         struct ggscope_error *err)
{
    struct ggscope_span rest = text;
    int count = 0;
    bool readable = true;

    while (readable && rest.start) {
        struct ggscope_span number = ggscope_span_take(&rest, 'x');
        readable = count < key->axes && ggscope_parse_integer(number.start, number.size, &values[count++]);
    }
    if (!readable || (count != 1 && count != key->axes))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s must be a whole number%s, not \"%.*s\"", key->name,
                            key->axes > 1 ? ", or one for each axis joined by x" : "", (int)text.size, text.start);
    for (; count < key->axes; count++)
        values[count] = values[0];
    return GGSCOPE_OK;
}

static enum ggscope_status unknown_key(const struct ggscope_family *family, struct ggscope_span name,
                                       struct ggscope_error *err)
{
    struct ggscope_text known = { 0 };

    for (const struct ggscope_shape_key *key = family->keys; key->name; key++)
        ggscope_text_printf(&known, "%s%s", known.size ? ", " : "", key->name);
    ggscope_error_set(err, GGSCOPE_ERR_INPUT, "there is no key \"%.*s\"; the keys are %s", (int)name.size, name.start,
                      ggscope_text_string(&known));
    ggscope_text_free(&known);
    return GGSCOPE_ERR_INPUT;
}

static enum ggscope_status parse_pair(struct ggscope_pair pair, struct ggscope_tune_shape *shape, bool *given,
                                      struct ggscope_error *err)
{
    const struct ggscope_family *family = ggscope_shape_family(shape);
    const struct ggscope_shape_key *key = family->keys;
    struct ggscope_span value = pair.value.start ? pair.value : ggscope_span_of("");

    while (key->name && !is_word(key->name, pair.key))
        key++;
    if (!key->name)
        return unknown_key(family, pair.key, err);
    if (given[key->slot])
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is given twice", key->name);
    given[key->slot] = true;
    return (key->words ? parse_word : parse_numbers)(key, value, &shape->value[key->slot], err);
}

static enum ggscope_status complete(struct ggscope_tune_shape *shape, const bool *given, struct ggscope_error *err)
{
    const struct ggscope_family *family = ggscope_shape_family(shape);

    for (const struct ggscope_shape_key *key = family->keys; key->name; key++) {
        if (given[key->slot])
            continue;
        if (!key->optional)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s is missing; a whole shape is like %s", key->name,
                                family->real_set[0]);
        for (int slot = key->slot; slot < key->slot + key->axes; slot++)
            shape->value[slot] = family->usual(shape, slot);
    }
    return ggscope_shape_check(shape, err);
}

enum ggscope_status ggscope_shape_parse(const struct ggscope_family *family, const char *text,
                                        struct ggscope_tune_shape *out, struct ggscope_error *err)
{
    struct ggscope_tune_shape shape;
    const char *rest = text;
    bool given[GGSCOPE_SHAPE_SLOTS] = { false };
    enum ggscope_status status = GGSCOPE_OK;

    ggscope_shape_init(&shape, family);
    while (status == GGSCOPE_OK && rest) {
        struct ggscope_pair pair = ggscope_pair_read(&rest);
        if (pair.key.size || pair.value.start)
            status = parse_pair(pair, &shape, given, err);
    }
    if (status == GGSCOPE_OK)
        status = complete(&shape, given, err);
    if (status == GGSCOPE_OK)
        *out = shape;
    else if (err)
        ggscope_error_set(err, status, "%s shape \"%.200s\": %s", family->name, text, err->message);
    return status;
}

/* By hand, since this is on the path of a cached choice. A checked shape always fits. */
static char *put_number(char *at, int64_t value)
{
    char digits[20];
    int count = 0;

    do
        digits[count++] = (char)('0' + value % 10);
    while (value /= 10);
    while (count)
        *at++ = digits[--count];
    return at;
}

void ggscope_shape_format(const struct ggscope_tune_shape *shape, char out[GGSCOPE_SHAPE_TEXT_SIZE])
{
    const struct ggscope_family *family = ggscope_shape_family(shape);
    char *at = out;

    for (const struct ggscope_shape_key *key = family->keys; key->name; key++) {
        const int64_t *values = &shape->value[key->slot];
        bool is_usual = key->optional;
        bool is_uniform = true;
        for (int axis = 0; axis < key->axes; axis++) {
            is_usual = is_usual && values[axis] == family->usual(shape, key->slot + axis);
            is_uniform = is_uniform && values[axis] == values[0];
        }
        if (is_usual)
            continue;
        if (at != out)
            *at++ = ',';
        at = stpcpy(at, key->name);
        for (int axis = 0; axis < (is_uniform ? 1 : key->axes); axis++) {
            *at++ = axis ? 'x' : '=';
            at = key->words ? stpcpy(at, key->words[values[axis]]) : put_number(at, values[axis]);
        }
    }
    *at = '\0';
}
