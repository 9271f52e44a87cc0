/* One shape's two candidates on a device: their graphs, their memory, and running them. */
#ifndef GGSCOPE_TUNE_RIG_H
#define GGSCOPE_TUNE_RIG_H

#include "reference/reference.h"
#include "tune/decision.h"

struct ggscope_rig_lane {
    struct ggscope_built built;
    struct ggml_cgraph *graph;
    int setup_nodes;           /* the graph starts with these, which are not timed */
    struct ggml_cgraph *timed; /* the rest of it, `repeats` times over */
    int repeats;
    struct ggml_gallocr *allocator;
    /* Its own, since ggml's CUDA backend gives up replaying graphs for good once they alternate, and every GPU backend
     * keeps the scratch memory that it ever needed. */
    struct ggml_backend *backend;
};

struct ggscope_rig {
    struct ggscope_problem problem;
    struct ggml_backend_device *device;
    struct ggml_context *input_context;
    struct ggml_context *graph_context;
    struct ggscope_rig_lane lanes[2];
    struct ggscope_node node; /* the family's op on these inputs */

    struct ggml_backend_buffer *input_buffer;
    struct ggscope_reference *reference;
    struct ggscope_operands operands;
    void *output; /* the host's copy */
};

/* Builds both graphs, and runs and allocates nothing on the device. Each finding gets its memory, and is marked if it
 * is missing or unsupported. `shape` must outlive the rig, which must be closed whatever this returns. */
enum ggscope_status ggscope_rig_open(struct ggscope_rig *rig, const struct ggscope_ggml *ggml,
                                     struct ggml_backend_device *device, const struct ggscope_tune_shape *shape,
                                     struct ggscope_finding findings[2], struct ggscope_error *err);
void ggscope_rig_close(struct ggscope_rig *rig);

/* Gives a lane's graph its memory. It is a step of ggscope_rig_prepare. */
bool ggscope_rig_allocate(const struct ggscope_rig *rig, struct ggscope_rig_lane *lane);

/* Allocates what one candidate needs, with the seeded inputs the first time. False after marking the finding. */
bool ggscope_rig_prepare(struct ggscope_rig *rig, int side, int threads, struct ggscope_finding *finding);

/* Runs a prepared candidate for the first time and marks the finding. Returns how long the run took. */
uint64_t ggscope_rig_validate(struct ggscope_rig *rig, int side, struct ggscope_finding *finding);

/* Runs a validated candidate, as ggscope_race.run does. */
bool ggscope_rig_run(struct ggscope_rig *rig, int side, int repeats, uint64_t *elapsed_ns);

#endif
