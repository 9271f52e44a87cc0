#include "tracer/clients/record/graphs.h"

#include <stdlib.h>
#include <unistd.h>

#include "base/clock.h"
#include "record/write/phases.h"
#include "tracer/clients/record/sequences.h"
#include "tracer/core/schedule.h"
#include "tracer/core/session.h"
#include "tracer/core/views.h"

/* A longer pause within a request is a wait for its reader, and no work. */
#define LONGEST_GAP_NS 1000000000U
/* llama.cpp warms up, and tries out its cache, with so many tokens. */
#define TRIAL_TOKENS 2

static GGSCOPE_THREAD_LOCAL struct {
    const struct ggml_cgraph *allocated; /* only compared */
    uint64_t allocated_ns;
    uint64_t filled_ns; /* when it began to fill in the next graph's inputs, or 0 */
    struct ggscope_batch batch;
    uint64_t signature, prepared_ns, began_ns;
    bool is_pending; /* no split of it has begun */
    struct ggscope_record_phase *phase;
} thread;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct graphs {
    struct ggscope_sequences sequences;
    struct ggscope_record_phase *phase;
    struct ggscope_stored_graph graph;
    bool has_requests;   /* the last graph is that of `sequences` */
    bool was_trial;      /* the last batch opened a context, or followed one that did, with TRIAL_TOKENS */
    uint64_t mark_ns;    /* all time before it is counted */
    int64_t opening_end; /* the position after the last batch, if that was an opening prompt; else 0 */
    uint32_t pid;
} graphs;

static bool is_timed(void)
{
    static _Atomic int was_asked = -1;

    if (was_asked < 0)
        was_asked = getenv(GGSCOPE_ENV_TIME_PHASES) != NULL;
    return ggscope_session.is_timed || was_asked;
}

static void after_fork(void)
{
    pthread_mutex_init(&lock, NULL);
    graphs = (struct graphs){ 0 };
}

void ggscope_graphs_offered(const struct ggscope_offer *offer)
{
    if (offer->purpose != GGSCOPE_OFFER_MEMORY)
        return;
    thread.allocated = offer->graph;
    thread.allocated_ns = ggscope_now_ns();
}

/* The tokens come first. Filling in the mask after them can take a fifth of a prompt's time on a GPU. */
void ggscope_graphs_uploading(const struct ggml_tensor *tensor, const void *bytes, size_t offset, size_t size)
{
    (void)bytes;
    (void)offset;
    (void)size;
    if (tensor && tensor->type == GGSCOPE_TYPE_I32 && !thread.filled_ns && !ggscope_thread_schedule &&
        !ggscope_views_are_open())
        thread.filled_ns = ggscope_now_ns();
}

void ggscope_graphs_described(struct ggml_cgraph *graph, uint64_t signature)
{
    uint64_t now_ns = ggscope_now_ns();
    bool was_just_allocated = thread.allocated == graph && now_ns - thread.allocated_ns < LONGEST_GAP_NS / 10;

    ggscope_record_tick(now_ns);
    thread.began_ns = thread.prepared_ns = now_ns;
    if (now_ns - thread.filled_ns < LONGEST_GAP_NS)
        thread.prepared_ns = thread.filled_ns;
    if (was_just_allocated && thread.allocated_ns < thread.prepared_ns)
        thread.prepared_ns = thread.allocated_ns;
    thread.allocated = NULL;
    thread.filled_ns = 0;
    thread.batch = ggscope_batch_read(graph);
    thread.signature = signature;
    thread.is_pending = true;
}

/* Gives whether the batch is of opening requests alone. */
static bool begin_requests(uint64_t start_ns, uint64_t pause_ns, bool is_first_of_backend)
{
    struct ggscope_sequences *sequences = &graphs.sequences;
    bool is_trial = !sequences->continues && thread.batch.token_count == TRIAL_TOKENS &&
                    sequences->items[0].request.first_position == 0;
    /* Each batch of llama-bench's warm-up has an output, and so looks like a request of its own. */
    bool goes_on = graphs.opening_end && sequences->items[0].request.first_position == graphs.opening_end;
    bool opens = is_first_of_backend || (graphs.was_trial && is_trial) || goes_on, is_opening = true;

    graphs.was_trial = opens && is_trial;
    for (size_t i = 0; i < sequences->active_count; i++) {
        struct ggscope_stored_request *request = &sequences->items[i].request;

        if (request->graphs == 1) {
            request->start_ns = request->prompt_end_ns = request->end_ns = start_ns;
            request->pid = graphs.pid;
            request->flags |= opens ? GGSCOPE_REQUEST_IS_OPENING : 0;
        } else if (!sequences->items[i].is_in_prompt) {
            request->waiting_ns += pause_ns;
        }
        is_opening = is_opening && request->flags & GGSCOPE_REQUEST_IS_OPENING;
        ggscope_record_request(request);
    }
    graphs.opening_end = is_opening && sequences->prompt_tokens ? sequences->items[0].next_position : 0;
    return is_opening;
}

static void begin_graph(bool is_first_of_backend)
{
    const struct ggscope_sequences *sequences = &graphs.sequences;
    /* What this thread prepared before the last graph ended may have been for that one. */
    uint64_t start_ns = thread.prepared_ns > graphs.mark_ns ? thread.prepared_ns
                        : thread.began_ns > graphs.mark_ns  ? thread.began_ns
                                                            : graphs.mark_ns;
    uint64_t gap_ns = start_ns - graphs.mark_ns, between_ns = 0;
    uint32_t tokens = thread.batch.token_count;

    graphs.has_requests = thread.batch.is_language_model;
    if (graphs.has_requests) {
        ggscope_sequences_add(&graphs.sequences, &thread.batch);
        bool is_opening = begin_requests(start_ns, gap_ns < LONGEST_GAP_NS ? 0 : gap_ns, is_first_of_backend);
        between_ns = sequences->continues && gap_ns < LONGEST_GAP_NS && is_timed() ? gap_ns : 0;
        tokens = sequences->prompt_tokens ? sequences->prompt_tokens : sequences->generation_tokens;
        graphs.phase = ggscope_record_phase(sequences->prompt_tokens ? GGSCOPE_PHASE_PROMPT : GGSCOPE_PHASE_GENERATION,
                                            0, is_opening);
        if (sequences->prompt_tokens && sequences->generation_tokens)
            ggscope_record_phase_add(ggscope_record_phase(GGSCOPE_PHASE_GENERATION, 0, is_opening), 0,
                                     sequences->generation_tokens, 0, 0);
    } else {
        graphs.phase = ggscope_record_phase(GGSCOPE_PHASE_GRAPH, thread.signature, false);
    }
    ggscope_record_phase_add(graphs.phase, 1, tokens, between_ns, between_ns);
    graphs.graph =
        (struct ggscope_stored_graph){ .start_ns = start_ns - between_ns, .wall_ns = between_ns, .tokens = tokens };
    graphs.mark_ns = start_ns;
}

struct ggscope_record_phase *ggscope_graphs_enter(bool is_first_of_backend)
{
    static bool watches_forks;

    if (!thread.is_pending)
        return thread.phase;
    pthread_mutex_lock(&lock);
    if (!watches_forks)
        watches_forks = pthread_atfork(NULL, NULL, after_fork) == 0;
    if (!graphs.pid)
        graphs.pid = (uint32_t)getpid();
    begin_graph(is_first_of_backend);
    thread.phase = graphs.phase;
    thread.is_pending = false;
    pthread_mutex_unlock(&lock);
    return thread.phase;
}

void ggscope_graphs_advance(void)
{
    if (!is_timed())
        return;
    pthread_mutex_lock(&lock);

    uint64_t now_ns = ggscope_now_ns();
    if (graphs.phase) {
        ggscope_record_tick(now_ns);
        ggscope_record_phase_add(graphs.phase, 0, 0, now_ns - graphs.mark_ns, 0);
        graphs.graph.wall_ns += now_ns - graphs.mark_ns;
        graphs.mark_ns = now_ns;
        ggscope_record_graph_run(&graphs.graph, graphs.phase);
    }
    for (size_t i = 0; graphs.has_requests && i < graphs.sequences.active_count; i++) {
        struct ggscope_sequence *sequence = &graphs.sequences.items[i];

        sequence->request.end_ns = now_ns;
        if (sequence->is_in_prompt)
            sequence->request.prompt_end_ns = now_ns;
        ggscope_record_request(&sequence->request);
    }
    pthread_mutex_unlock(&lock);
}
