/* The one function that libggscope-check.so exports. docs/verifying-programs.md explains the method. */
#ifndef GGSCOPE_TRACER_CLIENTS_CHECK_CLIENT_H
#define GGSCOPE_TRACER_CLIENTS_CHECK_CLIENT_H

#include "ggml/binding.h"
#include "os/interpose.h"
#include "tracer/core/client.h"

/* `ggml` may be bound later, or never. NULL if the command's log cannot be opened. */
GGSCOPE_HOOK const struct ggscope_client *ggscope_check_open(const struct ggscope_ggml *ggml,
                                                             struct ggscope_error *err);

#endif
