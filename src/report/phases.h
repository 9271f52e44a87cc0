/* A run's phases: prompt and generation, encode and decode, or else its graphs by number. */
#ifndef GGSCOPE_REPORT_PHASES_H
#define GGSCOPE_REPORT_PHASES_H

#include "record/read/trace.h"

struct ggscope_phase {
    char name[16];
    bool is_graph;      /* its name is a graph's number, or "other" for those that found no room */
    bool counts_tokens; /* otherwise `tokens` is 0 */
    uint64_t graphs, tokens;
    uint64_t wall_ns, between_ns;     /* as in a phase's record; 0 if not known */
    uint64_t device_ns, estimated_ns; /* of its nodes and untied time */
    double read_bytes;                /* of weights and caches */
    double least_ns; /* in which the devices could read those, by what `perf` measured; NaN if it has not */
    const struct ggscope_trace_device *unmeasured; /* then one such device, or NULL */
    uint64_t unmeasured_threads;                   /* with which to measure it, if it is the CPU; else 0 */
};

/* Start from { 0 }, and free it whatever the result. It points into the trace. */
struct ggscope_phases {
    struct ggscope_phase *items; /* named ones first; none is empty */
    size_t count;
    struct ggscope_phase warm_up; /* the requests that the program leaves out of its own figures */
    uint32_t *places;             /* in `items`, of each of the trace's phases; UINT32_MAX if it is in none */
};

/* It reads the devices' bandwidths from the user's cache. False if memory ran out. */
bool ggscope_phases_make(const struct ggscope_trace *trace, struct ggscope_phases *out);
void ggscope_phases_free(struct ggscope_phases *phases);

/* NULL if the run has none of that name. */
const struct ggscope_phase *ggscope_phases_find(const struct ggscope_phases *phases, const char *name);
/* NaN if not known. */
double ggscope_phase_tokens_per_s(const struct ggscope_phase *phase);
/* The same without the time between graphs, as the programs count that leave sampling out. */
double ggscope_phase_graph_tokens_per_s(const struct ggscope_phase *phase);
/* Of generation alone, which memory limits: the bytes read for a token, and the part of the time that this must take.
 */
double ggscope_phase_bytes_per_token(const struct ggscope_phase *phase);
double ggscope_phase_share_of_limit(const struct ggscope_phase *phase);

/* What a stored request comes to. Times and rates are NaN if not known. */
struct ggscope_report_request {
    const struct ggscope_stored_request *stored;
    bool is_warm_up;
    uint64_t output_tokens; /* the generated ones, and the one that the prompt gave */
    double start_s;         /* since the trace began; less than 0 if a window began later */
    double prompt_us, generation_us, prompt_tokens_per_s, generation_tokens_per_s;
};

struct ggscope_report_request ggscope_report_request_at(const struct ggscope_trace *trace,
                                                        const struct ggscope_phases *phases, size_t index);

#endif
