/* Judging one piece: what is captured around its computing, and the threads that judge it afterwards. */
#ifndef GGSCOPE_TRACER_CLIENTS_CHECK_JOB_H
#define GGSCOPE_TRACER_CLIENTS_CHECK_JOB_H

#include "tracer/clients/check/pieces.h"

/* Part of a tensor as it was at some moment. */
struct ggscope_check_copy {
    struct ggscope_check_copy *next;
    struct ggscope_check_range range;
    bool is_result;
    _Alignas(16) char bytes[];
};

struct ggscope_check_job {
    struct ggscope_check_job *next;
    struct ggscope_check_split *split;
    int32_t first, end;
    struct ggscope_check_finding finding;
    const char *obstacle; /* why it cannot be judged, or NULL */
    bool is_urgent;       /* it is judged before the next piece runs, so the host's memory needs no copy */
    struct ggscope_check_copy *copies;
    size_t held_bytes; /* in its copies, and what the reference may read of a device */
    size_t step_count;
    struct ggscope_reference_step *steps;
    struct ggscope_check_step {
        int32_t position;
        struct ggscope_node node;
    } nodes[];
};

/* Before the piece is computed. NULL if memory ran out. */
struct ggscope_check_job *ggscope_check_job_begin(struct ggscope_check_split *split, int32_t piece);
/* After it was. */
void ggscope_check_job_add_results(struct ggscope_check_job *job);
void ggscope_check_job_free(struct ggscope_check_job *job);
/* Records the verdict. It reads the tensors that no later node of the split overwrites, so it must come before any
 * other change to the program's memory. */
void ggscope_check_job_judge(struct ggscope_check_job *job, struct ggscope_reference *reference);

/* Starts afresh, in a new process too. Threads start when there is work for them. */
void ggscope_check_pool_begin(int thread_count);
/* Whether a job that reads so many bytes is best judged at once, on the calling thread. */
bool ggscope_check_pool_is_urgent(const struct ggscope_check_split *split, size_t bytes);
/* Takes the job over. It waits while the jobs hold too much memory. */
void ggscope_check_pool_add(struct ggscope_check_job *job);
/* Returns when every job is judged. */
void ggscope_check_pool_finish(void);

#endif
