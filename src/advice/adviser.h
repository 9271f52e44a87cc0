/* What the files of findings/ work with. Each looks for its causes, adds a finding for each, and changes the command.
 */
#ifndef GGSCOPE_ADVICE_ADVISER_H
#define GGSCOPE_ADVICE_ADVISER_H

#include "advice/invocation.h"
#include "advice/placement.h"

struct ggscope_adviser {
    const struct ggscope_report *report;
    const struct ggscope_trace *trace;
    struct ggscope_placement placement;
    struct ggscope_invocation invocation;
    const struct ggscope_trace_device *gpu; /* the first that was given work, or NULL */
    /* The GPUs' free memory, and what a margin and the fixes so far leave of it. Both are negative if not recorded. */
    double free_bytes, room_bytes;
    struct ggscope_advice *advice;
    struct ggscope_advice_finding lost; /* stands in for a finding that found no memory */
    bool failed;
};

/* The finding lasts until the next is added. */
struct ggscope_advice_finding *ggscope_adviser_add(struct ggscope_adviser *adviser, enum ggscope_finding_id id,
                                                   uint64_t elapsed_ns);
/* The same with the cost that the placement found for it. */
struct ggscope_advice_finding *ggscope_adviser_add_placed(struct ggscope_adviser *adviser, enum ggscope_finding_id id);
/* Appends to its text, with a space first if that ends in a full stop. */
GGSCOPE_PRINTF(2) void ggscope_finding_say(struct ggscope_advice_finding *finding, const char *format, ...);
/* Adds the sentence on what its nodes and copies took. */
void ggscope_adviser_say_cost(const struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                              const struct ggscope_placement_cost *cost);
/* Makes the change part of the finding's fix and of the command. False if the program cannot take it, or has it. */
bool ggscope_adviser_fix(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                         enum ggscope_program_setting setting, const char *value);
bool ggscope_adviser_fix_number(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                                enum ggscope_program_setting setting, uint64_t number);
bool ggscope_adviser_has(const struct ggscope_adviser *adviser, enum ggscope_program_setting setting,
                         const char *value);
/* Whether the GPUs have room for so much more, which is assumed if that was not recorded. If so, it is taken. */
bool ggscope_adviser_claim(struct ggscope_adviser *adviser, double bytes);
/* Ends a sentence such as "They need" with the GPU memory that a fix needs, and what was free. */
void ggscope_adviser_say_memory(const struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding,
                                double bytes, bool fits);
/* The wall time of computing on the devices that `is_wanted` accepts. */
uint64_t ggscope_adviser_computing_ns(const struct ggscope_adviser *adviser,
                                      bool (*is_wanted)(const struct ggscope_trace_device *device));

/* findings/ */
void ggscope_find_cache_causes(struct ggscope_adviser *adviser);
void ggscope_find_weight_causes(struct ggscope_adviser *adviser);
void ggscope_find_refusals(struct ggscope_adviser *adviser);
void ggscope_find_gpu_causes(struct ggscope_adviser *adviser);
void ggscope_find_cpu_causes(struct ggscope_adviser *adviser);
void ggscope_find_overheads(struct ggscope_adviser *adviser);
/* weights.c: gives the GPU as many more layers as fit. */
void ggscope_adviser_offload_layers(struct ggscope_adviser *adviser, struct ggscope_advice_finding *finding);

#endif
