/* The checker's state in one process, and what it tells the command. A process checks one split at a time. */
#ifndef GGSCOPE_TRACER_CLIENTS_CHECK_CHECKER_H
#define GGSCOPE_TRACER_CLIENTS_CHECK_CHECKER_H

#include <pthread.h>

#include "base/intern.h"
#include "record/check_log.h"
#include "tracer/clients/check/memory.h"

#define GGSCOPE_CHECK_PATTERNS 64

/* What has been learnt of a device. */
struct ggscope_checked_device {
    struct ggml_backend_device *handle;
    struct ggscope_check_device *logged;
    uint16_t index;
    /* A backend of our own, so that the program's sees only the calls that it would have seen alone; or NULL. */
    struct ggml_backend *backend;
    /* Series of nodes that give other bits in one call than apart, although no fusion was observed. */
    struct ggscope_check_pattern {
        uint64_t hash;
        int32_t node_count;
    } patterns[GGSCOPE_CHECK_PATTERNS];
    size_t pattern_count;
    bool has_failed;          /* so nothing is assumed of its memory any more */
    unsigned fruitless_count; /* of attempts to narrow a disagreement down */
    struct ggscope_check_known_split {
        uint64_t hash;
        bool *is_fused; /* by node */
    } known[256];
};

struct ggscope_checker {
    struct ggscope_ggml ggml; /* the program's, with the names of the types that have turned up */
    struct ggscope_check_log *log;
    struct ggscope_check_process *process; /* NULL if this process is not checked */
    struct ggscope_checked_device devices[GGSCOPE_CHECK_DEVICES];
    struct ggscope_node_work_cache work_cache;
    struct ggscope_checksums *checksums;
    struct ggscope_check_cache small_weights;
    atomic_bool has_new_weights; /* so those two must go */
    pthread_mutex_t device_lock; /* backends are not made to be called by several threads at once */
};

extern struct ggscope_checker ggscope_checker;

/* A sentence for the summary, unless the log has it already. */
GGSCOPE_PRINTF(1) void ggscope_check_note(const char *format, ...);

/* A verdict on neighbouring nodes that were computed in one call. */
struct ggscope_check_finding {
    struct ggml_tensor *const *nodes;
    size_t node_count;                 /* views included */
    const struct ggml_tensor *subject; /* the one that the verdict is about */
    const struct ggscope_checked_device *device;
    struct ggscope_check_moment moment;
    uint32_t fused_count; /* of the nodes, as observed */
    bool is_fused;        /* all into one kernel */
    enum ggscope_check_result result;
    const struct ggscope_reference_verdict *verdict; /* NULL if no values were looked at */
    const char *detail;                              /* starts with the kind of trouble and a colon; "" for a pass */
};

/* What a finding added to the log. */
struct ggscope_check_receipt {
    struct ggscope_check_row *row;
    uint64_t nodes, fused_nodes, outputs, compared, checksummed;
};

/* Any thread may call these. */
struct ggscope_check_receipt ggscope_check_record(const struct ggscope_check_finding *finding);
/* Does nothing to an empty receipt, and leaves it so. */
void ggscope_check_retract(struct ggscope_check_receipt *receipt);
/* Also forgets the rows of a parent process. */
void ggscope_check_rows_begin(void);

/* The case that stands for a finding's nodes: a node's op and parameters, or those of FUSED(...). */
const char *ggscope_check_format_case(const struct ggscope_check_finding *finding, struct ggscope_text *params);
/* The name of the node, or of a tensor that it is computed from, that tells its layer; "" if there is none. */
const char *ggscope_check_layer_name(const struct ggml_tensor *node);

static inline bool ggscope_check_has_work(const struct ggml_tensor *node)
{
    return ggscope_node_tensor_has_work(&ggscope_checker.work_cache, node);
}

static inline bool ggscope_check_is_op(const struct ggml_tensor *node, const char *op)
{
    return __builtin_strcmp(ggscope_checker.ggml.op_name(node->op), op) == 0;
}

#endif
