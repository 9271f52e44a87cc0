#include "verify/environment.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "tracer/launches.h"
#include "worker/self.h"

bool ggscope_verify_environment_make(struct ggscope_verify_environment *out,
                                     const struct ggscope_machine_device *device)
{
    *out = (struct ggscope_verify_environment){ .tracer_descriptor = -1 };
    const char **setting = out->settings;
    /* Threads that spin between cases would take the processor from the judging, and from the other workers. */
    if (!getenv("OMP_WAIT_POLICY"))
        *setting++ = "OMP_WAIT_POLICY=passive";
    /* An abort would otherwise start a debugger. */
    *setting++ = "GGML_NO_BACKTRACE=1";

    char tracer[4096];
    if (device->type == GGSCOPE_DEVICE_CPU || ggscope_self_tracer(tracer, sizeof tracer, &out->warning) != GGSCOPE_OK)
        return true;
    /* LD_PRELOAD has no quoting, so a path that would need it goes by the name of an open descriptor. */
    if (strpbrk(tracer, GGSCOPE_LOADER_SPECIALS) && (out->tracer_descriptor = open(tracer, O_RDONLY | O_CLOEXEC)) >= 0)
        snprintf(tracer, sizeof tracer, "/proc/%ld/fd/%d", (long)getpid(), out->tracer_descriptor);
    ggscope_self_preload_settings(tracer, &out->preload, &out->sanitizer);
    *setting++ = out->preload.data;
    *setting++ = out->sanitizer.data;
    *setting = GGSCOPE_OBSERVE_VARIABLE "=1";
    return !out->preload.failed && !out->sanitizer.failed;
}

void ggscope_verify_environment_free(struct ggscope_verify_environment *environment)
{
    ggscope_text_free(&environment->preload);
    ggscope_text_free(&environment->sanitizer);
    if (environment->tracer_descriptor >= 0)
        close(environment->tracer_descriptor);
}
