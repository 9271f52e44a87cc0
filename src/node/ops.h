/* What we know of each op: the names of its sources and parameters, how to build it again, and what may be varied
 * without making a node that no builder would. Each node/ops_*.c holds a family's rows. */
#ifndef GGSCOPE_NODE_OPS_H
#define GGSCOPE_NODE_OPS_H

#include "node/node.h"

/* A node's tensors by position: the result, then the sources. */
#define GGSCOPE_NODE_TENSORS (1 + GGSCOPE_MAX_SRC)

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

struct ggscope_op {
    const char *name;
    /* NULL if this build cannot make the node. The caller checks that the result is the node that was asked for. */
    struct ggml_tensor *(*build)(const struct ggscope_op_call *call);
    size_t plain, in_place; /* GGSCOPE_BUILDER(name); with no `in_place`, `plain` serves for both */
    int required;           /* the first sources, which must be there */
    unsigned droppable;     /* a bit for each source that can be left out with no other change */
    const char *roles[GGSCOPE_MAX_SRC];
    const struct ggscope_param *params; /* a ggscope_params, or NULL */

    /* A letter for each tensor, by position. The builder gives tensors with one letter the same type.
     *   a b c  may have any type          n  the same, and i32 is worth a try
     *   f      f32 or f16                 F  may become f32           I  may become i64
     *   ?      i32 if src0 is, else f32   -  fixed, as are tensors past the end */
    const char *types;
    /* Four letters for each tensor, by position, with a space between tensors. One letter is one size, which
     * reason/changes.c names; in upper case it is a divisor of that size, and broadcast. '.' is not varied. */
    const char *shapes;
    /* After a size was changed, recomputes the dimensions that `shapes` cannot express; `ne` is NULL for an absent
     * source. False if no builder would take the shapes. */
    bool (*derive)(int64_t *const ne[GGSCOPE_NODE_TENSORS], const int32_t *params);

    /* Brings what an older build left in a captured node to the newest form. Harmless on a decoded node. */
    void (*decode)(struct ggscope_node *node);
};

/* One more than the offset, so that zero means none. */
#define GGSCOPE_BUILDER(name) (offsetof(struct ggscope_ggml, name) + 1)
/* The call's builder, with the signature of the builder `like`. */
#define GGSCOPE_AS(call, like) ((__typeof__((call)->ggml->like))(call)->builder)

/* Each ends with an empty row. */
extern const struct ggscope_op ggscope_ops_attention[], ggscope_ops_data[], ggscope_ops_elementwise[],
    ggscope_ops_image[], ggscope_ops_matrix[], ggscope_ops_recurrent[], ggscope_ops_reduction[];

extern const struct ggscope_named_value ggscope_precisions[];

/* NULL for an op that we do not know. */
const struct ggscope_op *ggscope_op_find(const char *name);
/* Never NULL, even if `op` is. */
const struct ggscope_param *ggscope_op_param(const struct ggscope_op *op, int index);
const char *ggscope_op_role(const struct ggscope_op *op, size_t source_index);

/* A parameter's value as the text form writes it. */
#define GGSCOPE_PARAM_TEXT_SIZE 32
void ggscope_param_text(const struct ggscope_param *param, int32_t word, char out[GGSCOPE_PARAM_TEXT_SIZE]);

float ggscope_word_to_real(int32_t word);

/* For builders that take nothing but sources, or one source and one parameter. */
struct ggml_tensor *ggscope_op_build_1(const struct ggscope_op_call *call);
struct ggml_tensor *ggscope_op_build_2(const struct ggscope_op_call *call);
struct ggml_tensor *ggscope_op_build_3(const struct ggscope_op_call *call);
struct ggml_tensor *ggscope_op_build_real(const struct ggscope_op_call *call);
struct ggml_tensor *ggscope_op_build_integer(const struct ggscope_op_call *call);

#endif
