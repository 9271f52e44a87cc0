/* What the two ends of a worker agree on. A message is its size as a uint64_t, then its bytes. */
#ifndef GGSCOPE_WORKER_PROTOCOL_H
#define GGSCOPE_WORKER_PROTOCOL_H

#include "worker/machine.h"

#define GGSCOPE_CHANNEL_DESCRIPTOR 3
#define GGSCOPE_SHARED_DESCRIPTOR 4

/* A worker with a damaged heap can send anything. */
#define GGSCOPE_LARGEST_MESSAGE (UINT64_C(1) << 32)

/* The worker's first message. */
struct ggscope_greeting {
    struct ggscope_error error;
    struct ggscope_machine machine;
};

#endif
