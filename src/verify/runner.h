/* One worker as the command sees it: it takes a case and gives an outcome, whatever happens to the process. */
#ifndef GGSCOPE_VERIFY_RUNNER_H
#define GGSCOPE_VERIFY_RUNNER_H

#include "verify/protocol.h"
#include "worker/worker.h"

/* What all the runners of one device share. */
struct ggscope_verify_setup {
    const char *ggml_path; /* as the user gave it, or NULL */
    const char *const *environment;
    const struct ggscope_machine_device *device;
    uint32_t device_index;
    struct ggscope_verify_settings settings;
    const atomic_int *stop; /* not 0 once the user has interrupted */
};

/* Start from { .setup }. */
struct ggscope_verify_runner {
    const struct ggscope_verify_setup *setup;
    struct ggscope_worker *worker;
    struct ggscope_text message;
    uint64_t request_count;
    bool is_used; /* the process has met a case */
};

/* `*died` says whether the process ended by itself. After an interruption the result is GGSCOPE_ROW_NOT_RUN. An error
 * means that no case can run: the worker or the device does not start. */
enum ggscope_status ggscope_verify_runner_run(struct ggscope_verify_runner *runner, const struct ggscope_case *item,
                                              struct ggscope_verify_outcome *out, bool *died,
                                              struct ggscope_error *err);
/* Makes sure that the next case is the first of its process. */
void ggscope_verify_runner_renew(struct ggscope_verify_runner *runner);
void ggscope_verify_runner_close(struct ggscope_verify_runner *runner);

#endif
