/* Substitutes for ggml's functions that walk or empty a context, and for its shorthands that make a tensor. ggml itself
 * still makes each one. */
#include <string.h>

#include "ggml/embedded.h"

/* struct ggml_object, which comes before each thing in a context. */
struct object {
    size_t offset, size;
    struct object *next;
    int type;
};

/* struct ggml_context */
struct context {
    size_t size;
    char *memory;
    bool owns_memory, no_alloc;
    int object_count;
    struct object *first, *last;
};

static struct {
    struct ggml_tensor *(*dup_tensor)(struct context *, const struct ggml_tensor *);
    size_t object_size;
    int tensor_type; /* of its object */
    int has_layout, can_make;
} found;

static void reset(struct context *context)
{
    context->object_count = 0;
    context->first = context->last = NULL;
}

static size_t used_mem(const struct context *context)
{
    return context->last ? context->last->offset + context->last->size : 0;
}

static size_t get_mem_size(const struct context *context)
{
    return context->size;
}

static struct ggml_tensor *tensor_from(const struct context *context, const struct object *object)
{
    while (object && object->type != found.tensor_type)
        object = object->next;
    return object ? (void *)(context->memory + object->offset) : NULL;
}

static struct ggml_tensor *get_first_tensor(const struct context *context)
{
    return tensor_from(context, context->first);
}

static struct ggml_tensor *get_next_tensor(const struct context *context, const struct ggml_tensor *tensor)
{
    const struct object *object = (const void *)((const char *)tensor - found.object_size);
    return tensor_from(context, object->next);
}

static struct ggml_tensor *new_tensor_4d(struct context *context, int type, int64_t a, int64_t b, int64_t c, int64_t d)
{
    return found.dup_tensor(context, &(struct ggml_tensor){ .type = type, .ne = { a, b, c, d } });
}

static struct ggml_tensor *new_tensor_2d(struct context *context, int type, int64_t a, int64_t b)
{
    return new_tensor_4d(context, type, a, b, 1, 1);
}

static struct ggml_tensor *new_tensor_1d(struct context *context, int type, int64_t a)
{
    return new_tensor_4d(context, type, a, 1, 1, 1);
}

static struct ggml_tensor *new_tensor(struct context *context, int type, int dimensions, const int64_t *sizes)
{
    int64_t ne[4] = { 1, 1, 1, 1 };
    memcpy(ne, sizes, (size_t)dimensions * sizeof *ne);
    return new_tensor_4d(context, type, ne[0], ne[1], ne[2], ne[3]);
}

static void set_output(struct ggml_tensor *tensor)
{
    tensor->flags |= GGSCOPE_FLAG_OUTPUT;
}

static void set_param(struct ggml_tensor *tensor)
{
    tensor->flags |= GGSCOPE_FLAG_PARAM;
}

void ggscope_context_substitutes_check(const struct ggscope_embedded *embedded, struct ggml_context *context,
                                       struct ggml_tensor *first, struct ggml_tensor *second)
{
    const struct context *fields = (const void *)context;
    memset(&found, 0, sizeof found);
    found.dup_tensor = ggscope_embedded_address(embedded, "ggml_dup_tensor");
    found.can_make = context && found.dup_tensor;
    /* Pointers are compared before any is followed. */
    if (!context || fields->object_count != 2 || (char *)fields->first != fields->memory)
        return;
    found.object_size = (uintptr_t)first - (uintptr_t)fields->first;
    if (found.object_size < sizeof(struct object) || found.object_size > 2 * sizeof(struct object) ||
        (uintptr_t)fields->last != (uintptr_t)second - found.object_size)
        return;
    found.tensor_type = fields->first->type;
    found.has_layout = fields->first->next == fields->last && !fields->last->next &&
                       get_first_tensor(fields) == first && get_next_tensor(fields, first) == second;
}

const struct ggscope_substitute ggscope_context_substitutes[] = {
    GGSCOPE_SUBSTITUTE(reset, &found.has_layout),           GGSCOPE_SUBSTITUTE(used_mem, &found.has_layout),
    GGSCOPE_SUBSTITUTE(get_mem_size, &found.has_layout),    GGSCOPE_SUBSTITUTE(get_first_tensor, &found.has_layout),
    GGSCOPE_SUBSTITUTE(get_next_tensor, &found.has_layout), GGSCOPE_SUBSTITUTE(new_tensor, &found.can_make),
    GGSCOPE_SUBSTITUTE(new_tensor_1d, &found.can_make),     GGSCOPE_SUBSTITUTE(new_tensor_2d, &found.can_make),
    GGSCOPE_SUBSTITUTE(new_tensor_4d, &found.can_make),     GGSCOPE_SUBSTITUTE(set_output, &found.has_layout),
    GGSCOPE_SUBSTITUTE(set_param, &found.has_layout),       { 0 },
};
