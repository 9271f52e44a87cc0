#include "node/family.h"

#include <string.h>

#include "base/array.h"

/* The parameters of a program's own op are addresses, which mean nothing outside that run. */
static void clear_addresses(struct ggscope_node *node)
{
    memset(node->params, 0, sizeof node->params);
}

static const struct ggscope_op custom_ops[] = {
    { "CUSTOM", .decode = clear_addresses },
    { "MAP_CUSTOM1", .decode = clear_addresses },
    { "MAP_CUSTOM2", .decode = clear_addresses },
    { "MAP_CUSTOM3", .decode = clear_addresses },
    { 0 },
};

static const struct ggscope_op *const families[] = {
#define FAMILY(name) ggscope_ops_##name,
#include "node/families.def"
#undef FAMILY
    ggscope_ops_view,
    custom_ops,
};

const struct ggscope_named_value ggscope_precisions[] = {
    { "default", 0 }, { "f32", GGSCOPE_PREC_F32 }, { "bf16", 15 }, { "f16", 20 }, { "q8", 30 }, { "q4", 40 }, { 0 },
};

const struct ggscope_op *ggscope_op_find(const char *name)
{
    for (size_t i = 0; i < GGSCOPE_COUNT(families); i++)
        for (const struct ggscope_op *op = families[i]; op->name; op++)
            if (op->name[0] == name[0] && strcmp(op->name, name) == 0)
                return op;
    return NULL;
}

const struct ggscope_param *ggscope_op_param(const struct ggscope_op *op, int index)
{
    static const struct ggscope_param unnamed = { 0 };
    return op && op->params ? &op->params[index] : &unnamed;
}

const char *ggscope_op_role(const struct ggscope_op *op, size_t source_index)
{
    static const char *const numbered[GGSCOPE_MAX_SRC] = { "src0", "src1", "src2", "src3", "src4",
                                                           "src5", "src6", "src7", "src8", "src9" };
    return op && op->roles[source_index] ? op->roles[source_index] : numbered[source_index];
}

float ggscope_word_to_real(int32_t word)
{
    float real;
    memcpy(&real, &word, sizeof real);
    return real;
}

void ggscope_node_decode(struct ggscope_node *node)
{
    const struct ggscope_op *op = ggscope_op_find(node->op);
    if (op && op->decode)
        op->decode(node);
}

const char *ggscope_node_role(const struct ggscope_node *node, size_t source_index)
{
    return ggscope_op_role(ggscope_op_find(node->op), source_index);
}

int ggscope_node_param_index(const struct ggscope_node *node, const char *name)
{
    const struct ggscope_op *op = ggscope_op_find(node->op);
    for (int i = 0; i < GGSCOPE_MAX_OP_PARAMS; i++) {
        const char *known = ggscope_op_param(op, i)->name;
        if (known && strcmp(known, name) == 0)
            return i;
    }
    return -1;
}

int32_t ggscope_node_integer(const struct ggscope_node *node, const char *name)
{
    int index = ggscope_node_param_index(node, name);
    return index < 0 ? 0 : node->params[index];
}

float ggscope_node_real(const struct ggscope_node *node, const char *name)
{
    return ggscope_word_to_real(ggscope_node_integer(node, name));
}

ggscope_any_builder ggscope_op_builder_at(const struct ggscope_ggml *ggml, size_t builder)
{
    ggscope_any_builder function = NULL;
    memcpy((void *)&function, (const char *)ggml + builder - 1, sizeof function);
    return function;
}

struct ggml_tensor *ggscope_op_result_shape(const struct ggscope_op_call *call)
{
    return call->ggml->new_tensor(call->context, call->src[0]->type, 4, call->node->dst.ne);
}

SHARED_BUILD(ggscope_op_build_1, sqr, src[0])
SHARED_BUILD(ggscope_op_build_2, add, src[0], src[1])
SHARED_BUILD(ggscope_op_build_3, add_id, src[0], src[1], src[2])
SHARED_BUILD(ggscope_op_build_real, norm, src[0], REAL_PARAM(0))
SHARED_BUILD(ggscope_op_build_integer, argsort, src[0], p[0])
SHARED_BUILD(ggscope_op_build_to_shape, cont_4d, src[0], dst->ne[0], dst->ne[1], dst->ne[2], dst->ne[3])
