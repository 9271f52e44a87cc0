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

/* A tensor that owns memory, which the node's tensors view. Give `bytes` or `read`; the rest is optional. */
struct ggscope_storage {
    void *bytes;
    size_t size;
    /* Copies part of the storage, and returns false if it cannot. It is called during the judgement, on that thread,
     * and only for parts that are needed: some rows of a table, the viewed part of a cache, often nothing of a constant
     * weight. So it suits only memory that the node does not overwrite. */
    bool (*read)(void *context, size_t offset, size_t size, void *to);
    void *context;
    /* Tells which storages of a group's steps are the same memory; the owning tensor's address will do. */
    uintptr_t id;
    /* Not 0 if the bytes never change. A product's checksum of them is then kept under this key. */
    uint64_t constant_key;
};

/* What ggscope_reference_fill puts in an op's main source, such as a product's activations or attention's values. */
enum ggscope_input_style {
    GGSCOPE_INPUTS_USUAL,
    GGSCOPE_INPUTS_OUTLIERS, /* one in 256 is over a hundred times larger */
    GGSCOPE_INPUTS_LARGE     /* up to 60,000 or more, just within f16 */
};

/* A decoded node and its inputs as they were before it ran, indexed by ggscope_layout.storage.
 *
 * The result's own storage may be left empty unless the op reads it, which CPY and SET_ROWS do not. If it has `bytes`,
 * a wrong element that still equals them is called unwritten, and SET_ROWS must leave the other rows as they were. */
struct ggscope_operands {
    const struct ggscope_node *node;
    struct ggscope_storage storage[GGSCOPE_MAX_STORAGES];
    enum ggscope_input_style style;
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
    GGSCOPE_JUDGED_NO_REFERENCE, /* also for a result that differs when an input already held NaN or infinity */
    GGSCOPE_JUDGED_PASS,
    GGSCOPE_JUDGED_WRONG
};

/* What the device did wrong. */
enum ggscope_fault {
    GGSCOPE_FAULT_NONE,
    GGSCOPE_FAULT_VALUES,
    GGSCOPE_FAULT_UNWRITTEN,
    GGSCOPE_FAULT_F16_OVERFLOW, /* infinity, NaN or a clamp, where an input, a partial sum or the result nears 65504 */
    GGSCOPE_FAULT_NOT_FINITE    /* any other NaN or infinity that the reference does not have */
};

/* "wrong values", "unwritten output", "overflow of f16", "NaN or infinity"; "" for none. */
const char *ggscope_fault_name(enum ggscope_fault fault);

/* Why a result holds NaN or infinity through no fault of the device. A mask's -infinity does not count. */
enum ggscope_not_finite {
    GGSCOPE_FINITE,
    GGSCOPE_NOT_FINITE_INPUT,  /* inherited */
    GGSCOPE_NOT_FINITE_RESULT, /* the inputs are finite and the true result is not, as with 0/0 */
    GGSCOPE_NOT_FINITE_IN_TYPE /* the true result is finite, and too large for the output's type */
};

struct ggscope_reference_verdict {
    enum ggscope_judgement judgement;
    enum ggscope_fault fault;
    enum ggscope_not_finite excuse;
    size_t step; /* of a group: the one that the figures and the detail are about */
    /* Of the element that came nearest to its tolerance or went furthest past it, relative to that element's size; or
     * of the scale, bias or error energy, if only that is out of tolerance. The output is wrong if error > tolerance.
     * NaN and unwritten elements have an infinite error. */
    double error;
    double tolerance;
    int64_t worst[4];
    double expected;
    double actual;
    double largest_input; /* in magnitude, constants apart; set with a NaN, an infinity or an overflow */
    uint64_t total;       /* elements that the node writes */
    uint64_t checked;     /* of those, compared one by one */
    uint64_t checksummed; /* of the others, covered by a checksum */
    uint64_t wrong;       /* of the checked, out of tolerance */
    uint64_t not_finite;  /* NaN or infinite where they should not be, over the whole output */
    uint64_t unwritten;   /* over the whole output */
    char detail[256];     /* one line: what is wrong, or why there is no reference; empty for a pass */
};

/* The checksums of constant weights, a sixteenth of a byte for each weight. Threads may share one. */
struct ggscope_checksums;

/* NULL if memory ran out. Start a new one if a key comes to stand for other bytes. */
struct ggscope_checksums *ggscope_checksums_new(void);
void ggscope_checksums_free(struct ggscope_checksums *checksums);

/* All zeros compares every output, and takes the inputs for a real program's. Work is counted in rough nanoseconds. */
struct ggscope_reference_options {
    /* A product or convolution that would cost more is covered by checksums, and compared one by one only where they
     * look wrong. 0 never uses a checksum; 1 does wherever it saves work. */
    uint64_t checksum_above;
    /* What would still cost more than this is only sampled, always with its first and last outputs. 0 is no limit. */
    uint64_t sample_above;
    uint64_t seed;                       /* of samples and checksums */
    bool is_seeded;                      /* the inputs came from ggscope_reference_fill, which permits finer tests */
    struct ggscope_checksums *checksums; /* or NULL */
    int thread_count;                    /* above 1, deep matrix products are worked out in that many */
};

/* One node of a group that a backend may have fused. Views and reshapes are no steps: layouts describe them. */
struct ggscope_reference_step {
    /* A storage whose `id` is that of an earlier step's result needs no bytes: it is taken from that step. */
    struct ggscope_operands operands;
    /* The result's storage after the group ran. Leave it empty if the result was never stored or has been overwritten:
     * the reference then computes it, and carries its error bounds on to the steps that read it. */
    struct ggscope_storage result;
    /* Not 0 if only the start of each row was stored, as a fused ARGSORT stores only the experts that are used. */
    int64_t stored_columns;
    /* For a copy of a scan's states: nothing else reads them, so the scan need not have stored them. */
    bool is_sole_reader;
};

/* Whether `copy`, if it reads the result of `scan`, may be fused with it so that the states reach only the copy's
 * result. */
bool ggscope_reference_copies_states(const struct ggscope_node *scan, const struct ggscope_node *copy);

/* Judges each step that has a `result`, up to the first that is wrong. A single node is a group of one. The counts of
 * elements are sums over those steps. Fails only if memory runs out, a storage is too small or `read` fails. */
enum ggscope_status ggscope_reference_judge_group(struct ggscope_reference *reference,
                                                  const struct ggscope_reference_step *steps, size_t count,
                                                  const struct ggscope_reference_options *options,
                                                  struct ggscope_reference_verdict *out, struct ggscope_error *err);

/* A quick form for one node with seeded inputs, in which `budget` is both limits of the options. `output` is the
 * address of the result's first element, laid out by dst's strides (dst.offset is not added). */
enum ggscope_status ggscope_reference_judge(struct ggscope_reference *reference,
                                            const struct ggscope_operands *operands, const void *output,
                                            uint64_t budget, uint64_t seed, struct ggscope_reference_verdict *out,
                                            struct ggscope_error *err);

/* Judges a source that the op may change. `updated` is the address of its first element after the node ran. */
enum ggscope_status ggscope_reference_judge_update(struct ggscope_reference *reference,
                                                   const struct ggscope_operands *operands, int source,
                                                   const void *updated, struct ggscope_reference_verdict *out,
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
