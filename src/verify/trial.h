/* Inside a worker: computing one case on one device, and turning what came back into its outcome. */
#ifndef GGSCOPE_VERIFY_TRIAL_H
#define GGSCOPE_VERIFY_TRIAL_H

#include "tracer/launches.h"
#include "verify/protocol.h"

struct ggscope_trial {
    struct ggscope_verify_settings settings;
    struct ggscope_verify_progress *note;                   /* its outcome is the trial's */
    ggscope_launches_function launches;                     /* NULL without the tracer */
    void (*choose_inputs)(struct ggscope_run_check *check); /* may fill some before the rest are seeded; or NULL */
    struct ggscope_run_graph run;
    struct ggscope_run_check check;
    struct ggscope_run_step steps[GGSCOPE_CASE_MAX_TENSORS];
    const char *replay_path, *keep_path; /* of the current request; "" for none */
    bool is_damaged;
};

/* Does not touch the device yet, so the result may be forked. NULL if memory ran out. */
struct ggscope_trial *ggscope_trial_new(const struct ggscope_build *build, const struct ggscope_request *request,
                                        struct ggscope_verify_progress *note);
/* `run` must be open. */
void ggscope_trial_run(struct ggscope_trial *trial, const char *op, const char *params);

#endif
