/* Faults of a chosen size in a result, for measuring how small a fault a tester finds. module.h lists them. */
#include "module.h"

#include "base/hash.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

static const struct test_ggml *const ggml = &ggscope_test_ggml;

/* A result's elements in logical order. */
struct result {
    float *values;
    int64_t count;
    int64_t row_length;
    double rms; /* of the finite ones */
    uint64_t random;
};

/* Of the block that starts with this element. */
static char *address_of(const struct ggml_tensor *node, int64_t index, int64_t block)
{
    char *at = node->data;
    for (int axis = 0; axis < 4; index /= node->ne[axis++])
        at += (size_t)(index % node->ne[axis] / (axis == 0 ? block : 1)) * node->nb[axis];
    return at;
}

static double rms_of(const float *values, int64_t count)
{
    double squares = 0;
    double finite = 0;
    for (int64_t i = 0; i < count; i++) {
        squares += fabsf(values[i]) < 1e30F ? (double)values[i] * values[i] : 0;
        finite += fabsf(values[i]) < 1e30F;
    }
    return sqrt(squares / fmax(finite, 1));
}

static int64_t pick(struct result *result, int64_t count)
{
    return (int64_t)(ggscope_random(&result->random) % (uint64_t)count);
}

/* Of an element that is not zero, if there is one: a fault that changes nothing cannot be found. */
static int64_t pick_place(struct result *result)
{
    int64_t place = pick(result, result->count);
    for (int64_t i = 0; i < result->count && !isnormal(result->values[place]); i++)
        place = (place + 1) % result->count;
    return place;
}

static float *pick_row(struct result *result)
{
    return result->values + pick_place(result) / result->row_length * result->row_length;
}

/* Adds `size` with a random sign to every `step`th value. */
static void disturb(struct result *result, float *values, int64_t count, int64_t step, double size)
{
    for (int64_t i = 0; i < count; i += step)
        values[i] += (float)(pick(result, 2) ? size : -size);
}

static void swap_rows(struct result *result)
{
    float *row = pick_row(result);
    float *other =
        row == result->values ? result->values + result->count - result->row_length : row - result->row_length;
    for (int64_t i = 0; i < result->row_length; i++) {
        float value = row[i];
        row[i] = other[i];
        other[i] = value;
    }
}

static void keep_bits(struct result *result, int bits)
{
    for (int64_t i = 0; i < result->count; i++) {
        int exponent;
        float scaled = ldexpf(frexpf(result->values[i], &exponent), bits);
        result->values[i] = ldexpf(rintf(scaled), exponent - bits);
    }
}

static void distort(struct result *result, const char *kind, double size)
{
    float *values = result->values;
    int64_t count = result->count;
    int64_t length = result->row_length;
    if (strcmp(kind, "scale") == 0 || strcmp(kind, "rowscale") == 0) {
        float *first = kind[0] == 's' ? values : pick_row(result);
        for (int64_t i = 0; i < (kind[0] == 's' ? count : length); i++)
            first[i] = (float)(first[i] * (1 + size));
    } else if (strcmp(kind, "bias") == 0) {
        for (int64_t i = 0; i < count; i++)
            values[i] += (float)(size * result->rms);
    } else if (strcmp(kind, "noise") == 0) {
        disturb(result, values, count, 1, size * result->rms);
    } else if (strcmp(kind, "row") == 0) {
        disturb(result, pick_row(result), length, 1, size * result->rms);
    } else if (strcmp(kind, "column") == 0) {
        int64_t column = pick(result, length);
        disturb(result, values + column, count - column, length, size * result->rms);
    } else if (strcmp(kind, "point") == 0) {
        disturb(result, values + pick_place(result), 1, 1, size * result->rms);
    } else if (strcmp(kind, "zeros") == 0) {
        int64_t run = (double)count < size ? count : (int64_t)size;
        int64_t first = pick_place(result);
        memset(values + (first < count - run ? first : count - run), 0, (size_t)run * sizeof *values);
    } else if (strcmp(kind, "clip") == 0) {
        for (int64_t i = 0; i < count; i++)
            if (isfinite(values[i]) && fabsf(values[i]) > size * result->rms)
                values[i] = (float)copysign(size * result->rms, values[i]);
    } else if (strcmp(kind, "swap") == 0) {
        swap_rows(result);
    } else {
        keep_bits(result, (int)size);
    }
}

void ggscope_test_distort(struct ggml_tensor *node, const char *kind, double size)
{
    const struct ggml_type_traits *traits = ggml->get_type_traits(node->type);
    bool is_f32 = node->type == GGSCOPE_TYPE_F32;
    struct result result = { .count = ggml->nelements(node), .row_length = node->ne[0] };
    const int64_t block = traits->blck_size;
    /* The smallest IQ types are quantised through tables that nobody has made here. */
    bool needs_tables = strncmp(traits->type_name, "iq", 2) == 0 && traits->type_name[2] < '4';
    if ((!is_f32 && (!traits->to_float || !traits->from_float_ref || needs_tables)) ||
        !(result.values = calloc((size_t)result.count, sizeof(float))))
        return;
    for (int64_t i = 0; i < result.count; i += block) {
        if (is_f32)
            memcpy(&result.values[i], address_of(node, i, block), sizeof(float));
        else
            traits->to_float(address_of(node, i, block), &result.values[i], block);
    }
    result.rms = rms_of(result.values, result.count);
    /* Other inputs move the fault to another place. */
    memcpy(&result.random, &result.rms, sizeof result.random);
    distort(&result, kind, size);
    for (int64_t i = 0; i < result.count; i += block) {
        if (is_f32)
            memcpy(address_of(node, i, block), &result.values[i], sizeof(float));
        else
            traits->from_float_ref(&result.values[i], address_of(node, i, block), block);
    }
    free(result.values);
}
