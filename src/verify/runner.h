/* Runs cases in a supervised worker, and gives an outcome for each whatever happens to the process. */
#ifndef GGSCOPE_VERIFY_RUNNER_H
#define GGSCOPE_VERIFY_RUNNER_H

#include "verify/protocol.h"
#include "worker/supervisor.h"

/* What all the runners of one device share. */
struct ggscope_verify_setup {
    const char *ggml_path; /* as the user gave it, or NULL */
    const char *const *environment;
    const struct ggscope_machine_device *device;
    uint32_t device_index;
    struct ggscope_verify_settings settings;
    const char *replay_path; /* a kept file with the inputs, or NULL for seeded ones */
    const char *keep_path;   /* where a worker writes the part of them that it uses, or NULL */
    const atomic_int *stop;  /* not 0 once the user has interrupted */
};

/* Start from { .setup }. */
struct ggscope_verify_runner {
    const struct ggscope_verify_setup *setup;
    struct ggscope_supervisor supervisor;
    uint64_t request_count;
    bool has_died;            /* the process ended by itself in the last case */
    struct ggscope_error err; /* once set, no case can run: the worker or the device does not start, for example */
};

/* False after an error or an interruption. */
bool ggscope_verify_runner_can_run(const struct ggscope_verify_runner *runner);
/* The result is GGSCOPE_ROW_NOT_RUN if the runner cannot run, or can no longer. */
struct ggscope_verify_outcome ggscope_verify_runner_run(struct ggscope_verify_runner *runner,
                                                        const struct ggscope_case *item);
/* Makes sure that the next case is the first of its process. */
void ggscope_verify_runner_renew(struct ggscope_verify_runner *runner);
void ggscope_verify_runner_close(struct ggscope_verify_runner *runner);

#endif
