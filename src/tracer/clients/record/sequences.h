/* Telling a language model's requests apart by the positions of their tokens. A token that follows on from an earlier
 * one belongs to its request, also where a server puts several requests into one batch. This is logic alone. */
#ifndef GGSCOPE_TRACER_CLIENTS_RECORD_SEQUENCES_H
#define GGSCOPE_TRACER_CLIENTS_RECORD_SEQUENCES_H

#include "record/format.h"
#include "tracer/clients/record/batch.h"

#define GGSCOPE_MOST_SEQUENCES 256

struct ggscope_sequence {
    struct ggscope_stored_request request; /* a new one has no graphs before this batch, and is otherwise 0 */
    int64_t next_position;
    uint64_t last_batch;
    bool has_output;   /* so its prompt is over */
    bool is_in_prompt; /* in the last batch that it was in */
};

/* Start from { 0 }. */
struct ggscope_sequences {
    struct ggscope_sequence items[GGSCOPE_MOST_SEQUENCES]; /* the first `active_count` are in the last batch */
    size_t count, active_count;
    uint64_t batch_count;
    uint32_t prompt_tokens, generation_tokens; /* of the last batch */
    bool continues;                            /* that batch goes on with a request */
};

void ggscope_sequences_add(struct ggscope_sequences *sequences, const struct ggscope_batch *batch);

#endif
