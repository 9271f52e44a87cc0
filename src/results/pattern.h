/* What refused cases have in common, read off their parameters. Unlike a reason it needs no device to ask, so it works
 * on any result file. It states only what the file shows: no accepted case fits any of its clauses. */
#ifndef GGSCOPE_RESULTS_PATTERN_H
#define GGSCOPE_RESULTS_PATTERN_H

#include "results/matrix.h"

/* Appends a phrase such as "type_a=iq1_m, iq1_s or iq2_s; v=1 with type=f16; 3 other cases". It describes the refused
 * cases for which `wanted` is set, or all with NULL. False if memory ran out. */
bool ggscope_describe_refusals(const struct ggscope_matrix_case *cases, size_t count, const bool *wanted,
                               struct ggscope_text *out);

#endif
