/* What would avoid a program's first failure. Each change is tried on the failing node with its real inputs, in a
 * worker that has the program's ggml and environment. */
#ifndef GGSCOPE_VERIFY_PROGRAM_REMEDIES_H
#define GGSCOPE_VERIFY_PROGRAM_REMEDIES_H

#include "record/kept/kept.h"
#include "verify/program/check.h"

#define GGSCOPE_MAX_REMEDIES 48

struct ggscope_remedy {
    const char *kind; /* "separate-memory", "unfused", "f32-precision", "not-repacked", "device" or "switch" */
    char change[160]; /* for people: "on CPU", "with GGML_VK_DISABLE_F16=1" */
    enum ggscope_row_verdict result;
};

/* Start from the first three fields. */
struct ggscope_remedies {
    struct ggscope_verify_setup setup; /* of it, `settings`, `stop` and `replay_path` */
    const struct ggscope_kept_description *kept;
    bool shrinks;

    struct ggscope_error obstacle;       /* why nothing could be tried */
    struct ggscope_verify_outcome alone; /* of the node as it was */
    struct ggscope_remedy tried[GGSCOPE_MAX_REMEDIES];
    size_t tried_count;
    struct ggscope_driver driver;
    struct ggscope_text shrunk; /* the parameters of a smaller case; with `setup.keep_path`, it was written there */
};

void ggscope_remedies_try(struct ggscope_remedies *remedies, const struct ggscope_program_result *failure);
/* Whether a change of this kind made the node pass. */
bool ggscope_remedies_help(const struct ggscope_remedies *remedies, const char *kind);

#endif
