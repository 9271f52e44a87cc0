#include "node/layout.h"

#include <ctype.h>

#include "base/array.h"
#include "node/pairs.h"

/* The text form leaves out strides that follow from this table, so a row never changes. */
static const struct ggscope_layout_block blocks[] = {
    { "f32", 1, 4 },        { "f16", 1, 2 },       { "i32", 1, 4 },        { "i64", 1, 8 },       { "bf16", 1, 2 },
    { "q8_0", 32, 34 },     { "q4_0", 32, 18 },    { "q4_1", 32, 20 },     { "q5_0", 32, 22 },    { "q5_1", 32, 24 },
    { "q8_1", 32, 36 },     { "q2_K", 256, 84 },   { "q3_K", 256, 110 },   { "q4_K", 256, 144 },  { "q5_K", 256, 176 },
    { "q6_K", 256, 210 },   { "q8_K", 256, 292 },  { "iq2_xxs", 256, 66 }, { "iq2_xs", 256, 74 }, { "iq2_s", 256, 82 },
    { "iq3_xxs", 256, 98 }, { "iq3_s", 256, 110 }, { "iq1_s", 256, 50 },   { "iq1_m", 256, 56 },  { "iq4_nl", 32, 18 },
    { "iq4_xs", 256, 136 }, { "tq1_0", 256, 54 },  { "tq2_0", 256, 66 },   { "mxfp4", 32, 17 },   { "nvfp4", 64, 36 },
    { "q1_0", 128, 18 },    { "q2_0", 64, 18 },    { "f8_e4m3", 1, 1 },    { "i8", 1, 1 },        { "i16", 1, 2 },
    { "f64", 1, 8 },
};

const struct ggscope_layout_block *ggscope_layout_block_find(const char *type)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(blocks); i++)
        if (blocks[i].type[0] == type[0] && strcmp(blocks[i].type, type) == 0)
            return &blocks[i];
    return NULL;
}

bool ggscope_layout_set_type(struct ggscope_layout *layout, const char *name, size_t size)
{
    if (size == 0 || size >= sizeof layout->type)
        return false;
    for (size_t i = 0; i < size; i++)
        if (!isalnum((unsigned char)name[i]) && name[i] != '_')
            return false;
    for (size_t i = 0; i < GGSCOPE_COUNT(blocks); i++)
        if (ggscope_span_like((struct ggscope_span){ name, size }, blocks[i].type))
            name = blocks[i].type;
    memset(layout->type, 0, sizeof layout->type);
    memcpy(layout->type, name, size);
    return true;
}

int64_t ggscope_layout_elements(const struct ggscope_layout *layout)
{
    /* Unsigned, so that a damaged trace cannot make the product undefined. */
    uint64_t count = 1;
    for (int i = 0; i < 4; i++)
        count *= (uint64_t)layout->ne[i];
    return (int64_t)count;
}

bool ggscope_layout_packed_strides(const struct ggscope_layout *layout, uint64_t nb[4])
{
    const struct ggscope_layout_block *block = ggscope_layout_block_find(layout->type);
    if (!block)
        return false;
    nb[0] = block->bytes;
    nb[1] = nb[0] * ((uint64_t)layout->ne[0] / block->elements);
    nb[2] = nb[1] * (uint64_t)layout->ne[1];
    nb[3] = nb[2] * (uint64_t)layout->ne[2];
    return true;
}

bool ggscope_layout_is_packed(const struct ggscope_layout *layout)
{
    uint64_t nb[4];
    return ggscope_layout_packed_strides(layout, nb) && memcmp(nb, layout->nb, sizeof nb) == 0;
}

uint64_t ggscope_layout_bytes(const struct ggscope_layout *layout)
{
    uint64_t nb[4];
    if (ggscope_layout_packed_strides(layout, nb))
        return nb[3] * (uint64_t)layout->ne[3];
    /* With the block size unknown, use the span of the strides. */
    uint64_t span = 0;
    for (int i = 1; i < 4; i++)
        if (layout->nb[i] * (uint64_t)layout->ne[i] > span)
            span = layout->nb[i] * (uint64_t)layout->ne[i];
    return span;
}

uint64_t ggscope_layout_bytes_after(const struct ggscope_layout *layout, uint64_t count, uint64_t total)
{
    uint64_t bytes = ggscope_layout_bytes(layout);
    return count < total ? bytes - bytes / total * count : 0;
}
