/* Random sums of a tensor's filters, 32 at a time, and the store that keeps those of constant weights. */
#ifndef GGSCOPE_REFERENCE_PROJECTION_H
#define GGSCOPE_REFERENCE_PROJECTION_H

#include "reference/tensor.h"

/* The filters in one checksum. Its noise is the root of this times an output's, and must leave one wrong output
 * visible. */
#define GGSCOPE_CHECKSUM_WIDTH 32

/* In logical order, a tensor is `outer` runs of `count` filters, each of `inner` elements. */
struct ggscope_projection {
    int64_t inner;
    int64_t count;
    int64_t outer;
    uint64_t seed;
    int thread_count;
};

static inline int64_t ggscope_projection_groups(int64_t count)
{
    return (count + GGSCOPE_CHECKSUM_WIDTH - 1) / GGSCOPE_CHECKSUM_WIDTH;
}

/* A new array like the tensor, with a sum in the place of each group of filters. NULL if memory ran out. */
float *ggscope_project(struct ggscope_tensor *tensor, const struct ggscope_projection *projection);

/* The same in f16 for weights that `key` and `layout` name, computed only the first time and owned by `checksums`.
 * Sets the projection's seed to the one that it was made with. NULL if memory ran out. */
const void *ggscope_project_constant(struct ggscope_checksums *checksums, uint64_t key,
                                     const struct ggscope_layout *layout, struct ggscope_tensor *tensor,
                                     struct ggscope_projection *projection);

#endif
