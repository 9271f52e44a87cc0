/* What a graph shows of the batch of tokens that it computes. Of the inputs, only the positions and the list of outputs
 * are read, never the tokens. */
#ifndef GGSCOPE_TRACER_CLIENTS_RECORD_BATCH_H
#define GGSCOPE_TRACER_CLIENTS_RECORD_BATCH_H

#include "ggml/abi.h"

/* The arrays are the program's, and good until the graph is computed. */
struct ggscope_batch {
    bool is_language_model;
    uint32_t token_count;     /* the rows that the graph first looks up in a table; 0 if it does not */
    const int32_t *positions; /* by token; NULL if not known */
    uint32_t output_count;
    const int32_t *outputs; /* the tokens that give one, rising. If NULL, they are the last. */
};

struct ggscope_batch ggscope_batch_read(struct ggml_cgraph *graph);

/* The bytes of weights or of a cache that the node reads. */
uint64_t ggscope_batch_read_bytes(const struct ggml_tensor *node);

#endif
