/* What `verify -- PROGRAM` and the program's processes share. It is a file in memory of a fixed size, which never
 * reaches a disk and is good at every moment, so a crash loses nothing. Both sides are of one release. */
#ifndef GGSCOPE_RECORD_CHECK_LOG_H
#define GGSCOPE_RECORD_CHECK_LOG_H

#include <stdatomic.h>

#include "reference/reference.h"

#define GGSCOPE_CHECK_VARIABLE "GGSCOPE_CHECK" /* the file's path */
#define GGSCOPE_CHECK_LIBRARY "libggscope-check.so"
#define GGSCOPE_CHECK_SPLIT_ORDERS ((uint64_t)1 << 24) /* from the `order` of one split's first node to the next's */

enum {
    GGSCOPE_CHECK_PROCESSES = 256,
    GGSCOPE_CHECK_DEVICES = 16, /* of one process */
    GGSCOPE_CHECK_NOTES = 32,
    GGSCOPE_CHECK_PICKED_GRAPHS = 16,
    GGSCOPE_CHECK_ROWS = 1 << 15,
    GGSCOPE_CHECK_TEXT_SIZE = 1 << 23,
    GGSCOPE_CHECK_NAME_SIZE = 160
};

struct ggscope_check_settings {
    char devices[512]; /* as after -b; "" for all */
    char ops[2048];    /* as after -o; likewise */
    uint64_t first_graph, last_graph;
    uint64_t picked_graphs[GGSCOPE_CHECK_PICKED_GRAPHS]; /* besides that range; 0 is none */
    uint64_t repeats_ns; /* if not 0: after so long in a graph, pieces like one that was judged there are not */
    uint64_t seed;
    bool compares_all;           /* with no checksums */
    uint64_t memory_limit_bytes; /* of what one split overwrites */
    int thread_count;            /* that judge; 0 for one on each processor */
    char kept_path[48];          /* another file in memory, for the first failure with its inputs */
};

enum ggscope_check_result {
    GGSCOPE_CHECK_PASS,
    GGSCOPE_CHECK_UNVERIFIED,
    GGSCOPE_CHECK_WRONG,
    GGSCOPE_CHECK_FAILED /* the backend returned a failure status */
};

/* When a node ran. */
struct ggscope_check_moment {
    uint64_t order; /* rises from node to node, over all processes */
    uint64_t graph; /* from 1 */
    /* The positions of the graph's tokens, which ROPE tells; -1 without it. For a wrong ROPE, that of the one token. */
    int32_t first_position, last_position;
};

/* The runs of one node that ended alike. Its moment, texts and verdict are those of the first. */
struct ggscope_check_row {
    _Atomic uint64_t runs; /* 0 until the rest is written, and again if a verdict was taken back */
    uint64_t nodes;        /* in all runs, those fused with it included */
    uint64_t fused_nodes;  /* of those, the ones that were seen in a fused kernel */
    uint64_t outputs, compared, checksummed;
    struct ggscope_check_moment moment;
    uint16_t process, device;
    enum ggscope_check_result result;
    enum ggscope_not_finite excuse;
    bool is_fused;        /* with all its partners; otherwise some were only computed in the same call */
    bool has_values;      /* the three fields from `worst` on are set */
    int8_t shared_source; /* whose memory the result took, or -1 */
    /* Places in the log's `text`, where 0 is "". */
    uint32_t op, params, tensor;
    uint32_t layer_name; /* the name of it or of a tensor near it that has a layer's number */
    uint32_t partners;   /* the ops of the other nodes of its group */
    uint32_t group;      /* the parameters of FUSED(...), for a group that went wrong */
    uint32_t detail;
    double error, tolerance; /* of the run that came nearest to the tolerance */
    int64_t worst[4];
    double expected, actual;
};

struct ggscope_check_device {
    char name[128], backend[128], description[256];
    char library[1024]; /* the file that holds its backend */
    enum ggscope_device_type type;
    bool is_selected;
    /* Splits of several nodes, which ran both whole and in pieces. */
    uint64_t same_splits;    /* the two agreed in every bit */
    uint64_t rounded_splits; /* they differed no more than rounding can explain */
    uint64_t other_splits;
    double largest_rounding;
};

enum ggscope_check_activity {
    GGSCOPE_CHECK_IDLE,
    GGSCOPE_CHECK_JUDGING,
    GGSCOPE_CHECK_IN_NODE,
    GGSCOPE_CHECK_IN_SPLIT /* somewhere in `node_count` nodes, from `node` on */
};

struct ggscope_check_progress {
    _Atomic enum ggscope_check_activity activity;
    uint16_t device;
    int32_t node_count;
    struct ggscope_check_moment moment;
    struct ggscope_node node; /* not yet decoded */
    char tensor[GGSCOPE_CHECK_NAME_SIZE], layer_name[GGSCOPE_CHECK_NAME_SIZE];
};

struct ggscope_check_process {
    int pid;
    char name[64];
    struct ggscope_check_progress progress;
    uint32_t device_count;
    struct ggscope_check_device devices[GGSCOPE_CHECK_DEVICES];
    struct ggscope_identity ggml;
    char environment[1 << 15]; /* NAME=value, each with its NUL, and then an empty one */
};

struct ggscope_check_log {
    struct ggscope_check_settings settings;
    _Atomic uint64_t graph_count, checked_graph_count, split_count;
    _Atomic uint64_t kept_order; /* of the failure at `kept_path`, or 0; changed under that file's lock */
    _Atomic uint32_t process_count, note_count, row_count, text_size; /* these may count past the room */
    char notes[GGSCOPE_CHECK_NOTES][512];
    struct ggscope_check_process processes[GGSCOPE_CHECK_PROCESSES];
    struct ggscope_check_row rows[GGSCOPE_CHECK_ROWS];
    char text[GGSCOPE_CHECK_TEXT_SIZE];
};

#endif
