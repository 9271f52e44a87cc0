#include "catalog/fused/parts.h"

enum {
    DESCENDING = 1 /* enum ggml_sort_order */
};

struct ggml_tensor *ggscope_fused_scale(struct ggscope_recipe *recipe, struct ggml_tensor *a, float factor, float bias)
{
    if (bias == 0)
        return recipe->ggml->scale(recipe->context, a, factor);
    NEED(recipe, scale_bias);
    return recipe->ggml->scale_bias(recipe->context, a, factor, bias);
}

struct ggml_tensor *ggscope_fused_project(struct ggscope_recipe *recipe, struct ggml_tensor *columns, int type,
                                          int64_t rows)
{
    struct ggml_tensor *weights = ggscope_make(recipe, type, SHAPE(columns->ne[0], rows, 1, 1));
    ggscope_check_shape(recipe, GGSCOPE_TYPE_F32, SHAPE(rows, columns->ne[1], columns->ne[2], columns->ne[3]));
    return recipe->ggml->mul_mat(recipe->context, weights, columns);
}

struct ggml_tensor *ggscope_fused_pick(struct ggscope_recipe *recipe, struct ggml_tensor *scores, int64_t count)
{
    struct ggscope_shape shape = SHAPE_OF(scores);
    REQUIRE(recipe, count <= shape.ne[0], "it cannot pick more values than a row has");
    shape.ne[0] = count;
    return ggscope_view(recipe, recipe->ggml->argsort(recipe->context, scores, DESCENDING), shape, 0);
}

struct ggml_tensor *ggscope_fused_view(struct ggscope_recipe *recipe, struct ggml_tensor *parent,
                                       struct ggscope_shape shape, int64_t row_stride, int64_t plane_stride,
                                       int64_t first_element)
{
    const int64_t *ne = shape.ne;
    size_t size = parent->nb[0];
    ggscope_check_shape(recipe, parent->type, shape);
    REQUIRE(recipe, recipe->ggml->blck_size(parent->type) == 1, "it takes no type that is stored in blocks");
    return recipe->ggml->view_4d(recipe->context, parent, ne[0], ne[1], ne[2], ne[3], (size_t)row_stride * size,
                                 (size_t)plane_stride * size, (size_t)plane_stride * (size_t)ne[2] * size,
                                 (size_t)first_element * size);
}
