/* The bytes of a trace file, as docs/trace-format.md describes them. Every struct here is free of padding. */
#ifndef GGSCOPE_RECORD_FORMAT_H
#define GGSCOPE_RECORD_FORMAT_H

#include "record/facts.h"
#include "record/write/writer.h"

#define GGSCOPE_TRACE_MAGIC "GGSTRACE"
#define GGSCOPE_TRACE_VERSION 2

#define GGSCOPE_TRACE_FULL_SIZE (48U << 20)
#define GGSCOPE_TRACE_LEAST_SIZE (96U << 10)
#define GGSCOPE_TRACE_ACTIVITIES 64
#define GGSCOPE_TRACE_TEXT_LIMIT 4096
#define GGSCOPE_TRACE_WORDS_LIMIT (256U << 10)
/* The index of the split that stands for all of a device's splits that found no room. */
#define GGSCOPE_OTHER_SPLITS UINT32_MAX

enum ggscope_ending {
    GGSCOPE_ENDING_UNKNOWN = 0,
    GGSCOPE_ENDING_EXIT = 1,
    GGSCOPE_ENDING_SIGNAL = 2
};

enum {
    GGSCOPE_TRACE_LOST = 1,         /* something found no room at all, so totals are too low */
    GGSCOPE_TRACE_OUTLIVED = 2,     /* a process was still recording when the program ended */
    GGSCOPE_TRACE_LEFT_RUNNING = 4, /* or one that had not begun to was still running */
    GGSCOPE_TRACE_DISPLACED = 8     /* the live file was moved, removed or replaced */
};

/* A field that names a record holds that record's offset in the file, or 0 for none. */
struct ggscope_record_activity {
    uint32_t pid; /* 0 while the slot is free */
    uint32_t split;
    uint32_t site;
    uint32_t unused[13]; /* a cache line each, so that threads do not slow each other */
};

struct ggscope_trace_header {
    char magic[8];
    uint32_t version;
    uint32_t mode;
    uint64_t run; /* random; keeps a process that outlived one trace out of the next */
    uint64_t start_ns, end_ns;
    char date[24];
    uint32_t ending, ending_code;
    uint32_t timeline_start, timeline_capacity;
    uint32_t records_start, records_end;
    uint32_t index_start, index_capacity;
    uint32_t flags;
    uint32_t last_split;
    uint64_t graph_count;
    uint64_t event_count;
    uint32_t note_count;
    uint32_t unused;
    char command[1920];
    struct ggscope_record_activity activities[GGSCOPE_TRACE_ACTIVITIES];
};

enum ggscope_ring_id {
    GGSCOPE_RING_REQUESTS = 0,
    GGSCOPE_RING_GRAPHS = 1,
    GGSCOPE_RING_HISTORY = 2, /* the first of GGSCOPE_HISTORY_LEVELS */
    GGSCOPE_RING_COUNT = 5
};

/* From version 2 on, one for each ring follows the header. Entry N lies at N modulo `capacity`. */
struct ggscope_stored_ring {
    uint32_t start, capacity;
    uint64_t count; /* of all entries so far */
};

#define GGSCOPE_TRACE_RINGS(header) ((struct ggscope_stored_ring *)((header) + 1))

enum {
    GGSCOPE_REQUEST_IS_OPENING = 1, /* as its phases are */
    GGSCOPE_REQUEST_HAS_PROMPT_OUTPUT = 2
};

/* One sequence of a language model, from its prompt to its last token. It is updated as it goes on. */
struct ggscope_stored_request {
    uint64_t number; /* from 1; 0 while it is being written */
    uint64_t start_ns, prompt_end_ns, end_ns;
    uint64_t waiting_ns; /* of its generation: pauses too long to count as work */
    uint32_t pid, flags;
    uint32_t first_position, prompt_tokens, generation_tokens, graphs;
};

struct ggscope_stored_graph {
    uint64_t number; /* as a request's */
    uint64_t start_ns, wall_ns;
    uint32_t phase, tokens;
};

/* An epoch is a second of the clock, counted from 1. Each level of the history has steps of 16 times as many. */
#define GGSCOPE_EPOCH_NS 1000000000U
#define GGSCOPE_HISTORY_LEVELS 3
#define GGSCOPE_HISTORY_STEP(level) (1U << 4 * (level))
#define GGSCOPE_HISTORY_WORDS 32 /* no counted record has more words of 8 bytes */

/* What a counter held before its record's first change in a step. A counter with no entry beside the others held 0. */
struct ggscope_stored_past {
    uint32_t place; /* the record's offset / 8 * GGSCOPE_HISTORY_WORDS, plus the counter's word in the record */
    uint32_t epoch;
    uint64_t value;
};

static inline size_t ggscope_ring_entry_size(size_t ring)
{
    return ring == GGSCOPE_RING_REQUESTS ? sizeof(struct ggscope_stored_request)
           : ring == GGSCOPE_RING_GRAPHS ? sizeof(struct ggscope_stored_graph)
                                         : sizeof(struct ggscope_stored_past);
}

/* `record` is a site, a split, a copy, or the device that compiled. */
struct ggscope_stored_event {
    uint64_t start_ns, elapsed_ns;
    uint32_t record;
    uint32_t evidence;
};

enum ggscope_record_kind {
    GGSCOPE_RECORD_UNFINISHED = 0,
    GGSCOPE_RECORD_TEXT = 1,
    GGSCOPE_RECORD_PROCESS = 2,
    GGSCOPE_RECORD_NOTE = 3,
    GGSCOPE_RECORD_DEVICE = 4,
    GGSCOPE_RECORD_SPLIT = 5,
    GGSCOPE_RECORD_SHAPE = 6,
    GGSCOPE_RECORD_SITE = 7,
    GGSCOPE_RECORD_COPY = 8,
    GGSCOPE_RECORD_BUCKET = 9,
    GGSCOPE_RECORD_PHASE = 10,
    GGSCOPE_RECORD_PHASE_DEVICE = 11,
    GGSCOPE_RECORD_KERNEL = 12,
    GGSCOPE_RECORD_FACT = 16,
    GGSCOPE_RECORD_WORDS = 17,
    GGSCOPE_RECORD_GROUP = 20,
    GGSCOPE_RECORD_MASK = 24
};

struct ggscope_record_head {
    uint32_t size; /* of the whole record; a multiple of 8 */
    uint16_t kind;
    uint16_t key_size; /* the bytes after the head that tell it from others of its kind */
};

struct ggscope_record_process {
    struct ggscope_record_head head;
    uint32_t name, version, commit, path;
    uint64_t count;
};

struct ggscope_record_note {
    struct ggscope_record_head head;
    uint32_t text;
    uint16_t counted; /* in the header's note_count */
    uint16_t is_footnote;
};

/* From version 2 on, a record with counters ends in the epoch of its last entry in the history. */
struct ggscope_record_device {
    struct ggscope_record_head head;
    uint32_t name, backend, description, type, observer, why;
    uint32_t stepped;
    uint32_t unused;
    uint64_t compile_count, compile_ns;
    uint64_t epoch;
};

struct ggscope_record_split {
    struct ggscope_record_head head;
    uint64_t graph;
    uint32_t device, index, node_count;
    uint32_t unused;
    uint64_t runs, call_ns;
    uint64_t untied_kernels, untied_transfers, untied_ns;
    uint64_t estimated_ns; /* of untied_ns; a record may end before it */
    uint64_t epoch;
};

/* It ends after the last source that is present. */
struct ggscope_record_shape {
    struct ggscope_record_head head;
    int32_t params[GGSCOPE_MAX_OP_PARAMS];
    struct ggscope_layout tensors[1 + GGSCOPE_MAX_SRC];
};

/* Shapes that differ in little but their lengths. `shape` is the first that was seen. */
struct ggscope_record_bucket {
    struct ggscope_record_head head;
    uint64_t hash;
    uint32_t shape;
    uint32_t unused;
};

/* What a site that found no room of its own shares with others. */
enum {
    GGSCOPE_MERGED_NAMES = 1,  /* it stands for all nodes of its shape, or with no shape of its op */
    GGSCOPE_MERGED_LENGTHS = 2 /* its shape stands for a bucket */
};

struct ggscope_record_site {
    struct ggscope_record_head head;
    uint32_t split, op, shape, name, source_name;
    uint16_t cause;
    uint16_t merged;
    uint32_t position, reason, nearest;
    uint32_t producers[GGSCOPE_PRODUCER_COUNT];
    uint64_t kernels, transfers;
    struct {
        uint64_t runs, elapsed_ns;
    } seen[GGSCOPE_EVIDENCE_COUNT];
    uint64_t estimated_ns; /* of the time with GGSCOPE_EVIDENCE_RAN; a record may end before it */
    uint64_t epoch;
};

struct ggscope_record_copy {
    struct ggscope_record_head head;
    uint32_t from, to, name;
    uint32_t unused;
    uint64_t count, bytes, elapsed_ns;
    uint64_t epoch;
};

enum ggscope_phase_kind {
    GGSCOPE_PHASE_GRAPH = 0, /* no language model's, so it is known by its signature */
    GGSCOPE_PHASE_PROMPT = 1,
    GGSCOPE_PHASE_GENERATION = 2
};

struct ggscope_record_phase {
    struct ggscope_record_head head;
    uint64_t graph; /* as in a split; 0 for a language model, and for graphs that found no room */
    uint32_t kind;
    uint32_t is_opening; /* of the requests with which a context begins, which may be its warm-up */
    uint64_t graphs, tokens, wall_ns;
    uint64_t between_ns; /* the part of wall_ns in which the program had not yet handed the graph over */
    uint64_t epoch;
};

struct ggscope_record_phase_device {
    struct ggscope_record_head head;
    uint32_t phase, device;
    uint64_t elapsed_ns, estimated_ns;
    uint64_t read_bytes; /* of weights and caches */
    uint64_t epoch;
};

struct ggscope_record_kernel {
    struct ggscope_record_head head;
    uint32_t device, name, op;
    uint32_t unused;
    uint64_t launches, elapsed_ns, estimated_ns;
    uint64_t epoch;
};

struct ggscope_record_fact {
    struct ggscope_record_head head;
    uint32_t subject, name, text;
    uint32_t unused;
    uint64_t number;
    uint64_t epoch;
};

/* Of the nodes of one shape: the runs whose mask was seen, and the open cells of a mean row, summed over those. */
struct ggscope_record_mask {
    struct ggscope_record_head head;
    uint32_t shape;
    uint32_t unused;
    uint64_t runs, open_cells;
};

/* The words follow, each with its NUL. */
struct ggscope_record_words {
    struct ggscope_record_head head;
    uint32_t list, count;
};

/* Neighbours that were computed as one. It is all key, and ends after its last member. */
struct ggscope_record_group {
    struct ggscope_record_head head;
    struct ggscope_record_member {
        uint32_t site;
        struct ggscope_link links[GGSCOPE_MAX_SRC];
    } members[GGSCOPE_GROUP_MAX_NODES];
};

_Static_assert(sizeof(struct ggscope_record_member) == 24 && sizeof(struct ggscope_trace_header) == 6144 &&
                   sizeof(struct ggscope_layout) == 96 && sizeof(struct ggscope_record_shape) == 1128 &&
                   offsetof(struct ggscope_record_site, estimated_ns) == 152,
               "a change of layout needs a new version of the file");

#endif
