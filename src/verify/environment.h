/* The environment of the workers that verify one device. */
#ifndef GGSCOPE_VERIFY_ENVIRONMENT_H
#define GGSCOPE_VERIFY_ENVIRONMENT_H

#include "ggml/rpc.h"
#include "worker/machine.h"

struct ggscope_verify_environment {
    const char *settings[7];      /* "NAME=value", ending in NULL */
    struct ggscope_error warning; /* why the tracer is not among them */
    struct ggscope_text preload;
    struct ggscope_text sanitizer;
    char server[sizeof GGSCOPE_RPC_VARIABLE + GGSCOPE_RPC_ENDPOINT_SIZE];
};

/* False if memory ran out. Free it either way. */
bool ggscope_verify_environment_make(struct ggscope_verify_environment *out,
                                     const struct ggscope_machine_device *device);
void ggscope_verify_environment_free(struct ggscope_verify_environment *environment);

#endif
