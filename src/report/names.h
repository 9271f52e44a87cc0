/* The names and layers of a trace's sites. */
#ifndef GGSCOPE_REPORT_NAMES_H
#define GGSCOPE_REPORT_NAMES_H

#include "node/names.h"
#include "record/read/trace.h"

/* The site's own name or, if ggml made that up, its first source's. "" if the program named neither. */
const char *ggscope_site_name(const struct ggscope_trace_site *site);

/* Fills in a layer for each of the trace's sites. A node with no name has the layer of what it is computed from. */
void ggscope_trace_layers(const struct ggscope_trace *trace, int *layers);

#endif
