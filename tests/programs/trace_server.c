/* Records a language model's server through the real writer, on a clock of its own, so that a week takes minutes.
 *
 *   trace-server REQUESTS LAYERS LONGEST SECONDS
 *
 * Each request comes SECONDS after the one before, with a prompt of up to LONGEST tokens in batches of 512, and 4
 * generated tokens. The graph has the 33 nodes per layer of llama.cpp's, and like the tracer this describes a node
 * again only when its shape changes. It prints the totals of prompt tokens, graphs and nodes' nanoseconds. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/array.h"
#include "base/clock.h"
#include "base/hash.h"
#include "record/write/phases.h"

#define BATCH_TOKENS 512
#define CACHE_PADDING 256
#define GENERATED_TOKENS 4
#define WIDTH 4096
#define MOST_LAYERS 128

static const struct step {
    const char *op, *name, *source_name;
    bool has_tokens, has_cache; /* among its lengths */
} steps[] = {
    { "RMS_NORM", "norm", "l_out", true, false },
    { "MUL", "attn_norm", "norm", true, false },
    { "MUL_MAT", "Qcur", "attn_q.weight", true, false },
    { "RESHAPE", "Qcur (reshaped)", "Qcur", true, false },
    { "ROPE", "Qcur", "Qcur (reshaped)", true, false },
    { "MUL_MAT", "Vcur", "attn_v.weight", true, false },
    { "RESHAPE", "Vcur (reshaped)", "Vcur", true, false },
    { "MUL_MAT", "Kcur", "attn_k.weight", true, false },
    { "RESHAPE", "Kcur (reshaped)", "Kcur", true, false },
    { "ROPE", "Kcur", "Kcur (reshaped)", true, false },
    { "VIEW", "Kcur (view)", "Kcur", true, false },
    { "SET_ROWS", "cache_k", "Kcur (view)", true, false },
    { "RESHAPE", "Vcur (view)", "Vcur", true, false },
    { "RESHAPE", "cache_v (reshaped)", "cache_v", false, false },
    { "SET_ROWS", "cache_v", "Vcur (view)", true, false },
    { "VIEW", "cache_v (view)", "cache_v", false, true },
    { "PERMUTE", "v", "cache_v (view)", false, true },
    { "VIEW", "cache_k (view)", "cache_k", false, true },
    { "PERMUTE", "k", "cache_k (view)", false, true },
    { "VIEW", "Qcur (view)", "Qcur", true, false },
    { "PERMUTE", "q", "Qcur (view)", true, false },
    { "MUL_MAT", "kq", "k", true, true },
    { "SOFT_MAX", "kq_soft_max", "kq", true, true },
    { "MUL_MAT", "kqv", "v", true, true },
    { "CONT", "kqv_out", "kqv", true, false },
    { "MUL_MAT", "attn_out", "attn_output.weight", true, false },
    { "ADD", "ffn_inp", "attn_out", true, false },
    { "RMS_NORM", "ffn_norm", "ffn_inp", true, false },
    { "MUL_MAT", "ffn_gate", "ffn_gate.weight", true, false },
    { "MUL_MAT", "ffn_up", "ffn_up.weight", true, false },
    { "SWIGLU", "ffn_swiglu", "ffn_gate", true, false },
    { "MUL_MAT", "ffn_out", "ffn_down.weight", true, false },
    { "ADD", "l_out", "ffn_out", true, false },
};

#define STEP_COUNT GGSCOPE_COUNT(steps)

/* The last batch of a prompt gives an output, and so has another graph than those before it. */
static struct plan {
    struct ggscope_record_split *split;
    struct planned {
        char name[48], source_name[48];
        int64_t tokens, cache;
        struct ggscope_record_site *site;
    } nodes[MOST_LAYERS * STEP_COUNT];
} plans[2];

static struct ggscope_record_device *device;
static size_t layer_count;
static uint64_t clock_ns, prompt_tokens, graph_count, total_ns;

static struct ggscope_layout matrix(int64_t columns, int64_t rows, size_t step)
{
    uint64_t size = 4 * (uint64_t)(columns * rows);
    return (struct ggscope_layout){
        "f32", { columns, rows, 1, 1 }, { 4, 4 * (uint64_t)columns, size, size }, .offset = step
    };
}

static void describe(struct plan *plan, size_t position)
{
    struct planned *planned = &plan->nodes[position];
    const struct step *step = &steps[position % STEP_COUNT];
    struct ggscope_node node = { .dst = matrix(planned->cache, planned->tokens, position % STEP_COUNT) };
    node.src[0] = matrix(WIDTH, planned->cache, 0);
    node.src[1] = matrix(WIDTH, planned->tokens, 0);
    ggscope_copy_string(node.op, sizeof node.op, step->op);
    if (!planned->site) {
        snprintf(planned->name, sizeof planned->name, "%s-%zu", step->name, position / STEP_COUNT);
        snprintf(planned->source_name, sizeof planned->source_name, "blk.%zu.%s", position / STEP_COUNT,
                 step->source_name);
    }
    planned->site = ggscope_record_site(&(struct ggscope_site_facts){
        plan->split, &node, planned->name, planned->source_name, .position = (uint32_t)position });
}

static uint64_t run_nodes(struct plan *plan, int64_t tokens, int64_t cache)
{
    uint64_t graph_ns = 0;
    for (size_t i = 0; i < STEP_COUNT; i++) {
        int64_t own_tokens = steps[i].has_tokens ? tokens : 1, own_cache = steps[i].has_cache ? cache : WIDTH;
        bool is_view = ggscope_op_is_view(steps[i].op);
        uint64_t elapsed_ns = is_view ? 0 : 1000 + (uint64_t)(own_tokens * own_cache) / 256;
        for (size_t position = i; position < layer_count * STEP_COUNT; position += STEP_COUNT) {
            struct planned *planned = &plan->nodes[position];
            if (planned->tokens != own_tokens || planned->cache != own_cache) {
                planned->tokens = own_tokens;
                planned->cache = own_cache;
                describe(plan, position);
            }
            ggscope_record_site_touch(planned->site);
            ggscope_record_runs(planned->site, is_view ? GGSCOPE_EVIDENCE_NO_WORK : GGSCOPE_EVIDENCE_RAN, 1, !is_view,
                                0);
            ggscope_record_time(planned->site, GGSCOPE_EVIDENCE_RAN, 0, elapsed_ns);
            graph_ns += elapsed_ns;
        }
    }
    return graph_ns;
}

static void run_graph(enum ggscope_phase_kind kind, int64_t tokens, int64_t end, bool has_output)
{
    struct plan *plan = &plans[has_output];
    struct ggscope_record_phase *phase = ggscope_record_phase(kind, 0, false);
    plan->split = ggscope_record_split(
        &(struct ggscope_split_facts){ device, 1 + has_output, 0, (uint32_t)(layer_count * STEP_COUNT) });
    ggscope_record_tick(clock_ns);
    uint64_t elapsed_ns = run_nodes(plan, tokens, (end + CACHE_PADDING - 1) / CACHE_PADDING * CACHE_PADDING);
    ggscope_record_graph();
    ggscope_record_split_run(plan->split, clock_ns, elapsed_ns);
    ggscope_record_phase_add(phase, 1, (uint64_t)tokens, elapsed_ns, 0);
    ggscope_record_phase_work(ggscope_record_phase_device(phase, device), elapsed_ns, false, 1000000);
    ggscope_record_graph_run(&(struct ggscope_stored_graph){ 0, clock_ns, elapsed_ns, 0, (uint32_t)tokens }, phase);
    clock_ns += elapsed_ns;
    total_ns += elapsed_ns;
    graph_count++;
}

static void serve(int64_t length)
{
    struct ggscope_stored_request request = { .start_ns = clock_ns,
                                              .flags = GGSCOPE_REQUEST_HAS_PROMPT_OUTPUT,
                                              .prompt_tokens = (uint32_t)length,
                                              .generation_tokens = GENERATED_TOKENS };
    for (int64_t done = 0; done < length; done += BATCH_TOKENS, request.graphs++) {
        int64_t tokens = length - done < BATCH_TOKENS ? length - done : BATCH_TOKENS;
        run_graph(GGSCOPE_PHASE_PROMPT, tokens, done + tokens, done + tokens == length);
    }
    request.prompt_end_ns = clock_ns;
    for (int64_t i = 1; i <= GENERATED_TOKENS; i++, request.graphs++)
        run_graph(GGSCOPE_PHASE_GENERATION, 1, length + i, true);
    request.end_ns = clock_ns;
    ggscope_record_request(&request);
    prompt_tokens += (uint64_t)length;
}

int main(int argc, char **argv)
{
    int64_t numbers[4] = { 0 };
    for (int i = 1; i < argc && i <= 4; i++)
        ggscope_parse_integer(argv[i], strlen(argv[i]), &numbers[i - 1]);
    if (numbers[1] > MOST_LAYERS || numbers[2] < 1 || ggscope_record_open(NULL, GGSCOPE_TRACE_TIME, NULL) != GGSCOPE_OK)
        return 2;
    layer_count = (size_t)numbers[1];
    device = ggscope_record_device(&(struct ggscope_device_facts){ .name = "GPU0",
                                                                   .backend = "Sample",
                                                                   .description = "a sample device",
                                                                   .type = GGSCOPE_DEVICE_GPU,
                                                                   .observer = "cuda" });
    uint64_t first_ns = (ggscope_now_ns() / GGSCOPE_EPOCH_NS + 1) * GGSCOPE_EPOCH_NS, seed = 1;
    for (int64_t i = 0; i < numbers[0]; i++) {
        uint64_t due_ns = first_ns + (uint64_t)(i * numbers[3]) * GGSCOPE_EPOCH_NS;
        clock_ns = clock_ns > due_ns ? clock_ns : due_ns;
        serve(1 + (int64_t)(ggscope_random(&seed) % (uint64_t)numbers[2]));
    }
    printf("%" PRIu64 " %" PRIu64 " %" PRIu64 "\n", prompt_tokens, graph_count, total_ns);
    return 0;
}
