/* The faults of ggml's backends that docs/known-faults.md describes. A failure is marked as one if its backend, op,
 * types, layout and symptom are that fault's. The worker has the nodes and the command has the outcome, so it takes two
 * steps. */
#ifndef GGSCOPE_VERIFY_KNOWN_H
#define GGSCOPE_VERIFY_KNOWN_H

#include "node/node.h"
#include "worker/machine.h"

struct ggscope_verify_outcome;

/* A bit for each row of verify/known.def. */
struct ggscope_known_suspects {
    uint64_t bits[2];
};

/* Adds the faults that this node could meet on some backend, of which the CPU has so many threads. */
void ggscope_known_suspect(const struct ggscope_node *node, int thread_count, struct ggscope_known_suspects *suspects);
/* The id of the suspect that fits the outcome, or NULL. */
const char *ggscope_known_identify(const struct ggscope_verify_outcome *outcome,
                                   const struct ggscope_machine_device *device, const struct ggscope_identity *ggml);
/* The lasting copy of an id, or NULL if there is no such fault. */
const char *ggscope_known_find(const char *id);

#endif
