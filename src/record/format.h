/* The bytes of a trace file, as docs/trace-format.md describes them. Every struct here is free of padding. */
#ifndef GGSCOPE_RECORD_FORMAT_H
#define GGSCOPE_RECORD_FORMAT_H

#include "record/facts.h"
#include "record/write/writer.h"

#define GGSCOPE_TRACE_MAGIC "GGSTRACE"
#define GGSCOPE_TRACE_VERSION 1

#define GGSCOPE_TRACE_FULL_SIZE (12U << 20)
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
    GGSCOPE_TRACE_LOST = 1,        /* something found no room at all, so totals are too low */
    GGSCOPE_TRACE_OUTLIVED = 2,    /* a process was still recording when the program ended */
    GGSCOPE_TRACE_LEFT_RUNNING = 4 /* or one that had not begun to was still running */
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
    GGSCOPE_RECORD_FACT = 16,
    GGSCOPE_RECORD_WORDS = 17,
    GGSCOPE_RECORD_GROUP = 20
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

struct ggscope_record_device {
    struct ggscope_record_head head;
    uint32_t name, backend, description, type, observer, why;
    uint32_t stepped;
    uint32_t unused;
    uint64_t compile_count, compile_ns;
};

struct ggscope_record_split {
    struct ggscope_record_head head;
    uint64_t graph;
    uint32_t device, index, node_count;
    uint32_t unused;
    uint64_t runs, call_ns;
    uint64_t untied_kernels, untied_transfers, untied_ns;
    uint64_t estimated_ns; /* of untied_ns; a record may end before it */
};

/* It ends after the last source that is present. */
struct ggscope_record_shape {
    struct ggscope_record_head head;
    int32_t params[GGSCOPE_MAX_OP_PARAMS];
    struct ggscope_layout tensors[1 + GGSCOPE_MAX_SRC];
};

struct ggscope_record_site {
    struct ggscope_record_head head;
    uint32_t split, op, shape, name, source_name;
    uint16_t cause;
    uint16_t merged; /* it stands for all nodes of its shape, or with no shape of its op, that found no room */
    uint32_t position, reason, nearest;
    uint32_t producers[GGSCOPE_PRODUCER_COUNT];
    uint64_t kernels, transfers;
    struct {
        uint64_t runs, elapsed_ns;
    } seen[GGSCOPE_EVIDENCE_COUNT];
    uint64_t estimated_ns; /* of the time with GGSCOPE_EVIDENCE_RAN; a record may end before it */
};

struct ggscope_record_copy {
    struct ggscope_record_head head;
    uint32_t from, to, name;
    uint32_t unused;
    uint64_t count, bytes, elapsed_ns;
};

struct ggscope_record_fact {
    struct ggscope_record_head head;
    uint32_t subject, name, text;
    uint32_t unused;
    uint64_t number;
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
