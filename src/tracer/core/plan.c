#include "tracer/core/plan.h"

#include <stdlib.h>
#include <string.h>

#include "tracer/core/cause.h"
#include "tracer/core/device.h"
#include "tracer/core/session.h"
#include "tracer/observe/work.h"

#define SLOT_COUNT 4096U
#define PLAN_LIMIT (SLOT_COUNT / 2)
#define NODE_LIMIT ((size_t)1 << 17)
#define SIGNATURE_SAMPLES 32
#define FARTHEST_PRODUCER 256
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
    for (size_t i = 0; plans->slots && i < SLOT_COUNT; i++)
        free(plans->slots[i]);
    free(plans->slots);
    *plans = (struct ggscope_plans){ .generation = plans->generation + 1 };
}

static bool are_equal(const struct ggscope_split_facts *a, const struct ggscope_split_facts *b)
{
    return a->device == b->device && a->graph == b->graph && a->index == b->index && a->node_count == b->node_count;
}

struct ggscope_plan *ggscope_plans_get(struct ggscope_plans *plans, const struct ggscope_split_facts *facts)
{
    if (plans->plan_count >= PLAN_LIMIT || (plans->node_count > NODE_LIMIT && plans->plan_count > 1))
        ggscope_plans_free(plans);
    if (!plans->slots && !(plans->slots = calloc(SLOT_COUNT, sizeof *plans->slots)))
        return NULL;

    size_t slot = mix(facts->graph, facts->index) % SLOT_COUNT;
    for (; plans->slots[slot]; slot = (slot + 1) % SLOT_COUNT) {
        if (are_equal(&plans->slots[slot]->facts, facts))
            return plans->slots[slot];
    }

    struct ggscope_plan *plan = calloc(1, sizeof *plan + facts->node_count * (sizeof plan->nodes[0] + sizeof(bool)));
    if (!plan)
        return NULL;
    plan->facts = *facts;
    plan->work = (bool *)(plan->nodes + facts->node_count);
    plan->split = ggscope_record_split(facts);
    plans->plan_count++;
    plans->node_count += facts->node_count;
    return plans->slots[slot] = plan;
}

/* ---- Noticing changes ---- */

/* This runs for every node of every graph. The products are independent, so the processor does several at once. */
static inline uint64_t fold(const void *bytes, size_t word_count)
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
        sum += (word ^ (word >> 32)) * odd[i];
    }
    return sum;
}

static uint64_t layout_print(const struct ggml_tensor *tensor)
{
    _Static_assert(offsetof(struct ggml_tensor, nb) == offsetof(struct ggml_tensor, ne) + 32,
                   "ne and nb are read as one");
    return fold((const char *)tensor + offsetof(struct ggml_tensor, ne), 8) + (uint64_t)tensor->type;
}

static uint64_t fingerprint(const struct ggml_tensor *node, uint64_t seed)
{
    uint64_t print = mix(seed, ((uint64_t)node->op << 32) | (uint32_t)node->flags);

    print = mix(print, layout_print(node));
    print = mix(print, fold(node->op_params, GGSCOPE_MAX_OP_PARAMS / 2));
    print = mix(print, fold(node + 1, NAME_WORDS) + node->view_offs);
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

/* ---- Describing ---- */

static struct ggscope_record_site *find_producer(const struct ggscope_plan *plan, struct ggml_tensor **nodes,
                                                 uint32_t position, const struct ggml_tensor *source)
{
    while (source && source->view_src && source->src[0] && !ggscope_has_work(source))
        source = source->src[0];
    if (!source || !ggscope_has_work(source))
        return NULL;
    for (uint32_t back = 1; back <= position && back <= FARTHEST_PRODUCER; back++) {
        if (nodes[position - back] == source)
            return plan->nodes[position - back].site;
    }
    return NULL;
}

static struct ggscope_record_site *describe(const struct ggscope_plan *plan, struct ggml_tensor **nodes,
                                            uint32_t position, bool is_on_cpu)
{
    const struct ggscope_ggml *ggml = &ggscope_session.ggml;
    const struct ggml_tensor *tensor = nodes[position];
    struct ggscope_text reason = { 0 };
    struct ggscope_text nearest = { 0 };
    struct ggscope_node node;
    struct ggscope_site_facts facts = {
        .split = plan->split,
        .node = &node,
        .name = ggml->get_name(tensor),
        .source_name = tensor->src[0] ? ggml->get_name(tensor->src[0]) : NULL,
        .position = position,
    };

    ggscope_node_capture(ggml, tensor, &node);
    /* Some versions of the CUDA backend park the operands of fused additions in the first one's spare sources. */
    if (strcmp(node.op, "ADD") == 0)
        memset(&node.src[2], 0, sizeof node.src - 2 * sizeof node.src[0]);
    for (size_t i = 0; i < GGSCOPE_PRODUCER_COUNT; i++)
        facts.producers[i] = find_producer(plan, nodes, position, tensor->src[i]);
    if (is_on_cpu && ggscope_has_work(tensor)) {
        facts.cause = ggscope_cause_find(tensor, &reason, &nearest);
        facts.reason = reason.failed ? NULL : reason.data;
        facts.nearest = nearest.failed ? NULL : nearest.data;
    }

    struct ggscope_record_site *site = ggscope_record_site(&facts);
    ggscope_text_free(&reason);
    ggscope_text_free(&nearest);
    return site;
}

void ggscope_plan_refresh(struct ggscope_plan *plan, struct ggml_tensor **nodes, bool is_on_cpu)
{
    uint64_t gpu_count = 0;

    /* A new GPU changes the causes. */
    for (const struct ggscope_device *gpu = ggscope_gpu_after(NULL); gpu && is_on_cpu; gpu = ggscope_gpu_after(gpu))
        gpu_count++;
    for (uint32_t i = 0; i < plan->facts.node_count; i++) {
        fetch_ahead(nodes, i, plan->facts.node_count);

        uint64_t print = fingerprint(nodes[i], gpu_count);
        if (print == plan->nodes[i].fingerprint)
            continue;
        plan->nodes[i] = (struct ggscope_planned_node){ print, describe(plan, nodes, i, is_on_cpu), 0 };
        plan->work[i] = ggscope_has_work(nodes[i]);
        plan->version++;
        plan->sample.timed_count = 0;
    }
}
