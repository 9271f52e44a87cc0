/* The cases that ggscope probes, and the builders that turn a case's text into tensors. */
#ifndef GGSCOPE_CATALOG_CATALOG_H
#define GGSCOPE_CATALOG_CATALOG_H

#include "ggml/binding.h"
#include "node/case.h"

/* The most tensors that one case makes, views included. */
#define GGSCOPE_CASE_MAX_TENSORS 256

/* Every op and fused family that the catalogue covers, whatever the build: sorted, then NULL. Upstream's names for uses
 * of an op, such as MUL_MAT_HADAMARD, are not among them, but the functions below take those too. */
const char *ggscope_catalog_op_at(size_t index);
/* Whether this build has the op's builder. */
bool ggscope_catalog_has_op(const struct ggscope_ggml *ggml, const char *op);

/* Whether a case is a run of nodes under a name of its own, such as TOPK_MOE or FUSED, rather than a use of one op. */
bool ggscope_catalog_is_fused(const char *op, const char *params);
/* Whether one of the catalogue's cases differs from another only in where its tensors lie, which no device is asked. */
bool ggscope_catalog_is_placed(const char *params);

/* Appends this build's cases of one op, or of all with NULL: grouped by op, each op's plainest case first. */
enum ggscope_status ggscope_catalog_list(const struct ggscope_ggml *ggml, const char *op, struct ggscope_case_list *out,
                                         struct ggscope_error *err);

/* Checks a case's or a node's text without any build, and says what is wrong with it. */
enum ggscope_status ggscope_catalog_check(const char *op, const char *params, struct ggscope_error *err);

/* Appends a key that is the same for two texts of one case or node, whatever the order and spelling of their keys and
 * whichever fixed defaults they leave out. A text that cannot be read, or a group's, is its own key. */
void ggscope_catalog_add_key(const char *op, const char *params, struct ggscope_text *out);

/* Builds a case, a node or a group in a no_alloc context, under ggml/guard.h; `out` is its result, from which
 * ggscope_graph_expand makes its graph.
 * GGSCOPE_ERR_INPUT for text that cannot be read, GGSCOPE_ERR_MISSING if the build lacks the op or a feature,
 * GGSCOPE_ERR_NO_TYPE if it lacks a type, GGSCOPE_ERR_GGML if a builder aborts. */
enum ggscope_status ggscope_catalog_build(const struct ggscope_ggml *ggml, struct ggml_context *context, const char *op,
                                          const char *params, struct ggml_tensor **out, struct ggscope_error *err);

#endif
