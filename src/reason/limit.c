/* One size is bisected to where the answer turns. It is a limit on bytes, and not on that size, if doubling another
 * size of the same tensor halves it. */
#include "reason/limit.h"

#include <stdio.h>

#include "reason/reason.h"

/* No device has so low a limit, and most nodes are smaller, so they cost no question. */
#define LEAST_LIMIT_BYTES ((uint64_t)1 << 20)
/* Sizes keep the power of two, up to this, that divides them: blocks and kernels may need it. */
#define LARGEST_STEP 256

struct probe {
    struct ggscope_draft *draft;
    struct ggml_backend_device *device;
    uint64_t bytes[GGSCOPE_NODE_TENSORS]; /* of the node that was last asked about; all 0 if it cannot be built */
};

struct boundary {
    struct ggscope_change change; /* the last that is accepted */
    int64_t step;
    int position;
    uint64_t accepted_bytes, refused_bytes;
};

static bool ask(struct probe *probe, const struct ggscope_change *changes, size_t count)
{
    const struct ggscope_draft *draft = probe->draft;
    const struct ggml_tensor *node = ggscope_draft_apply(probe->draft, changes, count);
    for (int i = 0; i < draft->position_count; i++)
        probe->bytes[i] = node && draft->live[i] ? draft->ggml->nbytes(&draft->copies[i].head) : 0;
    return node && draft->ggml->backend_dev_supports_op(probe->device, node);
}

static bool ask_with(struct probe *probe, int index, int64_t value, const struct ggscope_change *other)
{
    struct ggscope_change changes[2] = { { .kind = GGSCOPE_CHANGE_SIZE, .index = index, .value = value } };
    if (other)
        changes[1] = *other;
    return ask(probe, changes, other ? 2 : 1);
}

static bool bisect(struct probe *probe, int index, struct boundary *out)
{
    int64_t value = probe->draft->sizes[index].value, step = 1;
    while (step < LARGEST_STEP && value % (2 * step) == 0 && value / (2 * step) >= 16)
        step *= 2;
    int64_t accepted = 1, refused = value / step;
    if (refused < 2 || !ask_with(probe, index, step, NULL))
        return false;
    while (refused - accepted > 1) {
        int64_t middle = accepted + (refused - accepted) / 2;
        *(ask_with(probe, index, middle * step, NULL) ? &accepted : &refused) = middle;
    }

    ask_with(probe, index, refused * step, NULL);
    const struct probe over = *probe;
    ask_with(probe, index, accepted * step, NULL);
    *out = (struct boundary){ .change = { .kind = GGSCOPE_CHANGE_SIZE, .index = index, .value = accepted * step },
                              .step = step };
    for (int i = 1; i <= probe->draft->position_count; i++) {
        int position = i % probe->draft->position_count; /* of equals, a source is named before the result */
        if (over.bytes[position] > probe->bytes[position] && over.bytes[position] > out->refused_bytes) {
            out->position = position;
            out->accepted_bytes = probe->bytes[position];
            out->refused_bytes = over.bytes[position];
        }
    }
    return out->accepted_bytes >= LEAST_LIMIT_BYTES;
}

static bool is_of_bytes(struct probe *probe, const struct boundary *boundary)
{
    const int index = boundary->change.index;
    const int64_t half = boundary->change.value / boundary->step / 2 * boundary->step;
    for (int i = 0; i < probe->draft->size_count && half > 0; i++) {
        const struct ggscope_change doubled = { .kind = GGSCOPE_CHANGE_SIZE,
                                                .index = i,
                                                .value = 2 * probe->draft->sizes[i].value };
        if (i != index && ask_with(probe, index, half, &doubled) &&
            !ask_with(probe, index, half + boundary->step, &doubled) &&
            probe->bytes[boundary->position] >= boundary->refused_bytes)
            return true;
    }
    return false;
}

/* The limit lies between two sizes that were tried, and the roundest number there stands for it. */
static void word(const struct ggscope_draft *draft, const struct boundary *boundary, char *text, size_t capacity)
{
    static const char *const units[] = { "bytes", "KiB", "MiB", "GiB" };
    uint64_t limit = boundary->refused_bytes;
    while ((limit & (limit - 1)) >= boundary->accepted_bytes)
        limit &= limit - 1;
    const char *about = limit == boundary->accepted_bytes ? "" : "about ";
    size_t unit = 0;
    for (; unit < 3 && limit % 1024 == 0; unit++)
        limit /= 1024;
    snprintf(text, capacity, GGSCOPE_REASON_TOO_LARGE "%s; the limit is %s%llu %s",
             boundary->position ? ggscope_op_role(draft->op, boundary->position - 1) : "the result", about,
             (unsigned long long)limit, units[unit]);
}

bool ggscope_limit_find(struct ggscope_draft *draft, struct ggml_backend_device *device,
                        struct ggscope_change *accepted, char *text, size_t capacity)
{
    struct probe probe = { .draft = draft, .device = device };
    struct boundary best = { 0 }, boundary;
    bool is_large = false;
    for (int i = 0; i < draft->position_count; i++)
        is_large |= draft->live[i] && draft->ggml->nbytes(draft->live[i]) > LEAST_LIMIT_BYTES;
    for (int i = 0; i < draft->size_count && is_large; i++)
        if (bisect(&probe, i, &boundary) && boundary.accepted_bytes > best.accepted_bytes &&
            is_of_bytes(&probe, &boundary))
            best = boundary;
    if (best.accepted_bytes == 0)
        return false;
    *accepted = best.change;
    word(draft, &best, text, capacity);
    return true;
}
