/* What we know of each op: the names of its sources and parameters, how to build it again, its cost, and what may be
 * varied without making a node that no builder would. Each file in node/ops/ holds a family's rows. */
#ifndef GGSCOPE_NODE_OPS_H
#define GGSCOPE_NODE_OPS_H

#include "node/node.h"

/* A node's tensors by position: the result, then the sources. */
#define GGSCOPE_NODE_TENSORS (1 + GGSCOPE_MAX_SRC)
#define GGSCOPE_NODE_TENSOR(node, position) ((position) ? &(node)->src[(position)-1] : &(node)->dst)

struct ggscope_named_value {
    const char *name;
    int32_t value;
};

/* One word of op_params. */
struct ggscope_param {
    const char *name; /* NULL for a word that has none */
    bool is_real;
    bool is_optional;                        /* 0 is always valid, and leaves every shape as it is */
    const struct ggscope_named_value *names; /* ends with an empty one; may be NULL */
};

typedef struct ggscope_param ggscope_params[GGSCOPE_MAX_OP_PARAMS];
typedef void (*ggscope_any_builder)(void);

/* What a row's `build` gets. */
struct ggscope_op_call {
    const struct ggscope_ggml *ggml;
    struct ggml_context *context;
    const struct ggscope_node *node;
    const int32_t *params;
    struct ggml_tensor *src[GGSCOPE_MAX_SRC]; /* the row's required ones are never NULL */
    ggscope_any_builder builder;              /* the row's `in_place` for a result that is a view, else `plain` */
};

enum ggscope_op_size {
    GGSCOPE_SIZE_FIXED, /* not varied */
#define SIZE(name, text, likes_round) GGSCOPE_SIZE_##name,
#include "node/sizes.def"
#undef SIZE
};

struct ggscope_op {
    const char *name;
    /* NULL if this build cannot make the node. The caller checks that the result is the node that was asked for. */
    struct ggml_tensor *(*build)(const struct ggscope_op_call *call);
    size_t plain, in_place; /* BUILDER(name); with no `in_place`, `plain` serves for both */
    int required;           /* the first sources, which must be there */
    unsigned droppable;     /* a bit for each source that can be left out with no other change */
    const char *roles[GGSCOPE_MAX_SRC];
    const struct ggscope_param *params; /* a ggscope_params, or NULL */

    /* By position, how each tensor's type may vary; node/family.h has the choices. Tensors with the same choice have
     * the same type, and those left out keep theirs. */
    char types[GGSCOPE_NODE_TENSORS + 1];
    /* By position, the ggscope_op_size of each dimension. Dimensions with the same size vary together. A negated size
     * stands for a divisor of it, which is broadcast. */
    int8_t shapes[GGSCOPE_NODE_TENSORS][4];
    /* After a size was changed, recomputes the dimensions that `shapes` cannot express; `ne` is NULL for an absent
     * source. False if no builder would take the shapes. */
    bool (*derive)(int64_t *const ne[GGSCOPE_NODE_TENSORS], const int32_t *params);

    /* Brings what an older build left in a captured node to the newest form. Changes nothing in a decoded node. */
    void (*decode)(struct ggscope_node *node);

    /* The cost. With none of these, a run takes one operation for each element and touches every byte once. */
    bool only_moves_data;
    unsigned unread; /* a bit for each source that is there for its place or its shape alone */
    uint64_t (*multiply_adds)(const struct ggscope_node *node);
    uint64_t (*bytes_skipped)(const struct ggscope_node *node); /* of a table, the part that the ids do not pick */
};

/* Names a function of ggml's: one more than its offset in the binding, so that zero means none. */
#define GGSCOPE_BUILDER(name) (offsetof(struct ggscope_ggml, name) + 1)
/* Its address, or NULL if the build lacks it. Cast it to its real type. */
ggscope_any_builder ggscope_op_builder_at(const struct ggscope_ggml *ggml, size_t builder);
/* The call's builder, with the signature of the builder `like`. */
#define GGSCOPE_AS(call, like) ((__typeof__((call)->ggml->like))(call)->builder)

/* Each ends with an empty row. */
#define FAMILY(name) extern const struct ggscope_op ggscope_ops_##name[];
#include "node/families.def"
FAMILY(view)
#undef FAMILY

extern const struct ggscope_named_value ggscope_precisions[];
extern const ggscope_params ggscope_conv_3d_params;

/* NULL for an op that we do not know. */
const struct ggscope_op *ggscope_op_find(const char *name);
/* Never NULL, even if `op` is. */
const struct ggscope_param *ggscope_op_param(const struct ggscope_op *op, int index);
const char *ggscope_op_role(const struct ggscope_op *op, size_t source_index);

/* A parameter's value as the text form writes it. */
#define GGSCOPE_PARAM_TEXT_SIZE 32
void ggscope_param_text(const struct ggscope_param *param, int32_t word, char out[GGSCOPE_PARAM_TEXT_SIZE]);

/* For ggscope_node_parse. `node` has its op, and is otherwise zero. */
enum ggscope_status ggscope_node_parse_exported(const char *params, struct ggscope_node *node,
                                                struct ggscope_error *err);

float ggscope_word_to_real(int32_t word);

/* For builders that take nothing but sources, or one source and one parameter. */
struct ggml_tensor *ggscope_op_build_1(const struct ggscope_op_call *call);
struct ggml_tensor *ggscope_op_build_2(const struct ggscope_op_call *call);
struct ggml_tensor *ggscope_op_build_3(const struct ggscope_op_call *call);
struct ggml_tensor *ggscope_op_build_real(const struct ggscope_op_call *call);
struct ggml_tensor *ggscope_op_build_integer(const struct ggscope_op_call *call);
/* For builders that take one source and the result's four sizes. */
struct ggml_tensor *ggscope_op_build_to_shape(const struct ggscope_op_call *call);
/* A new tensor, for builders that take the result's shape from one that does not become a source. */
struct ggml_tensor *ggscope_op_result_shape(const struct ggscope_op_call *call);

#endif
