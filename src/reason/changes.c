#include "reason/changes.h"

#include "base/array.h"

struct size_kind {
    const char *name;
    bool likes_round;
};

static const struct size_kind size_kinds[] = {
#define SIZE(name, text, likes_round) [GGSCOPE_SIZE_##name] = { text, likes_round },
#include "node/sizes.def"
#undef SIZE
};

bool ggscope_size_likes_round(enum ggscope_op_size size)
{
    return size_kinds[size].likes_round;
}

const char *ggscope_size_name(enum ggscope_op_size size)
{
    return size_kinds[size].name;
}

static void add(struct ggscope_changes *out, enum ggscope_change_kind kind, unsigned tensors, int index)
{
    out->items[out->count++] = (struct ggscope_change){ .kind = kind, .tensors = tensors, .index = index };
}

int64_t ggscope_change_present_value(const struct ggscope_draft *draft, const struct ggscope_change *change)
{
    if (change->kind == GGSCOPE_CHANGE_SIZE)
        return draft->sizes[change->index].value;
    /* A source speaks for the set: the result of a casting ADD has another type. */
    return draft->live[change->tensors > 1 ? __builtin_ctz(change->tensors & ~1U) : 0]->type;
}

void ggscope_changes_types(const struct ggscope_draft *draft, struct ggscope_changes *out)
{
    unsigned left = draft->present;
    for (int step = 1; step <= draft->position_count; step++) {
        int position = step % draft->position_count; /* the result comes last */
        char letter = draft->type_letters[position];
        if (!(left >> position & 1) || letter == '-' || letter == '?')
            continue;
        unsigned tensors = 0;
        for (int i = 0; i < draft->position_count; i++)
            tensors |= (unsigned)(draft->live[i] && draft->type_letters[i] == letter) << i;
        left &= ~tensors;
        add(out, GGSCOPE_CHANGE_TYPE, tensors, 0);
        out->items[out->count - 1].value = draft->live[position]->type;
    }
}

void ggscope_changes_layouts(const struct ggscope_draft *draft, struct ggscope_changes *out)
{
    for (unsigned left = draft->unpacked & ~1U; left; left &= left - 1)
        add(out, GGSCOPE_CHANGE_LAYOUT, 1U << __builtin_ctz(left), 0);
}

static void add_broadcasts(const struct ggscope_draft *draft, struct ggscope_changes *out)
{
    unsigned masks = 0;
    for (int i = 0; i < draft->size_count; i++) {
        unsigned broadcast = 0;
        for (uint64_t left = draft->sizes[i].divisors & ~(uint64_t)0xf; left; left &= left - 1) {
            int position = __builtin_ctzll(left) / 4;
            int64_t value = draft->live[position]->ne[__builtin_ctzll(left) % 4];
            if (ggscope_draft_is_mask(draft, position))
                masks |= (unsigned)(value != 1) << position;
            else
                broadcast |= (unsigned)(value != draft->sizes[i].value) << position;
        }
        if (broadcast)
            add(out, GGSCOPE_CHANGE_BROADCAST, broadcast, i);
    }
    if (masks)
        add(out, GGSCOPE_CHANGE_MASK, masks, 0);
}

void ggscope_changes_features(const struct ggscope_draft *draft, struct ggscope_changes *out)
{
    const struct ggscope_op *op = draft->op;
    if (!op)
        return;
    for (int i = 0; op->params && i < GGSCOPE_MAX_OP_PARAMS; i++)
        if (op->params[i].is_optional && draft->live[0]->op_params[i])
            add(out, GGSCOPE_CHANGE_PARAM, 0, i);
    add_broadcasts(draft, out);
    /* The sources that ggml added last are the likeliest to be refused. One that must stay may need the earlier ones.
     */
    for (int i = draft->position_count - 1; i > 0 && (op->droppable >> (i - 1) & 1); i--)
        if (draft->live[i])
            add(out, GGSCOPE_CHANGE_DROP, 1U << i, 0);
}

static size_t add_option(int64_t *options, size_t count, int64_t present, int64_t value)
{
    for (size_t i = 0; i < count; i++)
        if (options[i] == value)
            return count;
    options[count] = value;
    return count + (value != present);
}

/* What a user would switch to: for a quantized type, first one that still saves memory. */
static size_t type_options(const struct ggscope_draft *draft, const struct ggscope_change *change, int64_t *options)
{
    int present = (int)ggscope_change_present_value(draft, change);
    char letter = draft->type_letters[__builtin_ctz(change->tensors)];
    bool is_free = letter != 'f' && letter != 'F' && letter != 'I';
    bool is_quantized = draft->ggml->is_quantized(present);
    size_t count = 0;
    if (letter == 'I')
        return add_option(options, count, present, GGSCOPE_TYPE_I64);
    if (letter == 'n')
        count = add_option(options, count, present, GGSCOPE_TYPE_I32);
    if (is_free && is_quantized) {
        count = add_option(options, count, present, GGSCOPE_TYPE_Q8_0);
        count = add_option(options, count, present, GGSCOPE_TYPE_Q4_0);
    }
    if (letter != 'F' && is_quantized)
        count = add_option(options, count, present, GGSCOPE_TYPE_F16);
    count = add_option(options, count, present, GGSCOPE_TYPE_F32);
    return letter == 'F' ? count : add_option(options, count, present, GGSCOPE_TYPE_F16);
}

/* The next round values above, then the usual limits below. */
static size_t size_options(const struct ggscope_draft_size *size, int64_t *options)
{
    static const int64_t multiples[] = { 8, 32, 64, 128, 256 };
    static const int64_t limits[] = { 1024, 256, 128, 64, 16 };
    bool likes_round = ggscope_size_likes_round(size->kind);
    size_t count = 0;
    for (size_t i = 0; likes_round && i < GGSCOPE_COUNT(multiples); i++)
        count = add_option(options, count, size->value, (size->value + multiples[i] - 1) & -multiples[i]);
    for (size_t i = 0; i < (likes_round ? GGSCOPE_COUNT(limits) : 1); i++)
        if (limits[i] < size->value)
            count = add_option(options, count, size->value, limits[i]);
    return likes_round ? count : add_option(options, count, size->value, 1);
}

size_t ggscope_change_options(const struct ggscope_draft *draft, const struct ggscope_change *change,
                              int64_t options[GGSCOPE_MAX_OPTIONS])
{
    if (change->kind == GGSCOPE_CHANGE_TYPE)
        return type_options(draft, change, options);
    return change->kind == GGSCOPE_CHANGE_SIZE ? size_options(&draft->sizes[change->index], options) : 0;
}
