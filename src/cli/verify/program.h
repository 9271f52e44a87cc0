/* ggscope verify -- PROGRAM. */
#ifndef GGSCOPE_CLI_VERIFY_PROGRAM_H
#define GGSCOPE_CLI_VERIFY_PROGRAM_H

#include "cli/command.h"
#include "verify/program/remedies.h"

#define GGSCOPE_KEPT_WARNING \
    "It holds weights of the model and activations, which come from your prompt or other input."

struct ggscope_program_view {
    struct ggscope_printer *printer;
    const struct ggscope_program_check *check;
    const struct ggscope_remedies *remedies; /* NULL if the first failure has no inputs to try them on */
    const char *keep_path;                   /* if the file was written */
    uint64_t seed;
};

/* Of `setup`, it uses `settings` and `stop`. */
enum ggscope_status ggscope_verify_program(struct ggscope_call *call, const struct ggscope_verify_setup *setup,
                                           struct ggscope_error *err);

void ggscope_program_view_rows(struct ggscope_printer *printer, const struct ggscope_program_check *check,
                               uint64_t seed);
void ggscope_program_view_show(const struct ggscope_program_view *view);

#endif
