/* One shape's two candidates on a device, with the inputs that they share. */
#ifndef GGSCOPE_TUNE_CANDIDATES_H
#define GGSCOPE_TUNE_CANDIDATES_H

#include "run/check.h"
#include "tune/decision.h"

/* It must not be moved once it is open. */
struct ggscope_tune_candidates {
    /* Each has its own backend, since ggml's CUDA backend gives up replaying graphs for good once they alternate, and
     * every GPU backend keeps the scratch memory that it ever needed. */
    struct ggscope_run_graph runs[2];
    struct ggml_context *inputs;
    struct ggscope_problem problem;
    bool has_inputs;              /* on the device */
    struct ggscope_run_step step; /* the family's op on the inputs, which both must compute */
    struct ggscope_run_check check;
};

/* Builds both graphs, and runs and allocates nothing on the device. `run` has only its first three fields. Each finding
 * gets its memory, and is marked if it is missing or unsupported. Close `pair` whatever this returns. */
enum ggscope_status ggscope_candidates_open(struct ggscope_tune_candidates *pair, struct ggscope_run_graph run,
                                            const struct ggscope_tune_shape *shape, struct ggscope_finding findings[2],
                                            struct ggscope_error *err);
void ggscope_candidates_close(struct ggscope_tune_candidates *pair);

/* Places a candidate on the device, runs it once and marks the finding. Returns how long that run took. */
uint64_t ggscope_candidates_validate(struct ggscope_tune_candidates *pair, int side, struct ggscope_finding *finding);

/* Once both are validated, gives the inputs the values that the shape asks to be timed on. False if memory ran out. */
bool ggscope_candidates_prepare_timing(const struct ggscope_tune_candidates *pair);

#endif
