/* What tensor names say. A graph has no notion of layers, but programs number their tensors by them. */
#ifndef GGSCOPE_NODE_NAMES_H
#define GGSCOPE_NODE_NAMES_H

#include "base/text.h"

#define GGSCOPE_NO_LAYER (-1)

/* The number in "ffn_up-3", "blk.3.attn_q.weight", "encoder.blocks.3.mlp" or "cache_k_l3", or GGSCOPE_NO_LAYER. */
int ggscope_name_layer(const char *name);
/* Appends the name without ggml's additions, such as " (reshaped)". */
void ggscope_name_plain(const char *name, struct ggscope_text *out);
/* The same with its layer as "*". */
void ggscope_name_pattern(const char *name, struct ggscope_text *out);
/* ggml calls an unnamed tensor "node_7" or "leaf_7", and its view " (view)". */
bool ggscope_name_is_made_up(const char *name);
/* Whether it is the name that the scheduler gives to its copy of a tensor on another backend. */
bool ggscope_name_is_copy(const char *name);

#endif
