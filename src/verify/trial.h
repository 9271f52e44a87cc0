/* Inside a worker: computing one case on one device, and judging what came back. */
#ifndef GGSCOPE_VERIFY_TRIAL_H
#define GGSCOPE_VERIFY_TRIAL_H

#include "reference/reference.h"
#include "tracer/launches.h"
#include "verify/arena.h"
#include "verify/protocol.h"

/* A node of the case's graph that does work. */
struct ggscope_step {
    struct ggml_tensor *tensor;
    struct ggscope_node node;
};

struct ggscope_trial {
    const struct ggscope_ggml *ggml;
    struct ggscope_verify_settings settings;
    struct ggscope_verify_progress *note; /* its outcome is the trial's */
    struct ggml_backend_device *device;
    struct ggml_backend_device *cpu_device; /* NULL if the build has none */
    struct ggml_backend *backend;
    struct ggml_backend *cpu_backend;   /* opened when first needed as a reference */
    ggscope_launches_function launches; /* NULL without the tracer */
    struct ggscope_reference *reference;
    struct ggml_context *context;
    struct ggscope_arena arena;
    bool is_cpu;
    bool is_damaged;

    /* The case in hand */
    uint64_t seed;
    struct ggml_cgraph *graph;
    struct ggscope_step steps[GGSCOPE_CASE_MAX_TENSORS];
    size_t step_count;
};

/* Does not touch the device yet, so the result may be forked. NULL if memory ran out. */
struct ggscope_trial *ggscope_trial_new(const struct ggscope_build *build, const struct ggscope_request *request,
                                        struct ggscope_verify_progress *note);
/* NULL if it cannot be started. */
struct ggml_backend *ggscope_trial_open(const struct ggscope_trial *trial, struct ggml_backend_device *device);
/* Needs `backend`. */
void ggscope_trial_run(struct ggscope_trial *trial, const char *op, const char *params);

/* A step's inputs in the arena's `before` image. */
struct ggscope_operands ggscope_trial_operands(struct ggscope_trial *trial, const struct ggscope_step *step);

/* Sets the outcome from the arena's two images. */
void ggscope_trial_judge(struct ggscope_trial *trial);

/* Judges a step's output against the CPU backend's on contiguous copies of its inputs. */
enum ggscope_status ggscope_trial_compare_with_cpu(struct ggscope_trial *trial, const struct ggscope_step *step,
                                                   struct ggscope_reference_verdict *out, struct ggscope_error *err);

#endif
