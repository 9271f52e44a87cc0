/* What the files of `ggscope tune` share. */
#ifndef GGSCOPE_CLI_TUNE_TUNE_H
#define GGSCOPE_CLI_TUNE_TUNE_H

#include <limits.h>

#include "base/intern.h"
#include "cli/command.h"
#include "tune/decision.h"

/* What ggml's CPU backend uses when it is given no count, however many processors there are. */
#define GGSCOPE_GGML_DEFAULT_THREADS 4

/* Plain data, since a worker gets it. The pointers in `options` are not used. */
struct ggscope_tune_settings {
    struct ggscope_tuner_options options;
    char cache_path[PATH_MAX];
    bool measures_again;
    double timeout_s;
    int processors; /* that the command may run on */
};

struct ggscope_tune_item {
    struct ggscope_tune_shape shape;
    uint64_t traced_runs[2]; /* how often a workload ran it in each form */
};

/* Distinct shapes, in order of arrival. Start from { 0 }. */
struct ggscope_tune_items {
    struct ggscope_tune_item *items;
    size_t capacity;
    struct ggscope_intern set; /* its count is theirs */
};

/* The shapes of one family on one device. */
struct ggscope_tune_group {
    const struct ggscope_machine_device *device;
    const char *source; /* of the shapes: "given", "workload", "real" or "small" */
    struct ggscope_tune_item *items;
    struct ggscope_decision *decisions; /* one for each item */
    size_t count;
    struct ggscope_decision overall;
};

/* tune_shapes.c */
enum ggscope_status ggscope_tune_add_text(struct ggscope_tune_items *shapes, const struct ggscope_family *family,
                                          const char *text, struct ggscope_error *err);
/* `only` may be NULL. It is an error if the trace has nothing to tune. */
enum ggscope_status ggscope_tune_add_workload(struct ggscope_tune_items *shapes, const struct ggscope_family *only,
                                              const char *path, struct ggscope_error *err);
void ggscope_tune_items_free(struct ggscope_tune_items *shapes);
/* Its weight in an overall choice. */
uint64_t ggscope_tune_item_runs(const struct ggscope_tune_item *item);

/* tune_worker.c. Start from { call, settings }. */
struct ggscope_tune_session {
    const struct ggscope_call *call;
    const struct ggscope_tune_settings *settings;
    struct ggscope_worker *worker; /* NULL after a death, until it is needed again */
    bool worker_has_probed;
    struct ggscope_intern warnings; /* those already shown */
};

/* Fails only if no worker can be started, or the host runs out of memory. */
enum ggscope_status ggscope_tune_ask(struct ggscope_tune_session *session, size_t device,
                                     const struct ggscope_tune_shape *shape, struct ggscope_decision *out,
                                     struct ggscope_error *err);
void ggscope_tune_session_end(struct ggscope_tune_session *session);
void ggscope_tune_job(const struct ggscope_build *build, struct ggscope_channel *channel);

/* tune_run.c. `family` may be NULL, for all, and `shapes` empty, for the stated sets. */
enum ggscope_status ggscope_tune_run(struct ggscope_call *call, const struct ggscope_tune_settings *settings,
                                     const struct ggscope_family *family, const struct ggscope_tune_items *shapes,
                                     struct ggscope_error *err);

/* tune_print.c: console and md. */
void ggscope_tune_print_group(struct ggscope_printer *printer, const struct ggscope_tune_group *group);

/* tune_data.c: the other formats. */
void ggscope_tune_print_data(struct ggscope_printer *printer, const struct ggscope_machine *machine,
                             const struct ggscope_tune_settings *settings, const struct ggscope_tune_group *groups,
                             size_t count);
json_t *ggscope_tune_choice_json(const struct ggscope_decision *decision, const char *device);

/* What a workload's shapes take, by their medians. NAN where a median is lacking. */
struct ggscope_tune_saving {
    double traced_us;  /* in the forms that the program used */
    double chosen_us;  /* with a choice for each shape */
    double overall_us; /* with the one overall choice */
};

struct ggscope_tune_saving ggscope_tune_saving(const struct ggscope_tune_group *group);

/* tune_cache.c. `family` may be NULL and `shapes` empty, for all. */
enum ggscope_status ggscope_tune_list(struct ggscope_printer *printer, const char *path,
                                      const struct ggscope_family *family, const struct ggscope_tune_items *shapes,
                                      struct ggscope_error *err);
enum ggscope_status ggscope_tune_clear(struct ggscope_printer *printer, const char *path,
                                       const struct ggscope_family *family, const struct ggscope_tune_items *shapes,
                                       struct ggscope_error *err);

#endif
