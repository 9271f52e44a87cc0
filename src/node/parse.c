/* Reading a node's text, which node/format.c writes. Keys after the first may come in any order. */
#include <stdlib.h>
#include <strings.h>

#include "base/suggest.h"
#include "node/layout.h"
#include "node/ops.h"
#include "node/pairs.h"

enum {
    GIVEN_TENSOR = 1,
    GIVEN_STRIDES = 2,
    GIVEN_VIEW = 4,
    GIVEN_SHARES = 8,
    GIVEN_REPACKED = 16
};

struct reader {
    struct ggscope_node node;
    const struct ggscope_op *op;
    unsigned given[GGSCOPE_NODE_TENSORS];
    int shares[GGSCOPE_NODE_TENSORS];
    unsigned given_params;
};

static struct ggscope_span after(struct ggscope_span span, size_t count)
{
    return (struct ggscope_span){ span.start + count, span.size - count };
}

/* The position that "dst" or "src3" at the start of `span` names, or -1. `rest` gets what follows. */
static int read_position(struct ggscope_span span, struct ggscope_span *rest)
{
    if (span.size >= 3 && strncasecmp(span.start, "dst", 3) == 0) {
        *rest = after(span, 3);
        return 0;
    }
    if (span.size < 4 || strncasecmp(span.start, "src", 3) != 0 || span.start[3] < '0' || span.start[3] > '9')
        return -1;
    *rest = after(span, 4);
    return 1 + span.start[3] - '0';
}

static bool read_type_and_shape(struct ggscope_span value, struct ggscope_layout *layout)
{
    size_t length = strcspn(value.start, "[");
    if (length >= value.size || !ggscope_layout_set_type(layout, value.start, length))
        return false;
    layout->ne[1] = layout->ne[2] = layout->ne[3] = 1;
    return ggscope_span_list(after(value, length), 4, 0, INT64_MAX, layout->ne) > 0;
}

static unsigned field_of(struct ggscope_span suffix)
{
    return suffix.size == 0                         ? GIVEN_TENSOR
           : ggscope_span_like(suffix, ".nb")       ? GIVEN_STRIDES
           : ggscope_span_like(suffix, ".view")     ? GIVEN_VIEW
           : ggscope_span_like(suffix, ".shares")   ? GIVEN_SHARES
           : ggscope_span_like(suffix, ".repacked") ? GIVEN_REPACKED
                                                    : 0;
}

/* NULL, or what the value should have been. */
static const char *read_field(struct reader *reader, int position, unsigned field, struct ggscope_span value)
{
    struct ggscope_layout *layout = GGSCOPE_NODE_TENSOR(&reader->node, position);
    struct ggscope_span rest = { 0 };
    int64_t offset = 0;
    switch (field) {
    case GIVEN_TENSOR:
        return read_type_and_shape(value, layout) ? NULL : "a type and a shape, such as f32[64,8]";
    case GIVEN_STRIDES:
        return ggscope_span_list(value, 4, 0, INT64_MAX, (int64_t *)layout->nb) == 4
                   ? NULL
                   : "four strides, such as [4,256,2048,2048]";
    case GIVEN_VIEW:
        if (!ggscope_span_integer(value, 0, INT64_MAX, &offset))
            return "an offset in bytes";
        layout->is_view = true;
        layout->offset = (uint64_t)offset;
        return NULL;
    case GIVEN_REPACKED:
        layout->is_repacked = ggscope_span_is(value, "1");
        return position > 0 && (layout->is_repacked || ggscope_span_is(value, "0")) ? NULL : "0 or 1, and of a source";
    default:
        reader->shares[position] = read_position(value, &rest);
        return reader->shares[position] >= 0 && reader->shares[position] < position && !rest.size
                   ? NULL
                   : "an earlier tensor, such as dst or src0";
    }
}

static bool read_real(struct ggscope_span value, int32_t *word)
{
    if (value.size == 10 && memcmp(value.start, "0x", 2) == 0 && strspn(value.start + 2, "0123456789abcdef") == 8) {
        *word = (int32_t)strtoul(value.start, NULL, 16);
        return true;
    }
    float real = 0;
    bool is_read = ggscope_span_float(value, &real);
    memcpy(word, &real, sizeof real);
    return is_read;
}

static const char *read_param(const struct ggscope_param *param, struct ggscope_span value, int32_t *word)
{
    for (const struct ggscope_named_value *named = param->names; named && named->name; named++) {
        if (ggscope_span_like(value, named->name)) {
            *word = named->value;
            return NULL;
        }
    }
    if (param->is_real)
        return read_real(value, word) ? NULL : "a number";
    int64_t number = 0;
    if (!ggscope_span_integer(value, INT32_MIN, INT32_MAX, &number))
        return param->names ? "one of its names, or a whole number" : "a whole number of 32 bits";
    *word = (int32_t)number;
    return NULL;
}

/* A key's place in op_params, or -1. "param3" stays readable when a later ggscope has a name for that word. */
static int find_param(const struct reader *reader, struct ggscope_span key, const struct ggscope_param **param)
{
    for (int i = 0; i < GGSCOPE_MAX_OP_PARAMS; i++) {
        *param = ggscope_op_param(reader->op, i);
        if ((*param)->name && ggscope_span_like(key, (*param)->name))
            return i;
    }
    int64_t index = -1;
    *param = ggscope_op_param(NULL, 0);
    bool is_numbered = key.size > 5 && strncasecmp(key.start, "param", 5) == 0;
    return is_numbered && ggscope_span_integer(after(key, 5), 0, GGSCOPE_MAX_OP_PARAMS - 1, &index) ? (int)index : -1;
}

static enum ggscope_status fail_key(const struct reader *reader, struct ggscope_span key, struct ggscope_error *err)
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

static enum ggscope_status read_pair(struct reader *reader, struct ggscope_span key, struct ggscope_span value,
                                     struct ggscope_error *err)
{
    struct ggscope_span suffix = { 0 };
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
        struct ggscope_layout *layout = GGSCOPE_NODE_TENSOR(&reader->node, position);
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
        layout->storage = given & GIVEN_SHARES ? GGSCOPE_NODE_TENSOR(&reader->node, reader->shares[position])->storage
                                               : storage_count++;
    }
    return GGSCOPE_OK;
}

static bool is_exported(const char *params)
{
    /* Nearly every case is told from one by this alone. */
    for (const char *at = params; (at = strchr(at, '_')); at++)
        if (at - params >= 2 && (at[1] | ' ') == 'p' && strncasecmp(at - 2, "op_params=", 10) == 0)
            return true;
    return false;
}

bool ggscope_is_node_text(const char *params)
{
    return strncasecmp(params, "dst=", 4) == 0 || is_exported(params);
}

enum ggscope_status ggscope_node_parse(const char *op, const char *params, struct ggscope_node *out,
                                       struct ggscope_error *err)
{
    struct reader reader = { .op = ggscope_op_find(op) };
    if (!op[0] || !ggscope_copy_string(reader.node.op, sizeof reader.node.op, op))
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "an op's name has 1 to %d characters", GGSCOPE_OP_NAME_SIZE - 1);

    if (params && is_exported(params)) {
        enum ggscope_status status = ggscope_node_parse_exported(params, &reader.node, err);
        if (status == GGSCOPE_OK)
            *out = reader.node;
        return status;
    }
    while (params && *params) {
        struct ggscope_pair pair = ggscope_pair_read(&params);
        if (!pair.value.start)
            return ggscope_fail(err, GGSCOPE_ERR_INPUT, "expected key=value at \"%.32s\"", pair.whole.start);
        enum ggscope_status status = read_pair(&reader, pair.key, pair.value, err);
        if (status != GGSCOPE_OK)
            return status;
    }
    enum ggscope_status status = complete(&reader, err);
    if (status == GGSCOPE_OK)
        *out = reader.node;
    return status;
}
