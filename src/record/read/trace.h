/* A trace file in memory, checked. It says what was recorded; report/summary.h says what that means. */
#ifndef GGSCOPE_RECORD_READ_TRACE_H
#define GGSCOPE_RECORD_READ_TRACE_H

#include "record/format.h"

/* No string is NULL. */
struct ggscope_trace_process {
    const char *name, *version, *commit, *path;
    uint64_t count;
};

struct ggscope_trace_note {
    const char *text;
    bool is_footnote;
};

/* A file describes a device again when the way it is observed changes. These are merged by name. */
struct ggscope_trace_device {
    const char *name, *backend, *description, *type, *observer, *why;
    bool stepped; /* at any time */
    bool used;    /* it was given a split */
    uint64_t compile_count, compile_ns;
    uint64_t elapsed_ns, estimated_ns; /* of all that it was given, and the part of that which was not measured */
};

struct ggscope_trace_split {
    const struct ggscope_trace_device *device;
    bool has_observer;
    uint32_t graph_number; /* from 1, in order of first run; 0 for GGSCOPE_OTHER_SPLITS */
    uint64_t estimated_ns; /* of its untied time */
    const struct ggscope_record_split *stored;
};

struct ggscope_trace_site {
    const struct ggscope_trace_split *split;
    const char *op, *name, *source_name, *reason, *nearest;
    const struct ggscope_record_shape *shape;                           /* NULL if it found no room */
    const struct ggscope_trace_site *producers[GGSCOPE_PRODUCER_COUNT]; /* always earlier sites */
    uint64_t estimated_ns;
    const struct ggscope_record_mask *mask; /* of all sites with its shape; NULL if none was seen */
    const struct ggscope_record_site *stored;
};

/* Neighbours that were computed as one. Each site has its shape. */
struct ggscope_trace_group {
    const struct ggscope_trace_site *sites[GGSCOPE_GROUP_MAX_NODES];
    size_t count;
    const struct ggscope_record_group *stored;
};

struct ggscope_trace_copy {
    const char *from, *to, *name;
    const struct ggscope_record_copy *stored;
};

struct ggscope_trace_phase {
    uint32_t graph_number; /* as a split's; 0 if it has none */
    const struct ggscope_record_phase *stored;
};

struct ggscope_trace_phase_device {
    const struct ggscope_trace_phase *phase;
    const struct ggscope_trace_device *device;
    const struct ggscope_record_phase_device *stored;
};

struct ggscope_trace_kernel {
    const struct ggscope_trace_device *device;
    const char *name, *op;
    const struct ggscope_record_kernel *stored;
};

/* One run of a graph. */
struct ggscope_trace_graph {
    const struct ggscope_trace_phase *phase;
    const struct ggscope_stored_graph *stored;
};

#define GGSCOPE_TRACE_MOST_FACTS 512

/* record/facts.h says what each name means. */
struct ggscope_trace_fact {
    const char *subject, *name, *text;
    uint64_t number;
};

/* One of the four pointers is set. */
struct ggscope_trace_event {
    uint64_t start_ns, elapsed_ns;
    enum ggscope_evidence evidence;
    const struct ggscope_trace_site *site;
    const struct ggscope_trace_split *split;
    const struct ggscope_trace_copy *copy;
    const struct ggscope_trace_device *compiler;
};

struct ggscope_trace_activity {
    const struct ggscope_trace_split *split;
    const struct ggscope_trace_site *site; /* NULL if not known */
};

/* The sum of all its counters fits an int64_t. */
struct ggscope_trace {
    struct ggscope_trace_header *header; /* the file's bytes, which everything below points into */
    size_t size;                         /* of those: the records are followed by the used part of each ring */
    bool is_live;                        /* it was loaded from a file that a process was still recording to */
    uint64_t window_ns, run_ns; /* of a window: the length that was asked for, and the whole run's. Otherwise 0. */
    struct ggscope_trace_process *processes;
    struct ggscope_trace_device *devices;
    struct ggscope_trace_split *splits;
    struct ggscope_trace_site *sites; /* in order of first run */
    struct ggscope_trace_group *groups;
    struct ggscope_trace_copy *copies;
    struct ggscope_trace_event *events; /* in order of start */
    struct ggscope_trace_note *notes;
    size_t process_count, device_count, split_count, site_count, group_count, copy_count, event_count, note_count;

    struct ggscope_trace_phase *phases;
    struct ggscope_trace_phase_device *phase_devices;
    struct ggscope_trace_kernel *kernels;
    struct ggscope_stored_request *requests; /* the latest, in order; their times do not run backwards */
    struct ggscope_trace_graph *graphs;      /* the latest, in order */
    size_t phase_count, phase_device_count, kernel_count, request_count, graph_count;

    struct ggscope_trace_fact facts[GGSCOPE_TRACE_MOST_FACTS]; /* any more are passed over */
    size_t fact_count;
    const char **words[GGSCOPE_WORD_LIST_COUNT]; /* each ends in NULL, or is NULL if the trace lacks it */

    struct ggscope_trace_activity running[GGSCOPE_TRACE_ACTIVITIES]; /* begun and never finished */
    size_t running_count;
    const struct ggscope_trace_split *last_split; /* NULL if none began */
};

/* Takes a file as it is during a run, or compressed with gzip. */
enum ggscope_status ggscope_trace_load(const char *path, struct ggscope_trace **out, struct ggscope_error *err);
/* Takes uncompressed bytes, and copies them. */
enum ggscope_status ggscope_trace_parse(const void *bytes, size_t size, struct ggscope_trace **out,
                                        struct ggscope_error *err);
/* Replaces `path` with the trace, compressed. */
enum ggscope_status ggscope_trace_save(const struct ggscope_trace *trace, const char *path, struct ggscope_error *err);
void ggscope_trace_free(struct ggscope_trace *trace);

/* The first fact of that name, or NULL. A NULL `subject` stands for any. */
const struct ggscope_trace_fact *ggscope_trace_fact(const struct ggscope_trace *trace, const char *subject,
                                                    const char *name);
/* Its number, or 0. */
uint64_t ggscope_trace_number(const struct ggscope_trace *trace, const char *subject, const char *name);

/* The site's node, decoded. False if its shape was not kept. */
bool ggscope_trace_node(const struct ggscope_trace_site *site, struct ggscope_node *out);

#endif
