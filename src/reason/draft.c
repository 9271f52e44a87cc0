#include "reason/draft.h"

#include <string.h>

#include "node/graph.h"

/* Past this, a change of size could overflow. No device takes such a tensor anyway. */
#define MAX_RESIZED_ELEMENTS ((int64_t)1 << 36)

static const struct ggscope_draft_strides packed_strides = { { 0, 1, 2, 3 }, { 1, 1, 1, 1 } };

/* How many strides long a dimension is. */
static size_t extent(const struct ggml_tensor *tensor, int dimension, int64_t block)
{
    return (size_t)(dimension || block == 1 ? tensor->ne[dimension] : tensor->ne[0] / block);
}

static bool is_packed(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor)
{
    return tensor->nb[0] == ggml->type_size(tensor->type) &&
           tensor->nb[1] == tensor->nb[0] * extent(tensor, 0, ggml->blck_size(tensor->type)) &&
           tensor->nb[2] == tensor->nb[1] * (size_t)tensor->ne[1] &&
           tensor->nb[3] == tensor->nb[2] * (size_t)tensor->ne[2];
}

static struct ggscope_draft_strides read_strides(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor)
{
    struct ggscope_draft_strides strides = packed_strides;
    /* ggml ignores the stride of a dimension of size 1, and a builder that wants contiguity must still get it. */
    if (ggml->is_contiguous(tensor))
        return strides;
    for (int i = 1; i < 4; i++) {
        for (int j = i; j > 0 && tensor->nb[strides.order[j]] < tensor->nb[strides.order[j - 1]]; j--) {
            int outer = strides.order[j - 1];
            strides.order[j - 1] = strides.order[j];
            strides.order[j] = outer;
        }
    }
    size_t least = ggml->type_size(tensor->type);
    for (int i = 0; i < 4; i++) {
        size_t stride = tensor->nb[strides.order[i]];
        if (least && stride > least && (i == 0 || tensor->ne[strides.order[i]] > 1))
            strides.gap[i] = (stride + least - 1) / least;
        if (i == 0 || tensor->ne[strides.order[i]] > 1)
            least = stride * extent(tensor, strides.order[i], ggml->blck_size(tensor->type));
    }
    return strides;
}

/* False if the type cannot have that shape or layout. */
static bool write_strides(const struct ggscope_ggml *ggml, const struct ggscope_draft_strides *strides,
                          struct ggml_tensor *tensor)
{
    int64_t block = ggml->blck_size(tensor->type);
    if (block > 1 && (tensor->ne[0] % block != 0 || strides->order[0] != 0 || strides->gap[0] != 1))
        return false;
    size_t stride = ggml->type_size(tensor->type);
    for (int i = 0; i < 4; i++) {
        if (i == 0 || tensor->ne[strides->order[i]] > 1)
            stride *= strides->gap[i];
        tensor->nb[strides->order[i]] = stride;
        stride *= extent(tensor, strides->order[i], block);
    }
    return true;
}

static const struct ggml_tensor *owner_of(const struct ggml_tensor *tensor)
{
    return tensor->view_src ? tensor->view_src : tensor;
}

static int find_mirrored(const struct ggscope_draft *draft)
{
    const struct ggml_tensor *result = draft->live[0];
    for (int i = 1; i < draft->position_count; i++) {
        const struct ggml_tensor *source = draft->live[i];
        if (source && owner_of(source) == owner_of(result) && source->view_offs == result->view_offs &&
            draft->type_letters[i] == draft->type_letters[0] && source->type == result->type &&
            memcmp(source->ne, result->ne, sizeof source->ne) == 0 &&
            memcmp(source->nb, result->nb, sizeof source->nb) == 0)
            return i;
    }
    return 0;
}

static void read_type_letters(struct ggscope_draft *draft, int result_type)
{
    const char *letters = draft->op ? draft->op->types : "";
    for (int i = 0; i < draft->position_count; i++) {
        draft->type_letters[i] = *letters ? *letters++ : '-';
        /* Of an op that we do not know, assume only that what has the result's type may become f32 with it. */
        if (!draft->op && draft->live[i] && draft->live[i]->type == result_type)
            draft->type_letters[i] = 'F';
    }
}

static void note_size(struct ggscope_draft *draft, int entry, int position, int dimension)
{
    bool is_divisor = entry < 0;
    enum ggscope_op_size kind = is_divisor ? -entry : entry;
    int index = 0;
    while (index < draft->size_count && draft->sizes[index].kind != kind)
        index++;
    if (index == GGSCOPE_MAX_SIZES)
        return;
    struct ggscope_draft_size *size = &draft->sizes[index];
    if (index == draft->size_count) {
        *size = (struct ggscope_draft_size){ .kind = kind };
        draft->size_count++;
    }

    int64_t value = draft->live[position]->ne[dimension];
    if (!is_divisor)
        size->value = !size->equal || size->value == value ? value : 0;
    *(is_divisor ? &size->divisors : &size->equal) |= (uint64_t)1 << (4 * position + dimension);
}

/* Keeps the sizes whose dimensions really are equal: a padded mask's rows, say, are not the input's. */
static void read_sizes(struct ggscope_draft *draft)
{
    draft->size_count = 0;
    for (int i = 0; i < draft->position_count; i++) {
        int64_t elements = draft->live[i] ? draft->ggml->nelements(draft->live[i]) : 1;
        if (elements < 1 || elements > MAX_RESIZED_ELEMENTS)
            return;
    }
    for (int i = 0; i < draft->position_count && draft->op; i++)
        for (int dimension = 0; dimension < 4 && draft->live[i]; dimension++)
            if (draft->op->shapes[i][dimension] != GGSCOPE_SIZE_FIXED)
                note_size(draft, draft->op->shapes[i][dimension], i, dimension);

    int kept = 0;
    for (int i = 0; i < draft->size_count; i++)
        if (draft->sizes[i].value)
            draft->sizes[kept++] = draft->sizes[i];
    draft->size_count = kept;
}

bool ggscope_draft_open(struct ggscope_draft *draft, const struct ggscope_ggml *ggml, const struct ggml_tensor *live)
{
    size_t tensor_size = sizeof(struct ggml_tensor) + ggml->name_size + 4 * sizeof(void *);
    if (tensor_size > sizeof draft->copies[0])
        return false;
    draft->ggml = ggml;
    draft->op = ggscope_op_find(ggml->op_desc(live));
    draft->present = draft->unpacked = 0;
    for (int i = 0; i < GGSCOPE_NODE_TENSORS; i++) {
        const struct ggml_tensor *tensor = draft->live[i] = i ? live->src[i - 1] : live;
        if (i && !tensor)
            continue;
        draft->position_count = i + 1;
        draft->present |= 1U << i;
        draft->strides[i] = packed_strides;
        if (!is_packed(ggml, tensor)) {
            draft->unpacked |= 1U << i;
            draft->strides[i] = read_strides(ggml, tensor);
        }
        memset(&draft->copies[i], 0, tensor_size);
        if (tensor->view_src)
            memset(&draft->owners[i], 0, tensor_size);
        draft->copies[i].head.flags = ggscope_tensor_ggml_flags(tensor);
    }
    draft->copies[0].head.op = live->op;
    draft->stale = draft->present;
    read_type_letters(draft, live->type);
    read_sizes(draft);
    draft->mirrored = find_mirrored(draft);
    return true;
}

bool ggscope_draft_is_mask(const struct ggscope_draft *draft, int position)
{
    return position > 0 && strcmp(ggscope_op_role(draft->op, position - 1), "mask") == 0;
}

static void copy_layout(struct ggml_tensor *to, const struct ggml_tensor *from)
{
    to->type = from->type;
    memcpy(to->ne, from->ne, sizeof to->ne);
    memcpy(to->nb, from->nb, sizeof to->nb);
    to->view_src = from->view_src;
    to->view_offs = from->view_offs;
}

/* What a list of changes has done so far, with a bit for each position. */
struct effects {
    unsigned changed, packed, dropped;
    bool resized;
};

static void set_dimensions(struct ggscope_draft *draft, uint64_t dimensions, int64_t value, struct effects *effects)
{
    for (; dimensions; dimensions &= dimensions - 1) {
        int bit = __builtin_ctzll(dimensions);
        int64_t *ne = &draft->copies[bit / 4].head.ne[bit % 4];
        effects->changed |= (unsigned)(*ne != value) << (bit / 4);
        *ne = value;
    }
    effects->resized = true;
}

static void resize(struct ggscope_draft *draft, const struct ggscope_draft_size *size, int64_t value,
                   struct effects *effects)
{
    set_dimensions(draft, size->equal, value, effects);
    for (uint64_t left = size->divisors; left; left &= left - 1) {
        int bit = __builtin_ctzll(left);
        int64_t divisor = draft->copies[bit / 4].head.ne[bit % 4];
        if (divisor == size->value && divisor > 1)
            set_dimensions(draft, (uint64_t)1 << bit, value, effects);
        else if (value % divisor != 0)
            set_dimensions(draft, (uint64_t)1 << bit, 1, effects);
    }
}

static uint64_t dimensions_of(unsigned tensors)
{
    uint64_t dimensions = 0;
    for (; tensors; tensors &= tensors - 1)
        dimensions |= (uint64_t)0xf << (4 * __builtin_ctz(tensors));
    return dimensions;
}

static void apply_one(struct ggscope_draft *draft, const struct ggscope_change *change, struct effects *effects)
{
    switch (change->kind) {
    case GGSCOPE_CHANGE_TYPE:
        for (unsigned left = change->tensors; left; left &= left - 1)
            draft->copies[__builtin_ctz(left)].head.type = (int)change->value;
        effects->changed |= change->tensors;
        break;
    case GGSCOPE_CHANGE_LAYOUT:
        effects->packed |= change->tensors;
        effects->changed |= change->tensors;
        break;
    case GGSCOPE_CHANGE_DROP:
        effects->dropped |= change->tensors;
        break;
    case GGSCOPE_CHANGE_PARAM:
        draft->copies[0].head.op_params[change->index] = 0;
        break;
    case GGSCOPE_CHANGE_BROADCAST:
        set_dimensions(draft, draft->sizes[change->index].divisors & dimensions_of(change->tensors),
                       draft->sizes[change->index].value, effects);
        break;
    case GGSCOPE_CHANGE_MASK:
        for (int i = 0; i < draft->size_count; i++)
            set_dimensions(draft, draft->sizes[i].divisors & dimensions_of(change->tensors), 1, effects);
        break;
    case GGSCOPE_CHANGE_SIZE:
        resize(draft, &draft->sizes[change->index], change->value, effects);
        break;
    }
}

/* Makes the changes that follow from the ones asked for. False if the node is no longer one that can be built. */
static bool follow_up(struct ggscope_draft *draft, struct effects *effects)
{
    struct ggml_tensor *result = &draft->copies[0].head;
    if (effects->resized && draft->op->derive) {
        int64_t *ne[GGSCOPE_NODE_TENSORS];
        for (int i = 0; i < GGSCOPE_NODE_TENSORS; i++)
            ne[i] = draft->live[i] ? draft->copies[i].head.ne : NULL;
        effects->changed = draft->present;
        if ((~draft->present & ((2U << draft->op->required) - 1)) || !draft->op->derive(ne, result->op_params))
            return false;
    }
    if (draft->type_letters[0] == '?' && (effects->changed & 2)) {
        result->type = draft->copies[1].head.type == GGSCOPE_TYPE_I32 ? GGSCOPE_TYPE_I32 : GGSCOPE_TYPE_F32;
        effects->changed |= 1;
    }
    /* Only a depthwise convolution has a new result that is not packed, and it takes the layout of its input. */
    if (!result->view_src && (effects->packed & 4)) {
        effects->packed |= 1;
        effects->changed |= 1;
    }
    /* ALiBi's slopes apply to the mask. In both ops that can drop one, max_bias is the second parameter. */
    for (unsigned left = effects->dropped; left; left &= left - 1)
        if (ggscope_draft_is_mask(draft, __builtin_ctz(left)) && result->op_params[1])
            return false;
    return true;
}

/* A changed tensor shares memory with no other, but stays a view with the same kind of layout unless it was packed. */
static bool relayout(struct ggscope_draft *draft, int position, bool packed)
{
    const struct ggscope_ggml *ggml = draft->ggml;
    struct ggml_tensor *tensor = &draft->copies[position].head;
    if (!write_strides(ggml, packed ? &packed_strides : &draft->strides[position], tensor))
        return false;
    if (packed) {
        tensor->view_src = NULL;
        tensor->view_offs = 0;
    } else if (tensor->view_src) {
        struct ggml_tensor *owner = &draft->owners[position].head;
        copy_layout(owner, tensor);
        owner->view_src = NULL;
        owner->view_offs = 0;
        tensor->view_src = owner;
        if (tensor->view_offs)
            tensor->view_offs =
                tensor->view_offs / ggml->type_size(draft->live[position]->type) * ggml->type_size(tensor->type);
    }
    return true;
}

static void link_sources(struct ggscope_draft *draft, unsigned dropped)
{
    struct ggml_tensor *result = &draft->copies[0].head;
    for (int i = 1; i < draft->position_count; i++)
        result->src[i - 1] = (draft->present & ~dropped) >> i & 1 ? &draft->copies[i].head : NULL;
    if (!draft->mirrored)
        return;
    struct ggml_tensor *source = &draft->copies[draft->mirrored].head;
    copy_layout(result, source);
    if (draft->live[draft->mirrored] == draft->live[0])
        result->src[draft->mirrored - 1] = result; /* a cast is its own source */
    else if (!source->view_src)
        result->view_src = source;
}

const struct ggml_tensor *ggscope_draft_apply(struct ggscope_draft *draft, const struct ggscope_change *changes,
                                              size_t count)
{
    struct ggml_tensor *result = &draft->copies[0].head;
    for (unsigned left = draft->stale; left; left &= left - 1)
        copy_layout(&draft->copies[__builtin_ctz(left)].head, draft->live[__builtin_ctz(left)]);
    memcpy(result->op_params, draft->live[0]->op_params, sizeof result->op_params);

    struct effects effects = { 0 };
    for (size_t i = 0; i < count; i++)
        apply_one(draft, &changes[i], &effects);
    bool is_valid = follow_up(draft, &effects);
    draft->stale = effects.changed | 1;
    for (unsigned left = draft->mirrored ? effects.changed & ~1U : effects.changed; left && is_valid; left &= left - 1)
        is_valid = relayout(draft, __builtin_ctz(left), effects.packed >> __builtin_ctz(left) & 1);
    if (!is_valid)
        return NULL;
    link_sources(draft, effects.dropped);
    return result;
}
