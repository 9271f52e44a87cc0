/* A group of nodes while it is judged. A single node is a group of one. */
#ifndef GGSCOPE_REFERENCE_GROUP_H
#define GGSCOPE_REFERENCE_GROUP_H

#include "reference/review.h"

/* Each is tried only if the one before found the result wrong. */
enum ggscope_effort {
    GGSCOPE_EFFORT_QUICK,   /* as if the results that were not stored were exact */
    GGSCOPE_EFFORT_CARRIED, /* with their error bounds */
    GGSCOPE_EFFORT_THOROUGH /* with the ops' second look too */
};

struct ggscope_reference_member {
    struct ggscope_node node;
    struct ggscope_operands operands;                    /* with the results of earlier members in their places */
    struct ggscope_storage opened[GGSCOPE_MAX_STORAGES]; /* the caller's own, where they are used */
    int origins[GGSCOPE_MAX_STORAGES];                   /* the member whose result a storage is, or -1 */
    struct ggscope_storage result;                       /* as later members read it: the device's, or else our own */
    bool is_stored;
    char *bounds;    /* if it is not stored: how far each element may be off, laid out and typed as the result is */
    char *scattered; /* the rows that SET_ROWS wrote, if `node` has been turned into a copy to them */
    struct ggscope_storage
        without_states; /* the device's result, if `result` is a copy with a scan's states put back */

    /* Of its result and of all that went into it without being stored. */
    struct ggscope_tolerance tolerance;
    struct ggscope_row_noise row_noise;
    bool is_seeded;
};

struct ggscope_reference_group {
    struct ggscope_reference *reference;
    const struct ggscope_reference_options *options;
    const struct ggscope_reference_step *steps;
    struct ggscope_reference_member *members;
    size_t count;
    enum ggscope_effort effort;
    double peak; /* the largest of the jobs' */
    struct ggscope_error *err;
};

static inline bool ggscope_job_reads(const struct ggscope_job *job, int source)
{
    return job->node->src[source].type[0] && !(job->op->unread >> source & 1);
}

/* The member that a source comes from, if its result was not stored. */
static inline const struct ggscope_reference_member *
ggscope_member_unstored_origin(const struct ggscope_reference_group *group,
                               const struct ggscope_reference_member *member, int source)
{
    int origin = member->node.src[source].type[0] ? member->origins[member->node.src[source].storage] : -1;
    return origin >= 0 && !group->members[origin].is_stored ? &group->members[origin] : NULL;
}

/* How far each element of a bound job's result may move because its sources are not exact, as a new array in logical
 * order; NULL if none can. For a result of indices it fills `slack` instead, and points the job at it. */
enum ggscope_status ggscope_carry_bounds(struct ggscope_reference_group *group, struct ggscope_reference_member *member,
                                         struct ggscope_job *job, struct ggscope_tensor *slack, float **out);
/* Computes a bound job's result and its bounds into the member's own memory. */
enum ggscope_status ggscope_carry_compute(struct ggscope_reference_group *group,
                                          struct ggscope_reference_member *member, struct ggscope_job *job,
                                          struct ggscope_tolerance tolerance, const float *carried);

/* Turns a SET_ROWS whose other rows are unknown into a copy to the rows that it wrote, which it gathers.
 * GGSCOPE_ERR_MISSING if an index is out of range. */
enum ggscope_status ggscope_scatter_gather(struct ggscope_reference_group *group,
                                           struct ggscope_reference_member *member);
/* Puts a verdict on that copy in terms of the SET_ROWS. */
void ggscope_scatter_translate(struct ggscope_reference_group *group, size_t index,
                               struct ggscope_reference_verdict *verdict);

/* If this member, which was just opened, copies states that the scan before it did not store, puts them back. */
enum ggscope_status ggscope_scan_cache_gather(struct ggscope_reference_group *group, size_t index);

/* Looks at the inputs behind a verdict, to tell an overflow of f16 and NaN that was inherited. */
void ggscope_verdict_diagnose(struct ggscope_reference_group *group, struct ggscope_reference_verdict *verdict);

#endif
