/* A node from its text, with host memory for its storages and its output, for the tests of the reference. */
#ifndef GGSCOPE_TESTS_REFERENCE_SUBJECT_H
#define GGSCOPE_TESTS_REFERENCE_SUBJECT_H

#include "harness.h"

#include "base/array.h"
#include "reference/state.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

struct subject {
    struct ggscope_node node;
    struct ggscope_reference *reference;
    struct ggscope_operands operands;
    struct ggscope_tensor output; /* in a copy of dst's storage */
    char *output_storage;
};

static inline struct ggscope_tensor subject_source(struct subject *subject, int source)
{
    struct ggscope_tensor tensor;
    struct ggscope_error err;
    assert_ok(ggscope_reference_view(subject->reference, &subject->operands, &subject->node.src[source], &tensor, &err),
              &err);
    return tensor;
}

static inline struct ggscope_node parse_node(const char *op, const char *params)
{
    struct ggscope_node node;
    struct ggscope_error err;
    assert_ok(ggscope_node_parse(op, params, &node, &err), &err);
    return node;
}

static inline void subject_open_node(struct subject *subject, const struct ggscope_node *node, uint64_t seed)
{
    const struct ggscope_ggml *ggml = &harness_build()->ggml;
    struct ggscope_error err;
    *subject = (struct subject){ .reference = ggscope_reference_new(ggml), .operands.node = &subject->node };
    subject->node = *node;
    for (uint32_t i = 0; i < GGSCOPE_MAX_STORAGES; i++) {
        size_t size = ggscope_reference_storage_size(ggml, &subject->node, i);
        subject->operands.storage[i] = (struct ggscope_storage){ size ? malloc(size) : NULL, .size = size };
    }
    assert_ok(ggscope_reference_fill(subject->reference, &subject->operands, seed, &err), &err);

    const struct ggscope_storage *storage = &subject->operands.storage[subject->node.dst.storage];
    subject->output_storage = malloc(storage->size + 1);
    assert_non_null(subject->output_storage);
    if (storage->bytes)
        memcpy(subject->output_storage, storage->bytes, storage->size);
    assert_true(ggscope_tensor_init(&subject->output, ggml, &subject->node.dst,
                                    subject->output_storage + subject->node.dst.offset));
}

static inline void subject_open(struct subject *subject, const char *op, const char *params, uint64_t seed)
{
    struct ggscope_node node = parse_node(op, params);
    subject_open_node(subject, &node, seed);
}

static inline void subject_close(struct subject *subject)
{
    for (size_t i = 0; i < GGSCOPE_MAX_STORAGES; i++)
        free(subject->operands.storage[i].bytes);
    free(subject->output_storage);
    ggscope_reference_free(subject->reference);
}

static inline void subject_compute(struct subject *subject)
{
    struct ggscope_error err;
    assert_ok(ggscope_reference_compute(subject->reference, &subject->operands, subject->output.data, &err), &err);
    subject->output.decoded_from = NULL;
}

static inline struct ggscope_reference_verdict subject_judge(struct subject *subject, uint64_t budget)
{
    struct ggscope_reference_verdict verdict;
    struct ggscope_error err;
    assert_ok(ggscope_reference_judge(subject->reference, &subject->operands, subject->output.data, budget, 1, &verdict,
                                      &err),
              &err);
    return verdict;
}

static inline double get_flat(struct ggscope_tensor *tensor, int64_t place)
{
    double value;
    ggscope_tensor_flat(tensor, place, 1, &value);
    return value;
}

static inline void set_flat(struct ggscope_tensor *tensor, int64_t place, double value)
{
    int64_t at[4];
    ggscope_tensor_locate(tensor, place, at);
    ggscope_tensor_write(tensor, at, 1, &value);
}

/* Sets elements in logical order from numbers separated by spaces, and returns what follows them and their "|". */
static inline const char *set_from_text(struct ggscope_tensor *tensor, const char *text)
{
    for (int64_t i = 0; i < ggscope_tensor_elements(tensor); i++) {
        char *end;
        set_flat(tensor, i, strtod(text, &end));
        assert_ptr_not_equal(end, text);
        text = end;
    }
    return text + strspn(text, " |");
}

#endif
