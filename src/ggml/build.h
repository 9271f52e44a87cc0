/* Finding a ggml build on disk and loading it with its backends. A process can hold one, and keeps it to the end. */
#ifndef GGSCOPE_GGML_BUILD_H
#define GGSCOPE_GGML_BUILD_H

#include "base/text.h"
#include "ggml/binding.h"

#define GGSCOPE_MAX_DEVICES 64

struct ggscope_build {
    struct ggscope_ggml ggml;                /* with its types listed, if it can make tensors */
    const struct ggscope_embedded *embedded; /* NULL for a shared build */
    struct ggscope_identity identity;
    struct ggml_backend_device *devices[GGSCOPE_MAX_DEVICES];
    size_t device_count;
    struct ggml_backend_reg *rpc;      /* the RPC backend, or NULL */
    struct ggscope_text warnings;      /* a line for each module that did not load */
    struct ggscope_text idle_backends; /* a line with the name of each backend that found no device */
};

/* What a build is loaded for. */
struct ggscope_build_use {
    unsigned features;
    const char *purpose; /* for the refusal, if one is missing */
};

/* Finds the file that holds ggml's core, which is libggml-base or else has a static ggml. docs/architecture.md lists
 * what `path` may name, and where NULL looks. GGSCOPE_ERR_INPUT, with a list, if several builds are in reach. */
enum ggscope_status ggscope_build_locate(const char *path, char *core, size_t capacity, struct ggscope_error *err);

/* A program with a static ggml can only load its own. */
enum ggscope_status ggscope_build_load_core(const char *core, const struct ggscope_build_use *use,
                                            struct ggscope_build *build, struct ggscope_error *err);
/* Both, for GGSCOPE_FEATURES_CASES. */
enum ggscope_status ggscope_build_load(const char *path, struct ggscope_build *build, struct ggscope_error *err);

/* Part of loading: fills in the devices and warnings, once the core is bound. */
void ggscope_backends_load(struct ggscope_build *build, const char *core);

#endif
