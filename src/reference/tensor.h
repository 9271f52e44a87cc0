/* A tensor in host memory, read and written as doubles whatever its type and strides. */
#ifndef GGSCOPE_REFERENCE_TENSOR_H
#define GGSCOPE_REFERENCE_TENSOR_H

#include "reference/pages.h"

#define GGSCOPE_MAX_BLOCK 256

enum ggscope_encoding {
    GGSCOPE_F32,
    GGSCOPE_F16,
    GGSCOPE_BF16,
    GGSCOPE_F64,
    GGSCOPE_I8,
    GGSCOPE_I16,
    GGSCOPE_I32,
    GGSCOPE_I64,
    GGSCOPE_BLOCKS /* any other type, which ggml converts */
};

struct ggscope_type {
    enum ggscope_encoding encoding;
    int number;
    int64_t block;        /* elements in a block, 1 for a plain type */
    size_t size;          /* bytes in a block */
    bool has_offset;      /* kernels may take a block's numbers as unsigned, and subtract an offset afterwards */
    bool has_fixed_scale; /* a block's scale follows directly from its values, and is not searched for */
    bool has_minimum;     /* of those, the ones whose blocks also store their lowest value */
    /* For GGSCOPE_BLOCKS. Either is NULL where ggml lacks it; `encode` also where it would first search a codebook. */
    void (*decode)(const void *, float *, int64_t);
    void (*encode)(const float *, void *, int64_t);
};

bool ggscope_type_find(const struct ggscope_ggml *ggml, const char *name, struct ggscope_type *out);
bool ggscope_type_is_integer(const struct ggscope_type *type);
bool ggscope_type_can_read(const struct ggscope_type *type);
bool ggscope_type_can_write(const struct ggscope_type *type);
/* Packs whole blocks. Integers are truncated, as ggml's casts are. */
void ggscope_type_encode(const struct ggscope_type *type, const double *values, int64_t count, char *out);

/* An index is an array of four. A read outside the shape gives 0 and sets `read_outside`, since ggml's builders accept
 * some operands that do not fit each other. */
struct ggscope_tensor {
    char *data; /* NULL for a source that is absent */
    struct ggscope_type type;
    int64_t ne[4];
    size_t nb[4];
    bool packed;
    bool read_outside;
    struct ggscope_pages *pages; /* if `data` is filled only as it is read */
    const char *decoded_from;
    float decoded[GGSCOPE_MAX_BLOCK];
};

#define GGSCOPE_INDEX(...) ((const int64_t[4]){ __VA_ARGS__ })
#define GGSCOPE_AT(tensor, ...) ggscope_tensor_get((tensor), GGSCOPE_INDEX(__VA_ARGS__))

/* False if the build has no such type, or rows are not whole blocks. */
bool ggscope_tensor_init(struct ggscope_tensor *tensor, const struct ggscope_ggml *ggml,
                         const struct ggscope_layout *layout, const void *data);
/* Gives a tensor the strides of a new one of its type and shape, and returns its bytes. */
size_t ggscope_tensor_pack(struct ggscope_tensor *tensor);
/* Bytes from the first element to the end of the last. */
size_t ggscope_tensor_span(const struct ggscope_tensor *tensor);

static inline int64_t ggscope_min(int64_t a, int64_t b)
{
    return a < b ? a : b;
}

static inline int64_t ggscope_max(int64_t a, int64_t b)
{
    return a > b ? a : b;
}

static inline int64_t ggscope_tensor_rows(const struct ggscope_tensor *tensor)
{
    return tensor->ne[1] * tensor->ne[2] * tensor->ne[3];
}

static inline int64_t ggscope_tensor_elements(const struct ggscope_tensor *tensor)
{
    return tensor->ne[0] * ggscope_tensor_rows(tensor);
}

/* An element's place in logical order, and back. */
static inline int64_t ggscope_tensor_place(const struct ggscope_tensor *tensor, const int64_t *at)
{
    return at[0] + tensor->ne[0] * (at[1] + tensor->ne[1] * (at[2] + tensor->ne[2] * at[3]));
}

void ggscope_tensor_locate(const struct ggscope_tensor *tensor, int64_t place, int64_t *at);

/* Moves to the same column of the next row; false after the last row. */
static inline bool ggscope_tensor_next_row(const struct ggscope_tensor *tensor, int64_t *at)
{
    for (int axis = 1; axis < 4; axis++) {
        if (++at[axis] < tensor->ne[axis])
            return true;
        at[axis] = 0;
    }
    return false;
}

/* Of the block that holds the element. Unchecked. */
static inline char *ggscope_tensor_address(const struct ggscope_tensor *tensor, const int64_t *at)
{
    size_t column = (size_t)(tensor->type.block == 1 ? at[0] : at[0] / tensor->type.block);
    return tensor->data + column * tensor->nb[0] + (size_t)at[1] * tensor->nb[1] + (size_t)at[2] * tensor->nb[2] +
           (size_t)at[3] * tensor->nb[3];
}

double ggscope_tensor_get(struct ggscope_tensor *tensor, const int64_t *at);
/* Reads `count` elements from `at` onwards along one axis. */
void ggscope_tensor_line(struct ggscope_tensor *tensor, const int64_t *at, int axis, int64_t count, double *out);
/* Reads in logical order, across rows. */
void ggscope_tensor_flat(struct ggscope_tensor *tensor, int64_t place, int64_t count, double *out);
/* The same from `at` onwards in f32, which holds every value of the float and quantised types but f64. */
void ggscope_tensor_floats(struct ggscope_tensor *tensor, const int64_t *at, int64_t count, float *out);
/* Writes whole blocks within a row. Unchecked. */
void ggscope_tensor_write(struct ggscope_tensor *tensor, const int64_t *at, int64_t count, const double *values);

#endif
