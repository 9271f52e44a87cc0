/* One build's worker for one device: it gives a reply to each request, whatever happens to the process. */
#ifndef GGSCOPE_PERF_RUNNER_H
#define GGSCOPE_PERF_RUNNER_H

#include "perf/protocol.h"
#include "worker/supervisor.h"

struct ggscope_perf_settings {
    struct ggscope_verify_settings verify;
    double seconds; /* of samples for each case */
    bool keeps_cached;
    bool uses_host_clock;
    const atomic_int *stop; /* not 0 once the user has interrupted */
};

/* Start from the first three fields. */
struct ggscope_perf_runner {
    struct ggscope_perf_settings settings;
    const char *ggml_path; /* as the user gave it, or NULL */
    const struct ggscope_machine_device *device;

    struct ggscope_perf_reply reply; /* the latest */
    bool has_lost_clock;             /* the device's clock was wanted, and cannot be read */
    struct ggscope_error err;        /* once set, no case can run */
    struct ggscope_supervisor supervisor;
    bool is_observed; /* the worker has the tracer */
};

/* False after an error or an interruption. */
bool ggscope_perf_runner_can_run(const struct ggscope_perf_runner *runner);
/* Verifies a case and makes it ready to be sampled. If false, `reply.outcome` says why it is not. */
bool ggscope_perf_runner_prepare(struct ggscope_perf_runner *runner, const struct ggscope_case *item, int repeats);
/* Sets `reply.sample`. If false, `reply.outcome` says what happened. */
bool ggscope_perf_runner_sample(struct ggscope_perf_runner *runner, double seconds);
/* Until its next request. A backend's threads spin for a while after a graph, which would slow another worker. */
void ggscope_perf_runner_pause(struct ggscope_perf_runner *runner);
/* The next case gets a fresh process. */
void ggscope_perf_runner_close(struct ggscope_perf_runner *runner);

#endif
