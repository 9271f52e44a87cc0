#include "tracer/clients/record/sequences.h"

#include <string.h>

/* A request that generates is in each of a server's steps, and a step with long prompts takes this many graphs at most.
 */
#define MOST_MISSED_BATCHES 64

/* Tokens of one request that lie side by side in the batch. */
struct piece {
    int64_t position;
    uint32_t token_count, output_count;
};

/* They are kept in the order of their last use, so of two that expect a position the later one gets it. */
static size_t find(const struct ggscope_sequences *sequences, int64_t position)
{
    size_t i = sequences->active_count;

    while (i < sequences->count && sequences->items[i].next_position != position)
        i++;
    return i;
}

static struct ggscope_sequence *activate(struct ggscope_sequences *sequences, size_t index, bool is_new)
{
    if (is_new && index == sequences->count && sequences->count < GGSCOPE_MOST_SEQUENCES)
        sequences->count++;
    index -= index == GGSCOPE_MOST_SEQUENCES;

    struct ggscope_sequence moved = is_new ? (struct ggscope_sequence){ 0 } : sequences->items[index];
    struct ggscope_sequence *place = &sequences->items[sequences->active_count];
    memmove(place + 1, place, (index - sequences->active_count) * sizeof *place);
    *place = moved;
    sequences->active_count += sequences->active_count + 1 < GGSCOPE_MOST_SEQUENCES;
    return place;
}

static void add_piece(struct ggscope_sequences *sequences, struct piece piece)
{
    size_t index = find(sequences, piece.position);
    bool is_all_outputs = piece.output_count == piece.token_count;
    /* A prompt that follows on from generated tokens is the next turn of a chat. */
    bool is_new = index == sequences->count || (sequences->items[index].has_output && !is_all_outputs);
    struct ggscope_sequence *sequence = activate(sequences, index, is_new);
    /* One token with nothing before it is how a benchmark of generation starts. */
    bool generates = is_new ? piece.position == 0 && piece.token_count == 1 && is_all_outputs : sequence->has_output;

    if (is_new)
        sequence->request.first_position = (uint32_t)piece.position;
    sequence->request.graphs++;
    *(generates ? &sequence->request.generation_tokens : &sequence->request.prompt_tokens) += piece.token_count;
    *(generates ? &sequences->generation_tokens : &sequences->prompt_tokens) += piece.token_count;
    if (!generates && piece.output_count)
        sequence->request.flags |= GGSCOPE_REQUEST_HAS_PROMPT_OUTPUT;
    sequence->is_in_prompt = !generates;
    /* A prompt with an output for every token is scored or embedded, and may go on in the next batch. */
    sequence->has_output = generates || piece.output_count == 1;
    sequence->next_position = piece.position + piece.token_count;
    sequence->last_batch = sequences->batch_count;
    sequences->continues |= !is_new;
}

/* Two requests can stand at neighbouring positions by chance. The first then ends in its only output. */
static bool ends_before(const struct ggscope_sequences *sequences, struct piece piece, bool ends_in_output,
                        int64_t position)
{
    if (position != piece.position + piece.token_count)
        return true;
    return ends_in_output && piece.output_count == 1 && find(sequences, position) < sequences->count;
}

void ggscope_sequences_add(struct ggscope_sequences *sequences, const struct ggscope_batch *batch)
{
    sequences->batch_count++;
    while (sequences->count &&
           sequences->items[sequences->count - 1].last_batch + MOST_MISSED_BATCHES < sequences->batch_count)
        sequences->count--;
    sequences->active_count = sequences->prompt_tokens = sequences->generation_tokens = 0;
    sequences->continues = false;

    /* Without positions, all is taken for one sequence. */
    int64_t assumed = sequences->count ? sequences->items[0].next_position : 0;
    struct piece piece = { 0 };
    uint32_t outputs_seen = 0;
    bool is_output = false;
    for (uint32_t i = 0; i < batch->token_count; i++) {
        int64_t position = batch->positions ? batch->positions[i] : assumed + i;

        if (i > 0 && ends_before(sequences, piece, is_output, position)) {
            add_piece(sequences, piece);
            piece = (struct piece){ 0 };
        }
        is_output =
            outputs_seen < batch->output_count && (batch->outputs ? batch->outputs[outputs_seen] == (int32_t)i
                                                                  : i + batch->output_count >= batch->token_count);
        outputs_seen += is_output;
        piece.position = piece.token_count++ ? piece.position : position;
        piece.output_count += is_output;
    }
    add_piece(sequences, piece);
}
