/* Writing the trace file from inside the traced program. Needs libc alone.
 *
 * Describe a thing once, which hashes and may append to the file, and keep the handle; then add to it on every run,
 * which is a few atomic additions. Equal descriptions give the same handle, in any thread or process, so a handle
 * that was dropped can be asked for again. Handles are never freed and stay good across fork. Every function is
 * thread-safe, takes no lock, leaves errno alone, copies its strings (NULL counts as ""), and does nothing with a NULL
 * handle, which is what it returns while nothing is being recorded. Times are CLOCK_MONOTONIC nanoseconds. */
#ifndef GGSCOPE_RECORD_WRITE_WRITER_H
#define GGSCOPE_RECORD_WRITE_WRITER_H

#include "node/group.h"

#define GGSCOPE_ENV_TRACE "GGSCOPE_TRACE"             /* the file; without it the library records nothing */
#define GGSCOPE_ENV_TIME_PHASES "GGSCOPE_TIME_PHASES" /* if set, phases are timed in the mode "counts" too */
#define GGSCOPE_ENV_TRACE_MODE "GGSCOPE_TRACE_MODE"   /* "time" (the default), "counts" or "step" */

/* The numbers of these enums are stored in files. */
enum ggscope_trace_mode {
    GGSCOPE_TRACE_TIME = 0,
    GGSCOPE_TRACE_COUNTS = 1,
    GGSCOPE_TRACE_STEP = 2
};

/* What was seen of one run of a node. */
enum ggscope_evidence {
    GGSCOPE_EVIDENCE_RAN = 0,   /* it launched a kernel, copy or fill; or is on the CPU backend or an unobserved one */
    GGSCOPE_EVIDENCE_FUSED = 1, /* folded into a neighbour's kernel */
    GGSCOPE_EVIDENCE_HOST = 2,  /* on an observed accelerator: real work, nothing launched, not fused */
    GGSCOPE_EVIDENCE_NO_WORK = 3, /* a view, reshape or empty result, or not flagged for computing */
    GGSCOPE_EVIDENCE_UNKNOWN = 4, /* the observer could not tell; reported as unobserved */
    GGSCOPE_EVIDENCE_COUNT
};

/* Why a node is on the CPU backend although a GPU is in use. The cause `host` follows from GGSCOPE_EVIDENCE_HOST. */
enum ggscope_cause {
    GGSCOPE_CAUSE_NONE = 0,
    GGSCOPE_CAUSE_UNSUPPORTED = 1,
    GGSCOPE_CAUSE_PLACEMENT = 2,
    GGSCOPE_CAUSE_HOST = 3
};

/* ---- Starting ---- */

/* Whether the environment names a trace, or did at ggscope_record_prepare. */
bool ggscope_record_is_asked_for(void);
/* Call it at load time. It keeps the environment's settings, and maps the recording of `ggscope trace` while the
 * process still may. From then on notes are kept, and the launcher can tell that the process runs. */
void ggscope_record_prepare(void);
/* Call it when the first graph arrives, not at load time: it is what replaces an earlier trace at that path. It joins
 * the recording that `ggscope trace` or a parent process has open there, or else starts one. A NULL `path` takes both
 * path and mode from the environment, and fails with GGSCOPE_ERR_MISSING if none is asked for. Calls must not overlap;
 * once one has succeeded, later ones do nothing. */
enum ggscope_status ggscope_record_open(const char *path, enum ggscope_trace_mode mode, struct ggscope_error *err);
/* The mode of the open recording, which a joining process must follow. */
enum ggscope_trace_mode ggscope_record_mode(void);
/* This process (its id and name are looked up here) and its ggml. A forked child that computes calls it again. */
void ggscope_record_process(const struct ggscope_identity *ggml);
/* A sentence on what the trace lacks, such as why an observer gave up. It marks the verdict as partial, unless it is a
 * footnote, which is shown last. Repeats are stored once. */
void ggscope_record_note(const char *text, bool is_footnote);

/* ---- Describing ---- */

struct ggscope_record_device;
struct ggscope_record_split;
struct ggscope_record_site;
struct ggscope_record_copy;

struct ggscope_device_facts {
    const char *name;    /* "Vulkan0" */
    const char *backend; /* "Vulkan" */
    const char *description;
    enum ggscope_device_type type; /* GGSCOPE_DEVICE_CPU makes it the CPU backend, which needs no observer */
    const char *observer;          /* "vulkan", "cuda", "blas", "counter"; NULL if there is none */
    bool stepped;                  /* run one node at a time, so its times include waiting */
    const char *why;               /* why it is stepped outside --step, or has no observer; no full stop */
};

/* Also describe a GPU that was initialised and got no work. */
struct ggscope_record_device *ggscope_record_device(const struct ggscope_device_facts *facts);

/* The part of a graph that one backend gets in one call. Without the scheduler it is the whole graph, with index 0. */
struct ggscope_split_facts {
    struct ggscope_record_device *device;
    uint64_t graph; /* tells a program's graphs apart, and should survive a change of shapes: a hash of the ops, say */
    uint32_t index; /* in the graph */
    uint32_t node_count;
};

struct ggscope_record_split *ggscope_record_split(const struct ggscope_split_facts *facts);

#define GGSCOPE_PRODUCER_COUNT 3

/* A site is a node at its place in a split. */
struct ggscope_site_facts {
    struct ggscope_record_split *split;
    const struct ggscope_node *node; /* from ggscope_node_capture_placed */
    const char *name;                /* the result's tensor name */
    const char *source_name;         /* src[0]'s, which for a weight says more: "blk.3.attn_q.weight" */
    enum ggscope_cause cause;
    /* The rest is kept from the first description, and does not tell sites apart. */
    uint32_t position;   /* in the split */
    const char *reason;  /* of a fallback: "Vulkan0 refuses src1 type iq4_nl; it accepts q8_0" */
    const char *nearest; /* the nearest accepted node in its text form OP(dst=...), if one was found */
    /* The sites that computed src[0..2], looking through views; NULL for a leaf, or if not known. */
    struct ggscope_record_site *producers[GGSCOPE_PRODUCER_COUNT];
};

/* As the file fills, new sites lose their exact lengths, then their names and then their shapes, so several nodes may
 * share a handle. Totals by op, device and cause stay exact. About a microsecond. */
struct ggscope_record_site *ggscope_record_site(const struct ggscope_site_facts *facts);

/* Neighbours in a split that were computed as one: their sites, and the nodes themselves, to see what each reads. Their
 * runs are the sites' own, so this is needed only while one of them has none. */
void ggscope_record_group(struct ggscope_record_site *const *sites, struct ggml_tensor *const *nodes, size_t count);
bool ggscope_record_has_runs(const struct ggscope_record_site *site, enum ggscope_evidence evidence);

/* Copies of one tensor between two places: device names, or "host" for the program's own memory. */
struct ggscope_record_copy *ggscope_record_copy(const char *from, const char *to, const char *tensor_name);

/* ---- Adding ---- */

/* Tells the history the time, and gives its epoch. What is added from now on counts as added in that second. */
uint32_t ggscope_record_tick(uint64_t now_ns);
/* Call it once in each epoch before adding to the site. Other records see to that themselves. */
void ggscope_record_site_touch(struct ggscope_record_site *site);

/* `runs` runs with the same evidence, and the kernels and the device copies or fills that they launched in all. */
void ggscope_record_runs(struct ggscope_record_site *site, enum ggscope_evidence evidence, uint64_t runs,
                         uint64_t kernels, uint64_t transfers);
/* The time of runs that were, or will be, counted with this evidence; it may come at any later moment. A `start_ns`
 * other than 0 also puts it on the timeline, which keeps the first and the latest events. */
void ggscope_record_time(struct ggscope_record_site *site, enum ggscope_evidence evidence, uint64_t start_ns,
                         uint64_t elapsed_ns);
/* Time of a run that was measured only as a whole: of a site that ran, and of what is untied in a split. */
void ggscope_record_estimate(struct ggscope_record_site *site, uint64_t elapsed_ns);
void ggscope_record_untied_estimate(struct ggscope_record_split *split, uint64_t elapsed_ns);

/* One whole graph began. */
void ggscope_record_graph(void);
/* One run of a split, and the time that the program's thread spent in the call (0 and 0 with --counts). */
void ggscope_record_split_run(struct ggscope_record_split *split, uint64_t start_ns, uint64_t elapsed_ns);
/* Launches and time in a split that belong to no known node. */
void ggscope_record_untied(struct ggscope_record_split *split, uint64_t kernels, uint64_t transfers,
                           uint64_t elapsed_ns);
/* First-run compilation of `count` shaders or modules. Leave this time out of the nodes' and the untied time. */
void ggscope_record_compile(struct ggscope_record_device *device, uint64_t count, uint64_t start_ns,
                            uint64_t elapsed_ns);
void ggscope_record_copied(struct ggscope_record_copy *copy, uint64_t bytes, uint64_t start_ns, uint64_t elapsed_ns);

/* ---- What is running, for the report after a crash ---- */

struct ggscope_record_activity;

struct ggscope_record_activity *ggscope_record_enter(struct ggscope_record_split *split);
/* One plain store. Without it the report names the split alone. */
void ggscope_record_reach(struct ggscope_record_activity *activity, struct ggscope_record_site *site);
void ggscope_record_leave(struct ggscope_record_activity *activity);

#endif
