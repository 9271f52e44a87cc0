/* The helpers that builders share. They check every size, since ggml checks few and divides by some. */
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "catalog/family.h"

#define MAX_ELEMENTS (INT64_C(1) << 40)

void ggscope_refuse(struct ggscope_recipe *recipe, enum ggscope_status status, const char *format, ...)
{
    char cause[256];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    recipe->status = ggscope_fail(recipe->err, status, "%s: %s", recipe->op->name, cause);
    longjmp(recipe->exit, 1);
}

const struct ggscope_value *ggscope_recipe_value(struct ggscope_recipe *recipe, const char *key)
{
    const struct ggscope_case_params *params = &recipe->params;
    /* Equal literals nearly always share an address, which spares comparing their text. */
    for (size_t i = 0; i < params->count; i++)
        if (params->keys[i].name == key)
            return &params->values[i];
    int index = ggscope_keys_find(params->keys, key, strlen(key));
    if (index < 0)
        ggscope_refuse(recipe, GGSCOPE_ERR_INPUT, "its builder reads the key %s, which it does not declare", key);
    return &params->values[index];
}

void ggscope_check_shape(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape)
{
    int64_t elements = 1;
    for (int i = 0; i < 4; i++) {
        REQUIRE(recipe, shape.ne[i] >= 0, "these sizes leave a tensor with a negative dimension");
        REQUIRE(recipe, shape.ne[i] <= INT_MAX, "these sizes make a tensor with a dimension above %d", INT_MAX);
        elements = times(elements, shape.ne[i] ? shape.ne[i] : 1);
    }
    REQUIRE(recipe, elements <= MAX_ELEMENTS, "these sizes make a tensor of more than 2^40 elements");
    if (type == GGSCOPE_TYPE_F32)
        return;
    int64_t block = recipe->ggml->blck_size(type);
    REQUIRE(recipe, shape.ne[0] % block == 0, "a row of %s must be a multiple of %" PRId64 " long, not %" PRId64,
            recipe->ggml->type_name(type), block, shape.ne[0]);
}

struct ggml_tensor *ggscope_make(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape)
{
    ggscope_check_shape(recipe, type, shape);
    return recipe->ggml->new_tensor(recipe->context, type, 4, shape.ne);
}

struct ggml_tensor *ggscope_make_f32(struct ggscope_recipe *recipe, struct ggscope_shape shape)
{
    return ggscope_make(recipe, GGSCOPE_TYPE_F32, shape);
}

struct ggml_tensor *ggscope_view(struct ggscope_recipe *recipe, struct ggml_tensor *parent, struct ggscope_shape shape,
                                 size_t offset_bytes)
{
    ggscope_check_shape(recipe, parent->type, shape);
    for (int i = 0; i < 4; i++)
        REQUIRE(recipe, shape.ne[i] <= parent->ne[i], "these sizes make a view larger than the tensor it views");
    struct ggml_tensor *view =
        recipe->ggml->view_4d(recipe->context, parent, shape.ne[0], shape.ne[1], shape.ne[2], shape.ne[3],
                              parent->nb[1], parent->nb[2], parent->nb[3], offset_bytes);
    view->nb[0] = parent->nb[0];
    return view;
}

struct ggml_tensor *ggscope_corner(struct ggscope_recipe *recipe, struct ggml_tensor *parent,
                                   struct ggscope_shape shape)
{
    return memcmp(parent->ne, shape.ne, sizeof shape.ne) == 0 ? parent : ggscope_view(recipe, parent, shape, 0);
}

static bool moves_nothing(struct ggscope_shape axes)
{
    return axes.ne[0] == 0 && (axes.ne[1] == 0 || (axes.ne[1] == 1 && axes.ne[2] == 2));
}

struct ggml_tensor *ggscope_permute(struct ggscope_recipe *recipe, struct ggml_tensor *tensor,
                                    struct ggscope_shape axes)
{
    if (moves_nothing(axes))
        return tensor;
    REQUIRE(recipe, axes.ne[0] == 0 || recipe->ggml->blck_size(tensor->type) == 1,
            "dimension 0 of %s cannot be permuted, since it is stored in blocks",
            recipe->ggml->type_name(tensor->type));
    struct ggml_tensor *permuted = recipe->ggml->permute(recipe->context, tensor, (int)axes.ne[0], (int)axes.ne[1],
                                                         (int)axes.ne[2], (int)axes.ne[3]);
    /* ggml_permute passes the strides through an int. */
    for (int i = 0; i < 4; i++)
        permuted->nb[axes.ne[i]] = tensor->nb[i];
    return permuted;
}

struct ggml_tensor *ggscope_make_permuted(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape,
                                          struct ggscope_shape axes)
{
    struct ggscope_shape stored = shape;
    if (!moves_nothing(axes))
        for (int i = 0; i < 4; i++)
            stored.ne[i] = shape.ne[axes.ne[i]];
    return ggscope_permute(recipe, ggscope_make(recipe, type, stored), axes);
}

struct ggml_tensor *ggscope_make_shifted(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape,
                                         int64_t blocks)
{
    if (blocks == 0)
        return ggscope_make(recipe, type, shape);
    const struct ggscope_ggml *ggml = recipe->ggml;
    const int64_t *ne = shape.ne;
    ggscope_check_shape(recipe, type, shape);
    int64_t elements = ne[0] * ne[1] * ne[2] * ne[3] + blocks * ggml->blck_size(type);
    struct ggml_tensor *storage = ggscope_make(recipe, type, SHAPE(elements, 1, 1, 1));
    size_t row = ggml->row_size(type, ne[0]);
    return ggml->view_4d(recipe->context, storage, ne[0], ne[1], ne[2], ne[3], row, row * (size_t)ne[1],
                         row * (size_t)(ne[1] * ne[2]), (size_t)blocks * storage->nb[0]);
}

struct ggml_tensor *ggscope_make_arranged(struct ggscope_recipe *recipe, int type, struct ggscope_shape shape,
                                          enum ggscope_arrangement arrangement)
{
    struct ggscope_shape stored = shape;
    switch (arrangement) {
    case GGSCOPE_DENSE:
        break;
    case GGSCOPE_OFFSET:
        return ggscope_make_shifted(recipe, type, shape, 1);
    case GGSCOPE_ROWS:
        stored.ne[0] = times(stored.ne[0], 2);
        break;
    case GGSCOPE_PLANES:
        stored.ne[1]++;
        stored.ne[2]++;
        break;
    case GGSCOPE_SWAPPED:
        return ggscope_make_permuted(recipe, type, shape, SHAPE(0, 2, 1, 3));
    case GGSCOPE_TRANSPOSED:
        return ggscope_make_permuted(recipe, type, shape, SHAPE(1, 0, 2, 3));
    }
    return ggscope_corner(recipe, ggscope_make(recipe, type, stored), shape);
}

struct ggml_tensor *ggscope_make_keyed(struct ggscope_recipe *recipe, const char *type_key, struct ggscope_shape shape,
                                       const char *layout_key)
{
    return ggscope_make_arranged(recipe, number(recipe, type_key), shape,
                                 (enum ggscope_arrangement)number(recipe, layout_key));
}

struct ggml_tensor *ggscope_make_input(struct ggscope_recipe *recipe, struct ggscope_shape growth)
{
    struct ggscope_shape shape = list(recipe, "ne");
    struct ggml_tensor *whole = ggscope_make_keyed(recipe, "type", scaled(shape, growth), "layout");
    return ggscope_permute(recipe, ggscope_corner(recipe, whole, shape), list(recipe, "permute"));
}

int64_t ggscope_window_count(struct ggscope_recipe *recipe, int64_t size, int64_t window, int stride, int padding,
                             int dilation)
{
    REQUIRE(recipe, stride > 0 && dilation > 0, "a stride or a dilation must be 1 or more");
    /* ggml rounds toward zero, so it gives one place to a window that overhangs by less than a stride. */
    int64_t count = (size + 2 * (int64_t)padding - dilation * (window - 1) - 1) / stride + 1;
    REQUIRE(recipe, count > 0, "the kernel is larger than the padded input");
    return count;
}

struct ggml_tensor *ggscope_apply(struct ggscope_recipe *recipe, struct ggml_tensor *a)
{
    typedef struct ggml_tensor *(*builder)(struct ggml_context *, struct ggml_tensor *);
    return ((builder)ggscope_op_builder_at(recipe->ggml, recipe->op->function))(recipe->context, a);
}

struct ggml_tensor *ggscope_apply_pair(struct ggscope_recipe *recipe, struct ggml_tensor *a, struct ggml_tensor *b)
{
    typedef struct ggml_tensor *(*builder)(struct ggml_context *, struct ggml_tensor *, struct ggml_tensor *);
    return ((builder)ggscope_op_builder_at(recipe->ggml, recipe->op->function))(recipe->context, a, b);
}

struct ggml_tensor *ggscope_build_plain(struct ggscope_recipe *recipe)
{
    return ggscope_apply(recipe, ggscope_make_input(recipe, ONES));
}
