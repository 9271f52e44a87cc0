/* A plan remembers one split's nodes, so that clients hear only of those that change from run to run. */
#ifndef GGSCOPE_TRACER_CORE_PLAN_H
#define GGSCOPE_TRACER_CORE_PLAN_H

#include "tracer/core/client.h"
#include "tracer/core/sample.h"

/* Tells the splits of one backend apart. */
struct ggscope_plan_key {
    uint64_t graph; /* from ggscope_graph_signature */
    uint32_t index; /* in the graph */
    uint32_t node_count;
    bool is_stepped;
};

struct ggscope_plan {
    struct ggscope_plan_key key;
    struct ggscope_client_data data;
    struct ggscope_client_data *node_data;
    void *record_state;  /* the recording client's; freed with the plan */
    uint64_t version;    /* rises whenever a node changes; 0 until they are described */
    bool *work;          /* ggscope_has_work, by node */
    uint64_t size_class; /* stays the same until some length passes a power of two: the sum of the nodes' */
    struct ggscope_samples samples;
    struct ggscope_planned_node {
        uint64_t fingerprint;
        uint64_t size_class;
    } nodes[];
};

/* A bounded cache. Start from { 0 }. */
struct ggscope_plans {
    struct ggscope_plan **slots;
    size_t plan_count;
    size_t node_count;
    uint64_t generation;     /* rises whenever the plans are freed */
    uint64_t timing_cost_ns; /* of the launches that were timed so far */
};

/* NULL if memory ran out. The plan is good until the generation changes. */
struct ggscope_plan *ggscope_plans_get(struct ggscope_plans *plans, const struct ggscope_plan_key *key);
void ggscope_plans_free(struct ggscope_plans *plans);

/* Tells the clients of the split's nodes that are new, or have changed since the last time. */
void ggscope_plan_refresh(const struct ggscope_split *split);

/* A quick look at a few of its nodes, which is enough to notice a new batch size or context length. */
bool ggscope_plan_seems_current(const struct ggscope_split *split);

/* Tells a program's graphs apart, and survives a change of shapes. */
uint64_t ggscope_graph_signature(struct ggml_tensor **nodes, int32_t node_count);

#endif
