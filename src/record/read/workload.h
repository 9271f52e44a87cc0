/* A saved trace as a workload: the distinct nodes that a program computed, decoded, with their counts. */
#ifndef GGSCOPE_RECORD_READ_WORKLOAD_H
#define GGSCOPE_RECORD_READ_WORKLOAD_H

#include "node/case.h"
#include "node/node.h"

#define GGSCOPE_WORKLOAD_PRODUCERS 3

struct ggscope_trace;

struct ggscope_workload_node {
    struct ggscope_node node;
    uint64_t runs;
    uint64_t elapsed_ns; /* 0 if it was not timed */
    double open_cells;   /* in a mean row of its mask; 0 if none was seen */
    /* The nodes that computed src[0..2] where this one was first seen, looking through views and reshapes. NULL for a
     * weight or input, and where the trace does not say, as across splits. A
     * chain can lead back to its start, since equal nodes of different layers are one. */
    const struct ggscope_workload_node *producers[GGSCOPE_WORKLOAD_PRODUCERS];
};

/* In the order in which the program first ran them. Nodes that did no work are left out. */
struct ggscope_workload {
    struct ggscope_workload_node *nodes;
    size_t count;
    struct ggscope_case_list groups; /* the distinct ones that were fused, as text */
    bool lacks_groups; /* nodes were fused, but the trace is from before groups were kept, or had no room */
    char warning[256]; /* for the user, if the trace filled up and lacks some shapes; otherwise "" */
    struct ggscope_trace *trace;
    uint32_t *node_of_site; /* its place in `nodes`, or GGSCOPE_NO_ID */
};

/* A trace that holds no node is an error. */
enum ggscope_status ggscope_workload_load(const char *path, struct ggscope_workload *out, struct ggscope_error *err);
/* Appends each node in its text form, with its runs as the count. */
enum ggscope_status ggscope_workload_cases(const struct ggscope_workload *workload, struct ggscope_case_list *list,
                                           struct ggscope_error *err);
/* Appends each group likewise. */
enum ggscope_status ggscope_workload_groups(const struct ggscope_workload *workload, struct ggscope_case_list *list,
                                            struct ggscope_error *err);
/* Gives each node the mean time of a run on the devices with this description, or with NULL on all; 0 where there is
 * none. False if memory ran out. */
bool ggscope_workload_run_us(const struct ggscope_workload *workload, const char *description, double *out);
void ggscope_workload_free(struct ggscope_workload *workload);

#endif
