/* Why a run was slow, and what to type: findings, from a trace alone. */
#ifndef GGSCOPE_ADVICE_ADVICE_H
#define GGSCOPE_ADVICE_ADVICE_H

#include "advice/invocation.h"
#include "report/report.h"

/* Findings of equal cost come in this order. */
#define GGSCOPE_FINDINGS(X)               \
    X(CACHE_TYPE, "cache-type")           \
    X(CACHE_ON_HOST, "cache-on-host")     \
    X(LAYERS_ON_CPU, "layers-on-cpu")     \
    X(WEIGHTS_ON_CPU, "weights-on-cpu")   \
    X(OP_REFUSED, "op-refused")           \
    X(THREADS, "threads")                 \
    X(NO_GPU, "no-gpu")                   \
    X(CPU_FEATURES, "cpu-features")       \
    X(SOFTWARE_DRIVER, "software-driver") \
    X(COMPILATION, "compilation")         \
    X(COPIES, "copies")                   \
    X(HOST_BOUND, "host-bound")

enum ggscope_finding_id {
#define GGSCOPE_FINDING_ID(name, text) GGSCOPE_FINDING_##name,
    GGSCOPE_FINDINGS(GGSCOPE_FINDING_ID) GGSCOPE_FINDING_COUNT
};

struct ggscope_advice_finding {
    enum ggscope_finding_id id;
    struct ggscope_text text; /* the cause, its evidence, and what the fix costs */
    struct ggscope_text fix;  /* what to type; empty if no flag helps or the program is unknown */
    /* The time of the work that the cause touches, which is more than a fix can save. Findings can share that work. */
    uint64_t elapsed_ns;
    double share;     /* of the wall time; NaN if the run was not timed */
    bool is_harmless; /* true, but with nothing to mend: no GPU was used, and the machine shows none */
};

struct ggscope_advice {
    struct ggscope_advice_finding *findings; /* costliest first */
    size_t count, capacity;
    struct ggscope_text command;      /* the traced command with the fixes in; empty if there is none */
    struct ggscope_invocation mended; /* the same, to read settings from */
    struct ggscope_text summary;      /* one line: the findings' names, or that the run is healthy */
    bool is_healthy;                  /* it has no findings but harmless ones */
    bool is_complete; /* the trace could have shown every finding; otherwise `is_healthy` proves nothing */
};

/* A pure function of the report's trace. Free the advice whatever the result. */
enum ggscope_status ggscope_advice_make(const struct ggscope_report *report, struct ggscope_advice *out,
                                        struct ggscope_error *err);
void ggscope_advice_free(struct ggscope_advice *advice);

const char *ggscope_finding_name(enum ggscope_finding_id id);

/* gate.c: --fail-on. Adds a bit for each finding in a comma-separated list, in which "all" stands for every one. */
enum ggscope_status ggscope_advice_parse_ids(const char *list, unsigned *ids, struct ggscope_error *err);
/* `notes` gets each forbidden finding or, if the run passes, what the trace cannot show. */
enum ggscope_status ggscope_advice_gate(const struct ggscope_report *report, const struct ggscope_advice *advice,
                                        unsigned ids, bool *passes, struct ggscope_report_notes *notes,
                                        struct ggscope_error *err);

#endif
