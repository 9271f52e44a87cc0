/* What passes between `verify` and its workers. One request is answered by one reply. */
#ifndef GGSCOPE_VERIFY_PROTOCOL_H
#define GGSCOPE_VERIFY_PROTOCOL_H

#include <stdatomic.h>

#include "run/check.h"
#include "verify/outcome.h"
#include "worker/channel.h"

/* What decides a case's outcome, apart from the case and the device. */
struct ggscope_verify_settings {
    uint64_t seed;
    uint64_t memory_limit_bytes;
    double timeout_s;
    int thread_count;
    bool prefers_cpu;  /* as the reference, even where we have our own */
    bool compares_all; /* no checksums and no samples */
    bool steps_nodes;  /* each node is computed in a call of its own, so none is fused */
};

#define GGSCOPE_VERIFY_DEFAULTS        \
    ((struct ggscope_verify_settings){ \
        .seed = 1, .memory_limit_bytes = (uint64_t)2048 << 20, .timeout_s = 60, .thread_count = 2 })

enum ggscope_request_kind {
    GGSCOPE_REQUEST_RUN,
    GGSCOPE_REQUEST_RENEW /* end the forked child, so that the next case runs in a fresh one */
};

/* The op, its parameters and the two paths of verify/replay.h follow, each with its NUL. A worker keeps to the device
 * of its first request. */
struct ggscope_request {
    enum ggscope_request_kind kind;
    uint32_t device;
    uint64_t number;
    struct ggscope_verify_settings settings;
};

enum ggscope_reply_kind {
    GGSCOPE_REPLY_DONE,
    GGSCOPE_REPLY_DONE_DAMAGED, /* the case wrote where it must not, so this worker cannot be trusted further */
    GGSCOPE_REPLY_NO_DEVICE,
    GGSCOPE_REPLY_CHILD_ENDED /* the forked child is gone, and `wait_status` says how */
};

struct ggscope_reply {
    enum ggscope_reply_kind kind;
    int wait_status;
    struct ggscope_verify_outcome outcome;
};

/* In the memory that both sides share, where it outlives the worker. */
struct ggscope_verify_progress {
    _Atomic uint64_t number; /* of the current request */
    _Atomic int phase;
    _Atomic bool has_compiled;             /* a shader was seen being compiled during this request */
    _Atomic bool is_observed;              /* compilations would be seen */
    _Atomic bool is_forked;                /* a forked child serves the requests */
    struct ggscope_verify_outcome outcome; /* so far */
};

void ggscope_verify_job(const struct ggscope_build *build, struct ggscope_channel *channel);

#endif
