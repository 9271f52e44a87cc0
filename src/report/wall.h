/* The account of a run's wall time: parts that do not overlap, and add up to it. */
#ifndef GGSCOPE_REPORT_WALL_H
#define GGSCOPE_REPORT_WALL_H

#include "record/read/trace.h"

enum ggscope_wall_kind {
    GGSCOPE_WALL_LOADING, /* all before the first graph, but compiling */
    GGSCOPE_WALL_COMPILING,
    GGSCOPE_WALL_COMPUTING, /* a part for each device */
    GGSCOPE_WALL_COPYING,
    GGSCOPE_WALL_WAITING, /* a GPU for the host, between graphs and between launches */
    GGSCOPE_WALL_PROGRAM, /* its own work, after the first graph */
    GGSCOPE_WALL_TRACER,
    GGSCOPE_WALL_IDLE,
    GGSCOPE_WALL_ENDING, /* all after the last graph */
    GGSCOPE_WALL_OTHER,
    GGSCOPE_WALL_KIND_COUNT
};

struct ggscope_wall_part {
    enum ggscope_wall_kind kind;
    const struct ggscope_trace_device *device; /* that computed, or NULL */
    uint64_t elapsed_ns;
    bool is_estimated; /* its size rests on sampled runs */
};

/* A trace that was not timed has no parts. */
struct ggscope_wall {
    struct ggscope_wall_part *parts; /* in the order of their kinds; none is empty */
    size_t count;
    uint64_t kind_ns[GGSCOPE_WALL_KIND_COUNT];
    uint64_t whole_ns; /* the sum of the parts */
    bool overlaps;     /* that sum is more than the wall time, as when processes computed side by side */
    bool is_coarse;    /* the trace has no account of its own, so this one is put together from its totals */
};

/* False if memory ran out. The caller frees `parts`. */
bool ggscope_wall_make(const struct ggscope_trace *trace, struct ggscope_wall *out);

/* "loading", "compiling" and so on. */
const char *ggscope_wall_kind_name(enum ggscope_wall_kind kind);
/* Appends "computing on CUDA0" or the like. */
void ggscope_wall_part_label(const struct ggscope_wall_part *part, struct ggscope_text *out);

#endif
