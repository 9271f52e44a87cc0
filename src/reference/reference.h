/* Seeded inputs for a node, and the judgement of its output against double-precision code of our own. */
#ifndef GGSCOPE_REFERENCE_REFERENCE_H
#define GGSCOPE_REFERENCE_REFERENCE_H

#include "node/node.h"

#define GGSCOPE_MAX_STORAGES (GGSCOPE_MAX_SRC + 1)

/* Set every byte of an output to this before computing. It reads as a NaN that no arithmetic makes, or as -1. */
#define GGSCOPE_POISON_BYTE 0xff

/* Keeps pools of input values and scratch memory from node to node. Use one per thread. */
struct ggscope_reference;

/* NULL if memory ran out. `ggml` must outlive it. */
struct ggscope_reference *ggscope_reference_new(const struct ggscope_ggml *ggml);
void ggscope_reference_free(struct ggscope_reference *reference);

/* The caller's host copy of a tensor that the node's sources view. */
struct ggscope_storage {
    void *bytes;
    size_t size;
};

/* A decoded node and its inputs as they were before it ran, indexed by ggscope_layout.storage. */
struct ggscope_operands {
    const struct ggscope_node *node;
    struct ggscope_storage storage[GGSCOPE_MAX_STORAGES];
};

/* The least size that holds every view of that storage in the node; 0 if there is none, or a type is unknown. */
size_t ggscope_reference_storage_size(const struct ggscope_ggml *ggml, const struct ggscope_node *node,
                                      uint32_t storage);

/* Fills each storage whose `bytes` is not NULL, all `size` bytes of it: sources with values that are valid for the op,
 * the gaps between them with other finite values, and the output with poison unless the op also reads it. An element's
 * value follows from the seed, its source's number, type and shape, and its index, but not from strides, so a
 * contiguous copy of the node gets the same values unless its sources overlap. */
enum ggscope_status ggscope_reference_fill(struct ggscope_reference *reference, const struct ggscope_operands *operands,
                                           uint64_t seed, struct ggscope_error *err);

/* Whether the op may write to this source although it is not the output's storage, as an optimiser does. */
bool ggscope_reference_may_change(const struct ggscope_node *node, int source);

enum ggscope_judgement {
    GGSCOPE_JUDGED_NO_REFERENCE,
    GGSCOPE_JUDGED_PASS,
    GGSCOPE_JUDGED_WRONG
};

struct ggscope_reference_verdict {
    enum ggscope_judgement judgement;
    /* Of the element that came nearest to its tolerance or went furthest past it. Both are relative to the size of that
     * element's terms, and the output is wrong if error > tolerance. NaN and unwritten elements have an infinite error.
     */
    double error;
    double tolerance;
    int64_t worst[4];
    double expected;
    double actual;
    uint64_t total;      /* elements in the output */
    uint64_t checked;    /* of those, compared by value */
    uint64_t wrong;      /* of those, out of tolerance */
    uint64_t not_finite; /* NaN or infinite where they should not be, over the whole output */
    uint64_t unwritten;  /* still poison, over the whole output */
    char detail[256];    /* one line: what is wrong, or why there is no reference; empty for a pass */
};

/* `output` is the address of the result's first element, laid out by dst's strides (dst.offset is not added). `budget`
 * is roughly the multiply-adds to spend, about a nanosecond each; past it, outputs are sampled by `seed`, always with
 * the first and the last. 0 means no limit. Fails only if memory runs out or a storage is too small. */
enum ggscope_status ggscope_reference_judge(struct ggscope_reference *reference,
                                            const struct ggscope_operands *operands, const void *output,
                                            uint64_t budget, uint64_t seed, struct ggscope_reference_verdict *out,
                                            struct ggscope_error *err);

/* Judges `output` against what another backend computed, which has dst's type and shape and is contiguous. There is no
 * reference if `expected` itself holds NaN or poison. */
enum ggscope_status ggscope_reference_compare(struct ggscope_reference *reference, const struct ggscope_node *node,
                                              const void *output, const void *expected,
                                              struct ggscope_reference_verdict *out, struct ggscope_error *err);

/* Writes our own result, rounded to dst's type, where `output` points as for judging: the input of a later node whose
 * predecessor a backend fuses away. GGSCOPE_ERR_MISSING if the node is not covered. */
enum ggscope_status ggscope_reference_compute(struct ggscope_reference *reference,
                                              const struct ggscope_operands *operands, void *output,
                                              struct ggscope_error *err);

#endif
