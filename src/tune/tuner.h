/* The choices for one device: from memory, then from the cache, then from a probe. */
#ifndef GGSCOPE_TUNE_TUNER_H
#define GGSCOPE_TUNE_TUNER_H

#include <limits.h>

#include "tune/answers.h"
#include "tune/probe.h"
#include "tune/setting.h"

struct ggscope_tuner {
    /* If its owner sets `watch`, as a worker does, that takes the place of crash markers. */
    struct ggscope_probe_setup setup;
    bool measures_again; /* its owner may set this, to pass over the cache and replace what is there */
    bool warms_up;       /* a Vulkan GPU before it is timed, which takes longer than an application would wait */
    uint64_t warmed_ns;
    atomic_int modes[GGSCOPE_MAX_FAMILIES];
    struct ggscope_answers answers;
    char cache_path[PATH_MAX];
    char preset_path[PATH_MAX];

    /* Under the process's one probe lock: */
    bool has_setting;
    struct ggscope_setting setting;
    bool is_software;
    bool has_read_preset;
    bool has_warned_of_reading;
    bool has_warned_of_writing;
};

/* `options` are whole and in range. Reads no file yet. */
enum ggscope_status ggscope_tuner_create(const struct ggscope_ggml *ggml, struct ggml_backend_device *device,
                                         const struct ggscope_tuner_options *options, struct ggscope_tuner **out,
                                         struct ggscope_error *err);

/* Reads the cache and the preset now, so that no cached choice has to. */
void ggscope_tuner_load(struct ggscope_tuner *tuner);

/* `shape` has been checked. `deaths`, which may be NULL, has the fatal findings of other processes. */
enum ggscope_status ggscope_tuner_answer(struct ggscope_tuner *tuner, const struct ggscope_tune_shape *shape,
                                         enum ggscope_mode mode, const struct ggscope_finding deaths[2],
                                         struct ggscope_tune_answer **out, struct ggscope_error *err);

/* tuner_buckets.c. Like ggscope_tuner_answer, but in auto mode a shape that is not known gets the answer of the first
 * known one in its bucket, if there is one. With `as_its_own`, that is copied and given this shape. */
enum ggscope_status ggscope_tuner_answer_by_bucket(struct ggscope_tuner *tuner, const struct ggscope_tune_shape *shape,
                                                   bool as_its_own, struct ggscope_tune_answer **out,
                                                   struct ggscope_error *err);
void ggscope_tuner_add_to_bucket(struct ggscope_tuner *tuner, const struct ggscope_decision *decision);

/* The public form of an answer. The first time, it is also logged. */
const struct ggscope_choice *ggscope_tuner_give(const struct ggscope_tuner *tuner, struct ggscope_tune_answer *answer);

GGSCOPE_PRINTF(3)
void ggscope_tuner_log(const struct ggscope_tuner *tuner, enum ggscope_log_level level, const char *format, ...);

/* Whether a device is slow enough to get a family's small set of shapes. */
bool ggscope_wants_small_set(enum ggscope_device_type type, bool is_software);
/* The family's stated set for the tuner's device. */
const char *const *ggscope_tuner_shapes(struct ggscope_tuner *tuner, const struct ggscope_family *family);

#endif
