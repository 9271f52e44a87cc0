/* `ggscope tune` without its options and printing. This folder uses workers and traces, so it is not in libggscope. */
#ifndef GGSCOPE_TUNE_COMMAND_RUN_H
#define GGSCOPE_TUNE_COMMAND_RUN_H

#include "base/intern.h"
#include "record/read/workload.h"
#include "tune/tuner.h"
#include "worker/channel.h"
#include "worker/supervisor.h"

/* Plain data, since a worker gets it. The pointers in `options` are not used. */
struct ggscope_tune_settings {
    struct ggscope_tuner_options options;
    char cache_path[PATH_MAX];
    bool measures_again;
    double timeout_s;
    int processors; /* that the command may use, its cgroup's quota counted */
};

/* Of a probe with the trace's time for the same nodes. */
enum ggscope_tune_agreement {
    GGSCOPE_UNCHECKED,
    GGSCOPE_AGREES,
    GGSCOPE_DISAGREES
};

struct ggscope_tune_item {
    struct ggscope_tune_shape shape;
    struct ggscope_decision decision;

    /* Of a workload, for each form. Times are 0 where the trace has none. */
    uint64_t traced_runs[2]; /* of all the shapes of its bucket */
    double spent_us[2];      /* by those runs, on any device */
    double traced_us[2];     /* by one run of this very shape, on the device that is tuned */
    bool has_unknown_mask;
    enum ggscope_tune_agreement agreement;
    bool lacks_advice; /* the choice is then the form that was traced */
};

/* Distinct shapes, in order of arrival. Start from { .source }. */
struct ggscope_tune_items {
    const char *source; /* "given", "workload", "real" or "small" */
    struct ggscope_tune_item *items;
    size_t count, capacity;
    struct ggscope_intern set;
};

/* The shapes of one family on one device. */
struct ggscope_tune_group {
    const struct ggscope_machine_device *device;
    struct ggscope_tune_items shapes;
    struct ggscope_decision overall;
    bool lacks_advice;
};

/* Start from the fields above the first blank line. */
struct ggscope_tune_run {
    struct ggscope_tune_settings settings;
    const char *ggml_path, *devices;     /* --ggml and -b, or NULL */
    const char *set;                     /* "real", "small", or NULL for the one that suits each device */
    const struct ggscope_family *family; /* NULL for all */
    struct ggscope_tune_items given;     /* empty for the stated sets */
    void (*warn)(const char *format, ...) GGSCOPE_PRINTF(1);
    void (*progress)(const char *line); /* "" erases the line */
    void (*decided)(void *context, const struct ggscope_tune_group *group);
    void *context;

    struct ggscope_workload workload; /* empty without one */
    struct ggscope_machine machine;
    struct ggscope_tune_group *groups;
    size_t group_count, group_capacity;
    bool has_error; /* for some shape no candidate is right */
    struct ggscope_supervisor supervisor;
    struct ggscope_intern warnings; /* the workers', so that each is given once */
};

/* run.c. Decides each family on each device. Free the run either way. */
enum ggscope_status ggscope_tune_run(struct ggscope_tune_run *run, struct ggscope_error *err);
void ggscope_tune_run_free(struct ggscope_tune_run *run);

/* NAN if it was not timed. */
double ggscope_tune_median_us(const struct ggscope_finding *finding);

/* agreement.c. These withdraw the advice of a decision that the trace does not bear out. The group comes last. */
void ggscope_tune_check_item(struct ggscope_tune_item *item, double min_gain);
void ggscope_tune_check_group(struct ggscope_tune_group *group, double min_gain);

/* What a workload's shapes take, and what the advice saves of that. NAN where a median is lacking. */
struct ggscope_tune_saving {
    double traced_us; /* in the forms that the program used: by the trace, or else by the probes */
    double by_choices_us;
    double by_switch_us;
    bool is_traced;  /* `traced_us` is all the trace's own */
    bool is_checked; /* every comparison of speed was held to the trace */
};

struct ggscope_tune_saving ggscope_tune_saving(const struct ggscope_tune_group *group);

/* workload.c. Loads the workload and adds its shapes to `run->given`. It is an error if it has nothing to tune. */
enum ggscope_status ggscope_tune_add_workload(struct ggscope_tune_run *run, const char *path,
                                              struct ggscope_error *err);
/* A family's shapes in the workload, one for each bucket, with their times on the group's device. */
enum ggscope_status ggscope_tune_fill_from_workload(const struct ggscope_tune_run *run,
                                                    const struct ggscope_family *family,
                                                    struct ggscope_tune_group *group, struct ggscope_error *err);

/* shapes.c. An item whose shape is there already adds to that one. */
enum ggscope_status ggscope_tune_items_add(struct ggscope_tune_items *shapes, const struct ggscope_tune_item *item,
                                           struct ggscope_error *err);
enum ggscope_status ggscope_tune_add_text(struct ggscope_tune_items *shapes, const struct ggscope_family *family,
                                          const char *text, struct ggscope_error *err);
/* The given shapes of a family, or else its stated set. */
enum ggscope_status ggscope_tune_fill_group(const struct ggscope_tune_run *run, const struct ggscope_family *family,
                                            struct ggscope_tune_group *group, struct ggscope_error *err);
void ggscope_tune_items_free(struct ggscope_tune_items *shapes);
/* Its weight in an overall choice. */
uint64_t ggscope_tune_item_runs(const struct ggscope_tune_item *item);

/* worker.c. Sets the item's decision, and the setting that it was made in. Fails only if the worker or its device is
 * lost, or host memory runs out. */
enum ggscope_status ggscope_tune_ask(struct ggscope_tune_run *run, size_t device, struct ggscope_tune_item *item,
                                     struct ggscope_setting *setting, struct ggscope_error *err);
void ggscope_tune_job(const struct ggscope_build *build, struct ggscope_channel *channel);

#endif
