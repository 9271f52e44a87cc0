/* The search: one change, then linked changes, then the plainest node there is, with every needless change undone. */
#include "reason/reason.h"

#include <string.h>

#include "base/array.h"
#include "reason/changes.h"
#include "reason/limit.h"

struct search {
    struct ggml_backend_device *device;
    struct ggscope_draft draft;
    struct ggscope_changes types;    /* with their present values */
    struct ggscope_changes features; /* layouts first */
    size_t layout_count;
    struct ggscope_changes trial; /* once a step returns true, what was accepted */
};

static bool ask(struct search *search)
{
    const struct ggml_tensor *node = ggscope_draft_apply(&search->draft, search->trial.items, search->trial.count);
    return node && search->draft.ggml->backend_dev_supports_op(search->device, node);
}

static void add(struct search *search, const struct ggscope_change *changes, size_t count)
{
    memcpy(&search->trial.items[search->trial.count], changes, count * sizeof *changes);
    search->trial.count += count;
}

/* Gives one of the trial's changes each of its options that is nearer than its value, until one is accepted. */
static bool try_nearer_values(struct search *search, struct ggscope_change *change)
{
    int64_t options[GGSCOPE_MAX_OPTIONS];
    size_t count = ggscope_change_options(&search->draft, change, options);
    int64_t value = change->value;
    for (size_t i = 0; i < count && options[i] != value; i++) {
        change->value = options[i];
        if (ask(search))
            return true;
    }
    change->value = value;
    return false;
}

static bool try_alone(struct search *search, struct ggscope_change change)
{
    search->trial.count = 0;
    change.value = -1;
    add(search, &change, 1);
    if (change.kind == GGSCOPE_CHANGE_TYPE || change.kind == GGSCOPE_CHANGE_SIZE)
        return try_nearer_values(search, &search->trial.items[0]);
    return ask(search);
}

/* Widening an activation is the smallest change of type, and requantizing a weight the next. f32 is rarely at fault. */
static int type_rank(const struct search *search, const struct ggscope_change *change)
{
    return change->value == GGSCOPE_TYPE_F32 ? 2 : search->draft.ggml->is_quantized((int)change->value);
}

static bool try_single_changes(struct search *search)
{
    for (size_t i = 0; i < search->layout_count; i++)
        if (try_alone(search, search->features.items[i]))
            return true;
    for (int rank = 0; rank <= 2; rank++)
        for (size_t i = search->types.count; i-- > 0;)
            if (type_rank(search, &search->types.items[i]) == rank && try_alone(search, search->types.items[i]))
                return true;
    for (size_t i = search->layout_count; i < search->features.count; i++)
        if (try_alone(search, search->features.items[i]))
            return true;
    for (int i = 0; i < search->draft.size_count; i++)
        if (try_alone(search, (struct ggscope_change){ .kind = GGSCOPE_CHANGE_SIZE, .index = i }))
            return true;
    return false;
}

/* Adds a change to `type` for every set of tensors that is not f32 and may have it. False if there is none. */
static bool add_types(struct search *search, int type)
{
    size_t before = search->trial.count;
    for (size_t i = 0; i < search->types.count; i++) {
        struct ggscope_change change = search->types.items[i];
        int64_t options[GGSCOPE_MAX_OPTIONS];
        size_t count = change.value == GGSCOPE_TYPE_F32 ? 0 : ggscope_change_options(&search->draft, &change, options);
        for (size_t option = 0; option < count; option++) {
            if (options[option] == type) {
                change.value = type;
                add(search, &change, 1);
            }
        }
    }
    return search->trial.count > before;
}

/* Tries the trial as it stands, then with its types brought to each common one. */
static bool try_with_common_types(struct search *search)
{
    static const int common[] = { GGSCOPE_TYPE_Q8_0, GGSCOPE_TYPE_Q4_0, GGSCOPE_TYPE_F16, GGSCOPE_TYPE_F32,
                                  GGSCOPE_TYPE_I32 };
    size_t count = search->trial.count;
    if (count > 1 && ask(search))
        return true;
    for (size_t i = 0; i < GGSCOPE_COUNT(common); i++) {
        if (add_types(search, common[i]) && search->trial.count > 1 && ask(search))
            return true;
        search->trial.count = count;
    }
    return false;
}

static int find_size(const struct search *search, enum ggscope_op_size kind)
{
    for (int i = 0; i < search->draft.size_count; i++)
        if (search->draft.sizes[i].kind == kind)
            return i;
    return -1;
}

/* Kernels are written for pairs of head sizes, most of them equal. */
static bool try_both_head_sizes(struct search *search)
{
    struct ggscope_change both[2] = {
        { .kind = GGSCOPE_CHANGE_SIZE, .index = find_size(search, GGSCOPE_SIZE_HEAD_SIZE) },
        { .kind = GGSCOPE_CHANGE_SIZE, .index = find_size(search, GGSCOPE_SIZE_V_HEAD_SIZE) },
    };
    int64_t options[GGSCOPE_MAX_OPTIONS];
    size_t count =
        both[0].index < 0 || both[1].index < 0 ? 0 : ggscope_change_options(&search->draft, &both[0], options);
    for (size_t i = 0; i < count; i++) {
        both[0].value = both[1].value = options[i];
        search->trial.count = 0;
        add(search, both, 2);
        if (ask(search))
            return true;
    }
    return false;
}

static bool try_linked_changes(struct search *search)
{
    search->trial.count = 0;
    if (try_with_common_types(search) || try_both_head_sizes(search))
        return true;
    search->trial.count = 0;
    add(search, search->features.items, search->layout_count);
    return search->layout_count && try_with_common_types(search);
}

/* Sizes that like to be round become `round`, or with 0 the next multiple of 32. The others become 1. */
static void add_plain_sizes(struct search *search, int64_t round)
{
    for (int i = 0; i < search->draft.size_count; i++) {
        const struct ggscope_draft_size *size = &search->draft.sizes[i];
        struct ggscope_change change = { .kind = GGSCOPE_CHANGE_SIZE, .index = i, .value = 1 };
        if (ggscope_size_likes_round(size->kind))
            change.value = round ? round : (size->value + 31) / 32 * 32;
        if (change.value != size->value)
            add(search, &change, 1);
    }
}

static bool try_plain_nodes(struct search *search)
{
    static const int64_t rounds[] = { 0, 128, 256 };
    search->trial.count = 0;
    add(search, search->features.items, search->features.count);
    if (search->features.count > search->layout_count && try_with_common_types(search))
        return true;
    for (size_t i = 0; i < GGSCOPE_COUNT(rounds); i++) {
        search->trial.count = search->features.count;
        add_plain_sizes(search, rounds[i]);
        if (search->trial.count > search->features.count && try_with_common_types(search))
            return true;
    }
    return false;
}

/* False if the device needs the change, and then the trial is as it was. */
static bool try_without(struct search *search, size_t index)
{
    struct ggscope_change *change = &search->trial.items[index];
    struct ggscope_change removed = *change;
    size_t later_bytes = (--search->trial.count - index) * sizeof *change;
    memmove(change, change + 1, later_bytes);
    if (ask(search))
        return true;
    memmove(change + 1, change, later_bytes);
    *change = removed;
    search->trial.count++;
    return false;
}

/* Leaves only changes of which none can be undone alone, each with its nearest accepted value. */
static void shorten(struct search *search)
{
    for (bool again = true; again;) {
        again = false;
        bool kept_one = false;
        for (size_t i = search->trial.count; i-- > 0 && search->trial.count > 1;) {
            bool removed = try_without(search, i);
            again |= removed && kept_one; /* the kept one may have been needed only for this one's sake */
            kept_one |= !removed;
        }
    }
    for (size_t i = 0; i < search->trial.count; i++)
        (void)try_nearer_values(search, &search->trial.items[i]);
}

static bool find_changes(struct search *search)
{
    search->types.count = search->features.count = 0;
    ggscope_changes_types(&search->draft, &search->types);
    ggscope_changes_layouts(&search->draft, &search->features);
    search->layout_count = search->features.count;
    ggscope_changes_features(&search->draft, &search->features);

    if (try_single_changes(search))
        return true;
    if (!try_linked_changes(search) && !try_plain_nodes(search))
        return false;
    shorten(search);
    return true;
}

void ggscope_reason_find(const struct ggscope_ggml *ggml, struct ggml_backend_device *device,
                         const struct ggml_tensor *refused, struct ggscope_reason *out, struct ggscope_node *accepted)
{
    struct search search;
    search.device = device;
    search.trial.count = 0;
    out->found = false;
    if (!ggscope_draft_open(&search.draft, ggml, refused)) {
        memcpy(out->text, "refused", sizeof "refused");
        return;
    }

    /* A draft is in no buffer. If that alone makes the difference, every other change would get false credit. */
    bool is_elsewhere = ask(&search);
    bool is_too_large =
        !is_elsewhere && ggscope_limit_find(&search.draft, device, search.trial.items, out->text, sizeof out->text);
    out->found = is_elsewhere || is_too_large || find_changes(&search);
    if (is_too_large)
        search.trial.count = 1;
    else if (!out->found)
        memcpy(out->text, GGSCOPE_REASON_NONE, sizeof GGSCOPE_REASON_NONE);
    else if (is_elsewhere)
        memcpy(out->text, GGSCOPE_REASON_ELSEWHERE, sizeof GGSCOPE_REASON_ELSEWHERE);
    else
        ggscope_changes_phrase(&search.draft, &search.trial, out->text, sizeof out->text);

    if (out->found && accepted) {
        ggscope_node_capture(ggml, ggscope_draft_apply(&search.draft, search.trial.items, search.trial.count),
                             accepted);
        ggscope_node_decode(accepted);
    }
}
