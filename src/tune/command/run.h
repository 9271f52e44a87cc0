/* `ggscope tune` without its options and printing. This folder uses workers and traces, so it is not in libggscope. */
#ifndef GGSCOPE_TUNE_COMMAND_RUN_H
#define GGSCOPE_TUNE_COMMAND_RUN_H

#include "base/intern.h"
#include "tune/tuner.h"
#include "worker/channel.h"
#include "worker/supervisor.h"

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
    struct ggscope_decision decision;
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

/* What a workload's shapes take, by their medians. NAN where a median is lacking. */
struct ggscope_tune_saving {
    double traced_us;  /* in the forms that the program used */
    double chosen_us;  /* with a choice for each shape */
    double overall_us; /* with the one overall choice */
};

struct ggscope_tune_saving ggscope_tune_saving(const struct ggscope_tune_group *group);
double ggscope_tune_median_us(const struct ggscope_finding *finding);

/* shapes.c */
enum ggscope_status ggscope_tune_add_text(struct ggscope_tune_items *shapes, const struct ggscope_family *family,
                                          const char *text, struct ggscope_error *err);
/* Adds to `run->given`. It is an error if the trace has nothing to tune. */
enum ggscope_status ggscope_tune_add_workload(struct ggscope_tune_run *run, const char *path,
                                              struct ggscope_error *err);
/* The given shapes of a family, or else its stated set. */
enum ggscope_status ggscope_tune_fill_group(const struct ggscope_tune_run *run, const struct ggscope_family *family,
                                            struct ggscope_tune_group *group, struct ggscope_error *err);
void ggscope_tune_items_free(struct ggscope_tune_items *shapes);
/* Its weight in an overall choice. */
uint64_t ggscope_tune_item_runs(const struct ggscope_tune_item *item);

/* worker.c. Sets the item's decision. Fails only if the worker or its device is lost, or host memory runs out. */
enum ggscope_status ggscope_tune_ask(struct ggscope_tune_run *run, size_t device, struct ggscope_tune_item *item,
                                     struct ggscope_error *err);
void ggscope_tune_job(const struct ggscope_build *build, struct ggscope_channel *channel);

#endif
