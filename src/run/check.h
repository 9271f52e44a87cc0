/* Filling a graph's inputs, and judging what a device made of them. */
#ifndef GGSCOPE_RUN_CHECK_H
#define GGSCOPE_RUN_CHECK_H

#include "reference/reference.h"
#include "run/memory.h"

/* A node that does work. */
struct ggscope_run_step {
    struct ggml_tensor *tensor;
    struct ggscope_node node;
};

/* Whose code runs decides who is blamed for a crash or a hang. */
enum ggscope_run_phase {
    GGSCOPE_PHASE_IDLE,
    GGSCOPE_PHASE_OPEN,    /* starting the device */
    GGSCOPE_PHASE_PREPARE, /* building the case and its inputs */
    GGSCOPE_PHASE_ASK,     /* the device's supports_op */
    GGSCOPE_PHASE_DEVICE,  /* allocating, uploading, computing, downloading */
    GGSCOPE_PHASE_JUDGE,
    GGSCOPE_PHASE_CPU_REFERENCE
};

struct ggscope_run_check {
    struct ggscope_run_memory memory;
    const struct ggscope_run_step *steps; /* in the order of computing */
    size_t step_count;
    uint64_t seed;
    uint64_t budget; /* past this, a step is covered by checksums if it can be; 0 compares every output */
    enum ggscope_input_style style;
    bool has_real_inputs;                /* the caller replaced the seeded ones */
    struct ggscope_reference *reference; /* made by the first fill; the owner frees it */

    /* For ggscope_run_judge_steps alone: */
    struct ggscope_run_graph cpu; /* the reference for ops that src/reference lacks; opened when first needed */
    int thread_count;             /* that our own reference may use */
    bool prefers_cpu;             /* as the reference for all ops */
    bool is_cpu;                  /* the device under test is that CPU */
    _Atomic int *phase;           /* is kept up to date while judging */
};

struct ggscope_run_verdict {
    enum ggscope_judgement judgement;
    double error;     /* of the step that came nearest to its tolerance; NaN if no values were compared */
    double tolerance; /* likewise */
    uint64_t outputs;
    uint64_t compared;
    uint64_t checksummed;
    bool used_cpu;
    bool is_out_of_bounds;
    char detail[640]; /* the kind of trouble, a colon, and the rest; empty for a pass */
};

/* Gives seeded values to each tensor that is not yet filled, as the first step that uses it needs them. */
enum ggscope_status ggscope_run_fill(struct ggscope_run_check *check, struct ggscope_error *err);
/* A step's tensors in the `before` image. */
struct ggscope_operands ggscope_run_operands(struct ggscope_run_check *check, const struct ggscope_run_step *step);

/* Judges the guard bands, the inputs and each step's result, after a download. */
void ggscope_run_judge_steps(struct ggscope_run_check *check, struct ggscope_run_verdict *out);
/* Downloads `result`, however it was computed, and judges it as the output of the first step, within the budget even if
 * that takes sampling. */
enum ggscope_status ggscope_run_judge_result(struct ggscope_run_check *check, const struct ggml_tensor *result,
                                             struct ggscope_reference_verdict *out, struct ggscope_error *err);
/* Judges a step's output against the CPU backend's on contiguous copies of its inputs. */
enum ggscope_status ggscope_run_judge_by_cpu(struct ggscope_run_check *check, const struct ggscope_run_step *step,
                                             struct ggscope_reference_verdict *out, struct ggscope_error *err);

#endif
