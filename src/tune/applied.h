/* The memory that `ggscope run` shares with a program: the cache's choices one way, and what became of them the other.
 * Both sides are of one build, and it is never stored. */
#ifndef GGSCOPE_TUNE_APPLIED_H
#define GGSCOPE_TUNE_APPLIED_H

#include <stdatomic.h>
#include <string.h>

#include "tune/setting.h"
#include "tune/shape.h"

#define GGSCOPE_ENV_APPLY "GGSCOPE_APPLY" /* a path that opens it */
#define GGSCOPE_APPLY_LIBRARY "libggscope-apply.so"
#define GGSCOPE_APPLIED_MAGIC 0x31594c5050415347U

/* What became of a convolution. */
enum ggscope_swap {
    GGSCOPE_SWAP_MADE,
    GGSCOPE_SWAP_NOT_CHOSEN,
    GGSCOPE_SWAP_NOT_TUNED,
    GGSCOPE_SWAP_OTHER_SETTING,
    GGSCOPE_SWAP_DISPUTED,
    GGSCOPE_SWAP_LAYOUT,
    GGSCOPE_SWAP_DEVICE_UNKNOWN,
    GGSCOPE_SWAP_REFUSED,
    GGSCOPE_SWAP_TRAINING,
    GGSCOPE_SWAP_OUT_OF_REACH, /* the note says why */
    GGSCOPE_SWAP_COUNT
};

struct ggscope_applied_choice {
    struct ggscope_tune_shape shape;
    uint32_t setting;       /* its place among the settings */
    enum ggscope_swap swap; /* made, not chosen or disputed */
    atomic_bool was_swapped;
};

/* The choices follow it, in the order of ggscope_applied_compare, and then the settings. */
struct ggscope_applied {
    uint64_t magic;
    uint32_t choice_count, setting_count;
    _Atomic uint64_t counts[GGSCOPE_SWAP_COUNT];
    atomic_bool has_met_ggml;
    atomic_bool has_note;
    char note[1024]; /* the first obstacle that a process met */
    struct ggscope_applied_choice choices[];
};

static inline size_t ggscope_applied_size(size_t choice_count, size_t setting_count)
{
    return sizeof(struct ggscope_applied) + choice_count * sizeof(struct ggscope_applied_choice) +
           setting_count * sizeof(struct ggscope_setting);
}

/* Their threads and thresholds are 0: see ggscope_applied_generalize. */
static inline struct ggscope_setting *ggscope_applied_settings(struct ggscope_applied *applied)
{
    return (struct ggscope_setting *)(applied->choices + applied->choice_count);
}

/* A program sets its threads only after it has built its graph, and has no threshold of its own. */
static inline void ggscope_applied_generalize(struct ggscope_setting *setting)
{
    setting->threads = 0;
    setting->min_gain = 0;
}

/* Of two choices, or of a shape and a choice. */
static inline int ggscope_applied_compare(const void *a, const void *b)
{
    return memcmp(a, b, sizeof(struct ggscope_tune_shape));
}

#endif
