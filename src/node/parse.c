/* Reading a node's text, which node/format.c writes. Keys after the first may come in any order. */
#include <stdlib.h>
#include <string.h>

#include "base/suggest.h"
#include "node/layout.h"
#include "node/ops.h"

struct span {
    const char *start;
    size_t size;
};

enum {
    GIVEN_TENSOR = 1,
    GIVEN_STRIDES = 2,
    GIVEN_VIEW = 4,
    GIVEN_SHARES = 8
};

struct reader {
    struct ggscope_node node;
    const struct ggscope_op *op;
    unsigned given[GGSCOPE_NODE_TENSORS];
    int shares[GGSCOPE_NODE_TENSORS];
    unsigned given_params;
};

static bool span_is(struct span span, const char *text)
{
    return strlen(text) == span.size && memcmp(span.start, text, span.size) == 0;
}

static struct span trim(const char *start, const char *end)
{
    while (start < end && *start == ' ')
        start++;
    while (start < end && end[-1] == ' ')
        end--;
    return (struct span){ start, (size_t)(end - start) };
}

static struct span after(struct span span, size_t count)
{
    return (struct span){ span.start + count, span.size - count };
}

/* The position that "dst" or "src3" at the start of `span` names, or -1. `rest` gets what follows. */
static int read_position(struct span span, struct span *rest)
{
    if (span.size >= 3 && memcmp(span.start, "dst", 3) == 0) {
        *rest = after(span, 3);
        return 0;
    }
    if (span.size < 4 || memcmp(span.start, "src", 3) != 0 || span.start[3] < '0' || span.start[3] > '9')
        return -1;
    *rest = after(span, 4);
    return 1 + span.start[3] - '0';
}

/* "[1,2,3]": the count of numbers, at most four and none negative; 0 if it is anything else. */
static int read_numbers(struct span span, int64_t numbers[4])
{
    if (span.size < 3 || span.start[0] != '[' || span.start[span.size - 1] != ']')
        return 0;
    const char *end = span.start + span.size - 1;
    int count = 0;
    for (const char *start = span.start + 1; start <= end; count++) {
        const char *comma = memchr(start, ',', (size_t)(end - start));
        struct span number = trim(start, comma ? comma : end);
        if (count == 4 || !ggscope_parse_integer(number.start, number.size, &numbers[count]) || numbers[count] < 0)
            return 0;
        start = (comma ? comma : end) + 1;
    }
    return count;
}

static bool read_type_and_shape(struct span value, struct ggscope_layout *layout)
{
    size_t length = strspn(value.start, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
    if (length == 0 || length >= value.size || length >= sizeof layout->type)
        return false;
    memcpy(layout->type, value.start, length);
    layout->ne[1] = layout->ne[2] = layout->ne[3] = 1;
    return read_numbers(after(value, length), layout->ne) > 0;
}

static struct ggscope_layout *layout_at(struct reader *reader, int position)
{
    return position ? &reader->node.src[position - 1] : &reader->node.dst;
}

static unsigned field_of(struct span suffix)
{
    return suffix.size == 0             ? GIVEN_TENSOR
           : span_is(suffix, ".nb")     ? GIVEN_STRIDES
           : span_is(suffix, ".view")   ? GIVEN_VIEW
           : span_is(suffix, ".shares") ? GIVEN_SHARES
                                        : 0;
}

/* NULL, or what the value should have been. */
static const char *read_field(struct reader *reader, int position, unsigned field, struct span value)
{
    struct ggscope_layout *layout = layout_at(reader, position);
    struct span rest = { 0 };
    int64_t offset = 0;
    switch (field) {
    case GIVEN_TENSOR:
        return read_type_and_shape(value, layout) ? NULL : "a type and a shape, such as f32[64,8]";
    case GIVEN_STRIDES:
        return read_numbers(value, (int64_t *)layout->nb) == 4 ? NULL : "four strides, such as [4,256,2048,2048]";
    case GIVEN_VIEW:
        if (!ggscope_parse_integer(value.start, value.size, &offset) || offset < 0)
            return "an offset in bytes";
        layout->is_view = true;
        layout->offset = (uint64_t)offset;
        return NULL;
    default:
        reader->shares[position] = read_position(value, &rest);
        return reader->shares[position] >= 0 && reader->shares[position] < position && !rest.size
                   ? NULL
                   : "an earlier tensor, such as dst or src0";
    }
}

static bool read_real(struct span value, int32_t *word)
{
    double number = 0;
    if (value.size == 10 && memcmp(value.start, "0x", 2) == 0 && strspn(value.start + 2, "0123456789abcdef") == 8) {
        *word = (int32_t)strtoul(value.start, NULL, 16);
        return true;
    }
    if (span_is(value, "inf") || span_is(value, "-inf"))
        number = value.start[0] == '-' ? -__builtin_inf() : __builtin_inf();
    else if (!ggscope_parse_real(value.start, value.size, &number) || __builtin_isinf((float)number))
        return false;
    float real = (float)number;
    memcpy(word, &real, sizeof real);
    return true;
}

static const char *read_param(const struct ggscope_param *param, struct span value, int32_t *word)
{
    for (const struct ggscope_named_value *named = param->names; named && named->name; named++) {
        if (span_is(value, named->name)) {
            *word = named->value;
            return NULL;
        }
    }
    if (param->is_real)
        return read_real(value, word) ? NULL : "a number";
    int64_t number = 0;
    if (!ggscope_parse_integer(value.start, value.size, &number) || number < INT32_MIN || number > INT32_MAX)
        return param->names ? "one of its names, or a whole number" : "a whole number of 32 bits";
    *word = (int32_t)number;
    return NULL;
}

/* A key's place in op_params, or -1. "param3" stays readable when a later ggscope has a name for that word. */
static int find_param(const struct reader *reader, struct span key, const struct ggscope_param **param)
{
    for (int i = 0; i < GGSCOPE_MAX_OP_PARAMS; i++) {
        *param = ggscope_op_param(reader->op, i);
        if ((*param)->name && span_is(key, (*param)->name))
            return i;
    }
    int64_t index = -1;
    *param = ggscope_op_param(NULL, 0);
    if (key.size > 5 && memcmp(key.start, "param", 5) == 0 &&
        ggscope_parse_integer(key.start + 5, key.size - 5, &index))
        return index >= 0 && index < GGSCOPE_MAX_OP_PARAMS ? (int)index : -1;
    return -1;
}

static enum ggscope_status fail_key(const struct reader *reader, struct span key, struct ggscope_error *err)
{
    char typed[64] = "";
    memcpy(typed, key.start, key.size < sizeof typed ? key.size : sizeof typed - 1);
    struct ggscope_suggestion suggestion = { .typed = typed };
    for (int i = 0; i < GGSCOPE_MAX_OP_PARAMS; i++)
        if (ggscope_op_param(reader->op, i)->name)
            ggscope_suggestion_offer(&suggestion, ggscope_op_param(reader->op, i)->name);
    return ggscope_fail(err, GGSCOPE_ERR_INPUT, "a %s node has no key \"%s\"%s", reader->node.op, typed,
                        suggestion.phrase);
}

static enum ggscope_status read_pair(struct reader *reader, struct span key, struct span value,
                                     struct ggscope_error *err)
{
    struct span suffix = { 0 };
    int position = read_position(key, &suffix);
    unsigned field = position < 0 ? 0 : field_of(suffix);
    const struct ggscope_param *param = NULL;
    int index = field ? 0 : find_param(reader, key, &param);
    if (index < 0)
        return fail_key(reader, key, err);

    unsigned *given = field ? &reader->given[position] : &reader->given_params;
    unsigned bit = field ? field : 1U << index;
    if (*given & bit)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%.*s is given twice", (int)key.size, key.start);
    *given |= bit;

    const char *expected =
        field ? read_field(reader, position, field, value) : read_param(param, value, &reader->node.params[index]);
    if (expected)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%.*s must be %s, not \"%.*s\"", (int)key.size, key.start, expected,
                            (int)(value.size < 64 ? value.size : 64), value.start);
    return GGSCOPE_OK;
}

/* Fills in the strides that were left out, and numbers the storages. */
static enum ggscope_status complete(struct reader *reader, struct ggscope_error *err)
{
    uint32_t storage_count = 0;
    for (int position = 0; position < GGSCOPE_NODE_TENSORS; position++) {
        struct ggscope_layout *layout = layout_at(reader, position);
        const char *name = position ? ggscope_op_role(NULL, position - 1) : "dst";
        unsigned given = reader->given[position];
        if (!given && position)
            continue;
        if (!(given & GIVEN_TENSOR))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s needs a type and a shape, such as %s=f32[64,8]", name,
                                name);
        if (!(given & GIVEN_STRIDES) && !ggscope_layout_packed_strides(layout, layout->nb))
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s has the unknown type %s, so it needs %s.nb", name,
                                layout->type, name);
        if ((given & GIVEN_SHARES) && !reader->given[reader->shares[position]])
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s shares a tensor that the node lacks", name);
        layout->storage = given & GIVEN_SHARES ? layout_at(reader, reader->shares[position])->storage : storage_count++;
    }
    return GGSCOPE_OK;
}

/* The comma that ends a value, or the end of the text. */
static const char *find_end(const char *text)
{
    bool in_list = false;
    for (; *text && (in_list || *text != ','); text++)
        in_list = *text == '[' || (in_list && *text != ']');
    return text;
}

enum ggscope_status ggscope_node_parse(const char *op, const char *params, struct ggscope_node *out,
                                       struct ggscope_error *err)
{
    struct reader reader = { .op = ggscope_op_find(op) };
    if (!op[0] || !ggscope_copy_string(reader.node.op, sizeof reader.node.op, op))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "an op's name has 1 to %d characters", GGSCOPE_OP_NAME_SIZE - 1);

    for (const char *start = params; *start;) {
        const char *end = find_end(start);
        const char *equals = memchr(start, '=', (size_t)(end - start));
        if (!equals)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "expected key=value at \"%.32s\"", start);
        enum ggscope_status status = read_pair(&reader, trim(start, equals), trim(equals + 1, end), err);
        if (status != GGSCOPE_OK)
            return status;
        start = *end ? end + 1 : end;
    }
    enum ggscope_status status = complete(&reader, err);
    if (status == GGSCOPE_OK)
        *out = reader.node;
    return status;
}
