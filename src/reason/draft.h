/* A private copy of a node that can be changed and shown to a device. It is written field by field, since a builder
 * may abort; node/ops.h says which changes leave a node that a builder would make. */
#ifndef GGSCOPE_REASON_DRAFT_H
#define GGSCOPE_REASON_DRAFT_H

#include "node/ops.h"

/* In the order in which a reason names them. */
enum ggscope_change_kind {
    GGSCOPE_CHANGE_TYPE,      /* `tensors` get the type `value` */
    GGSCOPE_CHANGE_LAYOUT,    /* `tensors` become contiguous */
    GGSCOPE_CHANGE_DROP,      /* `tensors` are left out */
    GGSCOPE_CHANGE_PARAM,     /* the parameter `index` becomes 0 */
    GGSCOPE_CHANGE_BROADCAST, /* what was broadcast along the size `index` grows to it */
    GGSCOPE_CHANGE_MASK,      /* `tensors` become one matrix, shared by all heads and batches */
    GGSCOPE_CHANGE_SIZE       /* the size `index` becomes `value` */
};

struct ggscope_change {
    enum ggscope_change_kind kind;
    unsigned tensors; /* a bit for each position */
    int index;
    int64_t value;
};

#define GGSCOPE_MAX_SIZES 8
#define GGSCOPE_MAX_CHANGES (3 * GGSCOPE_NODE_TENSORS + GGSCOPE_MAX_OP_PARAMS + 2 * GGSCOPE_MAX_SIZES + 1)

struct ggscope_changes {
    size_t count;
    struct ggscope_change items[GGSCOPE_MAX_CHANGES];
};

/* One size of the op's `shapes`. The masks have a bit for each dimension of each position. */
struct ggscope_draft_size {
    enum ggscope_op_size kind;
    int64_t value;
    uint64_t equal, divisors;
};

/* What stays of a layout when the type or shape changes. */
struct ggscope_draft_strides {
    int order[4];  /* the dimensions, innermost first */
    size_t gap[4]; /* in that order: the stride, as a multiple of the least that it could be */
};

/* A tensor with room for the name and the fields after it, whose size varies by build. */
struct ggscope_draft_tensor {
    struct ggml_tensor head;
    char tail[320];
};

struct ggscope_draft {
    const struct ggscope_ggml *ggml;
    const struct ggscope_op *op;                          /* NULL if we do not know it */
    const struct ggml_tensor *live[GGSCOPE_NODE_TENSORS]; /* NULL for an absent source */
    int position_count;                                   /* one past the last that is there */
    char type_letters[GGSCOPE_NODE_TENSORS];              /* see ggscope_op.types */
    unsigned present, unpacked;                           /* a bit for each position */
    int mirrored;                                         /* the position that the result is written over, or 0 */
    struct ggscope_draft_size sizes[GGSCOPE_MAX_SIZES];
    int size_count;
    struct ggscope_draft_strides strides[GGSCOPE_NODE_TENSORS];
    unsigned stale; /* copies that differ from the live tensor */
    struct ggscope_draft_tensor copies[GGSCOPE_NODE_TENSORS], owners[GGSCOPE_NODE_TENSORS];
};

/* False if this build's tensors are too large to copy. */
bool ggscope_draft_open(struct ggscope_draft *draft, const struct ggscope_ggml *ggml, const struct ggml_tensor *live);

/* The live node with these changes and in no buffer, valid until the next call. NULL if they do not fit together. */
const struct ggml_tensor *ggscope_draft_apply(struct ggscope_draft *draft, const struct ggscope_change *changes,
                                              size_t count);

bool ggscope_draft_is_mask(const struct ggscope_draft *draft, int position);

#endif
