/* What a reference keeps from one node to the next. */
#ifndef GGSCOPE_REFERENCE_STATE_H
#define GGSCOPE_REFERENCE_STATE_H

#include "reference/reference.h"
#include "reference/tensor.h"

/* Each type has this many seeded blocks, from which tensors are put together. */
#define GGSCOPE_POOL_BLOCKS 127

struct ggscope_reference {
    const struct ggscope_ggml *ggml;
    char *pools[GGSCOPE_MAX_TYPES];
    void *workspace;
    size_t workspace_size;
};

/* Memory that lasts until the next call, not cleared. NULL if there is none. */
void *ggscope_reference_workspace(struct ggscope_reference *reference, size_t size);

/* Blocks with values within about [-1, 1], the same in every run. NULL if memory ran out. */
const char *ggscope_reference_pool(struct ggscope_reference *reference, const struct ggscope_type *type);

/* Points a tensor at its place in its storage; `data` is NULL if the storage has no bytes. GGSCOPE_ERR_MISSING if the
 * build lacks its type. */
enum ggscope_status ggscope_reference_view(const struct ggscope_reference *reference,
                                           const struct ggscope_operands *operands, const struct ggscope_layout *layout,
                                           struct ggscope_tensor *out, struct ggscope_error *err);

/* The same for a tensor that already has the layout's type and shape. */
enum ggscope_status ggscope_reference_place(const struct ggscope_operands *operands,
                                            const struct ggscope_layout *layout, struct ggscope_tensor *out,
                                            struct ggscope_error *err);

/* The next number of the sequence, in [0, 1). */
double ggscope_random_fraction(uint64_t *state);

#endif
