#include "reference/state.h"

#include "base/hash.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* A workspace larger than this is given back as soon as a node needs less. */
#define KEPT_WORKSPACE_BYTES (16U << 20)

struct ggscope_reference *ggscope_reference_new(const struct ggscope_ggml *ggml)
{
    struct ggscope_reference *reference = calloc(1, sizeof *reference);
    if (reference)
        reference->ggml = ggml;
    return reference;
}

void ggscope_reference_free(struct ggscope_reference *reference)
{
    if (!reference)
        return;
    for (size_t i = 0; i < GGSCOPE_MAX_TYPES; i++)
        free(reference->pools[i]);
    free(reference->workspace);
    free(reference);
}

void *ggscope_reference_workspace(struct ggscope_reference *reference, size_t size)
{
    bool is_wasteful = reference->workspace_size > KEPT_WORKSPACE_BYTES && size <= KEPT_WORKSPACE_BYTES;
    if (!reference->workspace || size > reference->workspace_size || is_wasteful) {
        free(reference->workspace);
        reference->workspace = malloc(size ? size : 1);
        reference->workspace_size = reference->workspace ? size : 0;
    }
    return reference->workspace;
}

double ggscope_random_fraction(uint64_t *state)
{
    return (double)(int64_t)(ggscope_random(state) >> 11) * 0x1p-53;
}

/* The amplitude changes every 16 values, so that a kernel which takes the wrong scale is caught. */
static void quantise_block(const struct ggscope_type *type, uint64_t *random, char *block)
{
    double values[GGSCOPE_MAX_BLOCK];
    double amplitude = 1;
    for (int64_t i = 0; i < type->block; i++) {
        if (i % 16 == 0)
            amplitude = 0.5 + 0.5 * ggscope_random_fraction(random);
        values[i] = amplitude * (2 * ggscope_random_fraction(random) - 1);
    }
    ggscope_type_encode(type, values, type->block, block);
}

/* ggml takes up to seconds to prepare a codebook for quantising. Every bit pattern of such a type is valid, so draw
 * patterns until one has values of the right size, which about one in twenty has. */
static void draw_block(const struct ggscope_type *type, uint64_t *random, char *block)
{
    for (int attempt = 0; attempt < 10000; attempt++) {
        for (size_t i = 0; i < type->size; i++)
            block[i] = (char)ggscope_random(random);
        float values[GGSCOPE_MAX_BLOCK];
        type->decode(block, values, type->block);
        double squares = 0;
        for (int64_t i = 0; i < type->block; i++)
            squares += (double)values[i] * values[i];
        double size = sqrt(squares / (double)type->block);
        if (size > 0.2 && size < 0.6)
            return;
    }
    memset(block, 0, type->size);
}

const char *ggscope_reference_pool(struct ggscope_reference *reference, const struct ggscope_type *type)
{
    char **pool = &reference->pools[type->number];
    if (*pool)
        return *pool;
    *pool = malloc(GGSCOPE_POOL_BLOCKS * type->size);
    uint64_t random = 0;
    for (size_t i = 0; *pool && i < GGSCOPE_POOL_BLOCKS; i++)
        (type->decode && !type->encode ? draw_block : quantise_block)(type, &random, *pool + i * type->size);
    return *pool;
}

enum ggscope_status ggscope_reference_view(const struct ggscope_reference *reference,
                                           const struct ggscope_operands *operands, const struct ggscope_layout *layout,
                                           struct ggscope_tensor *out, struct ggscope_error *err)
{
    if (!ggscope_tensor_init(out, reference->ggml, layout, NULL))
        return ggscope_fail(err, GGSCOPE_ERR_MISSING, "this ggml has no %s tensor of that shape", layout->type);
    return ggscope_reference_place(operands, layout, out, err);
}

enum ggscope_status ggscope_reference_place(const struct ggscope_operands *operands,
                                            const struct ggscope_layout *layout, struct ggscope_tensor *out,
                                            struct ggscope_error *err)
{
    out->data = NULL;
    out->pages = NULL;
    out->decoded_from = NULL;
    if (layout->storage >= GGSCOPE_MAX_STORAGES)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "%s has no storage %u", operands->node->op, layout->storage);

    const struct ggscope_storage *storage = &operands->storage[layout->storage];
    if (!storage->bytes)
        return GGSCOPE_OK;
    if (layout->offset > storage->size || ggscope_tensor_span(out) > storage->size - layout->offset)
        return ggscope_fail(err, GGSCOPE_ERR_INPUT, "a tensor of %s does not fit in its storage of %zu bytes",
                            operands->node->op, storage->size);
    out->data = (char *)storage->bytes + layout->offset;
    out->pages = ggscope_pages_of(storage);
    return GGSCOPE_OK;
}

size_t ggscope_reference_storage_size(const struct ggscope_ggml *ggml, const struct ggscope_node *node,
                                      uint32_t storage)
{
    size_t size = 0;
    for (int i = 0; i <= GGSCOPE_MAX_SRC; i++) {
        const struct ggscope_layout *layout = i < GGSCOPE_MAX_SRC ? &node->src[i] : &node->dst;
        struct ggscope_tensor tensor;
        if (!layout->type[0] || layout->storage != storage)
            continue;
        if (!ggscope_tensor_init(&tensor, ggml, layout, NULL))
            return 0;
        size_t end = layout->offset + ggscope_tensor_span(&tensor);
        size = end > size ? end : size;
    }
    return size;
}
