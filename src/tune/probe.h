/* Deciding one shape on one device, without the cache. */
#ifndef GGSCOPE_TUNE_PROBE_H
#define GGSCOPE_TUNE_PROBE_H

#include "tune/decision.h"

struct ggscope_probe_setup {
    const struct ggscope_ggml *ggml;
    struct ggml_backend_device *device;
    struct ggscope_tuner_options options;
    /* Called before each step that a candidate takes on the device, so that a crash can be attributed to it. Off runs
     * first. Once on has run, any crash counts as on's, since it may have damaged memory. */
    void (*watch)(void *user, const struct ggscope_decision *so_far, enum ggscope_side side);
    void *watch_user;
    uint64_t *warmed_ns; /* when the device was last brought up to speed; NULL if that is not to be done */
};

/* `decision` comes with its shape. Findings in it that are fatal stay, and those candidates are not run.
 * Fails only if the host has no memory for the graphs. */
enum ggscope_status ggscope_decide_shape(const struct ggscope_probe_setup *setup, enum ggscope_mode mode,
                                         struct ggscope_decision *decision, struct ggscope_error *err);

#endif
