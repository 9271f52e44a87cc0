/* The shape of attention, for its drop-in builder. */
#ifndef GGSCOPE_TUNE_FLASH_ATTN_H
#define GGSCOPE_TUNE_FLASH_ATTN_H

#include "tune/family.h"

/* Sets a shape from the sizes of q and k and the head size of v. The shape is not yet checked. */
void ggscope_attention_describe(struct ggscope_tune_shape *shape, const int64_t *q_ne, const int64_t *k_ne,
                                int64_t v_head, bool has_mask);
/* False if K and V of these types cannot be tuned. */
bool ggscope_attention_set_type(struct ggscope_tune_shape *shape, const char *k_type, const char *v_type);

#endif
