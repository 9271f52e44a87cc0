/* A plan holds the recording's handles for one split, so that a split that runs again need not be described again. */
#ifndef GGSCOPE_PRELOAD_PLAN_H
#define GGSCOPE_PRELOAD_PLAN_H

#include "preload/record.h"

struct ggscope_plan {
    struct ggscope_split_facts facts;
    struct ggscope_record_split *split;
    bool is_filled;
    struct ggscope_planned_node {
        uint64_t fingerprint;
        struct ggscope_record_site *site;
    } nodes[];
};

/* A bounded cache. Start from { 0 }. */
struct ggscope_plans {
    struct ggscope_plan **slots;
    size_t plan_count;
    size_t node_count;
};

/* NULL if memory ran out. The plan is good until the next call. */
struct ggscope_plan *ggscope_plans_get(struct ggscope_plans *plans, const struct ggscope_split_facts *facts);
void ggscope_plans_free(struct ggscope_plans *plans);

/* Describes the nodes that are new, or have changed since the last time. */
void ggscope_plan_refresh(struct ggscope_plan *plan, struct ggml_tensor **nodes, bool is_on_cpu);

/* For ggscope_split_facts.graph. */
uint64_t ggscope_graph_signature(struct ggml_tensor **nodes, int32_t node_count);

#endif
