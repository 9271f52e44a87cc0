/* A plan holds the recording's handles for one split, so that a split that runs again need not be described again. */
#ifndef GGSCOPE_TRACER_CORE_PLAN_H
#define GGSCOPE_TRACER_CORE_PLAN_H

#include "record/write/writer.h"

struct ggscope_plan {
    struct ggscope_split_facts facts;
    struct ggscope_record_split *split;
    uint64_t version; /* rises whenever a node changes; 0 until they are described */
    bool *work;       /* ggscope_has_work, by node */
    struct ggscope_sample {
        uint64_t run_count;
        uint32_t timed_count; /* of this version */
        bool is_brief;        /* its launches are so short that timing them slows the program */
        uint64_t untied_ns;
    } sample;
    struct ggscope_planned_node {
        uint64_t fingerprint;
        struct ggscope_record_site *site;
        uint64_t sample_ns; /* its time in the last timed run */
    } nodes[];
};

/* A bounded cache. Start from { 0 }. */
struct ggscope_plans {
    struct ggscope_plan **slots;
    size_t plan_count;
    size_t node_count;
    uint64_t generation; /* rises whenever the plans are freed */
};

/* NULL if memory ran out. The plan is good until the generation changes. */
struct ggscope_plan *ggscope_plans_get(struct ggscope_plans *plans, const struct ggscope_split_facts *facts);
void ggscope_plans_free(struct ggscope_plans *plans);

/* Describes the nodes that are new, or have changed since the last time. */
void ggscope_plan_refresh(struct ggscope_plan *plan, struct ggml_tensor **nodes, bool is_on_cpu);

/* For ggscope_split_facts.graph. */
uint64_t ggscope_graph_signature(struct ggml_tensor **nodes, int32_t node_count);

#endif
