/* When the test backend's faults strike: GGSCOPE_TEST_WHEN, which module.h describes. */
#include "module.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct test_ggml *const ggml = &ggscope_test_ggml;

static bool has_value_above(const struct ggml_tensor *tensor, double limit)
{
    for (int64_t i = 0; tensor && tensor->type == GGSCOPE_TYPE_F32 && i < ggml->nelements(tensor); i++) {
        const char *at = tensor->data;
        for (int64_t axis = 0, index = i; axis < 4; index /= tensor->ne[axis++])
            at += (size_t)(index % tensor->ne[axis]) * tensor->nb[axis];
        if (fabsf(*(const float *)at) > limit)
            return true;
    }
    return false;
}

static bool holds(const char *condition, const struct ggml_tensor *node, const struct test_call *call, int32_t position)
{
    const char *value = condition + strcspn(condition, ":,") + 1;
    const char *name = (const char *)(node + 1);
#define IS(word) (strncmp(condition, word, strlen(word)) == 0)
    if (IS("above:"))
        return has_value_above(node->src[1], strtod(value, NULL));
    if (IS("from:"))
        return position >= strtod(value, NULL);
    if (IS("token:"))
        return position == strtod(value, NULL);
    if (IS("name:") || IS("other:"))
        return (strlen(name) == strcspn(value, ",") && strncmp(name, value, strlen(name)) == 0) == IS("name:");
    if (IS("after:"))
        return call->earlier_count >= strtod(value, NULL);
    if (IS("shared"))
        return node->src[0] && node->data == node->src[0]->data;
    if (IS("quantised"))
        return node->src[0] && ggml->blck_size(node->src[0]->type) > 1;
    if (IS("imprecise"))
        return node->op_params[0] != GGSCOPE_PREC_F32;
    static bool has_struck;
    if (IS("once"))
        return !has_struck && (has_struck = true);
    if (IS("repeated"))
        return call->is_repeated;
#undef IS
    abort();
}

bool ggscope_test_conditions_hold(const struct ggml_tensor *node, const struct test_call *call)
{
    static int32_t position;
    const char *condition = getenv("GGSCOPE_TEST_WHEN");

    if (condition && strcmp(ggml->op_desc(node), "ROPE") == 0)
        position = ((const int32_t *)node->src[1]->data)[node->ne[2] - 1];
    for (; condition && *condition; condition += *condition == ',') {
        if (!holds(condition, node, call, position))
            return false;
        condition += strcspn(condition, ",");
    }
    return true;
}
