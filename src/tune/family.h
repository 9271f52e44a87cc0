/* A tuning family: two ways to compute one thing. Each is a file of its own and a line in families.c. */
#ifndef GGSCOPE_TUNE_FAMILY_H
#define GGSCOPE_TUNE_FAMILY_H

#include "node/node.h"
#include "tune/shape.h"

#define GGSCOPE_MAX_FAMILIES 8
#define GGSCOPE_MAX_INPUTS 4
/* Of one candidate's graph, views included. */
#define GGSCOPE_MAX_CANDIDATE_NODES 16
/* Of any tensor of a shape. It is far beyond any device, and keeps every size from overflowing. */
#define GGSCOPE_MAX_ELEMENTS 1e13

enum ggscope_side {
    GGSCOPE_OFF,
    GGSCOPE_ON
};

/* What a candidate's graph is built from: a probe's own tensors, or an application's. */
struct ggscope_problem {
    const struct ggscope_ggml *ggml;
    const struct ggscope_tune_shape *shape;
    struct ggml_tensor *inputs[GGSCOPE_MAX_INPUTS]; /* the sources of the family's op, in order; NULL where absent */
    float scale;                                    /* of attention's scores */
};

struct ggscope_built {
    struct ggml_tensor *result; /* contiguous f32; NULL if this ggml cannot build the candidate for these inputs */
    struct ggml_tensor *setup;  /* if not NULL, work that an application does ahead of time: it is not timed */
};

/* What ggml's source shows about the on candidate's kernel in one backend, for GGSCOPE_MODE_SUPPORTED. */
struct ggscope_kernel_rule {
    const char *backend; /* the registry's name */
    bool is_fast;
    const char *kernel; /* completes "its kernel ..." */
};

/* A node that a traced program computed. */
struct ggscope_seen {
    const struct ggscope_node *node;
    const struct ggscope_node *producers[3]; /* of its first sources; NULL for a weight, or if unknown */
    uint64_t runs;
    double open_keys; /* that its mask left open to a query, on average; 0 if unknown */
};

#define GGSCOPE_MAX_PARTS 4

/* A use of a family in a traced program. */
struct ggscope_family_use {
    struct ggscope_tune_shape shape;
    enum ggscope_side side;
    uint64_t runs;
    const struct ggscope_seen *parts[GGSCOPE_MAX_PARTS]; /* the nodes that one run takes; the rest are NULL */
    bool has_unknown_mask;
};

struct ggscope_family {
    const char *name;
    const char *other_name;                  /* may be NULL */
    const char *candidates[2];               /* by enum ggscope_side */
    const char *op;                          /* whose reference judges both */
    const struct ggscope_shape_key *keys;    /* ends with an empty one */
    const struct ggscope_kernel_rule *rules; /* ends with an empty one */
    const char *const *real_set;             /* shapes of real models, ending in NULL */
    const char *const *small_set;            /* the same kinds, scaled down for a processor */

    /* The value of an optional key's slot. It may depend on keys that come earlier, and on those given. */
    int64_t (*usual)(const struct ggscope_tune_shape *shape, int slot);
    /* Gets values that are in range, and checks that they fit together. */
    enum ggscope_status (*check)(const struct ggscope_tune_shape *shape, struct ggscope_error *err);
    /* Fills in the rest of a problem that has `ggml` and `shape`, and the op_params of `op`. False if this ggml lacks
     * a type. */
    bool (*make_inputs)(struct ggscope_problem *problem, struct ggml_context *context, int32_t *params);
    struct ggscope_built (*build)(const struct ggscope_problem *problem, struct ggml_context *context,
                                  enum ggscope_side side);
    /* Optional. Changes the inputs on the device from those that test a candidate best to those that the shape
     * describes. False if memory ran out. */
    bool (*prepare_timing)(const struct ggscope_problem *problem);
    /* Optional. Makes the shapes equal that are so alike that one measurement serves them all. */
    void (*to_bucket)(struct ggscope_tune_shape *shape);
    /* Whether `seen`, one of `all`, stands for a use of either candidate. `out` comes with an empty shape, and with
     * `seen` as its first part and its runs. A trace is outside input, so the caller checks the shape. */
    bool (*recognise)(const struct ggscope_seen *seen, const struct ggscope_seen *all, size_t count,
                      struct ggscope_family_use *out);
};

extern const struct ggscope_family ggscope_family_conv2d;
extern const struct ggscope_family ggscope_family_conv3d;
extern const struct ggscope_family ggscope_family_flash_attn;

/* Ends in NULL. */
extern const struct ggscope_family *const ggscope_families[];

enum ggscope_status ggscope_family_find(const char *name, const struct ggscope_family **out, struct ggscope_error *err);

/* For a family's own use: `tensor`, or a contiguous copy if it is not contiguous. */
struct ggml_tensor *ggscope_contiguous(const struct ggscope_ggml *ggml, struct ggml_context *context,
                                       struct ggml_tensor *tensor);

/* Likewise: the copy that puts the result of a traced product in order, or NULL. */
const struct ggscope_seen *ggscope_copy_after(const struct ggscope_seen *product, const struct ggscope_seen *all,
                                              size_t count);

#endif
