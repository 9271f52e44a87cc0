/* A row is one line that stands for one case or many. Its terms are separated by spaces:
 *
 *   key=a/b/c        alternatives; the row stands for every combination, and its last term varies fastest
 *   key=other=a/b    keys that vary together
 *   key=*quant       this build's types of a class, as one alternative among others:
 *                    *any, *weight (f32, and all that ggml converts to it), *quant (the weights stored in blocks),
 *                    *small (those whose block divides 64)
 *   needs=function   only on builds that have ggml_function, which can stand in for a change of the same date
 *
 * Keys left out take their fallbacks, and a type that the build lacks is skipped. */
#ifndef GGSCOPE_CATALOG_ROWS_H
#define GGSCOPE_CATALOG_ROWS_H

#include "catalog/family.h"
#include "node/case.h"

/* Appends the cases of all the op's rows, each once. */
enum ggscope_status ggscope_rows_expand(const struct ggscope_ggml *ggml, const struct ggscope_case_op *op,
                                        struct ggscope_case_list *out, struct ggscope_error *err);

#endif
