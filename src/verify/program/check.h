/* The command's side of `verify -- PROGRAM`: starting the program with the checker in it, and reading what it found. */
#ifndef GGSCOPE_VERIFY_PROGRAM_CHECK_H
#define GGSCOPE_VERIFY_PROGRAM_CHECK_H

#include "base/clock.h"
#include "base/intern.h"
#include "record/check_log.h"
#include "verify/record.h"

/* A row of the log, or a node that was under way when its process ended. The strings are never NULL. */
struct ggscope_program_result {
    struct ggscope_verify_record record;
    struct ggscope_verify_place place;
    struct ggscope_check_row row;
    const struct ggscope_check_process *process;
    const struct ggscope_check_device *device;
    const char *group; /* the parameters of FUSED(...), or "" */
    bool was_under_way;
};

/* Start from { 0 }. */
struct ggscope_program_check {
    /* If set, it runs the program in the place of ggscope_launch, with `settings` added, and sets `wait_status`. */
    enum ggscope_status (*launch)(struct ggscope_program_check *check, char *const *settings,
                                  struct ggscope_error *err);
    void *context;
    struct ggscope_check_log *log;
    int log_descriptor, kept_descriptor; /* 0 while they are not open */
    int wait_status;
    char time[GGSCOPE_DATE_SIZE];
    struct ggscope_machine machine;         /* the devices that computed, and the ggml of the first process */
    struct ggscope_program_result *results; /* in the order in which they first happened */
    size_t result_count, result_capacity;
    struct ggscope_intern strings;
};

/* Signals pass to the program, and stay blocked afterwards, as with ggscope_launch. */
enum ggscope_status ggscope_program_check_run(struct ggscope_program_check *check,
                                              const struct ggscope_check_settings *settings, char *const *arguments,
                                              struct ggscope_error *err);
void ggscope_program_check_free(struct ggscope_program_check *check);

/* NULL if nothing went wrong. */
struct ggscope_program_result *ggscope_program_first_failure(const struct ggscope_program_check *check);
/* The first failure whose inputs are at the log's `kept_path`, or NULL. */
struct ggscope_program_result *ggscope_program_kept_failure(const struct ggscope_program_check *check);

#endif
