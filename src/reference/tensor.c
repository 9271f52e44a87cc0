#include "reference/tensor.h"

#include "base/array.h"
#include "node/op_list.h"
#include "reference/vector.h"

#include <math.h>
#include <string.h>

static uint32_t bits_of(float value)
{
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static float float_of(uint32_t bits)
{
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

/* No step makes a subnormal float: they are slow, and a backend may have set this thread to flush them. There is no
 * branch either, so that loops over it are vectorised. */
static inline float from_f16(uint16_t half)
{
    int32_t magnitude = half & 0x7fff;
    uint32_t is_subnormal = -(uint32_t)(magnitude < 0x400);
    uint32_t is_not_finite = -(uint32_t)(magnitude >= 0x7c00);
    uint32_t normal = (((uint32_t)magnitude << 13) + (112U << 23)) | (is_not_finite & 0x7f800000U);
    uint32_t subnormal = bits_of((float)magnitude * 0x1p-24F);
    return float_of((normal & ~is_subnormal) | (subnormal & is_subnormal) | (uint32_t)(half & 0x8000U) << 16);
}

static inline float from_bf16(uint16_t half)
{
    return float_of((uint32_t)half << 16);
}

/* Drops low bits, rounding to the nearest and a tie to even. */
static uint32_t round_off(uint32_t bits, int dropped)
{
    return (bits + (1U << (dropped - 1)) - 1 + ((bits >> dropped) & 1)) >> dropped;
}

static uint16_t to_f16(double value)
{
    float size = fabsf((float)value);
    uint32_t magnitude = 0x7e00;
    if (size < 0x1p-14F)
        magnitude = (uint32_t)lrintf(size * 0x1p24F);
    else if (size < 0x1p16F)
        magnitude = round_off(bits_of(size) - (112U << 23), 13);
    else if (!isnan(size))
        magnitude = 0x7c00;
    return (uint16_t)(magnitude | (signbit(value) ? 0x8000U : 0));
}

static uint16_t to_bf16(double value)
{
    return (uint16_t)(isnan(value) ? 0x7fc0 : round_off(bits_of((float)value), 16));
}

static int64_t to_integer(double value)
{
    return fabs(value) < 0x1p63 ? (int64_t)value : 0;
}

bool ggscope_type_find(const struct ggscope_ggml *ggml, const char *name, struct ggscope_type *out)
{
    static const char *const plain[] = { "f32", "f16", "bf16", "f64", "i8", "i16", "i32", "i64" };
    int number = ggscope_ggml_find_type(ggml, name);
    if (number < 0)
        return false;

    const struct ggml_type_traits *traits = ggml->get_type_traits(number);
    size_t encoding = 0;
    while (encoding < GGSCOPE_COUNT(plain) && strcmp(plain[encoding], name) != 0)
        encoding++;
    bool has_codebook = strncmp(name, "iq", 2) == 0 && name[2] < '4';
    bool has_blocks = encoding == GGSCOPE_BLOCKS;
    *out = (struct ggscope_type){
        .has_offset = has_blocks && !ggscope_op_list_has("q8_0 q3_K q6_K iq4_nl iq4_xs mxfp4", name),
        .has_fixed_scale = has_blocks && ggscope_op_list_has("q1_0 q2_0 q4_0 q4_1 q5_0 q5_1 q8_0 tq1_0 tq2_0", name),
        .has_minimum = has_blocks && ggscope_op_list_has("q4_1 q5_1", name),
        .encoding = (enum ggscope_encoding)encoding,
        .number = number,
        .block = traits->blck_size,
        .size = traits->type_size,
        .decode = traits->to_float,
        .encode = has_codebook ? NULL : traits->from_float_ref,
    };
    return out->block >= 1 && out->block <= GGSCOPE_MAX_BLOCK && out->size <= sizeof(float) * GGSCOPE_MAX_BLOCK;
}

bool ggscope_type_is_integer(const struct ggscope_type *type)
{
    return type->encoding >= GGSCOPE_I8 && type->encoding <= GGSCOPE_I64;
}

bool ggscope_type_can_read(const struct ggscope_type *type)
{
    return type->encoding != GGSCOPE_BLOCKS || type->decode;
}

bool ggscope_type_can_write(const struct ggscope_type *type)
{
    return type->encoding != GGSCOPE_BLOCKS || type->encode;
}

#define PLAIN_ENCODINGS(X)                        \
    X(GGSCOPE_F32, float, (double), (float))      \
    X(GGSCOPE_F16, uint16_t, from_f16, to_f16)    \
    X(GGSCOPE_BF16, uint16_t, from_bf16, to_bf16) \
    X(GGSCOPE_F64, double, (double), (double))    \
    X(GGSCOPE_I8, int8_t, (double), to_integer)   \
    X(GGSCOPE_I16, int16_t, (double), to_integer) \
    X(GGSCOPE_I32, int32_t, (double), to_integer) \
    X(GGSCOPE_I64, int64_t, (double), to_integer)

/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define DECODE(encoding, stored, widen, narrow)                           \
    case encoding:                                                        \
        for (int64_t i = 0; stride == sizeof(stored) && i < count; i++) { \
            stored item;                                                  \
            memcpy(&item, from + (size_t)i * sizeof item, sizeof item);   \
            out[i] = widen(item);                                         \
        }                                                                 \
        for (int64_t i = 0; stride != sizeof(stored) && i < count; i++) { \
            stored item;                                                  \
            memcpy(&item, from + (size_t)i * stride, sizeof item);        \
            out[i] = widen(item);                                         \
        }                                                                 \
        break;

#define DECODE_ONE(encoding, stored, widen, narrow) \
    case encoding: {                                \
        stored item;                                \
        memcpy(&item, from, sizeof item);           \
        return widen(item);                         \
    }

#define ENCODE(encoding, stored, widen, narrow)                   \
    case encoding:                                                \
        for (int64_t i = 0; i < count; i++) {                     \
            stored item = (stored)narrow(values[i]);              \
            memcpy(out + (size_t)i * stride, &item, sizeof item); \
        }                                                         \
        break;
/* NOLINTEND(bugprone-macro-parentheses) */

GGSCOPE_VECTORISED static void decode_plain(enum ggscope_encoding encoding, const char *restrict from, size_t stride,
                                            int64_t count, double *restrict out)
{
    switch (encoding) {
        PLAIN_ENCODINGS(DECODE)
    case GGSCOPE_BLOCKS:
        memset(out, 0, (size_t)count * sizeof *out);
    }
}

GGSCOPE_VECTORISED static void decode_floats(enum ggscope_encoding encoding, const char *restrict from, size_t stride,
                                             int64_t count, float *restrict out)
{
    switch (encoding) {
        PLAIN_ENCODINGS(DECODE) /* NOLINT(bugprone-narrowing-conversions) */
    case GGSCOPE_BLOCKS:
        memset(out, 0, (size_t)count * sizeof *out);
    }
}

static inline double decode_one(enum ggscope_encoding encoding, const char *from)
{
    switch (encoding) {
        PLAIN_ENCODINGS(DECODE_ONE)
    case GGSCOPE_BLOCKS:
        break;
    }
    return 0;
}

static void encode_strided(const struct ggscope_type *type, const double *values, int64_t count, char *out,
                           size_t stride)
{
    switch (type->encoding) {
        PLAIN_ENCODINGS(ENCODE)
    case GGSCOPE_BLOCKS:
        for (int64_t first = 0; first < count; first += type->block, out += stride) {
            float block[GGSCOPE_MAX_BLOCK];
            for (int64_t i = 0; i < type->block; i++)
                block[i] = (float)values[first + i];
            memset(out, 0, type->size);
            if (type->encode)
                type->encode(block, out, type->block);
        }
    }
}

void ggscope_type_encode(const struct ggscope_type *type, const double *values, int64_t count, char *out)
{
    encode_strided(type, values, count, out, type->size);
}

bool ggscope_tensor_init(struct ggscope_tensor *tensor, const struct ggscope_ggml *ggml,
                         const struct ggscope_layout *layout, const void *data)
{
    if (!ggscope_type_find(ggml, layout->type, &tensor->type) || layout->ne[0] % tensor->type.block != 0)
        return false;

    tensor->data = (char *)data;
    tensor->read_outside = false;
    tensor->decoded_from = NULL;
    tensor->pages = NULL;
    tensor->packed = true;
    size_t packed_stride = tensor->type.size;
    for (int axis = 0; axis < 4; axis++) {
        if (layout->ne[axis] < 0)
            return false;
        tensor->ne[axis] = layout->ne[axis];
        tensor->nb[axis] = layout->nb[axis];
        if (layout->ne[axis] != 1 && layout->nb[axis] != packed_stride)
            tensor->packed = false;
        packed_stride *= (size_t)(axis == 0 ? layout->ne[0] / tensor->type.block : layout->ne[axis]);
    }
    return true;
}

size_t ggscope_tensor_pack(struct ggscope_tensor *tensor)
{
    size_t size = tensor->type.size;
    for (int axis = 0; axis < 4; axis++) {
        tensor->nb[axis] = size;
        size *= (size_t)(axis == 0 ? tensor->ne[0] / tensor->type.block : tensor->ne[axis]);
    }
    tensor->packed = true;
    tensor->pages = NULL;
    tensor->decoded_from = NULL;
    return size;
}

size_t ggscope_tensor_span(const struct ggscope_tensor *tensor)
{
    if (ggscope_tensor_elements(tensor) == 0)
        return 0;
    size_t span = tensor->type.size + (size_t)(tensor->ne[0] / tensor->type.block - 1) * tensor->nb[0];
    for (int axis = 1; axis < 4; axis++)
        span += (size_t)(tensor->ne[axis] - 1) * tensor->nb[axis];
    return span;
}

void ggscope_tensor_locate(const struct ggscope_tensor *tensor, int64_t place, int64_t *at)
{
    for (int axis = 0; axis < 3; axis++) {
        int64_t size = ggscope_max(tensor->ne[axis], 1);
        at[axis] = place % size;
        place /= size;
    }
    at[3] = place;
}

static inline bool holds(const struct ggscope_tensor *tensor, const int64_t *at)
{
    return tensor->data && (uint64_t)at[0] < (uint64_t)tensor->ne[0] && (uint64_t)at[1] < (uint64_t)tensor->ne[1] &&
           (uint64_t)at[2] < (uint64_t)tensor->ne[2] && (uint64_t)at[3] < (uint64_t)tensor->ne[3];
}

static void stray(struct ggscope_tensor *tensor, int64_t count, double *out)
{
    tensor->read_outside = true;
    memset(out, 0, (size_t)count * sizeof *out);
}

/* Returns `address`, where `count` blocks that are `stride` apart can now be read. */
static inline const char *fetch(const struct ggscope_tensor *tensor, const char *address, int64_t count, size_t stride)
{
    if (tensor->pages && count > 0)
        ggscope_pages_need(tensor->pages, address, (size_t)(count - 1) * stride + tensor->type.size);
    return address;
}

static const float *decode_block(struct ggscope_tensor *tensor, const char *address)
{
    if (address != tensor->decoded_from)
        tensor->type.decode(fetch(tensor, address, 1, 0), tensor->decoded, tensor->type.block);
    tensor->decoded_from = address;
    return tensor->decoded;
}

double ggscope_tensor_get(struct ggscope_tensor *tensor, const int64_t *at)
{
    double value = 0;
    if (!holds(tensor, at))
        tensor->read_outside = true;
    else if (tensor->type.encoding == GGSCOPE_BLOCKS)
        value = decode_block(tensor, ggscope_tensor_address(tensor, at))[at[0] % tensor->type.block];
    else
        value = decode_one(tensor->type.encoding, fetch(tensor, ggscope_tensor_address(tensor, at), 1, 0));
    return value;
}

static void read_blocks(struct ggscope_tensor *tensor, const int64_t *at, int64_t count, double *out)
{
    const char *address = ggscope_tensor_address(tensor, at);
    for (int64_t skip = at[0] % tensor->type.block; count > 0; skip = 0, address += tensor->nb[0]) {
        const float *block = decode_block(tensor, address) + skip;
        int64_t taken = ggscope_min(count, tensor->type.block - skip);
        for (int64_t i = 0; i < taken; i++)
            out[i] = block[i];
        out += taken;
        count -= taken;
    }
}

void ggscope_tensor_line(struct ggscope_tensor *tensor, const int64_t *at, int axis, int64_t count, double *out)
{
    if (count <= 0)
        return;
    if (!holds(tensor, at) || count > tensor->ne[axis] - at[axis]) {
        stray(tensor, count, out);
    } else if (tensor->type.encoding != GGSCOPE_BLOCKS) {
        size_t stride = tensor->nb[axis];
        decode_plain(tensor->type.encoding, fetch(tensor, ggscope_tensor_address(tensor, at), count, stride), stride,
                     count, out);
    } else if (axis == 0) {
        read_blocks(tensor, at, count, out);
    } else {
        int64_t next[4] = { at[0], at[1], at[2], at[3] };
        for (int64_t i = 0; i < count; i++, next[axis]++)
            out[i] = ggscope_tensor_get(tensor, next);
    }
}

void ggscope_tensor_flat(struct ggscope_tensor *tensor, int64_t place, int64_t count, double *out)
{
    if (!tensor->data || place < 0 || count > ggscope_tensor_elements(tensor) - place) {
        stray(tensor, count, out);
        return;
    }
    if (tensor->packed && tensor->type.encoding != GGSCOPE_BLOCKS) {
        size_t size = tensor->type.size;
        decode_plain(tensor->type.encoding, fetch(tensor, tensor->data + (size_t)place * size, count, size), size,
                     count, out);
        return;
    }

    int64_t at[4];
    ggscope_tensor_locate(tensor, place, at);
    while (count > 0) {
        int64_t taken = ggscope_min(count, tensor->ne[0] - at[0]);
        ggscope_tensor_line(tensor, at, 0, taken, out);
        out += taken;
        count -= taken;
        at[0] = 0;
        ggscope_tensor_next_row(tensor, at);
    }
}

static void read_floats(struct ggscope_tensor *tensor, const int64_t *at, int64_t count, float *out)
{
    const struct ggscope_type *type = &tensor->type;
    const char *address = ggscope_tensor_address(tensor, at);
    size_t stride = tensor->packed ? type->size : tensor->nb[0];
    if (type->encoding != GGSCOPE_BLOCKS) {
        decode_floats(type->encoding, fetch(tensor, address, count, stride), stride, count, out);
    } else if (stride == type->size && at[0] % type->block == 0 && count % type->block == 0) {
        type->decode(fetch(tensor, address, count / type->block, stride), out, count);
    } else {
        for (int64_t i = at[0] % type->block, end = i + count; i < end; i++)
            *out++ = decode_block(tensor, address + (size_t)(i / type->block) * stride)[i % type->block];
    }
}

void ggscope_tensor_floats(struct ggscope_tensor *tensor, const int64_t *at, int64_t count, float *out)
{
    if (count <= 0)
        return;
    if (!holds(tensor, at) || count > ggscope_tensor_elements(tensor) - ggscope_tensor_place(tensor, at)) {
        tensor->read_outside = true;
        memset(out, 0, (size_t)count * sizeof *out);
        return;
    }
    int64_t next[4] = { at[0], at[1], at[2], at[3] };
    while (count > 0) {
        int64_t taken = tensor->packed ? count : ggscope_min(count, tensor->ne[0] - next[0]);
        read_floats(tensor, next, taken, out);
        out += taken;
        count -= taken;
        next[0] = 0;
        ggscope_tensor_next_row(tensor, next);
    }
}

void ggscope_tensor_write(struct ggscope_tensor *tensor, const int64_t *at, int64_t count, const double *values)
{
    encode_strided(&tensor->type, values, count, ggscope_tensor_address(tensor, at), tensor->nb[0]);
}
