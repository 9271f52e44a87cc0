/* Ops that carry a state from token to token. Each result is every token's output followed by final states. */
#include "reference/op.h"

/* So few tokens are taken one by one in f32 by every kernel. CUDA starts on chunks past 128. */
#define TOO_FEW_FOR_CHUNKS 8

#include <string.h>

/* One head of one sequence. Its state is a matrix, and a step turns the token's inputs into one output vector. */
struct scan {
    struct ggscope_job *job;
    int64_t columns; /* of the state */
    int64_t rows;
    int64_t heads;
    int64_t tokens; /* in each sequence */
    int64_t sequences;
    int64_t head;
    int64_t sequence;
    double *state;
    double *output; /* `rows` long */
    double *sizes;  /* of each output's terms, where a step gives them; or zeros */
    double *inputs; /* room for INPUT_VECTORS */
};

#define INPUT_VECTORS 6

struct recurrence {
    /* Fills the state, and says whether the state that it leaves is the one to give out. */
    bool (*start)(struct scan *scan);
    void (*step)(struct scan *scan, int64_t token);
    /* A result may hold the states after each of the last few tokens: where this one goes, or -1. */
    int64_t (*slot)(const struct scan *scan, int64_t tokens_back, int64_t slots);
};

static int64_t vector_size(const struct scan *scan)
{
    return ggscope_max(scan->columns, scan->rows);
}

static int64_t output_count(const struct scan *scan)
{
    return scan->rows * scan->heads * scan->tokens * scan->sequences;
}

static int64_t states_count(const struct scan *scan)
{
    return scan->columns * scan->rows * scan->heads * scan->sequences;
}

static bool plan_scan(struct ggscope_job *job, struct scan scan)
{
    job->terms = scan.columns;
    if (scan.tokens <= TOO_FEW_FOR_CHUNKS)
        job->tolerance = GGSCOPE_TOLERANCE_RECURRENCE;
    job->scratch_size = scan.columns * scan.rows + (INPUT_VECTORS + 2) * vector_size(&scan);
    return states_count(&scan) > 0 && ggscope_tensor_elements(&job->dst) >= output_count(&scan) + states_count(&scan);
}

/* Errors pass between the elements of a state, so each is measured against the typical size of them all. */
static void give_out(const double *values, int64_t count, struct ggscope_term *out)
{
    double size = sqrt(ggscope_dot(values, values, count) / (double)count);
    for (int64_t i = 0; i < count; i++)
        out[i] = (struct ggscope_term){ values[i], fmax(size, 0.1) };
}

static void run_head(struct scan *scan, const struct recurrence *recurrence, struct ggscope_term *out)
{
    int64_t state_size = scan->columns * scan->rows;
    int64_t slots = (ggscope_tensor_elements(&scan->job->dst) - output_count(scan)) / states_count(scan);
    struct ggscope_term *states = out + output_count(scan) + (scan->sequence * scan->heads + scan->head) * state_size;
    bool keeps_start = recurrence->start(scan);
    if (keeps_start)
        give_out(scan->state, state_size, states);

    for (int64_t token = 0; token < scan->tokens; token++) {
        recurrence->step(scan, token);
        struct ggscope_term *outputs =
            out + ((scan->sequence * scan->tokens + token) * scan->heads + scan->head) * scan->rows;
        give_out(scan->output, scan->rows, outputs);
        for (int64_t i = 0; i < scan->rows; i++)
            outputs[i].size = fmax(outputs[i].size, scan->sizes[i]);
        int64_t back = scan->tokens - 1 - token;
        int64_t slot = back >= slots || keeps_start ? -1
                       : recurrence->slot           ? recurrence->slot(scan, back, slots)
                                                    : back;
        if (slot >= 0)
            give_out(scan->state, state_size, states + slot * states_count(scan));
    }
}

static void run(struct scan scan, const struct recurrence *recurrence, struct ggscope_term *out)
{
    scan.state = scan.job->scratch;
    scan.output = scan.state + scan.columns * scan.rows;
    scan.sizes = memset(scan.output + vector_size(&scan), 0, (size_t)scan.rows * sizeof *scan.sizes);
    scan.inputs = scan.sizes + vector_size(&scan);
    for (scan.sequence = 0; scan.sequence < scan.sequences; scan.sequence++)
        for (scan.head = 0; scan.head < scan.heads; scan.head++)
            run_head(&scan, recurrence, out);
}

static void read_state(struct scan *scan, int source, int64_t sequence_start)
{
    int64_t size = scan->columns * scan->rows;
    ggscope_tensor_flat(&scan->job->src[source], sequence_start + scan->head * size, size, scan->state);
}

static double *read_vector(struct scan *scan, int slot, int source, const int64_t *at, int64_t count)
{
    double *vector = scan->inputs + slot * vector_size(scan);
    ggscope_tensor_line(&scan->job->src[source], at, 0, count, vector);
    return vector;
}

/* The state times a query. All of a token's outputs may cancel at once, which a kernel's rounding errors do not. */
static void read_out(struct scan *scan, const double *query, double scale)
{
    double query_squares = ggscope_dot(query, query, scan->columns);
    for (int64_t i = 0; i < scan->rows; i++) {
        const double *row = scan->state + i * scan->columns;
        struct ggscope_term term = ggscope_product_term(
            ggscope_dot(row, query, scan->columns), ggscope_dot(row, row, scan->columns), query_squares, scan->columns);
        scan->output[i] = scale * term.value;
        scan->sizes[i] = scale * term.size;
    }
}

/* RWKV and gated linear attention: inputs are [size, head, token], with sequences one after another. */

static int last_source(const struct ggscope_job *job)
{
    int source = GGSCOPE_MAX_SRC - 1;
    while (source > 0 && !job->node->src[source].type[0])
        source--;
    return source;
}

static struct scan linear_scan(struct ggscope_job *job)
{
    const int64_t *ne = job->src[0].ne;
    int64_t sequences = job->src[last_source(job)].ne[1];
    return (struct scan){ job, ne[0], ne[0], ne[1], ne[2] / ggscope_max(sequences, 1), .sequences = sequences };
}

static bool plan_linear(struct ggscope_job *job)
{
    struct scan scan = linear_scan(job);
    return plan_scan(job, scan) && scan.tokens * scan.sequences == job->src[0].ne[2];
}

static bool start_linear(struct scan *scan)
{
    read_state(scan, last_source(scan->job), scan->sequence * scan->heads * scan->columns * scan->rows);
    return false;
}

static const double *token_vector(struct scan *scan, int source, int64_t token)
{
    return read_vector(scan, source, source, GGSCOPE_INDEX(0, scan->head, scan->sequence * scan->tokens + token),
                       scan->columns);
}

/* The state has a row for each key element, which decays and gains the key times the value. The query reads the old
 * state plus the gain times a bonus if there is one, and otherwise the new state. */
static void step_keyed(struct scan *scan, int64_t token, int decay_source, const double *bonus, double scale)
{
    const double *key = token_vector(scan, 0, token);
    const double *value = token_vector(scan, 1, token);
    const double *query = token_vector(scan, 2, token);
    const double *decay = token_vector(scan, decay_source, token);
    memset(scan->output, 0, (size_t)scan->rows * sizeof *scan->output);
    for (int64_t i = 0; i < scan->rows; i++) {
        double *row = scan->state + i * scan->columns;
        for (int64_t j = 0; j < scan->columns; j++) {
            double next = decay[i] * row[j] + key[i] * value[j];
            scan->output[j] += scale * query[i] * (bonus ? row[j] + bonus[i] * key[i] * value[j] : next);
            row[j] = next;
        }
    }
}

static void step_wkv6(struct scan *scan, int64_t token)
{
    double *bonus = scan->inputs + 3 * scan->columns;
    ggscope_tensor_flat(&scan->job->src[3], scan->head * scan->columns, scan->columns, bonus);
    step_keyed(scan, token, 4, bonus, 1);
}

static void step_gated_linear(struct scan *scan, int64_t token)
{
    step_keyed(scan, token, 3, NULL, scan->job->real[0]);
}

/* S = S (diag(w) + a b') + v k', and the output is S r. */
static void step_wkv7(struct scan *scan, int64_t token)
{
    enum {
        R,
        W,
        K,
        V,
        A,
        B
    };
    const double *in[INPUT_VECTORS];
    for (int source = R; source <= B; source++)
        in[source] = token_vector(scan, source, token);
    for (int64_t i = 0; i < scan->rows; i++) {
        double *row = scan->state + i * scan->columns;
        double recalled = ggscope_dot(row, in[A], scan->columns);
        for (int64_t j = 0; j < scan->columns; j++)
            row[j] = row[j] * in[W][j] + recalled * in[B][j] + in[V][i] * in[K][j];
        scan->output[i] = ggscope_dot(row, in[R], scan->columns);
    }
}

static void wkv6(struct ggscope_job *job, struct ggscope_term *out)
{
    run(linear_scan(job), &(struct recurrence){ .start = start_linear, .step = step_wkv6 }, out);
}

static void wkv7(struct ggscope_job *job, struct ggscope_term *out)
{
    run(linear_scan(job), &(struct recurrence){ .start = start_linear, .step = step_wkv7 }, out);
}

static void gated_linear(struct ggscope_job *job, struct ggscope_term *out)
{
    run(linear_scan(job), &(struct recurrence){ .start = start_linear, .step = step_gated_linear }, out);
}

/* Mamba's selective scan */

enum {
    SSM_STATES,
    SSM_X,
    SSM_DT,
    SSM_A,
    SSM_B,
    SSM_C,
    SSM_IDS
};

static struct scan selective_scan(struct ggscope_job *job)
{
    const int64_t *x = job->src[SSM_X].ne;
    return (struct scan){ job, job->src[SSM_STATES].ne[0], x[0], x[1], x[2], .sequences = x[3] };
}

/* The form without ids, from before July 2025, has other shapes. */
static bool plan_selective(struct ggscope_job *job)
{
    return job->node->src[SSM_IDS].type[0] && plan_scan(job, selective_scan(job));
}

static bool start_selective(struct scan *scan)
{
    int64_t id = (int64_t)GGSCOPE_AT(&scan->job->src[SSM_IDS], scan->sequence);
    read_state(scan, SSM_STATES, id * scan->heads * scan->columns * scan->rows);
    return false;
}

static void step_selective(struct scan *scan, int64_t token)
{
    struct ggscope_tensor *src = scan->job->src;
    const int64_t group[4] = { 0, ggscope_shared_index(scan->head, scan->heads, src[SSM_B].ne[1]), token,
                               scan->sequence };
    const double *x = read_vector(scan, 0, SSM_X, GGSCOPE_INDEX(0, scan->head, token, scan->sequence), scan->rows);
    const double *b = read_vector(scan, 1, SSM_B, group, scan->columns);
    const double *c = read_vector(scan, 2, SSM_C, group, scan->columns);
    double interval = ggscope_softplus(GGSCOPE_AT(&src[SSM_DT], scan->head, token, scan->sequence));
    double *decay = scan->inputs + 3 * vector_size(scan);
    for (int64_t j = 0; j < scan->columns; j++)
        decay[j] = j > 0 && src[SSM_A].ne[0] == 1 ? decay[0] : exp(interval * GGSCOPE_AT(&src[SSM_A], j, scan->head));

    for (int64_t i = 0; i < scan->rows; i++) {
        double *row = scan->state + i * scan->columns;
        for (int64_t j = 0; j < scan->columns; j++)
            row[j] = row[j] * decay[j] + interval * x[i] * b[j];
    }
    read_out(scan, c, 1);
}

static void selective(struct ggscope_job *job, struct ggscope_term *out)
{
    run(selective_scan(job), &(struct recurrence){ .start = start_selective, .step = step_selective }, out);
}

/* The gated delta rule */

enum {
    DELTA_Q,
    DELTA_K,
    DELTA_V,
    DELTA_GATE,
    DELTA_BETA,
    DELTA_STATE,
    PENDING_K,
    PENDING_V,
    PENDING_GATE_AND_BETA,
    PENDING_COUNT
};

static struct scan delta_scan(struct ggscope_job *job)
{
    const int64_t *v = job->src[DELTA_V].ne;
    return (struct scan){ job, v[0], v[0], v[1], v[2], .sequences = v[3] };
}

static bool plan_delta(struct ggscope_job *job)
{
    return plan_scan(job, delta_scan(job)) && job->src[DELTA_Q].ne[1] > 0 && job->src[DELTA_K].ne[1] > 0;
}

/* Queries and keys may have fewer heads, which take turns, and fewer sequences, which are shared. */
static const double *delta_vector(struct scan *scan, int slot, int source, int64_t token)
{
    const int64_t *ne = scan->job->src[source].ne;
    int64_t sequence = ggscope_shared_index(scan->sequence, scan->sequences, ne[3]);
    return read_vector(scan, slot, source, GGSCOPE_INDEX(0, scan->head % ne[1], token, sequence), scan->columns);
}

/* The state decays, and then moves by beta toward giving the value for the key. The sources start at `keys`. */
static void apply_delta(struct scan *scan, int keys, int64_t token, double beta)
{
    const double *key = delta_vector(scan, 0, keys, token);
    const double *value = delta_vector(scan, 1, keys + 1, token);
    struct ggscope_tensor *gates = &scan->job->src[keys + 2];
    double *decay = scan->inputs + 2 * scan->columns;
    for (int64_t j = 0; j < scan->columns; j++)
        decay[j] = j > 0 && gates->ne[0] == 1 ? decay[0] : exp(GGSCOPE_AT(gates, j, scan->head, token, scan->sequence));

    for (int64_t i = 0; i < scan->rows; i++) {
        double *row = scan->state + i * scan->columns;
        for (int64_t j = 0; j < scan->columns; j++)
            row[j] *= decay[j];
        double correction = beta * (value[i] - ggscope_dot(row, key, scan->columns));
        ggscope_add_scaled(row, key, correction, scan->columns);
    }
}

/* Tokens left pending by the last batch update the state first, with no output. */
static bool start_delta(struct scan *scan)
{
    struct ggscope_tensor *src = scan->job->src;
    read_state(scan, DELTA_STATE, scan->sequence * (ggscope_tensor_elements(&src[DELTA_STATE]) / scan->sequences));
    int64_t pending = src[PENDING_K].ne[2];
    int64_t replayed = src[PENDING_COUNT].data ? (int64_t)GGSCOPE_AT(&src[PENDING_COUNT], scan->sequence) : 0;
    for (int64_t token = 0; token < ggscope_min(replayed, pending); token++)
        apply_delta(scan, PENDING_K, token,
                    GGSCOPE_AT(&src[PENDING_GATE_AND_BETA], 0, scan->head, pending + token, scan->sequence));
    return scan->job->integer[0] != 0;
}

static void step_delta(struct scan *scan, int64_t token)
{
    apply_delta(scan, DELTA_K, token, GGSCOPE_AT(&scan->job->src[DELTA_BETA], 0, scan->head, token, scan->sequence));
    read_out(scan, delta_vector(scan, 0, DELTA_Q, token), 1 / sqrt((double)scan->columns));
}

/* Builds without the parameter `snapshots` put the newest last. Later ones put it first, and promise no other if tokens
 * outnumber slots. */
static int64_t delta_slot(const struct scan *scan, int64_t tokens_back, int64_t slots)
{
    if (scan->job->integer[1] == 0)
        return slots - 1 - tokens_back;
    return tokens_back == 0 || scan->tokens <= slots ? tokens_back : -1;
}

static void gated_delta(struct ggscope_job *job, struct ggscope_term *out)
{
    run(delta_scan(job), &(struct recurrence){ start_delta, step_delta, delta_slot }, out);
}

static bool plan_ssm_conv(struct ggscope_job *job)
{
    job->terms = job->src[1].ne[0];
    job->cost = 10 * job->terms + 6;
    return true;
}

/* Each channel's own filter along time; the result has channels first. */
static struct ggscope_term ssm_conv(struct ggscope_job *job, const int64_t *at)
{
    struct ggscope_sum sum = { 0 };
    for (int64_t tap = 0; tap < job->terms; tap++)
        ggscope_sum_add(&sum,
                        GGSCOPE_AT(&job->src[0], at[1] + tap, at[0], at[2]) * GGSCOPE_AT(&job->src[1], tap, at[0]));
    return ggscope_sum_times(&sum, 1);
}

/* The second half of this source holds betas, which are positive. */
static void arrange_pending_betas(struct ggscope_draw *draw)
{
    int64_t row[4] = { 0 };
    do {
        if (row[2] >= draw->tensor->ne[2] / 2)
            ggscope_draw_set(draw, 0, row, ggscope_random_fraction(&draw->random));
    } while (ggscope_tensor_next_row(draw->tensor, row));
}

static double replay_choices(const struct ggscope_node *node)
{
    return (double)node->src[6].ne[2] + 1;
}

GGSCOPE_UNIT(src0_batches, src[0], 3)

/* Decays and gates lie where a state shrinks from token to token. */
static const ggscope_domains rwkv_wkv6_domains = { [4] = { .low = 0.3, .high = 0.95 } };
static const ggscope_domains rwkv_wkv7_domains = {
    [1] = { .low = 0.3, .high = 0.9 },
    [4] = { -1, 1, .unit = ggscope_unit_per_root_of_row },
    [5] = { -1, 1, .unit = ggscope_unit_per_root_of_row },
};
static const ggscope_domains gated_linear_domains = { [3] = { .low = 0.3, .high = 0.95 } };
static const ggscope_domains ssm_scan_domains = {
    [3] = { .low = -1, .high = -0.05 }, [6] = { 0, 1, .unit = src0_batches, .arrange = ggscope_arrange_distinct }
};
static const ggscope_domains delta_domains = {
    [0] = { -1.6, 1.6, .unit = ggscope_unit_per_root_of_row },
    [1] = { -1.6, 1.6, .unit = ggscope_unit_per_root_of_row },
    [3] = { .low = -0.5, .high = -0.01 },
    [4] = { .low = 0.1, .high = 1 },
    [6] = { -1.6, 1.6, .unit = ggscope_unit_per_root_of_row },
    [8] = { -0.5, -0.01, .arrange = arrange_pending_betas },
    [9] = { 0, 1, .unit = replay_choices },
};

const struct ggscope_definition ggscope_reference_recurrent_ops[] = {
    { "RWKV_WKV6", GGSCOPE_TOLERANCE_RECURRENCE, rwkv_wkv6_domains, .plan = plan_linear, .whole = wkv6 },
    { "RWKV_WKV7", GGSCOPE_TOLERANCE_RECURRENCE, rwkv_wkv7_domains, .plan = plan_linear, .whole = wkv7 },
    { "GATED_LINEAR_ATTN", GGSCOPE_TOLERANCE_RECURRENCE, gated_linear_domains, .reals = "scale", .plan = plan_linear,
      .whole = gated_linear },
    { "SSM_SCAN", GGSCOPE_TOLERANCE_CHUNKED, ssm_scan_domains, .plan = plan_selective, .whole = selective },
    { "GATED_DELTA_NET", GGSCOPE_TOLERANCE_CHUNKED, delta_domains, .integers = "keep snapshots", .plan = plan_delta,
      .whole = gated_delta },
    { "SSM_CONV", GGSCOPE_TOLERANCE_SUM, .plan = plan_ssm_conv, .element = ssm_conv },
    { 0 },
};
