#include "tracer/clients/record/masks.h"

#include <string.h>

#include "base/array.h"
#include "record/write/store.h"
#include "tracer/core/session.h"

#define SAMPLED_ROWS 8
#define SAMPLED_COLUMNS 256
#define UPLOAD_SLOTS 61
#define MOST_MASKS 8
#define MOST_OPS 256
/* Programs that avoid infinity use a large negative number. As bits, these are -10,000. */
#define F32_CLOSED 0xc61c4000U
#define F16_CLOSED 0xf0e2U

/* ---- Sampling ---- */

/* How many of a row's cells are open, or -1 if it has a positive one and so is no mask. */
static int64_t count_open(const struct ggml_tensor *mask, const char *row)
{
    bool is_f16 = mask->type == GGSCOPE_TYPE_F16;
    int64_t step = (mask->ne[0] + SAMPLED_COLUMNS - 1) / SAMPLED_COLUMNS, open = 0;

    for (int64_t column = 0; column < mask->ne[0]; column += step) {
        uint16_t half = 0;
        uint32_t bits = 0;
        if (is_f16)
            memcpy(&half, row + column * sizeof half, sizeof half);
        else
            memcpy(&bits, row + column * sizeof bits, sizeof bits);
        if (is_f16 ? (int16_t)half > 0 : (int32_t)bits > 0)
            return -1;
        open += is_f16 ? half < F16_CLOSED : bits < F32_CLOSED;
    }
    return open * step < mask->ne[0] ? open * step : mask->ne[0];
}

static bool could_be_mask(const struct ggml_tensor *tensor)
{
    size_t size = tensor->type == GGSCOPE_TYPE_F16 ? 2 : 4;

    return (tensor->type == GGSCOPE_TYPE_F16 || tensor->type == GGSCOPE_TYPE_F32) && tensor->nb[0] == size &&
           tensor->ne[0] > 0 && tensor->ne[1] > 0 && tensor->ne[2] > 0 && tensor->ne[3] > 0;
}

/* The mean of the open cells in a row, or 0 if it is no mask. Rows that only pad it come last, and are closed. */
static uint32_t sample(const struct ggml_tensor *mask, const char *bytes)
{
    int64_t rows = mask->ne[1] < SAMPLED_ROWS ? mask->ne[1] : SAMPLED_ROWS, total = 0, count = 0, open = 0;

    while (count < rows &&
           (open = count_open(mask, bytes + (2 * count + 1) * mask->ne[1] / (2 * rows) * mask->nb[1])) > 0) {
        total += open;
        count++;
    }
    if (open == 0 && count == 0)
        open = count_open(mask, bytes);
    return open < 0 ? 0 : (uint32_t)(count ? (total + count / 2) / count : open);
}

/* ---- Masks on a device ---- */

static struct upload {
    _Atomic(const struct ggml_tensor *) tensor;
    _Atomic uint32_t open;
} uploads[UPLOAD_SLOTS];

static struct upload *slot_of(const struct ggml_tensor *tensor)
{
    return &uploads[(uintptr_t)tensor / 16 % UPLOAD_SLOTS];
}

void ggscope_masks_notice_upload(const struct ggml_tensor *tensor, const void *bytes, size_t offset, size_t size)
{
    if (!tensor || !bytes)
        return;
    struct upload *slot = slot_of(tensor);
    bool is_whole = could_be_mask(tensor) && offset == 0 && size >= ggscope_session.ggml.nbytes(tensor);
    uint32_t open = is_whole ? sample(tensor, bytes) : 0;

    if (open || slot->tensor == tensor) {
        slot->open = open;
        slot->tensor = tensor;
    }
}

/* ---- A split's masks ---- */

/* Which source of this op is a mask, or 0. Ops' numbers differ between builds, so each is looked up once. */
static int mask_source(int op)
{
    static _Atomic signed char known[MOST_OPS];

    if ((unsigned)op >= MOST_OPS)
        return 0;
    signed char source = atomic_load_explicit(&known[op], memory_order_relaxed);
    if (!source) {
        const char *name = ggscope_session.ggml.op_name(op);
        known[op] = source = (signed char)(strcmp(name, "FLASH_ATTN_EXT") == 0 ? 3
                                           : strcmp(name, "SOFT_MAX") == 0     ? 1
                                                                               : -1);
    }
    return source > 0 ? source : 0;
}

static bool is_conversion(const struct ggml_tensor *tensor)
{
    const char *op = ggscope_session.ggml.op_name(tensor->op);

    return tensor->src[0] && tensor->src[0]->ne[0] == tensor->ne[0] &&
           (strcmp(op, "CPY") == 0 || strcmp(op, "CONT") == 0 || strcmp(op, "RESHAPE") == 0 ||
            (strcmp(op, "VIEW") == 0 && tensor->data == tensor->src[0]->data));
}

static bool is_among(const struct ggml_tensor *tensor, struct ggml_tensor **nodes, int32_t count)
{
    while (count > 0 && nodes[count - 1] != tensor)
        count--;
    return count > 0;
}

/* For flash attention, programs convert their mask to f16 within the graph. */
static uint32_t open_cells(const struct ggscope_split *split, int32_t position, const struct ggml_tensor *mask)
{
    if (split->backend->device->type != GGSCOPE_DEVICE_CPU) {
        while (slot_of(mask)->tensor != mask && is_conversion(mask))
            mask = mask->src[0];
        return slot_of(mask)->tensor == mask ? slot_of(mask)->open : 0;
    }
    for (; mask->src[0] && is_among(mask, split->nodes, position); mask = mask->src[0]) {
        if (!is_conversion(mask))
            return 0; /* it has no values yet */
    }
    if (mask->view_src && mask->view_src->src[0] && is_among(mask->view_src, split->nodes, position))
        return 0;
    return mask->data && could_be_mask(mask) ? sample(mask, mask->data) : 0;
}

/* The nodes of one shape that share a mask: in a language model, one for each layer. */
struct use {
    const struct ggml_tensor *mask;
    uint32_t shape, runs;
    int32_t position;
};

static void record_use(const struct ggscope_split *split, const struct use *use)
{
    uint32_t open = open_cells(split, use->position, use->mask);
    struct ggscope_record_mask key = { GGSCOPE_STORE_HEAD(struct ggscope_record_mask, GGSCOPE_RECORD_MASK, runs),
                                       .shape = use->shape };
    struct ggscope_record_mask *record = open ? ggscope_store_record(&key.head, GGSCOPE_ROOM_SHAPES) : NULL;

    if (!record)
        return;
    ggscope_store_add(&record->open_cells, (uint64_t)open * use->runs);
    ggscope_store_add(&record->runs, use->runs);
}

void ggscope_masks_record(const struct ggscope_split *split)
{
    struct use uses[MOST_MASKS];
    size_t count = 0;

    for (int32_t i = 0; i < split->node_count; i++) {
        int source = split->plan->work[i] ? mask_source(split->nodes[i]->op) : 0;
        const struct ggml_tensor *mask = source ? split->nodes[i]->src[source] : NULL;
        const struct ggscope_record_site *site = mask ? split->plan->node_data[i].record : NULL;
        size_t at = 0;

        if (!site || !site->shape)
            continue;
        while (at < count && (uses[at].mask != mask || uses[at].shape != site->shape))
            at++;
        if (at == count && count < GGSCOPE_COUNT(uses))
            uses[count++] = (struct use){ mask, site->shape, 0, i };
        if (at < count)
            uses[at].runs++;
    }
    for (size_t i = 0; i < count; i++)
        record_use(split, &uses[i]);
}
