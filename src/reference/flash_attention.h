/* FLASH_ATTN_EXT's definition, with the noise of a correct kernel. Its row is in ops/attention.c. */
#ifndef GGSCOPE_REFERENCE_FLASH_ATTENTION_H
#define GGSCOPE_REFERENCE_FLASH_ATTENTION_H

#include "reference/op.h"

bool ggscope_attention_plan(struct ggscope_job *job);
void ggscope_attention_row(struct ggscope_job *job, const int64_t *at, struct ggscope_term *out);

#endif
