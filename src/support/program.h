/* Asking a program's own devices about the graphs that it prepares. */
#ifndef GGSCOPE_SUPPORT_PROGRAM_H
#define GGSCOPE_SUPPORT_PROGRAM_H

#include "support/probe.h"

/* What is known beyond the answers. Start from { 0 }. */
struct ggscope_program_probe {
    const char **tensors; /* by case: the name of one such tensor. The strings are the probe's. */
    bool has_gpu;
    struct ggscope_text abort; /* why ggml's scheduler aborted, if it did */
    struct ggscope_text notes; /* a sentence on each line */
};

/* Runs `arguments` until it is about to compute. The selection has no cases before, and its filters apply; a case's
 * count is the most such nodes that one graph has. Of `options`, `devices`, `reasons` and `timeout_ms` matter. Free
 * both results even after a failure. */
enum ggscope_status ggscope_program_probe_run(char *const *arguments, const struct ggscope_probe_options *options,
                                              void (*still_waiting)(const char *program),
                                              struct ggscope_selection *selection, struct ggscope_probe *probe,
                                              struct ggscope_program_probe *out, struct ggscope_error *err);
void ggscope_program_probe_free(struct ggscope_program_probe *program);

#endif
