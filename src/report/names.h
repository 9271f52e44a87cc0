/* What tensor names say. A graph has no notion of layers, but programs number their tensors by them. */
#ifndef GGSCOPE_REPORT_NAMES_H
#define GGSCOPE_REPORT_NAMES_H

#include "record/read/trace.h"

#define GGSCOPE_NO_LAYER (-1)

/* The number in "ffn_up-3", "blk.3.attn_q.weight", "encoder.blocks.3.mlp" or "cache_k_l3", or GGSCOPE_NO_LAYER. */
int ggscope_name_layer(const char *name);
/* Appends the name with its layer as "*", and without ggml's additions such as " (reshaped)". */
void ggscope_name_pattern(const char *name, struct ggscope_text *out);

/* The site's own name or, if ggml made that up, its first source's. "" if the program named neither. */
const char *ggscope_site_name(const struct ggscope_trace_site *site);

/* Fills in a layer for each of the trace's sites. A node with no name has the layer of what it is computed from. */
void ggscope_trace_layers(const struct ggscope_trace *trace, int *layers);

#endif
