/* Sizes and strides from a type's name, without a loaded ggml. */
#ifndef GGSCOPE_NODE_LAYOUT_H
#define GGSCOPE_NODE_LAYOUT_H

#include "node/node.h"

struct ggscope_layout_block {
    const char *type;
    uint32_t elements, bytes;
};

/* NULL for a type that is not in our table: a newer one, or a fork's. */
const struct ggscope_layout_block *ggscope_layout_block_find(const char *type);

/* Takes a name of letters, digits and underscores, and spells a known one as ggml does. False if it is no such name. */
bool ggscope_layout_set_type(struct ggscope_layout *layout, const char *name, size_t size);

/* The strides of a new tensor of the layout's type and shape. False if the type is not known. */
bool ggscope_layout_packed_strides(const struct ggscope_layout *layout, uint64_t nb[4]);

/* The bytes of its elements, without the gaps between them. */
uint64_t ggscope_layout_bytes(const struct ggscope_layout *layout);
/* The bytes that are left after `count` of its `total` equal parts. */
uint64_t ggscope_layout_bytes_after(const struct ggscope_layout *layout, uint64_t count, uint64_t total);

#endif
