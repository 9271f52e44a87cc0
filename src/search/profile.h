/* What the search takes from a run's trace: its times, and the facts that decide what is worth trying. */
#ifndef GGSCOPE_SEARCH_PROFILE_H
#define GGSCOPE_SEARCH_PROFILE_H

#include <limits.h>

#include "advice/advice.h"
#include "record/check_log.h"

enum ggscope_search_phase {
    GGSCOPE_SEARCH_PROMPT,
    GGSCOPE_SEARCH_GENERATION,
    GGSCOPE_SEARCH_ENCODE,
    GGSCOPE_SEARCH_DECODE,
    GGSCOPE_SEARCH_GRAPHS, /* all that have only a number, which changes with the settings */
    GGSCOPE_SEARCH_PHASE_COUNT
};

struct ggscope_search_sample {
    struct {
        uint64_t count; /* of tokens, or of graphs; 0 if the run lacks the phase */
        uint64_t elapsed_ns;
    } phases[GGSCOPE_SEARCH_PHASE_COUNT];
    uint64_t wall_ns, computing_ns; /* of the whole run, and from its first graph to its last */
    uint64_t compile_ns;
    double host_bytes, gpu_bytes; /* NaN if not known */
};

struct ggscope_search_profile {
    struct ggscope_advice advice;
    struct ggscope_invocation traced; /* as it was before the advice mended it */
    char gpu_backend[32];             /* of the first GPU that was given work; "" without one */
    char gpu_library[PATH_MAX];       /* the file that holds it; "" if not known */
    char ggml_path[PATH_MAX];
    bool has_unobserved_gpu; /* whose time only a timed trace shows */
    bool gpu_shares_host;    /* a software driver or an integrated GPU, which the CPU may beat */
    bool cpu_works;
    bool has_flash_attention, has_plain_attention;
    char convolution_device[64]; /* that ran a 2D IM2COL, or "" */
    uint64_t threads, processors;
    uint64_t largest_batch, longest_prompt;               /* in tokens */
    uint64_t checked_graphs[GGSCOPE_CHECK_PICKED_GRAPHS]; /* one of each kind, in order; 0 is none */
};

const char *ggscope_search_phase_name(size_t phase);

/* Fills in the phases, `compile_ns` and `gpu_bytes`. False if memory ran out. */
bool ggscope_search_sample_read(const struct ggscope_trace *trace, struct ggscope_search_sample *out);

/* Free the profile whatever the result. */
enum ggscope_status ggscope_search_profile_read(const struct ggscope_trace *trace, struct ggscope_search_profile *out,
                                                struct ggscope_error *err);
void ggscope_search_profile_free(struct ggscope_search_profile *profile);
bool ggscope_search_profile_has(const struct ggscope_search_profile *profile, enum ggscope_finding_id id);

#endif
