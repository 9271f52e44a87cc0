/* Asking a build's devices about cases. Nothing is computed, and ggml stays in a worker process. */
#ifndef GGSCOPE_SUPPORT_PROBE_H
#define GGSCOPE_SUPPORT_PROBE_H

#include "selection/selection.h"

#define GGSCOPE_PROBE_TIMEOUT_MS 60000

enum ggscope_probe_verdict {
    GGSCOPE_VERDICT_UNPROBED, /* this build cannot make the case, so no device was asked */
    GGSCOPE_VERDICT_CRASHED,  /* the question got an abort, a crash or a hang, which is not a refusal */
    GGSCOPE_VERDICT_REFUSED,
    GGSCOPE_VERDICT_ACCEPTED
};

/* Its strings are never NULL, and belong to the probe. */
struct ggscope_answer {
    enum ggscope_probe_verdict verdict;
    const char *reason;    /* why it was refused, if reasons were asked for; what went wrong, if unprobed or crashed */
    const char *neighbour; /* the nearest accepted node as OP(...), whose op need not be the case's name; or "" */
    bool lacks_type;       /* unprobed because this ggml has no type of a name that the case gives */
};

struct ggscope_probe_options {
    const char *ggml_path; /* as for ggscope_build_locate */
    const char *devices;   /* -b, or NULL for all */
    bool reasons;
    bool neighbours; /* with `reasons` */
    bool details;    /* see ggscope_worker_options */
    bool cases_only; /* finish the selection, and ask no device */
    int timeout_ms;  /* for one question; 0 means a minute */
};

/* Start from { 0 }. */
struct ggscope_probe {
    struct ggscope_machine *machine; /* its `warnings` are for the caller to show */
    /* By device, then in the order of the selection's cases. NULL for a device that was not selected. */
    struct ggscope_answer *answers[GGSCOPE_MAX_DEVICES];
    struct ggscope_case_list unknown_ops; /* ops that the build names and that have no case; `params` says why */
    struct ggscope_intern strings;
};

/* Finishes `selection` (one that is { 0 } gives the whole catalogue) and asks about its cases. Free `out` even after a
 * failure. */
enum ggscope_status ggscope_probe_run(const struct ggscope_probe_options *options, struct ggscope_selection *selection,
                                      struct ggscope_probe *out, struct ggscope_error *err);
void ggscope_probe_free(struct ggscope_probe *probe);

/* The worker's side, which runs as the job of the command "support". */
void ggscope_probe_job(const struct ggscope_build *build, struct ggscope_channel *channel);

#endif
