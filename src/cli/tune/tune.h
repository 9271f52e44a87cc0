/* What the files of `ggscope tune` share. */
#ifndef GGSCOPE_CLI_TUNE_TUNE_H
#define GGSCOPE_CLI_TUNE_TUNE_H

#include "cli/command.h"
#include "tune/command/run.h"

/* print.c: a run's `decided`, which prints for console and md alone. */
void ggscope_tune_print_group(void *printer, const struct ggscope_tune_group *group);

/* data.c: the other formats. */
void ggscope_tune_print_data(struct ggscope_printer *printer, const struct ggscope_tune_run *run);
json_t *ggscope_tune_choice_json(const struct ggscope_decision *decision, const char *device);

/* cache.c: the cached choices of the run's family and shapes. */
enum ggscope_status ggscope_tune_list(struct ggscope_printer *printer, struct ggscope_tune_run *run,
                                      struct ggscope_error *err);
enum ggscope_status ggscope_tune_clear(struct ggscope_printer *printer, struct ggscope_tune_run *run,
                                       struct ggscope_error *err);

/* program.c. The first refuses the options of shapes beside a program, and the reverse. */
enum ggscope_status ggscope_tune_check_kind(const struct ggscope_call *call, struct ggscope_error *err);
enum ggscope_status ggscope_tune_program(struct ggscope_call *call, struct ggscope_error *err);

/* program_view.c */
struct ggscope_search;
void ggscope_tune_print_search(struct ggscope_printer *printer, const struct ggscope_search *search);

#endif
