/* A split under check: what its nodes read and write, and the pieces into which it is cut. A piece is a node with work,
 * or a group of them that the backend computes together, and the views that follow. */
#ifndef GGSCOPE_TRACER_CLIENTS_CHECK_PIECES_H
#define GGSCOPE_TRACER_CLIENTS_CHECK_PIECES_H

#include "tracer/clients/check/checker.h"
#include "tracer/clients/check/memory.h"
#include "tracer/core/split.h"

/* A tensor that owns memory, to which some node of the split writes. */
struct ggscope_check_target {
    int32_t producer;    /* its place among the nodes, or -1 if it was there before, as a cache is */
    int32_t last_reader; /* or -1 */
    int32_t hashed_by;   /* the node whose result `hash` is of, or -1 */
    uint64_t hash;
};

struct ggscope_check_node {
    struct ggml_tensor *tensor;
    bool has_work;
    bool is_joined; /* it is in the piece of the node with work before it */
    bool is_fused;  /* and that was observed */
    /* With work: */
    bool changes_sources;
    struct ggscope_check_range range;
    struct ggscope_check_target *target;
    size_t first_write, write_count;
    struct ggscope_check_receipt receipt; /* of the piece that starts here */
};

enum ggscope_check_image {
    GGSCOPE_IMAGE_START, /* before the split */
    GGSCOPE_IMAGE_WHOLE, /* after the program's own call */
    GGSCOPE_IMAGE_CUT,   /* after the pieces */
    GGSCOPE_IMAGE_TRIAL, /* these two only while a disagreement is narrowed down */
    GGSCOPE_IMAGE_BASE,
    GGSCOPE_IMAGE_COUNT
};

struct ggscope_check_split {
    const struct ggscope_split_call *call;
    struct ggscope_checked_device *device;
    struct ggscope_check_moment moment;          /* of its first node */
    int32_t first, count;                        /* the part of the call's nodes that this is */
    struct ggscope_cpu_callback *abort_callback; /* in the program's CPU backend, or NULL */
    int32_t work_count;
    uint64_t hash;        /* of its ops and shapes */
    size_t largest_bytes; /* of any tensor */
    struct ggscope_check_node *nodes;
    struct ggscope_intern owners;
    struct ggscope_check_target *targets;  /* by owner */
    struct ggscope_check_ranges writes;    /* node by node, with their places in an image */
    struct ggscope_check_ranges written;   /* merged */
    char *images[GGSCOPE_IMAGE_COUNT];     /* of `written` */
    int32_t changed_result, changed_until; /* a node whose result was found changed before this one; or both 0 */
    /* Sources are taken from the cut image, which follows the results, instead of from the device again. */
    bool trusts_memory;
    struct ggscope_check_cache inputs;
    _Atomic bool has_failure;
};

/* Fills in all from `work_count` to `written`, with each node in a piece of its own. False if memory ran out. */
bool ggscope_check_split_read(struct ggscope_check_split *split);
void ggscope_check_split_free(struct ggscope_check_split *split);
/* Call it after the backend has had the graph, since CUDA in ggml 0.9 moves the result of fused ADDs. */
void ggscope_check_split_refresh(struct ggscope_check_split *split);

/* NULL if no node writes to it. */
struct ggscope_check_target *ggscope_check_target_of(const struct ggscope_check_split *split,
                                                     const struct ggml_tensor *owner);
/* Whether a node from `first` up to `end` writes into `range`. */
bool ggscope_check_is_written(const struct ggscope_check_split *split, const struct ggscope_check_range *range,
                              int32_t first, int32_t end);
/* Whether a node's result is needed after the nodes up to `end`, so that no backend may leave it out. */
bool ggscope_check_is_live(const struct ggscope_check_split *split, int32_t node, int32_t end);

/* The first node of the piece after the one that `node` is in, or the count. With -1, that of the first piece. */
int32_t ggscope_check_next_piece(const struct ggscope_check_split *split, int32_t node);
/* The first node of the piece that the node before `end` is in, or -1. */
int32_t ggscope_check_previous_piece(const struct ggscope_check_split *split, int32_t end);
bool ggscope_check_is_selected(const struct ggscope_check_split *split, int32_t piece);
/* repeats.c: see the setting `repeats_ns`. Ask once for each piece that is about to be judged. */
bool ggscope_check_skips_repeat(const struct ggscope_check_split *split, int32_t piece, int32_t end);
/* A finding on a piece, about its last node with work. */
struct ggscope_check_finding ggscope_check_finding_of(const struct ggscope_check_split *split, int32_t piece);

/* From now on, this device gets any nodes like those from `first` up to `end` in one piece. False if there is no room.
 */
bool ggscope_check_learn(struct ggscope_check_split *split, int32_t first, int32_t end);
/* Joins what is known so far. True if the device has had a split of the same ops and shapes. */
bool ggscope_check_join_known(struct ggscope_check_split *split);
/* Then joins what the backend has just fused, if there are `outcomes`, and remembers the split. True if the pieces have
 * changed. */
bool ggscope_check_join_fused(struct ggscope_check_split *split, const struct ggscope_node_outcome *outcomes);

#endif
