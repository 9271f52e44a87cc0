/* The value of -o, as test-backend-ops takes it: names of ops, regular expressions for names, and whole cases. */
#ifndef GGSCOPE_SELECTION_OP_FILTER_H
#define GGSCOPE_SELECTION_OP_FILTER_H

#include "base/text.h"

/* Appends the names to `names` as a list of node/op_list.h, with the catalogue's matches in the place of an expression,
 * and each case to `cases` on a line of its own. */
void ggscope_op_filter_split(const char *value, struct ggscope_text *names, struct ggscope_text *cases);

#endif
