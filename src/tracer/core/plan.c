#include "tracer/core/plan.h"

#include <stdlib.h>
#include <string.h>

#include "tracer/core/split.h"
#include "tracer/observe/work.h"

#define SLOT_COUNT 4096U
#define PLAN_LIMIT (SLOT_COUNT / 2)
#define NODE_LIMIT ((size_t)1 << 17)
#define SIGNATURE_SAMPLES 32
#define FIRST_LAYER_NODES 48
#define NAME_WORDS 8 /* GGML_MAX_NAME is never less than 64 */
#define FETCH_DISTANCE 6
#define CACHE_LINE 64

static uint64_t mix(uint64_t state, uint64_t word)
{
    state = (state ^ word) * 0x9e3779b97f4a7c15U;
    return state ^ (state >> 29);
}

uint64_t ggscope_graph_signature(struct ggml_tensor **nodes, int32_t node_count)
{
    uint64_t signature = mix(1, (uint64_t)node_count);

    for (int32_t i = 0; i < node_count; i += 1 + node_count / SIGNATURE_SAMPLES)
        signature = mix(signature, (uint64_t)nodes[i]->op);
    return signature;
}

/* ---- The cache ---- */

void ggscope_plans_free(struct ggscope_plans *plans)
{
    for (size_t i = 0; plans->slots && i < SLOT_COUNT; i++) {
        if (!plans->slots[i])
            continue;
        ggscope_samples_free(&plans->slots[i]->samples);
        free(plans->slots[i]->record_state);
        free(plans->slots[i]);
    }
    free(plans->slots);
    *plans = (struct ggscope_plans){ .generation = plans->generation + 1 };
}

static bool are_equal(const struct ggscope_plan_key *a, const struct ggscope_plan_key *b)
{
    return a->is_stepped == b->is_stepped && a->graph == b->graph && a->index == b->index &&
           a->node_count == b->node_count;
}

struct ggscope_plan *ggscope_plans_get(struct ggscope_plans *plans, const struct ggscope_plan_key *key)
{
    if (plans->plan_count >= PLAN_LIMIT || (plans->node_count > NODE_LIMIT && plans->plan_count > 1))
        ggscope_plans_free(plans);
    if (!plans->slots && !(plans->slots = calloc(SLOT_COUNT, sizeof *plans->slots)))
        return NULL;

    size_t slot = mix(key->graph, key->index) % SLOT_COUNT;
    for (; plans->slots[slot]; slot = (slot + 1) % SLOT_COUNT) {
        if (are_equal(&plans->slots[slot]->key, key))
            return plans->slots[slot];
    }

    size_t node_size = sizeof(struct ggscope_planned_node) + sizeof(struct ggscope_client_data) + sizeof(bool);
    struct ggscope_plan *plan = calloc(1, sizeof *plan + key->node_count * node_size);
    if (!plan)
        return NULL;
    plan->key = *key;
    plan->node_data = (struct ggscope_client_data *)(plan->nodes + key->node_count);
    plan->work = (bool *)(plan->node_data + key->node_count);
    plans->plan_count++;
    plans->node_count += key->node_count;
    return plans->slots[slot] = plan;
}

/* ---- Noticing changes ---- */

/* This runs for every node of every graph. The products are independent, so the processor does several at once. */
static inline uint64_t fold(const void *bytes, size_t word_count, bool has_small_words)
{
    static const uint64_t odd[8] = {
        0x9e3779b97f4a7c15U, 0xbf58476d1ce4e5b9U, 0x94d049bb133111ebU, 0xd6e8feb86659fd93U,
        0xa0761d6478bd642fU, 0xe7037ed1a0b428dbU, 0x8ebc6af09c88c6e3U, 0x589965cc75374cc3U
    };
    uint64_t sum = 0;

#pragma GCC unroll 8
    for (size_t i = 0; i < word_count; i++) {
        uint64_t word;
        memcpy(&word, (const char *)bytes + i * sizeof word, sizeof word);
        sum += (has_small_words ? word : word ^ (word >> 32)) * odd[i];
    }
    return sum;
}

static inline uint64_t layout_print(const struct ggml_tensor *tensor)
{
    _Static_assert(offsetof(struct ggml_tensor, nb) == offsetof(struct ggml_tensor, ne) + 32,
                   "ne and nb are read as one");
    return fold((const char *)tensor + offsetof(struct ggml_tensor, ne), 8, true) + (uint64_t)tensor->type;
}

static uint64_t fingerprint(const struct ggml_tensor *node, uint64_t seed)
{
    uint64_t print = mix(seed, ((uint64_t)node->op << 32) | (uint32_t)node->flags);

    print = mix(print, layout_print(node));
    print = mix(print, fold(node->op_params, GGSCOPE_MAX_OP_PARAMS / 2, false));
    print = mix(print, fold(node + 1, NAME_WORDS, false) + node->view_offs);
#pragma GCC unroll 10
    for (int i = 0; i < GGSCOPE_MAX_SRC; i++) {
        if (node->src[i])
            print = mix(print + (uint64_t)i, layout_print(node->src[i]));
    }
    return print | 1;
}

/* Computing the last graph has pushed its tensors out of the cache, and waiting for them one by one is most of what
 * tracing the CPU backend would cost. GCC drops a call to a function that only prefetches. */
__attribute__((always_inline)) static inline void fetch_ahead(struct ggml_tensor **nodes, uint32_t position,
                                                              uint32_t count)
{
    if (position + 2 * FETCH_DISTANCE < count) {
        const char *node = (const char *)nodes[position + 2 * FETCH_DISTANCE];
        for (size_t offset = 0; offset < sizeof **nodes + NAME_WORDS * sizeof(uint64_t); offset += CACHE_LINE)
            __builtin_prefetch(node + offset);
    }
    for (int i = 0; i < 2 && position + FETCH_DISTANCE < count; i++) {
        const struct ggml_tensor *source = nodes[position + FETCH_DISTANCE]->src[i];
        if (source) {
            __builtin_prefetch(source);
            __builtin_prefetch(&source->nb[3]);
        }
    }
}

static uint64_t mix_sizes(uint64_t state, const struct ggml_tensor *tensor)
{
    uint64_t classes = (uint64_t)tensor->type;

    for (int i = 0; i < 4; i++)
        classes = classes << 8 | ggscope_length_class(tensor->ne[i]);
    return mix(state, classes);
}

static uint64_t size_class_of(const struct ggml_tensor *node, uint32_t position)
{
    uint64_t state = mix_sizes(mix(position, (uint64_t)node->op), node);

    for (int i = 0; i < GGSCOPE_MAX_SRC; i++)
        state = node->src[i] ? mix_sizes(state, node->src[i]) : state;
    return state;
}

/* A new GPU changes the causes of what runs on the CPU. */
static uint64_t seed_of(const struct ggscope_split *split)
{
    bool is_on_cpu = split->backend->device->type == GGSCOPE_DEVICE_CPU;
    uint64_t gpu_count = 0;

    for (const struct ggscope_tracer_device *gpu = ggscope_gpu_after(NULL); gpu && is_on_cpu;
         gpu = ggscope_gpu_after(gpu))
        gpu_count++;
    return gpu_count;
}

bool ggscope_plan_seems_current(const struct ggscope_split *split)
{
    uint32_t count = split->plan->key.node_count;
    uint64_t seed = seed_of(split);

    for (uint32_t i = 0; i < count; i += i < FIRST_LAYER_NODES ? 1 : 1 + count / 8) {
        if (fingerprint(split->nodes[i], seed) != split->plan->nodes[i].fingerprint)
            return false;
    }
    return count == 0 || fingerprint(split->nodes[count - 1], seed) == split->plan->nodes[count - 1].fingerprint;
}

void ggscope_plan_refresh(const struct ggscope_split *split)
{
    struct ggscope_plan *plan = split->plan;
    struct ggml_tensor **nodes = split->nodes;
    uint64_t seed = seed_of(split);

    for (uint32_t i = 0; i < plan->key.node_count; i++) {
        fetch_ahead(nodes, i, plan->key.node_count);

        uint64_t print = fingerprint(nodes[i], seed);
        if (print == plan->nodes[i].fingerprint)
            continue;
        plan->size_class -= plan->nodes[i].size_class;
        plan->nodes[i] = (struct ggscope_planned_node){ print, size_class_of(nodes[i], i) };
        plan->size_class += plan->nodes[i].size_class;
        GGSCOPE_EMIT(node_changed, split, (int32_t)i);
        plan->work[i] = ggscope_has_work(nodes[i]);
        plan->version++;
    }
}
