/* Recording how full attention's masks are, since flash attention's time follows that and not the size of the cache.
 * A mask is sampled in the host's memory, on its way to a GPU or as the CPU is about to use it; no device is read. */
#ifndef GGSCOPE_TRACER_CLIENTS_RECORD_MASKS_H
#define GGSCOPE_TRACER_CLIENTS_RECORD_MASKS_H

#include "tracer/core/split.h"

/* These bytes go to a tensor, which may turn out to be a mask. */
void ggscope_masks_notice_upload(const struct ggml_tensor *tensor, const void *bytes, size_t offset, size_t size);
/* For a split whose nodes have their sites. On the CPU, call it before the split runs. */
void ggscope_masks_record(const struct ggscope_split *split);

#endif
