/* What support/probe.c and its worker, support/probe_job.c, say to each other. A question is one case on one selected
 * device; they are numbered case by case. */
#ifndef GGSCOPE_SUPPORT_PROBE_PROTOCOL_H
#define GGSCOPE_SUPPORT_PROBE_PROTOCOL_H

#include "support/probe.h"

enum ggscope_probe_task {
    GGSCOPE_PROBE_ASK = 1,    /* followed by the op and parameters of each case from the first question's, with NULs */
    GGSCOPE_PROBE_UNKNOWN_OPS /* the reply is an encoded case list */
};

struct ggscope_probe_request {
    enum ggscope_probe_task task;
    bool reasons, neighbours;
    uint32_t device_count;
    uint32_t devices[GGSCOPE_MAX_DEVICES];
    uint64_t first_question;
};

/* Starts the reason of a refused case whose neighbours could not be asked about. */
#define GGSCOPE_PROBE_SEARCH_FAILED "refused; asking about a nearby case failed: "

/* Added to the verdict's byte for ggscope_answer.lacks_type. */
#define GGSCOPE_PROBE_LACKS_TYPE 0x40

enum ggscope_probe_stage {
    GGSCOPE_PROBE_IDLE,
    GGSCOPE_PROBE_BUILDING,
    GGSCOPE_PROBE_ASKING,
    GGSCOPE_PROBE_EXPLAINING
};

/* The worker's shared page. Answers gather here and are sent as a copy of it, so that a crash loses none. */
struct ggscope_probe_page {
    uint64_t first_question; /* of those in `answers` */
    volatile uint32_t stage; /* of the question after them */
    volatile uint32_t size;
    /* For each: its verdict in one byte, then the reason and the neighbour with their NULs. */
    char answers[GGSCOPE_WORKER_SHARED_SIZE - 16];
};

/* Appends the ops that the build names and that have no case. It reads past the end of ggml's name tables, so it is
 * for workers only. False if memory ran out. */
bool ggscope_probe_find_unknown_ops(const struct ggscope_ggml *ggml, struct ggscope_case_list *out);

#endif
