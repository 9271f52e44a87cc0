/* The changes worth trying on a draft, nearest first, and their names. */
#ifndef GGSCOPE_REASON_CHANGES_H
#define GGSCOPE_REASON_CHANGES_H

#include "reason/draft.h"

#define GGSCOPE_MAX_OPTIONS 12

/* Appends a type change for each set of tensors whose type is free, with their present type as its value. */
void ggscope_changes_types(const struct ggscope_draft *draft, struct ggscope_changes *out);
/* Appends a change for each source that is not packed. */
void ggscope_changes_layouts(const struct ggscope_draft *draft, struct ggscope_changes *out);
/* Appends a change for each optional source, optional parameter and broadcast that the node has. */
void ggscope_changes_features(const struct ggscope_draft *draft, struct ggscope_changes *out);

/* The values that a change of type or size may take, and how many there are. */
size_t ggscope_change_options(const struct ggscope_draft *draft, const struct ggscope_change *change,
                              int64_t options[GGSCOPE_MAX_OPTIONS]);
/* The type or size that the live node has. */
int64_t ggscope_change_present_value(const struct ggscope_draft *draft, const struct ggscope_change *change);

/* Whether kernels are commonly written for round values of this size, rather than for small ones. */
bool ggscope_size_likes_round(enum ggscope_op_size size);
const char *ggscope_size_name(enum ggscope_op_size size);

/* Writes the sentence for an accepted list of changes, which must not be empty. */
void ggscope_changes_phrase(const struct ggscope_draft *draft, const struct ggscope_changes *changes, char *out,
                            size_t capacity);

#endif
