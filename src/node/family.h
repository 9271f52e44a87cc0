/* The short names that a file in node/ops/ is written with. Private to those files. */
#ifndef GGSCOPE_NODE_FAMILY_H
#define GGSCOPE_NODE_FAMILY_H

#include "ggml/variants.h"
#include "node/layout.h"
#include "node/ops.h"

/* For `shapes`. */
enum {
    FIXED = GGSCOPE_SIZE_FIXED,
#define SIZE(name, text, likes_round) name = GGSCOPE_SIZE_##name,
#include "node/sizes.def"
#undef SIZE
};
#define DIVIDES(size) (-(size))

/* For `types`. */
enum {
    KEPT = '-',        /* not varied */
    TYPE_A = 'a',      /* any type */
    TYPE_B = 'b',      /* any type, apart from TYPE_A */
    TYPE_C = 'c',      /* any type, apart from both */
    TYPE_OR_I32 = 'n', /* any type, and i32 is tried first */
    F32_OR_F16 = 'f',
    TO_F32 = 'F',    /* may become f32 */
    TO_I64 = 'I',    /* may become i64 */
    I32_OR_F32 = '?' /* i32 if src0 is, else f32 */
};

/* clang-format off */
#define NAMED(text) { .name = (text) }
#define NAMED_REAL(text) { .name = (text), .is_real = true }
#define NAMED_OPTION(text) { .name = (text), .is_optional = true }
#define ALL_AXES { COLUMNS, ROWS, NE2, NE3 }
#define ELEMENTWISE .types = { TYPE_A, TYPE_A }, .shapes = { ALL_AXES, ALL_AXES }
#define BUILDER(name) GGSCOPE_BUILDER(name)
#define ONE_INPUT(builder) BUILDER(builder), .required = 1, .roles = { "input" }
#define KERNEL_AND_INPUT(builder) BUILDER(builder), .required = 2, .roles = { "kernel", "input" }
/* clang-format on */

/* Each defines a `build`. Expressions may use `call`, its sources src[], its parameters p[] and the layout dst.
 *   BUILD           calls the row's builder, which has the signature of ggml's `like`, with a context and the arguments
 *   BUILD_VARIANT   calls a function of ggml/variants.h with the binding, a context and the arguments
 *   BUILD_BY        returns the expression */
#define BUILD(name, like, ...) static SHARED_BUILD(name, like, __VA_ARGS__)
#define BUILD_VARIANT(name, function, ...) BUILD_BY(name, function(call->ggml, call->context, __VA_ARGS__))
#define BUILD_BY(name, result) static DEFINE_BUILD(name, result)
#define SHARED_BUILD(name, like, ...) DEFINE_BUILD(name, GGSCOPE_AS(call, like)(call->context, __VA_ARGS__))
#define DEFINE_BUILD(name, result)                                                   \
    struct ggml_tensor *name(const struct ggscope_op_call *call)                     \
    {                                                                                \
        __attribute__((unused)) struct ggml_tensor *const *src = call->src;          \
        __attribute__((unused)) const struct ggscope_layout *dst = &call->node->dst; \
        __attribute__((unused)) const int32_t *p = call->params;                     \
        return (result);                                                             \
    }
#define REAL_PARAM(index) ggscope_word_to_real(p[index])
#define RESULT_TYPE(call) ggscope_ggml_find_type((call)->ggml, (call)->node->dst.type)

/* Defines a `multiply_adds` or a `bytes_skipped` by an expression in the layouts src[] and dst. */
#define COST(name, count)                                                                        \
    static uint64_t name(const struct ggscope_node *node)                                        \
    {                                                                                            \
        __attribute__((unused)) const struct ggscope_layout *src = node->src, *dst = &node->dst; \
        return (count);                                                                          \
    }
#define ELEMENTS(layout) ((uint64_t)ggscope_layout_elements(&(layout)))

#endif
