/* What must hold for any text that is offered as a case. The fuzzer and the unit tests share it. */
#ifndef GGSCOPE_TESTS_CASE_PROPERTY_H
#define GGSCOPE_TESTS_CASE_PROPERTY_H

#include "catalog/catalog.h"

static inline bool lies_in_its_storage(const struct ggscope_ggml *ggml, const struct ggml_tensor *tensor)
{
    for (int i = 0; i < 4; i++)
        if (tensor->ne[i] < 0)
            return false;
    if (!tensor->view_src || ggml->is_empty(tensor))
        return true;
    return tensor->view_offs + ggml->nbytes(tensor) <= ggml->nbytes(tensor->view_src);
}

/* NULL if the case is refused with a message, or is built from sound tensors. `context` must be empty. */
static inline const char *case_flaw(const struct ggscope_ggml *ggml, struct ggml_context *context, const char *op,
                                    const char *params)
{
    struct ggscope_error err = { 0 };
    struct ggml_tensor *node = NULL;
    bool readable = ggscope_catalog_check(op, params, NULL) == GGSCOPE_OK;
    if (ggscope_catalog_build(ggml, context, op, params, &node, &err) != GGSCOPE_OK)
        return err.message[0] ? NULL : "it was refused without a message";
    if (!readable)
        return "it was built although it cannot be read";
    if (ggml->used_mem(context) > GGSCOPE_CASE_MAX_TENSORS * ggml->tensor_overhead())
        return "it makes too many tensors";
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
        if (node->src[i] && !lies_in_its_storage(ggml, node->src[i]))
            return "a source reaches outside its storage";
    return lies_in_its_storage(ggml, node) ? NULL : "the result reaches outside its storage";
}

#endif
