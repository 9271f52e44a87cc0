/* What is recorded of a split beside its nodes: its part in a phase, its kernels by name, and its place in the history.
 */
#ifndef GGSCOPE_TRACER_CLIENTS_RECORD_SPLITS_H
#define GGSCOPE_TRACER_CLIENTS_RECORD_SPLITS_H

#include "tracer/core/split.h"

/* The client's events. `ran` comes before anything is added to the split's sites. */
void ggscope_splits_node_changed(const struct ggscope_split *split, int32_t position);
void ggscope_splits_ran(const struct ggscope_split *split, bool is_first_part);
void ggscope_splits_submission_timed(const struct ggscope_submission *submission);

#endif
