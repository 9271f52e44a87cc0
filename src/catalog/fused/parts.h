/* What the families of fused cases share. A fused case is a run of nodes that some backend computes with one kernel, or
 * one that looks like such a run and must not be taken for it. */
#ifndef GGSCOPE_CATALOG_FUSED_PARTS_H
#define GGSCOPE_CATALOG_FUSED_PARTS_H

#include "catalog/family.h"
#include "node/graph.h"

static inline struct ggml_tensor *add(struct ggscope_recipe *recipe, struct ggml_tensor *a, struct ggml_tensor *b)
{
    return recipe->ggml->add(recipe->context, a, b);
}

static inline struct ggml_tensor *mul(struct ggscope_recipe *recipe, struct ggml_tensor *a, struct ggml_tensor *b)
{
    return recipe->ggml->mul(recipe->context, a, b);
}

static inline struct ggml_tensor *rms_norm(struct ggscope_recipe *recipe, struct ggml_tensor *a, float eps)
{
    REQUIRE(recipe, eps >= 0, "eps must not be negative");
    return recipe->ggml->rms_norm(recipe->context, a, eps);
}

static inline struct ggml_tensor *soft_max(struct ggscope_recipe *recipe, struct ggml_tensor *a)
{
    return recipe->ggml->soft_max_ext(recipe->context, a, NULL, 1, 0);
}

static inline struct ggml_tensor *reshape(struct ggscope_recipe *recipe, struct ggml_tensor *a,
                                          struct ggscope_shape shape)
{
    ggscope_check_shape(recipe, a->type, shape);
    return recipe->ggml->reshape_4d(recipe->context, a, shape.ne[0], shape.ne[1], shape.ne[2], shape.ne[3]);
}

/* a * factor + bias. */
struct ggml_tensor *ggscope_fused_scale(struct ggscope_recipe *recipe, struct ggml_tensor *a, float factor, float bias);
/* A MUL_MAT with fresh weights of this type and this many rows. */
struct ggml_tensor *ggscope_fused_project(struct ggscope_recipe *recipe, struct ggml_tensor *columns, int type,
                                          int64_t rows);
/* The places of each row's `count` largest values, as llama.cpp picks experts: a view of an ARGSORT. */
struct ggml_tensor *ggscope_fused_pick(struct ggscope_recipe *recipe, struct ggml_tensor *scores, int64_t count);
/* A view of packed rows that lie `row_stride` elements apart, in matrices that lie `plane_stride` elements apart. */
struct ggml_tensor *ggscope_fused_view(struct ggscope_recipe *recipe, struct ggml_tensor *parent,
                                       struct ggscope_shape shape, int64_t row_stride, int64_t plane_stride,
                                       int64_t first_element);

#endif
