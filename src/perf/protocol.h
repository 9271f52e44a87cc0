/* What passes between `perf` and its workers. One request is answered by one reply, and the shared memory holds a
 * struct ggscope_verify_progress. */
#ifndef GGSCOPE_PERF_PROTOCOL_H
#define GGSCOPE_PERF_PROTOCOL_H

#include "verify/protocol.h"

/* What one run of a case does. */
struct ggscope_perf_work {
    uint64_t flops, bytes;
    uint64_t weight_bytes; /* those of `bytes` that are weights or a KV cache */
    bool are_weights_cold;
    bool may_be_cached; /* all that it touches is too little to be sure of coming from memory */
};

/* The time of one run. */
struct ggscope_perf_sample {
    double wall_us;
    double device_us;  /* 0 if the device's clock saw nothing */
    bool is_disturbed; /* other work took a processor away during it */
};

/* To prepare a case, the op and its parameters follow, each with its NUL. Without them, it asks for a sample of the
 * case that was prepared last. */
struct ggscope_perf_request {
    struct ggscope_request verify;
    bool keeps_cached; /* the weights are not copied */
    bool warms_up;     /* the device may have lowered its clock */
    int repeats;       /* runs in one timing, if that is near what the worker would choose; or 0 */
    double seconds;    /* that a sample lasts at least */
};

struct ggscope_perf_reply {
    struct ggscope_verify_outcome outcome; /* only a case that passed can be sampled */
    struct ggscope_perf_work work;
    struct ggscope_perf_sample sample;
    int repeats;
    bool has_no_device;
    bool is_timed; /* the tracer can read the device's clock */
};

void ggscope_perf_job(const struct ggscope_build *build, struct ggscope_channel *channel);

#endif
