/* Finding a ggml build on disk and loading it with its backends. A process can hold one, and keeps it to the end. */
#ifndef GGSCOPE_GGML_BUILD_H
#define GGSCOPE_GGML_BUILD_H

#include "base/text.h"
#include "ggml/binding.h"

#define GGSCOPE_MAX_DEVICES 64

struct ggscope_build {
    struct ggscope_ggml ggml; /* with its types listed */
    struct ggscope_identity identity;
    struct ggml_backend_device *devices[GGSCOPE_MAX_DEVICES];
    size_t device_count;
    struct ggml_backend_reg *rpc;      /* the RPC backend, or NULL */
    struct ggscope_text warnings;      /* a line for each module that did not load */
    struct ggscope_text idle_backends; /* a line with the name of each backend that found no device */
};

/* Finds libggml-base for `path`: an install prefix, a build or library folder, a library, or a program linked to ggml.
 * With NULL: $GGSCOPE_GGML, then the ggml of a llama.cpp or whisper.cpp program on $PATH, then the system's. */
enum ggscope_status ggscope_build_locate(const char *path, char *library, size_t capacity, struct ggscope_error *err);

/* `path` is as for ggscope_build_locate. */
enum ggscope_status ggscope_build_load(const char *path, struct ggscope_build *build, struct ggscope_error *err);

/* Part of loading: fills in the devices and warnings. `library` is the libggml-base that is already bound. */
void ggscope_backends_load(struct ggscope_build *build, const char *library);

#endif
