#include "catalog/rows.h"

#include <string.h>

#include "base/array.h"
#include "node/pairs.h"

#define MAX_TERMS 16
#define MAX_ALTERNATIVES 512
#define MAX_CASE_SIZE 1024
#define REAL_DECIMALS 6

struct term {
    const struct ggscope_span *alternatives;
    size_t count;
    size_t current;
};

/* What the row says of one key. */
struct slot {
    const struct ggscope_key *key;
    struct ggscope_span name;
    struct ggscope_span fallback;
    const struct term *term; /* NULL if it keeps its fallback */
};

struct row {
    const struct ggscope_ggml *ggml;
    const struct ggscope_case_op *op;
    bool applies;
    struct term terms[MAX_TERMS];
    size_t term_count;
    struct ggscope_span alternatives[MAX_ALTERNATIVES];
    size_t alternative_count;
    struct slot slots[GGSCOPE_MAX_KEYS + 1]; /* the last is `overwrite` */
    size_t slot_count;
};

static const struct {
    const char *name;
    size_t offset;
} functions[] = {
#define X(result, name, parameters, need) { #name, FUNCTION(name) },
#include "ggml/functions.def"
};

/* Each class is a subset of the one before. */
enum type_class {
    ANY,
    WEIGHT,
    QUANT,
    SMALL,
    CLASS_COUNT
};

static enum type_class find_class(struct ggscope_span name)
{
    static const char *const names[CLASS_COUNT] = { "*any", "*weight", "*quant", "*small" };
    enum type_class kind = ANY;
    while (kind < CLASS_COUNT && !ggscope_span_is(name, names[kind]))
        kind++;
    return kind;
}

static bool in_class(const struct ggscope_ggml *ggml, int type, enum type_class kind)
{
    const struct ggml_type_traits *traits = ggml->get_type_traits(type);
    return (kind < WEIGHT || type == GGSCOPE_TYPE_F32 || traits->to_float) && (kind < QUANT || traits->blck_size > 1) &&
           (kind < SMALL || 64 % traits->blck_size == 0);
}

static bool add_alternative(struct row *row, struct ggscope_span text)
{
    if (row->alternative_count == MAX_ALTERNATIVES)
        return false;
    row->alternatives[row->alternative_count++] = text;
    return true;
}

static bool add_types(struct row *row, struct ggscope_span wanted)
{
    if (wanted.start[0] != '*') {
        char name[32] = { 0 };
        memcpy(name, wanted.start, wanted.size < sizeof name ? wanted.size : sizeof name - 1);
        return ggscope_ggml_find_type(row->ggml, name) < 0 || add_alternative(row, wanted);
    }
    enum type_class kind = find_class(wanted);
    if (kind == CLASS_COUNT)
        return false;
    for (int type = 0; type < GGSCOPE_MAX_TYPES; type++) {
        const char *name = row->ggml->type_names[type];
        if (name && in_class(row->ggml, type, kind) && !add_alternative(row, ggscope_span_of(name)))
            return false;
    }
    return true;
}

static bool read_need(struct row *row, struct ggscope_span function)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(functions); i++) {
        if (ggscope_span_is(function, functions[i].name)) {
            row->applies &= ggscope_op_builder_at(row->ggml, functions[i].offset) != NULL;
            return true;
        }
    }
    return false;
}

/* A value may hold "+=". */
static bool starts_with_key(struct ggscope_span rest)
{
    return rest.start && memchr(rest.start, '=', rest.size) && rest.start[strcspn(rest.start, "+=")] == '=';
}

static bool read_term(struct row *row, struct ggscope_span rest)
{
    if (rest.size > 6 && memcmp(rest.start, "needs=", 6) == 0)
        return read_need(row, (struct ggscope_span){ rest.start + 6, rest.size - 6 });
    if (row->term_count == MAX_TERMS)
        return false;

    struct term *term = &row->terms[row->term_count++];
    int index = -1;
    while (starts_with_key(rest)) {
        struct ggscope_span name = ggscope_span_take(&rest, '=');
        index = ggscope_span_is(name, ggscope_overwrite_key.name)
                    ? (int)row->slot_count - 1
                    : ggscope_keys_find(row->op->keys, name.start, name.size);
        if (index < 0 || row->slots[index].term)
            return false;
        row->slots[index].term = term;
    }
    if (index < 0)
        return false;

    size_t first = row->alternative_count;
    while (rest.start) {
        struct ggscope_span text = ggscope_span_take(&rest, '/');
        if (!(row->slots[index].key->kind == GGSCOPE_KEY_TYPE ? add_types(row, text) : add_alternative(row, text)))
            return false;
    }
    *term = (struct term){ .alternatives = row->alternatives + first, .count = row->alternative_count - first };
    row->applies &= term->count > 0;
    return true;
}

static bool read_row(struct row *row, const char *text)
{
    row->applies = true;
    row->term_count = 0;
    row->alternative_count = 0;
    for (size_t i = 0; i < row->slot_count; i++)
        row->slots[i].term = NULL;
    for (struct ggscope_span rest = ggscope_span_of(*text ? text : NULL); rest.start;)
        if (!read_term(row, ggscope_span_take(&rest, ' ')))
            return false;
    return true;
}

static struct ggscope_span value_of(const struct row *row, const struct slot *slot);

static struct ggscope_span fallback_of(const struct row *row, const struct slot *slot)
{
    struct ggscope_span fallback = slot->fallback;
    if (fallback.size == 0 || fallback.start[0] != '=')
        return fallback;
    return value_of(row, &row->slots[ggscope_keys_find(row->op->keys, fallback.start + 1, fallback.size - 1)]);
}

static struct ggscope_span value_of(const struct row *row, const struct slot *slot)
{
    return slot->term ? slot->term->alternatives[slot->term->current] : fallback_of(row, slot);
}

static char *put(char *at, struct ggscope_span span)
{
    memcpy(at, span.start, span.size);
    return at + span.size;
}

/* Upstream prints reals with "%f". */
static char *pad_real(char *at, struct ggscope_span value)
{
    const char *point = memchr(value.start, '.', value.size);
    size_t decimals = point ? (size_t)(value.start + value.size - point - 1) : 0;
    if (!point)
        *at++ = '.';
    for (; decimals < REAL_DECIMALS; decimals++)
        *at++ = '0';
    return at;
}

static bool print_case(const struct row *row, char out[MAX_CASE_SIZE])
{
    char *at = out;
    for (const struct slot *slot = row->slots; slot < row->slots + row->slot_count; slot++) {
        if (slot->key->quiet && !slot->term)
            continue;
        struct ggscope_span value = value_of(row, slot);
        if (value.size == 0 || (slot->key->quiet && ggscope_span_same(value, fallback_of(row, slot))))
            continue;
        if ((size_t)(at - out) + slot->name.size + value.size + sizeof ",=." + REAL_DECIMALS > MAX_CASE_SIZE)
            return false;
        if (at > out)
            *at++ = ',';
        at = put(at, slot->name);
        if (slot->key->kind == GGSCOPE_KEY_WORD)
            continue;
        *at++ = '=';
        at = put(at, value);
        if (slot->key->kind == GGSCOPE_KEY_REAL)
            at = pad_real(at, value);
    }
    *at = '\0';
    return true;
}

static bool advance(struct row *row)
{
    for (size_t i = row->term_count; i-- > 0;) {
        if (++row->terms[i].current < row->terms[i].count)
            return true;
        row->terms[i].current = 0;
    }
    return false;
}

/* Two rows may give the same case. */
static bool add_once(struct ggscope_case_list *out, struct ggscope_intern *seen, const char *op, const char *params)
{
    bool is_new;
    return ggscope_intern_add(seen, params, strlen(params), &is_new) != GGSCOPE_NO_ID &&
           (!is_new || ggscope_case_list_add(out, op, params, 1));
}

static enum ggscope_status expand_row(struct row *row, const char *text, struct ggscope_intern *seen,
                                      struct ggscope_case_list *out, struct ggscope_error *err)
{
    if (!read_row(row, text))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the catalogue's row \"%s\" of %s is malformed", text,
                            row->op->name);
    for (bool more = row->applies; more; more = advance(row)) {
        char params[MAX_CASE_SIZE];
        if (!print_case(row, params))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "the catalogue's row \"%s\" is too long", text);
        if (!add_once(out, seen, row->op->name, params))
            return ggscope_fail_memory(err);
    }
    return GGSCOPE_OK;
}

static void add_slot(struct row *row, const struct ggscope_key *key)
{
    row->slots[row->slot_count++] =
        (struct slot){ key, ggscope_span_of(key->name), ggscope_span_of(key->fallback), NULL };
}

enum ggscope_status ggscope_rows_expand(const struct ggscope_ggml *ggml, const struct ggscope_case_op *op,
                                        struct ggscope_case_list *out, struct ggscope_error *err)
{
    struct row row = { .ggml = ggml, .op = op };
    for (const struct ggscope_key *key = op->keys; key->name; key++)
        add_slot(&row, key);
    add_slot(&row, &ggscope_overwrite_key);

    struct ggscope_intern seen = { 0 };
    enum ggscope_status status = GGSCOPE_OK;
    for (const char *const *text = op->rows; *text && status == GGSCOPE_OK; text++)
        status = expand_row(&row, *text, &seen, out, err);
    ggscope_intern_free(&seen);
    return status;
}
